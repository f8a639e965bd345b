"""The search's table, boiled down as in the paper: by kind of light, by number of channels, and by channel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpupath import progress
from gpupath.io.files import PathLike
from gpupath.io.tables.delimited import write_table
from gpupath.keywords import takes
from gpupath.learn.folds import grouped
from gpupath.pipeline import Measure
from gpupath.spectra.classify.bands import BEST, Bands, class_spectra
from gpupath.spectra.classify.combinations import best_set, up_to
from gpupath.spectra.classify.pairs import by_class
from gpupath.spectra.classify.preprocessing import Preprocessor
from gpupath.spectra.facts import Facts
from gpupath.spectra.measurement import name_of, names
from gpupath.spectra.selection.searching import PairSearch, joined, knows_positives, prepare
from gpupath.spectra.settings import SHOWN_RECIPES, Search, Settings
from gpupath.spectra.study import Sites, StudyLike

_LOO = ["loo_sensitivity", "loo_specificity"]
_MOST_SEPARATIONS = 4
_STABILITY_FOLDS = 5
_SET_SIZES = (3, 4)


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """A search with its summaries. "Best" is by leaving one out, among the `top` by merit."""

    by_role: dict[str, pd.DataFrame]
    """`tables`, with the later class of each pair taken as positive even where that is not known."""
    asked: Search
    sites: Sites

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """By name:

        - `search`: what `search` gives; `top`: its rows that were cross-validated.
        - `bands`: the bands within the channels, the best first, with their stability; `spectra`: the class means.
        - `modalities`: the mean of the best five of reflectance, of fluorescence, and of all channels.
        - `sizes`: the mean of the best ten with one channel, with two, and so on.
        - `frequency`: how often each channel is among the best ten.
        - `best_sets`: the three and the four channels with the most merit over all pairs, and what each pair takes.
        - `mean_spectra` and `misclassified`: the sites that the larger of those sets gets right, and each one wrong.
        - `left_out`: the flagged sites.
        """
        return {name: self.worded(table) for name, table in self.by_role.items()}

    @property
    def knows_positives(self) -> bool:
        """Whether its figures are sensitivities and specificities."""
        return knows_positives(self.sites, self.asked)

    def worded(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of `by_role` as it is shown."""
        return table if self.knows_positives else by_class(table)

    def save(self, folder: PathLike) -> None:
        """Write each table as a CSV."""
        for name, table in self.tables.items():
            write_table(as_text(table), Path(folder) / f"{name}.csv")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """With the tuples of channels and of components written out."""
    columns = table.columns.intersection(["channels", "best_channels", "set", "components"])
    return table.assign(
        **{name: table[name].map({each: names(each) for each in set(table[name])}.get) for name in columns}
    )


@takes(settings=Settings, facts=Facts, search=Search)
def summarise(study: StudyLike, device: str = "auto", measure: Measure | None = None, **options: Any) -> Findings:
    """Run `search`, with the same arguments, and sum it up in tables.

    Example:
        >>> findings = spectra.summarise("study/manifest.csv", positive="cancer")
        >>> findings.tables["best_sets"], findings.tables["bands"].head(3)
    """
    sites, pairs, combinations = prepare(study, device, measure, options)
    tables, parts, asked = [], [], pairs[0].asked
    for pair in progress.track(pairs, "Searching"):
        tables.append(pair.table(combinations))
        parts.append(_summaries(pair.sites, pair, tables[-1]))
    whole = joined(tables, sites)
    found = {"search": whole, "top": whole[whole["rank"] <= asked.top]}
    found |= {name: pd.DataFrame([row for part in parts for row in part[name]]) for name in parts[0]}
    found |= _over_all_pairs(pairs[0].sites, pairs, tables, combinations)
    recipes = Settings.parse({"preprocessing": options.get("preprocessing")}).preprocessing or SHOWN_RECIPES
    return Findings(found | _bands(sites, pairs, recipes) | {"left_out": sites.left_out}, asked, sites)


def _bands(sites: Sites, pairs: Sequence[PairSearch], recipes: Sequence[str]) -> dict[str, pd.DataFrame]:
    """The bands that part the searched classes, ranked on all their sites and again without each fold of subjects."""
    cases, asked = np.unique(np.concatenate([pair.cases for pair in pairs])), pairs[0].asked
    bands, x, labels = Bands(sites.layout, asked.band_width), sites.x[cases], sites.labels[cases]
    binned, preprocess = bands.binned(x), Preprocessor(sites.layout)
    folds = grouped(labels, sites.subjects[cases], _STABILITY_FOLDS, asked.seed)
    by_fold = [bands.ranked(binned[each], labels[each], BEST)[0] for each, _ in folds if len(set(labels[each])) > 1]
    return {
        "bands": bands.table(*bands.ranked(binned, labels, BEST), by_fold),
        "spectra": class_spectra(sites.layout, {recipe: preprocess(x, recipe) for recipe in recipes}, labels),
    }


