"""Both kernels on a small fixed input, for comparing a device with the CPU."""

import numpy as np

from gpupath.device import Device
from gpupath.spectra.classify.combinations import Channels, up_to


def self_check(device: Device) -> dict[str, np.ndarray]:
    """The outputs of the PCA and of the greedy choice, on the host."""
    rng = np.random.default_rng(0)
    blocks = [rng.standard_normal((40, 7)) * 0.6 ** np.arange(7) for _ in range(3)]
    channels, combinations = Channels(blocks, (0.65, 0.95), device), up_to(3, 2)
    choices = channels.choose(combinations, rng.integers(0, 2, (3, 40)), pooled=False, remembered=3)
    return {
        "principal components": np.abs(np.hstack(channels.scores(combinations))),
        "components retained": choices.retained,
        "components chosen": choices.chosen,
        "scores": choices.scores,
    }
