"""The middle of a spectra report: the site beside the classes that it is compared with, and what a model reads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpupath.learn.probability import pairs
from gpupath.records import Model
from gpupath.records.anonymity import unnamed
from gpupath.report.page import Picture, Section, Table, colour, figure
from gpupath.spectra import measurement
from gpupath.spectra.classify.bands import band_names
from gpupath.spectra.classify.classifier import METHODS, SiteClassifier
from gpupath.spectra.classify.pairs import by_class, have_positives, in_order
from gpupath.spectra.measurement import Channel, excitations, name_of, names
from gpupath.spectra.results import Result
from gpupath.spectra.training import PAPER

METHOD = (
    "Each spectrum was calibrated by the standards that came with it, and scattered excitation light was masked. "
    "Unless the settings say otherwise, spectra were checked for saturation, low signal, spikes and probe slip, and "
    "were preprocessed by the standard normal variate: alone, after an asymmetric least-squares baseline, and after a "
    "Savitzky-Golay derivative. The default classifier averages shrinkage LDA of these and PLS-DA of the centred "
    "spectra, unless a linear SVM or PCA with Mahalanobis distances clearly beats it on the inner folds."
)

_STEPS = {
    "blank": "Blank subtracted",
    "exposure": "Divided by the exposure",
    "power": "Divided by the source's power",
    "response": "Fluorescence corrected for the detector's response",
    "microspheres": "Reflectance divided by the microspheres'",
    "rhodamine": "Rhodamine control checked",
}
_PANELS = 8
_LISTED = 50
_BAND_CHANNELS, _LISTED_BANDS = 4, 10
_SHADE = "#e69f00"


def anonymous(result: Result) -> Result:
    """The result without the title of a lone spectrum."""
    channels = measurement.shown(result.channels, result.facts["separations_mm"])
    old, new = (f"channel {name_of(each[0])}" for each in (result.channels, channels))
    verdict = replace(result.verdict, reasons=tuple(reason.replace(old, new) for reason in result.verdict.reasons))
    return replace(result, verdict=verdict, facts=result.facts | {"channels": channels})


def result_sections(result: Result) -> list[Section]:
    sections = [Section("Why", _why(result))] if len(result.pairs) else []
    return [
        *sections,
        Section("Calibrated spectra", [_spectra(result)]),
        Section("Preprocessing", [_before_and_after(result)]),
        Section("Calibration", _calibration(result)),
    ]


def model_sections(model: Model) -> list[Section]:
    assert model.validation is not None
    classifier, figures = SiteClassifier.of(model), model.validation
    layout, classes = classifier.layout, in_order(model.classes, figures.positive)
    own, paper = (each.tables["pairs"] for each in (figures, figures.others[PAPER]))
    if not have_positives(classes, figures.positive):  # a model of format 1 took the later name as positive
        own, paper = by_class(own), by_class(paper)
    by_pair = own.merge(paper, on=list(own.columns[:2]), suffixes=("", ", paper's protocol"))
    plot, panels = _panels(layout.channels, layout.unit)
    colours = _colours(classes)
    means, deviations = (model.parameters[name] for name in ("class_means", "class_deviations"))
    for row, axes in panels.items():
        used = layout.channel_of == row
        for name in classes:
            at = model.classes.index(name)
            draw(axes, layout.emission_of[used], means[at, used], deviations[at, used], label=name, color=colours[name])
    _legend(plot)
    level = "It uses the overall level of the signal." if layout.uses_level else "No overall gain changes its calls."
    method: list[str | Picture | Table] = [
        f"{METHODS[classifier.method]}, reading {len(layout.channel_of):,} points of the channels "
        f"{names(layout.channels)}, as: {', '.join(classifier.recipes)}. {level}"
    ]
    if classifier.method == "mahalanobis":
        parts = zip(pairs(len(classes)), classifier.channels_by_pair, classifier.estimator.machines_, strict=True)
        rules = [(model.classes[i], model.classes[j], names(used), len(rule.axes)) for (i, j), used, rule in parts]
        method.append(Table(pd.DataFrame(rules, columns=["class", "against", "channels", "components"])))
    method += [
        Picture(plot, "Before preprocessing: the mean of each class, with one standard deviation. Gaps are not read."),
        Table(figures.tables["folds"], "What each fold chose from its own training subjects"),
    ]
    explained = "Among the sites of two classes, when only those two may be called. The paper's protocol is optimistic."
    tables = model.tables
    return [
        Section("Each pair of classes", [explained, Table(percentages(by_pair))]),
        Section("What the model reads", method),
        *([bands_section(tables["bands"], tables["spectra"], classes, layout.unit)] if "bands" in tables else []),
        *left_out_section(tables["left_out"]),
    ]


def bands_section(bands: pd.DataFrame, spectra: pd.DataFrame, classes: Sequence[str], unit: str) -> Section:
    """The bands over the preprocessed class means and their differences, for the channels with the best bands."""
    channels = list(dict.fromkeys(bands.loc[bands["chosen"] | (bands["stability"] > 0), "channel"]))[:_BAND_CHANNELS]
    colours = _colours(classes)
    classes, plot = [name for name in classes if f"mean_{name}" in spectra], figure(5.6)
    grid = plot.subplots(3, len(channels), sharex="col", sharey="row", squeeze=False, height_ratios=[3, 2, 1.2])
    for channel, (top, middle, bottom) in zip(channels, grid.T, strict=True):
        own, ranked = spectra[spectra["channel"] == channel], bands[bands["channel"] == channel]
        x, deviation = own["emission_nm"].to_numpy(), own["deviation"].where(own["deviation"] > 0)
        for index, name in enumerate(classes):
            draw(top, x, own[f"mean_{name}"].to_numpy(), label=name, color=colours[name])
            difference = (own[f"mean_{name}"] - own[f"mean_{classes[0]}"]) / deviation
            draw(middle, x, difference.to_numpy(), color=colours[name], linewidth=1.2 if index else 0.6)
        widths = ranked["end"] - ranked["start"]
        bottom.bar(ranked["start"], 100 * ranked["stability"], widths, align="edge", color=_SHADE)
        for band in ranked[ranked["chosen"]].to_dict("records"):
            for axes in (top, middle):
                axes.axvspan(band["start"], band["end"], color=_SHADE, alpha=0.2, linewidth=0)
            where = {"transform": top.get_xaxis_transform(), "ha": "center", "va": "bottom"}
            top.text((band["start"] + band["end"]) / 2, 1, str(band["rank"]), **where)
        top.set_title(channel, pad=14)
    recipe, titles = spectra["recipe"].iloc[0], (f"minus {classes[0]},\nin deviations", "folds, %")
    for axes, title in zip(grid[:, 0], (recipe, *titles), strict=True):
        axes.set_ylabel(title)
    grid[2, 0].set_ylim(0, 100)
    plot.supxlabel(axis_label(unit), fontsize=9)
    _legend(plot)
    best = bands.assign(band=band_names(bands, unit)).head(max(_LISTED_BANDS, bands["chosen"].sum()))
    caption = (
        f"After preprocessing ({recipe}): the mean of each class; their differences, in standard deviations within a "
        "class; and how many folds chose each band. The best bands are shaded and numbered."
    )
    text = (
        "Each of the best bands adds the most to those before it; the others follow by their separation alone, a "
        "Mahalanobis distance on the training sites. Trust a band only if most folds chose it, and the model works."
    )
    table = percentages(best[["rank", "band", "separation", "stability"]])
    return Section("Which wavelengths matter", [Picture(plot, caption), text, Table(table)])


def left_out_section(left_out: pd.DataFrame) -> list[Section]:
    if left_out.empty:
        return []
    caption = f"The first {_LISTED}" if len(left_out) > _LISTED else ""
    return [
        Section(
            f"Flagged sites, not learned from ({len(left_out)})",
            [Table(unnamed(left_out).head(_LISTED), caption)],
            True,
        )
    ]


def percentages(table: pd.DataFrame) -> pd.DataFrame:
    """With sensitivities, specificities and other shares as percentages, and headings in words."""
    shares = table.filter(regex="sensitivity|specificity|recall_|stability").map("{:.0%}".format, na_action="ignore")
    headings = {name: name.removeprefix("loo_").replace("_", " ", 1) for name in table}
    return table.assign(**shares.fillna("")).rename(columns=headings)


def axis_label(unit: str) -> str:
    return "wavelength (nm)" if unit == "nm" else unit


def title_of(channel: Channel) -> str:
    return channel if isinstance(channel, str) else f"{channel:g} nm excitation"


def draw(axes: Axes, x: np.ndarray, y: np.ndarray, spread: np.ndarray | None = None, **style: object) -> None:
    """A spectrum, or one in each column of `y`, broken where points are masked; with a band of ± `spread`."""
    steps = np.diff(x)
    gaps = np.flatnonzero(steps > 1.9 * np.median(steps if len(steps) else 0)) + 1
    x, y = np.insert(x, gaps, np.nan), np.insert(y, gaps, np.nan, axis=0)
    lines = axes.plot(x, y, **{"linewidth": 1.2, **style})  # type: ignore[arg-type]
    if spread is not None:
        spread = np.insert(spread, gaps, np.nan)
        axes.fill_between(x, y - spread, y + spread, color=lines[0].get_color(), alpha=0.13, linewidth=0)


def _panels(channels: Sequence[Channel], unit: str) -> tuple[Figure, dict[int, Axes]]:
    """Axes for up to eight channels, evenly spread, by their index."""
    shown = np.unique(np.linspace(0, len(channels) - 1, _PANELS).round().astype(int)).tolist()
    columns = min(len(shown), 4)
    rows = -(-len(shown) // columns)
    plot = figure(2.0 * rows + 0.8)
    panels = {row: plot.add_subplot(rows, columns, place) for place, row in enumerate(shown, 1)}
    for row, axes in panels.items():
        axes.set_title(title_of(channels[row]))
    plot.supxlabel(axis_label(unit), fontsize=9)
    return plot, panels


def _legend(plot: Figure) -> None:
    lines = plot.axes[0].lines
    plot.legend(lines, [str(line.get_label()) for line in lines], loc="outside upper center", ncols=8)


def _colours(classes: Sequence[str]) -> dict[str, str]:
    """By the sorted names, as in a validation's figures."""
    return {name: colour(index) for index, name in enumerate(sorted(classes))}


