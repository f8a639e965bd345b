"""Settings and rig files as people type them."""

import re
import tomllib
from collections.abc import Collection
from typing import Any

from gpupath.errors import Error
from gpupath.io.files import PathLike, read_text

_ESCAPED_PATH = re.compile(r"(?:^[A-Za-z]:.*[\b\t\n\f\r]|[\b\t\n\f\r].*\.[A-Za-z]\w{1,6}\Z)", re.DOTALL)
_PATH_HINT = "Write a Windows path in single quotes, or with forward slashes."
_HINTS = {
    r'"[^"]*\\': _PATH_HINT,
    r"=\s*-?\d+,\d": "Write decimals with a point, and put several numbers in [brackets].",
    r"[\u2018\u2019\u201c\u201d]": "Use straight quotes.",
    r"=\s*(?:True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*(?!true|false)[A-Za-z]": "Put text in quotes.",
}


def read_toml(path: PathLike, verbatim: Collection[str] = ()) -> dict[str, Any]:
    """A TOML file, with its keys in lower case and with underscores.

    Tables named in `verbatim` have keys that are the user's own words, which stay as they are.
    """
    text = read_text(path)

    def tidy(value: Any, name: str) -> Any:
        if isinstance(value, str) and _ESCAPED_PATH.search(value[:1000]):
            raise Error(f"{path}: {name} is {value!r}, as a backslash in double quotes is an escape. {_PATH_HINT}")
        if isinstance(value, list):
            return [tidy(item, name) for item in value]
        if not isinstance(value, dict):
            return value
        table = {}
        for key, item in value.items():
            plain = key if name in verbatim else re.sub(r"[\s-]+", "_", key.strip().lower())
            if plain in table:
                raise Error(f"{path} gives {plain} twice.")
            table[plain] = tidy(item, plain)
        return table

    try:
        return dict(tidy(tomllib.loads(text), ""))
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1][:200].strip()
        hint = next((f" {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, line)), "")
        raise Error(f"{path} is not valid TOML: {error}{f', in `{line}`' * bool(line)}.{hint}") from error
