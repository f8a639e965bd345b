"""What a study settles before its stacks are measured: the diameter, the polarity, and a selector from annotations."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpupath import progress
from gpupath.device import Device
from gpupath.errors import Error
from gpupath.io.annotations import Outlines, Points, read_annotations, read_label_image
from gpupath.io.manifest import Row
from gpupath.pipeline import provenance
from gpupath.pipeline.rows import naming, row_options
from gpupath.records.signature import Signature, sketch
from gpupath.volume.nuclei import search_of, segment
from gpupath.volume.reading import specimen_of
from gpupath.volume.segment import estimation
from gpupath.volume.segment.estimation import Choice
from gpupath.volume.selector import Examples, examples_from_labels, examples_from_points
from gpupath.volume.settings import NAME, Settings
from gpupath.volume.specimen import Specimen

_IS_NUCLEUS = {"": True, "nucleus": True, "nuclei": True, "background": False}
"""By the class of an outline."""
_STACKS_TO_ESTIMATE = 5


class Annotated(NamedTuple):
    """What one annotated stack says before any nuclei are looked for."""

    row: Row
    choice: Choice | None
    """The diameter and the polarity that its label image shows, if it has one."""
    signature: Signature
    simulated: bool


def annotated(row: Row, facts: Mapping[str, Any]) -> Annotated:
    """Read a row that has annotations."""
    with naming(row):
        stack, marks = _read(row, facts)
    signature = Signature(stack.checksum or provenance.checksum(stack.image), sketch(stack.sample()))
    return Annotated(row, None if isinstance(marks, Points) else _shown_by(marks, stack), signature, stack.simulated)


def estimated(rows: Sequence[Row], settings: Settings, facts: Mapping[str, Any], device: Device) -> Settings:
    """`settings`, with one diameter and polarity for the study, from stacks that are spread through its `rows`."""
    choices, doubts = [], list[str]()
    spread = np.unique(np.linspace(0, len(rows) - 1, _STACKS_TO_ESTIMATE).round().astype(int))
    for row in progress.track([rows[index] for index in spread], "Estimating the nuclei's size"):
        with naming(row):
            stack = specimen_of(row.path, row_options(NAME, row, facts))
            search = search_of(device.upload(stack.image), stack.spacing_um, settings)
            estimate = estimation.estimate(search, settings.diameter_um, settings.polarity)
            choices.append(estimate and estimate.choice)
            doubts += estimate.doubts if estimate else ()
            if settings.polarity:  # some diameter suits even the wrong one, and nothing would later doubt the two
                own = settings.completed(*estimation.settled(choices[-1:]))
                doubts += segment(search.image, stack.spacing_um, own).contradiction(size_estimated=True)
    if 2 * len(doubts) > len(choices):
        raise Error(f"{len(doubts)} of the {len(choices)} stacks that were tried say `{doubts[0]}`.")
    return settings.completed(*estimation.settled(choices))


def examples(row: Row, settings: Settings, facts: Mapping[str, Any], device: Device) -> Examples:
    """Find a stack's candidate nuclei, and say of each what the row's annotations make it.

    Beside points, a label image in the row's `nuclei` gives the outlines of the marked nuclei. Settings that plainly
    miss the marked nuclei are refused, since nothing doubts those of a taught model later.
    """
    assert settings.diameter_um and settings.polarity
    with naming(row):
        stack, marks = _read(row, facts)
        search = search_of(device.upload(stack.image), stack.spacing_um, settings)
        sought = settings.diameter_um, settings.polarity
        candidates, _ = search.run(*sought)
        if isinstance(marks, Points):
            labels = read_label_image(path, stack.image.shape[:3]) if (path := row.columns.get("nuclei")) else None
            lesson = examples_from_points(candidates, marks.voxels, marks.is_nucleus, marks.complete, labels)
            marked = marks.is_nucleus.sum()
        else:
            lesson, marked = examples_from_labels(candidates, marks), len(np.unique(marks[marks > 0]))
        if 2 * (lesson.features["score"][lesson.is_nucleus] > 0).sum() < marked:
            if isinstance(marks, Points):
                doubts = segment(search.image, stack.spacing_um, settings).contradiction()
            else:
                doubts = estimation.mismatch(sought, _shown_by(marks, stack) or sought, "its labels show")
            if doubts:
                raise Error(f"Most of the marked nuclei are not found ({doubts[0]}).")
        return lesson


def _read(row: Row, facts: Mapping[str, Any]) -> tuple[Specimen, Points | np.ndarray]:
    assert row.annotations is not None
    stack = specimen_of(row.path, row_options(NAME, row, facts))
    shape = stack.image.shape[:3]
    marks = read_annotations(row.annotations, shape)
    return stack, _points_in(marks, shape, row.annotations) if isinstance(marks, Outlines) else marks


def _shown_by(labels: np.ndarray, stack: Specimen) -> Choice | None:
    """The diameter of the typical nucleus's widest section, and whether nuclei are darker than the rim around them."""
    from scipy.ndimage import maximum_filter

    z, y, x = np.nonzero(labels)
    if not len(z):
        return None
    _, nucleus = np.unique(labels[z, y, x], return_inverse=True)
    sections, areas = np.unique(nucleus * len(labels) + z, return_counts=True)
    widest = np.zeros(nucleus.max() + 1)
    np.maximum.at(widest, sections // len(labels), areas)
    pixels = 2 * np.sqrt(np.median(widest[nucleus]) / np.pi)  # by voxel, so that slivers at the border count little
    rim = maximum_filter(labels > 0, (1, *[2 * int(pixels / 8) + 3] * 2)) & (labels == 0)
    darker = rim.any() and stack.image[z, y, x].mean(dtype=float) < stack.image[rim].mean(dtype=float)
    return float(pixels * np.sqrt(np.prod(stack.spacing_um[1:]))), "dark" if darker else "bright"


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
