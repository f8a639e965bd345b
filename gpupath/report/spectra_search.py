"""The report of a channel search: the channels worth measuring first, and then the paper's figures."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpupath.report.page import COLOURS, Banner, Chapter, Picture, Section, Table, colour, figure, heat_map, styled
from gpupath.report.spectra import axis_label, bands_section, draw, left_out_section, percentages
from gpupath.spectra.classify.bands import band_names
from gpupath.spectra.classify.pairs import in_order
from gpupath.spectra.measurement import names
from gpupath.spectra.selection.summaries import Findings, as_text

_PAIR = ["negative", "positive"]
_FIGURES = {"loo_sensitivity": COLOURS[0], "loo_specificity": COLOURS[4]}
_MOST_PAIRS = 10
_BOTH = {True: "sensitivity plus specificity", False: "the sum of the two classes' recalls"}


@styled()
def chapter(findings: Findings) -> Chapter:
    """All that a report says of a search."""
    tables, levels, layout = findings.by_role, findings.asked.variance_levels, findings.sites.layout
    part = "band" if len(layout.channels) == 1 else "channel"
    known = findings.knows_positives
    words = ["sensitivity", "specificity"] if known else ["recall of the upper class", "recall of the lower class"]
    lowest = {name: _at(tables[name], levels[0]) for name in ("modalities", "frequency")}
    at_lowest = f"with components up to {levels[0]:.0%} of the variance"
    top = tables["top"].groupby(_PAIR, sort=False).apply(lambda rows: rows.drop_duplicates("channels").head(5))
    top = top.reset_index(_PAIR)[[*_PAIR, "channels", "variance_level", "components", "merit", *_FIGURES]]
    sizes = [
        _bars(_at(tables["sizes"], level), "size", words, f"The best ten of each size, at {level:.0%} of the variance.")
        for level in dict.fromkeys([levels[0], levels[-1]])
    ]
    classes = in_order(np.unique(findings.sites.labels).tolist(), tables["search"]["positive"].iloc[-1])
    bands = bands_section(tables["bands"], tables["spectra"], classes, layout.unit)
    best = Section(
        "The channels worth measuring" if part == "channel" else "The paper's search, over bands",
        [
            f"Each pair of classes takes its best combination from the set. Merit is {_BOTH[known]}, "
            "less what the same search reaches on shuffled labels. All other figures leave one site out.",
            Table(percentages(findings.worded(as_text(tables["best_sets"])))),
            _frequency(lowest["frequency"], f"How often each {part} is in the ten best combinations, {at_lowest}."),
        ],
        folded=part == "band",
    )
    light = _bars(lowest["modalities"], "modality", words, f"The best five of each kind, {at_lowest}.")
    five = Table(percentages(findings.worded(as_text(top))))
    sections = [
        *([best, bands, Section("Which light", [light])] if part == "channel" else [bands, best]),
        Section(f"How many {part}s", sizes),
        Section("Right and wrong", [_spectra(findings, classes)]),
        Section("The five combinations with the most merit for each pair", [five], True),
        *left_out_section(tables["left_out"]),
    ]
    return Chapter("spectra search", _banner(findings), sections)


def _at(table: pd.DataFrame, level: float) -> pd.DataFrame:
    return table[table["variance_level"] == level]


def _by_pair(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {f"{pair[1]} against {pair[0]}": rows for pair, rows in list(table.groupby(_PAIR, sort=False))[:_MOST_PAIRS]}


def _banner(findings: Findings) -> Banner:
    sites, sets, table = findings.sites, findings.by_role["best_sets"], findings.by_role["search"]
    pairs, bands, usable = len(table.groupby(_PAIR)), findings.by_role["bands"], sites.usable
    subjects, alone = len(set(sites.subjects[usable])), len(sites.layout.channels) == 1
    if findings.knows_positives:
        figures = "Sensitivity {:.0%} and specificity {:.0%}".format(*sets.head(pairs)[list(_FIGURES)].mean())
    else:
        recalls = findings.worded(sets.head(pairs)).filter(regex="^loo_recall_").mean()
        figures = "Recall: " + ", ".join(f"{k.removeprefix('loo_recall_')} {v:.0%}" for k, v in recalls.items())
    stabilities = bands["stability"][bands["chosen"]]
    best = "Best bands: " + ", ".join(band_names(bands, sites.layout.unit)[: len(stabilities)])
    figures += f", as the mean of {pairs} pairs of classes" * (pairs > 1)
    chosen, folds = names(sets["set"].iloc[0]), ", ".join(map("{:.0%}".format, stabilities))
    stability = f"The folds that chose each: {folds}."
    # The figures are those of the paper's search, whose bands need not be the ones that are ranked best.
    lines = (
        [stability, f"The paper's search takes {chosen}. {figures}."]
        if alone
        else [f"{figures}.", f"{best}. {stability}"]
    )
    lines += [
        f"{table['channels'].nunique():,} combinations of "
        f"{f'{len(bands)} bands' if alone else f'{len(sites.layout.channels)} channels'} and "
        f"{findings.asked.permutations} shuffles, on {usable.sum()} sites of {subjects} subjects; "
        f"{(~usable).sum()} flagged sites were left out.",
    ]
    lines += [f"The plots show the first {_MOST_PAIRS} pairs, and the tables all."] * (pairs > _MOST_PAIRS)
    cautions = ["These figures are optimistic, since the same sites chose the channels. Quote those of `train`."]
    cautions += ["The study is simulated: it says nothing about real tissue."] * sites.simulated
    return Banner(best if alone else f"Best channels: {chosen}", lines, cautions)


def _bars(table: pd.DataFrame, group: str, words: list[str], caption: str) -> Picture:
    by_pair = _by_pair(table)
    plot = figure(2.7, min(9.0, 2.0 + 2 * len(by_pair)))
    panels = plot.subplots(1, len(by_pair), sharey=True, squeeze=False)[0]
    for axes, (title, rows) in zip(panels, by_pair.items(), strict=True):
        places = np.arange(len(rows))
        for shift, (column, shade), word in zip((-0.2, 0.2), _FIGURES.items(), words, strict=True):
            axes.bar(places + shift, 100 * rows[column], 0.4, color=shade, label=word)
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
    crowded = channels.str.len().sum() > 66
    plot = figure(0.7 + 1.0 * crowded + 0.33 * len(by_pair))
    axes = plot.add_subplot()
    heat_map(axes, counts, 10, lambda row, column: str(counts[row, column] or ""))
    axes.set_xticks(range(len(channels)), channels, rotation=90 * crowded)
    axes.set_yticks(range(len(by_pair)), by_pair)
    return Picture(plot, caption)


def _spectra(findings: Findings, classes: list[str]) -> Picture:
    means, wrong = _by_pair(findings.by_role["mean_spectra"]), _by_pair(findings.by_role["misclassified"])
    plot = figure(0.4 + 1.8 * len(means))
    for panels, (title, rows) in zip(
        plot.subplots(len(means), 2, sharey="row", squeeze=False), means.items(), strict=True
    ):
        missed = wrong.get(title, findings.by_role["misclassified"].head(0))
        for axes, (label, own) in zip(panels, rows.groupby("label", sort=False), strict=True):
            lost = missed[missed["label"] == label]
            _one_class(axes, own, lost, colour(classes.index(label)), len(findings.sites.layout.channels) == 1)
            axes.set_title(f"{title}: {label}, {len(lost) // len(own)} wrong")
    plot.supxlabel(f"{axis_label(findings.sites.layout.unit)}, one part after another", fontsize=9)
    caption = (
        "The mean of the sites that the larger set gets right, with one standard deviation; in grey, each wrong site."
    )
    return Picture(plot, caption)


def _one_class(axes: Axes, means: pd.DataFrame, wrong: pd.DataFrame, shade: str, banded: bool) -> None:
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
        labels.append(str(channel) if banded else f"{channel}: {emission[0]:.0f}–{emission[-1]:.0f}")
    axes.set_xticks(places, labels)
    axes.tick_params(axis="x", length=0)
