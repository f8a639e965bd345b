"""The report of a channel search: the channels worth measuring first, and then the paper's figures."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpupath.report.page import COLOURS, Banner, Chapter, Picture, Section, Table, colour, figure, heat_map, styled
from gpupath.report.spectra import axis_label, draw, left_out_section, percentages
from gpupath.spectra.measurement import names
from gpupath.spectra.selection.searching import in_order
from gpupath.spectra.selection.summaries import Findings, as_text

_PAIR = ["negative", "positive"]
_FIGURES = {"loo_sensitivity": COLOURS[0], "loo_specificity": COLOURS[4]}
_MOST_PAIRS = 10


@styled()
def chapter(findings: Findings) -> Chapter:
    """All that a report says of a search."""
    tables, levels = findings.tables, findings.asked.variance_levels
    lowest = {name: _at(tables[name], levels[0]) for name in ("modalities", "frequency")}
    at_lowest = f"with components up to {levels[0]:.0%} of the variance"
    top = tables["top"].groupby(_PAIR, sort=False).apply(lambda rows: rows.drop_duplicates("channels").head(5))
    top = top.reset_index(_PAIR)[[*_PAIR, "channels", "variance_level", "components", "merit", *_FIGURES]]
    sizes = [
        _bars(
            _at(tables["sizes"], level),
            "size",
            f"The best ten of each number of channels, at {level:.0%} of the variance.",
        )
        for level in dict.fromkeys([levels[0], levels[-1]])
    ]
    sections = [
        Section(
            "The channels worth measuring",
            [
                "Each pair of classes takes its best combination from the set. Merit is sensitivity plus specificity, "
                "less what the same search reaches on shuffled labels. All other figures leave one site out.",
                Table(percentages(as_text(tables["best_sets"]))),
                _frequency(
                    lowest["frequency"], f"How often each channel is in the ten best combinations, {at_lowest}."
                ),
            ],
        ),
        Section("Which light", [_bars(lowest["modalities"], "modality", f"The best five of each kind, {at_lowest}.")]),
        Section("How many channels", sizes),
        Section("Right and wrong", [_spectra(findings)]),
        Section("The five combinations with the most merit for each pair", [Table(percentages(as_text(top)))], True),
        *left_out_section(tables["left_out"]),
    ]
    return Chapter("spectra search", _banner(findings), sections)


def _at(table: pd.DataFrame, level: float) -> pd.DataFrame:
    return table[table["variance_level"] == level]


def _by_pair(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {f"{pair[1]} against {pair[0]}": rows for pair, rows in list(table.groupby(_PAIR, sort=False))[:_MOST_PAIRS]}


def _banner(findings: Findings) -> Banner:
    sites, sets, table = findings.sites, findings.tables["best_sets"], findings.tables["search"]
    best, pairs = sets["set"].iloc[0], len(table.groupby(_PAIR))
    sensitivity, specificity = sets.head(pairs)[list(_FIGURES)].mean()
    usable = sites.usable
    subjects = len(set(sites.subjects[usable]))
    lines = [
        f"Sensitivity {sensitivity:.0%} and specificity {specificity:.0%}, as the mean of {pairs} pair(s) of classes.",
        f"{table['channels'].nunique():,} combinations of {len(sites.layout.channels)} channels and "
        f"{findings.asked.permutations} shuffles, on {usable.sum()} sites of {subjects} subjects; "
        f"{(~usable).sum()} flagged sites were left out.",
    ]
    lines += [f"The plots show the first {_MOST_PAIRS} pairs, and the tables all."] * (pairs > _MOST_PAIRS)
    cautions = ["These figures are optimistic, since the same sites chose the channels. Quote those of `train`."]
    cautions += ["The study is simulated: it says nothing about real tissue."] * sites.simulated
    return Banner(f"Best channels: {names(best)}", lines, cautions)


def _bars(table: pd.DataFrame, group: str, caption: str) -> Picture:
    by_pair = _by_pair(table)
    plot = figure(2.7, min(9.0, 2.0 + 2 * len(by_pair)))
    panels = plot.subplots(1, len(by_pair), sharey=True, squeeze=False)[0]
    for axes, (title, rows) in zip(panels, by_pair.items(), strict=True):
        places = np.arange(len(rows))
        for shift, (column, shade) in zip((-0.2, 0.2), _FIGURES.items(), strict=True):
            axes.bar(places + shift, 100 * rows[column], 0.4, color=shade, label=column.removeprefix("loo_"))
            axes.plot(places + shift, 100 * rows[f"best_{column}"], ".", color="black", clip_on=False)
        axes.set_xticks(places, rows[group], **({"rotation": 30, "ha": "right"} if group == "modality" else {}))
        axes.set(title=title.replace(" against ", "\nagainst "), ylim=(0, 102))
    panels[0].set_ylabel("%")
    plot.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return Picture(plot, f"{caption} Bars are their mean, and dots the best one.")


def _frequency(table: pd.DataFrame, caption: str) -> Picture:
    by_pair = _by_pair(table)
    channels = next(iter(by_pair.values()))["channel"]
    counts = np.array([rows["count"] for rows in by_pair.values()])
    plot = figure(0.9 + 0.33 * len(by_pair))
    axes = plot.add_subplot(xlabel="channel")
    heat_map(axes, counts, 10, lambda row, column: str(counts[row, column] or ""))
    axes.set_xticks(range(len(channels)), channels, rotation=90 * (len(channels) > 22))
    axes.set_yticks(range(len(by_pair)), by_pair)
    return Picture(plot, caption)


def _spectra(findings: Findings) -> Picture:
    means, wrong = _by_pair(findings.tables["mean_spectra"]), _by_pair(findings.tables["misclassified"])
    classes = in_order(np.unique(findings.sites.labels).tolist())
    plot = figure(0.4 + 1.8 * len(means))
    for panels, (title, rows) in zip(
        plot.subplots(len(means), 2, sharey="row", squeeze=False), means.items(), strict=True
    ):
        missed = wrong.get(title, findings.tables["misclassified"].head(0))
        for axes, (label, own) in zip(panels, rows.groupby("label", sort=False), strict=True):
            lost = missed[missed["label"] == label]
            _one_class(axes, own, lost, colour(classes.index(label)))
            axes.set_title(f"{title}: {label}, {len(lost) // len(own)} wrong")
    plot.supxlabel(f"{axis_label(findings.sites.layout.unit)}, channel after channel", fontsize=9)
    caption = (
        "The mean of the sites that the larger set gets right, with one standard deviation; in grey, each wrong site."
    )
    return Picture(plot, caption)


def _one_class(axes: Axes, means: pd.DataFrame, wrong: pd.DataFrame, shade: str) -> None:
    """The channels side by side, as the PCA sees them."""
    places, labels = [], []
    for offset, (channel, own) in enumerate(means.groupby("channel", sort=False)):
        emission = own["emission_nm"].to_numpy()
        x = offset + 0.9 * (emission - emission[0]) / np.ptp(emission)
        sites = wrong.loc[wrong["channel"] == channel, "intensity"].to_numpy().reshape(-1, len(x))
        if len(sites):
            draw(axes, x, sites.T, color="0.65", linewidth=0.5)
        draw(axes, x, own["mean"].to_numpy(), own["deviation"].to_numpy(), color=shade, linewidth=1.8)
        places.append(offset + 0.45)
        labels.append(f"{channel}: {emission[0]:.0f}–{emission[-1]:.0f}")
    axes.set_xticks(places, labels)
    axes.tick_params(axis="x", length=0)
