"""Calibration and quality flags, through `analyze`."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from gpupath import Error, spectra
from gpupath.spectra import Measurement
from gpupath.spectra.simulation import probe
from gpupath.spectra.simulation.probe import EMISSION_NM, Visit


@pytest.fixture
def site():
    return Visit(1).site("CN").measurement


def analyze(site, model=None, **options):
    return spectra.analyze(site, model, "cpu", **options)


def reasons(site, **options):
    return "; ".join(analyze(site, **options).verdict.reasons)


def with_standard(site, name, **changes):
    return replace(site, standards={**site.standards, name: replace(site.standards[name], **changes)})


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def at(nm):
    return int(np.searchsorted(EMISSION_NM, nm))


def test_each_step_on_numbers_worked_out_on_paper():
    def flat(channels, counts, **facts):
        return Measurement(channels, [500, 510], np.tile(np.array(counts)[:, None], 2), **facts)

    standards = {
        "blank": flat((350, "R"), [10, 20], exposure_s=[2, 4]),
        "microspheres": flat(("R",), [220], exposure_s=[4], power_mw=[2]),
        "response": flat(("lamp",), [0.25]),
    }
    result = analyze(flat((350, "R"), [110, 70], exposure_s=[2, 4], power_mw=[5, 1], standards=standards))
    assert result.arrays["intensity"][:, 0].tolist() == [100 / 2 / 5 / 0.25, 50 / (200 / 2)]
    assert result.facts["calibration"] == ["blank", "exposure", "power", "response", "microspheres"]
    assert result.facts["standard_ages_h"] == {"blank": None, "microspheres": None}


def test_raw_counts_become_the_true_spectra():
    sites = [Visit(seed).site("HGSIL") for seed in range(20)]
    found = np.array([analyze(site.measurement).arrays["intensity"] for site in sites])
    truth = np.array([site.truth for site in sites])
    errors = (found - truth) / np.nanmax(truth, axis=2, keepdims=True)
    assert np.nanstd(errors) < 0.01
    assert np.nanmax(np.abs(errors.mean(axis=0))) < 0.015


def test_simulated_tissue_has_its_haemoglobin_dips():
    reflectance = Visit().site().truth[probe.CHANNELS.index("R1")]
    dips = EMISSION_NM[1:-1][(reflectance[1:-1] < reflectance[:-2]) & (reflectance[1:-1] < reflectance[2:])]
    np.testing.assert_allclose(dips[dips > 400], [420, 542, 577], atol=3)


def test_scatter_is_masked_in_fluorescence_only():
    axis = np.arange(300.0, 800)
    masked = np.isnan(analyze(Measurement((350, "plain"), axis, [axis, axis])).arrays["intensity"])
    assert axis[masked[0]].tolist() == [*range(300, 365), *range(390, 406), *range(686, 715)]
    assert not masked[1].any()
    assert not np.isnan(analyze(Measurement((350,), axis, [axis], "1/cm")).arrays["intensity"]).any()


def test_scatter_zones_as_nan_or_as_zero_are_masked_alike(site):
    spectrum = analyze(site).arrays["unmasked"]
    zone = site.excitation_nm[:, None] + 32 > EMISSION_NM
    as_nan, as_zero = (
        analyze(Measurement(site.channels, EMISSION_NM, np.where(zone, fill, spectrum))).arrays["intensity"]
        for fill in (np.nan, 0)
    )
    np.testing.assert_array_equal(as_zero, as_nan)


def test_zeros_of_clipped_noise_or_of_rounding_are_not_a_mask(rng):
    axis = np.arange(360.0, 720)
    band = np.exp(-(((axis - 500) / 15) ** 2))
    for spectrum in (rng.normal(size=360).clip(0), band.round(2), band.astype(np.float32)):
        assert not np.isnan(analyze(Measurement((350,), axis, [spectrum])).arrays["unmasked"]).any()


def test_a_zero_in_the_white_reference_is_masked_and_bridged(site, model):
    broken = with_standard(
        site, "microspheres", intensity=changed(site.standards["microspheres"].intensity, (0, 50), 0)
    )
    result, clean = analyze(broken, model), analyze(site, model)
    assert np.argwhere(np.isnan(result.arrays["intensity"]) != np.isnan(clean.arrays["intensity"])).tolist() == [
        [16, 50]
    ]
    assert result.verdict.label == clean.verdict.label == "CN"


def test_a_blank_at_another_exposure_or_without_a_channel_is_refused(site):
    with pytest.raises(Error, match=r"blank was exposed for 1 s in channel 340"):
        analyze(with_standard(site, "blank", exposure_s=changed(site.exposure_s, 1, 1.0)))
    with pytest.raises(Error, match=r"blank standard lacks the channel\(s\) 330"):
        analyze(with_standard(site, "blank", channels=(320, *site.channels[1:])))


@pytest.mark.parametrize("name", ["blank", "microspheres", "rhodamine"])
@pytest.mark.parametrize("hours", [-2.1, 2.1])
def test_a_stale_standard_withholds_the_class(site, model, name, hours):
    stale = with_standard(site, name, taken=site.taken + timedelta(hours=hours))
    assert analyze(stale, model).verdict.label == "indeterminate"
    assert f"stale standard: {name} taken 2.1 h" in reasons(stale)
    assert not reasons(stale, standards_hours=2.2)


def test_the_lamp_response_does_not_expire(site):
    assert not reasons(with_standard(site, "response", taken=site.taken - timedelta(days=400)))


@pytest.mark.parametrize("name", ["blank", "microspheres", "rhodamine", "response"])
def test_a_standard_that_the_model_had_and_the_site_lacks_withholds_the_class(site, model, name):
    lacking = replace(site, standards={key: value for key, value in site.standards.items() if key != name})
    assert f"missing standard: no {name}" in str(analyze(lacking, model).verdict)


def test_the_rhodamine_control_catches_a_wrong_axis_and_a_wrong_power(site):
    control = site.standards["rhodamine"]
    assert "failed control" in reasons(
        with_standard(site, "rhodamine", intensity=np.roll(control.intensity, -24, axis=1))
    )
    wrong_power = with_standard(site, "rhodamine", power_mw=changed(control.power_mw, 3, 9))
    assert reasons(wrong_power) == "failed control: the rhodamine is off in channel 360"
    assert "no power reading: channel 350" in reasons(replace(site, power_mw=changed(site.power_mw, 2, 0)))


@pytest.mark.parametrize("fault", ["slip", "saturation", "spike", None])
def test_injected_faults_are_flagged_and_good_sites_are_not(fault):
    found = [reasons(Visit(seed).site("LGSIL", fault).measurement) for seed in range(40)]
    assert sum(fault in own if fault else not own for own in found) >= (35 if fault == "spike" else 40)


def test_flags_name_the_place(site):
    counts, blank = site.intensity, site.standards["blank"].intensity
    spiked = replace(site, intensity=changed(counts, (5, at(550)), 30_000))
    assert reasons(spiked) == "spike: channel 380 at 550 nm"
    assert not reasons(spiked, quality_checks=False)
    assert reasons(replace(site, intensity=changed(counts, 17, blank[17] + 1))) == "low signal: channel R1"
    lifted = changed(counts, slice(4, None), (blank + (counts - blank) / 2)[4:])
    assert reasons(replace(site, intensity=lifted, repeat=None)).endswith("at channel 370")


def test_a_model_sees_a_slip_in_spectra_that_come_calibrated(site, model):
    spectrum = analyze(site).arrays["unmasked"]
    spectrum[6:16] /= 2
    verdict = analyze(spectrum, model, channels=site.channels, emission_nm=EMISSION_NM).verdict
    assert verdict.reasons[0].startswith("probe slip")
    assert verdict.reasons[0].endswith("at channel 390")


def test_saturated_scatter_is_harmless(site):
    assert not reasons(replace(site, intensity=changed(site.intensity, (15, at(490)), probe.SATURATION_COUNTS)))


def test_exports_are_flagged_for_a_flat_top_a_spike_or_nothing_but_not_for_a_narrow_band(rng):
    axis = np.arange(500.0, 700)
    smooth = np.exp(-(((axis - 600) / 40) ** 2)) + rng.normal(0, 0.003, 200)

    def flags(spectrum):
        return reasons(Measurement(("probe",), axis, [spectrum]))

    assert flags(smooth.clip(max=0.9)) == "saturation: channel probe"
    assert flags(changed(smooth, 30, 1)) == "spike: channel probe at 530 nm"
    assert flags(np.zeros(200)) == flags(np.ones(200)) == "low signal: channel probe"
    assert flags(np.full(200, np.nan)).startswith("low signal")
    assert not flags(smooth + 2 * np.exp(-0.5 * ((axis - 530) / 1.2) ** 2))
    assert not flags(smooth.round(2))


def test_one_zero_at_the_start_of_a_spectrum_is_a_measurement():
    axis = np.arange(450.0, 650, 5)
    counts = np.round(1000 * np.exp(-(((axis - 560) / 60) ** 2)))
    for zeros, masked in [(1, 0), (3, 3)]:
        site = Measurement((350,), axis, [np.where(np.arange(40) < zeros, 0, counts)])
        assert np.isnan(analyze(site).arrays["unmasked"]).sum() == masked
