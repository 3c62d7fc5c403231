"""Tickets, secrets and bad input."""

import copy
import pickle
import re
import string
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import satcore as sc
from satcore.serving import Decision, Recommender, Totals
from support import assert_answers_ctrl_c
from support_serving import ARMS, Clock, worker


def test_a_decision_is_plain_data(clock):
    decision = worker(None, clock).decide("sport")
    assert re.fullmatch(r"[\w-]{80}", decision.ticket, re.ASCII)
    assert Decision(**decision.to_row()) == pickle.loads(pickle.dumps(decision)) == decision
    assert (decision.segment, decision.time, decision.position) == ("sport", clock.time, 0)


def test_an_altered_cut_foreign_or_huge_ticket_is_invalid(clock):
    recommender = worker(None, clock)
    ticket = recommender.decide().ticket
    spoiled = [ticket[:i] for i in range(80)] + [ticket + "=", ticket * 10**5, f" {ticket}"]
    for i, old in enumerate(ticket):
        others = (string.ascii_letters + string.digits + "-_+/= é\0").replace(old, "")
        spoiled += [ticket[:i] + new + ticket[i + 1 :] for new in others]
    for options in ({"secret": "other"}, {"secret": None}, {"name": "other"}):
        spoiled.append(worker(None, clock, **options).decide().ticket)
    spoiled += [None, 7, ticket.encode(), [ticket]]
    assert {recommender.reward(each) for each in spoiled} == {"invalid"}
    assert recommender.health().queued_rewards == 0
    assert recommender.reward(ticket) == "accepted"


@given(st.text() | st.text(string.ascii_letters + "-_=", min_size=80, max_size=80))
def test_no_text_raises(text):
    assert Recommender(sc.UCB1(2), window=1).reward(text) == "invalid"


def test_rotating_the_secret(clock):
    old, both, new = (worker(None, clock, secret=each) for each in ("k1", [b"k2", "k1"], "k2"))
    assert both.reward(old.decide().ticket) == new.reward(both.decide().ticket) == "accepted"
    assert old.reward(both.decide().ticket) == "invalid"


def test_the_seed_fixes_the_choices_but_not_the_tickets(clock):
    first, second = (
        [each.decide() for _ in range(50)] for each in (worker(None, clock), worker(None, clock))
    )
    assert [each.arm for each in first] == [each.arm for each in second]
    assert len({each.ticket for each in first + second}) == 100


def test_the_secret_is_in_no_repr_log_or_store(tmp_path, clock, caplog):
    caplog.set_level("DEBUG")
    with worker(f"sqlite:///{tmp_path}/s.db", clock, secret="hunter2") as recommender:
        recommender.reward(recommender.decide().ticket)
    assert "hunter2" not in repr(recommender) + repr(vars(recommender)) + caplog.text
    assert b"hunter2" not in (tmp_path / "s.db").read_bytes()
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(TypeError):
            duplicate(recommender)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"policy": sc.UCB1}, TypeError, "policy must be"),
        ({"window": 0}, ValueError, "window"),
        ({"window": "30m"}, TypeError, "window must be a timedelta"),
        ({"half_life": timedelta(-1)}, ValueError, "half_life"),
        ({"sync_every": float("nan")}, ValueError, "sync_every"),
        ({"retention": None}, TypeError, "retention"),
        ({"secret": ""}, ValueError, "secret is empty"),
        ({"secret": []}, ValueError, "secret is empty"),
        ({"secret": ["k", 123456]}, TypeError, "must be a str or bytes, not int$"),
        ({"name": 1}, TypeError, "name"),
        ({"explore": 0.6, "trial": 0.6}, ValueError, "more than 1"),
        ({"thresholds": {"sport": 2}}, ValueError, "segment 'sport': .*threshold"),
        ({"thresholds": {1: 0.5}}, TypeError, "segment must be a str"),
        ({"thresholds": {"a": 0.5}, "policy": sc.UCB1(2)}, ValueError, "UCB1 has no threshold"),
        ({"queue_limit": 0}, ValueError, "queue_limit"),
        ({"clock": 5}, TypeError, "clock"),
        ({"store": "clicks.db"}, ValueError, "sqlite:///"),
        ({"store": "sqlite:///:memory:"}, ValueError, "store=None"),
        ({"store": 5}, TypeError, "store"),
    ],
)
def test_a_bad_option(options, error, message):
    with pytest.raises(error, match=message):
        worker(**{"store": None, "clock": Clock(), **options})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda r: r.decide(5), TypeError, "segment"),
        (lambda r: r.decide(among="ab"), TypeError, "among"),
        (lambda r: r.slate(-1), ValueError, "k must"),
        (lambda r: r.reward("t", 2), ValueError, r"\[0, 1\]"),
        (lambda r: r.reward("t", float("nan")), ValueError, "finite"),
        (lambda r: r.set_arms([]), ValueError, "at least one"),
        (lambda r: r.set_arms(["a", "a"]), ValueError, "repeated"),
        (lambda r: r.set_arms([1]), TypeError, "of type str"),
        (lambda r: r.warm_start({}, key="k"), TypeError, "Totals"),
        (lambda r: r.warm_start(Totals(ARMS[:2], [1, 1], [0, 2]), key="k"), ValueError, "row 1"),
        (lambda r: r.warm_start(Totals([7], [1], [0]), key="k"), TypeError, "of type str"),
        (lambda r: r.status(confidence=1), ValueError, "confidence"),
    ],
)
def test_a_bad_call_changes_nothing(call, error, message, clock):
    recommender = worker(None, clock)
    with pytest.raises(error, match=message):
        call(recommender)
    assert recommender.sync().decisions == recommender.totals().counts.sum() == 0
    assert recommender.arms == tuple(ARMS)


def test_a_clock_in_other_units_is_refused():
    with pytest.raises(ValueError, match="must give seconds"):
        worker(None, lambda: 1.7e12).decide()


def test_closing_syncs_and_ends_the_serving(clock):
    with worker(None, clock) as recommender:
        recommender.decide()
    assert recommender.status().open_decisions == 1
    recommender.close()
    for call in (recommender.decide, recommender.sync, lambda: recommender.reward("")):
        with pytest.raises(ValueError, match="closed"):
            call()


def test_a_long_slate_answers_ctrl_c():
    setup = """
    from satcore.serving import Recommender
    recommender = Recommender(sc.Thompson(200_000), window=1)
    """
    assert_answers_ctrl_c(setup, "recommender.slate(200_000, among=range(200_000))")
