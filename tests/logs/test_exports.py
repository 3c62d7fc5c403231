"""Reports as ad, video and A/B tools export them."""

import pandas as pd
import pytest

from satcore import logs

ROWS = "state,ad,views,clicks\non,kite,600,30\non,lamp,3000,60\noff,kite,400,10\n"
RIGHT = {"kite": (1000, 40), "lamp": (3000, 60)}


@pytest.mark.parametrize(
    ("rows", "kite", "report"),
    [
        ("on,kite,10,\n", (1010, 40), "took a blank reward for 0 in 1 row, first in row 4 "),
        ("on,kite,10, --\n", (1010, 40), "took a blank reward for 0"),
        ("on,kite,,\non,new,,\n", (1000, 40), "left out 2 rows without figures, first in row 4 "),
        ("on,kite,0,1\n", (1000, 41), "kept 1 row with a reward above the count"),
        ("on,kite,1,2\n", (1001, 42), "kept 1 row with a reward above the count"),
        ("\nShowing top 500 results\n", (1000, 40), "1 line with one field: 'Showing top 500"),
    ],
)
def test_blanks_and_late_clicks_are_read_and_reported(totals, saved, rows, kite, report):
    found, said = totals(saved(ROWS + rows))
    assert found == RIGHT | {"kite": kite}
    assert report in said


def test_a_sale_may_follow_its_click_into_the_next_file(totals, saved):
    files = [saved(ROWS, "1.csv"), saved("ad,views,clicks\nkite,0,1\n", "2.csv")]
    assert totals(files)[0]["kite"] == (1000, 41)


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        (["Yes", "no", "Y", "N", " YES "], 3),
        (["$12.50", "US$3", "USD 1,000.25", "-$2", "($1.50)", "4"], 1016.25),
        (["12,50 €", "1.200,00\xa0€", "EUR 3,25"], 1215.75),
        (["CHF 1'200.50", "2"], 1202.5),
        (["₹1,23,456"], 123_456),
        (["Rs.120.50", "Rs. 1,000.00", "₹2"], 1122.5),
        (["25%", "50 %", "0"], 0.75),
    ],
)
def test_numbers_as_exports_write_them(totals, saved, cells, total):
    text = "ad,clicks\n" + "".join(f'a,"{cell}"\n' for cell in cells)
    assert totals(saved(text), count=None) == ({"a": (len(cells), total)}, "")


def test_a_count_with_a_comma_between_commas_is_in_thousands(totals, saved):
    assert totals(saved('ad,views,clicks\na,"12,000","1,500"\n')) == ({"a": (12_000, 1500)}, "")


@pytest.mark.parametrize(("name", "cell"), [("CTR", "4.5%"), ("CTR (%)", "4.5")])
def test_a_percentage_beside_a_count_is_a_rate(totals, saved, name, cell):
    found, said = totals(saved(f"ad,views,{name}\na,200,{cell}\na,800,0\n"), reward=name)
    assert found == {"a": (1000, 9)}
    assert "multiplied each by its count" in said


@pytest.mark.parametrize(
    ("name", "cell", "unit"),
    [("clicks", "0.045", "rate"), ("CTR", "4.5", "percent"), ("clickRate", "9", "total")],
)
def test_rates_without_a_sign_need_their_unit(totals, saved, name, cell, unit):
    path = saved(f"ad,views,{name}\na,200,{cell}\n")
    with pytest.raises(ValueError, match="seems to hold rates: set the reward_unit option"):
        totals(path, reward=name)
    assert totals(path, reward=name, reward_unit=unit) == ({"a": (200, 9)}, "")


def test_a_per_cent_sign_in_a_name_need_not_mean_a_rate(totals, saved):
    assert totals(saved("ad,views,Plays to 25%\na,200,50\n"), reward="Plays to 25%")[1] == ""


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('a,9,"1,234"\na,9,"2,345"\na,9,"12,5"\n', "has 1,234, .* decimal option"),
        ("a,12.000,3\n", "has 12.000, .* decimal option"),
        ('a,9,"1,5"\na,9,2.5\na,9,3.5\n', "row 1 .* no number: '1,5'"),
        ("a,9,$1\na,9,€2\n", r"different units, such as '\$1' and '€2'"),
        ("a,9,4%\na,9,4\n", "different units"),
        ("a,$9,1\n", r"count that is no number: '\$9'"),
        ("a,9,1\nad,views,clicks\nb,9,1\n", "row 2 .* another header: if a second table"),
        ("a,9,1\n\ncountry,sessions,sales\nAT,9,1\n", "another header: if a second table"),
        ("a,9,1\n\ncountry,sessions\nAT,9\n", "line 4 has fewer fields.*if a second table"),
    ],
)
def test_what_could_be_wrong_is_refused(totals, saved, rows, message):
    with pytest.raises(ValueError, match=message):
        totals(saved("ad,views,clicks\n" + rows))


