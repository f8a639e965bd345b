"""Pages are passed on, so they hold no subject's name and no folder."""

import re
from pathlib import PureWindowsPath

from gpupath.io.store.recording import is_recording

_FOLDERS = re.compile(r"(?<![\w.)])(?:[A-Za-z]:)?[/\\]+(?:(?:(?!\.\w{1,5}[ ,])[^/\\:])*[^/\\:\s][/\\])+")
"""Of an absolute path in a sentence. A folder's name may hold spaces, and ends before what looks like a file's."""
_QUOTED_SUBJECT = re.compile(r"""(?<=subject )('[^']*'|"[^"]*")""")


def file_name(path: str, subject: str | None = None) -> str:
    """The last part of a path; or nothing if that names the subject, as the name of a recording does."""
    name = PureWindowsPath(path).name
    return "" if is_recording(name) or (subject and _letters(subject) in _letters(name)) else name


def shareable(text: str, path: str | None, subject: str | None = None) -> str:
    """A reason or an error about the specimen at `path`, with no folder and no subject."""
    if path:
        shown = file_name(path, subject) or "the specimen"
        text = text.replace(path, shown) if "/" in path or "\\" in path else text
        text = _FOLDERS.sub("", text).replace(PureWindowsPath(path).name or shown, shown)
    return _QUOTED_SUBJECT.sub("(withheld)", _FOLDERS.sub("", text))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())
