"""From a stack to a verdict."""

import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from gpupath.device import Array, to_host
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
from gpupath.volume.classify import method as methods
from gpupath.volume.classify.classifier import judge, require_features
from gpupath.volume.measure import quality
from gpupath.volume.measure.features import measure_nuclei, statistics
from gpupath.volume.nuclei import segment
from gpupath.volume.reading import other_channels, specimen_of
from gpupath.volume.results import Result, specimen_in
from gpupath.volume.segment import estimation
from gpupath.volume.segment.prepare import checked
from gpupath.volume.segmenter import Segmenter, run_segmenter
from gpupath.volume.selector import Selector
from gpupath.volume.settings import NAME, Facts, Settings
from gpupath.volume.specimen import Specimen

BYTES_A_VOXEL = 24
"""What the analysis of a grey stack needs on its device. Finding nuclei that are under 20 pixels wide needs more."""

_SHARED_TABLES = ("densities", "specimens")
"""Of the model's tables, those that name nobody. A result keeps them, to be shown beside its own values."""


@takes(settings=Settings, facts=Facts)
def analyze(
    source: PathLike | Stack | Array,
    model: ModelLike | None = None,
    device: str = "auto",
    *,
    nuclei: PathLike | Array | None = None,
    segmenter: Segmenter | str | None = None,
    **options: Any,
) -> Result:
    """Find and measure the nuclei of one stack and, with a model, name the tumour type.

    Args:
        source: a path; what `read` gave; or a NumPy or CuPy array, (z, y, x), (y, x) or (z, y, x, 3), which needs
            `spacing_um`.
        model: a model from `train`, or its path. It gives no class to nuclei that came about otherwise than its own.
        device: `auto`, `cpu` or `cuda`.
        nuclei: a finished label image or its path, which is measured in place of finding nuclei.
        segmenter: a `function(image, spacing_um)` that gives a label image, or its `module:name`, to find them by.

    Returns:
        `objects` is the table of `measure_nuclei`, and `features` its statistics. The `image`, the `nuclei` and the
        `supervoxels` are (z, y, x) and still on the device. An array that was given on that device is not copied, so
        save the result before writing to it again.

    Example:
        >>> result = volume.analyze("stack.ome.tif", model="model.h5")
        >>> result.verdict, result.objects["volume_um3"].mean()
    """
    return _analyze(Analysis(NAME, Settings, Facts, model, device, options), source, nuclei, segmenter)


def revise(result: Result, nuclei: PathLike | Array, model: ModelLike | None = None, device: str = "auto") -> Result:
    """A new result for the same stack from corrected nuclei, without reading or segmenting it again.

    A result holds one channel, so the columns of any `measure_channels` are left out.

    Args:
        result: from `analyze` or `gpupath.load`.
        nuclei: a label image of the stack's shape, or its path. If half of the nuclei are as they were, they count as
            corrected. Otherwise they count as given, and a model that was trained on found nuclei gives no class.
        model: a result does not hold its model, so give that again for a class.
        device: `auto`, `cpu` or `cuda`.

    Example:
        >>> volume.revise(result, np.where(result.nuclei == 7, 0, result.nuclei), model).verdict
    """
    stack, options = specimen_in(result), {} if model else result.settings
    revised = _analyze(Analysis(NAME, Settings, Facts, model, device, options), stack, nuclei, former=result)
    facts = result.facts | revised.facts | {"estimated": result.estimated}
    return replace(revised, arrays=result.arrays | revised.arrays, facts=facts)


