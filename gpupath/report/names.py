"""Pages are passed on, so they hold no subject's name, no folder, and no file's name, which may be a person's."""

import re
from pathlib import PureWindowsPath

_ENDING = r"(?:\.[A-Za-z]\w{0,4})+\b"
_FOLDERS = r"(?<![\w.)])(?:[A-Za-z]:)?[/\\]+(?:(?:(?!\.\w{1,5}[ ,])[^/\\:])*[^/\\:\s][/\\])+"
"""Of an absolute path in a sentence. A folder's name may hold spaces, and ends before what looks like a file's."""
_PATH = re.compile(rf"{_FOLDERS}(?:(?:(?![.:;] )[^/\\])*?\w{_ENDING}|[^\s,:;]*[^\s,:;.])?")
_FILE = re.compile(rf"(?:\b[^\W\d_a-z][\w-]*,? )*[^\s'\"(]*\w{_ENDING}")
"""A name with no folder. Where it begins is not known, so the capitalised words before it count as part of it."""
_QUOTED_SUBJECT = re.compile(r"""(?<=subject )('[^']*'|"[^"]*")""")
_WORD = re.compile(r"[^\W_]{3,}")


def shareable(text: str, path: str | None, subject: str | None = None) -> str:
    """A reason or an error about the specimen at `path`, with no file, no folder and no subject."""
    if name := PureWindowsPath(path or "").name:
        own = rf"(?:{re.escape(str(path))}|(?:{_FOLDERS}|(?<![\w/\\.-])){re.escape(name)})"
        text = re.sub(rf"(?<!\w){own}(?![\w/\\-]|\.\w)", "the specimen", text)
    text = _QUOTED_SUBJECT.sub("(withheld)", _FILE.sub("a file", _PATH.sub("a file", text)))
    if subject and _WORD.search(subject):
        text = re.sub(re.escape(subject), "(withheld)", text, flags=re.IGNORECASE)
    return text
