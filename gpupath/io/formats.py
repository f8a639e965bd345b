"""What a file is, by its first bytes or its ending, so that a refusal can name it and say what to export instead.

Nothing here chooses a reader. It is asked only once a file has no reader, or its reader has failed.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from gpupath.errors import Error

_HEAD_BYTES = 512

_OME = "Convert it to OME-TIFF, with Bio-Formats' `bfconvert` or with Fiji."
_OME_SLIDE = "Export it as OME-TIFF from the scanner's software or from QuPath."
_UNPACK = "Unpack it, and give what is inside."
_CSV = "Save it as CSV, or as an Excel workbook (.xlsx)."


def _text_from(software: str) -> str:
    return f"Export it from {software} as text (CSV or ASCII) or as JCAMP-DX."


class Format(NamedTuple):
    """A kind of file."""

    name: str
    """With its article, as a sentence would have it."""
    endings: str
    """Set apart by spaces."""
    signature: bytes = b""
    """A pattern that its first bytes match, if it has one that no other format shares."""
    instead: str = ""
    """What to do, if gpupath does not read it."""


UNREAD = (
    # Stacks and slides
    Format("an Olympus VSI slide", ".vsi .ets", b"SIS\0", _OME_SLIDE),
    Format("an Olympus POIR archive", ".poir .mpoir", b"", "Unpack it as a ZIP, and give the .oir file inside."),
    Format("a Zeiss AxioVision image", ".zvi", b"", _OME),
    Format("a Leica LCS experiment", ".lei", b"", _OME),
    Format("a DeltaVision or MRC stack", ".dv .r3d .mrc", b".{208}MAP ", _OME),
    Format("an Image Cytometry Standard image", ".ics .ids", b"", _OME),
    Format("a SlideBook file", ".sld .sldy", b"", "Export it from SlideBook as OME-TIFF."),
    Format("a MetaMorph ND series", ".nd", b"", _OME),
    Format("a Bio-Rad PIC stack", ".pic", b"", _OME),
    Format("a Volocity library", ".mvd2", b"", _OME),
    Format("an Imspector measurement", ".msr .obf", b"OMAS_BF", _OME),
    Format("a Scanbox recording", ".sbx", b"", "Export it from Scanbox as TIFF."),
    Format("a Becker & Hickl lifetime image", ".sdt", b"", "Export its intensity image from SPCImage as TIFF."),
    Format("a PicoQuant photon stream", ".ptu", b"PQTTTR", "Export its intensity image from SymPhoTime as TIFF."),
    Format("a NIfTI volume", ".nii .nii.gz", b".{344}n\\+1\0", _OME),
    Format("an NRRD volume", ".nrrd .nhdr", b"NRRD000", _OME),
    Format("a MetaImage volume", ".mha .mhd", b"", _OME),
    Format("a DICOM image", ".dcm .dicom", b".{128}DICM", f"Only whole slides are read from DICOM. {_OME}"),
    Format("a Philips iSyntax slide", ".isyntax .i2syntax", b"", "Export it from Philips' software as TIFF."),
    Format("a KFBio slide", ".kfb", b"", "Convert it to SVS with the scanner's software."),
    Format("a JPEG 2000 picture", ".jp2 .j2k", b"\0\0\0\x0cjP  ", _OME),
    Format("a HEIF picture", ".heic .heif", b".{4}ftyphei", "Save it as TIFF or PNG."),
    Format("a GIF picture", ".gif", b"GIF8[79]a", "Export the original as TIFF or PNG."),
    Format("a Photoshop document", ".psd", b"8BPS", "Export the original as TIFF."),
    Format("a video", ".avi .mp4 .mov", b"RIFF.{4}AVI ", "Export the original frames as TIFF."),
    Format("bare values with no header", ".raw .bin", b"", "Export it as OME-TIFF, or as text if it is a spectrum."),
    # Annotations
    Format("an ImageJ ROI", ".roi", b"Iout\0", "Export the outlines as GeoJSON or as a label image."),
    Format("QuPath's own data", ".qpdata .qpproj", b"", "In QuPath, use File > Export objects as GeoJSON."),
    # Spectra
    Format("a WITec project", ".wip .wid", b"WIT_(?:PR|DA)", "Export the spectra from WITec Project as a text table."),
    Format("a LabSpec file", ".l6s .l6m .l6v .ngs .ngc", b"LabSpec6|NGSNextGen", _text_from("LabSpec")),
    Format("a Renishaw WiRE 2 file", ".wxd", b"", "Save it from WiRE as .wdf or as text."),
    Format("a Thermo OMNIC file", ".spa .spg .srs", b"Spectral (?:Data|Exte) File", _text_from("OMNIC")),
    Format("a PerkinElmer spectrum", ".sp .fsm", b"PEPE(?:2D|Data)", _text_from("Spectrum")),
    Format("a Jasco spectrum", ".jws .jwb", b"", _text_from("Spectra Manager")),
    Format("a Shimadzu spectrum", ".ispd .vspd .fs2f .fs3f", b"", _text_from("LabSolutions")),
    Format("a Hitachi fluorescence scan", ".fds .fd3", b"", _text_from("FL Solutions")),
    Format("an Agilent Cary scan", ".fbsw .fsw .bsw .dsw", b"", _text_from("Cary's software")),
    Format("an Origin project", ".opj .opju .ogw", b"CPYU?A ", _text_from("Origin, FluorEssence or Aqualog")),
    Format("an Andor SIF file", ".sif", b"Andor Technology", _text_from("Solis")),
    Format("an Ocean processed spectrum", ".procspec .ocv", b"", _text_from("OceanView or SpectraSuite")),
    Format("an Avantes spectrum", ".raw8 .rfl8 .abs8 .trm8 .irr8 .roh .trm", b"AVS8\\d", _text_from("AvaSoft")),
    Format("an ASD spectrum", ".asd", b"", _text_from("ViewSpec")),
    # Tables
    Format("a Numbers spreadsheet", ".numbers", b"", _CSV),
    Format("a Parquet table", ".parquet", b"PAR1", _CSV),
    Format("an Arrow table", ".feather .arrow", b"ARROW1", _CSV),
    Format("R's own data", ".rds .rda .rdata", b"", "Write it from R with write.csv."),
    Format("an SPSS, Stata or SAS table", ".sav .dta .sas7bdat", b"", _CSV),
    Format("a Python pickle", ".pkl .pickle", b"", "Opening one can run code. Save a table as CSV, an image as TIFF."),
    # What a file often is by mistake
    Format("a PDF document", ".pdf", b"%PDF-", "Give the data from which it was made."),
    Format("a Word or RTF document", ".doc .docx .rtf", rb"\{\\rtf", "Save it as plain text."),
    Format("a web page", ".html .htm", rb"(?i:\s*<(?:!doctype html|html))", "If it was downloaded, fetch it again."),
    Format("a Git LFS pointer", "", b"version https://git-lfs", "Fetch the file itself with `git lfs pull`."),
    Format("a Windows shortcut", ".lnk", b"", "Give the file to which it points."),
    Format("an archive", ".zip .gz .tgz .tar .bz2 .xz .7z .rar", b"\x1f\x8b\x08|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ", _UNPACK),
)

READ = (
    Format("a TIFF image", ".tif .tiff .btf .tf8 .lsm .stk .svs .ndpi .scn .bif .qptiff", b"II[*+]\0|MM\0[*+]"),
    Format("a PNG picture", ".png", b"\x89PNG"),
    Format("a JPEG picture", ".jpg .jpeg", b"\xff\xd8\xff"),
    Format("an HDF5 file", ".h5 .hdf5 .hdf .ims", b"\x89HDF"),
    Format("a NumPy array", ".npy", b"\x93NUMPY"),
    Format("a MATLAB file", ".mat", b"MATLAB \\d"),
    Format("a Zeiss CZI image", ".czi", b"ZISRAWFILE"),
    Format("a Nikon ND2 image", ".nd2", b"\xda\xce\xbe\x0a"),
    Format("a Leica LIF image", ".lif", b"p\0\0\0.{4}\\*"),
    Format("an Olympus OIR image", ".oir", b"OLYMPUSRAWFORMAT"),
    Format("a Renishaw WDF spectrum", ".wdf", b"WDF1"),
    Format("a Bruker OPUS spectrum", ".0", b"\n\n\xfe\xfe"),
    Format("a workbook or a ZIP archive", ".xlsx .xlsm .xlsb .ods .npz .zip", b"PK\x03\x04"),
)


def identify(path: str | os.PathLike[str]) -> Format | None:
    """The format of a file, if it is a known one. Its first bytes count for more than its name."""
    try:
        if not Path(path).is_file():
            return None
        with Path(path).open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return None
    # Many vendors' formats are a TIFF or a ZIP inside, so their endings come before those signatures.
    return _by_signature(UNREAD, head) or _by_ending(UNREAD, path) or _by_signature(READ, head)


def refuse_unread(path: str | os.PathLike[str]) -> None:
    """Raise an `Error` that names the format and what to export, if `path` is in one that gpupath does not read.

    Call it just before refusing a file for its ending:

        refuse_unread(path)
        raise Error(f"{path} is not a kind of image that gpupath reads.")
    """
    if (found := identify(path)) and found.instead:
        raise Error(f"{path} is {found.name}, which gpupath does not read. {found.instead}")


def refuse_other(path: str | os.PathLike[str], kind: str) -> None:
    """Raise an `Error` if a file that failed as `kind` is in some other format, and so not damaged."""
    refuse_unread(path)
    if (found := identify(path)) and not _by_ending([found], path):
        raise Error(
            f"{path} cannot be read as {kind}: it is {found.name}. If it is the right file, end its name in "
            f"{found.endings.split()[0]}."
        )


def _by_signature(formats: tuple[Format, ...], head: bytes) -> Format | None:
    return next((each for each in formats if each.signature and re.match(each.signature, head, re.DOTALL)), None)


def _by_ending(formats: tuple[Format, ...] | list[Format], path: str | os.PathLike[str]) -> Format | None:
    name = Path(path).name.lower()
    return next((each for each in formats if name.endswith(tuple(each.endings.split()))), None)
