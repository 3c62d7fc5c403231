"""A policy's state as plain values, and the checks that such values must pass."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.statistics import LastChange, Residuals, Statistics, Watching
from satcore._core.stream import Stream
from satcore._core.values import check_tallies, read_arms
from satcore._state import Body
from satcore.bandits._accounts import Accounts
from satcore.bandits._limits import metrics_of
from satcore.bandits._rule import RuleSpec, new_sums
from satcore.bandits._thresholds import control_of, encode_options

_LARGEST_COUNT, _LARGEST_VALUE, _LARGEST_SUM = 2.0**53, 1e100, 1e230
_ROUNDING = 1e-3  # of a count
_AMOUNTS = "nonzero", "squares"


def describe(
    rule: RuleSpec, arms: tuple[int | str, ...], statistics: Statistics, stream: Body
) -> Body:
    counts, sums = statistics.tallies.T.tolist()
    amounts = {}
    if statistics.amounts is not None:
        amounts = dict(zip(_AMOUNTS, statistics.amounts.T.tolist(), strict=True))
    return {
        "rule": rule.name,
        "options": encode_options(rule.options),
        "arms": list(arms),
        "counts": counts,
        "sums": sums,
        **amounts,
        "total": statistics.total,
        "unit_rewards": statistics.unit_rewards,
        "extras": statistics.extras,
        "residuals": list(statistics.residuals or Residuals()),
        "stream": stream,
        **({} if statistics.watching is None else {"watching": _described(statistics.watching)}),
        **({} if statistics.metrics is None else {"metrics": statistics.metrics.tolist()}),
    }


def _described(watching: Watching) -> Body:
    counts, sums = watching.whole.T.tolist()
    return {
        "counts": counts,
        "sums": sums,
        "latest": watching.watches.ravel().tolist(),
        "last_change": watching.last_change._asdict(),
    }


def interpret(body: Body, rule: RuleSpec) -> tuple[list[int | str], Stream, Statistics]:
    arms = read_arms(body["arms"])
    unit_rewards, family = bool(body["unit_rewards"]), rule.metric.family
    tallies = _tallies(body, len(arms), family.is_rate or unit_rewards)
    check.reals("sums", tallies[:, 1], 1, family.least, math.inf)
    amounts = None
    if family.has_amounts:
        columns = [check.reals(name, body[name], 1, 0, 1e300) for name in _AMOUNTS]
        amounts = np.column_stack(columns).reshape(len(arms), 2)
        check_tallies(tallies.tolist(), False, amounts.tolist())
    total = check.real("total", body["total"], 0)
    if not math.isclose(total, tallies[:, 0].sum(), rel_tol=1e-6):
        raise ValueError(f"its counts do not add up to {total}")
    extras = {name: check.real(name, value) for name, value in dict(body["extras"]).items()}
    place = extras.pop("control", None)
    extras |= rule.control_extras(arms)
    if "control" in extras and control_of(rule.threshold) is None and place is not None:
        # A control that was only implied stays the arm that it was, whatever the arms are called.
        extras["control"] = check.whole("the control's place", int(place), 0, len(arms) - 1)
    saved = body.get("residuals", Residuals())  # the first release saved none
    residuals = Residuals._make(check.real("a residual", each, 0, math.inf) for each in saved)
    watching = None
    if rule.detects_changes:
        watching = _watching(body["watching"], len(arms), family.is_rate or unit_rewards)
    statistics = Statistics(tallies, total, unit_rewards, extras, residuals, amounts, watching)
    if metrics_of(rule.options):
        statistics = statistics._replace(metrics=checked_sums(body["metrics"], rule, len(arms)))
    return arms, Stream.from_state(body["stream"]), statistics


def checked_sums(saved: ArrayLike, rule: RuleSpec, arms: int) -> NDArray[np.float64]:
    """Check the numbers of a rule's metrics. Those that came from a store may be rounded."""
    numbers = check.reals("metrics", saved, 2, -_LARGEST_SUM, _LARGEST_SUM)
    for row in numbers:
        (sums := new_sums(rule.options, rule.width)).load(row, arms)
        accounts = Accounts(rule.options, sums)
        check.real("the changed arm", accounts.last_change.arm, -1, arms - 1)
        for place, metric in enumerate(metrics_of(rule.options)):
            requests, counts, totals, bases = (
                accounts.column(place, name) for name in ("requests", "count", "sum", "basis")
            )
            check.reals("the metrics' counts", [requests, counts], 2, -_ROUNDING, _LARGEST_COUNT)
            check.reals("the stated costs", bases[1:], 1, 0, _LARGEST_VALUE)
            if (abs(totals) > min(metric.family.most, _LARGEST_VALUE) * (2 * counts + 1)).any():
                raise ValueError(f"the sums of {metric.name!r} do not fit their counts")
    return numbers


def _tallies(body: Body, arms: int, unit_rewards: bool) -> NDArray[np.float64]:
    counts = check.reals("counts", body["counts"], 1, 0, _LARGEST_COUNT)
    sums = check.reals("sums", body["sums"], 1, -math.inf, math.inf)
    if not arms == len(counts) == len(sums):
        raise ValueError(f"it has {arms} arms, {len(counts)} counts and {len(sums)} sums")
    tallies = np.column_stack([counts, sums])
    check_tallies(tallies.tolist(), unit_rewards)
    return tallies


def _watching(body: Body, arms: int, unit_rewards: bool) -> Watching:
    whole = _tallies(body, arms, unit_rewards)
    latest = check.reals("latest", body["latest"], 1, -math.inf, math.inf).reshape(arms, 6)
    check_tallies(latest[:, :4].reshape(-1, 2).tolist(), unit_rewards)
    check.reals("the numbers of residuals", latest[:, 4], 1, 0, _LARGEST_COUNT)
    check.reals("the squared residuals", latest[:, 5], 1, -1e300, 1e300)
    fields = dict(body["last_change"]).items()
    last = LastChange(**{name: check.real(name, value) for name, value in fields})
    check.real("the changed arm", last.arm, -1, arms - 1)
    return Watching(whole, latest, last)
