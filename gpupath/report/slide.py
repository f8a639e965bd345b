"""The middle of a slide's report, and of its model's."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from gpupath.device import to_host
from gpupath.records import Model
from gpupath.report.page import COLOURS, Picture, Section, Table, figure
from gpupath.slide import outlines
from gpupath.slide.results import Result

METHOD = (
    "Stained objects were outlined on the shading-corrected slide-map by their contrast and edges, and described by "
    "up to 100 features of size, shape, stain, texture and isolation. Where a model was used, a support vector machine "
    "with a radial kernel, on features chosen by floating forward search, gave each object's probability of being a "
    "cell suitable for partial wave spectroscopy (after doi 10.1155/2016/6090912)."
)

_KINDS = {"selected": COLOURS[2], "suitable": COLOURS[0], "unsuitable": COLOURS[1], "flagged": "#666666"}
_MOST_OUTLINES = 3000
"""On a slide with more objects each is too small to show its outline, and is drawn as a dot."""
_GALLERY_COLUMNS = 6


def result_sections(result: Result) -> list[Section]:
    objects, classified = result.objects, bool(result.provenance["model"])
    flags = objects.reindex(columns=["at_border", "too_large", "no_nucleus", "unusual"], fill_value=False).sum()
    summary = (
        f"{len(objects)} objects: {flags['at_border']} cut by the border, {flags['too_large']} too large to measure, "
        f"{flags['no_nucleus']} flagged as having no nucleus, "
        f"and {flags['unusual']} with features that are undefined{' or far outside training' * classified}."
    )
    if classified:
        summary += f" Of the rest, {result.suitable_cells} are suitable cells."
    sections = [Section("Slide-map", [summary, _slide_map(result)])]
    titles = {name: f"The {name} objects." for name in ("best", "least certain", "worst")}
    if not classified:
        titles = {"best": "The most convex objects.", "worst": "The least convex objects."}
    if shown_in := [name for name in titles if (result.tables["gallery"]["gallery"] == name).any()]:
        sections.append(Section("Objects", [_gallery(result, name, titles[name]) for name in shown_in]))
    if objects["selected"].any():
        places = ["x_px", "y_px"] if result.positions_withheld else ["stage_x_um", "stage_y_um"]
        shown = result.cells[["visit", "id", "rank", "probability", *places, "area_um2"]]
        why = [f"Stage positions are withheld, because {result.positions_withheld}."] * bool(result.positions_withheld)
        sections.append(Section("Cells to visit", [*why, Table(shown, "In travel order")]))
    statuses = result.tiles.groupby("status", as_index=False).agg(tiles=("name", "size"))
    return [*sections, Section("Tiles", [Table(statuses)], folded=True)]


def model_sections(model: Model) -> list[Section]:
    validation = model.validation
    assert validation is not None
    count = len(model.feature_names)
    blocks: list[str | Picture] = [f"A support vector machine with a radial kernel, on {count} of the 100 features."]
    if "curves" in validation.tables:
        blocks.append(_curves(validation.tables["curves"], count))
    sections = [Section("Classifier", blocks), Section("Features", [_effects(model)])]
    if len(missed := validation.tables["missed"]):
        sections.append(Section("Outlines that match no object", [Table(missed.head(200))], folded=True))
    return sections


def _kinds(objects: pd.DataFrame) -> pd.Series:
    """How each object is drawn, by id."""
    flagged = objects.filter(["at_border", "too_large", "unusual", "no_nucleus", "vetoed"]).any(axis=1)
    cases = [objects["selected"], flagged, objects["label"] == "unsuitable"]
    return pd.Series(np.select(cases, ["selected", "flagged", "unsuitable"], "suitable"), objects["id"])


def _show(axes: Axes, image: np.ndarray, corner: tuple[float, float], step: float) -> None:
    """Place an image whose pixels are `step` of the slide-map's."""
    (top, left), (height, width, channels) = corner, image.shape
    extent = (left, left + width * step, top + height * step, top)
    axes.imshow(image if channels == 3 else image[..., 0], cmap="gray", vmin=0, vmax=255, extent=extent)
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.set_axis_off()


