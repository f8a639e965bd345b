"""CPU or CUDA. A step asks `device.of(array)` where its input lives, and runs there."""

from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from gpupath.device.base import Array, Device, Labels, on_a_gpu
from gpupath.device.cpu import Cpu
from gpupath.device.cuda import Cuda, open_gpu
from gpupath.errors import DeviceError, Error

__all__ = ["CPU", "Array", "Choice", "Device", "DeviceName", "Labels", "choose", "of", "to_host"]

DeviceName = Literal["auto", "cpu", "cuda"]

CPU = Cpu()


class Choice(NamedTuple):
    """A device, and why it was taken."""

    device: Device
    reason: str


@cache
def _gpu() -> Cuda | str:
    """The GPU if a kernel compiles and runs on it, or else what went wrong. Tried once a process."""
    try:
        return open_gpu()
    except DeviceError as error:
        return str(error)


def choose(name: str = "auto") -> Choice:
    """The device for `auto`, `cpu` or `cuda`. Only `auto` falls back."""
    if name not in get_args(DeviceName):
        raise Error(f"device is {name!r}: it must be 'auto', 'cpu' or 'cuda'.")
    if name == "cpu":
        return Choice(CPU, "asked for")
    gpu = _gpu()
    if not isinstance(gpu, str):
        return Choice(gpu, "asked for" if name == "cuda" else "a test kernel compiled and ran")
    if name == "cuda":
        raise DeviceError(f"The GPU cannot be used: {gpu}. Run `gpupath doctor`, or choose the device 'cpu'.")
    return Choice(CPU, gpu)


def of(array: Any) -> Device:
    """The device that `array` lives on."""
    return choose("cuda").device if on_a_gpu(array) else CPU


def to_host(array: Any) -> np.ndarray:
    """`array` as a NumPy array. From a GPU this copies, and waits."""
    return of(array).download(array)
