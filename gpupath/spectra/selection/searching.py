"""The paper's search: which few channels tell two classes apart better than they tell shuffled labels apart."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpupath import progress
from gpupath.device import Device, choose
from gpupath.errors import Error
from gpupath.keywords import takes
from gpupath.learn.mahalanobis import left_out_scores
from gpupath.learn.validation import class_indices
from gpupath.options import split
from gpupath.pipeline import Measure
from gpupath.spectra.classify.combinations import Channels, require_feasible, up_to
from gpupath.spectra.facts import Facts
from gpupath.spectra.settings import Search, Settings
from gpupath.spectra.study import Sites, StudyLike, sites_of

_PAPER_CLASSES = ("SN", "CN", "LGSIL", "HGSIL")
"""Of two of them, the later is the positive."""


@takes(settings=Settings, facts=Facts, search=Search)
def search(study: StudyLike, device: str = "auto", measure: Measure | None = None, **options: Any) -> pd.DataFrame:
    """Score every combination of channels for each pair of classes. Options are `Search`, `Settings` and `Facts`.

    There is a row for each pair, combination and variance level, the best of each pair first:

    - `negative`, `positive`, `channels` and `variance_level` say which.
    - `retained` components reach the level, and `components`, counted from 1, were chosen in that order.
    - `sensitivity` and `specificity` are on the sites that chose them. `shuffled` is the mean of their sum under
      shuffled labels, `merit` the true sum less that, and `rank` the place by merit within the pair and level.
    - `loo_sensitivity` and `loo_specificity` leave one site out, for the `top` ranks.

    All these figures are optimistic: `train` gives one that is not. `attrs["left_out"]` lists the flagged sites.
    """
    sites, pairs, combinations = prepare(study, device, measure, options)
    tables = [pair.table(combinations) for pair in progress.track(pairs, "Searching")]
    return joined(tables, sites)


def prepare(
    study: StudyLike, device: str, measure: Measure | None, options: Mapping[str, Any]
) -> tuple[Sites, list["PairSearch"], np.ndarray]:
    """The sites, the pairs and the combinations of a search. One too large to finish is refused."""
    given_search, given_settings, facts = split(options, Search, Settings, Facts)
    asked, settings, on = Search.parse(given_search), Settings.parse(given_settings), choose(device).device
    sites = sites_of(study, settings, facts, asked, measure)
    pairs = [PairSearch(sites, *names, asked, on) for names in _pairs(sites.labels, asked.pairs)]
    selections_each = len(pairs) * len(asked.variance_levels) * (1 + asked.permutations)
    require_feasible(len(sites.layout.channels), asked.max_channels, selections_each)
    return sites, pairs, up_to(len(sites.layout.channels), asked.max_channels)


def joined(tables: Sequence[pd.DataFrame], sites: Sites) -> pd.DataFrame:
    """The pairs' tables as one."""
    table = pd.concat([each.sort_values("merit", ascending=False, kind="stable") for each in tables], ignore_index=True)
    left_out = sites.left_out
    table.attrs["left_out"] = dict(zip(left_out["site"], left_out["reasons"], strict=True))
    return table


def in_order(classes: Sequence[str]) -> list[str]:
    """From normal to diseased if they are the paper's classes, and otherwise sorted."""
    if {name.upper() for name in classes} <= set(_PAPER_CLASSES):
        return sorted(classes, key=lambda name: _PAPER_CLASSES.index(name.upper()))
    return sorted(classes)


def _pairs(labels: np.ndarray, asked: Sequence[str] | None) -> list[tuple[str, str]]:
    classes = in_order(np.unique(labels).tolist())
    if asked is None:
        every = list(itertools.combinations(classes, 2))
        return every[:-1] if tuple(map(str.upper, classes)) == _PAPER_CLASSES else every
    pairs = []
    for text in asked:
        parts = [part.strip().casefold() for part in text.split(":")]
        if len(set(parts)) != 2 or len(parts) != 2 or not set(parts) <= {name.casefold() for name in classes}:
            raise Error(f"The pair {text!r} must be NEGATIVE:POSITIVE, of the classes {', '.join(classes)}.")
        negative, positive = class_indices(parts, classes)
        pairs.append((classes[negative], classes[positive]))
    return list(dict.fromkeys(pairs))


