"""SatGittins against SatThompson, and the price of detecting changes where there are none."""

import math
import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from statistics import geometric_mean
from typing import Any

import numpy as np

import satcore as sc
from bench.common import medians, show, verdict
from bench.league import (
    NOT_DETECTING,
    Cell,
    Rule,
    Samples,
    instance_names,
    mean_and_error,
    measure_at,
    play_all,
)
from bench.league_instances import LEVELS, held_out_instances, instances
from satcore.evaluation._summary import with_error

UNWATCHED = "SatGittins, not detecting"
POLICIES: dict[str, Rule] = {
    "SatGittins": sc.SatGittins,
    "SatThompson": sc.SatThompson,
    NOT_DETECTING: partial(sc.SatThompson, detect_changes=False),
    UNWATCHED: partial(sc.SatGittins, detect_changes=False),
}
MORE_RUNS = 10  # than the league's, on its instances of one problem, for the sake of the worst 1%
ROUNDS = 300_000


def pairs(samples: Samples, ours: str, theirs: str) -> Iterator[tuple[Cell, Cell]]:
    for name, level in product(instance_names(samples), LEVELS):
        if (cell := Cell(name, level, ours, measure_at(level))) in samples:
            yield cell, cell._replace(policy=theirs)


def show_against(title: str, samples: Samples) -> None:
    """Compare with a SatThompson that does not detect changes, which suits steady rates best.

    The worst 1% is the mean of those runs, and so shows a rare lock-in.
    """
    header = ["Instance", "Threshold", "SatGittins", "SatThompson", "Ratio"]
    header += ["Worst 1% of SatGittins", "Worst 1% of SatThompson"]
    rows, ratios, beyond = [header], [], 0
    for cells in pairs(samples, "SatGittins", NOT_DETECTING):
        ours, theirs = (mean_and_error(samples[cell]) for cell in cells)
        ratios.append(ours[0] / theirs[0])
        error = ratios[-1] * math.hypot(ours[1] / ours[0], theirs[1] / theirs[0])
        beyond += ratios[-1] - 2 * error > 1.25
        ordered = (np.sort(samples[cell], axis=None) for cell in cells)
        worst = [f"{runs[-math.ceil(len(runs) / 100) :].mean():,.0f}" for runs in ordered]
        figures = with_error(*ours), with_error(*theirs), f"{ratios[-1]:.2f} ± {error:.2f}"
        rows.append([*cells[0][:2], *figures, *worst])
    show(title, rows, 2)
    mean = geometric_mean(ratios)
    print(f"\nGeometric mean {mean:.2f}x, {verdict('0.85x', mean <= 0.85)}")
    print(f"{beyond} rows are two errors above 1.25x, {verdict('none', not beyond)}")


def show_price(samples: Samples) -> None:
    rows = [["Policy", "Geometric mean", "Worst row", "Goal"]]
    for ours, theirs in (("SatThompson", NOT_DETECTING), ("SatGittins", UNWATCHED)):
        ratios = [samples[a].mean() / samples[b].mean() for a, b in pairs(samples, ours, theirs)]
        mean = geometric_mean(ratios)
        rows.append([ours, f"{mean:.3f}x", f"{max(ratios):.2f}x", verdict("1.15x", mean <= 1.15)])
    show("Regret with detect_changes over that without, on the stationary league", rows)


def round_seconds(rule: Rule, arms: int, threshold: float, top: float, seed: int) -> float:
    """Time select and update from a fresh start, with the loop's own work."""
    policy: Any = rule(arms, threshold, seed=seed)
    rng = np.random.default_rng(seed)
    means, uniforms = np.linspace(top / 9, top, arms).tolist(), rng.random(ROUNDS).tolist()
    select, update, start = policy.select, policy.update, time.perf_counter()
    for uniform in uniforms:
        arm = select()
        update(arm, 1.0 if uniform < means[arm] else 0.0)
    return (time.perf_counter() - start) / ROUNDS


def show_rounds() -> None:
    header = ["Best mean", "Threshold", "Arms", NOT_DETECTING, "SatThompson", "Goal"]
    rows = [[*header, "SatGittins", "Goal"]]
    regimes = (0.9, 0.8), (0.9, 0.999), (0.04, 0.033), (0.04, 0.05)
    for (top, threshold), arms in product(regimes, (20, 1000, 100_000)):
        timed = {
            name: partial(round_seconds, POLICIES[name], arms, threshold, top)
            for name in (NOT_DETECTING, "SatThompson", "SatGittins")
        }
        base, detecting, gittins = medians(timed).values()
        rows.append(
            [
                *(f"{top:g}", f"{threshold:g}", f"{arms:,}", f"{base * 1e9:.0f} ns"),
                *(f"{detecting / base:.2f}x", verdict("1.5x", detecting <= 1.5 * base)),
                *(f"{gittins / base:.2f}x", verdict("2x", gittins <= 2 * base)),
            ]
        )
    show(f"A round from Python, over the first {ROUNDS:,}", rows, 0)


def main() -> None:
    show_rounds()
    enlarged = (
        each._replace(runs=each.runs * MORE_RUNS) if len(each.problems) == 1 else each
        for each in instances()
    )
    samples = play_all(enlarged, POLICIES)
    show_against("The league's Bernoulli rows, on which SatGittins was tuned", samples)
    show_price(samples)
    both = {name: POLICIES[name] for name in ("SatGittins", NOT_DETECTING)}
    show_against(
        "Other instances; only those with a star were used in tuning",
        play_all(held_out_instances(), both),
    )
