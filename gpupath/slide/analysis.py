"""From a slide to its objects, ranked, and the cells to visit."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpupath.keywords import takes
from gpupath.pipeline import ModelLike, quality
from gpupath.pipeline.analysis import Analysis
from gpupath.records import INDETERMINATE, Verdict
from gpupath.slide.blocks import BlockDetector, RowBuffer
from gpupath.slide.detect.masks import Masks
from gpupath.slide.gallery import Gallery
from gpupath.slide.measure import focus
from gpupath.slide.measure.features import FEATURES
from gpupath.slide.objects import measure, numbers
from gpupath.slide.reading import read
from gpupath.slide.results import Result
from gpupath.slide.select import ranking
from gpupath.slide.select.selector import Selector, labels_of
from gpupath.slide.settings import NAME, Choices, Facts, PerSpecimen, Settings


@takes(settings=Settings, facts=Facts, choices=Choices)
def analyze(source: Any, model: ModelLike | None = None, device: str = "auto", **options: Any) -> Result:
    """Find and measure a slide's objects. With a model, rank them and choose the best cells.

    Args:
        source: Anything that `read` takes: a folder of tiles, an image file, a recording, an array, or `Tiles`.
        model: From `train`, or its file. With none, all 100 features are measured and no cell is chosen.
        device: `auto`, `cpu` or `cuda`.

    Example:
        >>> result = slide.analyze("scans/patient7", "model.h5", best=20)
        >>> result.verdict.label, result.cells[["stage_x_um", "stage_y_um"]]
    """
    run = Analysis(NAME, Settings, PerSpecimen, model, device, options)
    selector = Selector.of(run.model) if run.model else None
    with run.stage("read"):
        slide_map = read(source, run.device, **run.given_facts)
    choices = {name: value for name, value in run.given_facts.items() if name in ("best", "min_cells", "xy_stage")}
    facts = PerSpecimen.parse(slide_map.facts | choices)

    detector = BlockDetector(slide_map, run.settings, run.device)
    buffer, pictures = detector.buffer, Gallery(detector.buffer, facts.best)
    measured: list[Masks] = []
    too_large: list[Masks] = []
    tables = []
    names = list(dict.fromkeys(selector.features + ["nucleus_count"] * selector.nucleated)) if selector else FEATURES

    def take_in(top: int) -> None:
        with run.stage("detect"):
            block_row = detector.detect(top)
        with run.stage("measure"):
            table = pd.DataFrame(measure(buffer, block_row.objects, names), columns=names)
        with run.stage("classify"):
            detector.send_ahead()
            scores = selector.probability(table) if selector else table["solidity"].to_numpy()
            inside = np.flatnonzero(slide_map.covered(*_boxes(buffer, block_row.objects)))
            eligible = np.zeros(len(table), bool)
            if selector:
                eligible = (scores >= selector.threshold) & ~selector.unfamiliar(table) & ~selector.lacks_nucleus(table)
            counted = sum(map(len, measured)) + inside
            pictures.add(block_row.rows, counted, block_row.objects.centres[inside], scores[inside], eligible[inside])
        tables.append(table.assign(probability=scores if selector else np.nan))
        measured.append(block_row.objects)
        too_large.append(block_row.too_large)

    for top in detector.tops():
        with run.stage("read"):
            detector.read(top)
        detector.reading_ahead(partial(take_in, top))

    with run.stage("rank"):
        masks = Masks.joined([*measured, *too_large])
        objects = _describe(buffer, masks, pd.concat(tables, ignore_index=True), selector)
        arrays, gallery = pictures.finish(objects["id"].to_numpy())
        by_id = masks[np.argsort(objects["id"].to_numpy())]
        objects = ranking.ranked(objects, facts.best)
        doubts, sharpness = slide_map.doubts, focus.sharpness(arrays["crops"], buffer.pixel_um)
        reasons = list(doubts.rejections)
        if run.model:
            reasons += quality.out_of_focus(sharpness, run.model.parameters.get("sharpness", ()), focus.TOLERANCE)
        verdict = _verdict(objects, selector is not None, facts.min_cells, reasons)
        if selector and selector.threshold != 0.5:
            caution = f"an object counts as suitable from a probability of {selector.threshold:.2f}"
            verdict = replace(verdict, cautions=(caution,))
        if doubts.stage:
            objects[["stage_x_um", "stage_y_um"]] = np.nan
    height, width = slide_map.shape
    result = run.result(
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
            "sharpness_per_um": sharpness,
            "suitable_cells": int(ranking.fit_to_visit(objects).sum()),
        },
        tables={"tiles": slide_map.tiles, "gallery": gallery},
        arrays={**arrays, "runs": by_id.runs, "offsets": by_id.offsets},
    )
    result.provenance["positions_withheld"] = "; ".join(doubts.stage)
    result.provenance["measured_overlap"] = slide_map.measured_overlap
    return result


def _boxes(buffer: RowBuffer, masks: Masks) -> np.ndarray:
    """(4, object): y0, y1, x0 and x1 in the slide-map, with a margin."""
    return (masks.boxes * buffer.factor + (-2, 2, -2, 2)).T


def _describe(buffer: RowBuffer, masks: Masks, table: pd.DataFrame, selector: Selector | None) -> pd.DataFrame:
    """A row an object. `table` has the features of the first objects; the rest are too large to have any."""
    slide_map, too_large = buffer.slide_map, np.arange(len(masks)) >= len(table)
    table = table.reindex(range(len(masks))).assign(area_um2=masks.areas * buffer.pixel_um**2)
    probability = table.pop("probability").to_numpy()
    y, x = (masks.centres.T + 0.5) * buffer.factor - 0.5
    stage_y, stage_x = slide_map.to_stage(y, x)
    cut = ~slide_map.covered(*_boxes(buffer, masks))
    if slide_map.doubts.layout:  # the other side of a seam may belong elsewhere
        cut |= slide_map.on_seam(*_boxes(buffer, masks))
    columns = {
        "id": numbers(masks),
        "probability": np.where(too_large, 0.0, probability) if selector else probability,
        "label": labels_of(probability >= selector.threshold) if selector else np.full(len(masks), ""),
        "stage_x_um": stage_x,
        "stage_y_um": stage_y,
        "y_px": y,
        "x_px": x,
        "at_border": cut,
        "too_large": too_large,
        "unusual": (selector.unfamiliar(table) if selector else table.isna().to_numpy().any(axis=1)) & ~too_large,
        "no_nucleus": selector.lacks_nucleus(table) if selector else table["nucleus_count"] < 0.5,
    }
    if selector:
        table = table[list(dict.fromkeys([*selector.features, "area_um2"]))]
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
