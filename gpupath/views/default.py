"""What the console shows of a pipeline that says nothing else. A pipeline's own classes start from these."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpupath.io.store.recording import Header, Recording
from gpupath.pipeline.acquisition import Step
from gpupath.records.verdict import GUESSING, TOO_CLOSE
from gpupath.views.pictures import Image, Line, Picture, Plot, coloured, exposure, sharpness, thinned

_UNITS = {"um": "µm", "nm": "nm", "ms": "ms", "mw": "mW"}


class Frames:
    """Draws one specimen's frames, or a preview's. It runs apart from the acquisition, and may miss frames."""

    def __init__(self, plan: Any, header: Header) -> None:
        self.plan, self.header = plan, header
        self.ceiling = plan.ceiling(header.dtype)

    def one(self, frame: np.ndarray, step: Step) -> Picture:
        """A single frame, which was taken with these values of the controls."""
        caption = " · ".join(filter(None, [in_words(step), exposure(frame, self.ceiling)]))
        if frame.ndim == 1:
            return Plot([Line(np.arange(len(frame)), frame)], "pixel", caption, self.ceiling)
        return Image(coloured(thinned(frame), None, self.ceiling), caption)

    def preview(self, frame: np.ndarray, step: Step) -> Picture:
        """The same, with what helps to focus."""
        picture = self.one(frame, step)
        focus = f" · sharpness {sharpness(frame):.3g}" if frame.ndim > 1 else ""
        return picture._replace(caption=picture.caption + focus)

    def so_far(self, recording: Recording) -> Picture:
        """A specimen of which at least one frame has come. By default, the latest."""
        step = {name: values[-1] for name, values in recording.readings().items() if name != "time_s"}
        return self.one(recording.frame(recording.count - 1), step)


class Choice(NamedTuple):
    """An object that was chosen for further work, and that the operator may veto."""

    id: int
    caption: str
    vetoed: bool = False


class Findings:
    """Shows one result."""

    advice: ClassVar[Mapping[str, str]] = {
        "incomplete": "Measure it again.",
        "saturat": "Lower the exposure or the light, and measure again.",
        "low signal": "Check the light and the exposure, and measure again.",
        "out of focus": "Refocus with the preview, and measure again.",
        "standard": "Measure the standards again, and then the specimen.",
        "unlike the training": "Check that this is tissue of the kind that the model knows, and measure again.",
        "measured otherwise": "The model does not suit this rig. Train one on specimens measured like these.",
        TOO_CLOSE: "Measure another site nearby.",
        GUESSING: "Measuring again will not help. Train a better model.",
    }
    """What to do about a reason that holds these words. The first that fits counts."""
    of_subjects: ClassVar[bool] = True
    """Whether the verdicts say something of the subject, so that a subject's can be combined."""

    def __init__(self, result: Any) -> None:
        self.result = result

    def picture(self) -> Picture | None:
        """The picture behind the verdict. With None, the last frames stay on the screen."""
        return None

    def choices(self) -> list[Choice]:
        """The gallery: the chosen objects in order, and then the vetoed ones."""
        return []

    def crop(self, id: int) -> np.ndarray:
        """The picture of one of `choices`, uint8 (y, x, 3)."""
        raise NotImplementedError

    def with_vetoes(self, ids: Collection[int]) -> Any:
        """The result in which these of `choices` are vetoed, and no others."""
        raise NotImplementedError

    def hand_on(self, stem: Path) -> str:
        """Write what the next instrument needs, as files whose names begin so, and say in a sentence what was done.

        It is called again after each veto.
        """
        return ""


def in_words(step: Step) -> str:
    """`{"z_um": 12.0}` as `z 12 µm`."""
    parts = []
    for name, value in step.items():
        stem, _, unit = name.rpartition("_")
        text = value if isinstance(value, str) else f"{value:.5g}"
        parts.append(f"{stem} {text} {_UNITS[unit]}" if stem and unit in _UNITS else f"{name} {text}")
    return ", ".join(part for part, value in zip(parts, step.values(), strict=True) if value == value)