def _why(result: Result) -> list[str | Picture | Table]:
    table, shares = result.tables["comparison"], result.verdict.probabilities
    classes, by_channel = in_order(list(shares)), [own for _, own in table.groupby("channel")]
    bars, colours = figure(0.6 + 0.3 * len(classes), 6.0), _colours(classes)
    axes = bars.add_subplot(xlim=(0, 1.06), xlabel="probability")
    drawn = axes.barh(classes, [shares[name] for name in classes], color=[colours[name] for name in classes])
    axes.bar_label(drawn, fmt="%.2f", padding=3)
    axes.invert_yaxis()
    channels = [result.channels[int(own["channel"].iloc[0])] for own in by_channel]
    plot, panels = _panels(channels, result.unit)
    for row, axes in panels.items():
        own, x = by_channel[row], by_channel[row]["emission_nm"].to_numpy()
        for name in classes:
            draw(axes, x, own[f"mean_{name}"].to_numpy(), label=name, color=colours[name])
        draw(axes, x, own["site"].to_numpy(), label="this site", color="black", linewidth=1.8)
    _legend(plot)
    withheld = " No class is given, for the reasons above: do not rely on them." * bool(result.verdict.reasons)
    shown = f", in {len(panels)} of the model's {len(channels)} channels" * (len(panels) < len(channels))
    blocks: list[str | Picture | Table] = [
        Picture(bars, f"The probability of each class.{withheld}"),
        Picture(plot, f"This site beside the mean of each class in training{shown}."),
    ]
    if len(classes) > 2:
        blocks += [
            "For each pair of classes, the probability that the site is of the second, if it is one of the two:",
            Table(result.pairs.round(2).rename(columns={"negative": "first", "positive": "second"})),
        ]
    return blocks


