"""What simulated instruments see, and the made-up specimen that a live run rehearses on."""

from pathlib import Path
from typing import Any

import numpy as np

from gpupath.io.files import PathLike
from gpupath.io.store.recording import Header
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import SPECIMEN, Scene, Step
from gpupath.spectra.acquisition import POWER, Exposure, Plan, response_of
from gpupath.spectra.measurement import Measurement
from gpupath.spectra.settings import Simulation
from gpupath.spectra.simulation import probe
from gpupath.spectra.simulation.optics import CLASSES, band
from gpupath.spectra.site_file import write_site


def rehearsal(plan: Plan, header: Header) -> Measurement:
    """A plain site like those of the rig, with its standards."""
    pixels = header.shape[1]
    top = min(plan.ceiling(header.dtype), 60_000)

    def measure(target: str, share: float, **facts: Any) -> Measurement:
        count = len(plan.sequence(target))
        frames = np.tile(top * (0.01 + share * band(np.arange(pixels), pixels / 2, pixels / 3)), (count, 1))
        return plan.reader(target, header, 0.0, **facts)(frames, {POWER: np.ones(count)})

    standards = {name: measure(name, 0.0 if name == "blank" else 0.5) for name in plan.standards()}
    return measure(SPECIMEN, 0.3, standards=standards | response_of(header))


def scene(plan: Plan, simulation: Simulation, number: int, frame_shape: tuple[int, ...]) -> Scene:
    """What the simulated instruments see of the `number`th specimen."""
    visit = probe.Visit((simulation.seed, number, 1))
    seen = {SPECIMEN: visit.site(list(CLASSES)[(number - 1) % len(CLASSES)]).measurement, **visit.standards}
    moved_on = False

    def look(step: Step) -> tuple[np.ndarray, dict[str, float]]:
        nonlocal moved_on
        sample: Any = seen[str(step["target"])]
        row = sample.channels.index(step["channel"])
        at_site = step["target"] == SPECIMEN
        counts = sample.repeat if at_site and moved_on and row == 0 else sample.intensity[row]
        moved_on |= at_site and row > 0
        longer = float(step["exposure_ms"]) / 1000 / sample.exposure_s[row]
        counts = (probe.BIAS_COUNTS + (counts - probe.BIAS_COUNTS) * longer).round()
        return counts.clip(0, probe.SATURATION_COUNTS), {POWER: sample.power_mw[row]}

    return look


def write_rig(folder: PathLike, simulation: Simulation) -> Path:
    """Write the `rig.toml` of a simulated probe, and the lamp response that it names."""
    write_site(Path(folder) / "response.h5", probe.Visit().standards["response"])
    plan = Plan(
        channels=tuple(
            Exposure(
                channel=channel,
                exposure_ms=round(1000 * exposure_s),
                separation_mm=probe.SEPARATIONS_MM.get(str(channel)),
            )
            for channel, exposure_s in zip(probe.CHANNELS, probe.EXPOSURE_S, strict=True)
        ),
        emission_nm=tuple(probe.EMISSION_NM),
        response="response.h5",
        saturation_counts=probe.SATURATION_COUNTS,
    )
    frames = {"frame": "FETC?", "shape": [len(probe.EMISSION_NM)], "dtype": "float32", "byte_order": "big"}
    instruments = {
        "spectrometer": {"set": "CONF:EXPOSURE_MS {exposure_ms}", **frames},
        "filter_wheel": {"set": "CONF:CHANNEL {channel}"},
        "power_meter": {"readings": {POWER: "MEAS:POWER_MW?"}},
    }
    return acquisition.write_simulated_rig(folder, plan, {"seed": simulation.seed}, instruments)
