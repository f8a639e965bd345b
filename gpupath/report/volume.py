"""What a report shows of a stack, and of a model of stacks."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpupath.learn.classifier import Classifier
from gpupath.records import Model
from gpupath.report.page import Picture, Section, Table, colour, figure, heat_map
from gpupath.report.volume_stacks import close_up, ellipsoids, overlays
from gpupath.volume.classify.classifier import coefficients
from gpupath.volume.measure.features import FEATURES, MOMENTS, counted, dimensions_of
from gpupath.volume.results import Result

METHOD = (
    "Each nucleus was described by its size, its axes and the arrangement of its neighbours, and each stack by the "
    "mean, standard deviation, skewness and kurtosis of these over its whole nuclei."
)

_TITLES = {
    "volume_um3": "volume (µm³)",
    "area_um2": "area (µm²)",
    "major_axis_um": "major axis (µm)",
    "middle_axis_um": "middle axis (µm)",
    "minor_axis_um": "minor axis (µm)",
    "longest_edge_um": "farthest neighbour (µm)",
    "shortest_edge_um": "nearest neighbour (µm)",
    "mean_edge_um": "mean neighbour distance (µm)",
    "neighbour_angle_deg": "angle to nearest (°)",
}
_SPECIMEN_GREY = "#c8c8c8"


def result_sections(result: Result) -> list[Section]:
    nuclei = result.objects
    whole = nuclei[counted(nuclei)]
    sections = [Section("Nuclei", [_census(result), *overlays(result), *close_up(result)])]
    if "specimens" in result.tables and result.verdict.probabilities:
        sections.insert(0, Section("Beside the training specimens", [_scores(result.tables["specimens"], result)]))
    if len(whole) > 1:
        dimensions = dimensions_of(nuclei)
        curves = _densities(result.tables.get("densities"), dimensions, whole)
        blocks: list[Picture | Table] = [*ellipsoids(result), curves, _comparison(result, dimensions)]
        sections.append(Section("Shape and arrangement", blocks))
        sections.append(Section("All statistics", [_statistics(result, dimensions)], folded=True))
    return sections


def model_sections(model: Model) -> list[Section]:
    sections = []
    if "selector" in model.parameters:
        text = "This model chooses and outlines nuclei as its annotations taught it, in place of the built-in rule."
        sections.append(Section("Nucleus selector", [text]))
    if not model.classes:
        return sections
    densities, left_out = model.tables["densities"], model.tables["left_out"]
    kinds = sorted(set(densities["dimensions"]), reverse=True)
    sections += [
        Section("Scores", [_scores(model.tables["specimens"]), _weights(model, kinds[0])]),
        Section("Features by class", [_densities(densities, dimensions) for dimensions in kinds]),
    ]
    if len(left_out):
        caption = "These count in the validation, but were not learned from."
        sections.append(Section("Indeterminate stacks", [Table(left_out, caption)]))
    return sections


def _census(result: Result) -> str:
    nuclei, facts = result.objects, result.facts
    start = 3 - dimensions_of(nuclei)
    sizes = " × ".join(f"{size:.0f}" for size in np.multiply(facts["shape"][:3], facts["spacing_um"])[start:][::-1])
    how = "were found" if facts["nuclei"] == "found" else "were given as a label image"
    sought = ""
    if result.supervoxels is not None and result.diameter_um:
        estimated = " and ".join(name.removesuffix("_um") for name in result.estimated)
        sought = f" The search was for {result.polarity} nuclei of {result.diameter_um:g} µm"
        sought += f" ({estimated} estimated from this stack)." if estimated else "."
    return (
        f"{len(nuclei):,} nuclei {how} in {sizes} µm. {counted(nuclei).sum():,} of them are whole and enter the "
        f"statistics. The others are cut by the border or have no thickness, and count only as neighbours.{sought}"
    )


def _scores(specimens: pd.DataFrame, result: Result | None = None) -> Picture:
    """The training specimens by class: their held-out probabilities, and the mean size of their nuclei."""
    classes = sorted(set(specimens["label"]))
    shares = result.verdict.probabilities if result else {}
    likeliest = max(shares, key=shares.__getitem__, default=classes[0])
    size = str(specimens.columns[1])
    panels = {
        f"p_{likeliest}": (f"probability of {likeliest}", shares.get(likeliest)),
        size: (f"mean nuclear {_TITLES[size.removesuffix('_mean')]}", result and result.features[size]),
    }
    plot = figure(1.2 + 0.5 * len(classes))
    for axes, (column, (title, own)) in zip(plot.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for row, name in enumerate(classes):
            values = specimens.loc[specimens["label"] == name, column]
            axes.scatter(values, row + np.linspace(-0.22, 0.22, len(values)), s=20, color=colour(row), alpha=0.85)
        if own is not None:
            axes.axvline(own, color="black")
            axes.text(own, 1.02, "this specimen", ha="center", transform=axes.get_xaxis_transform())
        axes.set(xlabel=title, ylim=(len(classes) - 0.5, -0.5))
        axes.set_yticks(range(len(classes)), classes)
    plot.axes[0].set_xlim(-0.02, 1.02)
    if len(classes) == 2:
        plot.axes[0].axvline(0.5, color="grey", linestyle=":", linewidth=1)
    caption = "A dot is a training specimen, by its true class. Its probability is from models that had not seen it."
    return Picture(plot, caption)


def _densities(densities: pd.DataFrame | None, dimensions: int, nuclei: pd.DataFrame | None = None) -> Picture:
    plot = figure(4.2)
    for place, feature in enumerate(FEATURES[dimensions], 1):
        axes = plot.add_subplot(2, 4, place, xlabel=_TITLES[feature], yticks=[])
        axes.spines["left"].set_visible(False)
        if nuclei is not None and len(values := nuclei[feature].dropna()):
            bins = int(np.clip(np.sqrt(len(values)), 5, 30))
            span = values.min() - 1e-3, values.max() + 1e-3
            axes.hist(
                values,
                bins,
                range=span,
                density=True,
                color=_SPECIMEN_GREY,
                histtype="stepfilled",
                label="this specimen",
            )
        if densities is not None:
            _class_curves(axes, densities[(densities["dimensions"] == dimensions) & (densities["feature"] == feature)])
    handles = [*plot.axes[0].patches, *plot.axes[0].lines]
    plot.legend(handles, [str(each.get_label()) for each in handles], loc="outside upper center", ncols=5)
    if nuclei is not None:
        lines = "" if densities is None else " Lines: those of each class's training specimens."
        return Picture(plot, f"Grey: this specimen's whole nuclei.{lines}")
    view = "measured in 3-D" if dimensions == 3 else "as single planes show them"
    return Picture(plot, f"The density of each feature over all whole nuclei of a class, {view}.")


def _class_curves(axes: Axes, histograms: pd.DataFrame) -> None:
    window = np.hanning(11) / np.hanning(11).sum()
    for index, (label, curve) in enumerate(histograms.groupby("label")):
        smooth = np.convolve(np.pad(curve["density"], len(window) // 2, "symmetric"), window, "valid")
        axes.plot(curve["value"], smooth, color=colour(index), label=label)
    axes.set_ylim(bottom=0)


def _comparison(result: Result, dimensions: int) -> Table:
    columns = [f"{feature}_mean" for feature in FEATURES[dimensions]]
    table = pd.DataFrame({"mean of": [_TITLES[feature] for feature in FEATURES[dimensions]]})
    table["this specimen"] = [result.features[column] for column in columns]
    if "specimens" not in result.tables:
        return Table(table)
    for label, group in result.tables["specimens"].groupby("label"):
        table[f"{label} (n = {len(group)})"] = [f"{group[c].min():,.1f} to {group[c].max():,.1f}" for c in columns]
    return Table(table, "This specimen beside the range of each class's training specimens.")


def _statistics(result: Result, dimensions: int) -> Table:
    rows = [[_TITLES[name], *(result.features[f"{name}_{m}"] for m in MOMENTS)] for name in FEATURES[dimensions]]
    return Table(pd.DataFrame(rows, columns=["feature", *MOMENTS]))


def _weights(model: Model, dimensions: int) -> Picture:
    influence = np.abs(coefficients(Classifier.from_tree(model.parameters["classifier"]))).max(axis=0)
    shares = influence.reshape(-1, len(MOMENTS)).T / (influence.sum() or 1)
    plot = figure(2.6)
    axes = plot.add_subplot()
    heat_map(axes, shares, shares.max(), lambda row, column: f"{shares[row, column]:.0%}")
    names = [_TITLES[name].partition(" (")[0].replace(" neighbour", "\nneighbour") for name in FEATURES[dimensions]]
    axes.set_xticks(range(len(names)), [name.replace("neighbour distance", "distance") for name in names])
    axes.set_yticks(range(len(MOMENTS)), MOMENTS)
    return Picture(plot, "What the score rests on: each statistic's share of the classifier's weights.")
