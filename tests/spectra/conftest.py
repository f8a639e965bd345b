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
