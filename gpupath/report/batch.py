"""What a batch came to, in words and as a page."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from gpupath.io.files import PathLike
from gpupath.records import INDETERMINATE, Model, Validation
from gpupath.report.names import shareable
from gpupath.report.page import Banner, Card, Chapter, Gallery, Section, Table, provenance_section, write_page
from gpupath.report.validation import validation_section

_OUTLYING = 5.0
"""Robust standard deviations. Among a few dozen features, less is common."""
_NAMED_CHANNEL = re.compile(r"(?<=: )channel [^\d;][^;]*?(?= at [\d-]| l(?:acks|ies) | changed |;|$)")
"""In a reason. A lone spectrum's channel is its file's title, which may be a person's name."""


@dataclass(repr=False)
class Summary:
    """The counts are of all rows. The lists hold the first of their kind, and the CSV files have the rest."""

    pipeline: str
    source: str
    folder: Path
    model: Model | None
    settings: dict[str, Any]
    compared_with: PathLike | None
    hardware: Counter[str] = field(default_factory=Counter)
    """How many specimens this run analysed on each kind of device."""
    working_s: float = 0.0
    """From the first task to the last result."""
    seconds: float = 0.0
    """Of the whole run."""
    verdicts: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    simulated: int = 0
    failures: list[tuple[str, str]] = field(default_factory=list)
    """Paths and causes."""
    rejections: list[tuple[str, str]] = field(default_factory=list)
    """Paths, and the reasons why they are indeterminate."""
    validation: Validation | None = None
    left_out: Counter[str] = field(default_factory=Counter)
    """Labelled rows that the validation does not count, by cause."""
    transitions: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Rows that the earlier run had too, by their verdicts then and now."""
    changes: list[dict[str, Any]] = field(default_factory=list)
    places: dict[str, tuple[int, str | None]] = field(default_factory=dict)
    """For each path in the lists, its row in results.csv, from 1, and its subject."""

    @property
    def rows(self) -> int:
        return self.verdicts.total() + self.failed

    @property
    def analysed(self) -> int:
        """Results that this run made. The others were finished already."""
        return self.hardware.total()

    @property
    def changed(self) -> int:
        return sum(count for (before, after), count in self.transitions.items() if before != after)

    def figures(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            **{name: getattr(self, name) for name in ("pipeline", "rows", "analysed", "failed", "seconds")},
            "verdicts": dict(self.verdicts),
            "changed": self.changed if self.compared_with else None,
            "validation": self.validation and self.validation.summary(),
            "cautions": self.model.cautions if self.model else [],
            "simulated_model": bool(self.model and self.model.simulated),
        }

    def __repr__(self) -> str:
        return "\n".join([f"{_headline(self)}.", *_findings(self), *_cautions(self)])


def write_summary(summary: Summary, path: PathLike, cards: Iterable[tuple[Any, ...]] = ()) -> Path:
    """One self-contained page: what needs attention first, then accuracy, then how the run was made.

    `cards` are those of `batch.gallery`, and are taken one at a time as the page is written.
    """
    banner = Banner(_headline(summary), _findings(summary), _cautions(summary), settled=not summary.failed)
    sections = [_verdicts(summary)]
    if summary.failed:
        sections.append(_listing(summary, "Failures", summary.failures, "cause", summary.failed))
    if summary.compared_with:
        sections.append(_changes(summary))
    if summary.rejections:
        sections.append(
            _listing(summary, "Indeterminate", summary.rejections, "reasons", summary.verdicts[INDETERMINATE])
        )
    if summary.validation or summary.left_out:
        sections.append(_accuracy(summary))
    shown = (_card(*each) for each in cards)
    if first := next(shown, None):
        text = "By their rows in results.csv. Those with a feature far from the run's median come first."
        sections.append(Section("Specimens", [text, Gallery(chain([first], shown))]))
    chapter = Chapter(f"{summary.pipeline} batch", banner, [*sections, _run(summary)])
    return write_page([chapter], path, overwrite=True)


def _card(row: int, verdict: str, feature: str, score: float, jpeg: str) -> Card:
    odd = abs(score) > _OUTLYING
    lines = [f"row {row}", verdict, *[f"{feature.replace('_', ' ')} {score:+.0f} SD"] * odd]
    return Card(f"data:image/jpeg;base64,{jpeg}", lines, odd)


def _headline(summary: Summary) -> str:
    failed = f"{summary.failed:,}" if summary.failed else "none"
    return f"{summary.rows:,} specimen{'s' * (summary.rows != 1)}, {failed} failed"


def _findings(summary: Summary) -> list[str]:
    lines = []
    if summary.verdicts:
        lines.append("Verdicts: " + ", ".join(f"{name} {n:,}" for name, n in summary.verdicts.most_common()) + ".")
    if summary.compared_with:
        lines.append(f"{summary.changed:,} of {summary.transitions.total():,} changed since the earlier run.")
    if summary.validation:
        lines.append(str(summary.validation).splitlines()[0])
    lines += [f"Left out of the accuracy, because {cause}: {n:,}." for cause, n in summary.left_out.most_common()]
    if summary.analysed:
        rate = summary.analysed / summary.working_s
        speed = f"{rate:,.1f} a second" if rate >= 1 else f"{3600 * rate:,.0f} an hour"
        lines.append(f"Analysed {summary.analysed:,} in {_duration(summary.working_s)} ({speed}).")
    if reused := summary.verdicts.total() - summary.analysed:
        lines.append(f"Reused {reused:,} finished result{'s' * (reused != 1)}.")
    return lines


def _cautions(summary: Summary) -> list[str]:
    cautions = [f"{summary.simulated:,} of the specimens are simulated."] * bool(summary.simulated)
    if model := summary.model:
        cautions += [*model.cautions, *["The model was trained on simulated data."] * model.simulated]
    return cautions


def _verdicts(summary: Summary) -> Section:
    counts = [*summary.verdicts.most_common(), *[("failed", summary.failed)] * bool(summary.failed)]
    rows = [(name, count, f"{count / summary.rows:.1%}") for name, count in counts]
    return Section("Verdicts", [Table(pd.DataFrame(rows, columns=["verdict", "specimens", "share"]))])


def _changes(summary: Summary) -> Section:
    blocks: list[str | Table] = []
    if summary.changed:
        moves = [(*move, count) for move, count in summary.transitions.most_common() if move[0] != move[1]]
        listed = _unnamed(summary, pd.DataFrame(summary.changes).drop(columns="expected"), "why")
        blocks += [Table(pd.DataFrame(moves, columns=["before", "after", "specimens"])), Table(listed)]
        blocks += _rest(summary.changes, summary.changed, "changes.csv")
    else:
        blocks.append("No verdict changed.")
    if new := summary.rows - summary.transitions.total():
        blocks.append(f"Specimens with no counterpart in the earlier run: {new:,}.")
    return Section("Changed verdicts", blocks)


def _listing(summary: Summary, title: str, rows: list[tuple[str, str]], column: str, count: int) -> Section:
    table = _unnamed(summary, pd.DataFrame(rows, columns=["path", column]), column)
    return Section(title, [Table(table), *_rest(rows, count, "results.csv")])


def _unnamed(summary: Summary, table: pd.DataFrame, text: str) -> pd.DataFrame:
    """Each specimen by its row in results.csv, since its file may be named after a person."""
    paths = table.pop("path")
    numbers, subjects = zip(*map(summary.places.__getitem__, paths), strict=True)
    table[text] = [_NAMED_CHANNEL.sub("a channel", each) for each in map(shareable, table[text], paths, subjects)]
    table.insert(0, "row", numbers)
    filled = (table.notna() & (table != "")).any()
    return table.loc[:, filled].rename(columns=lambda name: name.replace("_", " "))


def _rest(listed: Sequence[Any], count: int, file: str) -> list[str]:
    return [f"These are the first {len(listed):,}. All {count:,} are in {file}."] * (count > len(listed))


def _accuracy(summary: Summary) -> Section:
    if summary.validation is None:
        return Section("Accuracy", ["No labelled specimen can test the model."])
    lines = str(summary.validation).splitlines()[1 + len(summary.validation.cautions) :]  # the banner has those
    words = [*lines, "A specimen that failed counts as missed."]
    return Section("Accuracy", [*validation_section(summary.validation).blocks, " ".join(words)])


def _run(summary: Summary) -> Section:
    model = summary.model
    facts = {
        "model": f"{model.identity}, of {model.provenance['created']}" if model else "none",
        "analysed on": "; ".join(f"{name}: {count:,}" for name, count in summary.hardware.items()) or "nothing",
        "time analysing": _duration(summary.working_s),
        "time in all": _duration(summary.seconds),
    }
    return provenance_section({"Run": facts, "Settings": summary.settings})


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
