"""The paper's object chain and its seven features in stock library calls, for slide_speed.py to time.

Each takes an RGB slide-map whose glass is 240, and gives a table. They measure fewer features than gpupath does.
"""

import cv2
import numpy as np

PROPERTIES = ("label", "area", "perimeter", "eccentricity", "solidity", "intensity_mean", "intensity_std")
ANGLES = np.arange(4) * np.pi / 4
RIPPLE, EDGE, SMALLEST = 6, 12, 150


def _textures(grey, gabor, labels):
    """Kurtosis, energy, entropy and Gabor variance, an object at a time, as scikit-image does them."""
    from scipy import ndimage
    from skimage.feature import graycomatrix, graycoprops

    rows = []
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        inside = labels[box] == number
        values = grey[box][inside].astype(float)
        levels = np.where(inside, grey[box] // 8 + 1, 0).astype(np.uint8)
        table = graycomatrix(levels, [1], [0, np.pi / 2], 33, symmetric=True)[1:, 1:]
        kurtosis = ((values - values.mean()) ** 4).mean() / values.var() ** 2
        texture = [graycoprops(table, name).mean() for name in ("energy", "entropy")]
        rows.append([kurtosis, *texture, gabor[box][inside].var()])
    return np.array(rows)


def _batched_textures(grey, gabor, labels, xp):
    """The same for all objects at once, by counting, so that nothing leaves a GPU."""
    count, inside = int(labels.max()), labels > 0
    owner = labels[inside] - 1
    areas = xp.bincount(owner)

    def moment(image, power):
        values = image[inside].astype(float)
        return xp.bincount(owner, (values - (xp.bincount(owner, values) / areas)[owner]) ** power) / areas

    levels, textures = (grey // 8).astype(np.int32), 0
    for first, second in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        paired = inside[first] & (labels[first] == labels[second])
        cells = ((labels[first][paired] - 1) * 32 + levels[first][paired]) * 32 + levels[second][paired]
        table = xp.bincount(cells, minlength=count * 1024).reshape(count, 32, 32)
        shares = (table + table.transpose(0, 2, 1)) / (2 * table.sum(axis=(1, 2), keepdims=True))
        entropy = -(shares * xp.log(xp.maximum(shares, 1e-30))).sum(axis=(1, 2))
        textures = textures + xp.stack([xp.sqrt((shares**2).sum(axis=(1, 2))), entropy], axis=1) / 2
    return xp.column_stack([moment(grey, 4) / moment(grey, 2) ** 2, textures, moment(gabor, 2)])


def opencv_and_simpleitk(image):
    import SimpleITK
    from skimage.measure import regionprops_table

    half = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_CUBIC)
    grey = cv2.transform(half, np.full((1, 3), 1 / 3))
    flat = SimpleITK.HMinima(SimpleITK.HMaxima(SimpleITK.GetImageFromArray(grey), RIPPLE), RIPPLE)
    flat = SimpleITK.GetArrayFromImage(flat)
    slope = cv2.magnitude(cv2.Sobel(flat, cv2.CV_32F, 1, 0), cv2.Sobel(flat, cv2.CV_32F, 0, 1))
    edges = (slope > 4 * EDGE) | (cv2.Laplacian(flat, cv2.CV_32F, ksize=5) > 8 * EDGE)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    mask = np.pad(cv2.morphologyEx(edges.view(np.uint8), cv2.MORPH_CLOSE, disc), 1)
    cv2.floodFill(mask, None, (0, 0), 2)
    mask = cv2.morphologyEx((mask[1:-1, 1:-1] != 2).view(np.uint8), cv2.MORPH_OPEN, disc)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    kept = (stats[:, cv2.CC_STAT_AREA] >= SMALLEST) & (np.arange(len(stats)) > 0)
    labels = (kept.cumsum(dtype=np.int32) * kept)[labels]
    gabor = np.zeros(grey.shape, np.float32)
    for angle in ANGLES:
        pair = (cv2.getGaborKernel((7, 7), 1.7, angle, 4, 1, phase, cv2.CV_32F) for phase in (0, np.pi / 2))
        gabor += cv2.magnitude(*(cv2.filter2D(grey, cv2.CV_32F, kernel) for kernel in pair))
    return regionprops_table(labels, grey, PROPERTIES), _textures(grey, gabor, labels)


def scikit_image(image):
    import skimage
    from scipy import ndimage

    grey, gabor, labels = _skimage_chain(image, np, ndimage, skimage, {})
    return skimage.measure.regionprops_table(labels, grey, PROPERTIES), _textures(grey, gabor, labels)


def cucim(image):
    """From the host, like gpupath's own run, and with no loop over objects.

    So it is spared solidity and perimeter, for which cuCIM would take objects one at a time.
    """
    import cupy
    from cucim import skimage
    from cucim.skimage import filters, measure, morphology, transform  # noqa: F401
    from cupyx.scipy import ndimage

    grey, gabor, labels = _skimage_chain(cupy.asarray(image), cupy, ndimage, skimage, {"reconstruct_on_cpu": False})
    batched = [name for name in PROPERTIES if name not in ("solidity", "perimeter")]
    return measure.regionprops_table(labels, grey, batched), _batched_textures(grey, gabor, labels, cupy).get()


def _skimage_chain(image, xp, ndimage, skimage, on_device):
    morphology = skimage.morphology
    grey = skimage.transform.rescale(image.mean(axis=2, dtype=np.float32), 0.5, order=3, clip=False)
    flat = morphology.reconstruction(grey - RIPPLE, grey, **on_device)
    flat = morphology.reconstruction(flat + RIPPLE, flat, "erosion", **on_device)
    edges = (skimage.filters.sobel(flat) > EDGE / 2**0.5) | (ndimage.gaussian_laplace(flat, 1) > EDGE / 4)
    disc = morphology.disk(2)
    mask = ndimage.binary_opening(ndimage.binary_fill_holes(ndimage.binary_closing(edges, disc)), disc)
    labels = skimage.measure.label(morphology.remove_small_objects(mask, max_size=SMALLEST))
    gabor = sum(xp.hypot(*skimage.filters.gabor(grey, 0.25, angle, sigma_x=1.7, sigma_y=1.7)) for angle in ANGLES)
    return grey.clip(0, 255).astype(np.uint8), gabor, labels
