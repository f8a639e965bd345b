"""Pictures of a stack: its planes under their nuclei and supervoxels, and the fitted ellipsoids."""

from itertools import combinations, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from gpupath.device import to_host
from gpupath.report.page import Picture, figure
from gpupath.volume.measure.features import AXES, counted
from gpupath.volume.results import Result
from gpupath.volume.segment.estimation import USUAL

_WHOLE, _CUT, _SUPERVOXEL = (1.0, 0.85, 0.1), (0.3, 0.75, 1.0), (0.95, 0.35, 0.25)
_PANEL_PIXELS = 480
_CLOSE_UP_DIAMETERS = 7

Cut = tuple[int | slice, ...]
"""An index that takes a plane out of a stack."""


def overlays(result: Result) -> list[Picture]:
    """Whole planes through the depth, bare and outlined, and a side view. Only these planes leave the device."""
    depth, height, width = result.facts["shape"][:3]
    z_um, y_um, x_um = result.spacing_um
    planes = sorted({depth * sixth // 6 for sixth in (1, 3, 5)})
    aspect = float(np.clip(height * y_um / (width * x_um), 0.3, 1.4))
    plot = figure(6.0 * aspect + 0.4 if len(planes) > 1 else 4.5 * aspect)
    grid = plot.subplots(2, len(planes)).T if len(planes) > 1 else [plot.subplots(1, 2)]
    for z, (bare, marked) in zip(planes, grid, strict=True):
        _show(bare, result, (z,), None, f"{z * z_um:g} µm deep" if depth > 1 else "")
        _show(marked, result, (z,), "nuclei")
    caption = "Whole nuclei are outlined in yellow, and the others in blue. Each panel has its own contrast."
    pictures = [Picture(plot, caption, "jpeg")]
    if depth > 1:
        plot = figure(float(np.clip(4.5 * depth * z_um / (width * x_um), 0.8, 4.0)) + 0.2)
        for axes, layer in zip(plot.subplots(1, 2), (None, "nuclei"), strict=True):
            _show(axes, result, (slice(None), height // 2), layer)
        pictures.append(Picture(plot, "From the side, through the middle of the stack. Depth runs downwards.", "jpeg"))
    return pictures


def close_up(result: Result) -> list[Picture]:
    """The supervoxels and the nuclei around the most central nucleus."""
    if "supervoxels" not in result.arrays:
        return []
    shape, spacing = np.array(result.facts["shape"][:3]), np.array(result.spacing_um)
    centre = shape // 2
    if len(result.objects):
        voxels = result.objects.reindex(columns=["z_um", "y_um", "x_um"], fill_value=0).to_numpy() / spacing
        centre = voxels[np.abs((voxels - centre) * spacing).sum(axis=1).argmin()].round().astype(int)
    size = np.minimum(np.ceil(_CLOSE_UP_DIAMETERS * (result.diameter_um or USUAL[0]) / spacing).astype(int), shape)
    low = (centre - size // 2).clip(0, shape - size)
    cut: Cut = (int(centre[0]), *(slice(int(low[k]), int(low[k] + size[k])) for k in (1, 2)))
    plot = figure(3.2)
    for axes, layer in zip(plot.subplots(1, 3), (None, "supervoxels", "nuclei"), strict=True):
        _show(axes, result, cut, layer, layer or "image")
    return [Picture(plot, "A close-up: the supervoxels that nuclei are chosen from, and the nuclei.", "jpeg")]


def ellipsoids(result: Result) -> list[Picture]:
    """Every whole nucleus's ellipsoid inside the stack's box, from above and at a slant, coloured by depth."""
    nuclei = result.objects[counted(result.objects)]
    if "z_um" not in nuclei:
        return []
    extent = np.multiply(result.facts["shape"][:3], result.spacing_um)
    centres = nuclei[["z_um", "y_um", "x_um"]].to_numpy()
    axes_um = np.stack(
        [nuclei[[f"{a}_{name}" for name in "zyx"]].to_numpy() * nuclei[[f"{a}_axis_um"]].to_numpy() for a in AXES[3]], 1
    )
    corners = np.array(list(product((0, 1), repeat=3)))
    box = np.array([pair for pair in combinations(corners, 2) if np.abs(pair[0] - pair[1]).sum() == 1]) * extent

    plot = figure(4.0)
    above, slanted = plot.subplots(1, 2, width_ratios=(1, 1.25))
    for axes, view in ((above, _view(0, 0)), (slanted, _view(20, 62))):
        far_first = np.argsort(-centres @ view[2])
        seen = axes_um[far_first] @ view[:2].T
        squares, vectors = np.linalg.eigh(seen.transpose(0, 2, 1) @ seen)  # an ellipsoid's shadow is an ellipse
        shadows = EllipseCollection(
            np.sqrt(squares[:, 0]),
            np.sqrt(squares[:, 1]),
            np.degrees(np.arctan2(vectors[:, 1, 0], vectors[:, 0, 0])),
            units="xy",
            offsets=centres[far_first] @ view[:2].T,
            offset_transform=axes.transData,
            array=centres[far_first, 0],
            cmap="viridis_r",
            clim=(0, extent[0]),
            edgecolors="white",
            linewidths=0.4,
        )
        axes.add_collection(LineCollection(list(box @ view[:2].T), colors="grey", linewidths=0.7, zorder=0))
        axes.add_collection(shadows, autolim=False)
        axes.margins(0.005)
        axes.set_aspect("equal")
        axes.invert_yaxis()
    above.set(xlabel="x (µm)", ylabel="y (µm)")
    slanted.set_axis_off()
    plot.colorbar(shadows, ax=slanted, label="depth (µm)", shrink=0.6).ax.invert_yaxis()
    return [Picture(plot, "The ellipsoid fitted to each whole nucleus, to scale, coloured by its depth.")]


def _view(turn_deg: float, tilt_deg: float) -> np.ndarray:
    """Rows that take (z, y, x) to right, down and away, for an eye turned about z and tilted from above."""
    turn, tilt = np.radians([turn_deg, tilt_deg])
    right, forward = np.array([0, -np.sin(turn), np.cos(turn)]), np.array([0, np.cos(turn), np.sin(turn)])
    deep = np.array([1, 0, 0])
    return np.array([right, np.cos(tilt) * forward + np.sin(tilt) * deep, np.cos(tilt) * deep - np.sin(tilt) * forward])


def _show(axes: Axes, result: Result, cut: Cut, layer: str | None, title: str = "") -> None:
    """One plane to scale, with the outlines of the label image `layer`, or else with a scale bar."""
    plane = to_host(result.image[cut]).astype(np.float32)
    steps = np.delete(result.spacing_um, [isinstance(index, int) for index in cut].index(True))
    size_um = np.multiply(plane.shape[:2], steps)
    # Resampled to square pixels of about the screen's size, so that outlines are as thin in every panel.
    counts = np.ceil(size_um / size_um.max() * _PANEL_PIXELS).astype(int)
    samples = np.ix_(*(np.arange(count) * length // count for count, length in zip(counts, plane.shape, strict=False)))
    low, high = np.quantile(plane, [0.002, 0.995])
    shades = ((plane[samples] - low) / (high - low or 1)).clip(0, 1)
    picture = np.array(np.broadcast_to(np.atleast_3d(shades), (*counts, 3)))
    if layer is None:
        _scale_bar(axes, size_um[1])
    else:
        labels = to_host(result.arrays[layer][cut])[samples]
        rim = _rim(labels, both_sides=layer == "nuclei")
        if layer == "nuclei":
            picture[rim] = _CUT
            picture[rim & np.isin(labels, result.objects["id"][counted(result.objects)])] = _WHOLE
        else:
            picture[rim] = _SUPERVOXEL
    axes.imshow(picture, extent=(0, size_um[1], size_um[0], 0))
    axes.set_title(title)
    axes.set_axis_off()


def _rim(labels: np.ndarray, both_sides: bool) -> np.ndarray:
    """Labelled pixels near another label: two pixels deep all round, or one pixel on the lower and right sides."""
    padded = np.pad(labels, 2, "edge")
    shifts = [(0, 2), (4, 2), (2, 0), (2, 4)] if both_sides else [(3, 2), (2, 3)]
    height, width = labels.shape
    return np.any([padded[y : y + height, x : x + width] != labels for y, x in shifts], axis=0) & (labels != 0)


def _scale_bar(axes: Axes, width_um: float) -> None:
    decade = 10 ** np.floor(np.log10(width_um / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= width_um / 3.9)
    bar = AnchoredSizeBar(
        axes.transData, length, f"{length:g} µm", "lower left", pad=0.35, color="white", size_vertical=width_um / 120
    )
    bar.patch.set(facecolor="black", edgecolor="none", alpha=0.55)
    axes.add_artist(bar)