def _draw_outlines(axes: Axes, result: Result, kinds: pd.Series, width: float) -> None:
    rings, colours = [], []
    for number, outline in outlines(result, kinds.index).items():
        own = [np.vstack([ring, ring[:1]])[:, ::-1] for polygon in outline.polygons for ring in polygon]
        rings += own
        colours += [_KINDS[kinds[number]]] * len(own)
    axes.add_collection(LineCollection(rings, colors=colours, linewidths=width), autolim=False)


def _slide_map(result: Result) -> Picture:
    objects, kinds, overview = result.objects, _kinds(result.objects), to_host(result.arrays["overview"])
    plot = figure(float(np.clip(9 * overview.shape[0] / overview.shape[1], 2, 10)) + 0.4)
    axes = plot.add_subplot()
    _show(axes, overview, (0, 0), result.features["overview_px"])
    if len(objects) > _MOST_OUTLINES:
        axes.scatter(objects["x_px"], objects["y_px"], 2, kinds.map(_KINDS), linewidths=0)
    _draw_outlines(axes, result, kinds if len(objects) <= _MOST_OUTLINES else kinds[kinds == "selected"], 1.1)
    route = result.cells
    axes.plot(route["x_px"], route["y_px"], ".:", color="black", linewidth=0.9, markersize=3)
    names = {"suitable": "suitable" if result.provenance["model"] else "measured"}
    keys = [Line2D([], [], color=_KINDS[k], label=names.get(k, k)) for k in _KINDS if (kinds == k).any()]
    keys += [Line2D([], [], color="black", linestyle=":", label="stage path")] * (len(route) > 1)
    plot.legend(handles=keys, loc="outside lower center", ncols=5)
    size = [side * result.pixel_um / 1000 for side in result.shape[::-1]]
    return Picture(plot, "The slide-map, {:.2f} × {:.2f} mm, with each object's outline.".format(*size), "jpeg")


def _gallery(result: Result, name: str, caption: str) -> Picture:
    table, crops = result.tables["gallery"], to_host(result.arrays["crops"])
    shown = table[table["gallery"] == name]
    kinds, probabilities = _kinds(result.objects), result.objects.set_index("id")["probability"]
    rows = -(-len(shown) // _GALLERY_COLUMNS)
    plot = figure(1.7 * rows)
    plot.set_layout_engine(None)
    plot.subplots_adjust(0, 0, 1, 1 - 0.13 / rows, 0.03, 0.17)
    for place, (index, _, number, y, x) in enumerate(shown.itertuples(), 1):
        axes = plot.add_subplot(rows, _GALLERY_COLUMNS, place)
        _show(axes, crops[index], (y, x), result.features["merged_px"])
        _draw_outlines(axes, result, kinds.loc[[number]], 0.8)
        probability = probabilities[number]
        axes.set_title(
            f"id {number}" + ("" if np.isnan(probability) else f": {probability:.3f}"), fontsize=9, y=1, pad=3
        )
    return Picture(plot, caption, "jpeg")


def _curves(curves: pd.DataFrame, chosen: int) -> Picture:
    plot = figure(2.8)
    titles = {"error": "Error", "sensitivity": "Sensitivity", "auc": "AUC"}
    for axes, (column, title) in zip(plot.subplots(1, 3), titles.items(), strict=True):
        for data, part in curves.groupby("data"):
            axes.plot(part["features"], part[column], ".-", label=data)
        axes.axvline(chosen, color="#999999", linestyle=":", label="this model")
        axes.set(title=title, xlabel="features")
        axes.locator_params("x", integer=True)
    plot.axes[0].legend()
    return Picture(plot, "Against the number of features, over the validation's folds, for the detected objects.")


def _effects(model: Model) -> Picture:
    effects = model.tables["effect_sizes"].set_index("feature")["effect_size"][model.feature_names].fillna(0)
    plot = figure(0.8 + 0.2 * len(effects), 6.5)
    axes = plot.add_subplot()
    axes.barh(effects.index, effects, color=np.where(effects > 0, COLOURS[0], COLOURS[1]))
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set(xlabel="effect size, suitable less unsuitable", ylim=(len(effects) - 0.4, -0.6))
    return Picture(plot, "The model's features: the difference of the means over the root of the summed variances.")
