"""Stage positions: a CSV, Fiji's and MIST's lists, and Micro-Manager's position lists, which are also written."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpupath.errors import Error
from gpupath.io.files import PathLike, parsing, read_text
from gpupath.io.images.slides import MAX_TILES
from gpupath.io.store.atomic import whole
from gpupath.io.tables.delimited import column_name, numbers, read_table

DEFAULT_STAGE, DEFAULT_FOCUS = "XYStage", "ZStage"

_LARGEST = 1e9
_NAME_COLUMNS = ("file", "filename", "file_name", "path", "name", "tile", "image")
_FIJI = re.compile(r"(?P<name>[^;]+);[^;]*;\s*\((?P<x>[^,]+),(?P<y>[^,]+)(,[^,]+)?\)")
_MIST = re.compile(r"file:(?P<name>[^;]+);[^;]*;\s*position:\s*\((?P<x>[^,]+),(?P<y>[^,]+)\);.*")
_PWS_COMMANDS = re.compile(r"-(?:[AZ]?PFS|ESC)-", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Positions:
    """Where each tile was taken."""

    yx: np.ndarray
    """(n, 2). Micrometres give the stage at a tile's centre; pixels give its first corner."""
    in_pixels: bool
    files: Sequence[str] = ()
    """Each tile's file, where the list names them."""
    labels: Sequence[str] = ()
    """Micro-Manager's name for each position."""
    pixel_um: float | None = None
    xy_stage: str | None = None


def read_positions(path: PathLike) -> Positions:
    """A list of positions of any of the kinds above, told apart by what the file holds."""
    text = read_text(path)
    if text.lstrip().startswith("{"):
        found = _micro_manager(path, text)
    elif re.search(r"^[ \t]*(dim[ \t]*=|file:)", text, re.MULTILINE | re.IGNORECASE):
        found = _stitcher(path, text)
    else:
        found = _table(path, text)
    if not 0 < len(found.yx) <= MAX_TILES:
        raise Error(f"{path} lists {len(found.yx):,} positions. A slide must have from 1 to {MAX_TILES:,} tiles.")
    if not (sound := (np.abs(found.yx) < _LARGEST).all(axis=1)).all():
        raise Error(f"{path}: position {sound.argmin() + 1} is {found.yx[sound.argmin()]}, which no stage can reach.")
    return found


def write_position_list(
    path: PathLike,
    labels: Sequence[str],
    x_um: Sequence[float] | np.ndarray,
    y_um: Sequence[float] | np.ndarray,
    stage: str | None = None,
    overwrite: bool = False,
    *,
    z_um: ArrayLike | None = None,
    z_stage: str = DEFAULT_FOCUS,
) -> None:
    """Write a Micro-Manager 2.0 position list for the XY stage of this name.

    It moves the focus drive `z_stage` only if `z_um` is given: one number for all positions, or one for each.
    """
    stage = stage or DEFAULT_STAGE
    if commands := [label for label in labels if _PWS_COMMANDS.search(label)]:
        raise Error(f"The label {commands[0]!r} would make the PWS plug-in move the focus or the objective.")
    if np.shape(z_um) not in ((), (len(labels),)):  # type: ignore[arg-type]
        raise Error(f"z_um must be one number, or one for each of the {len(labels)} positions.")
    depths = np.broadcast_to(np.asarray(0 if z_um is None else z_um, float), len(labels))
    if not np.isfinite(np.concatenate([x_um, y_um, depths])).all():
        raise Error("Some of the stage positions are not finite numbers.")

    def scalar(kind: str, value: object) -> dict[str, Any]:
        return {"type": kind, "scalar": value}

    def move(name: str, *place_um: float) -> dict[str, Any]:
        place = {"type": "DOUBLE", "array": [round(float(each), 3) for each in place_um]}
        return {"Device": scalar("STRING", name), "Position_um": place}

    def position(label: str, x: float, y: float, z: float) -> dict[str, Any]:
        moves = [move(stage, x, y)] + [move(z_stage, z)] * (z_um is not None)
        return {
            "DefaultXYStage": scalar("STRING", stage),
            "DefaultZStage": scalar("STRING", "" if z_um is None else z_stage),
            "DevicePositions": {"type": "PROPERTY_MAP", "array": moves},
            "GridCol": scalar("INTEGER", 0),
            "GridRow": scalar("INTEGER", 0),
            "Label": scalar("STRING", label),
            "Properties": scalar("PROPERTY_MAP", {}),
        }

    entries = [position(*each) for each in zip(labels, x_um, y_um, depths, strict=True)]
    document = {
        "encoding": "UTF-8",
        "format": "Micro-Manager Property Map",
        "major_version": 2,
        "minor_version": 0,
        "map": {"StagePositions": {"type": "PROPERTY_MAP", "array": entries}},
    }
    with whole(path, overwrite) as draft:
        draft.write_text(json.dumps(document, indent=2), encoding="utf-8")


