"""A stack as a live z-sweep."""

from pydantic import Field, PositiveFloat

from gpupath.io.store.recording import Recording
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import MOST_FRAMES, Step
from gpupath.volume.settings import NAME
from gpupath.volume.specimen import Specimen


class Plan(acquisition.CameraPlan):
    """A frame at each of evenly spaced depths."""

    pipeline = NAME

    planes: int = Field(ge=1, le=MOST_FRAMES)
    spacing_um: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    """The step between planes, and a pixel's size in y and x."""
    start_um: float
    """The z stage's position for the first plane."""
    descending: bool = False
    """The stage's position falls from plane to plane."""

    def steps(self, frame_shape: tuple[int, ...]) -> list[Step]:
        return [self.step_at(z_um=self.start_um + plane * self.step_um) for plane in range(self.planes)]

    def specimen(self, recording: Recording) -> Specimen:
        return Specimen(
            recording.frames(),
            self.spacing_um,
            self.bit_depth,
            recording.header.simulated,
            recording.path,
            recording.checksum(),
            recording.rejections,
        )

    @property
    def step_um(self) -> float:
        """How the stage's position changes from one plane to the next."""
        return -self.spacing_um[0] if self.descending else self.spacing_um[0]
