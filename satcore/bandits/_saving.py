"""A policy's state as plain values, and the checks that such values must pass."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from satcore import _checks as check
from satcore._core.statistics import Residuals, Statistics
from satcore._core.stream import Stream
from satcore._core.values import check_revenues, check_tallies, read_arms
from satcore._state import Body
from satcore.bandits._rule import RuleSpec
from satcore.bandits._thresholds import encode_options

_LARGEST_COUNT = 2.0**53
_AMOUNTS = "nonzero", "squares"


class Resumption(NamedTuple):
    arms: list[int | str]
    stream: Stream
    statistics: Statistics


def describe(
    rule: str,
    options: Mapping[str, object],
    arms: tuple[int | str, ...],
    statistics: Statistics,
    stream: Mapping[str, object],
) -> Body:
    counts, sums = statistics.tallies.T.tolist()
    amounts = {}
    if statistics.amounts is not None:
        amounts = dict(zip(_AMOUNTS, statistics.amounts.T.tolist(), strict=True))
    return {
        "rule": rule,
        "options": encode_options(options),
        "arms": list(arms),
        "counts": counts,
        "sums": sums,
        **amounts,
        "total": statistics.total,
        "unit_rewards": statistics.unit_rewards,
        "extras": statistics.extras,
        "residuals": list(statistics.residuals or Residuals()),
        "stream": stream,
    }


def interpret(body: Body, rule: RuleSpec) -> Resumption:
    arms = read_arms(body["arms"])
    counts = check.reals("counts", body["counts"], 1, 0, _LARGEST_COUNT)
    sums = check.reals("sums", body["sums"], 1, -math.inf, math.inf)
    if not len(arms) == len(counts) == len(sums):
        raise ValueError(f"it has {len(arms)} arms, {len(counts)} counts and {len(sums)} sums")
    tallies = np.column_stack([counts, sums])
    unit_rewards = bool(body["unit_rewards"])
    check_tallies(tallies.tolist(), rule.bernoulli or unit_rewards)
    amounts = None
    if rule.revenue:
        columns = [check.reals(name, body[name], 1, 0, 1e300) for name in _AMOUNTS]
        amounts = np.column_stack(columns)
        check_revenues(tallies.tolist(), amounts.tolist())
    total = check.real("total", body["total"], 0)
    if not math.isclose(total, counts.sum(), rel_tol=1e-6):
        raise ValueError(f"its counts do not add up to {total}")
    extras = {name: check.real(name, value) for name, value in dict(body["extras"]).items()}
    extras.pop("control", None)
    extras |= rule.control_extras(arms)
    saved = body.get("residuals", Residuals())  # the first release saved none
    residuals = Residuals._make(check.real("a residual", each, 0, math.inf) for each in saved)
    statistics = Statistics(tallies, total, unit_rewards, extras, residuals, amounts)
    return Resumption(arms, Stream.from_state(body["stream"]), statistics)
