"""Lines that touch a spectrum's numbers: each is passed over or refused, and none becomes a point or hides one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupath import Error
from gpupath.io.spectra.reading import read_spectra

AXIS = np.arange(400.0, 460, 5)
COUNTS = np.array([1520.0, 1533, 1561, 1602, 1750, 1911, 1840, 1700, 1655, 1590, 1571, 1549])


def lines(*columns):
    return "".join(",".join(f"{cell:.10g}" for cell in row) + "\n" for row in zip(*columns, strict=True))


BODY, WIDE = lines(AXIS, COUNTS), lines(AXIS, COUNTS, COUNTS / 7)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("edges") / "site.txt"

    def read(text, **options):
        path.write_text(text, encoding="utf-8")
        return read_spectra(path, **options)

    return read


@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("12,2\n", ""),
        ("1,12\n", ""),
        ("12\n", ""),
        ("", "12,2\n"),
        ("", "0,0\n"),
        ("", "0,0\n" * 40),
        ("0,0\n" * 2, "-1,-1\n"),
        ("12,2\n", "0,0\n" * 3),
        ("15,2\n", "0,0\n" * 3),
        ("-,-\n", ""),
        ("[-],[-]\n", ""),
        ("-,counts\n", ""),
    ],
)
def test_a_size_padding_and_dashes_for_units_change_nothing(read, above, below, separator):
    spectra = read(f"Wavelength,R\n{above}{BODY}{below}".replace(",", separator))
    assert (spectra.channels, spectra.axis.tolist()) == (["R"], AXIS.tolist())
    assert spectra.intensity.tolist() == [COUNTS.tolist()]


def test_likewise_in_wider_tables_and_in_pairs(read):
    clean = read(f"nm,330,340\n{WIDE}")
    for text in (f"nm,330,340\n12,3\n{WIDE}", f"nm,330,340\n-,-,-\n{WIDE}0,0,0\n"):
        assert (read(text).channels, read(text).intensity.tolist()) == ([330, 340], clean.intensity.tolist())
    assert read(f"R,Wavelength\n{lines(COUNTS, AXIS)}0,0\n").axis.tolist() == AXIS.tolist()
    pairs = read("nm,330,nm,340\n" + lines(AXIS, COUNTS, AXIS * (AXIS < 450), COUNTS * (AXIS < 450)))
    assert pairs.axis.tolist() == AXIS.tolist() and np.isnan(pairs.intensity).sum(axis=1).tolist() == [0, 2]
    assert read(f"-,-\n{BODY}").channels == read(f"nm,-\n{BODY}").channels == ["spectrum"]


@pytest.mark.parametrize(
    ("above", "below"),
    [("100,5\n", ""), ("432,1\n", ""), ("3,7\n2024,5\n", ""), ("", "9999,9999\n" * 5), ("100,5\n", "9999,0\n")],
)
def test_other_numbers_apart_from_the_axis_are_refused_unless_they_are_said_to_be_points(read, above, below):
    text = above + lines(np.arange(400, 520, 5), np.tile(COUNTS, 2)) + below
    with pytest.raises(Error, match=r"lie apart from its axis.*--rows emission"):
        read(text)
    assert len(read(text, rows="emission").axis) > 24


@pytest.mark.parametrize(
    "axis",
    [
        np.arange(13.0),  # its last row is `12,2`, and its first `0,0`
        np.arange(0.0, -13, -1),
        1e7 / np.arange(400.0, 4000, 100),
        np.array(sorted(range(900, 1015, 5), key=str), float),
        np.array([365.0, 405, 450, 470, 525, 590, 630, 660, 730, 850, 940, 1200]),
        np.r_[400:420:2, 600:620:2].astype(float),
    ],
)
def test_points_that_only_look_like_such_lines_are_kept(read, axis):
    spectra = read(lines(axis, np.r_[0, np.resize(COUNTS, len(axis) - 2), 2]))
    np.testing.assert_allclose(spectra.axis, np.sort(axis))


@given(
    first=st.integers(200, 900),
    step=st.sampled_from([0.37, 1, 5, -1]),
    points=st.integers(3, 80),
    padding=st.integers(0, 100),
    sized=st.booleans(),
)
def test_any_spectrum_comes_back_from_between_its_size_and_padding(read, first, step, points, padding, sized):
    axis = first + step * np.arange(points)
    text = f"{points},2\n" * sized + lines(axis, np.resize(COUNTS, points)) + "0,0\n" * padding
    np.testing.assert_allclose(read(text).axis, np.sort(axis))


@pytest.mark.parametrize("titles", ["", "nm,R\n", "Wavelength,R\nnm,counts\n"])
@pytest.mark.parametrize("row", [",1510", ",0.731", "NaN,1510", "#VALUE!,1510", "39S,1510", "?,1510.5"])
def test_a_first_point_with_no_wavelength_is_refused(read, titles, row):
    with pytest.raises(Error, match=r"first row of numbers.*wavelength"):
        read(f"{titles}{row}\n{BODY}")


@pytest.mark.parametrize(
    "text",
    [
        f"nm,R\nlost,1510\n{BODY}",
        f"nm,R\n,1510\n{BODY}".replace(",", " "),
        f"nm,A,B\n,1510,215.7\n{WIDE}",
        f",1510,215.7\n{WIDE}",
        f"{BODY},1540\n",
        f"{BODY}NaN,1540\n",
    ],
)
def test_so_is_one_in_other_tables_or_at_the_end(read, text):
    with pytest.raises(Error, match=r"first row of numbers|line 13 interrupts"):
        read(text)


@pytest.mark.parametrize(
    ("above", "channel"),
    [
        (",330", 330),
        (",0", "spectrum 0"),
        ("wavelength,1510 nm", 1510),
        ("Wavelength,S1c\nnm,CPS\n,330", 330),
        ("Integration time,1600", "spectrum"),
    ],
)
def test_titles_and_settings_are_not_taken_for_such_a_point(read, above, channel):
    spectra = read(f"{above}\n{BODY}")
    assert (spectra.channels, len(spectra.axis)) == ([channel], len(AXIS))


@pytest.mark.parametrize("title", ["", "#N/A", "inf", "4O0"])
def test_with_a_spectrum_a_row_a_first_column_with_no_wavelength_is_refused(read, title):
    def study(first):
        rows = (f"p{n},{each:g},{lines(*(COUNTS[1:, None] + n))}" for n, each in enumerate(first))
        return f"subject,{title},{lines(*AXIS[1:, None])}{''.join(rows)}"

    with pytest.raises(Error, match="column before the spectra"):
        read(study([1520, 1525, 1519]))
    assert len(read(study([34, 71, 58])).sites) == 3
