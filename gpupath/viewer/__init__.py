"""Review and label results in napari.

The reviews hold all of the logic and import no Qt, so they can be scripted. `window` puts one on the screen.
"""

from pathlib import Path

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.pipeline import ModelLike, load
from gpupath.pipeline.analysis import open_model
from gpupath.records import Result
from gpupath.slide import Result as SlideResult
from gpupath.viewer.slide import SlideReview
from gpupath.viewer.stack import StackReview
from gpupath.volume import Result as StackResult

__all__ = ["SlideReview", "StackReview", "review"]


def review(
    path: PathLike, model: ModelLike | None = None, labels: PathLike | None = None, device: str = "auto"
) -> StackReview | SlideReview:
    """Start or resume the labelling of a saved result.

    Args:
        path: the result of a stack or a slide.
        model: the model that the result was made with. A stack needs it for an updated class.
        labels: the folder that keeps the labels; by default `volume-labels` or `slide-labels` beside the result.
        device: where a stack's candidate nuclei are found.
    """
    result = load(path)
    if not isinstance(result, Result):
        raise Error(f"{path} is a model. Label a result, which `analyze` makes.")
    if not isinstance(result, StackResult | SlideResult):
        raise Error(f"{path} is a {result.pipeline} result, which has no image. Its label goes in the manifest.")
    record = None if model is None else open_model(model, result.pipeline)
    used = result.provenance["model"]
    if record and used and record.identity != used["identity"]:
        raise Error(
            f"{path} was made with the model {used['identity']} of {used['created']}, and this is {record.identity}. "
            "Give that model, or analyze the specimen again with this one: its labels will still be there."
        )
    if record and not used and result.pipeline == "slide":
        raise Error(f"{path} was made without a model. To start from this one, analyze the slide with it.")
    folder = Path(path).with_name(f"{result.pipeline}-labels") if labels is None else Path(labels)
    if isinstance(result, StackResult):
        return StackReview(result, folder, record, device)
    return SlideReview(result, folder, Path(path))
