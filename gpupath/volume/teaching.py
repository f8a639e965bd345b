"""From a manifest's annotations to examples for the nucleus selector."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpupath.device import Device
from gpupath.errors import Error
from gpupath.io.annotations import Outlines, Points, read_annotations
from gpupath.io.manifest import Row
from gpupath.pipeline import provenance
from gpupath.pipeline.rows import naming, row_options
from gpupath.records.signature import Signature, sketch
from gpupath.volume.nuclei import segment
from gpupath.volume.reading import specimen_of
from gpupath.volume.selector import Examples, examples_from_labels, examples_from_points
from gpupath.volume.settings import NAME, Settings

_IS_NUCLEUS = {"": True, "nucleus": True, "nuclei": True, "background": False}
"""By the class of an outline."""


class Lesson(NamedTuple):
    """What one annotated stack teaches."""

    row: Row
    examples: Examples
    signature: Signature
    simulated: bool


def lesson(row: Row, settings: Settings, facts: Mapping[str, Any], device: Device) -> Lesson:
    """Find a stack's candidate nuclei, and say of each what the row's annotations make it."""
    assert row.annotations is not None
    with naming(row):
        stack = specimen_of(row.path, row_options(NAME, row, facts))
        shape = stack.image.shape[:3]
        marks = read_annotations(row.annotations, shape)
        if isinstance(marks, Outlines):
            marks = _points_in(marks, shape, row.annotations)
        candidates = segment(device.upload(stack.image), stack.spacing_um, settings).candidates
    if isinstance(marks, Points):
        examples = examples_from_points(candidates, marks.voxels, marks.is_nucleus, marks.complete)
    else:
        examples = examples_from_labels(candidates, marks)
    signature = Signature(stack.checksum or provenance.checksum(stack.image), sketch(stack.sample()))
    return Lesson(row, examples, signature, stack.simulated)


def _points_in(outlines: Outlines, shape: tuple[int, ...], path: Path) -> Points:
    """The most central pixel of each outline, in its plane."""
    voxels, is_nucleus = [], []
    for number, outline in enumerate(outlines.outlines, 1):
        kind = (outline.label or "").casefold()
        if kind not in _IS_NUCLEUS:
            raise Error(f"{path}, feature {number}: its class is {outline.label!r}, not 'nucleus' or 'background'.")
        window, mask = outline.mask(shape[1:])
        if not (mask.any() and 0 <= outline.plane < shape[0]):
            raise Error(f"{path}, feature {number} lies outside the stack, whose shape is {shape}.")
        pixels = np.argwhere(mask) + [axis.start for axis in window]
        voxels.append([outline.plane, *pixels[np.abs(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()]])
        is_nucleus.append(_IS_NUCLEUS[kind])
    return Points(np.array(voxels, float).reshape(-1, 3), np.array(is_nucleus, bool), outlines.complete)