def shuffled(positive: np.ndarray, subjects: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(shuffle, site). Subjects with as many sites exchange their lists of labels, and each list is then permuted."""
    rng = np.random.default_rng(seed)
    _, subject_of, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
    by_subject = np.argsort(subject_of, kind="stable")
    shuffles = np.empty((count, len(positive)), bool)
    for size in np.unique(sizes):
        places = by_subject[sizes[subject_of[by_subject]] == size].reshape(-1, size)
        donors = rng.permuted(np.tile(np.arange(len(places)), (count, 1)), axis=1)
        shuffles[:, places] = rng.permuted(positive[places][donors], axis=2)
    return shuffles


class PairSearch:
    """The search between two classes."""

    def __init__(self, sites: Sites, negative: str, positive: str, asked: Search, device: Device) -> None:
        self.names, self.asked = {"negative": negative, "positive": positive}, asked
        self.cases = np.flatnonzero(sites.usable & np.isin(sites.labels, [negative, positive]))
        self.positive = sites.labels[self.cases] == positive
        self._sites, self._device, self._pooled = sites, device, asked.covariance == "pooled"

    @property
    def x(self) -> np.ndarray:
        """The features of this pair's sites."""
        return self._sites.layout.scaled(self._sites.x[self.cases])

    def _channels(self) -> Channels:
        return Channels(self._sites.layout.blocks(self.x), self.asked.variance_levels, self._device)

    def table(self, combinations: np.ndarray) -> pd.DataFrame:
        """A row for each combination and level, in that order. `search` describes the columns."""
        asked, levels, positives = self.asked, len(self.asked.variance_levels), int(self.positive.sum())
        negatives = len(self.cases) - positives
        shuffles = shuffled(self.positive, self._sites.subjects[self.cases], asked.permutations, asked.seed)
        choices = self._channels().choose(combinations, np.vstack([self.positive, shuffles]), self._pooled)
        # Whole numbers up to here, so that ties are ties on every device.
        rounds, by_chance = max(asked.permutations, 1), choices.scores[:, 1:].sum(axis=1)
        merit = choices.scores[:, 0] * rounds - by_chance
        known = self._sites.layout.channels
        names = [tuple(known[index] for index in row if index >= 0) for row in combinations.tolist()]
        chosen = (choices.chosen[:, 0] + 1).reshape(merit.size, -1).tolist()
        table = pd.DataFrame(
            {
                **self.names,
                "channels": [each for each in names for _ in range(levels)],
                "variance_level": np.tile(asked.variance_levels, len(names)),
                "retained": choices.retained.ravel(),
                "components": [tuple(filter(None, row)) for row in chosen],
                "sensitivity": choices.correct[..., 1].ravel() / positives,
                "specificity": choices.correct[..., 0].ravel() / negatives,
                "shuffled": by_chance.ravel() / (rounds * positives * negatives) if asked.permutations else np.nan,
                "merit": merit.ravel() / (rounds * positives * negatives),
                "rank": 1 + np.argsort(-merit, axis=0, kind="stable").argsort(axis=0).ravel(),
            }
        )
        return table.join(self.cross_validated(table[table["rank"] <= asked.top]))

    def cross_validated(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`loo_sensitivity` and `loo_specificity` for these rows of the table."""
        right = self.right_when_left_out(rows)
        shares = {"loo_sensitivity": right[:, self.positive], "loo_specificity": right[:, ~self.positive]}
        return pd.DataFrame({name: part.mean(axis=1) for name, part in shares.items()}, rows.index)

    def right_when_left_out(self, rows: pd.DataFrame) -> np.ndarray:
        """(row, site). As in the paper, the components stay those that were chosen on all sites."""
        known, distinct = self._sites.layout.channels, list(dict.fromkeys(rows["channels"]))
        width = max(map(len, distinct))
        combinations = np.array([[*map(known.index, each), *[-1] * (width - len(each))] for each in distinct])
        scores = dict(zip(distinct, self._channels().scores(combinations), strict=True))
        keys = list(zip(rows["channels"], rows["components"], strict=True))
        calls = {
            (channels, chosen): left_out_scores(
                scores[channels][:, np.array(chosen, int) - 1], self.positive, self._pooled
            )
            > 0
            for channels, chosen in set(keys)
        }
        return np.array([calls[key] for key in keys]) == self.positive
