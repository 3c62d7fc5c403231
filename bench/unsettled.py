"""Long runs of rules that never settle, with and without leaps; and short runs against 0.2.0."""

from functools import partial
from time import process_time
from typing import Any, NamedTuple

import numpy as np

import satcore as sc
from bench.common import at_least, in_fresh_process, play_run, show, verdict

CLICKS, PAPERS = np.linspace(0.005, 0.04, 30), np.arange(20) / 20
MEANS = {
    "The papers' 20": PAPERS,
    "30 click rates": CLICKS,
    "30 click rates, the best two equal": np.append(CLICKS[:-2], [0.04, 0.04]),
    "10 rates up to 0.45": PAPERS[:10],
    "The papers' 20, Gaussian": PAPERS,
}
OUT_OF_REACH = {"The papers' 20": 0.99, "10 rates up to 0.45": 0.5}  # or else 0.05
LEAPING_RUNS = 10
SHORT_STEPS, SHORT_TURNS = 400_000, 7  # in each timing of short runs


class Case(NamedTuple):
    rule: str
    arms: str
    horizon: int
    goal: float | None = None
    options: dict[str, Any] | None = None


LONG = [
    Case("UCB1", "The papers' 20", 10**9, 20),
    Case("Thompson", "30 click rates", 10**8, 10),
    Case("SatThompson", "30 click rates", 10**8, 10),
    Case("SatThompson", "30 click rates", 10**8, 10, {"detect_changes": False}),
    Case("SatGittins", "30 click rates", 10**8),
    Case("KLUCB", "30 click rates", 10**8),
    Case("SatUCBPlus", "30 click rates", 10**8, None, {"family": "bernoulli"}),
    *(
        Case(rule, "The papers' 20", 10**8)
        for rule in ("Thompson", "KLUCB", "EpsilonGreedy", "SatUCB", "SatUCL", "UncertainUCB")
    ),
    Case("UCB1", "The papers' 20, Gaussian", 10**8),
    Case("UCB1", "30 click rates", 10**8),
    Case("SatThompson", "10 rates up to 0.45", 10**8),
    Case("Thompson", "30 click rates, the best two equal", 10**8),
]
SHORT = [
    *(Case(rule, "The papers' 20", 1000) for rule in ("UCB1", "Thompson", "SatUCB")),
    *(Case(rule, "The papers' 20", 10_000) for rule in ("UCB1", "SatUCB", "UncertainUCB")),
    *(Case(rule, "30 click rates", 10_000) for rule in ("UCB1", "Thompson", "SimpleSat")),
    Case("SatThompson", "30 click rates", 10_000, None, {"detect_changes": False}),
    Case("SatThompson", "30 click rates", 10_000, None, {"detect_changes": True}),
    Case("SatGittins", "30 click rates", 10_000, None, {"detect_changes": True}),
    Case("UCB1", "30 click rates", 200_000),
]


def made(case: Case) -> "tuple[sc.Policy[int], sc.Bandit]":
    """Give the policy, with any threshold out of reach, and the environment."""
    means, rule = MEANS[case.arms], getattr(sc, case.rule)
    satisfices = "Sat" in case.rule or case.rule == "UncertainUCB"
    thresholds = [OUT_OF_REACH.get(case.arms, 0.05)] * satisfices
    kind = sc.GaussianBandit if "Gaussian" in case.arms else sc.BernoulliBandit
    return rule(len(means), *thresholds, **case.options or {}), kind(means)


def described(case: Case) -> list[str]:
    options = "".join(f", {name}={value}" for name, value in (case.options or {}).items())
    return [case.rule + options, case.arms, f"{case.horizon:,}"]


def mean_seconds(case: Case, runs: int, leaps: bool) -> float:
    """Take the mean, since a race waits for its slow runs too."""
    play, start = partial(play_run, *made(case), case.horizon), process_time()
    for seed in range(runs):
        play(seed, leaps)
    return (process_time() - start) / runs


def show_long_runs() -> None:
    rows = [["Rule", "Arms", "Steps", "Leaping, ms", "Stepping, ms", "Speed-up", "Goal"]]
    for case in LONG:
        leaping, stepping = mean_seconds(case, LEAPING_RUNS, True), mean_seconds(case, 1, False)
        figures = f"{leaping * 1e3:,.1f}", f"{stepping * 1e3:,.0f}", f"{stepping / leaping:,.1f}x"
        rows.append([*described(case), *figures, at_least(stepping / leaping, case.goal)])
    show("A run that never settles", rows, 2)


def short_steps() -> list[float]:
    """Time a step of each short case, in a whole race with default options on one thread."""
    found = []
    for case in SHORT:
        policy, env = made(case)
        runs, times = SHORT_STEPS // case.horizon, []
        for _ in range(5):
            start = process_time()
            sc.Evaluator(env, case.horizon, runs, 0.5, seed=0, workers=1).run({"it": policy})
            times.append((process_time() - start) / SHORT_STEPS)
        found.append(min(times))
    return found


def show_short_runs() -> None:
    turns = [
        (in_fresh_process(short_steps), in_fresh_process(short_steps, released="0.2.0"))
        for _ in range(SHORT_TURNS)
    ]
    rows = [["Rule", "Arms", "Steps", "ns a step", "0.2.0", "Ratio", "Goal"]]
    for case, now, before in zip(SHORT, *np.min(turns, axis=0), strict=True):
        figures = f"{now * 1e9:.1f}", f"{before * 1e9:.1f}", f"{now / before:.2f}x"
        rows.append([*described(case), *figures, verdict("1.05x", now <= 1.05 * before)])
    show("Short runs, as the best of 35 timings", rows, 2)


def main() -> None:
    show_long_runs()
    show_short_runs()
