"""Joining the pieces of a long, bent or lobed nucleus: those with neither an edge nor a neck between them."""

import numpy as np

from gpupath import device
from gpupath.kernels import rays
from gpupath.volume.segment import weights
from gpupath.volume.segment.candidates import Candidates
from gpupath.volume.segment.frames import close_pairs
from gpupath.volume.segment.rule import Features

_WITHIN_REACH = 1.4
"""The separation up to which two pieces may be one nucleus."""
_SECTIONS, _SPOKES, _STEPS = 7, 8, 7
"""Cross-sections from one centre to the other; the spokes of each; and the samples along a spoke."""
_SPOKE_LENGTH = 1.5
"""In radii of the larger piece."""
_NARROWEST_END = 0.5
"""A piece is at least this share of its radius wide at its centre, though a nucleolus there may stop every spoke."""


def contacts(candidates: Candidates, rows: np.ndarray) -> tuple[np.ndarray, Features]:
    """The pairs (pair, 2) of places in `rows` that are close, and what lies between the two of each.

    `neck` is the width of the narrowest cross-section between their centres over that of the narrower end, so a dark
    line between two nuclei is a neck too. `step` is the difference of their insides, as a share of the contrast.
    `sharpness` is that of the less sharp one: blurred edges hide a neck. `separation` is that of `close_pairs`, and
    `smaller` the `relative_size` of the smaller: a piece as large as a whole nucleus is seldom part of another.
    """
    frames, f = candidates.frames[rows], {name: values[rows] for name, values in candidates.features.items()}
    pairs, separation = close_pairs(frames, _WITHIN_REACH)
    inside, outside = candidates.levels[rows][pairs].transpose(2, 0, 1)
    contrast = (inside - outside).min(axis=1)
    line = frames[pairs[:, 1], :, 3] - frames[pairs[:, 0], :, 3]
    along = line / (np.linalg.norm(line, axis=1, keepdims=True) + 1e-9)
    radii = np.exp(f["size"])[pairs]
    level = inside.min(axis=1) - contrast / 2
    widths = _sections(candidates, frames[pairs[:, 0], :, 3], line, along, radii.max(axis=1), level, contrast)
    ends = np.maximum(widths[:, [0, -1]], _NARROWEST_END * radii / radii.max(axis=1, keepdims=True))
    return pairs, {
        "neck": widths[:, 1:-1].min(axis=1) / ends.min(axis=1),
        "step": np.ptp(inside, axis=1) / (inside - outside).max(axis=1),
        "sharpness": f["sharpness"][pairs].min(axis=1),
        "separation": separation,
        "smaller": f["relative_size"][pairs].min(axis=1),
    }


def _sections(
    candidates: Candidates,
    start: np.ndarray,
    line: np.ndarray,
    along: np.ndarray,
    radius: np.ndarray,
    level: np.ndarray,
    contrast: np.ndarray,
) -> np.ndarray:
    """(line, section): how far from each line the image stays above `level`, in units of its `radius`."""
    on, flat = device.of(candidates.searched), candidates.grid.flat
    across = np.cross(along, np.where(np.abs(along[:, :1]) < 0.9, [1, 0, 0], [0, 1, 0]))
    across *= radius[:, None] / (np.linalg.norm(across, axis=1, keepdims=True) + 1e-9)
    frames = np.stack([line, across, np.cross(along, across), start], axis=2)
    turns = np.linspace(0, 2 * np.pi, 2 if flat else _SPOKES, endpoint=False)
    steps = np.linspace(0, _SPOKE_LENGTH, _STEPS)
    out, place, turn = np.meshgrid(steps, np.linspace(0, 1, _SECTIONS), turns, indexing="ij")
    ball = np.stack([place, out * np.cos(turn), out * np.sin(turn)], axis=-1).reshape(-1, 3)
    values = on.xp.empty((len(frames), len(ball)), np.float32)
    scale, ball, frames, level, contrast = (
        on.upload(each, np.float32) for each in (candidates.grid.scale, ball, frames, level, contrast)
    )
    on.launch(rays.sample_frames, candidates.searched, scale, ball, frames, values)
    heights = ((values - level[:, None]) / contrast[:, None]).reshape(len(frames), *out.shape)
    reached, spokes = 1, on.xp.zeros_like(heights[:, 0])
    for step in range(_STEPS):  # a spoke ends, softly, where it first falls below the level
        reached = on.xp.minimum(reached, (2 * heights[:, step] + 0.5).clip(0, 1))
        spokes += reached * (1 if step else 0.5)
    return steps[1] * on.download(spokes).mean(axis=2, dtype=float)  # waits for the device


def groups(count: int, pairs: np.ndarray, features: Features) -> np.ndarray:
    """For each of `count` pieces, the first piece of its nucleus."""
    first = np.arange(count)
    joined = pairs[weights.JOIN.log_odds(features) > 0]
    while (first[joined[:, 0]] != first[joined[:, 1]]).any():
        np.minimum.at(first, joined, first[joined[:, ::-1]])
    return first
