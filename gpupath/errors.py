"""The errors that a user can mend."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Error(Exception):
    """Something about the input or the set-up is wrong; the message names the cause and the remedy."""


class DeviceError(Error):
    """The device cannot do the work: there is no usable GPU, or too little memory."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the known word nearest to a misspelt one, or else all of them."""
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"The choices are: {', '.join(choices)}."


def printable(text: object) -> str:
    """Text for a terminal. Control characters from a label or a file's name are spelt out, so that none is obeyed."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))
