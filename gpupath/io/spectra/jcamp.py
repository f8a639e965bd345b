"""JCAMP-DX: (XY..XY) tables, and (X++(Y..Y)) ones, plain or compressed. McDonald and Wilks, Appl. Spectrosc. 1988."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from gpupath.errors import Error
from gpupath.io.spectra.headers import declared_unit
from gpupath.io.spectra.traces import Contents, Origins, Traces, unnamed
from gpupath.io.tables.numerals import with_points

_MAX_POINTS = 2**22
"""Fewer than in other files, as a few bytes can ask for any number of repeats."""

# In a compressed table, a letter stands for the first digit of a value, of a difference, or of a repeat count.
_VALUE = {letter: str(digit) for digit, letter in enumerate("ihgfedcba@ABCDEFGHI", -9)}
_DIFFERENCE = {letter: str(digit) for digit, letter in enumerate("rqponmlkj%JKLMNOPQR", -9)}
_REPEAT = {letter: str(digit) for digit, letter in enumerate("STUVWXYZs", 1)}
_TOKEN = re.compile(r"[-+]?[\d.]+(?:[eE][-+]\d\d\d?(?![\d.]))?|[^\s,;][\d.]*")


def is_jcamp(text: str) -> bool:
    """Shimadzu's text exports start as JCAMP-DX does, and go on as a plain table."""
    starts = text[:100].lstrip().startswith(("##", "$$"))
    return starts and re.search(r"##\s*(?:JCAMP|XY|NTUPLES|PEAK)", text, re.IGNORECASE) is not None


def read_jcamp(text: str, path: Path) -> Contents:
    """Each block that holds a spectrum."""
    blocks: list[dict[str, str]] = []
    for record in re.sub(r"\$\$.*", "", text).split("##")[1:]:
        label, _, value = record.partition("=")
        label = re.sub(r"[\s_/-]", "", label).upper()
        if label == "TITLE" or not blocks:
            blocks.append({})
        blocks[-1][label] = value.strip()
    blocks = [block for block in blocks if "XYDATA" in block or "XYPOINTS" in block]
    if not blocks:
        raise Error(f"{path} has no ##XYDATA or ##XYPOINTS. Export the spectrum so, or as a text table.")
    if not 0 < sum(abs(int(block["NPOINTS"])) for block in blocks) <= _MAX_POINTS:
        raise Error(f"{path} must declare from 1 to {_MAX_POINTS:,} points.")
    titles = [(block.get("SAMPLEDESCRIPTION") or block.get("TITLE", "")).lower() for block in blocks]
    names = titles if len(set(filter(None, titles))) == len(blocks) > 1 else unnamed(len(blocks))
    parts = [Traces([name], *_spectrum(block, path)) for name, block in zip(names, blocks, strict=True)]
    return Contents(
        Origins("JCAMP-DX", "each block's table", "##XUNITS", "the blocks' titles" * (names is titles)), parts
    )


def _spectrum(block: dict[str, str], path: Path) -> tuple[np.ndarray, np.ndarray, str | None]:
    def stated(label: str, default: str = "nan") -> float:
        return float(block.get(label, default).replace(",", "."))

    count = int(block["NPOINTS"])
    form, _, table = (block.get("XYDATA") or block["XYPOINTS"]).partition("\n")
    if "++" in form:
        commas = any("," in block.get(label, "") for label in ("FIRSTX", "LASTX", "XFACTOR", "YFACTOR", "FIRSTY"))
        y = np.array(_ordinates(table.replace(",", ".") if commas else table, count))
        x = np.linspace(stated("FIRSTX"), stated("LASTX"), len(y))
    else:
        # Where a space follows the comma between x and y, any other comma is a decimal one.
        table = with_points(table.replace(", ", " "), ";") if ", " in table and "." not in table else table
        pairs = np.array(table.replace(",", " ").replace(";", " ").split(), float)
        x, y = pairs[::2] * stated("XFACTOR", "1"), pairs[1::2]
    if not len(x) == len(y) == count or "END" not in block:
        raise Error(f"{path} is damaged or cut short: it declares {count:,} points, and holds {len(y):,}.")
    return x, y[None] * stated("YFACTOR", "1"), declared_unit(block.get("XUNITS", ""))


def _ordinates(table: str, count: int) -> list[float]:
    # `1e-1` is one plain number or two compressed ones, and the count tells which.
    with suppress(ValueError):
        plain = [float(cell) for line in table.split("\n") for cell in line.replace(",", " ").split()[1:]]
        if len(plain) == count:
            return plain
    values: list[float] = []
    step: float | None = None
    for line in table.split("\n"):
        for index, token in enumerate(_TOKEN.findall(line)[1:]):
            letter, digits = token[0], token[1:]
            if letter in _REPEAT:
                for _ in range(min(int(_REPEAT[letter] + digits) - 1, count + 1 - len(values))):
                    values.append(values[-1] + (step or 0))
            elif letter in _DIFFERENCE:
                step = float(_DIFFERENCE[letter] + digits)
                values.append(values[-1] + step)
            else:
                value = math.nan if letter == "?" else float(_VALUE.get(letter, letter) + digits)
                # After a line that ends in a difference, the next repeats its last value as a check.
                if index or step is None:
                    values.append(value)
                elif not math.isclose(value, values[-1], abs_tol=1e-6) and len(values) < count:
                    raise ValueError(f"the check value {value:g} should be {values[-1]:g}")
                step = None
    return values
