"""Paint outlines that are nearly ellipsoids into a label image.

A row of `forms` is a 3 x 4 matrix that takes a voxel (z, y, x, 1) into the unit ball, then the 25 coefficients of a
polynomial, cubic and quartic in the direction there, that is added to the ball's radius, and last the limit of that
relief. Where outlines overlap, a voxel goes to the one that it lies deepest in: the depth is written above the id's
bits, and the largest word stays.
"""

import numpy as np

from gpupath.kernels import Launch, kernel

ID_BITS = 22
LARGEST_RELIEF = 0.25
POWERS = [(z, y, degree - z - y) for degree in (3, 4) for z in range(degree + 1) for y in range(degree - z + 1)]
"""Of z, y and x in each term of the polynomial."""


@kernel(items=lambda _, __, words: len(words), launch=lambda forms, *_: Launch((len(forms),), (256,)))
def paint_outlines(start: int, stop: int, forms: np.ndarray, boxes: np.ndarray, words: np.ndarray) -> None:
    """Paint outline i as id i + 1, within its box (first z, y, x; then one past the last), into zeroed `words`."""
    powers = np.ones((3, 5))
    for index in range(len(forms)):
        form, box, limit = forms[index], boxes[index], forms[index, 37]
        for z in range(max(box[0], start), min(box[3], stop)):
            for y in range(box[1], box[4]):
                for x in range(box[2], box[5]):
                    a = form[0] * z + form[1] * y + form[2] * x + form[3]
                    b = form[4] * z + form[5] * y + form[6] * x + form[7]
                    c = form[8] * z + form[9] * y + form[10] * x + form[11]
                    square = a * a + b * b + c * c
                    if square > (1 + limit) * (1 + limit):
                        continue
                    radius, relief = np.sqrt(square), 0.0
                    if radius > 1 - limit:
                        a, b, c = a / radius, b / radius, c / radius
                        for k in range(4):
                            powers[0, k + 1] = powers[0, k] * a
                            powers[1, k + 1] = powers[1, k] * b
                            powers[2, k + 1] = powers[2, k] * c
                        term = 12
                        for degree in range(3, 5):
                            for i in range(degree + 1):
                                for j in range(degree - i + 1):
                                    relief += form[term] * powers[0, i] * powers[1, j] * powers[2, degree - i - j]
                                    term += 1
                    if radius <= 1 + relief:
                        depth = int(400 * (1 + LARGEST_RELIEF - radius))
                        words[z, y, x] = max(words[z, y, x], depth << ID_BITS | index + 1)
