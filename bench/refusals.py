"""How often `estimate`, `replay` and a join refuse sound inputs, and how often biased ones."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import satcore as sc
from bench.common import show, verdict
from satcore import logs
from satcore.logs._join import Collected, join
from satcore.logs._reading.rows import Rows

TRIALS = 1000
DAY, HOUR = 86_400, 3600

Case = Callable[[Generator], object]


def draw(
    rng: Generator, arms: int, rows: int, rate: float, skew: float = 1, sigma: float = 0
) -> logs.Log[int]:
    """Draw a log of equal arms. Each arm's propensity is `skew` times that of the one before."""
    chances = skew ** np.arange(float(arms))
    chances /= chances.sum()
    shown = rng.choice(arms, rows, p=chances).astype(np.int32)
    shown[rng.choice(rows, arms, replace=False)] = range(arms)  # or it would be refused for that
    return logs.Log(
        arms=tuple(range(arms)),
        arm_indices=shown,
        rewards=(rng.random(rows) < rate) * rng.lognormal(0, sigma, rows),
        propensities=chances[shown],
        features={"x": rng.normal(size=rows)},
    )


def uniform_target(rng: Generator, arms: int, rows: int, skew: float, error: float = 1) -> object:
    log = draw(rng, arms, rows, 0.05, skew)
    assert log.propensities is not None
    log = replace(log, propensities=log.propensities * error)
    return logs.estimate(log, dict.fromkeys(log.arms, 1 / arms))


def adaptive(rng: Generator, floor: float) -> object:
    """Judge the uniform policy on a log of Thompson sampling, with an exploration share."""
    rates, policy, batches = np.linspace(0.02, 0.1, 5), sc.Thompson(5), []
    for _ in range(20):
        chances = np.array(list(policy.probabilities().values()))
        chances = (1 - floor) * chances / chances.sum() + floor / 5
        shown = rng.choice(5, 250, p=chances)
        clicks = 1.0 * (rng.random(250) < rates[shown])
        policy.update_totals(range(5), np.bincount(shown, None, 5), np.bincount(shown, clicks, 5))
        batches.append((shown.astype(np.int32), clicks, chances[shown]))
    arms, rewards, propensities = map(np.concatenate, zip(*batches, strict=True))
    log = logs.Log(arms=policy.arms, arm_indices=arms, rewards=rewards, propensities=propensities)
    return logs.estimate(log, dict.fromkeys(log.arms, 0.2))


def trained(
    rng: Generator, arms: int, rows: int, rate: float, own: bool, more: float, sigma: float = 0
) -> object:
    """Judge a policy that has learned from `more` times as many other rows, and if `own` these."""
    log = draw(rng, arms, rows, rate, sigma=sigma)
    policy = sc.UCB1(arms, scale=100) if sigma else sc.UCB1(arms)
    others = [draw(rng, arms, round(more * rows), rate, sigma=sigma)] if more else []
    for each in [log] * own + others:
        totals = each.totals()
        policy.update_totals(totals.arms, totals.counts, totals.sums)
    return logs.estimate(log, policy)


def contextual(rng: Generator, arms: int, own: bool, in_turn: bool) -> object:
    log, other = (draw(rng, arms, 400, 0.3) for _ in range(2))
    if in_turn:
        turns = np.arange(400, dtype=np.int32) % arms
        log, other = (replace(each, arm_indices=turns) for each in (log, other))
    policy = sc.LinUCB(arms, features=sc.Features.from_sample(other.features or {}))
    policy.warm_start(log if own else other)
    return logs.estimate(log, policy)


def replayed(rng: Generator, arms: int, rows: int, skew: float) -> object:
    log = replace(draw(rng, arms, rows, 0.05, skew), propensities=None)
    return logs.replay(log, sc.UCB1(arms, seed=0))


