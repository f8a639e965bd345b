"""The camera, stages, shutter and channels of a Micro-Manager configuration, through pymmcore-plus."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from pydantic import Field

from gpupath.errors import Error
from gpupath.live.instrument import Description, Instrument, InstrumentError, as_text
from gpupath.pipeline.acquisition import Step, beside

_CONTROLS = frozenset({"x_um", "y_um", "z_um", "exposure_ms", "channel"})


class MicroManager(Description):
    """An `instruments.NAME` table with `driver = "micromanager"`."""

    configuration: str
    """The .cfg file."""
    adapters: str | None = None
    """Micro-Manager's folder, if pymmcore-plus does not find it."""
    camera: bool = True
    """Whether its camera is the rig's detector."""
    camera_channel: str | None = None
    """Which one gives the frames, if the camera has several channels, as a Multi Camera does."""
    takes: tuple[str, ...] | None = None
    """Its controls, if other instruments have some of x_um, y_um, z_um, exposure_ms and channel."""
    presets: tuple[tuple[str, str], ...] = ()
    """Pairs of a group and a preset, applied at the start."""
    properties: tuple[tuple[str, str, str | int | float], ...] = ()
    """Triples of a device, a property and a value, applied after the presets."""
    stale_frames: int = Field(0, ge=0, le=100)

    def controls(self, wanted: Collection[str]) -> frozenset[str]:
        return _CONTROLS.intersection(wanted if self.takes is None else self.takes)

    def gives_frames(self) -> bool:
        return self.camera

    def open(self, name: str, folder: Path) -> Instrument:
        return Microscope(name, self, folder)


class Microscope(Instrument):
    def __init__(self, name: str, description: MicroManager, folder: Path) -> None:
        self._name = name
        self._description = description
        self._controls = description.controls(_CONTROLS)
        self._moved = False
        self._channel: tuple[int, ...] = ()
        configuration = beside(folder, description.configuration)
        if not configuration.is_file():
            raise Error(f"There is no Micro-Manager configuration {configuration}.")
        try:
            from pymmcore_plus import CMMCorePlus
        except ImportError as error:
            raise Error(f"{name} needs a library that is not installed. Run `pip install pymmcore-plus`.") from error
        self._core = core = CMMCorePlus(description.adapters and str(beside(folder, description.adapters)))
        try:
            with self._explained():
                core.loadSystemConfiguration(configuration)
                core.setTimeoutMs(round(1000 * description.timeout_s))
                for group, preset in description.presets:
                    core.setConfig(group, preset)
                for device, key, value in description.properties:
                    core.setProperty(device, key, value)
                core.waitForSystem()
                self.identity = core.getVersionInfo()
                if description.camera:
                    self._describe_camera()
        except BaseException:
            self.close()
            raise

    def start(self, step: Step, changed: Collection[str]) -> None:
        core, mine = self._core, self._controls.intersection(changed)
        value = {name: self._description.translate(name, step[name]) for name in self._controls & step.keys()}
        self._moved |= bool(mine)
        with self._explained():
            if mine & {"x_um", "y_um"}:
                core.setXYPosition(float(value["x_um"]), float(value["y_um"]))
            if "z_um" in mine:
                core.setPosition(float(value["z_um"]))
            if "channel" in mine:
                core.setConfig(core.getChannelGroup(), as_text(value["channel"]))
            if mine & {"exposure_ms", "channel"} and "exposure_ms" in value:  # a preset may hold an exposure
                core.setExposure(float(value["exposure_ms"]))

    def wait(self) -> None:
        if self._moved:
            with self._explained():
                self._core.waitForSystem()
            self._moved = False

    def read_into(self, frame: np.ndarray) -> None:
        with self._explained():
            image = self._snap()
        if (image.shape, image.dtype) != self.frame:
            raise InstrumentError(f"{self._name} now gives {image.dtype} frames of shape {image.shape}.")
        frame[...] = image

    def light(self, on: bool) -> None:
        """The shutter opens for each exposure if it is automatic, and otherwise for the specimen."""
        core = self._core
        with self._explained():
            if (shutter := core.getShutterDevice()) and not (on and self._description.camera and core.getAutoShutter()):
                core.setShutterOpen(on)
                core.waitForDevice(shutter)

    def close(self) -> None:
        import pymmcore

        with suppress(RuntimeError):
            self._core.unloadAllDevices()
        pymmcore.CMMCore.registerCallback(self._core, None)  # or the interpreter may abort as it exits

    def _describe_camera(self) -> None:
        core = self._core
        camera: str = core.getCameraDevice()
        if not camera:
            raise ValueError("its configuration has no camera")
        channels = [core.getCameraChannelName(n) for n in range(core.getNumberOfCameraChannels())]
        if (wanted := self._description.camera_channel) or len(channels) > 1:
            if wanted not in channels:
                raise ValueError(f"its camera has the channels {channels}. Say which to record with `camera_channel`.")
            self._channel = (channels.index(wanted),)
            camera = core.getPhysicalCameraDevice(*self._channel)
        library = core.getDeviceLibrary(camera)
        self.identity += f", {camera} of {library}" + " (simulated)" * (library == "DemoCamera")
        shape = (core.getImageHeight(), core.getImageWidth())
        components = core.getNumberOfComponents()
        size = core.getBytesPerPixel() // components
        self.frame = (*shape, 3) if components > 1 else shape, np.dtype("f4" if size == 4 else f"u{size}")

    def _snap(self) -> np.ndarray:
        self._core.snapImage()
        image = self._core.getImage(*self._channel)
        return image.view(np.float32) if image.dtype == np.uint32 else image  # pymmcore gives floats as their bits

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError, OSError) as error:
            raise InstrumentError(f"{self._name} (Micro-Manager): {' '.join(str(error).split())}") from error
