"""What a contextual Recommender costs and earns: a large slate, three workers, slots and memory."""

from collections.abc import Callable
from functools import partial
from time import perf_counter, process_time
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

import satcore as sc
from bench.common import at_least, in_fresh_process, medians, peak_mib, show, verdict
from bench.context_rewards import mean_reward
from bench.context_sets import ContextSet, Floats, clicks, msweb, shuttle
from bench.live import SECRET, Clock, sqlite_store
from bench.newsroom import on_all_cores
from satcore.serving import Recommender

ITEMS, WIDTH, REQUESTS = 5_000, 16, 500
WINDOW, WINDOWS = 60, 100
SEEN = [1, 0.5, 0.25]
SEEDS = range(100, 112)


def logistic(scores: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-scores)))


def trained_catalogue(threshold: float, pages: int) -> tuple[Recommender[int], float]:
    """Serve that many pages of three items. Also give the median seconds of a sync of 1,000."""
    rng, clock, seconds = np.random.default_rng(0), Clock(), []
    items, tastes = rng.normal(size=(ITEMS, WIDTH)), rng.normal(0, 0.05, (WIDTH, WIDTH))
    offsets = -3.5 + items @ rng.normal(0, 0.1, WIDTH) + rng.normal(0, 0.2, ITEMS)
    policy = sc.ContextualSatThompson(
        ITEMS, threshold, features=WIDTH, items=dict(enumerate(items))
    )
    served = Recommender(policy, window=WINDOW, clock=clock, seed=0)
    for contexts in rng.normal(size=(pages // 1000, 1000, WIDTH)):
        for context in contexts:
            for each in served.slate(3, context=context):
                if rng.random() < logistic(offsets[each.arm] + context @ tastes @ items[each.arm]):
                    served.reward(each.ticket)
        clock.time += WINDOW
        start = perf_counter()
        served.sync()
        seconds.append(perf_counter() - start)
    return served, float(np.median(seconds or [0]))


def served_slate(served: Recommender[int], seed: int) -> float:
    contexts = list(np.random.default_rng(seed).normal(size=(REQUESTS, WIDTH)))
    start = process_time()
    for context in contexts:
        served.slate(3, context=context)
    return (process_time() - start) / REQUESTS


def numpy_scores(seed: int) -> float:
    """Only the means and the variances: no draw, no slate, no propensity and no ticket."""
    rng, size = np.random.default_rng(seed), WIDTH + 1
    items, (offsets, own_variances) = rng.normal(size=(size, ITEMS)), rng.random((2, ITEMS))
    weights, covariance = rng.normal(size=(size, size)), rng.normal(size=(size, size**3))
    contexts = list(rng.normal(size=(REQUESTS, size)))
    start = process_time()
    for context in contexts:
        form = context.dot(covariance).reshape(size**2, size).dot(context).reshape(size, size)
        _means = context.dot(weights).dot(items) + offsets
        _variances = np.einsum("ij,ij->j", form.dot(items), items) + own_variances
    return (process_time() - start) / REQUESTS


def show_slates() -> None:
    with threadpool_limits(1):
        trained = {
            "settled: a threshold of 2%, after 20,000 pages": trained_catalogue(0.02, 20_000),
            "unsettled: out of reach, after 20,000 pages": trained_catalogue(1, 20_000),
            "unsettled, and untrained": trained_catalogue(1, 0),
        }
        work = {name: partial(served_slate, served) for name, (served, _) in trained.items()}
        seconds = medians({**work, "NumPy": numpy_scores})
    rows = [["Requests", "µs", "Against NumPy", "Goal", "A sync of 1,000 pages, ms"]]
    for name, (_, sync) in trained.items():
        ratio, took = seconds["NumPy"] / seconds[name], f"{sync * 1e3:.0f}" if sync else ""
        goal = at_least(ratio, 3 if sync else 1)
        rows.append([name, f"{seconds[name] * 1e6:.0f}", f"{ratio:.2f}x", goal, took])
    rows.append(["NumPy's means and variances", f"{seconds['NumPy'] * 1e6:.0f}", "", "", ""])
    show(f"slate(3) of {ITEMS:,} items, with {WIDTH} features each and a context of {WIDTH}", rows)


def fleet_and_bare(data: ContextSet | None, seed: int) -> tuple[float, float]:
    """Give the mean reward of three workers with default options, and that of the bare policy."""
    data, clock, earned = data or clicks(seed), Clock(), 0.0
    features = sc.Features.from_sample(data.contexts)
    policy = sc.ContextualSatThompson(
        data.means.shape[1], data.threshold, features=features, seed=seed
    )
    with sqlite_store() as store:
        connect = partial(
            Recommender, policy, store=store.url, window=WINDOW, secret=SECRET, clock=clock
        )
        workers, between_syncs = (
            [connect(seed=3 * seed + i) for i in range(3)],
            len(data.means) // WINDOWS // 4,
        )
        for step, (row, luck) in enumerate(zip(*data.one_pass(seed), strict=True), 1):
            clock.time += WINDOW * WINDOWS / len(data.means)
            decision = workers[step % 3].decide(context=data.contexts[row])
            earned += (mean := data.means[row, decision.arm])
            if luck < mean:
                workers[row % 3].reward(decision.ticket)
            for worker in workers if step % between_syncs == 0 else ():
                worker.sync()
        for worker in workers:
            worker.close()
    return earned / len(data.means), mean_reward(policy, data.contexts, data, seed)


def show_fleet() -> None:
    rows = [["Data", "Three workers", "The bare policy", "Goal"]]
    sets: dict[str, ContextSet | None] = {each.name: each for each in (msweb(), shuttle()) if each}
    for name, data in (sets | {"Clicks": None}).items():
        fleet, bare = np.mean(on_all_cores(partial(fleet_and_bare, data), SEEDS), axis=0)
        met = verdict(f"{fleet / bare:.1%} of 95%", fleet >= 0.95 * bare)
        rows.append([name, f"{fleet:.4f}", f"{bare:.4f}", met])
    show("Mean reward with a window of 1% of the run, and four syncs in each window", rows)


def shop(
    weights: list[float] | Literal["learn"] | None, has_items: bool, seed: int
) -> tuple[float, tuple[float, ...]]:
    """Serve 100,000 pages of three slots. In each window, 2 of the 60 items make way for new ones.

    Give the expected clicks a page, and the slots' weights at the end.
    """
    rng, clock, earned = np.random.default_rng(seed), Clock(), 0.0
    items, tastes = rng.normal(size=(60 + 2 * WINDOWS, 4)), rng.normal(0, 0.2, (5, 4))
    offsets = -3.5 + items @ rng.normal(0, 0.2, 4) + rng.normal(0, 0.3, len(items))
    described = dict(enumerate(items)) if has_items else None
    options: dict[str, Any] = {"items": described, "item_features": 4} if has_items else {}
    policy = sc.ContextualSatThompson(60, 0.1, features=5, **options)
    served = Recommender(policy, window=WINDOW, clock=clock, position_weights=weights, seed=seed)
    for window in range(1, WINDOWS + 1):
        contexts, lucks = rng.normal(size=(1000, 5)), rng.random((1000, 3))
        for context, means, luck in zip(
            contexts, logistic(offsets + contexts @ tastes @ items.T), lucks, strict=True
        ):
            for each in served.slate(3, context=context):
                earned += (chance := SEEN[each.position] * means[each.arm])
                if luck[each.position] < chance:
                    served.reward(each.ticket)
        clock.time += WINDOW
        served.sync()
        served.set_arms(range(2 * window, 2 * window + 60), described)
        served.sync()
    return earned / WINDOWS / 1000, served.position_weights or ()


def show_shop() -> None:
    variants: dict[str, Callable[[int], tuple[float, tuple[float, ...]]]] = {
        "items, and the true position_weights": partial(shop, SEEN, True),
        "items, and learned position_weights": partial(shop, "learn", True),
        "items, without position_weights": partial(shop, None, True),
        "the true position_weights, without items": partial(shop, SEEN, False),
    }
    runs = {name: on_all_cores(run, SEEDS) for name, run in variants.items()}
    earned = np.array([[each for each, _ in own] for own in runs.values()])
    rows = [["Policy", "Clicks a page", "Against the first", "The worst weight's error"]]
    for (name, own), each in zip(runs.items(), earned, strict=True):
        gaps = each / earned[0] - 1
        gap = f"{gaps.mean():+.1%} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.1%}"
        error = ""
        if "learned" in name:
            errors = np.abs(np.array([weights for _, weights in own]) / SEEN - 1).max(axis=1)
            error = verdict(
                f"median {np.median(errors):.1%}, most {errors.max():.1%}, of 10%",
                errors.max() <= 0.1,
            )
        rows.append([name, f"{each.mean():.4f}", gap, error])
    show(f"{len(earned[0])} shops whose slots are seen 100, 50 and 25%, as items arrive", rows)


def growth_mib(arms: int, features: int, has_items: bool, updates: int) -> float:
    rng = np.random.default_rng(0)
    contexts = list(rng.normal(size=(100, features)))
    items = dict(enumerate(rng.normal(size=(arms, 8)))) if has_items else None
    rule, before = sc.ContextualThompson, peak_mib()
    policy = rule(arms, features=features, items=items, item_features=8 if has_items else None)
    for step in range(updates):
        policy.update(contexts[step % 100], step % arms, step % 7 == 0)
    return peak_mib() - before


def show_memory() -> None:
    rows = [["Arms", "Features", "Items' features", "Updates", "MiB", "Bytes an arm"]]
    for arms, features, has_items, updates in (
        (1_000, 32, False, 10_000),
        (1_000, 32, False, 3_000_000),
        (1_000, 64, False, 10_000),
        (50_000, 16, True, 200_000),
        (200_000, 16, True, 200_000),
    ):
        mib = in_fresh_process(growth_mib, arms, features, has_items, updates)
        sizes = (f"{each:,}" for each in (arms, features, 8 * has_items, updates))
        rows.append([*sizes, f"{mib:.1f}", f"{mib * 2**20 / arms:,.0f}"])
    show("The growth of a process's peak memory, with every arm tried", rows, 0)


def main() -> None:
    show_slates()
    show_fleet()
    show_shop()
    show_memory()
