"""Fits the weights in gpupath/volume/segment/weights.py, prints them, and tests them with each set left out in turn.

The terms are those in that file. Beside each is what dropping it adds to the loss on sets that were left out: a term
that adds next to nothing has no place there. Simulated sets are left out half at a time, as each shows a case that no
other does. The figures of a real set, when it is left out, are the ones to expect on new data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from common import arguments, record
from scipy import optimize, special
from volume_sets import NEAR_UM, UNLABELLED_MARGIN, Case, f1, match, real_sets, simulated_sets

from gpupath.volume.segment import examples, joining, rule, weights
from gpupath.volume.segment.candidates import Candidates
from gpupath.volume.segment.frames import APART, close_pairs, winners
from gpupath.volume.selector import PART, Selector

SEED = 0
RIDGE = {"CLARITY": 3e-5, "NUCLEUS": 5e-5, "JOIN": 1e-4}
RANKING = {"CLARITY": 0.3, "NUCLEUS": 1.0}
"""What it counts that the best candidate of a nucleus outscores those that overlap it, beside that it is accepted."""


class Trial(NamedTuple):
    case: Case
    candidates: Candidates
    overlaps: examples.Overlaps
    unlabelled: np.ndarray
    weight: float
    """1 at the set's own diameter, and less at one that is off."""


Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A design matrix, which rows are true, and their weights."""


def trials_of(name: str, cases: list[Case], real: bool) -> list[Trial]:
    trials = []
    for number, case in enumerate(cases):
        off = [0.75, 1.3][number % 2 :: min(len(cases), 2)] if real or "CARS" in name or "lobed" in name else []
        for diameter in [1, *off]:
            candidates = case.segment(diameter=diameter).candidates
            centres = candidates.grid.to_voxels(candidates.frames)[:, :, 3]
            if case.truth.ndim == 3:
                overlaps = examples.overlaps(candidates, case.truth)
            else:
                apart = np.linalg.norm((centres[:, None] - case.truth) * case.spacing_um, axis=2)
                near = apart.min(axis=1) < NEAR_UM
                overlaps = examples.Overlaps(
                    (apart.argmin(axis=1) + 1) * near, 1.0 * near, (1 - apart.min(1) / 3).clip(0)
                )
            to_border = np.minimum(centres, np.array(case.image.shape) - centres)[:, 1:].min(axis=1)
            unlabelled = (overlaps.label == 0) & (to_border < UNLABELLED_MARGIN.get(name, -np.inf))
            trials.append(Trial(case, candidates, overlaps, unlabelled, 1 if diameter == 1 else 0.5))
    return trials


def design(table: weights.Table, features: rule.Features) -> np.ndarray:
    excesses = np.column_stack([term.excess(features) for term in table.terms])
    return np.column_stack([np.ones(len(excesses)), -excesses])


def candidate_rows(name: str, trial: Trial) -> Rows:
    """A nucleus's best candidates together count 1, and so does each group of wrong ones that lies in no nucleus."""
    (right, wrong), (label, _, iou), count = trial.overlaps.verdicts(), trial.overlaps, len(trial.candidates)
    wrong, best = wrong & ~trial.unlabelled, np.zeros(label.max(initial=0) + 1)
    np.maximum.at(best, label, iou)
    top, pairs = right & (iou > 0.85 * best[label]), close_pairs(trial.candidates.frames, APART)[0]
    one, other = np.vstack([pairs, pairs[:, ::-1]]).T
    copies = 1 + np.bincount(one[wrong[one] & wrong[other]], minlength=count)
    wrong_alone = wrong & ~np.isin(np.arange(count), other[right[one]])
    counts = top / np.bincount(label[top], minlength=len(best))[label].clip(1) + wrong_alone / copies
    rivals = np.flatnonzero(top[one] & ~right[other] & ~trial.unlabelled[other])
    one, other = (each[rivals[:: max(1, len(rivals) // 1500)]] for each in (one, other))
    x, used = design(getattr(weights, name), trial.candidates.features), counts > 0
    ranked = RANKING[name] / np.bincount(label[one])[label[one]].clip(4)
    return np.vstack([x[used], x[one] - x[other]]), np.append(right[used], ranked > 0), np.append(counts[used], ranked)


def contact_rows(name: str, trial: Trial) -> Rows:
    scores = trial.candidates.features["score"]
    rows = winners(trial.candidates.frames, scores, PART)
    pairs, features = joining.contacts(trial.candidates, rows)
    labels = (trial.overlaps.label * (trial.overlaps.filled > 0.4))[rows][pairs]
    used = (scores[rows][pairs] > 0).any(axis=1) & labels.any(axis=1) & (trial.case.truth.ndim == 3)
    return design(weights.JOIN, features)[used], (labels[:, 0] == labels[:, 1])[used], np.ones(used.sum())


def rows_of(name: str, sets: dict[str, list[Trial]], of_trial: Callable[[str, Trial], Rows]) -> dict[str, Rows]:
    """Every set counts alike, however many nuclei it has, and a half of a simulated one counts half."""
    found = {}
    for key, trials in sets.items():
        for each in trials:
            features = each.candidates.features
            features |= rule.assess(features, each.candidates.frames[:, 0, 3], each.candidates.grid.flat)
        parts = [(x, y, w * each.weight) for each in trials for x, y, w in [of_trial(name, each)]]
        x, y, w = map(np.concatenate, zip(*parts, strict=True))
        nuclei = sum(each.weight * len(set(each.overlaps.label[each.overlaps.verdicts()[0]])) for each in trials)
        found[key] = x, y, w / max(nuclei, 20) / (30 if key.startswith("simulated") else 15)
    return found


def loss(b: np.ndarray, x: np.ndarray, y: np.ndarray, w: np.ndarray, ridge: float = 0) -> tuple[float, np.ndarray]:
    odds, penalised = x @ b, np.append(0, b[1:])
    value = w @ np.logaddexp(0, np.where(y, -odds, odds)) + ridge / 2 * penalised @ penalised
    return value, (w * (special.expit(odds) - y)) @ x + ridge * penalised


def fit(
    rows: dict[str, Rows], ridge: float, left_out: str | None = None, start: np.ndarray | None = None
) -> np.ndarray:
    """A logistic regression in which no weight is negative: Newton's steps, each a bounded least-squares problem."""
    x, y, w = map(np.concatenate, zip(*(each for key, each in rows.items() if key != left_out), strict=True))
    b = np.zeros(x.shape[1]) if start is None else start
    for _ in range(50):
        (before, gradient), shares = loss(b, x, y, w, ridge), special.expit(x @ b)
        root = np.linalg.cholesky((x.T * (w * shares * (1 - shares))) @ x + ridge * np.eye(len(b))).T
        lowest = np.append(-np.inf, -b[1:])
        step = optimize.lsq_linear(root, -np.linalg.solve(root.T, gradient), (lowest, np.inf), "bvls").x
        while np.abs(step).max() > 1e-3 and loss(b + step, x, y, w, ridge)[0] > before:
            step /= 2
        b = b + step
        if np.abs(step).max() < 0.02:
            break
    return b


def held_out_loss(rows: dict[str, Rows], ridge: float, full: np.ndarray, dropped: int | None = None) -> float:
    kept = [column for column in range(len(full)) if column != dropped]
    rows = {key: (x[:, kept], y, w) for key, (x, y, w) in rows.items()}
    start = fit(rows, ridge, None, full[kept])
    return sum(loss(fit(rows, ridge, key, start), *own)[0] for key, own in rows.items())


def put(name: str, b: np.ndarray) -> None:
    best, *fitted = b.round(2).tolist()
    terms = [term._replace(weight=weight) for term, weight in zip(getattr(weights, name).terms, fitted, strict=True)]
    setattr(weights, name, weights.Table(best, terms))


def main() -> None:
    options = arguments(__doc__)
    real = real_sets(options.data / "volume") if options.data and not options.quick else {}
    sets = {name: trials_of(name, cases, True) for name, cases in real.items()}
    rng = np.random.default_rng(SEED)
    noise = [
        Case(rng.poisson(photons, shape), np.zeros(shape, int), (1, 0.5, 0.5), 9, polarity)
        for polarity in ("dark", "bright")
        for shape in [(24, 96, 96), (1, 400, 400)] + [(18, 60, 60), (1, 150, 150)] * 6
        for photons in (0.1, 0.1, 20, 20)
    ]
    for name, cases in (simulated_sets(SEED, options.quick) | {"simulated noise": noise}).items():
        sets |= {f"{name}, half {half + 1}": trials_of(name, cases[half::2], False) for half in (0, 1)}

    rows, full = {}, {}
    for name, of_trial in (("CLARITY", candidate_rows), ("NUCLEUS", candidate_rows), ("JOIN", contact_rows)):
        rows[name] = rows_of(name, sets, of_trial)
        full[name] = fit(rows[name], RIDGE[name])
        put(name, full[name])
        table, base = getattr(weights, name), held_out_loss(rows[name], RIDGE[name], full[name])
        print(f"{name} = Table(\n    {table.best},\n    [")
        for column, (feature, side, knot, weight) in enumerate(table.terms, 1):
            added = held_out_loss(rows[name], RIDGE[name], full[name], column) / base - 1
            print(f'        Term("{feature}", "{side}", {knot}, {weight}),  # {added:+.1%}')
        print("    ],\n)")

    for key in real:
        for name in rows:
            put(name, fit(rows[name], RIDGE[name], key, full[name]))
        rows_of("JOIN", {key: sets[key]}, contact_rows)  # scores the candidates anew
        matches = [match(Selector().draw(each.candidates), each.case, 0.2) for each in sets[key] if each.weight == 1]
        record(f"F1 at IoU 0.2 with weights fitted without it, {key}", f1(matches))


if __name__ == "__main__":
    main()
