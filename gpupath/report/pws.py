"""The middle of a PWS report: the cells' maps, and the classes on suitable and on unsuitable cells."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpupath.pws import Result
from gpupath.records import Model
from gpupath.report.page import COLOURS, Picture, Section, Table, colour, figure

METHOD = (
    "Each cube was divided by a reference of bare substrate and low-pass filtered along wavelength; sigma is the "
    "standard deviation of a pixel's spectrum over wavenumber, and the disorder strength Ld is sigma over the rate at "
    "which that spectrum's autocorrelation decays. Both were averaged over each suitable cell that passed the checks "
    "of quality, and then over the slide's cells."
)
_TITLES = {"reflectance": "reflectance", "sigma": "sigma", "ld": "Ld"}
_COLUMNS, _WIDTH_PX = 10, 1000
_LISTED = ["id", "slide_id", *_TITLES, "sharpness", "motion", "noise", "suitable", "used", "withheld"]


def result_sections(result: Result) -> list[Section]:
    sections = [Section("Maps", [_maps(result)])] if "sigma" in result.arrays else []
    if "specimens" in result.tables:
        plot = figure(3.4, 5.5)
        axes = plot.add_subplot()
        _scatter(axes, result.tables["specimens"])
        axes.plot(result.features["sigma_mean"], result.features["ld_mean"], "k*", ms=14, label="this slide")
        axes.legend()
        sections.append(Section("Beside the training slides", [Picture(plot, "Each point is a slide's mean.")]))
    counted = f"{len(result.cells)} of {len(result.objects)} cells count."
    if len(result.cells):
        counted += " Their mean sigma is {sigma_mean:.4f}, and their mean Ld {ld_mean:.4f}.".format(**result.features)
    return [*sections, Section("Cells", [counted, Table(result.objects.filter(_LISTED))])]


def model_sections(model: Model) -> list[Section]:
    slides, effects = model.tables["specimens"], model.tables["effect_sizes"].dropna()
    kinds = {"suitable cells": "", "unsuitable cells": "unsuitable_"}
    kinds = {title: prefix for title, prefix in kinds.items() if slides[f"{prefix}ld_mean"].notna().any()}
    plot = figure(3.4, 4.5 * len(kinds))
    for axes, (title, prefix) in zip(plot.subplots(1, len(kinds), squeeze=False)[0], kinds.items(), strict=True):
        _scatter(axes, slides, prefix)
        axes.set_title(title)
        axes.legend()
    meaning = (
        "An effect size is the difference between two classes' means over the root of their summed variances, with "
        "each subject counted once. The classifier sees only suitable cells."
    )
    meaning += " These cells are simulated, so the figures confirm nothing about real ones." * model.simulated
    meaning += " No unsuitable cells were measured." * (len(kinds) == 1)
    table = Table(effects.rename(columns={"sigma": "effect size of sigma", "ld": "effect size of Ld"}))
    return [Section("Suitable and unsuitable cells", [meaning, table, Picture(plot, "Each point is a slide's mean.")])]


def _scatter(axes: Axes, slides: pd.DataFrame, prefix: str = "") -> None:
    for index, (label, own) in enumerate(slides.groupby("label")):
        axes.plot(own[f"{prefix}sigma_mean"], own[f"{prefix}ld_mean"], "o", color=colour(index), label=label)
    axes.set(xlabel="sigma", ylabel="Ld")


def _maps(result: Result) -> Picture:
    """Every cube, with one scale for each kind of map: that of the cells that count."""
    rows = -(-len(result.sigma) // _COLUMNS)
    columns = max(-(-len(result.sigma) // rows), _COLUMNS // 2)
    labels = result.montage("labels", _WIDTH_PX, columns)
    used, (height, width) = np.isin(labels, result.cells["id"]), labels.shape
    plot = figure(min(0.3 + 3 * 8 * height / width, 30), 9)
    panels = plot.subplots(3)
    for axes, (name, title) in zip(panels, _TITLES.items(), strict=True):
        image = result.montage(name, _WIDTH_PX, columns)
        values = image[np.isfinite(image) & (used | ~used.any())]
        low, high = np.quantile(values, [0.01, 0.99]) if len(values) else (0, 1)
        shades = {"cmap": "gray", "vmin": low} if name == "reflectance" else {"cmap": "magma", "vmin": 0}
        plot.colorbar(axes.imshow(np.nan_to_num(image), vmax=high, **shades), label=title, aspect=10 * rows, pad=0.01)
        axes.set_axis_off()
    for inside, shade in ((used, COLOURS[5]), ((labels > 0) & ~used, COLOURS[1])):
        if inside.any() and not inside.all():
            panels[0].contour(inside, [0.5], colors=shade, linewidths=1)
    for plane, number in enumerate(result.objects.groupby("plane")["id"].first()):
        row, column = divmod(plane, columns)
        panels[0].text(column * width / columns + 3, row * height / rows + 3, str(number), color="white", va="top")
    caption = "Cells that count are outlined in blue, and the others in orange. Numbers are ids. Undefined is black."
    return Picture(plot, caption, "jpeg")
