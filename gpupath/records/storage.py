"""A record as a tree of plain values, and back."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from gpupath.errors import Error


def to_tree(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: to_tree(getattr(value, each.name)) for each in fields(value)}
    return {key: to_tree(item) for key, item in value.items()} if isinstance(value, dict) else value


def from_tree(kind: Any, value: Any, where: str) -> Any:
    """`value` as the annotated type `kind`, so that a damaged file is refused when it is opened and not when used."""
    container, parts = get_origin(kind) or kind, get_args(kind)
    if container is UnionType:
        return None if value is None else from_tree(parts[0], value, where)
    if is_dataclass(kind):
        hints = _hints(container)
        if isinstance(value, dict) and value.keys() == hints.keys():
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


_hints = cache(get_type_hints)
