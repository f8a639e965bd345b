"""Arrays as callers give them."""

from typing import Any

import numpy as np

from gpupath.device import Array
from gpupath.errors import Error


def as_array(values: Any, name: str) -> Array:
    """An array on either device as it is; and a list, a table or a picture as a NumPy array."""
    if isinstance(values, np.ndarray) or hasattr(values, "__cuda_array_interface__"):
        return values
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise Error(f"{name} is a {type(values).__name__} whose parts do not make one array.") from error
    if array.dtype.kind not in "biuf":
        raise Error(f"{name} is a {type(values).__name__}, and must be an array of numbers.")
    return array
