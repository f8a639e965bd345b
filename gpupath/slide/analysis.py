"""From a slide to its objects, ranked, and the cells to visit."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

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
from gpupath.slide.settings import CLASSES, NAME, Choices, Facts, PerSpecimen, Settings

_Columns: TypeAlias = dict[str, np.ndarray]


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
    rows: list[np.ndarray] = []
    judged: list[_Columns] = []
    names = list(dict.fromkeys(selector.features + ["nucleus_count"] * selector.nucleated)) if selector else FEATURES

    def take_in(top: int) -> None:
        with run.stage("detect"):
            block_row = detector.detect(top)
        with run.stage("measure"):
            rows.append(measure(buffer, block_row.objects, names))
        with run.stage("classify"):
            detector.send_ahead()
            table = dict(zip(names, rows[-1].T, strict=True))
            judged.append(_judge(table, selector))
            scores = judged[-1]["probability"] if selector else table["solidity"]
            inside = np.flatnonzero(slide_map.covered(*_boxes(buffer, block_row.objects)))
            counted, eligible = sum(map(len, measured)) + inside, ranking.fit_to_visit(judged[-1])
            pictures.add(block_row.rows, counted, block_row.objects.centres[inside], scores[inside], eligible[inside])
        measured.append(block_row.objects)
        too_large.append(block_row.too_large)

    for top in detector.tops():
        with run.stage("read"):
            detector.read(top)
        detector.reading_ahead(partial(take_in, top))

    with run.stage("rank"):
        masks = Masks.joined([*measured, *too_large])
        table = dict(zip(names, np.concatenate(rows).T, strict=True))
        table |= {name: np.concatenate([each[name] for each in judged]) for name in judged[0]}
        objects = _describe(buffer, masks, table, selector)
        arrays, gallery = pictures.finish(objects["id"])
        by_id = masks[np.argsort(objects["id"])]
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
            objects["stage_x_um"][:] = objects["stage_y_um"][:] = np.nan
    height, width = slide_map.shape
    result = run.result(
        Result,
        verdict,
        pd.DataFrame(objects),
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


def _judge(table: _Columns, selector: Selector | None) -> _Columns:
    """What is made of each object's features."""
    if selector is None:
        undefined = np.isnan(list(table.values())).sum(axis=0) > 0
        calls = {"probability": np.full(len(undefined), np.nan), "label": np.full(len(undefined), "")}
        return calls | {"unusual": undefined, "no_nucleus": table["nucleus_count"] < 0.5}
    probability = selector.probability(table)
    calls = {"probability": probability, "label": labels_of(probability >= selector.threshold)}
    return calls | {"unusual": selector.unfamiliar(table), "no_nucleus": selector.lacks_nucleus(table)}


def _describe(buffer: RowBuffer, masks: Masks, table: _Columns, selector: Selector | None) -> _Columns:
    """A row an object. `table` has the features and the calls of the first objects; the rest are too large for any."""
    slide_map, too_large = buffer.slide_map, np.arange(len(masks)) >= len(table["label"])
    blanks: dict[str, object] = {"unusual": False, "no_nucleus": False, "label": ""}
    blanks |= {"probability": 0.0, "label": CLASSES[1]} if selector else {}
    count = int(too_large.sum())
    table = {name: np.append(column, np.full(count, blanks.get(name, np.nan))) for name, column in table.items()}
    table["area_um2"] = masks.areas * buffer.pixel_um**2
    y, x = (masks.centres.T + 0.5) * buffer.factor - 0.5
    stage_y, stage_x = slide_map.to_stage(y, x)
    cut = ~slide_map.covered(*_boxes(buffer, masks))
    if slide_map.doubts.layout:  # the other side of a seam may belong elsewhere
        cut |= slide_map.on_seam(*_boxes(buffer, masks))
    columns = {
        "id": numbers(masks),
        "probability": table["probability"],
        "label": table["label"],
        "stage_x_um": stage_x,
        "stage_y_um": stage_y,
        "y_px": y,
        "x_px": x,
        "at_border": cut,
        "too_large": too_large,
    }
    features = [*selector.features, "area_um2"] if selector else FEATURES
    return columns | {name: table[name] for name in ["unusual", "no_nucleus", *features]}


def _verdict(objects: _Columns, classified: bool, min_cells: int, rejections: list[str]) -> Verdict:
    reasons = list(rejections)
    if not len(objects["id"]):
        reasons.append("no objects were found")
    if not classified:
        return Verdict(INDETERMINATE if reasons else None, reasons=tuple(reasons))
    if (share := objects["unusual"].sum() / max(len(objects["id"]), 1)) > 0.5:
        reasons.append(f"unlike the training data: {share:.0%} of the objects have features far outside it")
    return ranking.adequacy(objects, min_cells, reasons)
