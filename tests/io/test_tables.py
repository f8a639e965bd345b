import csv
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpupath import Error
from gpupath.io.manifest import read_manifest
from gpupath.io.tables.delimited import numbers, read_table, write_table

CLEAN = "path,label,subject,spacing_um\nin/a é.tif,HGSIL,007,1 1 1\nb.tif,NA,7,\nc.tif,HGSIL,007,\nd.tif,HGSIL,7,\n"


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "t.csv"

    return save


def study(path):
    return [(row.path, row.label, row.subject, row.columns) for row in read_manifest(path, ["spacing_um"])]


def test_a_manifest_is_text_and_its_paths_are_relative_to_it(save, tmp_path):
    first, second, *_ = study(save(CLEAN))
    assert first == (tmp_path / "in" / "a é.tif", "HGSIL", "007", {"spacing_um": "1 1 1"})
    assert second == (tmp_path / "b.tif", "NA", "7", {})
    (row,) = read_manifest(save("path,annotations,nuclei\nD:\\a.tif,marks\\a.csv,n\\a.tif"))
    assert (row.path, row.annotations) == (Path("D:/a.tif"), tmp_path / "marks" / "a.csv")
    assert row.columns == {"nuclei": str(tmp_path / "n" / "a.tif")}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "sep=^\n" + CLEAN.replace(",", "^"),
        'Study of 5" biopsies; "draft,,,\n,,,\n' + CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("path,label,subject,spacing_um", " Path ,LABEL,Subject,Spacing (µm)"),
        CLEAN.replace("HGSIL", "hgsil\u00a0", 1).replace("/", "\\"),
        CLEAN.replace(",\n", "\n").replace("1\n", "1,,\n"),
        CLEAN.replace("b.tif,NA", ' "b.tif" , "NA" '),
        CLEAN.replace("c.tif", CLEAN.partition("\n")[0] + "\nc.tif"),
        "".join(f"{index or ''},{line},\n" for index, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_manifest_from_a_spreadsheet_is_the_same_study(save, text):
    assert study(save(text)) == study(save(CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("path", "paht"), "Is 'paht' meant to be 'path'"),
        (CLEAN.replace("label", "lable"), "Did you mean 'label'"),
        (CLEAN.replace("spacing_um", "Spacing"), "Did you mean 'spacing_um'"),
        (CLEAN.replace("subject", "Label"), "two columns named 'label'"),
        (CLEAN.replace("1 1 1", "1,1,1"), "line 2 has 6 cells, and the header has 4"),
        (CLEAN.replace("b.tif", '"b.tif'), "line 3 is not valid CSV"),
        (CLEAN.replace("b.tif", ""), "line 3: the path is empty"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        ("path\n", "no specimens"),
        ("", "no header row"),
    ],
)
def test_faults_in_a_manifest_are_named(save, text, message):
    with pytest.raises(Error, match=message):
        study(save(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n1.234,0", [1.234]),
        ("x;y\n1,234;0", [1.234]),
        ("x;y\n1.234;0.5", [1.234]),
        ("x\ty\n1,234\t0,5", [1.234]),
        ("x;y\n1.234,5;0\n2.000;0", [1234.5, 2000]),
        ('x,y\n"1,234.5",0\n"2,000",0', [1234.5, 2000]),
        ('x,y\n"1,234,567",0', [1234567]),
        ("x;y\n−1\u202f234,5;0\n1,5E+03;0", [-1234.5, 1500]),
    ],
)
def test_numbers_around_the_world(save, text, expected):
    assert numbers(read_table(save(text), ["x"]), "x", "t.csv").tolist() == expected


@pytest.mark.parametrize(
    "text",
    ['x,y\n1,0\n"1,234",0', "x;y\n1;0\n1.234;0", "x;y\n0,5;0\n1.234;0", "x,y\n1,0\n,0", "x\n1\ninf", "x\n1\n1_0"],
)
def test_an_ambiguous_or_missing_number_names_its_line(save, text):
    with pytest.raises(Error, match="line 3"):
        numbers(read_table(save(text), ["x"]), "x", "t.csv")


def test_a_formula_stays_text_and_reads_back(tmp_path):
    write_table(pd.DataFrame({"label": ["=1+1", "-ve", "<b>"], "=x": [-1, 2, 3]}), tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert rows == [["label", "'=x"], ["'=1+1", "-1"], ["'-ve", "2"], ["<b>", "3"]]
    assert read_table(tmp_path / "t.csv", ["label"])["label"].tolist() == ["=1+1", "-ve", "<b>"]


@settings(max_examples=200)
@given(start=st.integers(0, 90), noise=st.binary(max_size=6) | st.text('1.,;"\t\r\n \0\\', max_size=8).map(str.encode))
def test_any_bytes_give_a_table_or_an_error(tmp_path_factory, start, noise):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    clean = CLEAN.encode()
    path.write_bytes(clean[:start] + noise + clean[start + 1 :])
    try:
        assert len(read_manifest(path)) == len(numbers(read_table(path, ["path", "subject"]), "subject", path))
    except Error as error:
        assert "fuzz.csv" in str(error)


def test_a_pasted_table_s_fence_is_no_row_and_signs_tell_columns_apart(tmp_path):
    (tmp_path / "m.csv").write_text("```csv\npath,p_+,p_-\na.tif,1,0\n```\n")
    (row,) = read_manifest(tmp_path / "m.csv")
    assert (row.name, row.columns) == ("a.tif", {"p_+": "1", "p_-": "0"})
