"""The one colour conversion that a GPU without cuCIM needs."""

from gpupath import device
from gpupath.device import Array

_XYZ_FROM_RGB = ((0.412453, 0.357580, 0.180423), (0.212671, 0.715160, 0.072169), (0.019334, 0.119193, 0.950227))
_D65 = (0.95047, 1.0, 1.08883)


def rgb2lab(rgb: Array) -> Array:
    """`skimage.color.rgb2lab`: from sRGB floats (..., 3) in 0 to 1, to CIE L*a*b* under the illuminant D65."""
    xp = device.of(rgb).xp
    linear = xp.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    red, green, blue = (linear[..., channel] for channel in range(3))
    xyz = ((r * red + g * green + b * blue) / white for (r, g, b), white in zip(_XYZ_FROM_RGB, _D65, strict=True))
    x, y, z = (xp.where(share > 0.008856, xp.cbrt(share), 7.787 * share + 16 / 116) for share in xyz)
    return xp.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)
