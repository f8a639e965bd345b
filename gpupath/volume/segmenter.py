"""A lab's own function for finding nuclei, which travels to workers and into records by its name alone."""

import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import WrapValidator

from gpupath.errors import Error

Segmenter = Callable[[np.ndarray, tuple[float, ...]], Any]
"""Takes a NumPy image, (z, y, x) or for a single plane (y, x), and its spacing in microns, and gives a label image.

A colour image has a last axis of 3, which its spacing and its labels lack.
"""


class _Named(str):
    """`module:name`, which within this process keeps the function that it was made from."""

    function: Segmenter

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self[:],)


def _named(value: Any, _: Any) -> str:
    if callable(value):
        owner = value if hasattr(value, "__qualname__") else getattr(value, "func", type(value))
        name = _Named(f"{owner.__module__}:{owner.__qualname__}")
        name.function = value
        return name
    if not (isinstance(value, _Named) or (isinstance(value, str) and re.fullmatch(r"[\w.]+:[\w.<>]+", value))):
        raise ValueError("It must be a function, or module:name")
    return value


NAMED = WrapValidator(_named)
"""Lets an option take a function, and hold it as the text `module:name`."""


def run_segmenter(name: str, image: np.ndarray, spacing_um: tuple[float, ...]) -> Any:
    """What the named function makes of a stack (z, y, x). It gets a copy, and a single plane without its z."""
    function = name.function if isinstance(name, _Named) else _imported(name)
    plane = len(image) == 1
    try:
        return function(np.array(image[0] if plane else image), spacing_um[plane:])
    except Exception as error:
        raise Error(f"The segmenter {name} failed: {type(error).__name__}: {error}") from error


def _imported(name: str) -> Segmenter:
    """A module may also lie in the current folder, which a command does not search by itself."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise Error(
            f"The segmenter {name} cannot be imported: {error}. It must be a function at the top level of a module "
            "that is installed or lies in the current folder, on every worker too."
        ) from error
