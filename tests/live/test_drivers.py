"""Drivers of other packages, and Ocean's through the real seabreeze on a stand-in for its device."""

import os
import threading
from collections import deque
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gpupath import Error, live, spectra
from gpupath.io.store.recording import read_recording
from gpupath.live.drivers.visa import Visa


class Scanner(live.Driver):
    controls = ("z_um", "exposure_ms")
    reading_names = ("power",)
    shape, dtype = (2, 3), "uint16"
    calls: list = []  # noqa: RUF012

    def __init__(self, gain: int, table: Path | None = None):
        self.gain, self.identity = gain, f"Scanner with {table and table.is_absolute()}"

    def set(self, control, value):
        self.z_um = value

    def read_into(self, frame):
        if self.z_um == 2 and "closed" not in self.calls:
            raise OSError("USB reset")
        frame[...] = self.gain * self.z_um

    def readings(self):
        return {"power": 5}

    def light(self, on):
        self.calls.append(on)

    def close(self):
        self.calls.append("closed")


@pytest.fixture
def plugged(tmp_path, monkeypatch):
    """Installs the driver `scanner`, as a package does, and writes a rig with these keys."""
    (info := tmp_path / "lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[gpupath.drivers]\nScanner = {__name__}:Scanner\nbroken = absent_sdk:A\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Scanner, "calls", [])

    def rig(keys):
        (tmp_path / "rig.toml").write_text(f"[instruments.scope]\nlimits = {{ z_um = [0, 9] }}\n{keys}")
        return tmp_path / "rig.toml"

    return rig


def test_a_driver_is_found_and_made_anew_after_a_fault(session, plugged):
    opened = session(plugged("driver = 'scanner'\ngain = '3'\ntable = 'a.csv'"))
    assert "scope: OSError: USB reset" in opened.acquire().result().error
    recording = read_recording(opened.acquire().result().recording)
    assert recording.frames()[:, 0, 0].tolist() == [0, 3, 6, 9] and recording.readings()["power"].tolist() == [5] * 4
    assert recording.header.instruments == {"scope": "Scanner with True"}
    assert Scanner.calls == [False, True, False, "closed", False, True, False]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("driver = 'scaner'", "Did you mean 'scanner'"),
        ("driver = 'scanner'", "gain lacks a value"),
        ("driver = 'scanner'\ngian = 1", "Did you mean 'gain'"),
        ("driver = 'broken'", "cannot be loaded: ModuleNotFoundError"),
    ],
)
def test_a_mistake_in_its_table_is_named(session, plugged, keys, message):
    with pytest.raises(Error, match=message):
        session(plugged(keys))


class OceanDevice:
    """What seabreeze's `Spectrometer` asks of its backend. It runs freely: two spectra are always begun already."""

    model, serial_number, is_open = "QE-PRO", "QEP01", False
    wavelengths = 800 + np.arange(200) * 0.6 + np.arange(200) ** 2 / 2000

    def __init__(self):
        self.exposure_us, self.begun, self.queued = 1000, deque([1000] * 2), [1000] * 50
        spectrometer = SimpleNamespace(
            get_electric_dark_pixel_indices=list,
            get_wavelengths=lambda: self.wavelengths,
            get_maximum_intensity=lambda: 200_000.0,
            get_integration_time_micros_limits=lambda: (8000, 1_600_000_000),
            set_integration_time_micros=lambda value: setattr(self, "exposure_us", value),
            get_intensities=self.read,
        )
        buffer = SimpleNamespace(clear=self.queued.clear)
        self.f = SimpleNamespace(spectrometer=spectrometer, nonlinearity_coefficients=None, data_buffer=buffer)

    def read(self):
        self.begun.append(self.exposure_us)
        exposure_us = self.queued.pop() if self.queued else self.begun.popleft()
        return exposure_us / 10 * (1 + np.exp(-(((np.arange(200) - 80) / 15) ** 2)))

    def open(self):
        self.is_open = True

    def close(self):
        self.is_open = False


@pytest.fixture
def ocean(monkeypatch, tmp_path):
    module = pytest.importorskip("seabreeze.spectrometers", reason="needs the extra ocean")
    device, backend = OceanDevice(), SimpleNamespace(SeaBreezeDevice=OceanDevice, SeaBreezeError=module.SeaBreezeError)
    monkeypatch.setattr(module, "list_devices", lambda: [device])
    monkeypatch.setattr(vars(module.Spectrometer)["_backend"], "_backend", backend)

    def rig(exposure_ms=20, keys=""):
        scan = f"channels = [{{ channel = 'intensity', exposure_ms = {exposure_ms} }}]\nunit = '1/cm'\nlaser_nm = 785"
        text = f"[scan]\n{scan}\ncalibrate_with = []\npower = false\n[instruments.qe]\ndriver = 'ocean'\n{keys}"
        (tmp_path / "rig.toml").write_text(text)
        return tmp_path / "rig.toml"

    return device, rig


def test_a_raman_model_from_files_runs_on_an_ocean_spectrometer_with_no_stale_spectrum(ocean, tmp_path, rng):
    (device, rig), lines = ocean, ["path,label,subject"]
    shifts = 1e7 / 785 - 1e7 / device.wavelengths
    for number in range(16):
        band = 1 + np.exp(-(((np.arange(200) - (80, 120)[number % 2]) / 15) ** 2)) + rng.normal(0, 0.01, 200)
        np.savetxt(
            tmp_path / f"{number}.csv",
            np.c_[shifts, 1e5 * band],
            delimiter=",",
            header="Raman shift,intensity",
            comments="",
        )
        lines.append(f"{number}.csv,{'ab'[number % 2]},{number}")
    (tmp_path / "study.csv").write_text("\n".join(lines))
    (outcome,) = live.run("spectra", rig(), tmp_path / "run", spectra.train(tmp_path / "study.csv", "cpu"), "cpu", 1)
    site = spectra.read(outcome.recording)
    assert outcome.result.verdict.reasons == ()
    assert (outcome.result.verdict.label, site.unit, site.saturation_counts) == ("a", "1/cm", 200_000)
    np.testing.assert_allclose(site.emission_nm, shifts)
    assert site.intensity.max() == 4000 and not device.is_open


@pytest.mark.parametrize(
    ("keys", "message"), [({"exposure_ms": 1}, "only for 8 to"), ({"keys": "serial = 'X'"}, "plugged in: QEP01")]
)
def test_a_check_says_what_an_ocean_spectrometer_cannot_do(ocean, keys, message):
    (wrong,) = [each for each in live.check("spectra", ocean[1](**keys), device="cpu") if not each.ok]
    assert message in wrong.text


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_serial_instrument_opens_and_answers():
    pytest.importorskip("serial", reason="needs pyserial")
    ours, port = os.openpty()
    replies = {b"*IDN?": b"Maker,meter\n", b"POW?": b"1.5\n"}
    with os.fdopen(ours, "r+b", 0) as line, os.fdopen(port, "rb"):
        answering = threading.Thread(target=lambda: [line.write(replies[line.readline().strip()]) for _ in replies])
        answering.start()
        keys = {"resource": f"ASRL{os.ttyname(port)}::INSTR", "readings": {"power": "POW?"}}
        with closing(Visa.parse(keys | {"attributes": {"baud_rate": 115200}}).open("meter", None)) as meter:
            assert (meter.identity, meter.readings()) == ("Maker,meter", {"power": 1.5})
        answering.join()
