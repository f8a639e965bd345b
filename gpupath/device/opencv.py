"""OpenCV behind SciPy's and NumPy's signatures, for 2-D images: the same values, many times sooner."""

from typing import Literal

import cv2
import numpy as np

from gpupath.device import threads

Size = int | tuple[int, int]
Mode = Literal["nearest", "constant"]

_BORDERS = {"nearest": cv2.BORDER_REPLICATE, "constant": cv2.BORDER_CONSTANT}

cv2.setNumThreads(threads.count())


def maximum_filter(input: np.ndarray, size: Size, *, mode: Mode) -> np.ndarray:
    """`scipy.ndimage.maximum_filter`."""
    return cv2.dilate(input, _box(size), borderType=_BORDERS[mode], borderValue=0)


def minimum_filter(input: np.ndarray, size: Size, *, mode: Mode) -> np.ndarray:
    """`scipy.ndimage.minimum_filter`."""
    return cv2.erode(input, _box(size), borderType=_BORDERS[mode], borderValue=0)


def sobel(input: np.ndarray, axis: int, *, output: type[np.int16], mode: Mode) -> np.ndarray:
    """`scipy.ndimage.sobel`, from uint8 or int16."""
    return cv2.Sobel(input, {np.int16: cv2.CV_16S}[output], axis, 1 - axis, borderType=_BORDERS[mode])


def take(a: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`numpy.take` from a table of 256 values, by a uint8 image."""
    return cv2.LUT(indices, a)


def circular_correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`fourier.circular_correlation`, which may overwrite its arguments."""
    for one, other in zip(first, second, strict=True):
        cv2.mulSpectrums(cv2.dft(one, one), cv2.dft(other, other), 0, other, conjB=True)
        cv2.idft(other, one, cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
    return first


def _box(size: Size) -> np.ndarray:
    return np.ones(size if isinstance(size, tuple) else (size, size), np.uint8)
