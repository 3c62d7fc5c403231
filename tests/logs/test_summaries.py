"""Summary rows are told by their figures and their place, or else the reader refuses."""

import numpy as np
import pandas as pd
import pytest

from satcore import logs
from satcore.logs._reading import reports

ROWS = "state,ad,views,clicks\non,kite,600,30\non,lamp,3000,60\noff,kite,400,10\n"
RIGHT = {"kite": (1000, 40), "lamp": (3000, 60)}

SUMMARIES = {
    "exact": ",Total,4000,100\n",
    "a little off": ",TOTAL:,4001,99\n",
    "more than is listed": ",Total,90000,2100\n",
    "in another language": ",Gesamt,4000,100\n",
    "under an unknown label": "on,Yhteensä,4000,100\n",
    "under an unknown label, a little above": ",Итоговое значение,4030,101\n",
    "with a soft hyphen": ",Ge\xadsamt,4030,101\n",
    "nested under unknown labels": "on,päällä,3600,90\noff,pois,400,10\n,kaikki,4000,100\n",
    "unknown labels that keep the arm": "計,kite,1000,40\n計,lamp,3000,60\n",
    "dashes as the arm": "Total (selection), --,4000,100\n",
    "no arm": "Total: Account,,7777,123\n",
    "no arm and no label": ",,4000,100\n",
    "with figures that are no numbers": "Total,,4.0K,n/a\n",
    "labelled in the arm": ",Total: Search,1200,7\n",
    "all": ",All ads,4000,100\n",
    "average": ",Average,1333.33,33.33\n",
    "several": "Total: Ads,--,4000,100\nTotal: Removed,--,0,0\n,Grand Total,4000,100\n",
    "subtotals by arm": ",kite Total,1000,40\n,lamp Total,3000,60\n,Total,4000,100\n",
    "subtotals by group": ",on Total,3600,90\n,off Total,400,10\n",
    "subtotals without an arm": "on,,3600,90\noff,,400,10\n,,4000,100\n",
    "subtotals that keep the arm": "All,kite,1000,40\nTotal,lamp,3000,60\n",
    "subtotals named so": "on,Subtotal,3600,90\noff,Subtotal,400,10\n",
}


@pytest.mark.parametrize("kind", SUMMARIES)
@pytest.mark.parametrize("place", ["below", "above"])
def test_summary_rows_are_left_out_and_reported(totals, saved, kind, place):
    summary = SUMMARIES[kind]
    text = ROWS + summary if place == "below" else ROWS.replace("\n", "\n" + summary, 1)
    found, said = totals(saved(text))
    assert found == RIGHT
    assert f"export.csv: left out {len(summary.splitlines())} summary row" in said


@pytest.mark.parametrize(
    ("row", "arm", "figures"),
    [
        ("on,Total comfort,4000,80", "Total comfort", (4000, 80)),
        ("on,All you need,9000,100", "All you need", (9000, 100)),
        ("on,Total,500,3", "Total", (500, 3)),
        ("Campaign Total,kite,1000,45", "kite", (2000, 85)),
        ("on,--,70,1", "--", (70, 1)),
        ("Total,kite,700,1", "kite", (1700, 41)),
    ],
)
def test_real_arms_stay_whatever_words_they_have(totals, saved, row, arm, figures):
    assert totals(saved(f"{ROWS}{row}\n")) == (RIGHT | {arm: figures}, "")


@pytest.mark.parametrize(
    "row", ["on,Total,3100,70", "on,Yhteensä,4400,112", "tili,--,9000,300", "on,Alle,3880,97"]
)
def test_a_row_that_may_be_a_summary_needs_the_option(totals, saved, row):
    path, arm = saved(f"{ROWS}{row}\n"), row.split(",")[1]
    with pytest.raises(ValueError, match=f"'{arm}', first in row 4, may be a total.*summaries"):
        totals(path)
    assert totals(path, summaries="drop")[0] == RIGHT
    assert set(totals(path, summaries="keep")[0]) == {*RIGHT, arm}


