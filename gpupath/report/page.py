"""The parts of a page, and the page as HTML. All text is escaped, and every picture is embedded."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

import gpupath
from gpupath.io.files import PathLike
from gpupath.io.store.atomic import whole
from gpupath.io.tables.delimited import inert
from gpupath.report.numbers import plotted

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""

_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gpupath",
    "text.parse_math": False,  # a class called "$5 $6" stays text
}
_MOST_VECTOR_POINTS = 5000
"""A denser part of an SVG is drawn as pixels."""
_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
"""One of these in a label, and a browser shows none of the picture."""
_COMPRESSION = {"quality": 88, "compress_level": 3}


@contextmanager
def styled() -> Iterator[None]:
    """The reports' look, for use as a decorator or with `with`, around the making of figures."""
    with mpl.rc_context(_STYLE):
        yield


def figure(height: float = 3.2, width: float = 9.0) -> Figure:
    """An empty figure, by default as wide as the page. Sizes are in inches."""
    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def colour(index: int) -> str:
    """That of the class with this index."""
    return COLOURS[index % len(COLOURS)]


def heat_map(axes: Axes, values: np.ndarray, top: float, text: Callable[[int, int], str]) -> None:
    """Cells shaded from zero to `top`, each with the `text` of its row and column."""
    axes.imshow(values, cmap="Blues", vmin=0, vmax=top, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        ink = "white" if value >= 0.6 * top > 0 else "black"
        axes.text(column, row, text(row, column), ha="center", va="center", color=ink)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


@dataclass
class Picture:
    figure: Figure
    caption: str
    format: Literal["svg", "png", "jpeg"] = "svg"
    """An SVG keeps its text as text, in any script. `jpeg` keeps photographs small."""

    @cached_property
    @styled()
    def file(self) -> bytes:
        """The picture in its format. It is drawn once, so finish the figure first."""
        buffer = io.BytesIO()
        if self.format == "svg":
            for axes in self.figure.axes:
                for artist in axes.collections:
                    artist.set_rasterized(artist.get_rasterized() or _points(artist) > _MOST_VECTOR_POINTS)
        own: Any = {"metadata": {"Date": None}} if self.format == "svg" else {"pil_kwargs": _COMPRESSION}
        with warnings.catch_warnings():  # the reader's own fonts draw an SVG's text
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            self.figure.savefig(buffer, format=self.format, **own)
        return _NOT_XML.sub(b"", buffer.getvalue()) if self.format == "svg" else buffer.getvalue()

    @property
    def uri(self) -> str:
        return _uri(f"image/{self.format}{'+xml' * (self.format == 'svg')}", self.file)

    @property
    def numbers_uri(self) -> str | None:
        """What the figure plots, as a CSV; None for a photograph."""
        numbers = plotted(self.figure) if self.format == "svg" else pd.DataFrame()
        text = numbers.map(inert).to_csv(index=False, float_format="%.6g")
        return None if numbers.empty else _uri("text/csv", text.encode(errors="replace"))


class Card(NamedTuple):
    uri: str
    lines: Sequence[str]
    marked: bool


@dataclass
class Gallery:
    """Thumbnails in folded groups, of which a browser lays out only those that are open."""

    cards: Iterable[Card]


@dataclass
class Table:
    frame: pd.DataFrame
    caption: str = ""

    @property
    def rows(self) -> list[list[str]]:
        return [[_cell(value) for value in row] for row in self.frame.itertuples(index=False)]

    @property
    def numeric(self) -> list[bool]:
        return [dtype.kind in "iuf" for dtype in self.frame.dtypes]


@dataclass
class Section:
    title: str
    blocks: Sequence[str | Picture | Table | Gallery]
    """A string is a paragraph."""
    folded: bool = False

    def _repr_html_(self) -> str:
        return _template("section.html").render(section=self)


@dataclass
class Banner:
    """What the reader sees first."""

    headline: str
    lines: Sequence[str] = ()
    cautions: Sequence[str] = ()
    settled: bool = True


@dataclass
class Chapter:
    title: str
    banner: Banner
    sections: Sequence[Section]

    def __getitem__(self, title: str) -> Section:
        """One section, which a notebook shows as the page does."""
        return {section.title: section for section in self.sections}[title]


def provenance_section(parts: Mapping[str, Mapping[str, Any]]) -> Section:
    """A folded table of names and values for each part that has any, under its caption."""
    tables = [
        Table(pd.DataFrame([(k, _words(v)) for k, v in part.items()], columns=["name", "value"]), caption)
        for caption, part in parts.items()
        if part
    ]
    return Section("Provenance", tables, folded=True)


def write_page(chapters: Sequence[Chapter], path: PathLike, overwrite: bool = False) -> Path:
    """Write the chapters as one page; several get a table of contents."""
    with whole(path, overwrite) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_template("page.html").generate(chapters=chapters, version=gpupath.__version__))
    return Path(path)


def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("gpupath.report", "")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True).get_template(name)


def _uri(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _points(artist: Collection) -> int:
    return max(
        len(np.asarray(artist.get_offsets())), sum(len(np.asarray(path.vertices)) for path in artist.get_paths())
    )


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return "–" if np.isnan(value) else f"{value:,.0f}" if np.abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_words(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_words, value))
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
