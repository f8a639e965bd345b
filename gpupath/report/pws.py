"""The middle of a PWS report: the cells' maps, and the classes on suitable and on unsuitable cells."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpupath.device import to_host
from gpupath.pws import Result
from gpupath.records import Model
from gpupath.report.page import COLOURS, Picture, Section, Table, colour, figure

_TITLES = {"reflectance": "reflectance", "sigma": "sigma", "ld": "Ld"}
_SHOWN_CUBES, _COLUMNS, _WIDEST_PX = 12, 6, 256
_LISTED = ["id", "slide_id", "sigma", "ld", "reflectance", "sharpness", "motion", "suitable", "used", "withheld"]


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
    """A column a cube, in bands of three rows, with one scale for each kind of map."""
    count = min(len(result.sigma), _SHOWN_CUBES)
    columns, bands, step = min(count, _COLUMNS), -(-count // _COLUMNS), -(-max(result.sigma.shape[1:]) // _WIDEST_PX)
    images = {name: to_host(result.arrays[name][:count, ::step, ::step]) for name in (*_TITLES, "labels")}
    plot = figure(4.2 * bands, 1.2 + 1.3 * columns)
    grid = plot.subplots(3 * bands, columns, squeeze=False).reshape(bands, 3, columns)
    for axes in grid.flat:
        axes.set_axis_off()
    scaled = np.isin(images["labels"], result.cells["id"] if len(result.cells) else result.objects["id"])
    for row, (name, title) in enumerate(_TITLES.items()):
        values = images[name][scaled & np.isfinite(images[name])]
        low, high = np.quantile(values, [0.01, 0.99]) if len(values) else (0, 1)
        for plane in range(count):
            axes, cells = grid[plane // columns, row, plane % columns], result.objects[result.objects["plane"] == plane]
            shades = {"cmap": "magma", "vmin": 0} if row else {"cmap": "gray", "vmin": low}
            shown = axes.imshow(np.nan_to_num(images[name][plane]), vmax=high, **shades)
            if not row:
                used = cells["used"].all()
                axes.set_title(f"{cells['id'].iloc[0]}{'' if used else ', left out'}")
                if np.ptp(inside := np.sign(images["labels"][plane])):
                    axes.contour(inside, [0.5], colors=COLOURS[5 if used else 1], linewidths=1)
        for band in grid:
            plot.colorbar(shown, ax=band[row].tolist(), label=title, aspect=10)
    first = f"The first {count} of {len(result.sigma)} cubes. " * (count < len(result.sigma))
    return Picture(
        plot,
        f"{first}Titles are the cells' ids. Those that count are outlined in blue. What is undefined is black.",
        "jpeg",
    )
