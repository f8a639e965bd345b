"""The library operations that steps may call, as `device.ops.NAME`, and who provides each."""

from importlib import import_module
from typing import Any

_FILTERS = {"cpu": "gpupath.device.opencv", "cuda": "gpupath.device.filters"}
_WIDEST_PX = {"cpu": 1280, "cuda": 32768}

PROVIDERS: dict[str, dict[str, str]] = {
    "maximum_filter": _FILTERS,
    "minimum_filter": _FILTERS,
    "rgb2lab": {"cpu": "skimage.color", "cuda": "cucim.skimage.color"},
    "sobel": _FILTERS,
    "take": {**_FILTERS, "cuda": "cupy"},
}


class Operations:
    """One device's half of `PROVIDERS`. A library is imported when its first operation is used."""

    def __init__(self, device: str) -> None:
        self._device = device
        self.widest_px = _WIDEST_PX[device]
        """How wide a strip of a large image to work on at once: to stay in a core's cache, or to need few launches."""

    def __getattr__(self, name: str) -> Any:
        if name not in PROVIDERS:
            raise AttributeError(f"{name!r} is not on the device's list of operations")
        function = getattr(import_module(PROVIDERS[name][self._device]), name)
        setattr(self, name, function)
        return function
