"""From a stack to a verdict."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io.annotations import read_label_image
from gpupath.io.arrays import as_array
from gpupath.io.files import PathLike
from gpupath.io.images.stacks import Stack
from gpupath.keywords import takes
from gpupath.learn.classifier import Classifier
from gpupath.pipeline import ModelLike, provenance
from gpupath.pipeline.analysis import Analysis
from gpupath.records import Model, Verdict
from gpupath.records.anonymity import unnamed
from gpupath.volume.classify.classifier import judge, require_features
from gpupath.volume.measure import quality
from gpupath.volume.measure.features import measure_nuclei, statistics
from gpupath.volume.nuclei import segment
from gpupath.volume.reading import specimen_of
from gpupath.volume.results import Result, specimen_in
from gpupath.volume.segment.prepare import prepare
from gpupath.volume.selector import Selector
from gpupath.volume.settings import NAME, Facts, Settings
from gpupath.volume.specimen import Specimen

BYTES_A_VOXEL = 24
"""What the analysis of a grey stack needs on its device, at most."""

_SHARED_TABLES = ("densities", "specimens")
"""Of the model's tables, those that name nobody. A result keeps them, to be shown beside its own values."""


@takes(settings=Settings, facts=Facts)
def analyze(
    source: PathLike | Stack | Array,
    model: ModelLike | None = None,
    device: str = "auto",
    *,
    nuclei: PathLike | Array | None = None,
    **options: Any,
) -> Result:
    """Find and measure the nuclei of one stack and, with a model, name the tumour type.

    Args:
        source: a path; what `read` gave; or a NumPy or CuPy array, (z, y, x), (y, x) or (z, y, x, 3).
        model: a model from `train`, or its path.
        device: `auto`, `cpu` or `cuda`.
        nuclei: a finished label image or its path, which is measured in place of finding nuclei.
        options: those of `Settings` and `Facts`. An array needs `spacing_um`.

    Returns:
        `objects` is the table of `measure_nuclei`, and `features` its statistics. `arrays` holds the `image`, the
        `nuclei` and, where nuclei were found, the `supervoxels`, all (z, y, x) and still on the device. An array
        that was given on that device is not copied, so save the result before writing to it again.
    """
    run = Analysis(NAME, Settings, Facts, model, device, options)
    with run.stage("read"):
        stack = specimen_of(source, run.given_facts)
        given = None if nuclei is None else _given_nuclei(nuclei, stack)
    dimensions = 2 if len(stack.image) == 1 else 3
    classifier = _classifier(run.model, dimensions)
    run.device.require(BYTES_A_VOXEL * math.prod(stack.image.shape), f"A stack of the shape {stack.image.shape}")

    with ThreadPoolExecutor(1) as aside:
        checksum = aside.submit(_checksum, stack)
        with run.stage("upload"):
            arrays = {"image": run.device.upload(stack.image)}
        with run.stage("nuclei"):
            if given is None:
                found = segment(arrays["image"], stack.spacing_um, run.settings, _selector(run.model))
                arrays |= {"supervoxels": found.supervoxels, "nuclei": found.nuclei}
            else:
                arrays["nuclei"] = run.device.upload(given)
                if stack.image.dtype.kind not in "biu":
                    prepare(arrays["image"])  # refuses NaN, as finding nuclei would have
        with run.stage("measure"):
            labels = arrays["nuclei"]
            table = measure_nuclei(labels.reshape(labels.shape[-dimensions:]), stack.spacing_um)
            features = statistics(table)
            saturated = quality.saturated_share(arrays["image"], stack.bit_depth)
    with run.stage("classify"):
        reasons = [*stack.rejections, *quality.reasons(table, features, saturated, run.settings)]
        verdict = judge(classifier, features, reasons, run.settings.margin) if classifier else Verdict.of({}, reasons)

    facts = {
        **Facts.parse(run.given_facts).model_dump(mode="json", exclude_none=True),
        "shape": list(stack.image.shape),
        "spacing_um": list(stack.spacing_um),
        "bit_depth": stack.bit_depth,
        "saturated_share": saturated,
        "doubts": list(stack.rejections),
        "nuclei": "found"
        if nuclei is None
        else str(Path(nuclei).absolute())
        if isinstance(nuclei, str | os.PathLike)
        else "given",
    }
    return run.result(
        Result,
        verdict,
        table,
        path=stack.path,
        checksum=checksum.result(),
        sample=stack.sample(),
        simulated=stack.simulated,
        facts=facts,
        features=features,
        tables={name: unnamed(run.model.tables[name]) for name in _SHARED_TABLES} if run.model and classifier else {},
        arrays=arrays,
    )


def revise(result: Result, nuclei: PathLike | Array, model: ModelLike | None = None, device: str = "auto") -> Result:
    """A new result for the same stack from corrected `nuclei`, without reading or segmenting it again.

    A result does not hold its model, so give that again for a class.
    """
    revised = analyze(specimen_in(result), model, device, nuclei=nuclei, **({} if model else result.settings))
    return replace(revised, arrays=result.arrays | revised.arrays, facts=result.facts | revised.facts)


def _given_nuclei(nuclei: PathLike | Array, stack: Specimen) -> Array:
    shape = stack.image.shape[:3]
    if isinstance(nuclei, str | os.PathLike):
        return read_label_image(nuclei, shape)
    labels = as_array(nuclei, "nuclei")
    own = labels.shape
    if shape not in (own, (1, *own)):
        raise Error(f"The nuclei must be a path or an array of the stack's shape, {shape}, and have the shape {own}.")
    return labels.reshape(shape)


def _checksum(stack: Specimen) -> str | None:
    """An image that came on the device has none, because its pixels would have to cross the bus."""
    return stack.checksum or (provenance.checksum(stack.image) if isinstance(stack.image, np.ndarray) else None)


def _selector(model: Model | None) -> Selector | None:
    return Selector.from_tree(model.parameters["selector"]) if model and "selector" in model.parameters else None


def _classifier(model: Model | None, dimensions: int) -> Classifier | None:
    if model is None or not model.classes:
        return None
    require_features(model, dimensions, "This")
    return Classifier.from_tree(model.parameters["classifier"])
