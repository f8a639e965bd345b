"""The paper's search: which few channels tell two classes apart better than they tell shuffled labels apart."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from gpupath.pipeline.training import Validating
from gpupath.spectra.classify.bands import Bands
from gpupath.spectra.classify.combinations import Channels, require_feasible, up_to
from gpupath.spectra.classify.pairs import PAPER_CLASSES, are_the_papers, by_class, in_order
from gpupath.spectra.classify.preprocessing import Preprocessor
from gpupath.spectra.facts import Facts
from gpupath.spectra.settings import Search, Settings
from gpupath.spectra.study import Sites, StudyLike, sites_of


@takes(settings=Settings, facts=Facts, search=Search)
def search(study: StudyLike, device: str = "auto", measure: Measure | None = None, **options: Any) -> pd.DataFrame:
    """Score every combination of channels for each pair of classes. A study of one channel has its bands scored.

    All the figures are optimistic, since the same sites choose and test. `train` gives one that is not.

    Args:
        study: a manifest with `path`, `label` and `subject`; or a `Study`.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the rows' results from elsewhere, such as a cluster.

    Returns:
        A row for each pair, combination and variance level, the best of each pair first:

        - `negative`, `positive`, `channels` and `variance_level` say which.
        - `retained` components reach the level, and `components`, counted from 1, were chosen in that order.
        - `sensitivity` and `specificity` are on the sites that chose them. `shuffled` is the mean of their sum under
          shuffled labels, `merit` the true sum less that, and `rank` the place by merit within the pair and level.
        - `loo_sensitivity` and `loo_specificity` leave one site out, for the `top` ranks.

        Where no class is known to be positive, the pair is `first` and `second`, and the figures are `recall_CLASS`
        and `loo_recall_CLASS`. `attrs["left_out"]` lists the flagged sites.

    Example:
        >>> spectra.search("study/manifest.csv", positive="cancer", max_channels=2).head()
    """
    sites, pairs, combinations = prepare(study, device, measure, options)
    table = joined([pair.table(combinations) for pair in progress.track(pairs, "Searching")], sites)
    return table if knows_positives(sites, pairs[0].asked) else by_class(table)


def prepare(
    study: StudyLike, device: str, measure: Measure | None, options: Mapping[str, Any]
) -> tuple[Sites, list["PairSearch"], np.ndarray]:
    """The sites, the pairs and the combinations of a search. One too large to finish is refused."""
    given_search, given_settings, facts = split(options, Search, Settings, Facts)
    asked, settings, on = Search.parse(given_search), Settings.parse(given_settings), choose(device).device
    sites = sites_of(study, settings, facts, asked, measure)
    searched = _searched(sites, settings, asked)
    pairs = [PairSearch(searched, *names, asked, on) for names in _pairs(sites.labels, asked)]
    selections_each = len(pairs) * len(asked.variance_levels) * (1 + asked.permutations)
    require_feasible(len(searched.layout.channels), asked.max_channels, selections_each)
    return sites, pairs, up_to(len(searched.layout.channels), asked.max_channels)


def _searched(sites: Sites, settings: Settings, asked: Search) -> Sites:
    """The sites as the search reads them: in the paper's form or after a recipe, and a lone channel as its bands."""
    layout, given = sites.layout, settings.preprocessing
    if len(layout.channels) > 1:
        x = Preprocessor(layout)(sites.x, given[0]) if given else replace(layout, uses_level=True).scaled(sites.x)
        return replace(sites, x=np.nan_to_num(x))
    bands, used = Bands(layout, asked.band_width), np.flatnonzero(layout.points)
    points = np.array([np.isin(np.arange(len(layout.emission_nm)), used[own]) for own in bands.members])
    x = Preprocessor(layout)(sites.x, given[0] if given else "none" if layout.uses_level else "baseline+snv")
    return replace(sites, layout=replace(layout, channels=tuple(bands.names), points=points), x=np.nan_to_num(x))


def joined(tables: Sequence[pd.DataFrame], sites: Sites) -> pd.DataFrame:
    """The pairs' tables as one."""
    table = pd.concat([each.sort_values("merit", ascending=False, kind="stable") for each in tables], ignore_index=True)
    left_out = sites.left_out
    table.attrs["left_out"] = dict(zip(left_out["site"], left_out["reasons"], strict=True))
    return table


def knows_positives(sites: Sites, asked: Search) -> bool:
    """Whether the positive class of each pair was given, or is the paper's."""
    return bool(asked.pairs or asked.positive) or are_the_papers(np.unique(sites.labels).tolist())


def _pairs(labels: np.ndarray, asked: Search) -> list[tuple[str, str]]:
    classes = in_order(np.unique(labels).tolist())
    if positive := Validating(positive=asked.positive).check(classes):
        if asked.pairs:
            raise Error("Give positive or pairs, not both: each pair names its own positive class.")
        return [(negative, positive) for negative in classes if negative != positive]
    if asked.pairs is None:
        every = list(itertools.combinations(classes, 2))
        return every[:-1] if tuple(map(str.upper, classes)) == PAPER_CLASSES else every
    pairs = []
    for text in asked.pairs:
        parts = [part.strip().casefold() for part in text.split(":")]
        if len(set(parts)) != 2 or len(parts) != 2 or not set(parts) <= {name.casefold() for name in classes}:
            raise Error(f"The pair {text!r} must be NEGATIVE:POSITIVE, of the classes {', '.join(classes)}.")
        first, second = class_indices(parts, classes)
        pairs.append((classes[first], classes[second]))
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
        self.sites, self._device, self._pooled = sites, device, asked.covariance == "pooled"

    @property
    def x(self) -> np.ndarray:
        """The features of this pair's sites."""
        return self.sites.x[self.cases]

    def _channels(self) -> Channels:
        return Channels(self.sites.layout.blocks(self.x), self.asked.variance_levels, self._device)

    def table(self, combinations: np.ndarray) -> pd.DataFrame:
        """A row for each combination and level, in that order. `search` describes the columns."""
        asked, levels, positives = self.asked, len(self.asked.variance_levels), int(self.positive.sum())
        negatives = len(self.cases) - positives
        shuffles = shuffled(self.positive, self.sites.subjects[self.cases], asked.permutations, asked.seed)
        choices = self._channels().choose(combinations, np.vstack([self.positive, shuffles]), self._pooled)
        # Whole numbers up to here, so that ties are ties on every device.
        rounds, by_chance = max(asked.permutations, 1), choices.scores[:, 1:].sum(axis=1)
        merit = choices.scores[:, 0] * rounds - by_chance
        known = self.sites.layout.channels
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
        known, distinct = self.sites.layout.channels, list(dict.fromkeys(rows["channels"]))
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
