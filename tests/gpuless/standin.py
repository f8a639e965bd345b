"""A stand-in device: the real `Cuda` class over a small imitation of CuPy, with the real kernels run on the host.

Like CuPy's, its arrays refuse to mix with host arrays or to become one unasked. It counts what crosses the bus.
An upload on a stream of its own happens only once it is waited for.
"""

import threading
from contextlib import nullcontext
from dataclasses import dataclass
from types import BuiltinMethodType, SimpleNamespace

import numpy as np
from skimage import filters, morphology

from gpuless import host
from gpupath.device.cuda import Cuda
from gpupath.device.operations import Operations


@dataclass
class Traffic:
    uploaded: int = 0
    downloaded: int = 0
    waits: int = 0
    launches: int = 0
    """Of our own kernels."""
    library_calls: int = 0
    """That start a kernel or a copy: views and bare allocations are not counted."""


traffic = Traffic()

# CuPy waits for the device inside these: to learn the output's size, or because Thrust does.
WAITING = {"argsort", "argwhere", "bincount", "flatnonzero", "nonzero", "sort", "unique"}
UFUNC_KEYWORDS = {"casting", "dtype", "out"}
NUMPY_ONLY_KEYWORDS = {"initial", "like", "subok", "where"}


def unwrap(value, strict=True):
    if isinstance(value, DeviceArray):
        return value._host
    if isinstance(value, tuple | list):
        return type(value)(unwrap(item, strict) for item in value)
    if isinstance(value, slice):
        return slice(*(int(v) if isinstance(v, DeviceArray) else v for v in (value.start, value.stop, value.step)))
    if strict and isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    return value


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    if isinstance(value, tuple | list):
        return tuple(wrap(item) for item in value)
    return value


def on_device(function, waits=False):
    def call(*args, **kwargs):
        is_ufunc = isinstance(function, np.ufunc)
        if refused := kwargs.keys() - UFUNC_KEYWORDS if is_ufunc else kwargs.keys() & NUMPY_ONLY_KEYWORDS:
            raise TypeError(f"CuPy does not take {refused}")
        if is_ufunc and any(isinstance(arg, tuple | list) for arg in args):
            raise TypeError("CuPy's ufuncs do not take lists")
        with np.errstate(all="ignore"):
            result = function(*unwrap(args), **{key: unwrap(value) for key, value in kwargs.items()})
        source = getattr(function, "__self__", None) if isinstance(function, BuiltinMethodType) else None
        source = source if isinstance(source, np.ndarray) else unwrap(args[0]) if args else None
        is_view = not is_ufunc and isinstance(source, np.ndarray) and np.may_share_memory(result, source)
        traffic.library_calls += not is_view
        traffic.waits += waits
        return wrap(result)

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, array):
        self._host = array

    __cuda_array_interface__ = None
    device = nullcontext()

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data, device_id=0)

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion of a device array to a NumPy array")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return on_device(ufunc)(*args, **kwargs) if method == "__call__" else NotImplemented

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._host, name)
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        return on_device(value, name in WAITING) if callable(value) else value if name == "shape" else wrap(value)

    def __getitem__(self, key):
        key = self._key(key)
        traffic.library_calls += any(isinstance(part, np.ndarray | list) for part in key)
        return wrap(self._host[key])

    def __setitem__(self, key, value):
        if isinstance(value, tuple | list):
            raise TypeError("CuPy fills only from a scalar or a device array")
        traffic.library_calls += 1
        self._host[self._key(key)] = unwrap(value)

    @staticmethod
    def _key(key):
        key = unwrap(key, strict=False)
        parts = key if isinstance(key, tuple) else (key,)
        traffic.waits += any(getattr(part, "dtype", None) == np.bool_ for part in parts)
        return parts

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def get(self, out=None):
        traffic.downloaded += self._host.nbytes
        traffic.waits += 1
        out = np.empty(self.shape, self.dtype) if out is None else out
        out[...] = self._host
        return out

    def set(self, source, stream=None):
        if source.dtype != self.dtype or source.shape != self.shape or not self.flags.c_contiguous:
            raise TypeError("set needs a contiguous target of the source's shape and type")
        traffic.uploaded += source.nbytes
        if stream:
            stream.copies.append((self._host, source))
        else:
            self._host[...] = source


class Namespace:
    """A module's functions, for device arrays."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        value = getattr(self._module, name)
        if name in ("linalg", "fft", "lib", "stride_tricks"):
            return Namespace(value)
        if isinstance(value, np.ufunc):
            call = on_device(value)
            call.at = on_device(value.at)
            return call
        return on_device(value, name in WAITING) if callable(value) and not isinstance(value, type) else value


class Stream(nullcontext):
    def __init__(self, non_blocking=False):
        super().__init__()
        self.copies, self._lock = [], threading.Lock()

    def record(self):
        return self

    def synchronize(self):
        traffic.waits += 1
        with self._lock:
            while self.copies:
                target, source = self.copies.pop(0)
                target[...] = source


class Cupy(Namespace):
    RawModule, ndarray = host.RawModule, DeviceArray
    cuda = SimpleNamespace(Stream=Stream, get_current_stream=Stream, alloc_pinned_memory=bytearray)
    cuda.Device, cuda.get_allocator = nullcontext, lambda: None
    cuda.runtime = SimpleNamespace(getDeviceCount=lambda: 1, getDevice=lambda: 0)

    def asarray(self, array, dtype=None, order=None, blocking=False):
        if isinstance(array, DeviceArray):
            return DeviceArray(np.asarray(array._host, dtype, order))
        copy = np.array(array, dtype, order=order)
        traffic.uploaded += copy.nbytes
        traffic.waits += blocking
        return DeviceArray(copy)

    def asnumpy(self, array):
        return array.get() if isinstance(array, DeviceArray) else np.asarray(array)

    def empty(self, shape, dtype=float):
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = 0xA5  # so that an element that no thread wrote shows
        return DeviceArray(array)

    def empty_like(self, array, dtype=None):
        return self.empty(array.shape, dtype or array.dtype)


def by_shape(operation):
    """cuCIM takes the shape of a rectangle in the place of a footprint."""
    return lambda image, footprint, *, mode: operation(image, np.ones(footprint, bool), mode=mode)


# cuCIM mirrors scikit-image. tests/device/test_filters.py holds the calls against cuCIM's own code.
CUCIM = {
    "cucim.skimage.filters": filters,
    "cucim.skimage.morphology": SimpleNamespace(
        erosion=by_shape(morphology.erosion), dilation=by_shape(morphology.dilation)
    ),
}


class StandIn(Cuda):
    def __init__(self):
        super().__init__(Cupy(np), Namespace(Operations("cpu")))
        real = Operations("cucim")
        for name in ("maximum_filter", "minimum_filter", "sobel", "widest_px", "stacked", "provider"):  # need no CuPy
            setattr(self.ops, name, getattr(real, name))
        self.ops.circular_correlation, self.ops.batch_px = real.circular_correlation, real.batch_px

    def library(self, name):
        return Namespace(CUCIM[name]) if name in CUCIM else super().library(name)

    @property
    def traffic(self):
        return traffic

    def _run(self, kernel, args, values):
        if any(isinstance(value, np.ndarray) for value in values):
            raise TypeError(f"{kernel.name} was given a host array")
        self._function(kernel, values[0].dtype).check_types(values)
        traffic.launches += 1
        super()._run(kernel, args, values)

    def describe(self):
        return "stand-in device"

    def free_bytes(self):
        return 2**34