def _summaries(sites: Sites, pair: PairSearch, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    known, sizes = sites.layout.channels, table["channels"].map(len)
    fluorescence = {channel for channel in known if not isinstance(channel, str)}
    modalities = {"all": table}
    if 0 < len(fluorescence) < len(known):
        modalities["fluorescence"] = table[table["channels"].map(fluorescence.issuperset)]
    if 0 < len(rows := [row for row, channel in enumerate(known) if channel in sites.reflectance]) < len(known):
        modalities["reflectance"] = pair.table(np.array([*rows, -1])[up_to(len(rows), _MOST_SEPARATIONS)])
    found: dict[str, list[dict[str, Any]]] = {"modalities": [], "sizes": [], "frequency": []}
    for modality, own in modalities.items():
        for level, best in _best(pair, own):
            where = {**pair.names, "variance_level": level}
            found["modalities"].append({**where, "modality": modality, **_figures(best.head(5))})
            if own is table:
                ten = best["channels"].head(10).tolist()
                counts = {name_of(channel): sum(channel in each for each in ten) for channel in known}
                found["frequency"] += [{**where, "channel": name, "count": count} for name, count in counts.items()]
    for size, own in table.groupby(sizes):
        for level, best in _best(pair, own):
            found["sizes"].append({**pair.names, "variance_level": level, "size": size, **_figures(best.head(10))})
    return found


def _best(pair: PairSearch, rows: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
    """For each level, the top rows by merit, in the order of their cross-validated figures."""
    top = rows.sort_values("rank", kind="stable").groupby("variance_level").head(pair.asked.top).drop(columns=_LOO)
    figures = pair.cross_validated(top)
    order = np.argsort(-figures.sum(axis=1).round(9).to_numpy(), kind="stable")
    yield from top.join(figures).iloc[order].groupby("variance_level")


def _figures(best: pd.DataFrame) -> dict[str, Any]:
    first = {f"best_{name}": best[name].iloc[0] for name in ("channels", *_LOO)}
    return {**{name: best[name].mean() for name in _LOO}, **first}


def _over_all_pairs(
    sites: Sites, pairs: list[PairSearch], tables: list[pd.DataFrame], combinations: np.ndarray
) -> dict[str, pd.DataFrame]:
    layout = sites.layout
    merit = np.array([table["merit"].to_numpy().reshape(len(combinations), -1) for table in tables])
    sets, rows = [], []
    for size in sorted({min(size, len(layout.channels)) for size in _SET_SIZES}):
        members, picks = best_set(combinations, merit.max(axis=2), size)
        places = picks * merit.shape[2] + merit[np.arange(len(pairs)), picks].argmax(axis=1)
        rows = [table.iloc[[place]].drop(columns=_LOO) for table, place in zip(tables, places, strict=True)]
        both = pd.concat([row.join(pair.cross_validated(row)) for pair, row in zip(pairs, rows, strict=True)])
        both.insert(0, "set", [tuple(layout.channels[member] for member in members)] * len(both))
        sets.append(both[["set", "negative", "positive", "channels", "variance_level", "merit", *_LOO]])
    means, wrong = [], []
    for pair, row in zip(pairs, rows, strict=True):
        part, columns = layout.only([layout.channels.index(channel) for channel in row["channels"].iloc[0]])
        x, right = pair.x[:, columns], pair.right_when_left_out(row)[0]
        points = {"channel": np.array([*map(name_of, part.channels)])[part.channel_of], "emission_nm": part.emission_of}
        for side, label in enumerate(pair.names.values()):
            own, common = pair.positive == side, {**pair.names, "label": label}
            spectra = pd.DataFrame(x[own & right])
            means.append(pd.DataFrame({**common, **points, "mean": spectra.mean(), "deviation": spectra.std()}))
            cases = np.flatnonzero(own & ~right)
            names_of = np.array([sites.origins[case].name for case in pair.cases[cases]], str).repeat(len(columns))
            repeated = {name: np.tile(values, len(cases)) for name, values in points.items()}
            wrong.append(pd.DataFrame({**common, "site": names_of, **repeated, "intensity": x[cases].ravel()}))
    parts = {"best_sets": sets, "mean_spectra": means, "misclassified": wrong}
    return {name: pd.concat(part, ignore_index=True) for name, part in parts.items()}
