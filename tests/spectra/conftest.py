import numpy as np
import pytest

from gpupath import spectra


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """A simulated study of 30 subjects."""
    return spectra.simulate(tmp_path_factory.mktemp("spectra") / "study", subjects=30, fault_share=0.05)


@pytest.fixture(scope="session")
def study(manifest):
    return spectra.read_study(manifest)


@pytest.fixture(scope="session")
def model(study):
    return spectra.train(study, "cpu", max_channels=1)


@pytest.fixture(scope="session")
def bands():
    """Makes a study of plain channels a, b, c, ..., of which only b depends on the class."""

    def make(sizes=(16, 16), channels=3, points=24, effect=2.0, seed=0, sites_each=2):
        rng, axis = np.random.default_rng(seed), np.linspace(400, 630, points)
        classes = np.repeat(np.arange(len(sizes)), sizes)
        weights = rng.normal(size=(len(classes), channels, 4)) * [1, 0.7, 0.5, 0.3]
        weights[:, 1, 1] += effect * classes
        shapes = np.exp(-0.5 * ((axis - np.array([[440], [490], [540], [590]])) / 25) ** 2)
        intensity = 5 + weights @ shapes + rng.normal(0, 0.03, (len(classes), channels, points))
        subjects = [f"s{seed}-{site // sites_each}" for site in range(len(classes))]
        return spectra.Study(intensity, tuple("abcdefgh"[:channels]), axis, np.array(list("PQRS"))[classes], subjects)

    return make


@pytest.fixture(scope="session")
def raman():
    """Makes a one-channel study of narrow peaks on a strong, varying background. Only that at 1210 tells the class."""

    def make(count=60, seed=0, axis=None, shift=0.0, effect=0.6):
        rng, labels = np.random.default_rng(seed), np.arange(count) % 2
        axis = np.arange(800, 1400, 1.2) if axis is None else axis
        peaks = np.exp(-0.5 * ((axis - shift - np.array([[850], [940], [1003], [1120], [1210], [1330]])) / 5) ** 2)
        heights = rng.normal([1, 2, 4, 1.5, 1, 3], 0.1, (count, 6))
        heights[:, 4] += effect * labels
        background = np.polynomial.legendre.legval(
            (axis - 1100) / 300, rng.normal([30, -5, 0], [5, 2, 1], (count, 3)).T
        )
        intensity = heights @ peaks + background + np.random.default_rng(seed).normal(0, 0.02, background.shape)
        names = np.array(["normal", "cancer"])[labels]
        return spectra.Study(intensity[:, None], ("raman",), axis, names, [f"{seed}-{n}" for n in range(count)], "1/cm")

    return make


@pytest.fixture(scope="session")
def raman_model(raman):
    return spectra.train(raman(), "cpu")
