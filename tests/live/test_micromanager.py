"""On the demo devices of Micro-Manager's makers."""

import os
from pathlib import Path

import numpy as np
import pytest

from gpupath import Error
from gpupath.io.store.recording import read_recording
from gpupath.live.drivers.micromanager import MicroManager

os.environ.setdefault("PYMM_LOG_FILE", "0")
pytest.importorskip("pymmcore_plus", reason="needs the extra micromanager")
adapters = pytest.importorskip("mm_test_adapters", reason="needs Micro-Manager's demo devices (mm-test-adapters)")

FOLDER = Path(adapters.device_adapter_path())
KEYS = {"configuration": str(FOLDER / "MMConfig_demo.cfg"), "adapters": str(FOLDER)}


def rig(tmp_path, high_um):
    lines = ["[scan]", "exposures_ms = [1, 1, 2, 2]", "[instruments.scope]", "driver = 'micromanager'"]
    lines += [f"{key} = '{value}'" for key, value in KEYS.items()]
    lines += [f"limits = {{ z_um = [0, {high_um}] }}", "properties = [['Camera', 'Binning', 4]]"]
    (tmp_path / "rig.toml").write_text("\n".join(lines))
    return tmp_path / "rig.toml"


def test_a_z_sweep(session, tmp_path):
    opened = session(rig(tmp_path, 10))
    outcome = opened.acquire().result()
    recording = read_recording(outcome.recording)
    assert recording.complete and recording.header.shape == (4, 128, 128) and recording.header.simulated
    assert outcome.result.objects.total.tolist() == recording.frames().sum(axis=(1, 2)).tolist()
    core = opened.source._instruments["scope"]._core
    assert (core.getPosition(), core.getExposure(), core.getShutterOpen()) == (3, 2, False)


def test_limits_hold(session, tmp_path):
    with pytest.raises(Error, match="z_um = 3, outside its limits"):
        session(rig(tmp_path, 2))


def test_xy_channels_colour_and_a_manual_shutter(tmp_path):
    properties = [("Camera", "PixelType", "32bitRGB"), ("Core", "AutoShutter", 0)]
    description = MicroManager.parse(KEYS | {"properties": properties, "values": {"channel": {"330": "FITC"}}})
    scope = description.open("scope", tmp_path)
    try:
        step = {"x_um": 30.0, "y_um": -15.0, "channel": 330.0}
        scope.start(step, step)
        scope.wait()
        scope.light(True)
        core, frame = scope._core, np.zeros(*scope.frame)
        assert core.getShutterOpen()
        scope.read_into(frame)
        scope.light(False)
        assert frame.shape == (512, 512, 3) and frame.any() and not core.getShutterOpen()
        assert core.getXYPosition() == pytest.approx((30, -15), abs=0.02)
        assert core.getCurrentConfig("Channel") == "FITC"
        with pytest.raises(Error, match="Micro-Manager"):
            description.model_copy(update={"presets": [("Channel", "none such")]}).open("other", tmp_path)
    finally:
        scope.close()
