"""The league's instances, each with a threshold that is easy, barely reachable and out of reach."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.common import data_file
from satcore import logs

LEVELS = EASY, BARELY, OUT_OF_REACH = "easy", "barely reachable", "out of reach"
UPWORTHY_THRESHOLD = 0.015


class Problem(NamedTuple):
    means: NDArray[np.float64]
    thresholds: Mapping[str, float]  # by level


class Instance(NamedTuple):
    name: str
    problems: Sequence[Problem]
    horizon: int
    runs: int  # of each problem
    gaussian: bool = False
    delay: int = 0


def problem(means: NDArray[np.float64], *thresholds: float) -> list[Problem]:
    return [Problem(means, dict(zip(LEVELS, thresholds, strict=True)))]


def instances() -> Iterator[Instance]:
    twenty = problem(np.arange(20) / 20, 0.8, 0.949, 1.0)
    yield Instance("20 arms", twenty, 30_000, 400)
    yield Instance("20 Gaussian", twenty, 30_000, 400, gaussian=True)
    yield Instance("200 arms", problem(np.arange(200) / 200, 0.8, 0.994, 1.0), 10_000, 200)
    rates = np.linspace(0.005, 0.04, 50)
    yield Instance("50 rates", problem(rates, 0.033, 0.0395, 0.05), 200_000, 60)
    for name, file, thresholds, runs in (
        ("Captions 508", "508-round2_summary_RoundRobin.csv", (0.15, 0.225, 0.3), 200),
        ("Captions 651", "651_summary_KLUCB.csv", (0.15, 0.28, 0.35), 20),
    ):
        if path := data_file(f"captions/{file}"):
            totals = logs.read_totals(path, arm="target_id", count="count", reward="funny")
            yield Instance(name, problem(totals.sums / totals.counts, *thresholds), 20_000, runs)
    if path := data_file("upworthy/tests.csv"):
        tests = defaultdict(list)
        with path.open(encoding="utf-8", newline="") as rows:
            for row in csv.DictReader(rows):
                tests[row["test_id"]].append(int(row["clicks"]) / int(row["impressions"]))
        yield Instance("Upworthy", list(upworthy_problems(list(tests.values()))), 50_000, 2)


def delayed_instances() -> Iterator[Instance]:
    """Three of the instances again, with each reward seen after a hundredth of the horizon."""
    for instance in instances():
        if instance.name in ("20 arms", "50 rates", "Captions 651"):
            yield instance._replace(name=f"{instance.name}, late", delay=instance.horizon // 100)


def held_out_instances() -> Iterator[Instance]:
    """Instances besides the league's, with each problem drawn anew.

    Those with a star helped to choose the horizon of SatGittins. No policy was tuned on the others.
    """
    rng = np.random.default_rng(2026)
    for name, draw, horizon, problems in (
        ("5 arms, Beta(2, 2) *", lambda: rng.beta(2, 2, 5), 2_000, 1000),
        ("10 rates near 10% *", lambda: rng.beta(20, 180, 10), 50_000, 200),
        ("30 rates near 0.3%", lambda: rng.beta(3, 1000, 30), 500_000, 40),
        ("100 arms near 90%", lambda: rng.beta(18, 2, 100), 20_000, 200),
        ("1,000 log-normal rates", lambda: 0.02 * rng.lognormal(0, 0.6, 1000), 200_000, 40),
        ("One good rate in 100 *", lambda: np.array([0.1, *[0.05] * 99]), 100_000, 100),
        ("3 rates near 30%", lambda: rng.beta(12, 28, 3), 10_000, 500),
        ("15 arms, uniform", lambda: rng.random(15), 100_000, 200),
        ("400 rates, two kinds", lambda: rng.beta(4, rng.choice([60, 400], 400)), 50_000, 100),
    ):
        drawn = [draw() for _ in range(problems)]
        levels = [
            ((means.max() + np.median(means)) / 2, 0.99 * means.max(), min(1.2 * means.max(), 1))
            for means in drawn
        ]
        made = [problem(means, *own)[0] for means, own in zip(drawn, levels, strict=True)]
        yield Instance(name, made, horizon, 2)


def upworthy_problems(tests: list[list[float]]) -> Iterator[Problem]:
    """A test with every arm above the threshold is left out."""
    for means in map(np.array, tests):
        if means.max() <= UPWORTHY_THRESHOLD:
            yield Problem(means, {OUT_OF_REACH: UPWORTHY_THRESHOLD})
        elif means.min() < UPWORTHY_THRESHOLD:
            yield Problem(means, {EASY: UPWORTHY_THRESHOLD, BARELY: 0.99 * means.max()})