def _analyze(
    run: Analysis[Settings],
    source: PathLike | Stack | Array,
    nuclei: PathLike | Array | None,
    segmenter: Segmenter | str | None = None,
    former: Result | None = None,
) -> Result:
    if run.model and "segmenter" in run.model.settings:
        raise Error("This model names a segmenter among its settings, which gpupath never writes. It is refused.")
    run.settings = run.settings.model_copy(update={"segmenter": Settings.parse({"segmenter": segmenter}).segmenter})
    settings, asked = run.settings, Facts.parse(run.given_facts)
    with run.stage("read"):
        stack = specimen_of(source, run.given_facts)
        given = None if nuclei is None else _given_nuclei(nuclei, stack)
        channels = other_channels(source, asked)
    dimensions = 2 if len(stack.image) == 1 else 3
    classifier = _classifier(run.model, dimensions)
    run.device.require(BYTES_A_VOXEL * math.prod(stack.image.shape), f"A stack of the shape {stack.image.shape}")

    def measured(labels: Array, images: Mapping[str, Array]) -> pd.DataFrame:
        own = slice(None) if dimensions == 3 else 0
        return measure_nuclei(labels[own], stack.spacing_um, {name: each[own] for name, each in images.items()})

    with ThreadPoolExecutor(1) as aside:
        checksum = aside.submit(_checksum, stack)
        with run.stage("upload"):
            image = run.device.upload(stack.image)
        with run.stage("nuclei"):
            arrays, method, contradicted = _nuclei(run, stack, image, given)
        with run.stage("measure"):
            table = measured(arrays["nuclei"], {"": image, **channels})
            features = statistics(table)
            scan = quality.inspect_scan(image, stack.spacing_um, stack.bit_depth, settings.max_saturated)
            if former:
                if methods.is_correction(table, former.objects):
                    method, contradicted = methods.method_of(former), _wrong_settings(former, settings)
            elif given is not None and not settings.segmenter and _finds_as_we_do(run.model):
                # They may be ours, corrected in a viewer.
                found, own, doubts = _nuclei(run, stack, image, None)
                if methods.is_correction(table, measured(found["nuclei"], {})):
                    method, contradicted = own, doubts
    with run.stage("classify"):
        reasons = [*stack.rejections, *scan.faults, *methods.unlike_the_training(run.model, method, scan.sharpness)]
        reasons += contradicted + quality.reasons(table, features, settings)
        verdict = judge(classifier, features, reasons, settings.margin) if classifier else Verdict.of({}, reasons)

    facts = {
        **asked.model_dump(mode="json", exclude_none=True),
        "shape": list(stack.image.shape),
        "spacing_um": list(stack.spacing_um),
        "bit_depth": stack.bit_depth,
        "saturated_share": scan.saturated_share,
        "sharpness": None if math.isnan(scan.sharpness) else scan.sharpness,
        "doubts": list(stack.rejections),
        "nuclei": "found"
        if nuclei is None
        else str(Path(nuclei).absolute())
        if isinstance(nuclei, str | os.PathLike)
        else "given",
        "method": dict(method),
        "estimated": [name for name in settings.unknown if name not in run.settings.unknown],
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
        arrays={"image": image, **arrays},
    )


def _nuclei(
    run: Analysis[Settings], stack: Specimen, image: Array, given: Array | None
) -> tuple[dict[str, Array], methods.Method, list[str]]:
    """The label images, their method, and any reason to doubt the settings. What is estimated enters `run.settings`."""
    name = run.settings.segmenter
    if given is None and name is None:
        selector = _selector(run.model)
        found = segment(image, stack.spacing_um, run.settings, selector)
        unknown = run.settings.unknown
        stated = len(unknown) < 2 and not selector  # a taught model's were held against its annotations
        doubts = found.contradiction(size_estimated="diameter_um" in unknown) if stated else []
        run.settings = cast(Settings, found.settings)
        arrays = {"supervoxels": found.supervoxels, "nuclei": found.nuclei}
        return arrays, methods.found_by(selector), [*found.doubts, *doubts]
    if image.dtype.kind not in "biu":
        checked(image)  # refuses NaN, as finding nuclei would have
    if given is not None:
        return {"nuclei": run.device.upload(given)}, methods.GIVEN, []
    assert name is not None
    labels = run_segmenter(name, to_host(stack.image), stack.spacing_um)
    labels = _given_nuclei(as_array(labels, f"What the segmenter {name} gave"), stack)
    return {"nuclei": run.device.upload(labels)}, methods.segmented_by(name), []


def _finds_as_we_do(model: Model | None) -> bool:
    """Whether the model's classifier learned from nuclei that were found as this gpupath finds them."""
    trained = methods.trained_method(model)
    return trained not in (None, methods.FIRST) and trained == methods.found_by(_selector(model))


def _wrong_settings(former: Result, settings: Settings) -> list[str]:
    """A few corrections do not put right a search that suited neither the image nor the model's `settings`."""
    doubts = [reason for reason in former.verdict.reasons if reason.startswith(estimation.WRONG_SETTINGS)]
    if doubts or former.supervoxels is None or settings.unknown:
        return doubts
    sought, trained = (cast(estimation.Choice, (each.diameter_um, each.polarity)) for each in (former, settings))
    return estimation.mismatch(sought, trained, "the model has")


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
