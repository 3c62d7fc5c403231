"""Tests that decide a paper's claim from the runs.

A difference counts only if it exceeds two standard errors. Growth is judged by the share of the
total that the second half of the horizon adds: 0 for a constant, about 6% for ln t at t = 100,000,
and 50% for a straight line.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore.bounds import Bound
from satcore.evaluation._results import Recorded
from satcore.evaluation._summary import summarise, title, with_error

Outcomes: TypeAlias = Mapping[str, Mapping[str, Recorded]]  # by race and policy

_FLAT_SHARE = 0.01
_LINEAR_SHARE = 0.4
_SIMILAR = 0.1


class Verdict(NamedTuple):
    holds: bool
    evidence: str


@dataclass(frozen=True)
class Value:
    """A policy's measure in a race, at a fraction of the horizon."""

    race: str
    policy: str
    measure: str
    at: float = 1.0

    def __str__(self) -> str:
        return self.policy

    def runs(self, outcomes: Outcomes, of: float = 1.0) -> NDArray[np.float64]:
        result = outcomes[self.race][self.policy]
        column = np.abs(result.steps - of * self.at * result.steps[-1]).argmin()
        values: NDArray[np.float64] = getattr(result, self.measure)[:, column]
        return values


@dataclass(frozen=True)
class Rise:
    """How far one value of a policy is above another."""

    start: Value
    end: Value

    @property
    def measure(self) -> str:
        return f"rise in {self.end.measure}"

    def __str__(self) -> str:
        return str(self.end)

    def runs(self, outcomes: Outcomes) -> NDArray[np.float64]:
        return self.end.runs(outcomes) - self.start.runs(outcomes)


Quantity: TypeAlias = Value | Rise
Test: TypeAlias = Callable[[Outcomes], Verdict]


def _shown(runs: NDArray[np.float64]) -> str:
    return with_error(*map(float, summarise(runs)))


def _clearly_positive(runs: NDArray[np.float64]) -> bool:
    mean, error = summarise(runs)
    return bool(mean > 2 * error)


def lower(low: Quantity, *highs: Quantity) -> Test:
    """Runs of one number share their random numbers, so they are compared in pairs."""

    def test(outcomes: Outcomes) -> Verdict:
        own = low.runs(outcomes)
        others = ", ".join(f"{high} {_shown(high.runs(outcomes))}" for high in highs)
        holds = all(_clearly_positive(high.runs(outcomes) - own) for high in highs)
        return Verdict(holds, f"{title(low.measure)}: {low} {_shown(own)} against {others}")

    return test


def positive(quantity: Quantity) -> Test:
    def test(outcomes: Outcomes) -> Verdict:
        runs = quantity.runs(outcomes)
        evidence = f"{title(quantity.measure)}: {quantity} {_shown(runs)}"
        return Verdict(_clearly_positive(runs), evidence)

    return test


def similar(first: Value, second: Value) -> Test:
    def test(outcomes: Outcomes) -> Verdict:
        a, b = first.runs(outcomes), second.runs(outcomes)
        return Verdict(
            bool(abs(a.mean() - b.mean()) <= _SIMILAR * b.mean()),
            f"{title(first.measure)}: {first} {_shown(a)} against {second} {_shown(b)} "
            f"(needs to be within {_SIMILAR:.0%})",
        )

    return test


def within(value: Value, bound: Bound) -> Test:
    def test(outcomes: Outcomes) -> Verdict:
        runs = value.runs(outcomes)
        evidence = f"{title(value.measure)}: {value} {_shown(runs)} against {bound.value:,.0f}"
        return Verdict(bool(runs.mean() <= bound.value), evidence)

    return test


def _growth(value: Value, least: float, most: float) -> Test:
    def test(outcomes: Outcomes) -> Verdict:
        total = value.runs(outcomes)
        added = total - value.runs(outcomes, of=0.5)
        share = float(added.mean() / total.mean()) if total.any() else 0.0
        needed = f"at least {least:.0%}" if least else f"under {most:.0%}"
        return Verdict(
            least <= share < most,
            f"{title(value.measure)}: {value} adds {share:.1%} of its {_shown(total)} "
            f"in the second half (needs {needed})",
        )

    return test


def flat(value: Value) -> Test:
    return _growth(value, 0, _FLAT_SHARE)


def growing(value: Value) -> Test:
    return _growth(value, _FLAT_SHARE, np.inf)


def linear(value: Value) -> Test:
    return _growth(value, _LINEAR_SHARE, np.inf)


def settles(value: Value, means: NDArray[np.float64], threshold: float) -> Test:
    """In the median run, one arm that reaches the threshold gets nearly all the pulls."""

    def test(outcomes: Outcomes) -> Verdict:
        pulls = vars(outcomes[value.race][value.policy])["pulls"]
        share = np.median(pulls[:, means >= threshold].max(axis=1) / pulls.sum(axis=1))
        return Verdict(
            bool(share >= 1 - _FLAT_SHARE),
            f"{value} gives one such arm {share:.1%} of the median run's pulls "
            f"(needs at least {1 - _FLAT_SHARE:.0%})",
        )

    return test


def every(*tests: Test) -> Test:
    def test(outcomes: Outcomes) -> Verdict:
        holds, evidence = zip(*(each(outcomes) for each in tests), strict=True)
        return Verdict(all(holds), "; ".join(evidence))

    return test
