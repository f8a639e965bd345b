"""Ocean Optics spectrometers, through seabreeze."""

from typing import Any

import numpy as np

from gpupath.errors import Error
from gpupath.live.drivers.driver import Driver


class Ocean(Driver):
    """An `instruments.NAME` table with `driver = "ocean"`. Spectra are raw counts, with no correction.

    Args:
        serial: The spectrometer's serial number. It may be left out where there is only one.
        trigger_mode: The number that its data sheet gives, where it is not to be left as it is.
    """

    controls = ("exposure_ms",)
    stale_frames = 2
    """It exposes all the time: at a change, one spectrum may be waiting to be read, and the next is under way."""

    def __init__(self, serial: str | None = None, trigger_mode: int | None = None) -> None:
        try:
            from seabreeze import spectrometers
        except ImportError as error:
            raise Error("it needs a library that is not installed. Run `pip install seabreeze`") from error
        devices = {device.serial_number: device for device in spectrometers.list_devices()}
        if not devices:
            raise Error("no Ocean spectrometer was found. Is it plugged in, and has `seabreeze_os_setup` been run")
        if serial not in devices and (serial or len(devices) > 1):
            raise Error(f"its `serial` must be that of a spectrometer that is plugged in: {', '.join(devices)}")
        self._device = device = spectrometers.Spectrometer(devices[serial or next(iter(devices))])
        try:
            if trigger_mode is not None:
                device.trigger_mode(trigger_mode)
            self.identity = f"Ocean {device.model}, {device.serial_number}"
            self.wavelengths_nm, self.ceiling = device.wavelengths(), float(device.max_intensity)
            self.shape, self.dtype = (len(device.wavelengths()),), np.float32
            self._limits_us = device.integration_time_micros_limits
        except BaseException:
            device.close()
            raise

    def set(self, control: str, value: Any) -> None:
        low, high = self._limits_us
        if not low <= (microseconds := round(1000 * value)) <= high:
            raise Error(f"it cannot expose for {value:g} ms, only for {low / 1000:g} to {high / 1000:g} ms")
        self._device.integration_time_micros(microseconds)

    def discard(self) -> None:
        if buffer := self._device.f.data_buffer:  # a QE Pro queues thousands of spectra
            buffer.clear()

    def read_into(self, frame: np.ndarray) -> None:
        frame[...] = self._device.intensities()

    def close(self) -> None:
        self._device.close()
