"""The revenue family's regret, beside Gaussian Thompson with its scale chosen in hindsight.

The five scales are multiples of the rewards' true standard deviation. Each Gaussian policy's prior
is centred on the arms' true average, which a user would not know either.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from bench.common import show, verdict

VIEWS = 40_000_000  # of all a policy's runs together
MULTIPLES = 0.25, 0.5, 1, 2, 4
OTHER_UNIT = 1024  # a power of two changes no bit of a ratio
_EDGES = np.array([-np.inf, *np.linspace(-3, 5.5, 60), np.inf])


class Shop(NamedTuple):
    name: str
    chances: list[float]  # of a sale
    sizes: list[float]  # the mean sales
    sigma: float
    horizon: int = 200_000


TUNED_ON = [
    Shop("2 arms, 0.3% and 0.4% buy", [0.003, 0.004], [50, 50], 1),
    Shop("5 arms, rates differ", [0.01, 0.012, 0.014, 0.016, 0.02], [40] * 5, 1),
    Shop("5 arms, sizes differ", [0.015] * 5, [30, 35, 40, 50, 60], 1),
    Shop(
        "5 prices, dearer sells less", [0.04, 0.03, 0.022, 0.013, 0.006], [10, 15, 25, 35, 60], 0.3
    ),
    Shop("5 arms, heavy tail", [0.01, 0.012, 0.014, 0.016, 0.02], [40] * 5, 2),
    Shop("20 arms, both differ", np.linspace(0.005, 0.03, 20).tolist(), [20, 60, 35, 45] * 5, 1),
]


def random_shops() -> Iterator[Shop]:
    """Make shops that nothing was tuned on, for short tests and long ones."""
    rng = np.random.default_rng(0)
    for arms, rate, sigma, horizon in (
        (3, 0.003, 1, 100_000),
        (4, 0.003, 2, 400_000),
        (8, 0.02, 0.5, 20_000),
        (6, 0.05, 1.5, 50_000),
        (50, 0.01, 1, 200_000),
        (5, 0.02, 1, 1_000_000),
    ):
        chances, sizes = rate * rng.lognormal(0, 0.3, arms), 30 * rng.lognormal(0, 0.2, arms)
        name = f"random: {arms} arms, {rate:.1%}, sigma {sigma:g}"
        yield Shop(name, chances.tolist(), sizes.tolist(), sigma, horizon)


def sales_of(shop: Shop) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give the rewards, and each arm's chances of them: 0, or a log-normal sale in classes."""
    below = np.vectorize(NormalDist().cdf)
    shares = np.diff(below(_EDGES))
    amounts = np.diff(below(_EDGES - shop.sigma)) / shares
    values = np.append(0, np.outer(shop.sizes, amounts))
    sales = np.kron(np.diag(shop.chances), shares)
    return values, np.column_stack([1 - np.array(shop.chances), sales])


def regrets(shop: Shop, policy: sc.Policy[int], unit: float = 1) -> NDArray[np.float64]:
    values, weights = sales_of(shop)
    env, runs = sc.CategoricalBandit(values * unit, weights), VIEWS // shop.horizon
    result = sc.Evaluator(env, shop.horizon, runs, seed=0).run({"": policy})[""]
    return result.regret[:, -1] / unit


def main() -> None:
    scales = [f"{each:g} sd" for each in MULTIPLES]
    rows = [["Shop", "Views", "Revenue's regret", *scales, "Against the best", "Another unit"]]
    all_ratios = []
    for shop in [*TUNED_ON, *random_shops()]:
        (values, weights), arms = sales_of(shop), len(shop.chances)
        mean = float((weights @ values).mean())
        deviation = float(np.sqrt((weights @ values**2).mean() - mean**2))
        rivals = [
            regrets(shop, sc.Thompson(arms, family="gaussian", prior=(mean, scale), scale=scale))
            for scale in deviation * np.array(MULTIPLES)
        ]
        policy = sc.Thompson(arms, family="revenue")
        ours, converted = regrets(shop, policy), regrets(shop, policy, OTHER_UNIT)
        ratios = ours.mean() / np.mean(rivals, axis=1)
        all_ratios.append([*ratios, ratios.max()])
        rows.append(
            [
                shop.name,
                f"{shop.horizon:,}",
                f"{ours.mean():,.0f} ± {ours.std() / np.sqrt(len(ours)):,.0f}",
                *(f"{each.mean():,.0f}" for each in rivals),
                verdict(f"{ratios.max():.2f}x of 1.1x", ratios.max() <= 1.1),
                verdict("the same", bool(np.allclose(converted, ours, rtol=1e-9))),
            ]
        )
    overall = np.exp(np.log(all_ratios).mean(axis=0))
    rows.append(["ours against each, geometric mean", "", "", *(f"{r:.2f}x" for r in overall), ""])
    show("Thompson's mean regret: the revenue family, and Gaussian scales", rows)
