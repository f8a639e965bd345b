"""A rig's check before a procedure: every instrument is connected and named, and one frame is taken and judged."""

import shutil
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.live.bench import Bench, Unreachable
from gpupath.live.folder import Folder
from gpupath.live.session import Session
from gpupath.pipeline import ModelLike
from gpupath.pipeline.acquisition import Course, Shot

_MOST_SATURATED = 0.01
"""The share of a frame that may be at the detector's limit, as hot pixels and lines of scatter are."""


class Finding(NamedTuple):
    """One line of a check."""

    what: str
    ok: bool
    text: str


def check(
    pipeline: str,
    rig: PathLike,
    out: PathLike | None = None,
    model: ModelLike | None = None,
    device: str = "auto",
    **options: Any,
) -> list[Finding]:
    """Try a rig as a run would, and record nothing. The stage moves, and the light comes on for one frame.

    Args:
        pipeline: Such as `volume`.
        rig: The rig file.
        out: The run's folder, to see that it has room.
        model: To see that it suits the rig.
        device: `auto`, `cpu` or `cuda`.
        options: Those of `Session`.

    Example:
        >>> problems = [each for each in live.check("volume", "rig.toml", model="model.h5") if not each.ok]
    """
    with TemporaryDirectory() as nowhere:
        try:
            session = Session(pipeline, rig, out or nowhere, model, device, operator=lambda _: None, **options)
        except Unreachable as error:
            reached = [Finding(name, True, identity) for name, identity in error.identities.items()]
            return reached + [Finding(name, False, fault) for name, fault in error.faults.items()]
        except Error as error:
            return [Finding("rig", False, str(error))]
        with session:
            return list(_findings(session, with_disk=out is not None))


def _findings(session: Session, with_disk: bool) -> Iterator[Finding]:
    source = session.source
    if isinstance(source, Folder):
        yield Finding("folder", True, f"{source.path} can be watched")
        return
    yield from (Finding(name, True, identity) for name, identity in session.instruments.items())
    with_model = "with the model" if session.model else "with no model, so specimens will get no class"
    yield Finding("analysis", True, f"rehearsed on {session.choice.device.describe()} {with_model}")
    if with_disk:
        free = shutil.disk_usage(next(each for each in (session.out, *session.out.parents) if each.exists())).free
        room = free // (2 * source.header.nbytes)  # a result is at most about as large as its recording
        yield Finding("disk", room > 0, f"{free / 1e9:,.1f} GB free, which is room for about {room:,} specimens")
    if isinstance(source, Bench):
        try:
            yield _judged(_one_shot(session, source), source.plan.ceiling(source.header.dtype))
        except Error as error:
            yield Finding("frame", False, str(error))


def _one_shot(session: Session, bench: Bench) -> Shot:
    shots = []

    def course() -> Course:
        shots.append((yield bench.place(bench.header.shape[0] // 2)))

    session.preview(course())
    return shots[0]


def _judged(shot: Shot, ceiling: float) -> Finding:
    frame = shot.frame[~np.isnan(shot.frame)]  # NaN is a point that was not measured
    text = f"{' x '.join(map(str, shot.frame.shape))} {frame.dtype}"
    if not frame.size or np.isinf(frame).any():
        return Finding("frame", False, f"{text}. Its values are no measurements: check `dtype` and `byte_order`.")
    text += f", from {frame.min():g} to {frame.max():g}"
    text += "".join(f", {name} {value:g}" for name, value in shot.readings.items() if name != "time_s")
    if (share := np.mean(frame >= ceiling)) > _MOST_SATURATED:
        advice = "shorten the exposure, or check `byte_order` and the detector's stated limit"
        return Finding("frame", False, f"{text}. {share:.0%} of it is saturated: {advice}.")
    if frame.min() == frame.max():
        return Finding("frame", False, f"{text}. It is empty: check the light, the shutter and the exposure.")
    return Finding("frame", True, text)