def _excited(channels: Sequence[Channel]) -> np.ndarray:
    return ~np.isnan(excitations(channels))


def _spectra(result: Result) -> Picture:
    channels, axis, intensity = result.channels, result.emission_nm, result.intensity
    excited = _excited(channels)
    mapped = excited & (excited.sum() >= 4) & ~np.isnan(intensity[excited]).all()
    plot = figure(3.4)
    panels = list(plot.subplots(1, int(mapped.any()) + int(not mapped.all()), squeeze=False)[0])
    for axes in panels:
        axes.set_xlabel(axis_label(result.unit))
    if mapped.any():
        rows = np.flatnonzero(mapped)[np.argsort(excitations(channels)[mapped])]
        columns, axes = ~np.isnan(intensity[rows]).all(axis=0), panels[0]
        mesh = axes.pcolormesh(
            axis[columns], excitations(channels)[rows], intensity[np.ix_(rows, columns)], shading="nearest"
        )
        axes.set(ylabel="excitation (nm)", title="Fluorescence")
        plot.colorbar(mesh, ax=axes)
    for row in np.flatnonzero(~mapped):
        measured, mm = ~np.isnan(intensity[row]), result.facts["separations_mm"].get(name_of(channels[row]))
        draw(
            panels[-1],
            axis[measured],
            intensity[row, measured],
            label=title_of(channels[row]) + (f", {mm:g} mm" if mm else ""),
        )
    if 0 < len(lines := panels[-1].lines) <= 10:
        panels[-1].legend(lines, [line.get_label() for line in lines])
        panels[-1].set_title("Reflectance" * (len(lines) == len(result.facts["separations_mm"])))
    return Picture(plot, "All channels after calibration. What is left blank was masked or not measured.")


