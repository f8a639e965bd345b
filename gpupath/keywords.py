"""Gives a function a keyword for each field of its options, so that `help` and editors show what is defined once."""

import inspect
import operator
import textwrap
from collections.abc import Callable, Sequence
from functools import reduce, wraps
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ParamSpec, TypeVar, Union, get_args, get_origin

from gpupath.errors import Error
from gpupath.options import Options

P = ParamSpec("P")
R = TypeVar("R")


def takes(**groups: type[Options]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Spell out a function's `**options` as the fields of these classes, and let it take each class whole too.

    Under `@takes(settings=Settings)`, `f(diameter_um=9)` and `f(settings=Settings(diameter_um=9))` are the same call,
    and a keyword wins over the object. Only the fields that were set in the object count as given.
    """

    def extend(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        own = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}

        @wraps(function)
        def extended(*args: Any, **keywords: Any) -> R:
            by_position = list(own)[: len(args)]
            for name in groups.keys() & keywords.keys():
                for field, value in _given(name, groups[name], keywords.pop(name)).items():
                    if keywords.get(field) is None and field not in by_position:
                        keywords[field] = value
            return function(*args, **keywords)

        added = {name: (kind | None, None, f"`{kind.__name__}` as one object.") for name, kind in groups.items()}
        for kind in groups.values():
            for name, field in kind.model_fields.items():
                if name not in own:
                    added[name] = (_as_typed(field.annotation), field.default, field.description or "")
        parameters = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            for name, (annotation, default, _) in added.items()
        ]
        lines = "\n".join(f"{name}: {' '.join(text.split())}" for name, (_, _, text) in added.items())
        extended.__doc__ = f"{inspect.getdoc(function)}\n\nKeyword Args:\n{textwrap.indent(lines, '    ')}"
        extended.__signature__ = signature.replace(parameters=[*own.values(), *parameters])  # type: ignore[attr-defined]
        return extended

    return extend


def _given(name: str, kind: type[Options], options: object) -> dict[str, Any]:
    if options is None:
        return {}
    if not isinstance(options, kind):
        wanted, found = (f"{each.__module__}.{each.__name__}" for each in (kind, type(options)))
        raise Error(f"{name} must be a {wanted}, and is a {found}.")
    return {field: getattr(options, field) for field in options.model_fields_set & kind.model_fields.keys()}


def _as_typed(annotation: Any) -> Any:
    """What a caller may give for a field of this type: any sequence for a tuple, and text for a path."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(_as_typed, parts))
    if origin is Annotated:
        return _as_typed(parts[0])
    if origin is tuple:
        return Sequence[_as_typed(parts[0])]  # type: ignore[misc]
    return Path | str if annotation is Path else annotation
