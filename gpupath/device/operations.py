"""The library operations that steps may call, as `device.ops.NAME`, and who provides each."""

from importlib import import_module
from typing import Any, Literal

_FILTERS = {"cpu": "gpupath.device.opencv", "cucim": "gpupath.device.filters", "cupy": "cupyx.scipy.ndimage"}

PROVIDERS: dict[str, dict[str, str]] = {
    "circular_correlation": {**_FILTERS, "cucim": "gpupath.device.fourier", "cupy": "gpupath.device.fourier"},
    "maximum_filter": _FILTERS,
    "minimum_filter": _FILTERS,
    "rgb2lab": {"cpu": "skimage.color", "cucim": "cucim.skimage.color", "cupy": "gpupath.device.colour"},
    "sobel": _FILTERS,
    "take": {**_FILTERS, "cucim": "cupy", "cupy": "cupy"},
}
"""The module of each operation: on the CPU, on a GPU with cuCIM, and on a GPU with CuPy alone, as on Windows."""


class Operations:
    """One column of `PROVIDERS`. A library is imported when its first operation is used."""

    def __init__(self, provider: Literal["cpu", "cucim", "cupy"]) -> None:
        self.provider = provider
        self.widest_px = 1280 if provider == "cpu" else 32768
        """How wide a strip of a large image to work on at once: to stay in a core's cache, or to need few launches."""
        self.stacked = 1 if provider == "cpu" else 4
        """Where the image is narrower than that, how many rows of blocks may be worked on as one."""
        self.batch_px = 2**19 if provider == "cpu" else 2**24
        """How many pixels of small images to work on at once, for the same reasons."""

    def __getattr__(self, name: str) -> Any:
        if name not in PROVIDERS:
            raise AttributeError(f"{name!r} is not on the device's list of operations")
        function = getattr(import_module(PROVIDERS[name][self.provider]), name)
        setattr(self, name, function)
        return function
