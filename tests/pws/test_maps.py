"""`disorder` against the method written out plainly, and against answers known from the physics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, ndimage, signal

from gpupath import Error, pws
from gpupath.device import to_host
from gpupath.pws.simulation import optics

NM = optics.WAVELENGTHS_NM


def plainly(ratio, cutoff=0.2, order=2, trend=0, lags=7, subtract_lowest=False):
    if cutoff:
        ratio = signal.filtfilt(*signal.butter(order, cutoff, fs=0.5), ratio, axis=0)
    kept = (NM >= 510) & (NM <= 690)
    k = 2000 * np.pi / NM[kept]
    even = np.linspace(k.min(), k.max(), len(k))
    spectra = interpolate.interp1d(k, ratio[kept], axis=0)(even).reshape(len(k), -1)
    spectra = spectra - np.vander(even - 10, trend + 1) @ np.polyfit(even - 10, spectra, trend)
    correlation = np.array([(spectra[lag:] * spectra[: len(k) - lag]).sum(axis=0) for lag in range(len(k))])
    correlation /= correlation[0]
    logs = np.log(correlation[:lags] - subtract_lowest * correlation.min())
    slope = np.polyfit((even[:lags] - even[0]) ** 2, logs, 1)[0]
    ld = 500 * 1.38**2 / (2 * (2 * np.pi / 0.55) ** 2) * spectra.std(axis=0) / -slope
    return [each.reshape(ratio.shape[1:]) for each in (spectra.std(axis=0), ld, ratio[kept].mean(axis=0))]


def pair(seed=0, shape=(19, 23)):
    """Counts with fringes in every pixel, and their reference."""
    rng = np.random.default_rng(seed)
    phases = 2000 * np.pi / NM[:, None, None] * rng.uniform(2.5, 4, shape) + rng.uniform(0, 7, shape)
    return optics.photograph(rng, (1 + 0.2 * np.cos(phases)).astype("f4"), NM), optics.bare_glass(rng, shape).counts


def disorder(cube, reference, device="cpu", **options):
    return pws.disorder(cube, reference, **{"wavelengths_nm": NM, "dark_counts": 100, **options}, device=device)


@given(st.integers(1, 6), st.sampled_from([0, 0.05, 0.2]), st.integers(0, 2), st.integers(3, 7), st.booleans())
def test_every_setting_follows_the_method(order, cutoff, trend, lags, lowest):
    cube, reference = pair(order)
    options = {"filter_order": order, "cutoff_per_nm": cutoff, "trend_order": trend, "lags": lags}
    found = disorder(cube, reference, subtract_lowest=lowest, **options)
    expected = plainly((cube - 100.0) / (reference - 100.0), cutoff, order, trend, lags, lowest)
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_the_camera_is_corrected_and_the_reference_blurred():
    cube, reference = pair()
    stray = reference // 10 + 100

    def rates(counts, exposure_ms):
        return ((counts - 100.0) + 2e-6 * (counts - 100.0) ** 2) / exposure_ms

    bare = ndimage.gaussian_filter(rates(reference, 40), (0, 1.5, 1.5))
    expected = plainly((rates(cube, 50) - rates(stray, 40)) / (bare - rates(stray, 40)))
    options = {"linearity": (1, 2e-6), "exposure_ms": 50, "reference_exposure_ms": 40, "pixel_um": 0.5}
    np.testing.assert_allclose(disorder(cube, reference, stray=stray, **options), expected, rtol=2e-4)


def test_a_cosine_has_the_sigma_of_its_amplitude():
    k = 2000 * np.pi / NM
    ratio = 1 + 0.1 * np.cos(2 * np.pi * 3 * (k - k[95]) / (k[5] - k[95]))
    maps = disorder(ratio[:, None, None], np.ones((101, 1, 1)), dark_counts=0)
    assert maps.sigma.item() == pytest.approx(0.1 / np.sqrt(2), rel=0.02)


def test_a_pixel_does_not_depend_on_the_crop_the_order_or_the_type():
    cube, reference = pair()
    whole = np.array(disorder(cube, reference))
    np.testing.assert_array_equal(disorder(cube[:, 3:9, 4:], reference[:, 3:9, 4:]), whole[:, 3:9, 4:])
    np.testing.assert_array_equal(disorder(cube[::-1], reference[::-1], wavelengths_nm=NM[::-1]), whole)
    np.testing.assert_array_equal(disorder(cube.astype(">u2"), reference.astype(float)), whole)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("options", [{}, {"subtract_lowest": True, "trend_order": 2, "pixel_um": 0.5, "lags": 11}])
def test_the_gpu_agrees_and_takes_each_cube_once(gpu, dtype, options, monkeypatch):
    monkeypatch.setattr(pws.maps, "_GPU_THREADS", 200)
    cube, reference = (each.astype(dtype) for each in pair())
    found = disorder(cube, reference, "cuda", **options)
    if hasattr(gpu, "traffic"):
        assert gpu.traffic.uploaded < 2.05 * cube.nbytes and gpu.traffic.downloaded < 10
    np.testing.assert_allclose([to_host(each) for each in found], disorder(cube, reference, **options), rtol=1e-4)


def test_an_unlit_pixel_is_undefined_and_spoils_no_other():
    cube, reference = pair()
    reference[40, 2, 3] = 90
    for each in disorder(cube, reference, subtract_lowest=True):
        assert np.argwhere(np.isnan(each)).tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c, r: (np.moveaxis(c, 0, 2), r, {}), r"must be \(wavelength, y, x\)"),
        (lambda c, r: (c, r[:, 1:], {}), "unlike the reference"),
        (lambda c, r: (np.where(np.arange(23) == 4, np.nan, c), r, {}), "1,919 values that are NaN"),
        (lambda c, r: (c, r, {"wavelengths_nm": NM / 1000}), "must cover the band"),
        (lambda c, r: (c, r, {"wavelengths_nm": np.roll(NM, 5)}), "rise, or fall"),
        (lambda c, r: (c, r, {"wavelengths_nm": NM + 5 * (NM > 600)}), "evenly spaced"),
        (lambda c, r: (c, r, {"exposure_ms": 0}), "positive exposure_ms"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    cube, reference, options = change(*pair())
    with pytest.raises(Error, match=message):
        disorder(cube, reference, **options)
