"""Files of many spectra: a spectrum a row, and the long form. Ids, seconds and positions are never excitations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpupath import Error
from gpupath.io.manifest import read_manifest
from gpupath.io.spectra import reading
from gpupath.io.spectra.reading import read_spectra

AXIS = np.arange(400, 460, 5).tolist()
VALUES = (np.random.default_rng(0).integers(8, 9999, (3, len(AXIS))) / 8).tolist()
NAMES = ["spectrum 1", "spectrum 2", "spectrum 3"]


def text(*rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def table(titles=(), *columns, axis=AXIS, separator=",", ends=0):
    """`ends` is how many of the other columns follow the numbered ones."""
    split = len(columns) - ends if ends else None
    rows = [(titles, axis), *(([cells[row] for cells in columns], values) for row, values in enumerate(VALUES))]
    return text(*([*a[:split], *b, *a[len(a) - ends :]] for a, b in rows), separator=separator)


def long(titles, *keys, separator=","):
    rows = [[*(key[row] for key in keys), *point] for row in range(3) for point in zip(AXIS, VALUES[row], strict=True)]
    return text(*filter(None, [titles, *rows]), separator=separator)


STUDY = table(["subject", "label"], ["007", "8", "8"], ["a", "b", "NA"])
HEAD, _, BODY = STUDY.partition("\n")
SERIES = {
    "no other column": table(),
    "ids": table(["id"], [1, 2, 3]),
    "ids like excitations": table(["Sample ID"], [330, 340, 360]),
    "ids under the axis' title": table(["Wavelength"], [1, 2, 3]),
    "from pandas": table([""], [0, 1, 2]),
    "from R": table([], ['"1"', '"2"', '"3"'], axis=[f'"X{each}"' for each in AXIS]),
    "names": table(["Amostra"], ["b4", "b5", "b6"], axis=[f"{each} nm" for each in AXIS], separator=";"),
    "seconds": table([""], [0, 205.8, 411.6], separator="\t"),
    "later seconds": table(["Time (s)"], [200, 260, 320]),
    "a map": "#Acq. time (s)=\t1\n" + table(["", ""], [310, 310, 320], [305, 315, 305], separator="\t"),
    "a map in spaces": table([], [310, 310, 320], [305, 315, 305], separator=" "),
    "a clock": ">>>>>Begin Spectral Data<<<<<\n" + table(["", ""], ["10:00:01.1"] * 3, [7, 8, 9], separator="\t"),
    "labels last": table(["class", "patient"], [0, 1, 1], [1, 2, 3], ends=2),
    "ids like excitations, and a class last": table(["code", "class"], [330, 340, 360], "aab", ends=1),
    "ids like excitations, and a number last": table(["", "age"], [330, 340, 360], [61, 45, 70], ends=1),
    "the laser's wavelength": table(["label", "wavelength"], "aab", [785] * 3),
    "long titles": table(["label"], "aab", axis=[f"intensity_at_{each}" for each in AXIS]),
    "from MATLAB": table(["label"], "aab", axis=[f"x{each}_0" for each in AXIS]),
    "from Orange": f"{HEAD}\nstring,discrete{',continuous' * 12}\nmeta,class{',' * 12}\n{BODY}",
    "a column each, under classes": text(["nm", *"aab"], *zip(AXIS, *VALUES, strict=True)),
    "only a number last": table(["y"], [0, 1, 1], ends=1),
    "the axis under counted titles": text(["patient", "sick", *(f"Var{n}" for n in range(3, 15))])
    + table(["wavelength", "NaN"], ["p", "q", "r"], [0, 1, 1]),
    "a study": STUDY,
    "decimal commas": "sep=;\n" + STUDY.replace(",", ";").replace(".", ","),
    "a title, units and margins": f"Study of 2024, 2025\n\n{HEAD}\n,{',a.u.' * 12}\n{BODY}".replace("\n", ",,\n"),
    "notes in quotes": table(["label", "note"], "abc", ['"one, two"', '"5"" long\nand 3,4"', ""]),
    "a repeated header and a footer": STUDY.replace("\n8,b", f"\n{HEAD}\n\n8,b") + "Exported on 2024-05-01\n",
    "a total": STUDY + "Total," + ",9" * 12,
    "long, with units, a total and a slip of case": long(["who", "wavelength", "intensity"], "pqr").replace(
        "\np,", "\n,nm,a.u.\nP,", 1
    )
    + "Total,9,9",
    "a column each, under ids": text(["nm", 1, 2, 3], *zip(AXIS, *VALUES, strict=True)),
    "long, with no titles": long([], [0, 250, 500], separator="\t"),
    "long, from WiRE": long(["#X\t", "#Y\t", "nm\t", "#Intensity"], [330, 340, 350], [5, 5, 5], separator="\t"),
    "long, with names": long(["sample", "label", "wavelength", "intensity"], "pqr", "aab"),
    "long, with ids": long(["id", "wavelength", "value"], [330, 340, 350]),
    "long, with nothing to tell them apart": long([]),
}


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "t.csv").write_text(content)
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize("layout", SERIES)
def test_every_layout_gives_the_same_plain_spectra(save, layout):
    spectra = read_spectra(path := save(SERIES[layout]))
    assert (spectra.channels, spectra.axis.tolist(), spectra.intensity.tolist()) == (NAMES, AXIS, VALUES)
    second = read_spectra(path, number=2)
    assert (second.channels, second.unit, second.intensity.tolist()) == (["spectrum"], "nm", VALUES[1:2])


@pytest.mark.parametrize(
    ("content", "unit"),
    [
        ("#AxisUnit[0]=\tCnt\n#AxisUnit[1]=\t1/cm\n" + table([""], [310, 320, 330], separator="\t"), "1/cm"),
        ("XAxis mode: Raman Shifts\n" + STUDY, "1/cm"),
        (table(["Raman shift (cm-1)"], "pqr"), "1/cm"),
        (table(["x (um)", "y (um)"], [1, 2, 3], [1, 1, 1]), "nm"),
        (table(["id"], "pqr", axis=[f"wn_{each}" for each in AXIS]), "1/cm"),
        (table(["label"], "pqr", axis=range(12)), "pixel"),
        (table(["label"], "pqr", axis=range(-20, 40, 5)), "unknown"),
    ],
)
def test_the_unit_is_the_file_s(save, content, unit):
    spectra = read_spectra(save(content))
    assert (spectra.unit, spectra.intensity.tolist()) == (unit, VALUES)


@pytest.mark.parametrize(
    "content",
    [
        table([""], [201, 202, 203]),
        table([""], [300.1, 305.4, 310.7]),
        table(["Amostra"], [205, 260, 311]),
        table([""], [330, 205, 260]),
        table([""], [300, 310, 320], axis=[each + 0.13 for each in AXIS], separator="\t"),  # LabSpec's line scan
    ],
)
def test_numbers_that_could_be_ids_or_excitations_are_asked_about(save, content):
    with pytest.raises(Error, match="`spectra` for a spectrum a row"):
        read_spectra(save(content))
    assert read_spectra(save(content), "spectra").channels == NAMES
    assert all(isinstance(each, float) for each in read_spectra(save(content), "excitation").channels)


def test_what_is_left_of_an_index_is_no_scan_of_the_excitation(save):
    ids = [201, 204, 211, 212, 230, 251, 255, 290, 303]
    path = save(text(["", *AXIS], *([each, *VALUES[0]] for each in ids)))
    with pytest.raises(Error, match="--rows"):
        read_spectra(path)
    with pytest.raises(Error, match=r"title `id` above its name\.$"):
        read_manifest(path)


def test_thousands_may_be_marked_in_the_titles(save):
    content = table(["id"], "pqr", axis=[f"{nm:,}".replace(",", "\u00a0") for nm in range(970, 1030, 5)])
    assert read_spectra(save(content)).axis.tolist() == list(range(970, 1030, 5))


def test_a_matrix_stays_one(save):
    for titles in ([""], ["Ex/Em"], ["excitation"], ["", "excitation"]):
        spectra = read_spectra(save(table(titles, *[range(3), [330, 340, 360]][-len(titles) :])))
        assert (spectra.channels, spectra.intensity.tolist(), spectra.sites) == ([330, 340, 360], VALUES, [])


def test_numbers_with_no_axis_are_refused_until_the_user_says(save):
    values = np.random.default_rng(1).random((20, 30)).round(3)
    with pytest.raises(Error, match="has no axis"):
        read_spectra(path := save(text(*values.tolist())))
    spectra = read_spectra(path, "spectra")
    assert (spectra.unit, spectra.intensity.tolist()) == ("pixel", values.tolist())


def test_a_study_s_rows_are_a_manifest_s(save, monkeypatch):
    path = save(table(["Patient", "Diagnosis", "Day", "path"], ["007", 8, 8], ["a", "A ", "a"], "xy ", "pqr"))
    calls, parse = [], reading._read
    monkeypatch.setattr(reading, "_read", lambda *arguments: calls.append(1) or parse(*arguments))
    rows = read_manifest(path, columns={"label": "Diagnosis", "subject": "patient"})
    assert [(row.path, row.name, row.subject, row.label) for row in rows[::2]] == [
        (path, "t.csv #1", "007", "a"),
        (path, "t.csv #3", "8", "a"),
    ]
    assert rows[1].columns == {"spectrum_number": "2", "day": "y", "other_path": "q"}
    assert [read_spectra(path, number=number).intensity[0].tolist() for number in (1, 2, 3)] == VALUES
    assert len(calls) == 1
    assert read_spectra(save(table(["id"], "pqr", axis=range(500, 512))), number=1).axis[0] == 500


def test_a_study_s_own_columns_are_not_taken_for_options(save):
    rows = read_manifest(save(table(["Row", "reference"], "pqr", [5.5, 6, 7])), ["spectrum_number", "rows"])
    assert rows[0].columns == {"spectrum_number": "1", "row": "p", "reference": "5.5"}


@pytest.mark.parametrize("form", ["rows", "long"])
def test_rows_with_a_channel_join_into_sites(save, form):
    keys = [(who, label, nm) for nm in (330, 340) for who, label in ("pa", "qa", "rb")]
    values = [*VALUES, *(-np.array(VALUES)).tolist()]
    if form == "rows":
        rows = [[*key, clock, *own] for clock, (key, own) in enumerate(zip(keys, values, strict=True))]
        content = text(["subject", "label", "excitation", "clock", *AXIS], *rows)
    else:
        rows = [
            [*key, x, own[i], own[i] / 9] for i, x in enumerate(AXIS) for key, own in zip(keys, values, strict=True)
        ]
        content = text(["subject", "label", "excitation", "emission", "intensity", "sd"], *rows)
    path = save(content)
    assert [(row.subject, row.label) for row in read_manifest(path)] == [*map(tuple, ["pa", "qa", "rb"])]
    site = read_spectra(path, number=3)
    assert (site.channels, site.intensity.tolist()) == ([330, 340], [values[2], values[5]])


def test_a_row_that_was_not_measured_keeps_its_place(save):
    spectra = read_spectra(save(text(["id", *AXIS], ["p", *VALUES[0]], ["q", *["NA"] * 12], ["r", *VALUES[2]])))
    np.testing.assert_array_equal(spectra.intensity, [VALUES[0], [np.nan] * 12, VALUES[2]])


def test_a_row_with_gaps_keeps_its_place(save):
    first, _, last = BODY.splitlines()
    spectra = read_spectra(save(f"{HEAD}\n{first.rpartition(',')[0]},\n8,b{',' * 12}\n{last}"))
    np.testing.assert_array_equal(spectra.intensity, [[*VALUES[0][:-1], np.nan], [np.nan] * 12, VALUES[2]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (STUDY.replace(str(VALUES[1][4]), "1O.5"), "line 3: '1O.5' is not a number"),
        (STUDY.replace("8,b", "8,b,c"), "line 3 has 15 cells, and the header has 14"),
        (STUDY[:-30], "line 4 has .* cells, and the header has 14"),
        (STUDY.replace("8,NA", '8,"NA'), "line 4 is not valid CSV"),
        (STUDY.replace("410", "41O", 1), "numbered column '400' apart from those of its axis"),
        (STUDY.replace("label", "lable"), "Did you mean 'label'"),
        (STUDY.replace("subject", "label"), "two columns named 'label'"),
        (text(["nm", 330], *zip(AXIS, VALUES[0], strict=True)), "holds the spectra of one site"),
    ],
)
def test_faults_in_a_study_are_named(save, content, message):
    with pytest.raises(Error, match=message):
        read_manifest(save(content))


def test_a_number_past_the_end_and_a_missing_column_are_named(save):
    with pytest.raises(Error, match=r"spectrum_number is 4, and .* has only 1 to 3"):
        read_spectra(save(STUDY), number=4)
    with pytest.raises(Error, match=r"no column 'labl'. Did you mean 'label'"):
        read_manifest(save(STUDY), columns={"label": "labl"})


@settings(max_examples=300)
@given(
    content=st.sampled_from(list(SERIES.values())),
    start=st.integers(0, 300),
    length=st.integers(0, 20),
    noise=st.text('0123456789.,;"\t\n -ex#', max_size=8),
)
def test_any_slip_gives_spectra_or_a_cause(tmp_path_factory, content, start, length, noise):
    path = tmp_path_factory.getbasetemp() / "slip.txt"
    path.write_text(content[:start] + noise + content[start + length :])
    try:
        spectra = read_spectra(path)
    except Error as error:
        assert "slip.txt" in str(error)
        assert "damaged" not in str(error)
    else:
        assert spectra.intensity.shape == (len(spectra.channels), len(spectra.axis))