def _before_and_after(result: Result) -> Picture:
    views = {"calibrated": result.intensity} | {recipe: result.preprocessed(recipe) for recipe in result.recipes}
    rows = np.unique(np.linspace(0, len(result.channels) - 1, _PANELS - 1).round().astype(int))
    plot = figure(0.6 + 1.4 * len(views))
    for axes, (name, spectra) in zip(plot.subplots(len(views), sharex=True), views.items(), strict=True):
        axes.set_title(name, loc="left")
        for row in rows:
            measured = ~np.isnan(spectra[row])
            draw(axes, result.emission_nm[measured], spectra[row, measured], label=name_of(result.channels[row]))
    plot.supxlabel(axis_label(result.unit), fontsize=9)
    _legend(plot)
    shown = f", in {len(rows)} of its {len(result.channels)} channels" * (len(rows) < len(result.channels))
    return Picture(plot, f"The site before preprocessing, and after each recipe{shown}.")


def _calibration(result: Result) -> list[str | Table]:
    applied, ages = result.calibration, result.facts["standard_ages_h"]
    checks = "Saturation, low signal, spikes and probe slip were " + (
        "looked for." if result.settings["quality_checks"] else "not looked for."
    )
    if repaired := result.facts.get("repaired_points"):
        checks += f" {repaired} point(s) of spikes were repaired."
    if not applied:
        return ["The site came with no standards, and its spectra were taken as they are.", checks]
    age = {name: "unknown" if hours is None else f"{hours:.1f} h" for name, hours in ages.items()}
    steps = [(text, name in applied, age.get(name, "")) for name, text in _STEPS.items()]
    return [Table(pd.DataFrame(steps, columns=["step", "applied", "age of the standard"])), checks]
