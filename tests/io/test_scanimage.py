"""Each page holds its own place in the acquisition, so a stack shows which pages it was made of."""

import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from gpupath import Error
from gpupath.io.images.stacks import read_stack
from gpupath.io.images.tiffs import other_parts

SPACING = (2.0, 0.5, 0.25)
FIELD = {"hRoiManager.imagingFovUm": "[-1 -1.5;1 -1.5;1 1.5;-1 1.5]"}
FLYBACK = -1


def pages(volumes=1, slices=5, repeats=1, channels=1, flyback=0):
    places = np.arange(volumes * slices * repeats * channels).reshape(volumes, -1)
    return np.pad(places, [(0, 0), (0, flyback * channels)], constant_values=FLYBACK).ravel()


def write(path, values, version, settings, **options):
    prefix = {3: "state.", 4: "scanimage.SI4.", 5: "scanimage.SI5.", 2015: "scanimage.SI."}.get(version, "SI.")
    text = ("\r" if version == 3 else "\n").join(f"{prefix}{name} = {value}" for name, value in settings.items())
    tags = {"description": text} if version <= 2015 else {"description": "frameNumbers = 1", "software": text}
    with tifffile.TiffWriter(path, bigtiff=version > 2015) as file:
        for value in values:
            file.write(np.full((6, 8), value, np.int16), metadata=None, **tags | options)
    return path


def header(version, slices=5, repeats=1, channels=1, averaged=1, volumes=1, flyback=None):
    """`flyback` is None for a slow stack."""
    saved, frames, fast = str([1, 3, 4][:channels]).replace(", ", ";"), repeats * averaged, flyback is not None
    if version == 3:
        on = {f"acq.savingChannel{n}": int(n in [1, 3, 4][:channels]) for n in range(1, 5)}
        return on | {"acq.numberOfZSlices": slices, "acq.numberOfFrames": frames, "acq.numAvgFramesSave": averaged}
    if version in (4, 5):
        stack = {"channelsSave": saved, "stackNumSlices": slices, "acqNumFrames": frames, "fastZEnable": int(fast)}
        return stack | {"acqNumAveragedFrames": averaged, "fastZNumDiscardFrames": flyback or 0}
    both = {"hChannels.channelSave": saved, "hStackManager.framesPerSlice": frames, "hFastZ.enable": str(fast).lower()}
    both |= {"hScan2D.logAverageFactor": averaged, "hStackManager.stackZStepSize": 2, **FIELD}
    if version < 2020:
        fast_z = {"hFastZ.numDiscardFlybackFrames": flyback or 0, "hFastZ.numVolumes": volumes}
        return both | fast_z | {"hStackManager.numSlices": slices, "hFastZ.numFramesPerVolume": slices + (flyback or 0)}
    manager = {"numSlices": 99, "actualNumSlices": slices, "actualNumVolumes": volumes, "enable": "true"}
    manager |= {"stackMode": "'fast'" if fast else "'slow'", "numFramesPerVolume": slices * frames}
    manager["numFramesPerVolumeWithFlyback"] = slices * frames + (flyback or 0)
    return both | {f"hStackManager.{name}": value for name, value in manager.items()}


def read(path, **options):
    return read_stack(path, SPACING, **options).image[:, 0, 0].tolist()


@given(st.sampled_from([3, 4, 5, 2015, 2018, 2020]), *(st.integers(1, 3) for _ in range(3)), st.integers(2, 6))
def test_a_slow_stack_of_any_generation(tmp_path_factory, version, repeats, channels, averaged, slices):
    values = pages(1, slices, repeats, channels)
    settings = header(version, slices, repeats, channels, averaged)
    path = write(tmp_path_factory.getbasetemp() / "slow.tif", values, version, settings)
    choices = {"channel": channels - 1 if channels > 1 else None, "time": repeats - 1 if repeats > 1 else None}
    assert read(path, **choices) == values.reshape(slices, repeats, channels)[:, -1, -1].tolist()


@pytest.mark.parametrize("version", [4, 2018, 2020])
@pytest.mark.parametrize("lost", [0, 4, 9])
def test_flyback_is_dropped_and_volumes_are_times_also_if_stopped(tmp_path, version, lost):
    values = pages(3, 5, 1, 2, flyback=2)
    settings = header(version, channels=2, volumes=3, flyback=2) | ({"fastZNumVolumes": 3} if version == 4 else {})
    path = write(tmp_path / "s.tif", values[: len(values) - lost], version, settings)
    assert read(path, channel="Channel 3", time=1) == [11, 13, 15, 17, 19]
    with pytest.raises(Error, match=f"--time.*0 to {1 if lost > 4 else 2}"):
        read(path, channel=0)


