"""What it costs to learn one decision with items, bare and served, against the last release."""

from time import perf_counter
from typing import Any

import numpy as np

import satcore as sc
from bench.common import at_least, in_fresh_process, show
from satcore.serving import Recommender

ITEMS, DECISIONS = 5000, 100_000


def shop(width: int) -> tuple[sc.ContextualPolicy[int], Any, Any]:
    """Give a policy, its contexts, and what gives an arm's chance of a click in one of those."""
    rng = np.random.default_rng(0)
    spreads = np.ones(width) if width <= 32 else np.arange(1, width + 1) ** -0.5
    items, contexts = (rng.normal(size=(rows, width)) * spreads for rows in (ITEMS, 10_000))
    tastes, offsets = rng.normal(0, 0.05, (width, width)), rng.normal(-3.5, 0.3, ITEMS)
    features = width if width <= 32 else sc.Features.from_sample(contexts[:2000])
    policy = sc.ContextualSatThompson(
        ITEMS, 0.1, features=features, items=dict(enumerate(items)), seed=0
    )
    likings = contexts @ tastes

    def chance(row: int, arm: int) -> float:
        return float(1 / (1 + np.exp(-offsets[arm] - likings[row] @ items[arm])))

    return policy, list(contexts), chance


def bare(width: int, selects: bool) -> float:
    """Give the seconds of an update of a random arm, or of a select and its update."""
    (policy, contexts, chance), rng, seconds = shop(width), np.random.default_rng(1), 0.0
    rows, arms = (rng.integers(high, size=DECISIONS).tolist() for high in (len(contexts), ITEMS))
    for row, arm, luck in zip(rows, arms, rng.random(DECISIONS).tolist(), strict=True):
        start = perf_counter()
        shown = policy.select(contexts[row]) if selects else arm
        seconds += perf_counter() - start if selects else 0
        reward, start = float(luck < chance(row, shown)), perf_counter()
        policy.update(contexts[row], shown, reward)
        seconds += perf_counter() - start
    return seconds / DECISIONS


def served(width: int, pages: int, decisions: int) -> float:
    """Give the seconds of syncing for each decision, with so many pages of five in a sync."""
    (policy, contexts, chance), rng, now = shop(width), np.random.default_rng(1), [1.8e9]
    worker, seconds = Recommender(policy, window=60, clock=lambda: now[0], seed=0), 0.0
    worker.sync()
    for _ in range(decisions // pages // 5):
        for row in rng.integers(len(contexts), size=pages).tolist():
            for each in worker.slate(5, context=contexts[row]):
                if rng.random() < chance(row, each.arm):
                    worker.reward(each.ticket)
        now[0] += 61
        start = perf_counter()
        worker.sync()
        seconds += perf_counter() - start
    return seconds / decisions


def main() -> None:
    cases: dict[str, tuple[Any, tuple[object, ...]]] = {
        "update": (bare, (False,)),
        "select and update": (bare, (True,)),
        "served: the first sync, of 1,000": (served, (200, 1000)),
        "served: syncs of 200": (served, (40, 20_000)),
        "served: syncs of 5,000": (served, (1000, DECISIONS)),
    }
    rows = [["Work", "0.2.0 at 16 x 16", "16 x 16", "Goal", "384 x 384", "Goal"]]
    for name, (measure, arguments) in cases.items():
        old = in_fresh_process(measure, 16, *arguments, released="0.2.0")
        narrow, wide = (in_fresh_process(measure, width, *arguments) for width in (16, 384))
        cells = (
            (f"{each * 1e6:.1f}", f"{old / each:.2f}x of {at_least(old / each, goal)}")
            for each, goal in ((narrow, 6), (wide, 1))
        )
        rows.append([name, f"{old * 1e6:.1f}", *(cell for pair in cells for cell in pair)])
    show(f"Microseconds for each decision, from an untrained start, with {ITEMS:,} items", rows)
