"""From a slide to its objects, ranked, and the cells to visit."""

from typing import Any

import numpy as np
import pandas as pd

from gpupath.keywords import takes
from gpupath.pipeline import ModelLike
from gpupath.pipeline.analysis import Analysis
from gpupath.records import INDETERMINATE, Verdict
from gpupath.slide.blocks import BlockDetector, RowBuffer
from gpupath.slide.detect.masks import Masks
from gpupath.slide.gallery import Gallery
from gpupath.slide.measure.features import FEATURES
from gpupath.slide.objects import measure, numbers
from gpupath.slide.reading import read
from gpupath.slide.results import Result
from gpupath.slide.select import ranking
from gpupath.slide.select.selector import Selector, labels_of
from gpupath.slide.settings import NAME, Choices, Facts, PerSpecimen, Settings


@takes(settings=Settings, facts=Facts, choices=Choices)
def analyze(source: Any, model: ModelLike | None = None, device: str = "auto", **options: Any) -> Result:
    """Find and measure the objects of anything that `read` takes. With a model, rank them and choose the best cells.

    Options are `Settings` and `Facts`.
    """
    run = Analysis(NAME, Settings, PerSpecimen, model, device, options)
    selector = Selector.of(run.model) if run.model else None
    with run.stage("read"):
        slide_map = read(source, **run.given_facts)
    choices = {name: value for name, value in run.given_facts.items() if name in ("best", "min_cells", "xy_stage")}
    facts = PerSpecimen.parse(slide_map.facts | choices)

    detector = BlockDetector(slide_map, run.settings, run.device)
    buffer, pictures = detector.buffer, Gallery(detector.buffer, facts.best)
    measured: list[Masks] = []
    too_large: list[Masks] = []
    tables = []
    for top in detector.tops():
        with run.stage("read"):
            detector.read(top)
        with run.stage("detect"):
            block_row = detector.detect(top)
        with run.stage("measure"):
            names = selector.features if selector else FEATURES
            table = pd.DataFrame(measure(buffer, block_row.objects, names), columns=names)
        with run.stage("classify"):
            scores = selector.probability(table) if selector else table["solidity"].to_numpy()
            inside = np.flatnonzero(~_at_border(buffer, block_row.objects))
            eligible = (scores >= 0.5) & ~selector.unfamiliar(table) if selector else np.zeros(len(table), bool)
            counted = sum(map(len, measured)) + inside
            pictures.add(block_row.rows, counted, block_row.objects.centres[inside], scores[inside], eligible[inside])
        tables.append(table.assign(probability=scores if selector else np.nan))
        measured.append(block_row.objects)
        too_large.append(block_row.too_large)

    with run.stage("rank"):
        masks = Masks.joined([*measured, *too_large])
        objects = _describe(buffer, masks, pd.concat(tables, ignore_index=True), selector)
        arrays, gallery = pictures.finish(objects["id"].to_numpy())
        by_id = masks[np.argsort(objects["id"].to_numpy())]
        objects = ranking.ranked(objects, facts.best)
        verdict = _verdict(objects, selector is not None, facts.min_cells, slide_map.rejections)
    height, width = slide_map.shape
    return run.result(
        Result,
        verdict,
        objects,
        path=slide_map.path,
        checksum=slide_map.checksum,
        sample=by_id.centres,
        simulated=slide_map.simulated,
        facts=facts.model_dump(mode="json"),
        features={
            "height_px": height,
            "width_px": width,
            "merged_px": buffer.factor,
            "overview_px": buffer.factor * pictures.overview_step,
            "suitable_cells": int(ranking.fit_to_visit(objects).sum()),
        },
        tables={"tiles": slide_map.tiles, "gallery": gallery},
        arrays={**arrays, "runs": by_id.runs, "offsets": by_id.offsets},
    )


def _at_border(buffer: RowBuffer, masks: Masks) -> np.ndarray:
    return ~buffer.slide_map.covered(*(masks.boxes * buffer.factor + (-2, 2, -2, 2)).T)


def _describe(buffer: RowBuffer, masks: Masks, table: pd.DataFrame, selector: Selector | None) -> pd.DataFrame:
    """A row an object. `table` has the features of the first objects; the rest are too large to have any."""
    too_large = np.arange(len(masks)) >= len(table)
    table = table.reindex(range(len(masks))).assign(area_um2=masks.areas * buffer.pixel_um**2)
    probability = table.pop("probability").to_numpy()
    y, x = (masks.centres.T + 0.5) * buffer.factor - 0.5
    stage_y, stage_x = buffer.slide_map.to_stage(y, x)
    columns = {
        "id": numbers(masks),
        "probability": np.where(too_large, 0.0, probability) if selector else probability,
        "label": labels_of(probability >= 0.5) if selector else np.full(len(masks), ""),
        "stage_x_um": stage_x,
        "stage_y_um": stage_y,
        "y_px": y,
        "x_px": x,
        "at_border": _at_border(buffer, masks),
        "too_large": too_large,
        "unusual": (selector.unfamiliar(table) if selector else table.isna().to_numpy().any(axis=1)) & ~too_large,
    }
    return pd.concat([pd.DataFrame(columns), table], axis=1)


def _verdict(objects: pd.DataFrame, classified: bool, min_cells: int, rejections: list[str]) -> Verdict:
    reasons = list(rejections)
    if objects.empty:
        reasons.append("no objects were found")
    if not classified:
        return Verdict(INDETERMINATE if reasons else None, reasons=tuple(reasons))
    if (share := objects["unusual"].mean()) > 0.5:
        reasons.append(f"unlike the training data: {share:.0%} of the objects have features far outside it")
    return ranking.adequacy(objects, min_cells, reasons)
