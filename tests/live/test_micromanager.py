"""On the demo devices of Micro-Manager's makers."""

import os
from contextlib import closing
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


def test_a_32_bit_camera_gives_its_floats(tmp_path):
    with closing(
        MicroManager.parse(KEYS | {"properties": [("Camera", "PixelType", "32bit")]}).open("it", tmp_path)
    ) as scope:
        scope.read_into(frame := np.zeros(*scope.frame))
    assert frame.dtype == np.float32 and 0 <= frame.min() < frame.max() < 100


def test_a_multi_camera_must_say_which_channel(tmp_path):
    lines = ["Device,A,DemoCamera,DCam", "Device,B,DemoCamera,DCam", "Device,Both,Utilities,Multi Camera"]
    lines += ["Property,Core,Initialize,1", "Property,Both,Physical Camera 1,A", "Property,Both,Physical Camera 2,B"]
    (tmp_path / "two.cfg").write_text("\n".join([*lines, "Property,Core,Camera,Both", "Property,B,Mode,Noise\n"]))
    keys, spreads = KEYS | {"configuration": "two.cfg"}, []
    with pytest.raises(Error, match=r"channels \['A', 'B'\].*camera_channel"):
        MicroManager.parse(keys).open("it", tmp_path)
    for channel in "AB":
        with closing(MicroManager.parse(keys | {"camera_channel": channel}).open("it", tmp_path)) as scope:
            scope.read_into(frame := np.zeros(*scope.frame))
        assert f"{channel} of DemoCamera (simulated)" in scope.identity
        spreads.append(frame.std())
    assert spreads[0] > 2 * spreads[1]  # stripes, and then noise
