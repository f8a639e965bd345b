"""What the console shows of each pipeline.

The module `gpupath.views.PIPELINE` may have a subclass of `Frames` and one of `Findings`, under those names. Whatever
it lacks, or if there is no such module, the console shows the latest frame and the verdict.
"""

from importlib import import_module
from importlib.util import find_spec

from gpupath.views import default

__all__ = ["find"]


def find(pipeline: str) -> tuple[type[default.Frames], type[default.Findings]]:
    """A pipeline's own two classes, or the default ones."""
    name = f"{__name__}.{pipeline}"
    own = import_module(name) if find_spec(name) else default
    return getattr(own, "Frames", default.Frames), getattr(own, "Findings", default.Findings)
