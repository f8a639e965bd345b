"""Entropy and supervoxels of a simulated stack, beside scikit-image, SimpleITK, cuCIM and cuda-slic."""

from importlib.util import find_spec

import numpy as np
from common import arguments, record, seconds
from skimage.filters import rank

from gpupath import device, volume
from gpupath.volume.segment.entropy import quantised
from gpupath.volume.segment.prepare import prepare
from gpupath.volume.simulation.tissue import simulate_stack

SIZE_UM = 3.0


def best_dice(labels, nuclei):
    """Dice between the true nuclei and the best that can be made of whole supervoxels: those mostly inside one."""
    inside = nuclei.ravel() > 0
    within, sizes = np.bincount(labels.ravel(), inside), np.bincount(labels.ravel())
    chosen = 2 * within > sizes
    return 2 * within[chosen].sum() / (sizes[chosen].sum() + inside.sum())


def itk_slic(image, spacing_um, proximity):
    import SimpleITK as sitk

    steps = [round(SIZE_UM / step) for step in spacing_um[::-1]]
    labels = sitk.SLIC(sitk.GetImageFromArray(image), steps, proximity, 10, enforceConnectivity=True)
    return sitk.GetArrayFromImage(labels).astype(np.int32)


def entropy(image, on):
    resident = on.upload(image)
    own = seconds(lambda: volume.local_entropy(resident), on=on)
    levels, footprint = quantised(prepare(image))[0] >> 5, np.ones((3, 3, 3), bool)
    if on.name == "cpu":
        peer = seconds(lambda: rank.entropy(levels, footprint), repeats=1, warm=False)
        record("entropy against scikit-image", peer / own, "x", at_least=50, note=f"{own:.3f} s, {peer:.1f} s")
        return
    from cucim.skimage.filters import rank as cucim_rank

    levels, footprint = on.upload(levels), on.upload(footprint)
    peer = seconds(lambda: cucim_rank.entropy(levels, footprint), on=on)
    record("entropy against cuCIM", peer / own, "x", at_least=5, note=f"{own:.4f} s, {peer:.4f} s")


def ours(image, spacing_um):
    return volume.supervoxels(image, spacing_um=spacing_um, size_um=SIZE_UM, max_iterations=10, tolerance=0)


def supervoxels_on_gpu(image, spacing_um, on):
    resident = on.upload(image)
    alone = seconds(lambda: ours(resident, spacing_um), on=on)
    record("supervoxels, 10 iterations, connected, on the device", 1000 * alone, "ms", note="with the entropy")
    if not find_spec("cuda_slic"):
        print("# cuda-slic is not installed, so that peer is left out")
        return
    import cuda_slic

    # The peer takes and gives only host arrays, and makes its labels connected on the CPU.
    options = {"max_iter": 10, "spacing": spacing_um, "multichannel": False, "compactness": 20.0}
    count = int(ours(resident, spacing_um).max())
    own = seconds(lambda: on.download(ours(on.upload(image), spacing_um)), on=on)
    for connected, what, target in ((True, "cuda-slic", 10), (False, "cuda-slic with labels left in pieces", None)):
        peer = seconds(lambda both=connected: cuda_slic.slic(image, count, enforce_connectivity=both, **options), 2)
        record(f"  host to host, against {what}", peer / own, "x", at_least=target, note=f"{own:.4f} s, {peer:.3f} s")


def supervoxels_on_cpu(image, nuclei, spacing_um):
    import SimpleITK as sitk

    # The peer gets its best spatial weight, and then also the smoothing that gpupath does itself.
    crop = np.s_[:24, :160, :160]
    small = image[crop].astype(np.float32)
    smoothed = sitk.GetArrayFromImage(sitk.SmoothingRecursiveGaussian(sitk.GetImageFromArray(small), (0.8, 0.8, 0.1)))
    dice = {weight: best_dice(itk_slic(small, spacing_um, weight), nuclei[crop]) for weight in (10, 20, 40)}
    helped = max(best_dice(itk_slic(smoothed, spacing_um, weight), nuclei[crop]) for weight in (5, 10, 20))
    record(
        "supervoxels: best Dice with the true nuclei",
        best_dice(ours(image[crop], spacing_um), nuclei[crop]),
        at_least=round(max(dice.values()), 3),
        note=f"the target is SimpleITK's; on a smoothed copy it reaches {helped:.3f}",
    )
    own = seconds(lambda: ours(image, spacing_um), repeats=3)
    peer = seconds(lambda: itk_slic(image.astype(np.float32), spacing_um, max(dice, key=dice.get)), 1, warm=False)
    note = f"{own:.3f} s with the entropy, {peer:.1f} s"
    record("supervoxels, 10 iterations, connected, against SimpleITK", peer / own, "x", at_least=10, note=note)


def main():
    options = arguments(__doc__)
    on = device.choose(options.device).device
    image, nuclei, spacing_um = simulate_stack(options.seed, shape=(24, 160, 160) if options.quick else (80, 512, 512))
    entropy(image, on)
    if on is device.CPU:
        supervoxels_on_cpu(image, nuclei, spacing_um)
    else:
        supervoxels_on_gpu(image, spacing_um, on)


if __name__ == "__main__":
    main()
