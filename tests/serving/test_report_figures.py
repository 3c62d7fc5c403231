"""The report's numbers, ticks, slots, leaders and lifts."""

import math
import re
from datetime import UTC, datetime

import numpy as np
import pytest

import satcore as sc
from satcore import serving
from satcore.cli._numbers import interval_text, number_text, reward_text, share_text
from satcore.cli._slots import Slots
from satcore.cli._ticks import scale_for, time_ticks
from support_serving import WINDOW, experiments, worker


@pytest.fixture
def texts(sqlite, satcore, tmp_path):
    """Gives what `status` prints, and the report's page."""

    def read():
        assert satcore("report", sqlite, "--out", tmp_path / "it.html")[::2] == (0, "")
        return satcore("status", sqlite)[1], (tmp_path / "it.html").read_text(encoding="utf-8")

    return read


def test_numbers_have_no_exponents():
    values = 7.3e-7, -1e-30, 0.12345, 1234567.8, 100, math.nan
    assert list(map(number_text, values)) == ["0.00000073", "0", "0.123", "1,234,568", "100", ""]
    rates = [reward_text(each, is_rate=True) for each in (7.3e-9, 0, 0.00002, 0.99999)]
    assert rates == ["<0.0001%", "0%", "0.002%", "100%"]
    assert interval_text(7.3e-9, 0.612, is_rate=True) == "0% to 61.2%"
    assert (interval_text(0, math.inf), interval_text(-math.inf, math.inf)) == ("0 or more", "any")
    assert list(map(share_text, (0, 1e-5, 0.023, 0.4))) == ["0%", "<0.1%", "2.3%", "40%"]


@pytest.mark.parametrize(
    ("low", "high", "is_rate", "labels"),
    [
        (0, 1.08, True, "0% 20% 40% 60% 80% 100%"),
        (0, 0.0031, True, "0% 0.1% 0.2% 0.3% 0.4%"),
        (0, 0, True, "0% 20% 40% 60% 80% 100%"),
        (-3, 11, False, "-5 0 5 10 15"),
        (0, 26_000, False, "0 10,000 20,000 30,000"),
    ],
)
def test_a_scale_has_round_ticks(low, high, is_rate, labels):
    ticks = scale_for(low, high, is_rate=is_rate).ticks
    assert [each.label for each in ticks] == labels.split()
    assert (ticks[0].place, ticks[-1].place) == (0, 100)


def test_any_span_of_time_has_a_few_round_ticks():
    start = datetime(2026, 3, 1, 17, 12, 5, tzinfo=UTC).timestamp()
    for span in np.geomspace(2, 3e9, 300):
        ticks = time_ticks(start, start + span)
        assert 2 <= len(ticks) <= 5
        assert all(0 <= each.place <= 100 for each in ticks)
    labels = [each.label for each in time_ticks(start, start + 80_000)]
    assert labels == ["18:00", "Mar 02", "06:00", "12:00"]


@pytest.mark.parametrize("weights", [None, "learn", [1, 0.5, 0.25]], ids=str)
def test_each_slot_has_its_share_of_the_rewards(sqlite, clock, texts, weights):
    served, missed = worker(sqlite, clock, position_weights=weights), []
    for i in range(400):
        for each in served.slate(3, segment="ab"[i % 2]):
            if i % 2**each.position == 0:
                served.reward(each.ticket)
            else:
                missed.append(each.ticket)
    clock.time += WINDOW
    served.sync()
    served.reward(missed[0])  # It is late, and must not count for the first slot.
    served.sync()
    slots = Slots.of(serving.read(sqlite)).rows()
    assert [(each.views, each.mean) for each in slots] == [(400, 1), (400, 0.5), (400, 0.25)]
    assert [each.weight for each in slots] == pytest.approx(
        [1, 0.5, 0.25] if weights else [1] * 3, 0.1
    )
    assert re.findall(r'<td>(\d+%)<td class="wide">', texts()[1]) == ["57%", "29%", "14%"]


def test_long_slates_share_a_last_row_and_single_decisions_have_none(sqlite, clock, texts):
    served = worker(sqlite, clock, sc.SatThompson(150, 0.5))
    served.decide()
    clock.time += WINDOW
    served.sync()
    assert "<h2>Slots" not in texts()[1]
    served.slate(120)
    clock.time += WINDOW
    served.sync()
    assert "<td>12 and later<td>1.00<td>109<td>0%<td><td" in texts()[1]


def test_no_leader_is_named_on_a_handful_of_views(sqlite, clock, texts):
    served = worker(sqlite, clock)
    for size, words in ((5, "no leader yet"), (95, "the leader is")):
        for _ in range(size):
            served.reward(served.decide(among=["b"]).ticket)
        served.reward(served.decide(among=["c"]).ticket, 0.1)
        clock.time += WINDOW
        served.sync()
        for text in texts():
            assert words in text
            assert not re.search(r"\de-\d", text)


def test_tests_are_listed_with_their_lift(sqlite, clock, texts):
    tests, rng = experiments(sqlite, clock), np.random.default_rng(0)
    for id, size, rate in (("wins", 2000, 0.6), ("loses", 2000, 0.2), ("new", 8, 0.6)):
        tests.open(id, ["old", "other"])
        for _ in range(size):
            decision = tests.decide(id)
            tests.reward(decision.ticket, rng.random() < (0.4 if decision.arm == "old" else rate))
    clock.time += WINDOW
    tests.sync()
    status, page = texts()
    for id in ("wins", "loses"):
        found = tests.verdict(id).comparisons["other"]
        lift, low, high = (f"{each:+.0%}" for each in (found.lift, *found.interval))
        assert page.count(f"{lift} <small>({low} to {high})</small>") == 2
        (line,) = (each for each in status.splitlines() if each.startswith(id))
        assert line.split()[-4:] == [lift, low, "to", high]
    assert (page.count(" leads, with"), page.count("too few views to name a leader")) == (2, 1)
