"""A verdict on a file finds its periods and users, and allows for them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import satcore as sc
from satcore import logs
from satcore.logs._reading import samples


def judged(source, **options):
    return sc.verdict(logs.read_totals(source, arm="arm", reward="reward", **options))


def ramp(rows=6000, lift=0.0):
    """The split goes from 90:10 to 50:50, just as the rate goes from 10% to 30%."""
    rng = np.random.default_rng(0)
    time = pd.Timestamp("2026-11-01") + pd.to_timedelta(np.arange(rows) * (1_209_600 // rows), "s")
    is_late = np.arange(rows) >= rows // 2
    is_new = rng.random(rows) < np.where(is_late, 0.5, 0.1)
    reward = rng.random(rows) < np.where(is_late, 0.3, 0.1) * (1 + lift * is_new)
    return pd.DataFrame(
        {"x": time, "arm": np.where(is_new, "new", "control"), "reward": reward * 1}
    )


def visits(users=300, views=30, seed=0):
    """Equal arms, with users of whom a few click often."""
    rng = np.random.default_rng(seed)
    user = rng.integers(0, users, users * views)
    reward = rng.random(len(user)) < rng.beta(0.2, 1.8, users)[user]
    arm = rng.choice(["control", "new"], users)[user]
    return pd.DataFrame({"user_id": user, "arm": arm, "reward": reward * 1})


def width(found):
    low, high = found.comparisons["new"].interval
    return np.log((1 + high) / (1 + low))


TIMES = {
    "typed": lambda time: time,
    "zoned": lambda time: time.dt.tz_localize("Asia/Tokyo"),
    "dates": lambda time: time.dt.date,
    "iso": lambda time: time.dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    "american": lambda time: time.dt.strftime("%m/%d/%Y %I:%M %p"),
    "german": lambda time: time.dt.strftime("%d.%m.%y %H:%M:%S"),
    "named month": lambda time: time.dt.strftime("%b %d, %Y"),
    "japanese": lambda time: time.dt.strftime("%Y年%m月%d日"),
    "spanish": lambda time: time.dt.strftime("%d de noviembre de %Y"),
    "ctime": lambda time: time.dt.strftime("%a %b %d %H:%M:%S %Y"),
    "spreadsheet": lambda time: (time - pd.Timestamp("1899-12-30")).dt.days,
    "digits": lambda time: time.dt.strftime("%Y%m%d").astype(int),
    "milliseconds": lambda time: (time - pd.Timestamp(0)) // pd.Timedelta(milliseconds=1),
}


@pytest.mark.parametrize("sampled", [500, 10_240])
@pytest.mark.parametrize("form", TIMES)
def test_a_split_that_changed_proves_nothing_by_itself(form, sampled, monkeypatch):
    monkeypatch.setattr(samples, "ROWS_SAMPLED", sampled)
    frame = ramp()
    found = judged(frame.assign(x=TIMES[form](frame.x)))
    assert (found.period, found.user, found.comparisons["new"].outcome) == ("x", None, "unproven")
    assert found.means["new"] == pytest.approx(found.means["control"], rel=0.1)
    assert 'changed over time. Arms are compared within periods of "x"' in str(found)
    assert width(found) < 0.6


def test_the_periods_are_what_mends_it_and_they_keep_a_true_lift():
    assert judged(ramp(), period=None).beats_control
    assert not sc.verdict(logs.read(ramp(), time="x").totals()).beats_control
    assert judged(ramp(lift=0.5)).comparisons["new"].lift == pytest.approx(0.5, abs=0.1)
    assert judged(ramp(lift=0.5)).beats_control


def test_the_lift_is_that_of_mantel_and_haenszel():
    rows = [(1, "control", 9000, 180), (1, "new", 1000, 30), (2, "control", 500, 25)]
    frame = pd.DataFrame([*rows, (2, "new", 1500, 90)], columns=["week", "arm", "n", "reward"])
    expected = (30 * 0.9 + 90 * 0.25) / (180 * 0.1 + 25 * 0.75)
    assert judged(frame, count="n").comparisons["new"].lift == pytest.approx(expected - 1)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "xlsx", "polars", "arrow", "by arm"])
def test_every_kind_of_source_gives_the_same_verdict(form, tmp_path):
    frame, path = ramp(1200).assign(user_id=np.arange(1200) // 4), tmp_path / f"test.{form}"
    savers = {
        "csv": frame.to_csv,
        "jsonl": lambda to: frame.to_json(to, orient="records", lines=True, date_format="iso"),
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
    }
    source = {"polars": pl.from_pandas(frame), "arrow": pa.table(frame)}.get(form, path)
    if form in savers:
        savers[form](path)
    if form == "by arm":
        source = tmp_path / "*.csv"
        for arm, rows in frame.groupby("arm"):
            rows.to_csv(tmp_path / f"{arm}.csv", index=False)
    found, expected = judged(source), judged(frame)
    assert (found.period, found.user) == ("x", "user_id")
    assert found.comparisons["new"].interval == pytest.approx(
        expected.comparisons["new"].interval, abs=0.02
    )


def test_arms_that_never_met_are_not_told_apart():
    frame = ramp()
    found = judged(
        frame.assign(arm=np.where(frame.index < 3000, "control", "new"), x=frame.x.dt.date)
    )
    assert (found.beats_control, found.done) == (False, False)


def test_a_date_that_follows_from_the_reward_or_the_arm_is_no_period():
    frame = ramp(lift=0.5)
    bought = frame.x.where(frame.reward == 1)
    assert judged(frame.assign(paid=bought, last_seen=frame.x)).period == "x"
    ads = {
        "made": ["2026-01-05", "2026-03-01"],
        "arm": ["old", "new"],
        "n": 9000,
        "reward": [90, 200],
    }
    found = judged(pd.DataFrame(ads), count="n")
    assert (found.period, found.beats_control) == (None, True)


@pytest.mark.parametrize("name", ["user_id", "fullVisitorId", "пользователь"])
def test_the_rows_of_a_user_count_as_one_unit(name):
    """The delta method gives the variance of a mean with users as the units."""
    frame = visits()
    found = judged(frame.rename(columns={"user_id": name}))
    assert (found.user, found.period) == (name, None)
    assert f'Repeated rows of one "{name}" count as one unit, so 100 views tell' in str(found)
    users = frame[frame.arm == "new"].groupby("user_id").reward.agg(["sum", "size"])
    mean = users["sum"].sum() / users["size"].sum()
    error = np.linalg.norm(users["sum"] - mean * users["size"]) / users["size"].sum()
    assert np.ptp(found.intervals["new"]) == pytest.approx(2 * 1.96 * error, rel=0.25)
    assert width(found) > 2.5 * width(judged(frame, user=None))


def test_ids_that_were_padded_or_saved_as_floats_are_the_same_users():
    frame = visits()
    for ids in (frame.user_id.astype(float), frame.user_id.map(" {}".format)):
        assert judged(frame.assign(user_id=ids)).comparisons == judged(frame).comparisons


def test_returning_users_give_no_false_proof():
    frames = [visits(100, 60, seed) for seed in range(12)]
    by_view, by_user = (
        sum(judged(frame, user=user).comparisons["new"].outcome != "unproven" for frame in frames)
        for user in (None, "auto")
    )
    assert by_user == 0 < 4 <= by_view


@pytest.mark.parametrize("name", ["user_id", "Kennung"])
def test_rows_that_a_join_repeated_add_no_evidence(name, monkeypatch):
    monkeypatch.setattr(samples, "ROWS_SAMPLED", 500)
    reward = np.tile(np.arange(100), 40) < np.repeat([20, 24], 2000)
    frame = pd.DataFrame(
        {name: range(4000), "arm": np.repeat(["old", "new"], 2000), "reward": reward}
    )
    frame = frame.sample(frac=1, random_state=0).sort_values("arm", ascending=False, kind="stable")
    repeated = pd.concat([frame] * 3)
    assert judged(repeated, user=None).beats_control
    assert not judged(repeated).beats_control
    assert width(judged(repeated)) == pytest.approx(width(judged(frame)), rel=0.1)


def test_users_who_never_return_cost_nothing_and_neither_do_unknown_ones():
    frame = visits(4000, 1)
    expected = judged(frame, user=None).comparisons
    assert judged(frame.assign(user_id=range(4000))).comparisons == expected
    assert judged(frame.assign(user_id=frame.index.where(frame.index < 99))).comparisons == expected


def test_a_row_for_each_user_with_a_count_is_judged_like_its_views():
    frame = visits()
    users = frame.groupby(["user_id", "arm"]).reward.agg(reward="sum", n="size").reset_index()
    assert width(judged(users, count="n")) == pytest.approx(width(judged(frame)))


def test_kinds_of_users_and_their_traits_are_no_users():
    rng, frame = np.random.default_rng(0), visits().drop(columns="user_id")
    traits = {"visitor": rng.choice(["new", "returning"], 9000), "age": rng.integers(18, 80, 9000)}
    assert judged(frame.assign(**traits, page=frame.arm + " page")).user is None


def test_the_date_of_an_export_displaces_no_period_and_an_index_is_a_column():
    frame = ramp()
    weekly = frame.assign(x="2026-12-01", week=1 + frame.index // 3000)
    assert (judged(weekly).period, judged(frame.set_index("x")).period) == ("week", "x")


WEEKS = [("old", 90_000, 1800), ("new", 10_000, 200), ("old", 50_000, 1500), ("new", 50_000, 1500)]


def test_counts_are_compared_within_whatever_parts_them(tmp_path):
    frame = pd.DataFrame(WEEKS, columns=["arm", "n", "reward"])
    found = judged(frame.assign(Woche=[45, 45, 46, 46]), count="n")
    assert (found.period, found.comparisons["new"].lift) == ("Woche", pytest.approx(0))
    for week in (0, 2):
        frame[week : week + 2].to_csv(tmp_path / f"{week}.csv", index=False)
    found = judged(tmp_path / "*.csv", count="n")
    assert (found.period, found.comparisons["new"].lift) == ("file", pytest.approx(0))
    one_after_the_other = frame[::3].assign(date=["2026-01-01", "2026-02-01"])
    assert "never shown in the same period" in str(judged(one_after_the_other, count="n"))


def test_running_totals_are_not_added_up():
    rows = [(day, arm, 1000 * day, 50 * day) for day in range(1, 8) for arm in ("old", "new")]
    frame = pd.DataFrame(rows, columns=["day", "arm", "n", "reward"])
    with pytest.raises(ValueError, match="running totals"):
        judged(frame, count="n")
    assert judged(frame, count="n", period="day").counts["old"] == 28_000


def daily():
    """Equal arms, with a row for each day. The split and the rate change after a week."""
    rng, rows = np.random.default_rng(0), []
    for day, date in enumerate(pd.date_range("2026-11-02", periods=14)):
        for arm, n in zip(
            ("old", "new"), (18_000, 2000) if day < 7 else (10_000,) * 2, strict=True
        ):
            rows.append((date, arm, n, rng.binomial(n, 0.02 if day < 7 else 0.03)))
    return pd.DataFrame(rows, columns=["date", "arm", "n", "reward"])


def test_a_merged_date_stands_in_each_of_its_rows(tmp_path):
    daily().set_index(["date", "arm"]).to_excel(path := tmp_path / "merged.xlsx")
    assert judged(path, count="n").comparisons == judged(daily(), count="n").comparisons


@pytest.mark.parametrize("period", ["auto", "date"])
@pytest.mark.parametrize("form", ["typed", "german", "digits"])
@pytest.mark.parametrize("writer", ["csv", "parquet", "xlsx"])
def test_a_date_on_only_the_first_row_of_each_day_is_filled_down(writer, form, period, tmp_path):
    frame, path = daily(), tmp_path / f"pivot.{writer}"
    pivot = frame.assign(date=TIMES[form](frame.date).where(frame.arm == "old"))
    getattr(pivot, "to_excel" if writer == "xlsx" else f"to_{writer}")(path, index=False)
    with pytest.warns(logs.LogWarning, match="each blank in 'date' for the period above it"):
        found = judged(path, count="n", period=period)
    assert found.comparisons["new"].lift == pytest.approx(
        judged(frame, count="n").comparisons["new"].lift
    )
    assert (found.period, found.comparisons["new"].outcome) == ("date", "unproven")


@pytest.mark.parametrize("period", ["auto", "date"])
def test_blank_dates_that_could_be_any_day_are_refused(period):
    frame = daily()
    on_the_last_row = frame.assign(date=frame.date.where(frame.arm == "new"))
    by_arm = frame.sort_values("arm", kind="stable", ignore_index=True)
    for gaps in (on_the_last_row, by_arm.assign(date=by_arm.date.where(by_arm.index % 2 == 0))):
        with pytest.raises(ValueError, match=r"'date' is blank in 14 of 28 rows.*--period none"):
            judged(gaps, count="n", period=period)
        assert judged(gaps, count="n", period=None).period is None


def test_empty_lines_between_the_days_hide_no_dates(tmp_path):
    text = daily().to_csv(index=False).replace("\n", "\n,,,\n")
    (path := tmp_path / "spaced.csv").write_text(text)
    assert judged(path, count="n").comparisons == judged(daily(), count="n").comparisons


def test_the_date_of_a_purchase_is_neither_filled_down_nor_missed():
    frame = ramp()
    frame.loc[0, "reward"] = 1
    assert judged(frame.assign(date=frame.pop("x").where(frame.reward == 1))).period is None


def test_totals_without_their_count_are_not_taken_for_views():
    frame = daily()
    named = frame.rename(columns={"n": "Sessions"})
    for totals in (frame, pd.concat([named, named]), named.drop(columns="date")):
        with pytest.raises(ValueError, match=r"look like totals of many views.*--count"):
            judged(totals)
        assert sum(judged(totals, period=None).counts.values()) == len(totals)
    with pytest.raises(ValueError, match="each arm has one for each 'date'"):
        judged(frame, period="date")


@pytest.mark.parametrize("rows", [30, 100, 3000])
def test_views_that_all_have_a_reward_are_not_taken_for_totals(rows):
    rng = np.random.default_rng(0)
    frame = ramp(rows).assign(reward=rng.lognormal(3, 1, rows), sessions=rng.integers(1, 9, rows))
    for time in (frame.x, frame.x.dt.date):
        assert sum(judged(frame.assign(x=time)).counts.values()) == rows


@pytest.mark.parametrize("order", ["x", "arm"])
def test_columns_that_follow_from_the_reward_hide_no_lift(order, monkeypatch):
    monkeypatch.setattr(samples, "ROWS_SAMPLED", 2000)
    rng, frame = np.random.default_rng(0), ramp(lift=1)
    bought = frame.reward == 1
    frame = frame.assign(
        order_date=frame.x.where(bought, pd.Timestamp(0)),
        expires=frame.x + pd.to_timedelta(365 * bought, "D"),
        revenue=bought * rng.integers(5, 200, 6000),
        country=rng.integers(0, 40, 6000),
        customer_id=bought * (1 + frame.index),
    )
    found = judged(frame.sort_values(order, kind="stable"))
    assert (found.period, found.beats_control) == ("x", True)
    assert width(found) == pytest.approx(width(judged(frame, period="x", user=None)), rel=0.05)


def test_the_account_of_a_report_is_no_user():
    frame = pd.DataFrame(WEEKS, columns=["arm", "n", "reward"]).assign(customer_id="123-456-7890")
    assert judged(frame, count="n").user is None


def test_users_are_found_in_counts_and_in_a_file_that_is_sorted_by_arm(monkeypatch):
    frame = visits().rename(columns={"user_id": "Kunde"})
    expected = width(judged(frame))
    by_day = frame.groupby(["Kunde", "arm", frame.index % 7]).reward.agg(reward="sum", n="size")
    by_user = by_day.groupby(["Kunde", "arm"]).sum().reset_index().drop(columns="Kunde")
    for counts, user in ((by_day.droplevel(2), "Kunde"), (by_user, "(each row)")):
        found = judged(counts, count="n")
        assert (found.user, width(found)) == (user, pytest.approx(expected, rel=0.1))
    monkeypatch.setattr(samples, "ROWS_SAMPLED", 2000)
    assert width(judged(frame.sort_values("arm", kind="stable"))) == pytest.approx(expected)


def test_two_columns_that_give_different_answers_need_the_option():
    frame = ramp()
    frame["signed_up"] = frame.x.sample(frac=1, random_state=0).to_numpy()
    with pytest.raises(ValueError, match=r"'x' and 'signed_up' could each be the period.* option"):
        judged(frame)
    assert judged(frame, period="x").period == "x"
    assert judged(frame.assign(signed_up=frame.x.dt.date)).comparisons["new"].outcome == "unproven"


def test_refunds_are_no_sales_and_a_cap_holds_for_them_too():
    frame = pd.DataFrame({"arm": ["a"] * 4 + ["b"], "reward": [20, 900, -900, 0, 25]})
    totals = logs.read_totals(frame, arm="arm", reward="reward")
    assert totals.nonzero.tolist() == logs.read(frame).totals().nonzero.tolist() == [2, 1]
    assert sc.verdict(totals).means == {"a": 5, "b": 25}
    with pytest.warns(logs.LogWarning, match="capped"):
        assert judged(frame, reward_cap=50).means == {"a": 5, "b": 25}


def test_totals_of_money_beside_a_count_are_not_taken_for_successes():
    frame = pd.DataFrame({"arm": ["a", "b"], "n": 9000, "reward": [512.4, 790.25]})
    with pytest.raises(ValueError, match=r"seems to hold amounts.*nonzero and squares"):
        judged(frame, count="n")


def test_a_pickle_of_totals_keeps_its_periods():
    totals = logs.read_totals(ramp(), arm="arm", reward="reward")
    assert sc.verdict(pickle.loads(pickle.dumps(totals))).period == "x"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"period": "day"}, ValueError, "there is no column 'day'"),
        ({"user": "who"}, ValueError, "there is no column 'who'"),
        ({"user": "arm"}, ValueError, "'arm' is in use"),
        ({"period": 3}, TypeError, "period must be a column's name or None"),
    ],
)
def test_bad_columns(options, error, message):
    with pytest.raises(error, match=message):
        judged(ramp(60), **options)


def test_totals_and_their_verdict_become_frames():
    totals = sc.Totals(["original", "b"], [40_000] * 2, [400, 520])
    assert totals.to_frame().to_dict("list")["mean"] == [0.01, 0.013]
    found = sc.verdict(totals)
    frame = found.to_frame().set_index("arm")
    assert frame["outcome"].tolist() == ["control", "better"]
    assert tuple(frame.loc["b", ["lift_low", "lift_high"]]) == found.comparisons["b"].interval


def test_a_sparse_column_of_dates_does_not_compete_with_a_full_one():
    days = np.repeat(pd.date_range("2026-01-01", periods=14).astype(str), 2)
    table = pd.DataFrame({"deployed": "", "date": days, "arm": ["A", "B"] * 14})
    table["n"] = [9000, 1000] * 7 + [1000, 9000] * 7
    table["reward"] = np.random.default_rng(0).binomial(table.n, np.repeat([0.05, 0.15], 14))
    table.loc[[0, 20], "deployed"] = ["2026-01-01", "2026-01-11"]
    found = judged(table, count="n")
    assert (found.period, found.comparisons["B"].outcome) == ("date", "unproven")


def test_the_dates_of_orders_are_no_periods_though_one_order_lacks_its_date():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.choice(["A", "B"], 3000), "reward": rng.random(3000) < 0.03})
    table.loc[0, "reward"] = True
    times = pd.date_range("2026-01-01", periods=3000, freq="7min").astype(str)
    table["order_date"] = np.where(table.reward, times, "")
    table.loc[table.index[table.reward][5], "order_date"] = ""
    assert judged(table).period is None
