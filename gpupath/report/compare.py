"""Every feature of a run, group against group: tables, figures and one page."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpupath.errors import Error, suggestion
from gpupath.io.files import PathLike
from gpupath.io.store.atomic import new_folder, whole
from gpupath.io.tables.delimited import column_name, spellings, write_table
from gpupath.learn.groups import compare_groups
from gpupath.pipeline.runs import Run, require_subjects
from gpupath.records import Result
from gpupath.records.signature import first_copies
from gpupath.report.page import Banner, Chapter, Picture, Section, Table, colour, figure, styled, write_page

PAGE = "comparison.html"

_DISCOVERY_RATE = 0.05
_PLOTTED, _IN_THE_FOREST, _LISTED = 12, 30, 200
_ACROSS, _LETTERS_A_PANEL = 3, 30
_OBJECTS_A_GROUP = 5000
"""About as many of each group's objects are drawn, evenly from its specimens. All count in the means."""


@dataclass(repr=False)
class Comparison:
    """What `compare` found."""

    by: str
    table: pd.DataFrame
    """A row for each feature and pair of groups, with means, effect size, intervals, `p_value` and `q_value`."""
    subjects: pd.DataFrame
    """The values that were tested: a column a feature, by group and subject."""
    objects: pd.DataFrame
    """A sample of the objects' features, by group."""
    notes: list[str]

    def __repr__(self) -> str:
        found = int((self.table["q_value"] < _DISCOVERY_RATE).sum())
        sizes = ", ".join(f"{name} ({count})" for name, count in self.subjects.groupby(level=0).size().items())
        headline = f"{found:,} of {len(self.table):,} comparisons differ by {self.by}"
        return "\n".join(
            [headline, f"Subjects: {sizes}. False discoveries are held to {_DISCOVERY_RATE:.0%}.", *self.notes]
        )

    @styled()
    def save(self, folder: PathLike) -> Path:
        """Write the tables, the figures as SVG, and the page, which is returned, into a new folder."""
        folder = new_folder(folder)
        write_table(self.table, folder / "comparison.csv")
        write_table(self.subjects.reset_index(), folder / "subjects.csv")
        pictures = {"effect-sizes": _forest(self.table), "features": _distributions(self)}
        for name, picture in pictures.items():
            with whole(folder / f"{name}.svg") as draft:
                draft.write_bytes(picture.file)
        headline, *lines = str(self).splitlines()
        shown = self.table.drop(columns=["difference_low", "difference_high"]).head(_LISTED)
        caption = f"The first {_LISTED}; comparison.csv has all" * (len(self.table) > _LISTED)
        sections = [
            Section("Effect sizes", [pictures["effect-sizes"]]),
            Section("Objects and subjects", [pictures["features"]]),
            Section("Methods", [_METHODS]),
            Section("Every feature", [Table(shown.rename(columns=lambda name: name.replace("_", " ")), caption)], True),
        ]
        return write_page([Chapter(f"Comparison by {self.by}", Banner(headline, lines), sections)], folder / PAGE)


_METHODS = (
    "Each feature was averaged over a specimen's objects, and then over a subject's specimens in each group, so that "
    "the subject is the unit. Groups were compared by Welch's t-test, with subjects that are in both groups paired. "
    "Effect sizes are Hedges' g, with 95% intervals. False discoveries were controlled over all features and pairs "
    "of groups by Benjamini and Hochberg's procedure."
)