def _table(path: PathLike, text: str) -> Positions:
    words = f"_{column_name(text)}_"
    unit = next((unit for unit in ("um", "mm", "px") if f"_x_{unit}_" in words and f"_y_{unit}_" in words), None)
    if unit is None:
        raise Error(f"{path} needs columns that state their unit: x_um and y_um, x_mm and y_mm, or x_px and y_px.")
    columns = [f"y_{unit}", f"x_{unit}"]
    table = read_table(path, columns, ["file", "pixel_um"])
    yx = np.column_stack([numbers(table, column, path) for column in columns]) * (1000 if unit == "mm" else 1)
    name = next((name for name in _NAME_COLUMNS if name in table), None)
    sizes = set(numbers(table[table["pixel_um"] != ""], "pixel_um", path)) if "pixel_um" in table else set()
    if len(sizes) > 1 or not all(0 < size < _LARGEST for size in sizes):
        raise Error(f"{path}: pixel_um must be the same positive number on every row.")
    return Positions(yx, unit == "px", files=table[name].tolist() if name else (), pixel_um=max(sizes, default=None))


def _stitcher(path: PathLike, text: str) -> Positions:
    files, places = [], []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or re.match(r"#|\w+\s*=[^;]*$", line):
            continue
        try:
            if not (found := _MIST.fullmatch(line) or _FIJI.fullmatch(line)):
                raise ValueError(line)
            places.append([float(found["y"]), float(found["x"])])
        except ValueError:
            raise Error(f"{path}, line {number}: {line[:80]!r} is not of the form `tile.tif; ; (x, y)`.") from None
        files.append(found["name"].strip())
    return Positions(np.array(places).reshape(-1, 2), True, files=files)


def _micro_manager(path: PathLike, text: str) -> Positions:
    with parsing(path, "a Micro-Manager position list"):
        root = json.loads(text)
        if "POSITIONS" in root:
            entries = [
                (
                    entry["LABEL"],
                    entry.get("DEFAULT_XY_STAGE"),
                    {each["DEVICE"]: [each["X"], each["Y"]] for each in entry["DEVICES"] if each["AXES"] == 2},
                )
                for entry in root["POSITIONS"]
            ]
        else:
            entries = [
                (
                    entry["Label"]["scalar"],
                    entry.get("DefaultXYStage", {}).get("scalar"),
                    {
                        each["Device"]["scalar"]: each["Position_um"]["array"]
                        for each in entry["DevicePositions"]["array"]
                    },
                )
                for entry in root["map"]["StagePositions"]["array"]
            ]
        labels, places, stage = [], [], None
        for label, default, devices in entries:
            stages = [name for name, place in devices.items() if len(place) == 2]
            if default not in stages and len(stages) != 1:
                raise Error(f"{path}: the position {label!r} does not have one XY stage.")
            stage = default if default in stages else stages[0]
            labels.append(str(label))
            places.append([float(value) for value in reversed(devices[stage])])
        return Positions(np.array(places).reshape(-1, 2), False, labels=labels, xy_stage=stage and str(stage))
