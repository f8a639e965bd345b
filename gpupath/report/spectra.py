"""The middle of a spectra report: the site beside the classes that it is compared with, and what a model reads."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpupath.learn.probability import pairs
from gpupath.records import Model
from gpupath.records.anonymity import unnamed
from gpupath.report.page import Picture, Section, Table, colour, figure
from gpupath.spectra.classify.classifier import SiteClassifier
from gpupath.spectra.measurement import Channel, excitations, name_of, names
from gpupath.spectra.results import Result
from gpupath.spectra.selection.searching import in_order
from gpupath.spectra.training import PAPER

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


def result_sections(result: Result) -> list[Section]:
    sections = [Section("Why", _why(result))] if len(result.objects) else []
    return [*sections, Section("Calibrated spectra", [_spectra(result)]), Section("Calibration", _calibration(result))]


def model_sections(model: Model) -> list[Section]:
    assert model.validation is not None
    classifier, tables = SiteClassifier.from_tree(model.parameters["classifier"]), model.validation.tables
    layout, classes = classifier.layout, in_order(model.classes)
    paper = model.validation.others[PAPER].tables["pairs"]
    by_pair = tables["pairs"].merge(paper, on=["negative", "positive"], suffixes=("", ", paper's protocol"))
    plot, panels = _panels(layout.channels, layout.unit)
    means, deviations = (model.parameters[name] for name in ("class_means", "class_deviations"))
    for row, axes in panels.items():
        own = layout.channel_of == row
        for index, name in enumerate(classes):
            at = model.classes.index(name)
            draw(axes, layout.emission_of[own], means[at, own], deviations[at, own], label=name, color=colour(index))
    _legend(plot)
    method: list[str | Picture | Table] = [
        f"{classifier.method}, reading {len(layout.channel_of):,} points of the channels {names(layout.channels)}."
    ]
    if classifier.form == "components":
        parts = zip(pairs(len(classes)), classifier.channels_by_pair(), classifier.estimator.machines_, strict=True)
        rules = [(model.classes[i], model.classes[j], names(used), len(rule.axes)) for (i, j), used, rule in parts]
        method.append(Table(pd.DataFrame(rules, columns=["class", "against", "channels", "components"])))
    method += [
        Picture(plot, "The mean of each class in training, with one standard deviation. Gaps are masked scatter."),
        Table(tables["folds"], "What each fold chose from its own training subjects"),
    ]
    explained = "Among the sites of two classes, when only those two may be called. Quote the first two columns."
    return [
        Section("Each pair of classes", [explained, Table(percentages(by_pair))]),
        Section("What the model reads", method),
        *left_out_section(model.tables["left_out"]),
    ]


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
    """With sensitivities and specificities as percentages, and headings in words."""
    shares = table.filter(regex="sensitivity|specificity").map("{:.0%}".format)
    return table.assign(**shares).rename(columns=lambda name: name.removeprefix("loo_").replace("_", " "))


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


def _why(result: Result) -> list[str | Picture | Table]:
    table, shares = result.tables["comparison"], result.verdict.probabilities
    classes, by_channel = in_order(list(shares)), [own for _, own in table.groupby("channel")]
    bars = figure(0.6 + 0.3 * len(classes), 6.0)
    axes = bars.add_subplot(xlim=(0, 1.06), xlabel="probability")
    drawn = axes.barh(classes, [shares[name] for name in classes], color=list(map(colour, range(len(classes)))))
    axes.bar_label(drawn, fmt="%.2f", padding=3)
    axes.invert_yaxis()
    channels = [result.channels[int(own["channel"].iloc[0])] for own in by_channel]
    plot, panels = _panels(channels, result.unit)
    for row, axes in panels.items():
        own, x = by_channel[row], by_channel[row]["emission_nm"].to_numpy()
        for index, name in enumerate(classes):
            draw(axes, x, own[f"mean_{name}"].to_numpy(), label=name, color=colour(index))
        draw(axes, x, own["site"].to_numpy(), label="this site", color="black", linewidth=1.8)
    _legend(plot)
    withheld = " No class is given, for the reasons above: do not rely on them." * bool(result.verdict.reasons)
    shown = f", in {len(panels)} of the model's {len(channels)} channels" * (len(panels) < len(channels))
    scaled = " Fluorescence is scaled to its peak." * bool(
        result.settings["scale_to_peak"] and _excited(channels).any()
    )
    return [
        Picture(bars, f"The probability of each class.{withheld}"),
        Picture(plot, f"This site beside the mean of each class in training{shown}.{scaled}"),
        "For each pair of classes, the probability that the site is the positive one, if it is one of the two:",
        Table(result.objects.round(2)),
    ]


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


def _calibration(result: Result) -> list[str | Table]:
    applied, ages = result.facts["calibration"], result.facts["standard_ages_h"]
    checks = "Saturation, low signal, spikes and probe slip were " + (
        "looked for." if result.settings["quality_checks"] else "not looked for."
    )
    if not applied:
        return ["The site came with no standards, and its spectra were taken as they are.", checks]
    age = {name: "unknown" if hours is None else f"{hours:.1f} h" for name, hours in ages.items()}
    steps = [(text, name in applied, age.get(name, "")) for name, text in _STEPS.items()]
    return [Table(pd.DataFrame(steps, columns=["step", "applied", "age of the standard"])), checks]
