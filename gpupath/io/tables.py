"""CSV as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from gpupath.errors import Error
from gpupath.io.files import PathLike, whole


def read_text(path: PathLike) -> str:
    """The text of a UTF-8 file."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8').") from error


def read_table(path: PathLike, required: Collection[str], optional: Collection[str] = ()) -> pd.DataFrame:
    """The table under the first row that names the `required` columns, all as text, indexed by line number.

    Column names come back in lower case with underscores, and cells without surrounding spaces.
    """
    text = read_text(path)
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        for _, cells in rows:
            names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            if set(required) <= set(names):
                body = {line: (row + [""] * len(names))[: len(names)] for line, row in rows if any(row)}
                return pd.DataFrame(list(body.values()), index=list(body), columns=names)
    raise Error(f"{path} has no header row with the columns: {', '.join(required)}.")


def numbers(table: pd.DataFrame, column: str, path: PathLike) -> pd.Series:
    """A column of `read_table` as floats, with a decimal point or a decimal comma."""
    values = pd.to_numeric(table[column].str.replace(",", "."), errors="coerce")
    if values.isna().any():
        line = values.isna().idxmax()
        raise Error(f"{path}, line {line}: {column} is {table[column][line]!r}, which is not a number.")
    return values.astype(float)


def flags(table: pd.DataFrame, column: str, path: PathLike) -> np.ndarray:
    """A column of `read_table` as booleans."""
    values = table[column].str.casefold()
    true, false = values.isin(["true", "yes", "1"]), values.isin(["false", "no", "0"])
    if not (true | false).all():
        line = (true | false).idxmin()
        raise Error(f"{path}, line {line}: {column} is {table[column][line]!r}, and must be 1 or 0 (or yes or no).")
    return true.to_numpy()


def write_table(table: pd.DataFrame, path: PathLike, overwrite: bool = False) -> None:
    """Write a CSV in which text that a spreadsheet would run as a formula stays text, behind an apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell

    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].astype(object).map(inert)
    with whole(path, overwrite) as draft:
        safe.rename(columns=inert).to_csv(draft, index=False, encoding="utf-8")
