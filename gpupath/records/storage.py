"""A record as a tree of plain values, and back."""

from __future__ import annotations

from dataclasses import Field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from gpupath.errors import Error

UNSTORED = {"stored": "never"}
"""The metadata of a record's field that lives only in memory."""
ADDED = {"stored": "from format 2"}
"""The metadata of a field that older files lack. They get its default."""


def to_tree(value: Any) -> Any:
    """A record's stored fields as nested dictionaries."""
    if is_dataclass(value):
        return {each.name: to_tree(getattr(value, each.name)) for each in _stored(type(value))}
    return {key: to_tree(item) for key, item in value.items()} if isinstance(value, dict) else value


def from_tree(kind: Any, value: Any, where: str) -> Any:
    """`value` as the annotated type `kind`, so that a damaged file is refused when it is opened and not when used."""
    container, parts = get_origin(kind) or kind, get_args(kind)
    if container is UnionType:
        return None if value is None else from_tree(parts[0], value, where)
    if is_dataclass(kind):
        hints, stored = _hints(container), _stored(container)
        needed = {each.name for each in stored if each.metadata != ADDED}
        if isinstance(value, dict) and needed <= value.keys() <= {each.name for each in stored}:
            return container(
                **{name: from_tree(hints[name], item, f"{where}'s {name}") for name, item in value.items()}
            )
    elif container in (list, tuple):
        if isinstance(value, list):
            return container(from_tree(parts[0], item, where) for item in value)
    elif container is dict:
        if isinstance(value, dict):
            return {key: from_tree(parts[1], item, where) for key, item in value.items()}
    elif kind is Any or isinstance(value, int | float if kind is float else container):
        return value
    raise Error(f"{where} lacks a part, or has one of the wrong kind.")


def _stored(kind: Any) -> list[Field[Any]]:
    return [each for each in fields(kind) if each.metadata != UNSTORED]


_hints = cache(get_type_hints)
