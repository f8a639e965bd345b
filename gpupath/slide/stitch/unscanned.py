"""Ground that was never scanned, which scanners and stitchers fill with one colour: white, black, or any other.

A camera's pixels are noisy and a fill is not. But glass is even too where it is overexposed or heavily compressed,
so a fill is also known by its outline: it has no objects on it, and ends in long, straight edges along the rows and
columns, or else in a step to bare glass. It is looked for in one piece of an image at a time, on the host.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from gpupath import device
from gpupath.device import Array, to_host

NONE = np.empty((0, 4), int)

_STEP = 12
"""Of the sparse sample in which a fill must show before any other pixel is looked at."""
_LEAST_PX = 48
"""The shortest stretch of a fill, and of an edge that counts as straight."""
_STRAIGHT = 0.6
"""The share of a fill's outline that is straight, at the least."""
_DISTINCT = 0.02
"""A colour within this share of the glass's does no harm, and is taken for glass."""
_RINGING, _RINGING_PX = 0.12, 16
"""By what share of the glass's brightness, and how far from its edge, JPEG compression disturbs a fill."""
_LARGEST_OBJECT_PX = 256
"""Even ground that encloses something smaller is glass. A fill in the colour of a stain is over half as wide."""
_NEARLY_ALL = 0.9
"""A piece with this share of one colour, which is not the glass's, needs no edge to be taken for fill."""
_COLOURS = 4
_EVEN_GLASS, _SHADED = 0.05, 0.1
"""The shares by which glass may differ from the glass near it, and from that of the whole slide."""


def sparse(piece: Array) -> np.ndarray:
    """Every `_STEP`-th pixel of a piece (y, x, channel), on the host."""
    sample = to_host(piece[::_STEP, ::_STEP])
    return np.moveaxis(np.moveaxis(sample, 2, 0).copy(), 0, 2)  # each channel lies apart, and is quick to go through


def is_even(piece: Array) -> bool:
    """Whether a piece seems to have one colour throughout."""
    sample = sparse(piece)
    return all(np.ptp(channel) == 0 for channel in np.moveaxis(sample, 2, 0))


def is_photograph(pieces: Sequence[Array]) -> bool:
    """Whether some part has noise or texture. A drawing has neither, and its even shapes are objects."""
    import cv2

    changes = (np.diff(sample[..., 0], axis=1, append=sample[:, -1:, 0]) != 0 for sample in map(sparse, pieces))
    return any(cv2.blur(np.asarray(each, np.float32), (7, 7)).max() > 0.7 for each in changes)


def find_fill(piece: Array, background: np.ndarray | None = None) -> np.ndarray:
    """Boxes (n, 4) of y0, y1, x0, x1 that together cover the fill of a piece (y, x, channel) of a photograph.

    `background` is the colour of the slide's glass, once that is known.
    """
    colours = _even_colours(piece, background)
    if not colours:
        return NONE
    pixels = to_host(piece)
    masks = [mask for colour in colours if (mask := _fill_of(pixels, colour, background)) is not None]
    return _boxes(np.maximum.reduce(masks)) if masks else NONE


def with_fills(pieces: Sequence[Array]) -> tuple[Sequence[Array], Sequence[np.ndarray]]:
    """The pieces in which to look for the glass, and the fill of each.

    Where some have a fill, those are left out that seem to have one too, with too little beside it to tell.
    """
    fills = device.of(pieces[0]).map(find_fill, pieces)
    if not any(map(len, fills)):
        return pieces, fills
    sure = [index for index, fill in enumerate(fills) if len(fill) or not _even_colours(pieces[index], None)]
    return [pieces[index] for index in sure], [fills[index] for index in sure]