def test_files_in_two_currencies_are_refused(totals, saved):
    files = [saved(f"ad,views,clicks\na,9,{sign}1\n", f"{sign}.csv") for sign in "$£"]
    with pytest.raises(ValueError, match="different currencies"):
        totals(files)


@pytest.mark.parametrize("title", ['"Ads\nMarch\n2024"\n', '"Ads\n', 'The "best" ads\n\n"a,b"\n'])
def test_a_title_costs_no_row(totals, saved, title):
    assert totals(saved(title + ROWS)) == (RIGHT, "")
    with pytest.raises(ValueError, match=f"line {title.count(chr(10)) + 5} has fewer"):
        totals(saved(title + ROWS + "on,x,1\n"))


def test_figures_above_the_header_are_refused(totals, saved):
    with pytest.raises(
        ValueError, match="above the header has figures like a row's, 'on moon 50 2'"
    ):
        totals(saved("on,moon,50,2\n" + ROWS))


def test_no_break_spaces_and_rounded_ids(totals, saved):
    assert totals(saved("ad,views,clicks\nbig\xa0kite,9,1\n")) == ({"big kite": (9, 1)}, "")
    frame = pd.DataFrame({"ad": ["a\xa0b", "a b", "c\u202fd"], "views": 9, "clicks": 1})
    assert totals(frame) == ({"a b": (18, 2), "c\u202fd": (9, 1)}, "")
    with pytest.raises(ValueError, match=r"row 1 .* a spreadsheet has rounded"):
        totals(saved("ad,views,clicks\n1.20211E+17,9,1\n"))


@pytest.mark.parametrize("other", ["KITE", "\uff4bite"])
def test_arms_that_differ_only_in_case_or_width_stay_apart_and_are_reported(totals, saved, other):
    found, said = totals(saved(f"{ROWS}on,{other},7,1\n"))
    assert found == RIGHT | {other: (7, 1)}
    assert "only case, width or spacing" in said


def test_a_file_named_twice_counts_once(totals, saved, tmp_path):
    found, said = totals([saved(ROWS), tmp_path / "*.csv"])
    assert found == RIGHT
    assert "named more than once" in said


VISITORS = "visitor,Ad 1,Ad 2,age\nu,1,0,30\nv,Yes,0,41\nw,0,1,52\n"


@pytest.mark.parametrize("columns", ["Ad *", "ad ?", ["Ad 2", "Ad 1"]])
def test_a_column_for_each_arm(totals, saved, columns):
    right = {"Ad 1": (3, 2), "Ad 2": (3, 1)}
    assert totals(saved("Ad report\n" + VISITORS), columns=columns) == (right, "")
    assert totals(pd.read_csv(saved(VISITORS)), columns=columns) == (right, "")


def test_blanks_and_totals_in_a_column_for_each_arm(totals, saved):
    found, said = totals(saved(VISITORS + "x,,1,9\nTotal,2,2,\n"), columns="Ad *")
    assert found == {"Ad 1": (3, 2), "Ad 2": (4, 2)}
    assert "left out 1 summary row" in said
    assert "left out 1 blank cell, first in row 4 below the header (arm 'Ad 1')" in said
    found, said = totals(saved(VISITORS + ",2,1,\n"), columns="Ad *")
    assert (found, "left out 1 summary row" in said) == ({"Ad 1": (3, 2), "Ad 2": (3, 1)}, True)


def test_mistakes_with_columns(totals, saved):
    with pytest.raises(ValueError, match=r"no column 'Banner \*'; the columns are 'visitor'"):
        totals(saved(VISITORS), columns="Banner *")
    with pytest.raises(ValueError, match=r"row 4 .*'Ad 2'.* no number: 'maybe'"):
        totals(saved(VISITORS + "x,1,maybe,9\n"), columns="Ad *")
    with pytest.raises(TypeError, match="takes the place of"):
        totals(saved(VISITORS), columns="Ad *", arm="visitor")
    with pytest.raises(TypeError, match="needs arm and reward"):
        logs.read_totals(saved(VISITORS))


def test_a_click_without_an_arm_is_no_summary_of_the_only_other_click(saved):
    with pytest.raises(ValueError, match="row 1 below the header has no arm"):
        logs.read(saved("arm,reward\n,1\na,0\nb,1\na,0\n"))