def test_a_log_and_a_frame_lose_their_summary_rows_too(totals, saved):
    path = saved("arm,reward,propensity\n7,1,0.5\n8,1,0.5\n8,0,0.5\nTotal,2,\n")
    with pytest.warns(logs.LogWarning, match="left out 1 summary row: 'Total'"):
        log = logs.read(path, arm_type=int)
    assert (log.arms, log.rewards.tolist()) == ((7, 8), [1, 1, 0])
    assert totals(pd.read_csv(saved(ROWS + SUMMARIES["several"])))[0] == RIGHT


@pytest.mark.parametrize(
    "rows",
    [
        "1,kite,600,30\n1,lamp,1000,25\n1,計,1600,55\n2,kite,400,10\n2,lamp,2000,35\n2,計,2400,45\n",
        "1,kite,600,30\n1,lamp,1000,25\n1,計,1600,55\n2,kite,300,5\n2,lamp,2000,35\n2,計,2300,40\n"
        "3,kite,100,5\n",
        "1,計,1600,55\n1,kite,600,30\n1,lamp,1000,25\n2,計,2400,45\n2,kite,400,10\n2,lamp,2000,35\n",
        "1,kite,600,30\n2,kite,400,10\n計,kite,1000,40\n1,lamp,3000,60\n計,lamp,3000,60\n,計,4000,100\n",
    ],
)
def test_subtotals_between_the_rows_need_no_known_word(totals, saved, rows):
    found, said = totals(saved("day,ad,views,clicks\n" + rows))
    assert found == RIGHT
    assert f"left out {rows.count('計')} summary rows" in said


@pytest.mark.parametrize(("rows", "is_sorted"), [(40, False), (1000, False), (1000, True)])
@pytest.mark.parametrize("prices", [[1], [9.99], [10, 20], [20, 20, 20, -20]])
def test_sales_at_fixed_prices_are_no_subtotals_of_each_other(prices, rows, is_sorted):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        sales = (rng.random(rows) < 0.1) * rng.choice(prices, rows)
        sales = np.sort(sales) if is_sorted else sales
        frame = pd.DataFrame({"arm": rng.choice(["red", "blue"], rows), "reward": sales})
        assert logs.read_totals(frame, arm="arm", reward="reward").counts.sum() == rows
        if sales.sum() > max(prices):
            frame.loc[rows] = "Total", sales.sum()
            with pytest.warns(logs.LogWarning, match="left out 1 summary row: 'Total'"):
                assert logs.read_totals(frame, arm="arm", reward="reward").counts.sum() == rows


def test_subtotals_of_amounts_need_no_known_word(saved):
    days = [(19.9, 0, 5.5), (0, 12.25, 30), (7, 8.5, 0)]
    rows = "".join(f"kite,{a}\nlamp,{b}\nkite,{c}\n計,{a + b + c}\n" for a, b, c in days)
    with pytest.warns(logs.LogWarning, match="left out 3 summary rows"):
        found = logs.read_totals(saved("ad,amount\n" + rows), arm="ad", reward="amount")
    assert found.sums.tolist() == pytest.approx([62.4, 20.75])


def test_the_other_columns_settle_a_total_that_the_named_ones_leave_open(totals, saved):
    text = "ad,views,clicks,cost\nkite,1000,40,12.50\nlamp,3000,60,30.25\nΣύνολο,4500,115,{}\n"
    assert (
        "left out 1 summary row" in totals(saved(text.replace("4500,115", "4030,101").format(1)))[1]
    )
    with pytest.raises(ValueError, match="summaries option"):
        totals(saved(text.format(50)))
    even = "ad,views,clicks,cost,secs\nkite,2000,40,12.50,70\nlamp,2000,60,30.25,90\n"
    even += "Σύνολο,4030,101,{}\n"
    with pytest.raises(ValueError, match="summaries option"):
        totals(saved(even.format("44.00,170")))
    assert set(totals(saved(even.format("42.75,160")))[0]) == {"kite", "lamp"}