def joined(
    rng: Generator,
    rows: int,
    delay: float = 30,
    window: float = 1800,
    fade: float = 1,
    shift: float = 0,
    lost: tuple[float, float] = (0, 0),
) -> object:
    """Join a week of decisions at 5%, a rate that ends at `fade` times that.

    The clicks are `shift` hours off, and those between the `lost` days are missing.
    """

    def table(seconds: NDArray[np.float64]) -> Rows:
        return Rows(len(seconds), {"time": (seconds * 1e6).astype(np.int64)}, {}, {}, {})

    times = np.sort(rng.uniform(0, 7 * DAY, rows))
    owners = np.flatnonzero(rng.random(rows) < 0.05 * np.linspace(1, fade, rows))
    received = times[owners] + delay * rng.lognormal(0, 1, len(owners))
    kept = (received < lost[0] * DAY) | (received > lost[1] * DAY)
    return join(
        table(times),
        table(received[kept] + shift * HOUR),
        np.append(np.arange(rows), owners[kept]),
        None,
        None,
        Collected(round(window * 1e6), None, None, False),
    )


def sound() -> Iterator[tuple[str, list[Case]]]:
    yield (
        "True propensities",
        [
            *(
                partial(uniform_target, arms=10, rows=rows, skew=skew)
                for rows in (200, 5000)
                for skew in (1, 0.7)
            ),
            partial(uniform_target, arms=2, rows=300, skew=0.01),
            partial(uniform_target, arms=3, rows=5000, skew=1, error=0.99),
        ],
    )
    yield "Thompson's log, exploring 1%", [partial(adaptive, floor=0.01)]
    yield (
        "A policy trained on other rows",
        [
            partial(trained, arms=arms, rows=rows, rate=rate, own=False, more=more, sigma=sigma)
            for arms, rows, rate, sigma in [
                (2, 500, 0.05, 0),
                (10, 5000, 0.05, 0),
                (200, 5000, 0.01, 0),
                (30, 6000, 0.5, 1.5),
            ]
            for more in (0.1, 1, 5)
        ],
    )
    yield "The same, contextual", [partial(contextual, arms=2, own=False, in_turn=False)]
    yield "The same, arms in turn", [partial(contextual, arms=2, own=False, in_turn=True)]
    yield (
        "Replay of a uniform log",
        [partial(replayed, arms=k, rows=n, skew=1) for k, n in [(2, 100), (10, 5000), (200, 3000)]],
    )
    yield (
        "A complete join",
        [
            partial(joined, rows=rows, delay=delay, window=window, fade=fade)
            for rows in (30, 500, 10_000)
            for delay, window, fade in [(30, 1800, 1), (30, 1800, 0.25), (6 * HOUR, DAY, 1)]
        ],
    )


def biased() -> Iterator[tuple[str, list[Case]]]:
    yield "Propensities 20% low", [partial(uniform_target, arms=10, rows=5000, skew=0.9, error=0.8)]
    for name, arms, more in [
        ("Its own log, 2 arms", 2, 0),
        ("Its own log, 100 arms", 100, 0),
        ("Its own log and a tenth more, 10 arms", 10, 0.1),
        ("Its own log and as much again, 10 arms", 10, 1),
        ("Its own log and as much again, 100 arms", 100, 1),
    ]:
        yield name, [partial(trained, arms=arms, rows=20_000, rate=0.05, own=True, more=more)]
    yield "Its own log, contextual", [partial(contextual, arms=4, own=True, in_turn=False)]
    yield "Replay of a 60:40 log", [partial(replayed, arms=2, rows=2000, skew=1.5)]
    yield "Clicks end a day early", [partial(joined, rows=20_000, lost=(6, 99))]
    yield "Clicks start a day late", [partial(joined, rows=20_000, lost=(0, 1))]
    yield "Clicks lack two days", [partial(joined, rows=20_000, lost=(3, 5))]
    yield "Clicks are an hour off", [partial(joined, rows=1000, shift=s) for s in (-1, 1)]


def refused(cases: list[Case]) -> tuple[int, int]:
    """Give the number of refusals, and of trials."""
    rng, count = np.random.default_rng(0), 0
    for case in cases * TRIALS:
        try:
            case(rng)
        except ValueError:
            count += 1
    return count, len(cases) * TRIALS


def main() -> None:
    warnings.simplefilter("ignore", logs.LogWarning)
    rows = [["Input", "Refused", "Goal"]]
    for name, cases in sound():
        count, trials = refused(cases)
        rows.append([name, f"{count:,} of {trials:,}", verdict("1%", count <= 0.01 * trials)])
    show("Sound inputs", rows)
    rows = [["Input", "Refused"]]
    rows += [[name, "{:,} of {:,}".format(*refused(cases))] for name, cases in biased()]
    show("Biased inputs", rows)
