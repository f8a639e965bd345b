"""Greedy choice of components for a two-class Mahalanobis classifier, under many labellings at once.

A squared Mahalanobis distance is a sum of squared residuals, each whitened within the class against the components
before it. So every candidate is kept as two residuals, one for each class, and trying it costs two passes over the
sites and no inverse. A score is the whole number tp * negatives + tn * positives, and ties go to the lowest index.
"""

import numpy as np

from gpupath.kernels import Launch, compiled, kernel
from gpupath.kernels.lanczos import VECTOR_SUMS, aligned

DEGENERATE = 1e-10
"""A unit component is passed over if less of its sum of squares than this is left within a class."""

_WARPS = 4


def _launch(
    scores: np.ndarray, counts: np.ndarray, members: np.ndarray, pooled: int, scratch: np.ndarray, *_: object
) -> Launch:
    return Launch((-(-len(scratch) // _WARPS),), (32 * _WARPS,))


def _choose(
    scores: np.ndarray,
    count: int,
    members: np.ndarray,
    negatives: float,
    positives: float,
    pooled: int,
    work: tuple[np.ndarray, ...],
    chosen: np.ndarray,
) -> tuple[float, float]:
    """Add the best of the first `count` components to `chosen` while that helps, and give tn and tp."""
    sites = scores.shape[1]
    # The difference of the distances, the last whitened residuals, and the candidates' residuals. They are separate
    # arrays, because the compiler's check for overlap sends rows of one array down its scalar path.
    gap, last_n, last_p, residual_n, residual_p = work
    for i in range(sites):
        gap[i], last_n[i], last_p[i] = 0, negatives**-0.5, positives**-0.5
    for j in range(count):
        for i in range(sites):
            residual_n[j, i] = residual_p[j, i] = scores[j, i]
    freedom = negatives - 1 + pooled * (positives - 1), positives - 1 + pooled * (negatives - 1)
    best, tn, tp = -1.0, negatives, 0.0
    for step in range(min(count, int(min(negatives, positives)) - 1)):
        winner, scales = -1, (0.0, 0.0)
        for j in range(count):
            taken = False
            for earlier in range(step):
                taken |= chosen[earlier] == j
            if taken:
                continue
            along_n = along_p = left_n = left_p = 0.0
            for i in range(sites):
                own_n, own_p = members[0, i] * residual_n[j, i], members[1, i] * residual_p[j, i]
                along_n += own_n * last_n[i]
                along_p += own_p * last_p[i]
                left_n += own_n * own_n
                left_p += own_p * own_p
            if pooled and step:
                along_n = along_p = along_n + along_p
                left_n = left_p = left_n + left_p - along_n * along_n
            elif pooled:
                left_n = left_p = left_n + left_p - along_n * along_n - along_p * along_p
            else:
                left_n, left_p = left_n - along_n * along_n, left_p - along_p * along_p
            weight_n, weight_p = freedom[0] / left_n, freedom[1] / left_p
            false_positives = true_positives = 0.0
            for i in range(sites):
                residual_n[j, i] = rest_n = residual_n[j, i] - along_n * last_n[i]
                residual_p[j, i] = rest_p = residual_p[j, i] - along_p * last_p[i]
                called = 1.0 if gap[i] + weight_n * rest_n * rest_n > weight_p * rest_p * rest_p else 0.0
                false_positives += called * members[0, i]
                true_positives += called * members[1, i]
            score = true_positives * negatives + (negatives - false_positives) * positives
            if score > best and min(left_n, left_p) > DEGENERATE:
                best, tn, tp = score, negatives - false_positives, true_positives
                winner, scales = j, (1 / np.sqrt(left_n), 1 / np.sqrt(left_p))
        if winner < 0:
            break
        chosen[step] = winner
        for i in range(sites):
            last_n[i] = white_n = residual_n[winner, i] * scales[0]
            last_p[i] = white_p = residual_p[winner, i] * scales[1]
            gap[i] += freedom[0] * white_n * white_n - freedom[1] * white_p * white_p
    return tn, tp


# It allocates nothing, so it need not count references to its arrays.
_choose = compiled(_choose, fastmath=VECTOR_SUMS, _nrt=False)


@kernel(items=lambda scores, *_: len(scores), launch=_launch)
def greedy(
    start: int,
    stop: int,
    scores: np.ndarray,
    counts: np.ndarray,
    members: np.ndarray,
    pooled: int,
    scratch: np.ndarray,
    correct: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Choose among the first `counts` (combination, level) of the unit `scores` (combination, component, site).

    `members` (labelling, 2, site) is one where a site is negative, or positive; a site may be neither. `correct`
    (combination, labelling, level, 2) gets tn and tp, and `chosen` (combination, labelling, level, most components)
    the components in order, and then -1. `scratch` (warp, 3 + 2 * most components, site) is for the GPU.
    """
    (levels, most), sites = chosen.shape[2:], scores.shape[2]
    work = aligned(1, sites)[0], aligned(1, sites)[0], aligned(1, sites)[0], aligned(most, sites), aligned(most, sites)
    sizes = np.zeros((len(members), 2))
    for labelling in range(len(members)):
        for i in range(members.shape[2]):
            sizes[labelling, 0] += members[labelling, 0, i]
            sizes[labelling, 1] += members[labelling, 1, i]
    for item in range(start, stop):
        for labelling in range(len(members)):
            highest, tn, tp = most, 0.0, 0.0
            for level in range(levels - 1, -1, -1):
                own = chosen[item, labelling, level]
                # Fewer candidates lead to the same choices, as long as they include all that were chosen.
                same = highest < counts[item, level]
                for j in range(most):
                    own[j] = chosen[item, labelling, level + 1, j] if same else -1
                if not same:
                    negatives, positives = sizes[labelling, 0], sizes[labelling, 1]
                    tn, tp = _choose(
                        scores[item], counts[item, level], members[labelling], negatives, positives, pooled, work, own
                    )
                    highest = -1
                    for j in range(most):
                        highest = max(highest, own[j])
                correct[item, labelling, level, 0], correct[item, labelling, level, 1] = tn, tp