def test_a_large_row_with_a_blank_of_its_own_is_in_doubt(totals, saved):
    rows = (
        "title,ad,views,clicks\n{},Yhteensä,90000,2100\nA kite,kite,1000,40\nA lamp,lamp,3000,60\n"
    )
    assert len(totals(saved(rows.format("A hit")))[0]) == 3
    with pytest.raises(ValueError, match="'Yhteensä', first in row 1, may be a total"):
        totals(saved(rows.format("")))


@pytest.mark.parametrize(
    "rows",
    [
        "control,2000,100\nkite,1000,45\nlamp,1000,55\n",
        "A,2000,100\nB,1000,45\nC,1000,55\n",
        "old,2003,98\nkite,1000,45\nlamp,1000,55\n",
        "old,50100,2497\nkite,30010,1490\nlamp,19890,1015\n",
        "old,2010,104\nkite,1000,45\nlamp,1000,55\nold,1995,97\nkite,1000,50\nlamp,1000,50\n",
        "old,9000,450\nkite,500,21\nlamp,500,28\n",
        "old,1000,50\nkite,1000,50\nlamp,1000,50\nmoon,1000,50\n",
        "old,1000,50\nnew,1000,50\n" * 3,
    ],
)
def test_the_arms_of_a_planned_split_are_no_totals(totals, saved, rows):
    found, said = totals(saved("ad,views,clicks\n" + rows))
    assert (sum(count for count, _ in found.values()), said) == (
        sum(int(row.split(",")[1]) for row in rows.splitlines()),
        "",
    )


@pytest.mark.parametrize("old", ["2000,100", "2010,101"])
def test_a_first_row_that_may_be_half_of_a_planned_split_is_never_dropped(totals, saved, old):
    with pytest.raises(ValueError, match="'old', first in row 1, may be a total"):
        totals(saved(f"ad,views,clicks\nold,{old}\nkite,1200,55\nlamp,800,45\n"))


def test_a_row_with_the_means_of_the_others_is_in_doubt(totals, saved):
    with pytest.raises(ValueError, match="'Mittelwert', first in row 3, may be"):
        totals(saved("ad,views,clicks\nkite,1000,40\nlamp,3000,60\nMittelwert,2000,50\n"))


def test_a_word_drops_no_arm_of_a_planned_split(totals, saved):
    rows = "who,ad,views,clicks\n{},10050,201\nsome,kite,5000,99\nsome,lamp,5000,101\n"
    assert "control" in totals(saved(rows.format("All users,control")))[0]
    with pytest.raises(ValueError, match="summaries option"):
        totals(saved(rows.format("some,Total comfort")))


def test_many_rows_with_a_dash_or_a_blank_for_their_arm_are_ordinary(totals, saved):
    rows = ROWS + "on,{0},900,20\non,{0},1100,30\non,{0},1000,25\non,{0},950,27\n"
    assert totals(saved(rows.format("-"))) == (RIGHT | {"-": (3950, 102)}, "")
    with pytest.raises(ValueError, match=r"row 4 .* no arm: .* missing option"):
        totals(saved(rows.format("")))
    found, said = totals(saved(rows.format("") + "Total,,7950,202\n"), missing="ignore")
    assert found == RIGHT
    assert "left out 1 summary row" in said
    assert "left out 4 rows without an arm" in said


def test_no_row_is_a_summary_if_the_user_says_so(totals, saved):
    path = saved(ROWS + "on,moon,4000,100\n")
    assert totals(path, summaries="none") == (RIGHT | {"moon": (4000, 100)}, "")


@pytest.mark.parametrize("rewards", [[1, 0, 0, 1], [7.5, 0, 20, 3]])
def test_a_table_too_long_for_a_report_still_loses_its_total(totals, saved, monkeypatch, rewards):
    monkeypatch.setattr(reports, "_LONGEST_REPORT", 5)
    rows = "".join(f"{arm},{reward}\n" for arm in ("kite", "lamp") for reward in rewards * 2)
    path = saved(f"ad,clicks\n{rows}Yhteensä,{4 * sum(rewards)}\n")
    assert totals(path, count=None)[0] == dict.fromkeys(RIGHT, (8, 2 * sum(rewards)))
