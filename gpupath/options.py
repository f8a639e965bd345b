"""Frozen, validated options. Python keywords, command-line options and TOML keys all come from these classes."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from gpupath.errors import Error, suggestion


class Options(BaseModel):
    """Base of every set of options. The docstring under a field is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    NEVER_FROM_A_MODEL: ClassVar[tuple[str, ...]] = ()
    """Settings that a model does not bring with it, such as the name of code to run."""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, raising `gpupath.Error` with the name of each bad one. None means not given."""
        (given,) = split(values, cls)
        try:
            return cls.model_validate({k: _spelt(v, cls.model_fields[k].annotation) for k, v in given.items()})
        except ValidationError as error:
            raise Error(describe(error)) from None


def split(values: Mapping[str, Any], *kinds: type[Options]) -> list[dict[str, Any]]:
    """Deal keywords out to the classes that own them. An unknown key is an error; None means not given."""
    known = {name for kind in kinds for name in kind.model_fields}
    for name in values:
        if name not in known:
            raise Error(f"There is no option {name!r}. {suggestion(name, known)}")
    return [{k: v for k, v in values.items() if k in kind.model_fields and v is not None} for kind in kinds]


def describe(error: ValidationError) -> str:
    """Pydantic's findings as sentences."""
    sentences = []
    for problem in error.errors():
        name = ".".join(part for part in problem["loc"] if isinstance(part, str))
        message = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if problem["type"] == "missing":
            sentences.append(f"{name} lacks a value.")
        elif name:
            sentences.append(f"{name} is {problem['input']!r}: {message[0].lower()}{message[1:]}.")
        else:
            sentences.append(f"{message}.")
    return " ".join(dict.fromkeys(sentences))


def _spelt(value: Any, annotation: Any) -> Any:
    """A choice in the letter case that `annotation` has it."""
    if isinstance(value, str):
        for choice in get_args(annotation):
            if not isinstance(choice, str):
                value = _spelt(value, choice)
            elif choice.casefold() == value.strip().casefold():
                return choice
    return value


def _numbers(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    parts = [part.strip(",") for part in re.split(r"[\s;x×]+", value.strip("()[] "))]
    if len(parts) == 1 and ("." in value or value.count(",") > 1):
        return parts[0].split(",")
    return [part.replace(",", ".") for part in parts if part]


NUMBERS = BeforeValidator(_numbers)
"""Lets a tuple of numbers be typed into one cell: `1 0.4 0.4`, `1, 0.4, 0.4` or `1 x 0,4 x 0,4`."""
