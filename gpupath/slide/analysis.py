"""From a slide to its objects, ranked, and the cells to visit."""

from typing import Any

import numpy as np
import pandas as pd

from gpupath.keywords import takes
from gpupath.pipeline import ModelLike
from gpupath.pipeline.analysis import Analysis
from gpupath.records import INDETERMINATE, Verdict
from gpupath.slide.blocks import Sweep, Window
from gpupath.slide.detect.masks import Masks
from gpupath.slide.gallery import Gallery
from gpupath.slide.measure.features import FEATURES
from gpupath.slide.objects import measure, numbers
from gpupath.slide.reading import read
from gpupath.slide.results import Result
from gpupath.slide.select.selector import Selector, labels_of
from gpupath.slide.select.travel import travel_order
from gpupath.slide.settings import NAME, Choices, Facts, PerSpecimen, Settings

ADEQUATE = "adequate"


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

    sweep = Sweep(slide_map, run.settings, run.device)
    window, pictures = sweep.window, Gallery(sweep.window)
    measured: list[Masks] = []
    too_large: list[Masks] = []
    tables = []
    for top in sweep.tops():
        with run.stage("read"):
            sweep.read(top)
        with run.stage("detect"):
            band = sweep.detect(top)
        with run.stage("measure"):
            names = selector.features if selector else FEATURES
            table = pd.DataFrame(measure(window, band.objects, names), columns=names)
        with run.stage("classify"):
            scores = selector.probability(table) if selector else table["solidity"].to_numpy()
            inside = np.flatnonzero(~_at_border(window, band.objects))
            pictures.add(band.rows, sum(map(len, measured)) + inside, band.objects.centres[inside], scores[inside])
        tables.append(table.assign(probability=scores if selector else np.nan))
        measured.append(band.objects)
        too_large.append(band.too_large)

    with run.stage("rank"):
        masks = Masks.joined([*measured, *too_large])
        objects = _describe(window, masks, pd.concat(tables, ignore_index=True), selector)
        arrays, gallery = pictures.finish(objects["id"].to_numpy())
        by_id = masks[np.argsort(objects["id"].to_numpy())]
        objects = _ranked(objects, facts.best)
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
            "merged_px": window.factor,
            "overview_px": window.factor * pictures.overview_step,
            "suitable_cells": int(_fit_to_visit(objects).sum()),
        },
        tables={"tiles": slide_map.tiles, "gallery": gallery},
        arrays={**arrays, "runs": by_id.runs, "offsets": by_id.offsets},
    )


def _at_border(window: Window, masks: Masks) -> np.ndarray:
    return ~window.slide_map.covered(*(masks.boxes * window.factor + (-2, 2, -2, 2)).T)


def _describe(window: Window, masks: Masks, table: pd.DataFrame, selector: Selector | None) -> pd.DataFrame:
    """A row an object. `table` has the features of the first objects; the rest are too large to have any."""
    too_large = np.arange(len(masks)) >= len(table)
    table = table.reindex(range(len(masks))).assign(area_um2=masks.areas * window.pixel_um**2)
    probability = table.pop("probability").to_numpy()
    y, x = (masks.centres.T + 0.5) * window.factor - 0.5
    stage_y, stage_x = window.slide_map.to_stage(y, x)
    columns = {
        "id": numbers(masks),
        "probability": np.where(too_large, 0.0, probability) if selector else probability,
        "label": labels_of(probability >= 0.5) if selector else np.full(len(masks), ""),
        "stage_x_um": stage_x,
        "stage_y_um": stage_y,
        "y_px": y,
        "x_px": x,
        "at_border": _at_border(window, masks),
        "too_large": too_large,
        "unusual": (selector.unfamiliar(table) if selector else table.isna().to_numpy().any(axis=1)) & ~too_large,
    }
    return pd.concat([pd.DataFrame(columns), table], axis=1)


def _fit_to_visit(objects: pd.DataFrame) -> pd.Series:
    return (objects["probability"] >= 0.5) & ~objects["at_border"] & ~objects["unusual"]


def _ranked(objects: pd.DataFrame, best: int) -> pd.DataFrame:
    """The likeliest first, with the order in which to visit the best."""
    objects = objects.sort_values(["probability", "id"], ascending=[False, True], ignore_index=True)
    chosen = np.flatnonzero(_fit_to_visit(objects))[:best]
    visit = np.zeros(len(objects), int)
    visit[chosen[travel_order(objects[["stage_y_um", "stage_x_um"]].to_numpy()[chosen])]] = range(1, len(chosen) + 1)
    objects.insert(1, "rank", np.arange(1, len(objects) + 1))
    objects.insert(4, "selected", visit > 0)
    objects.insert(5, "visit", visit)
    return objects


def _verdict(objects: pd.DataFrame, classified: bool, min_cells: int, rejections: list[str]) -> Verdict:
    reasons = list(rejections)
    suitable = int(_fit_to_visit(objects).sum())
    if objects.empty:
        reasons.append("no objects were found")
    elif classified and suitable < min_cells:
        reasons.append(f"too few suitable cells: {suitable} of {len(objects)} objects, and {min_cells} are needed")
    if classified and (share := objects["unusual"].mean()) > 0.5:
        reasons.append(f"unlike the training data: {share:.0%} of the objects have features far outside it")
    if not classified:
        return Verdict(INDETERMINATE if reasons else None, reasons=tuple(reasons))
    candidates = objects.loc[~objects["at_border"] & ~objects["unusual"], "probability"].to_numpy()
    return Verdict.of({ADEQUATE: _chance_of_at_least(min_cells, candidates)}, reasons)


def _chance_of_at_least(count: int, probabilities: np.ndarray) -> float:
    """That `count` or more of these independent events happen. The likeliest come first."""
    fewer = np.ones(1)
    for probability in probabilities:
        fewer = np.convolve(fewer, [1 - probability, probability])[:count]
        if fewer.sum() < 1e-12:
            break
    return float(np.clip(1 - fewer.sum(), 0, 1))
