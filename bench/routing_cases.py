"""The traffic on which routers are measured: two real tables, two simulated kinds, and events."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from bench.common import data_file
from bench.context_sets import Floats

REQUESTS = 20_000
FRACTIONS = 0.25, 0.5, 0.75  # of the way from the cheapest arm's mean to the best's
TABLES = "pareto4", "mmlupro"
COMPONENTS = 25


class World(NamedTuple):
    """Each row has each arm's reward and cost. A simulated world has one row, of rates."""

    rewards: Floats
    costs: Floats
    tasks: Floats | None = None
    requests: int = REQUESTS


class Case(NamedTuple):
    """One run's requests, with what each arm would give and cost, and the oracle's mean cost.

    Attributes:
        values: By request, arm and metric. The first is the reward; more is better in all.
        levels: What each metric's mean must reach.
        prices: The stated costs, by the request from which they hold.
        bills: Whether requests differ in cost, so that their real costs are worth recording.
    """

    values: Floats
    costs: Floats
    contexts: Floats | None
    is_graded: list[bool]
    levels: list[float]
    prices: dict[int, list[float]]
    bills: bool
    oracle: float


def has_tables() -> bool:
    return all(data_file(f"routing/{name}.csv.gz") for name in TABLES)


@cache
def table(name: str) -> World:
    """Read a table, whose costs are in dollars."""
    rows = pd.read_csv(data_file(f"routing/{name}.csv.gz"))
    rewards, costs = (rows.filter(regex=f"^{stem}").to_numpy(float) for stem in ("r_", "c_"))
    return World(rewards, costs, pd.get_dummies(rows["task"]).to_numpy(float))


def gateways(rng: np.random.Generator) -> World:
    """Five gateways approve 85% to 97% of payments, and the better ones mostly charge more."""
    while True:
        rates = rng.uniform(0.85, 0.97, 5)
        fees = 1.5 + (rates - 0.85) / 0.12 + rng.normal(0, 0.25, 5)
        if rates.max() - rates[fees.argmin()] > 0.03:
            return World(rates[None], fees[None])


def discounts(rng: np.random.Generator) -> World:
    """Discounts of 0 to 20 raise a conversion rate from 2% to 5%, by less and less."""
    rates = 0.02 + 0.03 * np.cumsum([0, *rng.dirichlet([3, 2.5, 2, 1.5])])
    return World(rates[None], np.arange(0.0, 25, 5)[None], requests=100_000)


SIMULATED: dict[str, Callable[[np.random.Generator], World]] = {
    "gateways": gateways,
    "discounts": discounts,
}


def cheapest_mix(means: Floats, costs: Floats, levels: Floats | list[float]) -> Floats | None:
    """Solve the oracle's linear program, for means by arm and metric."""
    found = linprog(costs / costs.mean(), -means.T, -np.array(levels), [np.ones(len(costs))], [1])
    return np.asarray(found.x) if found.success else None


def spoiled(values: Floats, mix: Floats, level: float) -> Floats:
    """Take 20% off the busiest arm whose loss leaves the threshold well within reach."""
    means = values[..., 0].mean(axis=0)
    for arm in np.argsort(-mix):
        worse = values.copy()
        worse[:, arm] *= 0.8
        if worse.mean(axis=0).max() > level + 0.1 * np.ptp(means):
            break
    return worse


def with_limits(
    values: Floats, costs: Floats, mix: Floats, level: float, rng: np.random.Generator
) -> tuple[Floats, list[float]]:
    """Add two rates, with limits that the cheapest mix breaks by a point and another can keep."""
    while True:
        rates = rng.uniform(0.85, 0.99, (len(mix), 2))
        levels = np.array([level, *(mix @ rates + 0.01)])
        means = np.column_stack([values.mean(axis=0), rates])
        if cheapest_mix(means, costs, levels + np.array([0.005, 0.01, 0.01])) is not None:
            added = np.broadcast_to(rates, (len(values), *rates.shape))
            return np.concatenate([values, added], axis=2), levels.tolist()


def make_case(name: str, event: str, run: int) -> Case:
    """Draw a run. Successive runs take the three thresholds in turn."""
    rng = np.random.default_rng([2027, run])
    world = table(name) if name in TABLES else SIMULATED[name](rng)
    values, costs, size = world.rewards[..., None], world.costs, world.requests
    means, stated = world.rewards.mean(axis=0), costs.mean(axis=0)
    levels = [float(np.interp(FRACTIONS[run % 3], [0, 1], [means[stated.argmin()], means.max()]))]
    mix = cheapest_mix(means[:, None], stated, levels)
    assert mix is not None
    if event == "two limits":
        values, levels = with_limits(values, stated, mix, levels[0], rng)
    halves = [(values, costs), (values, costs)]
    if event in ("fall", "recovery"):
        halves[event == "fall"] = spoiled(values, mix, levels[0]), costs
    if event == "price":
        halves[1] = values, costs * np.where(np.arange(len(mix)) == mix.argmax(), 3, 1)

    rows = rng.integers(len(values), size=(2, size // 2))
    drawn, billed = (
        np.concatenate([half[part][own] for half, own in zip(halves, rows, strict=True)])
        for part in (0, 1)
    )
    rates = slice(name in TABLES, None)
    drawn[..., rates] = rng.random(drawn[..., rates].shape) < drawn[..., rates]
    expected = [half[0].mean(axis=0) for half in halves]
    prices = [half[1].mean(axis=0) for half in halves]
    mixes = [cheapest_mix(*half, levels) for half in zip(expected, prices, strict=True)]
    return Case(
        drawn,
        billed,
        world.tasks[rows.ravel()] if event == "task" and world.tasks is not None else None,
        (rng.random(size) < (0.1 if event == "10% graded" else 1)).tolist(),
        levels,
        {0: prices[0].tolist()} | ({size // 2: prices[1].tolist()} if event == "price" else {}),
        name in TABLES,
        float(np.mean([each @ own for each, own in zip(prices, mixes, strict=True)])),
    )


@cache
def principal_components() -> Floats:
    vectors = np.load(str(data_file("routing/pareto4_embeddings.npy"))).astype(float)
    left, scales, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    return np.asarray(left[:, :COMPONENTS] * scales[:COMPONENTS])


def one_pass(threshold: float, run: int) -> Case:
    """Take each prompt of pareto4 once, with the principal components of its embedding."""
    world = table("pareto4")
    rows = np.random.default_rng([2027, run]).permutation(len(world.rewards))
    means, stated = world.rewards.mean(axis=0), world.costs.mean(axis=0)
    mix = cheapest_mix(means[:, None], stated, [threshold])
    return Case(
        world.rewards[rows, :, None],
        world.costs[rows],
        principal_components()[rows],
        [True] * len(rows),
        [threshold],
        {0: stated.tolist()},
        True,
        np.nan if mix is None else float(mix @ stated),
    )
