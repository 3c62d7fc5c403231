"""How live tests fare when users come back: false proof, wrong advice, power and changes of arm.

Each user has a rate of their own, and some visit far more often than others. The verdict is read
after every sync. The rows that 0.2.0 can run are also run on it.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import satcore as sc
from bench.common import in_fresh_process, show, verdict
from bench.live import Clock
from bench.newsroom import level_at, on_all_cores
from satcore.serving import Experiments

TESTS, TESTS_IN_A_JOB = 1000, 100


class Case(NamedTuple):
    """`lifts` are the factors on each arm's rates. With `adds_an_arm`, the last comes midway."""

    views_a_user: int
    keeps_arm: bool = False
    is_fixed: bool = False
    fades: bool = False
    adds_an_arm: bool = False
    lifts: tuple[float, ...] = (1, 1)
    views: int = 5_000
    syncs: int = 10
    rate: float = 0.1  # the mean of the users' rates, most of which are far lower
    holdout: float = 0


class Outcome(NamedTuple):
    """Of one test: what its verdict ever said, and its return visits with those that switched."""

    beats_control: bool
    stops_on_last_arm: bool
    returns: int
    switches: int


class Site:
    """The users of one test."""

    def __init__(self, case: Case, tests: Experiments, id: str, rng: np.random.Generator) -> None:
        self._case, self._tests, self._id, self._rng = case, tests, id, rng
        users = case.views // case.views_a_user
        self._rates = rng.beta(0.2, 0.2 / case.rate - 0.2, users)
        visits = rng.lognormal(0, 1, users)
        self._visitors = np.arange(users)
        if case.views_a_user > 1:
            self._visitors = rng.choice(users, case.views, p=visits / visits.sum())
        self._last: dict[int, sc.serving.Decision[str]] = {}
        self.returns = self.switches = 0

    def serve(self, period: int) -> None:
        case, tests, last = self._case, self._tests, self._last
        users = self._visitors.reshape(case.syncs, -1)[period]
        chances = self._rates[users] * level_at(period / case.syncs, case.fades)
        lucks = self._rng.random(len(users)) / np.maximum(chances, 1e-300)
        for user, luck in zip(users.tolist(), lucks.tolist(), strict=True):
            before = last.get(user)
            if before is not None and case.keeps_arm:
                decision = tests.decide(self._id, user=user, previous=before.ticket)
            else:
                decision = tests.decide(self._id, user=user)
            if before is not None:
                self.returns += 1
                self.switches += decision.arm != before.arm
            last[user] = decision
            if luck < case.lifts[int(decision.arm)]:
                tests.reward(decision.ticket)


def run(case: Case, seed: int) -> list[Outcome]:
    clock, rng = Clock(), np.random.default_rng(seed)
    tests = Experiments(sc.WithinBest(0.1), window=1, holdout=case.holdout, clock=clock, seed=seed)
    arms = [str(i) for i in range(len(case.lifts))]
    first = arms[:-1] if case.adds_an_arm else arms
    split: dict[str, Any] = {"split": dict.fromkeys(first, 1)} if case.is_fixed else {}
    sites = {f"{seed}:{i}": Site(case, tests, f"{seed}:{i}", rng) for i in range(TESTS_IN_A_JOB)}
    proven, stopped = set(), set()
    for period in range(case.syncs):
        for id, site in sites.items():
            tests.open(id, first, **split)
            if case.adds_an_arm and period == case.syncs // 2:
                tests.add_arms(id, arms[-1:])
            site.serve(period)
        clock.time += 1
        tests.sync()
        for id in sites:
            if (found := tests.verdict(id)).beats_control:
                proven.add(id)
            if found.done and found.leader == arms[-1]:
                stopped.add(id)
    return [Outcome(id in proven, id in stopped, s.returns, s.switches) for id, s in sites.items()]


def means(case: Case, tests: int = TESTS) -> Outcome:
    jobs = on_all_cores(partial(run, case), range(tests // TESTS_IN_A_JOB))
    return Outcome._make(np.mean([each for job in jobs for each in job], axis=0).tolist())


def false_proofs() -> None:
    sizes = 1, 5, 20, 100
    rows = [["Shares", "Calls with", "Rates", *(f"{n} a user" for n in sizes), "Goal"]]
    courses: dict[str, dict[str, Any]] = {
        "steady": {},
        "fading": {"fades": True},
        "fading, an arm added": {"fades": True, "adds_an_arm": True, "lifts": (1, 1, 1)},
    }
    for is_fixed, keeps_arm, course in product((False, True), (False, True), courses):
        found = [
            means(Case(n, keeps_arm, is_fixed, **courses[course])).beats_control for n in sizes
        ]
        labels = "fixed" if is_fixed else "moving", "previous" if keeps_arm else "user", course
        rows.append([*labels, *(f"{x:.1%}" for x in found), verdict("5%", max(found) <= 0.05)])
    show(f"Of {TESTS:,} tests of equal arms, those that ever beat the control", rows, 3)


def _switched(found: Outcome) -> float:
    return found.switches / found.returns


WORSE = Case(20, lifts=(1, 0.8), views=10_000, syncs=20)
BETTER = Case(1, lifts=(1, 1.2), views=40_000, syncs=20, rate=0.05)
HEADLINES = Case(2, lifts=(0.8, 1, 1.2, 0.93), views=6_000, syncs=30, rate=0.015, holdout=0.1)
MEASURES: dict[str, tuple[Case, int, Callable[[Outcome], float]]] = {
    "can stop, on an arm that is 20% worse": (WORSE, TESTS, lambda x: x.stops_on_last_arm),
    "proof of 6% against 5%, at a view a user": (BETTER, 400, lambda x: x.beats_control),
    "the same, with holdout=0.25": (BETTER._replace(holdout=0.25), 400, lambda x: x.beats_control),
    "return visits that see another of four headlines": (HEADLINES, 300, _switched),
}


def measures(keeps_arm: bool = False, is_fixed: bool = False) -> dict[str, float]:
    """Leave out the rows on which an option has no effect."""
    return {
        name: measure(means(case._replace(keeps_arm=keeps_arm, is_fixed=is_fixed), tests))
        for name, (case, tests, measure) in MEASURES.items()
        if case.views_a_user > 1 or not (keeps_arm or (is_fixed and case.holdout))
    }


def main() -> None:
    columns = {
        "0.2.0": in_fresh_process(measures, released="0.2.0"),
        "user": measures(),
        "previous": measures(keeps_arm=True),
        "A fixed split": measures(is_fixed=True),
    }
    rows = [["Share", "Tests", *columns]]
    for name, (_, tests, _) in MEASURES.items():
        shares = (f"{each[name]:.1%}" if name in each else "" for each in columns.values())
        rows.append([name, f"{tests:,}", *shares])
    show("Advice, power and changes of arm", rows)
    false_proofs()
