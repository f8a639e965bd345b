"""How a site was acquired, where its file does not say."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from gpupath.options import NUMBERS, Options


def named_numbers(text: str | None) -> dict[str, float]:
    """`R0=0.25; R1=1,1` as a dictionary. The numbers are positive."""
    entry = r"[\s,;]*([^=]+?)\s*=\s*(\d+(?:[.,]\d+)?)(?![\d.])"
    found = {name: float(number.replace(",", ".")) for name, number in re.findall(entry, text or "")}
    if re.sub(entry, "", text or "").strip(" ,;") or not all(found.values()):
        raise ValueError("it must be names with positive numbers, such as 'A=0.25; B=1.1'")
    return found


def _as_named_numbers(value: Any) -> Any:
    text = "; ".join(f"{name}={number:f}" for name, number in value.items()) if isinstance(value, Mapping) else value
    if isinstance(text, str):
        named_numbers(text)
    return text


NamedNumbers = Annotated[str, BeforeValidator(_as_named_numbers)]


class Facts(Options):
    """How a site was acquired. What is given here replaces what its file says."""

    rows: Literal["emission", "excitation", "spectra"] | None = None
    """What a table has down its first column, where the file does not say; `spectra` if each row is one."""
    spectrum_number: int | None = Field(None, ge=1)
    """Which spectrum to take from a table of many, a map or a time series, counted from 1."""
    unit: str | None = None
    """The unit of the axis, where it is not nm and the file does not say."""
    separations_mm: NamedNumbers | None = None
    """The reflectance channels with their source-detector separations, such as 'R0=0.25; R1=1.1'."""
    blank: Path | None = None
    """A measurement of water, or of darkness, to subtract."""
    standards: Path | None = None
    """A folder of measurements named blank, microspheres, rhodamine and response, in any format. Each is optional."""
    exposure_s: Annotated[tuple[float, ...], NUMBERS] | None = None
    """The exposure of each channel, for raw counts in a file that does not give it."""
    power_mw: Annotated[tuple[float, ...], NUMBERS] | None = None
    """The photodiode's reading for each channel, likewise."""
    saturation_counts: float | None = Field(None, gt=0)
    """The highest count that the detector gives."""
