"""A workbook serves wherever a CSV does."""

import datetime

import pytest

from gpupath import Error
from gpupath.io.annotations import read_annotations
from gpupath.io.manifest import read_manifest
from gpupath.io.spectra.reading import read_spectra
from gpupath.io.tables.positions import read_positions

openpyxl = pytest.importorskip("openpyxl")

NOTES = [["About this study"], ["by", "whom"]]
SITE = [["emission_nm", 330, 340], [400, 1.5, 4], [402.5, 0.1 + 0.2, None]]


@pytest.fixture
def save(tmp_path):
    def save(change=lambda book: None, **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        change(book)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


def test_a_manifest_with_notes_numbers_dates_and_merged_cells(save):
    header = [None, "Path", "Label", "Subject", "day"]
    body = [[None, "a,1.tif", 1, "007", datetime.date(2024, 5, 1)], [None, "b.tif", 0, None], [None, "c.tif", 0, 7]]
    path = save(lambda book: book["study"].merge_cells("D4:D5"), notes=NOTES, study=[["Title"], [], header, *body])
    rows = read_manifest(path)
    assert [(row.name, row.label, row.subject) for row in rows] == [
        ("a,1.tif", "1", "007"),
        ("b.tif", "0", "007"),
        ("c.tif", "0", "7"),
    ]
    assert rows[0].columns == {"day": "2024-05-01"}
    with pytest.raises(Error, match="line 3: the path is empty"):
        read_manifest(save(study=[[], header, [None, None, "a"]]))


def test_spectra_points_and_positions(save):
    site = read_spectra(save(notes=NOTES, site=SITE))
    assert (site.channels, site.axis.tolist(), site.intensity[0].tolist()) == ([330, 340], [400, 402.5], [1.5, 0.3])
    study = save(notes=NOTES, study=[["subject", "label", 400, 405.5, 410], [1, "a", 5, 6, 7], [2, "b", 8, 9, 10]])
    assert [(row.subject, row.label) for row in read_manifest(study)] == [("1", "a"), ("2", "b")]
    assert read_spectra(study, number=2).intensity.tolist() == [[8, 9, 10]]
    points = read_annotations(save(points=[["z", "y", "x", "nucleus"], [1, 2.5, 3, False]]))
    assert (points.voxels.tolist(), points.is_nucleus.tolist()) == ([[1, 2.5, 3]], [False])
    assert read_positions(save(tiles=[["x_um", "y_um"], [1.5, 2]])).yx.tolist() == [[2, 1.5]]


def test_no_sheet_is_chosen_over_another_like_it(save):
    with pytest.raises(Error, match="each of the sheets monday, tuesday"):
        read_spectra(save(monday=SITE, tuesday=SITE))
    path = save(lambda book: setattr(book["monday"], "sheet_state", "hidden"), monday=SITE[1:], tuesday=SITE)
    assert read_spectra(path).channels == [330, 340]


def test_a_stray_cell_far_away_is_refused_before_it_is_loaded(save):
    with pytest.raises(Error, match="Delete the rows and columns beyond"):
        read_spectra(save(lambda book: book["site"].cell(1_000_000, 16_000, "x"), site=SITE))


def test_a_text_export_may_be_called_xls_and_a_cut_workbook_is_damaged(save, tmp_path):
    (tmp_path / "site.xls").write_text("400\t1\n405\t2\n")
    assert read_spectra(tmp_path / "site.xls").intensity.tolist() == [[1, 2]]
    path = save(site=SITE)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(Error, match="damaged or cut short"):
        read_spectra(path)
