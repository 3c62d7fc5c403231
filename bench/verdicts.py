"""How often `beats_control` is wrong, and how soon it is right."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

import satcore as sc
from bench.common import show, verdict
from bench.newsroom import Newsroom, on_all_cores
from satcore.serving import Experiments

TESTS_IN_A_JOB, JOBS = 100, 4
VIEWS, BETWEEN_SYNCS = 100_000, 2_000
BETTER = [0.01, 0.013, 0.01, 0.01]
MOST_VIEWS_AN_ARM, VIEWS_BETWEEN_LOOKS = 150_000, 1_000


class EqualArms(NamedTuple):
    name: str
    arms: int
    rate: float
    fades: bool = False
    sigma: float | None = None


CASES = [
    EqualArms("steady, 2 arms", 2, 0.01),
    EqualArms("steady, 4 arms", 4, 0.01),
    EqualArms("fading, 2 arms", 2, 0.03, fades=True),
    EqualArms("fading, 4 arms", 4, 0.03, fades=True),
    EqualArms("revenue, sigma 1, 2 arms", 2, 0.003, sigma=1),
    EqualArms("revenue, sigma 2, 2 arms", 2, 0.003, sigma=2),
]


def false_proofs(case: EqualArms, seed: int) -> tuple[int, int]:
    """Count the tests that ever claim a winner: live and, if rates fade, by their raw totals."""
    family: Literal["bernoulli", "revenue"] = "revenue" if case.sigma else "bernoulli"
    make = partial(Experiments, sc.WithinBest(0.1), family=family)
    room = Newsroom(make, [[case.rate] * case.arms] * TESTS_IN_A_JOB, seed)
    live, raw = set(), set()
    for _ in room.serve(VIEWS, BETWEEN_SYNCS, case.fades, case.sigma):
        for id in room.truths:
            if room.tests.verdict(id).beats_control:
                live.add(id)
            if case.fades and sc.verdict(room.tests.totals(id)).beats_control:
                raw.add(id)
    return len(live), len(raw)


def views_to_prove(seed: int) -> float:
    """Split the traffic evenly, and give an arm's views at the first proof of the right arm."""
    rng, clicks = np.random.default_rng(seed), np.zeros(len(BETTER))
    for views in range(VIEWS_BETWEEN_LOOKS, MOST_VIEWS_AN_ARM + 1, VIEWS_BETWEEN_LOOKS):
        clicks += rng.binomial(VIEWS_BETWEEN_LOOKS, BETTER)
        found = sc.verdict(sc.Totals(range(len(BETTER)), [views] * len(BETTER), clicks))
        if found.beats_control and found.leader == 1:
            return views
    return np.inf


def live_views_to_prove(holdout: float) -> list[float]:
    """The same for live tests, whose traffic follows the rule. It is a quarter of all the views."""
    room = Newsroom(partial(Experiments, sc.WithinBest(0.1), holdout=holdout), [BETTER] * 60, 0)
    views = dict.fromkeys(room.truths, np.inf)
    for served in room.serve(MOST_VIEWS_AN_ARM * len(BETTER), BETWEEN_SYNCS):
        for id in list(room.truths):
            if (found := room.tests.verdict(id)).beats_control and found.leader == "b":
                views[id] = served / len(BETTER)
                del room.truths[id]
    return list(views.values())


def quantiles(views: list[float]) -> list[str]:
    found = np.quantile(views, [0.5, 0.8], method="higher")
    return [f"{each:,.0f}" if each < np.inf else f"over {MOST_VIEWS_AN_ARM:,}" for each in found]


def main() -> None:
    rows = [["Equal arms", "Live", "Goal", "From raw totals"]]
    for case in CASES:
        counts = on_all_cores(partial(false_proofs, case), range(JOBS))
        live, raw = np.sum(counts, axis=0) / (JOBS * TESTS_IN_A_JOB)
        from_totals = f"{raw:.1%}" if case.fades else ""
        rows.append([case.name, f"{live:.1%}", verdict("5%", live <= 0.05), from_totals])
    looks = f"read every {BETWEEN_SYNCS:,} of {VIEWS:,} views"
    show(f"Of {JOBS * TESTS_IN_A_JOB} tests, those that ever beat the control, {looks}", rows)

    even = on_all_cores(views_to_prove, range(400))
    met = verdict("35,000", float(np.median(even)) <= 35_000)
    rows = [["Traffic", "Median", "80% of tests", "Goal"], ["even", *quantiles(even), met]]
    holdouts = 0.0, 0.25
    for holdout, views in zip(holdouts, on_all_cores(live_views_to_prove, holdouts), strict=True):
        rows.append([f"WithinBest(0.1), holdout {holdout:g}", *quantiles(views), ""])
    show("Views an arm to prove 1.3% against a control of 1.0%, among four arms", rows)
