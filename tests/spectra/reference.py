"""The paper's search for one combination, as plainly as it can be written. It is tested against, and timed."""

import numpy as np
from sklearn.decomposition import PCA


def called_positive(train, positive, test, pooled=False):
    """Is each test site nearer to the positive class, in Mahalanobis distance?"""
    classes = [train[~positive], train[positive]]
    covariances = [np.atleast_2d(np.cov(own, rowvar=False)) for own in classes]
    if pooled:
        covariances = [np.average(covariances, axis=0, weights=[len(own) - 1 for own in classes])] * 2
    distances = []
    for own, covariance in zip(classes, covariances, strict=True):
        offsets = test - own.mean(axis=0)
        distances.append((offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1))
    return distances[1] < distances[0]


def select(scores, positive, pooled=False):
    """Add the component that helps most, while one helps. Gives the components, tn and tp."""
    negatives, positives = int((~positive).sum()), int(positive.sum())
    chosen, best, tn, tp = [], -1, negatives, 0
    while len(chosen) < min(negatives, positives) - 1:
        winner = None
        for candidate in sorted(set(range(scores.shape[1])) - set(chosen)):
            x = scores[:, [*chosen, candidate]]
            called = called_positive(x, positive, x, pooled)
            right = int((~called & ~positive).sum()), int((called & positive).sum())
            if (score := right[0] * positives + right[1] * negatives) > best:
                best, winner, (tn, tp) = score, candidate, right
        if winner is None:
            break
        chosen.append(winner)
    return chosen, tn, tp


def components(x, level):
    """The scores of the principal components that reach this share of the variance."""
    return PCA(level, svd_solver="full").fit_transform(x)


def row(x, labellings, level, pooled=False):
    """One row of the search's table. The first labelling is the true one."""
    scores = components(x, level)
    choices = [select(scores, positive, pooled) for positive in labellings]
    negatives, positives = (~labellings[0]).sum(), labellings[0].sum()
    sums = [tn / negatives + tp / positives for _, tn, tp in choices]
    chosen, tn, tp = choices[0]
    return {
        "retained": scores.shape[1],
        "components": tuple(index + 1 for index in chosen),
        "sensitivity": tp / positives,
        "specificity": tn / negatives,
        "merit": sums[0] - np.mean(sums[1:]),
    }


def agrees(found, expected):
    """Is a row of the search's table the one that `row` gives? Merits that differ do so by far more than rounding."""
    exact = all(found[name] == expected[name] for name in ("retained", "components", "sensitivity", "specificity"))
    return exact and abs(found["merit"] - expected["merit"]) < 1e-12


def left_out_calls(x, positive, pooled=False):
    others = ~np.eye(len(x), dtype=bool)
    return np.array([called_positive(x[rest], positive[rest], x[~rest], pooled)[0] for rest in others])
