"""How a stack's nuclei came about. A model keeps that, and gives no class to a stack that was measured otherwise."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xxhash

from gpupath.pipeline.quality import measured_otherwise, out_of_focus
from gpupath.records import Model, Result
from gpupath.volume.segment.outlines import ON_THE_EDGE
from gpupath.volume.selector import Selector

Method = Mapping[str, str]

VERSION = 3
"""Of the method that finds nuclei. Raise it with any change that moves their sizes."""
GIVEN: Method = {"nuclei": "given"}
FIRST: Method = {"nuclei": "found by method 1"}
"""That of gpupath 0.1, whose results and models do not record one."""


def found_by(selector: Selector | None) -> Method:
    """The method of nuclei that gpupath finds under this selector."""
    outline = selector.outline if selector else ON_THE_EDGE
    taught = (
        ""
        if np.array_equal(outline, ON_THE_EDGE)
        else f", with taught outlines {xxhash.xxh32_hexdigest(outline.tobytes())}"
    )
    return {"nuclei": f"found by method {VERSION}{taught}"}


def segmented_by(name: str) -> Method:
    """The method of nuclei from a lab's own function."""
    return {"nuclei": f"from the segmenter {name}"}


def method_of(result: Result) -> Method:
    """The method of a result of any release."""
    return result.facts.get("method") or (FIRST if result.facts["nuclei"] == "found" else GIVEN)


def trained_method(model: Model | None) -> Method | None:
    """The method of the stacks that a model's classifier learned from, or None if it has none."""
    return model.parameters.get("method", FIRST) if model and "classifier" in model.parameters else None


def is_correction(nuclei: pd.DataFrame, former: pd.DataFrame) -> bool:
    """Whether two tables of nuclei are of one method: half of the shorter's nuclei are in the other, unchanged."""
    columns = [name for name in ("volume_um3", "area_um2", "z_um", "y_um", "x_um") if name in nuclei]
    ours, theirs = ({*map(tuple, each[columns].to_numpy().round(6).tolist())} for each in (nuclei, former))
    return 2 * len(ours & theirs) >= max(min(len(ours), len(theirs)), 1)


def unlike_the_training(model: Model | None, method: Method, sharpness: float) -> list[str]:
    """The reasons why a model, if there is one, cannot judge a stack of this method and sharpness."""
    trained = trained_method(model)
    if model is None or trained is None:
        return []
    if trained == FIRST and method == GIVEN:  # it may have learned from label images, which are measured as they were
        return []
    earlier = re.match(r"found by method (\d+)", trained["nuclei"])
    advice = ". Train it again" * bool(earlier and int(earlier[1]) < VERSION)
    reasons = [reason + advice for reason in measured_otherwise(trained, method)]
    return reasons + out_of_focus(sharpness, model.parameters.get("sharpness", ()))