def _even_colours(piece: Array, background: np.ndarray | None) -> list[np.ndarray]:
    """The commonest colours, other than those of glass, that some stretch of a row or a column has throughout."""
    sample = sparse(piece)
    directions = [sample, sample.swapaxes(0, 1)]
    if background is not None:  # a sliver at the far edges does not matter until the glass has been found
        directions += [to_host(piece[-1:, ::_STEP]), to_host(piece[::_STEP, -1:]).swapaxes(0, 1)]
    found = []
    for lines in directions:
        # Comparing a channel at a time is many times faster than reducing over so short an axis.
        same = reduce(np.logical_and, (each[:, 1:] == each[:, :-1] for each in np.moveaxis(lines, 2, 0)))
        for _ in range(_LEAST_PX // _STEP - 2):
            same = same[:, 1:] & same[:, :-1]
        places = np.flatnonzero(same)
        found.append(lines[np.unravel_index(places[:: len(places) // 256 + 1], same.shape)])
    even = np.concatenate(found)
    if background is not None:
        even = even[(np.abs(even - background) > _DISTINCT * np.abs(background)).any(axis=1)]
    if len(even) < 2:
        return []
    colours, counts = np.unique(even, axis=0, return_counts=True)
    commonest = [colours[index] for index in np.argsort(-counts)[:_COLOURS] if counts[index] > 1]
    return [each for each in commonest if _stands_out(sample, each)]


def _stands_out(sample: np.ndarray, colour: np.ndarray) -> bool:
    """Whether, going by a sparse sample, ground of this colour differs from what is around it and holds no object."""
    import cv2

    mask = _within(sample, colour, 0)
    around = cv2.dilate(mask, np.ones((5, 5), np.uint8)) & ~mask
    differing = around & ~_within(sample, colour, _DISTINCT * np.abs(colour).max())
    return bool(3 * np.count_nonzero(differing) >= np.count_nonzero(around)) and not _encloses_an_object(mask, _STEP)


def _within(pixels: np.ndarray, colour: np.ndarray, tolerance: float) -> np.ndarray:
    """The uint8 mask, 0 or 255, of the pixels that have this colour."""
    import cv2

    low, high = (tuple((colour.astype(float) + sign * tolerance).tolist()) for sign in (-1, 1))
    return cv2.inRange(pixels, low, high)


def _fill_of(pixels: np.ndarray, colour: np.ndarray, background: np.ndarray | None) -> np.ndarray | None:
    """The uint8 mask of the fill in this colour, or None if the colour is that of glass or of an object."""
    import cv2

    exact = _within(pixels, colour, 0)
    if exact.all():
        return exact
    core = _stretches(exact)
    fringe = cv2.dilate(core, np.ones((2 * _RINGING_PX + 1,) * 2, np.uint8)) & ~core
    beside = pixels[::3, ::3][fringe[::3, ::3] > 0]
    if not len(beside):
        return core if core.any() else None
    brightness = beside.sum(axis=1, dtype=float)
    ground = beside[np.argsort(np.abs(brightness - colour.sum()))[len(beside) * 3 // 5]].astype(float)
    step, scale = np.abs(ground - colour).max(), np.abs(ground).max()
    if step <= _DISTINCT * scale:
        nearly_all = background is not None and np.count_nonzero(core) > _NEARLY_ALL * core.size
        return _in_squares(core) if nearly_all else None
    # Where compression has disturbed the fill, lines along its edge are still nearer to its colour than to the glass.
    rim: np.ndarray = cv2.dilate(fringe, np.ones((_RINGING_PX + 1,) * 2, np.uint8))
    ringing = _stretches(
        rim & cv2.medianBlur(_within(pixels, colour, min(step / 2, _RINGING * scale)), 5) & (fringe | core)
    )
    mask = cv2.medianBlur(core | ringing, 5)

    could_be_stain = 0 < colour.sum() < ground.sum()
    inside = not (mask[[0, -1]].any() or mask[:, [0, -1]].any())
    if could_be_stain and inside and np.count_nonzero(mask) < (_LARGEST_OBJECT_PX // 2) ** 2:
        return None
    if _encloses_an_object(mask):
        return None
    if max(_straight_share(mask), _straight_share(cv2.medianBlur(core, 5))) >= _STRAIGHT:
        return cv2.dilate(mask, np.ones((3, 3), np.uint8))  # the pixels on the edge are a blend
    mask = _in_squares(mask)
    return mask if not inside and _borders_glass(pixels, mask, background) else None


def _in_squares(mask: np.ndarray) -> np.ndarray:
    """The mask grown to whole squares, which hide a blended edge and make a slanted one of far fewer boxes."""
    import cv2

    side = _RINGING_PX
    squares = cv2.dilate(mask, np.ones((2 * side + 1,) * 2, np.uint8), anchor=(side // 2, side // 2))[::side, ::side]
    return squares.repeat(side, axis=0).repeat(side, axis=1)[: mask.shape[0], : mask.shape[1]]


def _borders_glass(pixels: np.ndarray, mask: np.ndarray, background: np.ndarray | None) -> bool:
    """Whether most of what lies beside the mask has one colour: the glass's, or one too widespread for an object."""
    import cv2

    step = 4
    sample, mask = np.float32(pixels[::step, ::step]), np.ascontiguousarray(mask[::step, ::step])
    smooth = cv2.medianBlur(np.ascontiguousarray(sample), 3).reshape(sample.shape)
    beside = (cv2.dilate(mask, np.ones((2 * _RINGING_PX // step + 1,) * 2, np.uint8)) & ~mask) > 0
    if not beside.any():
        return background is not None
    ground = np.median(smooth[beside], axis=0)
    alike = _within(smooth, ground, _EVEN_GLASS * np.abs(ground).max()) > 0
    if background is None:
        known = np.count_nonzero(alike) * step**2 > _LARGEST_OBJECT_PX**2
    else:
        known = np.abs(ground - background).max() < _SHADED * np.abs(background).max()
    return bool(known and alike[beside].mean() > 0.5)


def _stretches(mask: np.ndarray, axes: Sequence[int] = (0, 1)) -> np.ndarray:
    """What of a uint8 mask lies in runs of `_LEAST_PX`, or of the mask's whole extent, along any of these axes."""
    import cv2

    kept: np.ndarray = np.zeros(mask.shape, np.uint8)
    for axis in axes:
        length = (min(_LEAST_PX, mask.shape[axis]) - 1) | 1
        # Most lines have too few pixels for such a run, and are spared the opening.
        if len(full := np.flatnonzero(cv2.reduce(mask, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S) >= 255 * length)):
            part = (slice(None), slice(full[0], full[-1] + 1))[:: 1 - 2 * axis]
            line = np.ones((1, length) if axis else (length, 1), np.uint8)
            kept[part] |= cv2.morphologyEx(
                mask[part], cv2.MORPH_OPEN, line, borderType=cv2.BORDER_CONSTANT, borderValue=0
            )
    return kept


def _straight_share(mask: np.ndarray) -> float:
    """The share of the mask's outline, within the piece, that runs along a row or a column for `_LEAST_PX`."""
    edges = {1: mask[1:] ^ mask[:-1], 0: mask[:, 1:] ^ mask[:, :-1]}
    straight = sum(np.count_nonzero(_stretches(edge, [axis])) for axis, edge in edges.items() if edge.size)
    whole = sum(map(np.count_nonzero, edges.values()))
    return straight / whole if whole else 1.0


def _encloses_an_object(mask: np.ndarray, step: int = 1) -> bool:
    """Whether the mask, whose pixels are `step` apart, has a hole too small or too round for scanned ground."""
    import cv2

    outlines = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)[1]
    if outlines is None or (outlines[0, :, 3] < 0).all():  # none has a parent; this is far quicker than labelling
        return False
    x, y, width, height, area = cv2.connectedComponentsWithStats(~mask)[2][1:].T
    inside = (x > 0) & (y > 0) & (x + width < mask.shape[1]) & (y + height < mask.shape[0])
    widest = np.where(area < 0.9 * width * height, _LARGEST_OBJECT_PX, _LARGEST_OBJECT_PX // 2)
    return bool((inside & (area * step**2 > 2 * _RINGING_PX**2) & (np.maximum(width, height) * step < widest)).any())


def _boxes(mask: np.ndarray) -> np.ndarray:
    """A mask as boxes: the runs of each band of equal rows."""
    tops = np.append(0, np.flatnonzero((mask[1:] != mask[:-1]).any(axis=1)) + 1)
    band, x = np.nonzero(np.diff(mask[tops] > 0, axis=1, prepend=False, append=False))
    bottoms = np.append(tops[1:], len(mask))
    return np.column_stack([tops[band[::2]], bottoms[band[::2]], x[::2], x[1::2]])
