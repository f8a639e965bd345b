"""A refusal names the file's true format, and never shows its bytes."""

import pytest

from gpupath.errors import Error
from gpupath.io.files import parsing, read_text
from gpupath.io.formats import READ, UNREAD, refuse_unread


def failure(path, error):
    with pytest.raises(Error) as caught, parsing(path, "an image"):
        raise error
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("slide.VSI", b"II*\0\x08\0\0\0", "Olympus VSI slide, which gpupath does not read. Export it as OME-TIFF"),
        ("brain.nii.gz", b"", "NIfTI"),
        ("renamed.tif", bytes(128) + b"DICM", "DICOM"),
        ("site.txt", b"WIT_PR06\0\0", "WITec"),
        ("stack.tif", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("stack.tif", b"p\0\0\0\x10\n\0\0*", "it is a Leica LIF image"),
        ("stack.tif", b"\x89PNG\r\n", "it is a PNG picture. If it is the right file, end its name in .png"),
    ],
)
def test_another_format_is_named_and_not_called_damaged(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    message = failure(tmp_path / name, ValueError("no"))
    assert words in message
    assert "damaged" not in message


def test_a_broken_file_is_called_so_without_its_bytes(tmp_path):
    (path := tmp_path / "cut.tif").write_bytes(b"II*\0")
    refuse_unread(path)
    for quoted in (repr(b"\x00\x1b[2J it's"), "\x1b[2J\ufffd", repr("\x00\x01")):
        message = failure(path, ValueError(f"bad header {quoted} here"))
        assert message.endswith("it is damaged or cut short (ValueError: bad header ... here).")
    assert "damaged" not in failure(path, NotImplementedError("chroma subsampling"))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("path,label\n".encode("utf-16"), "UTF-16"),
        ("path,label\n".encode("utf-16-le"), "UTF-16"),
        (b"\x89PNG\r\n\0\0\1", "PNG picture"),
        (b"\x01\x02\0\0\0\x07", "not text"),
    ],
)
@pytest.mark.parametrize("errors", ["strict", "replace"])
def test_what_is_not_utf8_text_is_named(tmp_path, data, words, errors):
    (tmp_path / "table.csv").write_bytes(data)
    with pytest.raises(Error, match=words):
        read_text(tmp_path / "table.csv", errors)


def test_no_ending_has_two_meanings():
    endings = [ending for each in UNREAD + READ for ending in each.endings.split() if ending != ".zip"]
    assert len(endings) == len(set(endings))
