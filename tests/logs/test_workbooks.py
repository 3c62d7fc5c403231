from datetime import datetime

import pandas as pd
import pytest
from openpyxl import Workbook

from satcore import logs

TABLE = [["ad", "views", "clicks"], ["kite", 1000, 40], [7, 3000, 60], ["007", "1,200", 5]]
RIGHT = {"kite": (1000, 40), "7": (3000, 60), "007": (1200, 5)}


@pytest.fixture
def book(tmp_path):
    def save(change=lambda workbook: None, **sheets):
        workbook = Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        change(workbook)
        workbook.save(tmp_path / "ads.xlsx")
        return tmp_path / "ads.xlsx"

    return save


def test_a_sheet_with_a_title_a_margin_and_a_total(totals, book):
    rows = [[], ["Ads"], [], *([None, *row] for row in [*TABLE, [], ["Total", 5200, 105]])]
    found, said = totals(book(March=rows))
    assert found == RIGHT
    assert "left out 1 summary row" in said


def test_open_document(totals, tmp_path):
    frame = pd.DataFrame(TABLE[1:], columns=TABLE[0])
    frame.to_excel(tmp_path / "ads.ods", index=False, engine="odf")
    assert totals(tmp_path / "ads.ods") == (RIGHT, "")


def test_the_sheet_is_the_one_named_or_the_only_one_that_fits(totals, book):
    assert totals(book(Notes=[["ad hoc"]], Empty=[], March=TABLE)) == (RIGHT, "")
    path = book(March=TABLE, April=TABLE[:2])
    assert totals(path, sheet="april")[0] == {"kite": (1000, 40)}
    with pytest.raises(ValueError, match="'March', 'April' all have these columns: name one"):
        totals(path)
    with pytest.raises(ValueError, match="no sheet 'May'; the sheets are 'March', 'April'"):
        totals(path, sheet="May")

    def hide(workbook):
        workbook["April"].sheet_state = "hidden"

    assert totals(book(hide, March=TABLE, April=TABLE[:2]))[0] == RIGHT


def test_a_merged_name_stands_in_each_of_its_rows(totals, book):
    rows = [TABLE[0], ["kite", 10, 1], [None, 10, 1], ["lamp", 5, 0]]
    path = book(lambda workbook: workbook.active.merge_cells("A2:A3"), March=rows)
    assert totals(path) == ({"kite": (20, 2), "lamp": (5, 0)}, "")


def test_the_decimal_option_changes_only_text(totals, book):
    path = book(March=[TABLE[0], ["a", 2, 1.234], ["a", 2, "1,5"]])
    assert totals(path, decimal=",")[0] == {"a": (4, 2.734)}


def test_what_a_workbook_hides_is_refused(totals, book):
    with pytest.raises(ValueError, match="seems to hold rates"):
        totals(book(March=[TABLE[0], ["kite", 1000, 0.04]]))
    assert totals(book(March=[TABLE[0], ["kite", 1000, 0.04]]), reward_unit="rate") == (
        {"kite": (1000, 40)},
        "",
    )
    path = book(March=[*TABLE, ["kite", 9, "#N/A"]])
    with pytest.raises(ValueError, match=r"row 4 .* an error such as #N/A: set the missing option"):
        totals(path)
    assert totals(path, missing="ignore")[0] == RIGHT
    with pytest.raises(ValueError, match="rounded"):
        totals(book(March=[TABLE[0], [120211234567890123, 9, 1]]))


@pytest.mark.parametrize("time_format", [None, "%d.%m.%Y"])
def test_dates_in_a_workbook(book, time_format):
    times = [datetime(2024, 2, 1, 13, 30), datetime(2024, 2, 1), "13.02.2024"]
    path = book(Log=[["arm", "reward", "at"], *(["a", True, time] for time in times)])
    log = logs.read(path, time="at", time_format=time_format)
    assert log.times.tolist() == [1706794200, 1706745600, 1707782400]


def test_a_column_for_each_arm(totals, book):
    path = book(March=[["A", "B"], [1, 0], [True, "No"]])
    assert totals(path, columns="*") == ({"A": (2, 2), "B": (2, 0)}, "")


def test_damaged_and_huge_workbooks_are_refused(totals, book, saved):
    with pytest.raises(ValueError, match=r"cut\.xlsx: it cannot be read as a workbook"):
        totals(saved(book(March=TABLE).read_bytes()[:2000], "cut.xlsx"))
    far = book(lambda workbook: workbook.active.cell(1_048_576, 16_384, 1), March=TABLE)
    with pytest.raises(ValueError, match="limit"):
        totals(far)
