import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpupath import Error
from gpupath.io.spectra.reading import read_spectra

AXIS = [400, 402.5, 405]
EEM = [[1.5, 2, 3], [4, 5.25, -6]]
"""At excitations of 330 and 340 nm."""

WIDE = "emission_nm,330,340\n400,1.5,4\n402.5,2,5.25\n405,3,-6\n"
BODY = WIDE.partition("\n")[2]
GERMAN = BODY.replace(",", ";").replace(".", ",")
JCAMP = """##TITLE= t
##XUNITS= 1/CM
##FIRSTX= 1
##LASTX= 10
##YFACTOR= 0.5
##NPOINTS= 10
##XYDATA= (X++(Y..Y))
{}
##END="""

MATRICES = {
    "wide": WIDE,
    "marked and spaced": "\ufeff" + WIDE.replace(",", " , ").replace("\n", "\r\n\r\n"),
    "descending": "Wavelength,340,330\n405,-6,3\n402.5,5.25,2\n400,4,1.5",
    "decimal commas": "Wellenlänge;330;340\n" + GERMAN,
    "quoted decimal commas": '"","330","340"\n400,"1,5",4\n"402,5",2,"5,25"\n405,3,-6\n',
    "title and margins": "Site 4,,,,\n2024,,,,\n,,,,\n,nm,ex330,340 nm,\n"
    + BODY.replace("\n", ",\n").replace("40", ",40"),
    "dated": f"2024-05-01\n{WIDE}\n2024-05-01 exported",
    "no corner": ",330,340\n" + BODY,
    "no corner cell": "330 340\n" + BODY.replace(",", "   "),
    "a corner of two words": "Wavelength (nm) 330 340\n" + BODY.replace(",", " "),
    "zero corner": "0,330,340\n" + BODY,
    "nan corner": "NaN,330,340\n" + BODY,
    "from R": '"","X330","X340"\n' + BODY,
    "from pandas": ",Wavelength,330,340\n0,400,1.5,4\n1,402.5,2,5.25\n2,405,3,-6\n",
    "from Origin": "Wavelength\t330\t340\nnm\tCPS\tCPS\n\tsite 4\tsite 4\n" + BODY.replace(",", "\t"),
    "pairs, from pandas": "nm,330,nm.1,340\n400,1.5,400,4\n402.5,2,402.5,5.25\n405,3,405,-6\n",
    "transposed": ",400,402.5,405\n330,1.5,2,3\n340,4,5.25,-6\n",
    "long": "Emission (nm);Channel;Intensity\n"
    "405;340;-6\n400;330;1,5\n402,5;330;2\n405;330,0;3\n400;340;4\n402,5;340;5,25",
    "hitachi": "Model:\tF-7000\nEX Slit:\t5.0 nm\n\nData Points\n\t330.000\t340.000\n" + BODY.replace(",", "\t "),
    "aqualog": "Sample - Blank\t330\t340\nnm\tµA\t\n" + GERMAN.replace(";", "\t"),
    "aqualog, normalised": "Sample - Blank\t330\t340\nnm\t\t\nNormalized by 8000.5\t\t\n" + BODY.replace(",", "\t"),
    "a note under the titles": "Wavelength,330,340\nsmoothed,,\n" + BODY,
    "doubled tabs": WIDE.replace(",", "\t\t"),
    "a repeated point": WIDE.replace("402.5,2,5.25", "402.5,1,5.25\n402.5,3,"),
    "fluoromax": "Wavelength\tS1c\tS1c\nnm\tCPS\tCPS\n\t330\t340\n" + BODY.replace(",", "\t"),
    "jasco": "NPOINTS,3,\nXYDATA,,\n,330,340\n" + BODY + "\n##### Extended Information\nSlit,5 nm\n",
    "cary": "a_EX_330.00,,a_EX_340.00,,\n"
    + "Wavelength (nm),Intensity (a.u.)," * 2
    + "\n400,1.5,400,4,\n402.5,2,402.5,5.25,\n405,3,405,-6,\n\na_EX_330.00,\nStart (nm)   400.00\n",
    "cary, scanning the excitation": "a_EM_400,,a_EM_402.5,,a_EM_405,\n"
    + "Wavelength (nm),Intensity," * 3
    + "\n330,1.5,330,2,330,3\n340,4,340,5.25,340,-6\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="site.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_spectra(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("layout", MATRICES)
def test_layouts_agree(read, layout):
    spectra = read(MATRICES[layout])
    assert (spectra.channels, spectra.axis.tolist(), spectra.intensity.tolist()) == ([330, 340], AXIS, EEM)
    assert spectra.unit == "nm"


@pytest.mark.parametrize(
    ("title", "encoding"), [("励起波長ソ表", "cp932"), ("Длина волны", "cp1251"), ("é…", "cp1252")]
)
def test_a_header_in_any_encoding(read, title, encoding):
    assert read(f'"{title}:","5.0 nm"\n"{title}",330,340\n{BODY}'.encode(encoding)).intensity.tolist() == EEM


@pytest.mark.parametrize(
    "text",
    [
        "400,1.5\n402.5,2\n405,3",
        "Operator:\tAdmin\n400\t1.5\n402.5\t2\n405\t3",
        "Integration time,100\n400,1.5\n402.5,2\n405,3",
        "Pixels: 3\n>>>>>Begin<<<<<\n400,00\t1,500\n402,50\t2,000\n405,00\t3,000\n>>>>>End<<<<<\n",
        "Number of Pixels in Processed Spectrum: 3\n>>Begin Processed Spectral Data<<\n400\t1.5\n402.5\t2\n405\t3",
        "  4.0E2   15E-1\n  4.025E2   2\n  4.05E2   3\n",
        "400,0 1,5\n402,5 2\n405 3\n",
        "Peaks\n1\t400\t402\t405\t3.0\nData Points\n400\t1.5\n402.5\t2\n405\t3\n",
        "##TITLE= t\n##NPOINTS= 3\n##XYPOINTS= (XY..XY)\n400,00, 1,500\n402,50, 2,000\n405,00, 3,000\n##END=",
        "##TITLE= t\n##NPOINTS= 3\n##XYPOINTS= (XY..XY)\n400,1.5; 402.5,2 $$ note\n405,3\n##END=",
    ],
)
def test_one_spectrum(read, text):
    spectra = read(text)
    assert (spectra.channels, spectra.axis.tolist(), spectra.intensity.tolist()) == (["spectrum"], AXIS, EEM[:1])


def test_names_units_and_gaps(read):
    spectra = read("Wavenumber [cm-1];Dunkel;Réf;Leer\n1000;1 234,5;NA;\n1002;;2;\n")
    assert (spectra.channels, spectra.unit) == (["Dunkel", "Réf", "Leer"], "1/cm")
    np.testing.assert_array_equal(spectra.intensity, [[1234.5, np.nan], [np.nan, 2], [np.nan, np.nan]])
    assert read(",330,reflectance\n400,1,2\n405,3,4").channels == [330, "reflectance"]
    assert read("1,5,6\n2,7,8", unit="eV").channels == ["spectrum 1", "spectrum 2"]


@pytest.mark.parametrize(
    ("header", "channels", "unit"),
    [
        ("#Wave\t\t#Dark\t\t#Light", ["#Dark", "#Light"], "1/cm"),
        ("X-Axis\ta\tb\nrel. 1/cm\tCCD cts\tCCD cts", ["a", "b"], "1/cm"),
        ("Wave\tSample\tDark\tScope\n[nm]\t[counts]\t[counts]\n", ["Sample", "Dark"], "nm"),
        ("##TITLE=t\n##XUNITS=1/CM\n##YUNITS=%T", ["spectrum 1", "spectrum 2"], "1/cm"),
        ("[Header]\nXAxisUnit = eV\n[Data]", ["spectrum 1", "spectrum 2"], "eV"),
        ("XUNITS\tFURLONGS\nXYDATA", ["spectrum 1", "spectrum 2"], "furlongs"),
        ("Raman shift at 785 nm (cm^-1)\t300\t600", ["spectrum 300", "spectrum 600"], "1/cm"),
        ("# wavenumber a b", ["spectrum 1", "spectrum 2"], "1/cm"),
        ("Frequency [THz]\ta\tb", ["a", "b"], "THz"),
        ("Wavelength\t0\t300", ["spectrum 0", "spectrum 300"], "nm"),
    ],
)
def test_a_header_gives_the_names_and_the_unit(read, header, channels, unit):
    spectra = read(f"{header}\n" + BODY.replace(",", "\t"))
    assert (spectra.channels, spectra.unit, spectra.intensity.tolist()) == (channels, unit, EEM)


@pytest.mark.parametrize(
    ("header", "axis", "unit"),
    [
        ("Pixel,Wavelength,Wavenumber,Raman Shift,Counts", "Raman Shift", "1/cm"),  # B&W Tek
        ("Column,Wavelength,Counts", "Wavelength", "nm"),  # LightField
        ("Wavelength,Counts,Row,Column", "Wavelength", "nm"),
        ("Wavelength,Energy (eV),Counts", "Wavelength", "nm"),
        (",x,Counts", "x", "nm"),
    ],
)
def test_counters_and_further_axes_are_not_spectra(read, header, axis, unit):
    count = np.arange(10)
    nm, counts = 800.5 + count, count * 7 % 5 + 0.5
    columns = dict.fromkeys(["", "Pixel", "Column"], count) | dict.fromkeys(["x", "Wavelength"], nm)
    columns |= {"Wavenumber": 1e7 / nm, "Raman Shift": 1e7 / 785 - 1e7 / nm, "Energy (eV)": 1240 / nm}
    columns |= {"Row": 0 * count, "Counts": counts}
    rows = np.transpose([columns[title] for title in header.split(",")]).tolist()
    spectra = read("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    assert (spectra.channels, spectra.unit, spectra.axis.tolist()) == (["Counts"], unit, columns[axis].tolist())
    assert spectra.intensity.tolist() == [counts.tolist()]


@pytest.mark.parametrize("start", ["$$ exported\n", "##JCAMP-DX= 4.24\n"])
def test_jcamp_need_not_start_with_its_title(read, start):
    assert read(start + JCAMP.format("1 1 2 3 3 2\n6 1 0 -1 -2 -3")).intensity.shape == (1, 10)


def test_the_files_of_a_witec_study_share_their_channel(read):
    header = "[Header]\nGraphName = site 4\n[Data]\nX-Axis\tsite 4\nrel. 1/cm\tCCD cts\n"
    spectra = read(header + "400\t1\n405\t2")
    assert (spectra.channels, spectra.unit) == (["CCD cts"], "1/cm")


def test_a_unit_s_origin_is_told(read):
    assert read(JCAMP.format("1AJT%jX").replace("1/CM", "SECONDS")).unit == "s"
    assert read(WIDE).origins.unit == "the title 'emission_nm'"
    assert read(BODY).origins.unit.startswith("the default")


def test_a_detector_s_pixels_are_the_emission_even_below_the_excitation(read):
    assert read("Wavelength\t800\t240\n213.874\t1\t2\n621.244\t3\t4").channels == [240, 800]


def test_an_aqualog_s_rows_are_the_emission_whatever_was_cropped(read):
    assert read("Sample - Blank\t650\t645\nnm\t\t\n244.61\t1\t2\n245.729\t3\t4").channels == [645, 650]


def test_a_square_matrix_needs_an_instrument_or_the_user(read):
    square = "x,300,400\n300,1,2\n400,3,4\n"
    with pytest.raises(Error, match="--rows"):
        read(square)
    for header, rows in [("", "excitation"), ('"LabSolutions RF"\n', None)]:
        assert read(header + square, rows=rows).intensity.tolist() == [[1, 2], [3, 4]]
    for header, rows in [("", "emission"), ("Model:,F-7100\n\n", None)]:
        assert read(header + square, rows=rows).intensity.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("400\t1,234\n405\t2,345\n", "line 1: 1,234 could be a decimal or"),
        ("400;987\n405;2.345\n", "line 2: 2.345 could be a decimal or"),
        (WIDE.replace("5.25", "5.2S"), "line 3: '5.2S' is not a number"),
        (WIDE.replace("402.5", "4O2.5"), "line 3: '4O2.5' is not a number"),
        (WIDE.replace("405,", "4O5,"), "line 4: '4O5' is not a number"),
        (WIDE + "reflectance,1,2\n", "line 5 interrupts"),
        (WIDE + WIDE, "line 5 interrupts"),
        (">>>>>Begin Processed Spectral Data<<<<<\n400\t1\n405\t2", "cut short"),
        ("Number of Pixels in Processed Spectrum: 3\n>>Begin Processed<<\n400\t1\n405\t2", "3 points, and holds 2"),
        (WIDE.replace("emission_nm", "Excitation"), "--rows"),
        (WIDE.replace("330,340", "1001,1002"), "--rows"),
        (WIDE[:-4], "line 4 has 2 cells"),
        (WIDE.replace("405", "400"), "more than one value at 400"),
        (WIDE.replace("340", "330"), "channel 330.0 more than once"),
        (WIDE.encode("utf-16"), "is UTF-16 text"),
        (JCAMP.format("1 1 2 3"), "declares 10 points, and holds 3"),
        (JCAMP.format("1AJT\n3D%Z"), "check value"),
        ("", "no table of numbers"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(Error, match=message):
        read(text)


@pytest.mark.parametrize(
    "table",
    [
        "1 1 0.2e+1 30e-1 3E0 2\n6 1 0 -1 -2 -3",
        "1 1 2 3 3 2\n6 1 0 -1 -2 -3",
        "1+1+2+3+3+2+1+0-1-2-3",
        "1ABCCBA@abc",
        "1AJT%jX",
        "1AJT%j\n5BjW\n10c",
    ],
)
def test_jcamp_compression(read, table):
    spectra = read(JCAMP.format(table))
    assert (2 * spectra.intensity).tolist() == [[1, 2, 3, 3, 2, 1, 0, -1, -2, -3]]
    assert (spectra.axis.tolist(), spectra.unit) == (list(range(1, 11)), "1/cm")


def test_a_folder_has_a_file_a_channel_on_ragged_axes(tmp_path):
    (tmp_path / "site_ex1000.txt").write_text("405,3\n410,4")
    (tmp_path / "330 nm.csv").write_text("nm,counts\n400,1\n405,2")
    (tmp_path / "reflectance_250.txt").write_text("400,5\n410,6")
    spectra = read_spectra(tmp_path)
    assert (spectra.channels, spectra.axis.tolist()) == ([330, 1000, "reflectance_250"], [400, 405, 410])
    np.testing.assert_array_equal(spectra.intensity, [[1, 2, np.nan], [np.nan, 3, 4], [5, np.nan, 6]])


@given(
    values=st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=2, max_size=5),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (" ", ".")]),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, values, style):
    rows = [(400.5 + index, *row) for index, row in enumerate(values)]
    path = tmp_path_factory.getbasetemp() / "exact.txt"
    path.write_text("\n".join(style[0].join(repr(value).replace(".", style[1]) for value in row) for row in rows))
    np.testing.assert_array_equal(read_spectra(path).intensity.T, values)


@settings(max_examples=300)
@given(
    text=st.sampled_from([*MATRICES.values(), JCAMP.format("1AJT%jX")]),
    start=st.integers(0, 150),
    length=st.integers(0, 20),
    noise=st.binary(max_size=5) | st.text('0123456789.,;"\t\n -es#', max_size=12).map(str.encode),
)
def test_any_bytes_give_spectra_or_an_error(tmp_path_factory, text, start, length, noise):
    path = tmp_path_factory.getbasetemp() / "fuzz.txt"
    path.write_bytes(text.encode()[:start] + noise + text.encode()[start + length :])
    try:
        spectra = read_spectra(path)
    except Error as error:
        assert "fuzz.txt" in str(error)
    else:
        assert spectra.intensity.shape == (len(spectra.channels), len(spectra.axis))
        assert (np.diff(spectra.axis) > 0).all()


TEN = {"nm": np.arange(400.0, 450, 5), "count": np.arange(1001, 1011), "time": np.arange(10) / 10}
RISING = np.linspace(0.1, 0.5, 10) ** 2


def table_of(path, titles, *columns):
    np.savetxt(path, np.column_stack(columns), "%.17g", ",", header=titles, comments="")
    return path


@pytest.mark.parametrize(
    ("titles", "columns"),
    [
        ("R,Wavelength (nm)", (RISING, TEN["nm"])),
        ("Point,Wavelength (nm),R", (TEN["count"], TEN["nm"], RISING)),
        ("Time (s),R,wavelength", (TEN["time"], RISING, TEN["nm"])),
    ],
)
def test_the_column_that_is_titled_as_the_axis_need_not_be_the_first(tmp_path, titles, columns):
    spectra = read_spectra(table_of(tmp_path / "a.csv", titles, *columns))
    assert (spectra.channels, spectra.unit) == (["R"], "nm")
    np.testing.assert_array_equal(spectra.axis, TEN["nm"])
    np.testing.assert_array_equal(spectra.intensity[0], RISING)


@pytest.mark.parametrize("title", ["Raman shift (785 nm laser)", "cm-1 at 785nm"])
def test_the_lasers_wavelength_is_not_the_unit_of_the_axis(tmp_path, title):
    assert read_spectra(table_of(tmp_path / "a.csv", f"{title},counts", TEN["nm"], RISING)).unit == "1/cm"


@pytest.mark.parametrize("text", ["nm,R\n400,52,3\n405,51,7\n410,49,9\n", "400,52,31\n405,51,07\n410,49,90\n"])
def test_commas_that_are_also_decimal_marks_are_refused(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(Error, match="decimal marks too"):
        read_spectra(tmp_path / "a.csv")


def test_a_second_table_of_another_width_is_not_passed_over(tmp_path):
    first = table_of(tmp_path / "a.csv", "nm,A", TEN["nm"], RISING).read_text()
    second = table_of(tmp_path / "a.csv", "nm,B,C", TEN["nm"], RISING, RISING).read_text()
    (tmp_path / "a.csv").write_text(first + second)
    with pytest.raises(Error, match="second table of numbers, at line 2"):
        read_spectra(tmp_path / "a.csv")


@pytest.mark.parametrize(("title", "channel"), [("2041", "spectrum"), ("340", 340), ("1300 nm", 1300)])
def test_a_lone_spectrum_may_be_titled_with_its_specimens_number(tmp_path, title, channel):
    assert read_spectra(table_of(tmp_path / "a.csv", f"nm,{title}", TEN["nm"], RISING)).channels == [channel]
