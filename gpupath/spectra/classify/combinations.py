"""Combinations of channels in batches on the device: their principal components, and the greedy choice among those."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpupath.device import CPU, Array, Device
from gpupath.errors import Error
from gpupath.kernels.greedy import greedy
from gpupath.kernels.lanczos import GROUP, UNFINISHED, aligned, lanczos, scratch_size

MOST_COMBINATIONS = 200_000
MOST_SELECTIONS = 250_000_000
EXACT, ROUGH = 1e-11, 1e-3
"""How far an eigenvector may be from solving its equation, relative to its eigenvalue."""

_LANES = 32
"""Sites are padded to a multiple of this, so that no vector loop has a remainder."""
_BATCH_BYTES = 2**28
_FIRST_ROOM = 12
_WARPS = 4096
_SETS = 5000


def require_feasible(channels: int, most: int, selections_each: int = 1) -> None:
    """Refuse a search that is too large to finish."""
    count = sum(math.comb(channels, size) for size in range(1, min(most, channels) + 1))
    size = f"{channels} channels, up to {most} at a time, make {count:,} combinations"
    remedy = "Lower --max-channels, or name fewer --channels"
    if count > MOST_COMBINATIONS:
        raise Error(f"{size}, and the limit is {MOST_COMBINATIONS:,}. {remedy}.")
    if count * selections_each > MOST_SELECTIONS:
        raise Error(
            f"{size} and {count * selections_each:,} selections, and the limit is {MOST_SELECTIONS:,}. "
            f"{remedy}, --pairs, --variance-levels or --permutations."
        )


def up_to(channels: int, most: int) -> np.ndarray:
    """Every combination of up to `most` channels, the smaller first, as rows of indices padded with -1."""
    require_feasible(channels, most)
    most = min(most, channels)
    sizes = range(1, most + 1)
    return np.array([(*each, *[-1] * (most - n)) for n in sizes for each in itertools.combinations(range(channels), n)])


def best_set(combinations: np.ndarray, merit: np.ndarray, size: int) -> tuple[list[int], np.ndarray]:
    """The `size` channels that do best when each pair takes its best combination of them, and those combinations.

    `merit` is (pair, combination). Sets are tried of as many of the most useful channels as give 5,000 sets.
    """
    channels = combinations.max() + 1
    usefulness = [merit[:, (combinations == channel).any(axis=1)].max(axis=1).mean() for channel in range(channels)]
    size = min(size, channels)
    count = max(n for n in range(size, channels + 1) if math.comb(n, size) <= _SETS)
    useful = np.sort(np.argsort(np.negative(usefulness), kind="stable")[:count])
    sets = np.array(list(itertools.combinations(useful, size)))
    holds = np.zeros((channels + 1, len(sets)), bool)
    holds[sets.T, np.arange(len(sets))] = holds[-1] = True
    possible = np.flatnonzero(
        np.isin(combinations, [*useful, -1]).all(axis=1) & ((combinations >= 0).sum(axis=1) <= size)
    )
    inside = holds[combinations[possible]].all(axis=1)
    orders = np.argsort(-merit[:, possible], axis=1, kind="stable")
    picks = np.array([possible[order[inside[order].argmax(axis=0)]] for order in orders])
    best = np.take_along_axis(merit, picks, axis=1).sum(axis=0).round(9).argmax()
    return sets[best].tolist(), picks[:, best]


class Choices(NamedTuple):
    retained: np.ndarray
    """(combination, level): how many components reach the level."""
    scores: np.ndarray
    """(combination, labelling, level): tp * negatives + tn * positives."""
    correct: np.ndarray
    """(combination, level, 2): tn and tp under the first labelling."""
    chosen: np.ndarray
    """(combination, labelling, level, any): components in the order chosen, and then -1."""


class Channels:
    """The centred spectra of one pair's sites, uploaded once for all combinations."""

    def __init__(
        self, blocks: Sequence[np.ndarray], levels: Sequence[float], device: Device, tolerance: float = EXACT
    ) -> None:
        """`blocks` holds a (site, point) array for each channel."""
        self._device, self._levels, self._tolerance = device, tuple(levels), tolerance
        self._sites = len(blocks[0])
        self._centred = [(block - block.mean(axis=0)).T * np.ptp(block, axis=0).any() for block in blocks]
        # With more points than sites, the triangle of a QR has the same components in fewer columns.
        parts: list[Any] = [np.linalg.qr(part, mode="r") if len(part) > self._sites else part for part in self._centred]
        ends = np.cumsum([-(-len(part) // GROUP) * GROUP for part in parts])
        self._spans = np.array([*itertools.pairwise([0, *ends]), (0, 0)], np.int32)
        self._totals = np.array([*((part**2).sum() for part in parts), 0])
        columns = aligned(int(ends[-1]), -(-self._sites // _LANES) * _LANES)
        for (first, _), part in zip(self._spans, parts, strict=False):
            columns[first : first + len(part), : self._sites] = part
        self._columns = device.upload(columns)
        self._mixture = device.upload(np.random.default_rng(0).standard_normal(len(columns)))

    def reduced(self) -> list[np.ndarray]:
        """Each channel alone as its components up to the highest level (site, component), at their own lengths."""
        leading = self.scores(up_to(len(self._centred), 1))
        return [unit * np.linalg.norm(part @ unit, axis=0) for unit, part in zip(leading, self._centred, strict=True)]

    def scores(self, combinations: np.ndarray) -> list[np.ndarray]:
        """For each combination its components up to the highest level, as unit columns (site, component)."""
        found: dict[int, np.ndarray] = {}
        for batch, components, _, counts in self._components(combinations, 0):
            on_host = self._device.download(components[:, : max(counts.max(), 0), : self._sites])
            found |= {
                index: own[:count].T.copy() for index, own, count in zip(batch, on_host, counts[:, -1], strict=True)
            }
        return [found[index] for index in range(len(combinations))]

    def choose(self, combinations: np.ndarray, labellings: np.ndarray, pooled: bool, remembered: int = 1) -> Choices:
        """The greedy choice for every combination, labelling and level.

        `labellings` (labelling, site) is 1 for positive, 0 for negative and -1 to ignore. The components
        themselves come back for the first `remembered` labellings.
        """
        device, xp, padded = self._device, self._device.xp, self._columns.shape[1]
        members = aligned(2 * len(labellings), padded).reshape(-1, 2, padded)
        members[..., : self._sites] = labellings[:, None] == np.arange(2)[:, None]
        others = members.sum(axis=2).astype(np.int64)[:, None, ::-1]
        on_device = device.upload(members)
        count, shape = len(combinations), (len(labellings), len(self._levels))
        CPU.require(8 * count * math.prod(shape), "The search")
        retained, correct = np.empty((count, shape[1]), int), np.empty((count, shape[1], 2), int)
        scores, chosen = np.empty((count, *shape), np.int64), np.empty((count, remembered, shape[1], 0), np.int16)
        for batch, components, counts, on_host in self._components(combinations, math.prod(shape)):
            most = max(int(on_host.max()), 1)
            warps = max(min(_WARPS, len(batch) * len(labellings), _BATCH_BYTES // (8 * (3 + 2 * most) * padded)), 1)
            right, picks = xp.empty((len(batch), *shape, 2), np.int32), xp.empty((len(batch), *shape, most), np.int16)
            scratch = xp.empty((warps, 3 + 2 * most, padded), np.float64)
            device.launch(greedy, components, counts, on_device, int(pooled), scratch, right, picks)
            right = device.download(right)
            retained[batch], correct[batch] = on_host, right[:, 0]
            scores[batch] = right[..., 0] * others[..., 0] + right[..., 1] * others[..., 1]
            if most > chosen.shape[-1]:
                chosen = np.concatenate(
                    [chosen, np.full((*chosen.shape[:-1], most - chosen.shape[-1]), -1, np.int16)], -1
                )
            chosen[batch] = -1
            chosen[batch, ..., :most] = device.download(picks[:, :remembered])
        return Choices(retained, scores, correct, chosen)

    def _components(
        self, combinations: np.ndarray, selections_each: int
    ) -> Iterator[tuple[np.ndarray, Array, Array, np.ndarray]]:
        """Batches of indices with their components and counts, the counts also on the host.

        A combination that has more components than a batch has room for comes again in a later, roomier one.
        """
        device, xp, padded = self._device, self._device.xp, self._columns.shape[1]
        spans, totals = self._spans[combinations], self._totals[combinations].sum(axis=1)
        width = int(np.diff(spans).sum(axis=1).max())
        ample = 2 * min(self._sites, width) + 2
        on_device = device.upload(self._levels, np.float64)
        waiting, room = np.arange(len(combinations)), _FIRST_ROOM
        while len(waiting):
            steps = min(3 * room, ample)
            each = scratch_size(steps, padded, width)
            size = max(_BATCH_BYTES // (8 * (each + room * padded) + selections_each * (24 + 2 * room)), 1)
            unfinished = []
            for batch in np.array_split(waiting, -(-len(waiting) // size)):
                components = xp.empty((len(batch), room, padded), np.float64)
                counts, scratch = (
                    xp.empty((len(batch), len(self._levels)), np.int32),
                    xp.empty((len(batch), each), np.float64),
                )
                inputs = self._columns, device.upload(spans[batch]), device.upload(totals[batch]), self._mixture
                device.launch(
                    lanczos, *inputs, on_device, np.float64(self._tolerance), steps, scratch, components, counts
                )
                on_host = device.download(counts)
                unfinished.append(batch[on_host[:, 0] == UNFINISHED])
                yield batch, components, counts, on_host
            waiting = np.concatenate(unfinished)
            if len(waiting) and room >= ample:
                raise Error("The PCA did not converge: the spectra hold values too large or too small to square.")
            room *= 3