def compare(run: PathLike, by: str, out: PathLike | None = None, labels: PathLike | None = None) -> Comparison:
    """Compare every feature of a run between groups, with the subject as the unit.

    Specimens that failed, have a fault, have no value in the column or repeat another's data are left out.

    Args:
        run: the folder of a batch or of a live run.
        by: the column of the manifest that holds the groups, such as `label`.
        out: a new folder for the tables, the figures and the page.
        labels: a table of further columns by `subject` and perhaps `site`.

    Example:
        >>> gpupath.compare("archive", by="label").table.query("q_value < 0.05")
    """
    specimens, column = Run(run, labels), column_name(by)
    if column not in specimens.rows:
        raise Error(f"The run has no column {by!r}. {suggestion(column, specimens.rows.columns)}")
    groups = specimens.rows[column].map(
        lambda cell: "" if pd.isna(cell) else f"{cell:g}" if isinstance(cell, float) else str(cell)
    )
    groups = groups.map(spellings(groups) | {"": ""})
    if not (groups != "").any():
        raise Error(f"The column {by!r} is empty. Fill it in, or join a table that has it with --labels (labels=).")
    require_subjects(specimens.rows[groups != ""])
    rng, sizes, curves = np.random.default_rng(0), groups.value_counts(), _Curves()
    rows, samples = list[dict[str, float]](), list[pd.DataFrame]()
    keys, signatures, left_out = [], [], defaultdict[str, int](int)
    simulated = False
    for group, (cells, result) in zip(groups, specimens, strict=True):
        if not group or result is None or result.verdict.faults:
            left_out["no group" if not group else "failed" if result is None else "a fault"] += 1
            continue
        objects, simulated = result.measurements, simulated or result.simulated
        curves.add(len(rows), result.curves)
        rows.append(_features(result, objects))
        keys.append((group, cells["subject"]))
        signatures.append(result.signature)
        drawn = rng.permutation(len(objects))[: -(-_OBJECTS_A_GROUP // sizes[group])]
        if len(drawn) or not samples:
            samples.append(objects.iloc[drawn].set_axis([group] * len(drawn)))
    if not rows:
        raise Error(f"No specimen is left to compare: {_counted(left_out)}.")
    kept = first_copies(signatures) == np.arange(len(rows))
    left_out["a copy of another"] = int((~kept).sum())
    values = pd.concat([pd.DataFrame(rows), *curves.tables()], axis=1)
    values.index = pd.MultiIndex.from_tuples(keys, names=[column, "subject" + "_" * (column == "subject")])
    means = values[kept].replace([np.inf, -np.inf], np.nan).groupby(level=[0, 1]).mean()
    notes = [f"Specimens left out: {_counted(left_out)}."] * any(left_out.values())
    notes += ["The specimens are simulated."] * simulated
    comparison = Comparison(by, compare_groups(means), means, pd.concat(samples), notes)
    if out is not None:
        comparison.save(out)
    return comparison


def _counted(causes: dict[str, int]) -> str:
    return ", ".join(f"{cause} {count:,}" for cause, count in causes.items() if count)


def _features(result: Result, objects: pd.DataFrame) -> dict[str, float]:
    """The means of a specimen's objects, and its other features."""
    own = {name: value for name, value in result.features.items() if name.removesuffix("_mean") not in objects}
    return objects.mean().to_dict() | {name: value for name, value in own.items() if not name.endswith("_px")}


class _Curves:
    """The specimens' spectra, each channel on the axis of the first specimen that has it."""

    def __init__(self) -> None:
        self._axes: dict[tuple[str, str], np.ndarray] = {}
        self._rows: dict[tuple[str, str], dict[int, np.ndarray]] = defaultdict(dict)

    def add(self, row: int, curves: pd.DataFrame) -> None:
        if curves.empty:
            return
        (channel_of, channels), unit = pd.factorize(curves["channel"], sort=True), curves["unit"].iloc[0]
        places, values = curves["axis"].to_numpy(), curves["intensity"].to_numpy()
        for index, channel in enumerate(channels):
            own = channel_of == index
            axis = self._axes.setdefault((channel, unit), places[own])
            self._rows[channel, unit][row] = np.interp(axis, places[own], values[own], np.nan, np.nan)

    def tables(self) -> Iterator[pd.DataFrame]:
        """For each channel, a row a specimen and a column a point."""
        for (channel, unit), rows in self._rows.items():
            names = pd.Index([f"{channel} at {place:g} {unit}" for place in self._axes[channel, unit]])
            yield pd.DataFrame(np.array(list(rows.values())), list(rows), names).loc[:, ~names.duplicated()]


def _forest(table: pd.DataFrame) -> Picture:
    top = table.head(_IN_THE_FOREST).iloc[::-1]
    pairs = top["group"] + " against " + top["against"]
    plot = figure(1.0 + 0.2 * len(top))
    axes = plot.add_subplot(xlabel="effect size (Hedges' g)" + f", {pairs.iloc[0]}" * (pairs.nunique() == 1))
    places, sure = np.arange(len(top)), top["q_value"] < _DISCOVERY_RATE
    axes.hlines(places, top["effect_size_low"], top["effect_size_high"], color=colour(0))
    axes.scatter(
        top["effect_size"], places, facecolors=np.where(sure, colour(0), "white"), edgecolors=colour(0), zorder=3
    )
    axes.set_yticks(places, top["feature"] + ("" if pairs.nunique() == 1 else ", " + pairs))
    axes.axvline(0, color="grey", linestyle=":", linewidth=1)
    axes.margins(y=0.6 / len(top))
    return Picture(
        plot, "The surest differences, with 95% intervals. Filled dots pass the control of false discoveries."
    )


def _distributions(comparison: Comparison) -> Picture:
    features, groups = comparison.table["feature"].unique()[:_PLOTTED], comparison.subjects.index.unique(0)
    down, rng = -(-len(features) // _ACROSS), np.random.default_rng(0)
    crowded = len(groups) * max(map(len, groups)) > _LETTERS_A_PANEL
    plot = figure((2.3 + 0.5 * crowded) * down)
    for place, feature in enumerate(features, 1):
        axes = plot.add_subplot(down, _ACROSS, place, title=feature)
        for index, group in enumerate(groups):
            objects = comparison.objects.get(feature, pd.Series()).loc[lambda each, own=group: each.index == own]
            objects = objects[objects.between(*objects.astype(float).quantile([0.005, 0.995]))]
            if objects.nunique() > 1:
                violin: Any = axes.violinplot(objects.to_numpy(float), [index], widths=0.8, showextrema=False)
                violin["bodies"][0].set(color=colour(index), alpha=0.22, linewidth=0)
            # Sorted, so that their order says nothing of whose they are.
            values = np.sort(comparison.subjects.loc[group, feature].dropna())
            axes.scatter(
                index + rng.uniform(-0.13, 0.13, len(values)), values, 12, colour(index), linewidths=0, label=group
            )
        axes.set_xticks(range(len(groups)), groups, rotation=30 * crowded, ha="right" if crowded else "center")
        axes.set_xlim(-0.6, len(groups) - 0.4)
    shaded = ", and the shape behind it the objects" * (not comparison.objects.empty)
    return Picture(plot, f"A dot is one subject's mean{shaded}.")