@pytest.mark.parametrize(("volumes", "flyback", "saved"), [(1, 1, 0), (1, 3, 1), (3, 4, 2)])
def test_flyback_frames_are_averaged_with_the_others(tmp_path, volumes, flyback, saved):
    values, settings = pages(volumes, flyback=saved), header(2020, averaged=2, volumes=volumes, flyback=flyback)
    path = write(tmp_path / "s.tif", values, 2020, settings)
    assert read(path, time=volumes - 1) == list(range(5 * volumes - 5, 5 * volumes))


def test_an_acquisition_with_no_end_has_as_many_volumes_as_were_saved(tmp_path):
    settings = header(2020, flyback=1) | {"hStackManager.numVolumes": "Inf"}
    assert read(write(tmp_path / "s.tif", pages(3, flyback=1), 2020, settings), time=2) == [10, 11, 12, 13, 14]


def test_old_averaging_is_a_switch(tmp_path):
    settings = {"acq.numberOfChannelsSave": 1, "acq.numberOfZSlices": 5, "acq.numberOfFrames": 4, "acq.averaging": 1}
    assert read(write(tmp_path / "s.tif", pages(), 3, settings)) == [0, 1, 2, 3, 4]


def test_a_header_in_json(tmp_path):
    text = json.dumps({"SI": {"hChannels": {"channelSave": [1, 2]}, "hStackManager": {"numSlices": 5}}})
    assert read(write(tmp_path / "s.tif", pages(channels=2), 2018, {}, software=text), channel=1) == [1, 3, 5, 7, 9]


@pytest.mark.parametrize(("depths", "step"), [("[]", 2), ("[9 6 3 0 -3]", 3), ("[0 1 2 10 20]", None)])
def test_the_scale_is_the_headers_and_uneven_planes_have_none(tmp_path, depths, step):
    settings = header(2020) | {"hStackManager.zs": depths, "hChannels.channelAdcResolution": "{14 14}"}
    path = write(tmp_path / "s.tif", pages(), 2020, settings)
    if step:
        assert (read_stack(path).spacing_um, read_stack(path).bit_depth) == ((step, 0.5, 0.25), 14)
    else:
        with pytest.raises(Error, match="no z step"):
            read_stack(path)


def test_a_time_series_is_never_offered_as_a_stack(tmp_path):
    settings = header(2020, 5) | {"hStackManager.enable": "false", "hStackManager.framesPerSlice": "Inf"}
    with pytest.raises(Error, match=r"--time.*0 to 9") as error:
        read(write(tmp_path / "s.tif", range(10), 2020, settings))
    assert "--axes" not in str(error.value)


@pytest.mark.parametrize(
    ("count", "settings", "cause"),
    [
        (4, header(2020), "stopped early"),
        (10, header(2020), "changed after"),
        (15, header(2020, volumes=3, flyback=2), "changed after"),
        (16, header(2020, averaged=2, volumes=3, flyback=1), "make no stack"),
        (7, header(2018), "changed after"),
        (5, {"VERSION_MAJOR": 2031, "hNew.planes": 5}, "does not say which pages"),
        (5, header(2020) | {"hRoiManager.mroiEnable": "true"}, "mROI"),
        (5, header(2020) | {"hScan2D.logAverageFactor": 3}, "make no stack"),
    ],
)
def test_pages_that_the_header_does_not_explain_are_refused(tmp_path, count, settings, cause):
    with pytest.raises(Error, match=cause):
        read(write(tmp_path / "s.tif", range(count), 2020, settings))


def test_an_acquisition_goes_on_in_the_next_file(tmp_path):
    settings = header(2020) | {"hScan2D.logFramesPerFile": 2}
    paths = [write(tmp_path / f"s_00007_0000{n + 1}.tif", pages()[2 * n :][:2], 2020, settings) for n in range(3)]
    assert read(paths[1]) == read(tmp_path) == [0, 1, 2, 3, 4]
    assert other_parts(paths[0]) == paths[1:]
    paths[1].unlink()
    with pytest.raises(Error, match="file 2 of it is missing"):
        read(paths[0])
