"""The paper's object chain and its seven features in stock library calls, for slide_speed.py to time.

Each takes an RGB slide-map whose glass is 240, and gives a table. They measure fewer features than gpupath does.
"""

import cv2
import numpy as np

PROPERTIES = ("label", "area", "perimeter", "eccentricity", "solidity", "intensity_mean", "intensity_std")
ANGLES = np.arange(4) * np.pi / 4
RIPPLE, EDGE, SMALLEST = 6, 12, 150


def _textures(grey, gabor, labels):
    """Per object, on the host: no library batches co-occurrence tables."""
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

    return _skimage_chain(image, np, ndimage, skimage, np.asarray, {})


def cucim(image):
    """From the host, like gpupath's own run."""
    import cupy
    from cucim import skimage
    from cucim.skimage import filters, measure, morphology, transform  # noqa: F401
    from cupyx.scipy import ndimage

    return _skimage_chain(cupy.asarray(image), cupy, ndimage, skimage, cupy.asnumpy, {"reconstruct_on_cpu": False})


def _skimage_chain(image, xp, ndimage, skimage, to_host, on_device):
    morphology = skimage.morphology
    grey = skimage.transform.rescale(image.mean(axis=2, dtype=np.float32), 0.5, order=3, clip=False)
    flat = morphology.reconstruction(grey - RIPPLE, grey, **on_device)
    flat = morphology.reconstruction(flat + RIPPLE, flat, "erosion", **on_device)
    edges = (skimage.filters.sobel(flat) > EDGE / 2**0.5) | (ndimage.gaussian_laplace(flat, 1) > EDGE / 4)
    disc = morphology.disk(2)
    mask = ndimage.binary_opening(ndimage.binary_fill_holes(ndimage.binary_closing(edges, disc)), disc)
    labels = skimage.measure.label(morphology.remove_small_objects(mask, max_size=SMALLEST))
    gabor = sum(xp.hypot(*skimage.filters.gabor(grey, 0.25, angle, sigma_x=1.7, sigma_y=1.7)) for angle in ANGLES)
    table = skimage.measure.regionprops_table(labels, grey, PROPERTIES)
    return table, _textures(to_host(grey.clip(0, 255).astype(np.uint8)), to_host(gabor), to_host(labels))
