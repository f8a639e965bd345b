"""What lets a slide's steps run side by side."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from gpupath.device import threads

T = TypeVar("T")


def beside(work: Callable[[], T], chores: Sequence[Callable[[], object]]) -> T:
    """Do `work` on this thread, which may drive a GPU, while the others do the `chores` and then help with it.

    Chores that have not begun when it ends are dropped, so each must be something that is otherwise done on demand.
    """
    caller, left = threading.get_ident(), iter(chores)

    def share() -> Any:
        try:
            if threading.get_ident() == caller:
                return work()
            for chore in left:
                chore()
        finally:
            list(left)

    return threads.together(share, 1 + len(chores))[0]


class lazy(Generic[T]):
    """`functools.cached_property`, which in Python 3.11 lets only one thread at a time compute it, for any instance."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
