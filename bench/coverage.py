"""How often `estimate`'s 95% intervals cover the uniform policy's value, on clicks and revenue."""

import math
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from bench.common import show, verdict
from satcore import logs

METHODS: tuple[Literal["ipw", "snipw", "dm", "dr"], ...] = ("ipw", "snipw", "dm", "dr")
ARMS, LOGS = 10, 1500
KEEN = 5  # Where users return, one in this many earns all the rewards.
ENOUGH = 200  # logs without a warning, for a mix's coverage to be judged


class Mix(NamedTuple):
    sigma: float  # of the log-normal amounts; at 0, rewards are 0 or 1
    rate: float
    rows: int
    skew: float  # each arm's propensity over that of the arm before
    visits: int = 1  # of a user, on average
    is_sticky: bool = False  # whether a user keeps the arm of the first visit


class Outcome(NamedTuple):
    """Of one method on one mix. Two lists have an entry for each log without a warning."""

    covered: list[bool]
    widths: list[float]  # over the true value
    covered_if_warned: list[bool]  # for each of the other logs


def simulate(mix: Mix) -> dict[str, Outcome]:
    rng, rates = np.random.default_rng(mix.rows), mix.rate * np.linspace(0.5, 1.5, ARMS)
    logging = mix.skew ** np.arange(float(ARMS))
    logging /= logging.sum()
    truth, uniform = mix.rate * math.exp(mix.sigma**2 / 2), dict.fromkeys(range(ARMS), 1 / ARMS)
    outcomes: dict[str, Outcome] = {method: Outcome([], [], []) for method in METHODS}
    warnings.simplefilter("ignore", logs.LogWarning)
    for _ in range(LOGS):
        shown = rng.choice(ARMS, mix.rows, p=logging).astype(np.int32)
        users, chances = None, rates[shown]
        if mix.visits > 1:
            visits = rng.geometric(1 / mix.visits, mix.rows)
            users = np.repeat(np.arange(mix.rows), visits)[: mix.rows].astype(np.int32)
            shown = shown[users] if mix.is_sticky else shown
            chances = rates[shown] * KEEN * (rng.random(mix.rows) < 1 / KEEN)[users]
        rewards = (rng.random(mix.rows) < chances).astype(float)
        if mix.sigma:
            rewards[rewards > 0] = rng.lognormal(0, mix.sigma, np.count_nonzero(rewards))
        if not np.bincount(shown, minlength=ARMS).all():
            continue  # `estimate` refuses it, which counts as a warning
        log = logs.Log(
            arms=tuple(range(ARMS)), arm_indices=shown, rewards=rewards, propensities=logging[shown]
        )
        log = replace(log, users=users)
        for method in METHODS:
            found = logs.estimate(log, uniform, method)
            lower, upper = found.interval
            if found.warnings:
                outcomes[method].covered_if_warned.append(lower <= truth <= upper)
            else:
                outcomes[method].covered.append(lower <= truth <= upper)
                outcomes[method].widths.append((upper - lower) / truth)
    return outcomes


def summary(outcomes: list[Outcome]) -> list[str]:
    """The cells of one method's row, from its outcome on each mix."""
    judged = [each for each in outcomes if len(each.covered) >= ENOUGH]
    others = [hit for each in outcomes if len(each.covered) < ENOUGH for hit in each.covered]
    least = min(float(np.mean(each.covered)) for each in judged)
    warned = 1 - np.mean([len(each.covered) for each in outcomes]) / LOGS
    widths = [float(np.median(each.widths)) for each in judged]
    of_all = min(float(np.mean(each.covered + each.covered_if_warned)) for each in outcomes)
    return [
        f"{of_all:.1%}",
        verdict("93%", of_all >= 0.93),
        f"{warned:.0%}",
        f"{len(judged)} of {len(outcomes)}",
        f"{least:.1%}",
        verdict("93%", least >= 0.93),
        f"{sum(others)} of {len(others)}",
        f"{np.median(widths):.2f}",
        f"{max(widths):.2f}",
    ]


def cases() -> dict[str, list[Mix]]:
    found = {}
    for sigma in (0, 1, 2):
        grid = product([sigma], [0.005, 0.05, 0.5], [500, 2000, 20_000], [1, 0.6, 1.6])
        found[f"Revenue, sigma {sigma}" if sigma else "0 or 1"] = [Mix(*each) for each in grid]
    returning = product([0], [0.01, 0.1], [5000, 20_000], [1, 0.8], [10], [False, True])
    return found | {"0 or 1, returning users": [Mix(*each) for each in returning]}


def main() -> None:
    header = ["Rewards", "Method", "Least coverage of all", "Goal"]
    header += ["Warned", "Mixes judged", "Least coverage", "Goal"]
    rows = [[*header, "Covered in the others", "Median width", "Widest mix"]]
    with ProcessPoolExecutor() as pool:
        for name, mixes in cases().items():
            outcomes = list(pool.map(simulate, mixes))
            for method in METHODS:
                rows.append([name, method, *summary([each[method] for each in outcomes])])
    show(
        f"95% intervals. A mix is judged if {ENOUGH} of its {LOGS:,} logs give no warning", rows, 2
    )
