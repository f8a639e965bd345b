"""Command-line options derived from the classes that define them."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

from cyclopts import Group, Parameter, validators
from pydantic.fields import FieldInfo

from gpupath.cli.output import reserved_stdout
from gpupath.device import DeviceName
from gpupath.io.store.sources import refuse_source
from gpupath.io.toml import read_toml
from gpupath.options import NUMBERS, Options, split

DeviceOption = Annotated[DeviceName, Parameter(help="Where to compute. Only auto falls back to the CPU.")]
ModelOption = Annotated[Path | None, Parameter(help="A model from `train`. Without one, no class is given.")]
JsonOption = Annotated[bool, Parameter(name="--json", help="Print JSON, and nothing else, on stdout.")]
LabelsOption = Annotated[Path | None, Parameter(help="A table of further columns, by subject and perhaps site.")]
PrevalenceOption = Annotated[
    float | None,
    Parameter(
        help="The share of the positive class in use, for predictive values.", validator=validators.Number(gt=0, lt=1)
    ),
]
OverwriteOption = Annotated[bool, Parameter(help="Replace the output if it exists.")]

_SettingsFile = Annotated[Path | None, Parameter(help="A TOML file with any of the options below. Options win.")]

Command = Callable[..., int | None]


def with_options(**groups: type[Options]) -> Callable[[Command], Command]:
    """Give a command an option for each field of these classes, and `--settings FILE.toml` with the same keys.

    The command gets those that the user gave as its `**options`. Each keyword here titles a group in the help.
    """

    # These are parsed as a manifest's cell is, so `1 0.4 0.4` and `1,0.4,0.4` both work.
    numbers = {name for kind in groups.values() for name, field in kind.model_fields.items() if _takes_numbers(field)}

    def extend(command: Command) -> Command:
        @wraps(command)
        def extended(*args: Any, settings: Path | None = None, **given: Any) -> int | None:
            saved = read_toml(settings) if settings else {}
            split(saved, *groups.values())
            given |= {name: " ".join(map(str, given[name])) for name in given.keys() & numbers}
            if given.get("out"):
                refuse_source(given["out"], [settings])
            with reserved_stdout() if given.get("as_json") else nullcontext():
                return command(*args, **{**saved, **given})

        parameters = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        parameters.append(_keyword("settings", _SettingsFile))
        for title, kind in groups.items():
            group = Group.create_ordered(title.capitalize())
            parameters += [_option(name, field, group) for name, field in kind.model_fields.items()]
        extended.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        extended.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        del extended.__wrapped__
        return extended

    return extend


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _option(name: str, field: FieldInfo, group: Group) -> inspect.Parameter:
    text = " ".join((field.description or "").split())
    if not field.is_required() and field.default_factory is None and field.default not in (None, (), False):
        default = " ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
        text += f" [default: {default}]"
    kind, any_length = field.annotation, _mentions(field.annotation, ...)
    if any_length and _takes_numbers(field):
        kind = tuple[str, ...]
    negative = f"--no-{name.replace('_', '-')}" if field.default is True or field.annotation == bool | None else ()
    option = Parameter(help=text, group=group, consume_multiple=any_length, negative=negative, show_default=False)
    return _keyword(name, Annotated[kind | None, option])  # type: ignore[operator]


def _takes_numbers(field: FieldInfo) -> bool:
    return _mentions(field.rebuild_annotation(), NUMBERS)


def _mentions(annotation: Any, part: object) -> bool:
    return annotation is part or any(_mentions(inner, part) for inner in get_args(annotation))


ManifestArgument = Annotated[Path, Parameter(help="A CSV with a specimen a row: path, label, subject, ...")]
