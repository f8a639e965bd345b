"""A fourth pipeline, so small that it needs no compiling. `live` runs it knowing nothing but the protocol."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import gpupath
from gpupath.options import Options
from gpupath.pipeline import acquisition
from gpupath.pipeline.analysis import Analysis
from gpupath.records import Result, Verdict

NAME = "toy"
SHAPE = (6, 10)
UNUSED_IN_TRAINING = ()


class Settings(Options):
    gain: int = 1


class Facts(Options):
    pass


class Training(Options):
    pass


class Simulation(Options):
    seed: int = 0


def truth(number, planes=4, shape=SHAPE):
    """The frames of a simulated specimen. Half of their bytes are line feeds."""
    low = np.random.default_rng(number).integers(0, 256, (planes, *shape), np.uint16)
    return low + np.uint16(0x0A00)


class Plan(acquisition.Plan):
    pipeline = NAME
    frame_axes = 2

    planes: int = 4
    exposures_ms: tuple[float, ...] = ()
    dark_valid_s: float | None = None

    def steps(self, frame_shape):
        exposures = [{"exposure_ms": each} for each in self.exposures_ms] or [{}] * self.planes
        return [{"z_um": float(z), **exposures[z]} for z in range(self.planes)]

    def standards(self):
        if self.dark_valid_s is None:
            return {}
        return {"dark": acquisition.Requirement([{"z_um": 0.0}], self.dark_valid_s, "Cover the lens.")}

    def ceiling(self, dtype):
        return 4095

    def specimen(self, recording):
        return recording


def rehearsal(plan, header):
    return None


def scene(plan, simulation, number, frame_shape):
    frames = truth(number, plan.planes, frame_shape)

    def look(step):
        if step["target"] == "dark":
            return np.full(frame_shape, number), {"power": 0.0}
        return frames[int(step["z_um"])] + int(step.get("exposure_ms", 0)), {"power": number + step["z_um"] / 10}

    return look


def on_frame(index):
    """Tests replace this, to see or to slow the analysis."""


def analyze(source, model=None, device="auto", **options):
    run = Analysis(NAME, Settings, Facts, model, device, options)
    if source is None:
        return None
    frames, rejections = [], ()
    if isinstance(source, Path) and source.suffix != ".h5":
        frames = [np.loadtxt(each) for each in (sorted(source.iterdir()) if source.is_dir() else [source])]
    else:
        recording = Plan.open(source)[1] if isinstance(source, Path) else source
        rejections = recording.rejections
        for index in range(recording.count):
            frames.append(run.device.upload(recording.frame(index)))
            on_frame(index)
    objects = pd.DataFrame({"total": [int(frame.sum()) * run.settings.gain for frame in frames]})
    verdict = Verdict.of({"odd" if objects.total.sum() % 2 else "even": 1.0}, rejections)
    return run.result(
        Result, verdict, objects, path=None, checksum=None, simulated=True, facts={}, arrays={"last": frames[-1]}
    )


PerSpecimen = Facts


def companions(path):
    return []


def self_check(device):
    return {}


def rig(folder, scan=(), simulation=(), **instruments):
    """Write a rig of simulated instruments. Keywords add to an instrument's keys."""
    tables = {
        "camera": {"frame": "FETC?", "shape": SHAPE, "dtype": "uint16", "byte_order": "big"},
        "stage": {"set": "CONF:Z_UM {z_um}", "limits": {"z_um": [0, 100]}},
        "meter": {"readings": {"power": "MEAS:POWER?"}},
    }
    tables |= {name: tables.get(name, {}) | keys for name, keys in instruments.items()}
    (folder / "rig.toml").unlink(missing_ok=True)
    return acquisition.write_simulated_rig(folder, Plan.parse(dict(scan)), dict(simulation), tables)


def register(put=dict.__setitem__):
    put(gpupath.PIPELINES, NAME, "A toy.")
    put(sys.modules, f"gpupath.{NAME}", sys.modules[__name__])


if __name__ == "__main__":
    from gpupath.cli import main

    register()
    sys.exit(main([NAME, *sys.argv[1:]]))
