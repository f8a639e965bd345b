"""Pages are passed on, so they hold no subject's name and no folder."""

import re
from pathlib import PureWindowsPath

from gpupath.io.store.recording import is_recording
from gpupath.io.tables.delimited import plain

_FOLDERS = re.compile(r"(?<![\w.)])(?:[A-Za-z]:)?[/\\]+(?:(?:(?!\.\w{1,5}[ ,])[^/\\:])*[^/\\:\s][/\\])+")
"""Of an absolute path in a sentence. A folder's name may hold spaces, and ends before what looks like a file's."""
_QUOTED_SUBJECT = re.compile(r"""(?<=subject )('[^']*'|"[^"]*")""")
_FILE = re.compile(r"[^\s'\"(]*\w\.[A-Za-z]\w{0,4}\b")
_WORD = re.compile(r"[^\W_]{3,}")


def file_name(path: str, subject: str | None = None) -> str:
    """The last part of a path; or nothing if that gives the subject away, as the name of a recording does."""
    name = PureWindowsPath(path).name
    return "" if is_recording(name) or (subject and _gives_away(name, subject)) else name


def shareable(text: str, path: str | None, subject: str | None = None) -> str:
    """A reason or an error about the specimen at `path`, with no folder and no subject."""
    if path:
        shown = file_name(path, subject) or "the specimen"
        text = text.replace(path, shown) if "/" in path or "\\" in path else text
        text = _FOLDERS.sub("", text).replace(PureWindowsPath(path).name or shown, shown)
    text = _QUOTED_SUBJECT.sub("(withheld)", _FOLDERS.sub("", text))
    if subject:  # the specimen's other files, such as its tiles, may be named after it too
        text = _FILE.sub(lambda found: file_name(found[0], subject) or "a file", text)
        text = re.sub(re.escape(subject), "(withheld)", text, flags=re.IGNORECASE) if _WORD.search(subject) else text
    return text


def _gives_away(name: str, subject: str) -> bool:
    """A surname or a number is enough. So is the file's own name, where each row is taken as a subject."""
    parts = [subject, PureWindowsPath(subject).name, *_WORD.findall(subject)]
    return any(_letters(part) in _letters(name) for part in parts)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", plain(text))
