"""The revenue family, and SatThompson on it."""

from math import inf, log
from typing import NamedTuple

from reference.bandits import DRAW, SatThompson


class Pool(NamedTuple):
    sales: float = 0
    size: float = 1
    spread: float = 1
    dispersion: float = 1


class RevenueSatThompson(SatThompson):
    """Without a threshold it is Thompson. It does not detect changes."""

    detect_changes = False

    def __init__(self, arms, threshold=None, **options):
        super().__init__(arms, threshold, **options)
        self.sales, self.squares = dict.fromkeys(arms, 0.0), dict.fromkeys(arms, 0.0)
        self.pool, self.unpooled = Pool(), 0

    def add_arm(self, arm):
        super().add_arm(arm)
        self.sales[arm] = self.squares[arm] = 0.0

    def remove_arm(self, arm):
        super().remove_arm(arm)
        del self.sales[arm], self.squares[arm]
        self.estimate_pool()

    def update(self, arm, reward):
        self.update_totals([arm], [1], [reward], nonzero=[reward > 0], squares=[reward**2])

    def update_totals(self, arms, counts, sums, *, nonzero, squares):
        for arm, count, total, sales, square in zip(
            arms, counts, sums, nonzero, squares, strict=True
        ):
            self.add(arm, count, total)
            self.sales[arm] += sales
            self.squares[arm] += square
            self.unpooled += sales
            pooled_squares = self.pool.sales * self.pool.size * self.pool.dispersion
            if self.unpooled > 0.05 * self.pool.sales or square > 0.05 * pooled_squares:
                self.estimate_pool()

    def estimate_pool(self):
        sales, total = sum(self.sales.values()), sum(self.sums.values())
        self.pool, self.unpooled = Pool(), 0
        if sales:
            varied = {arm: k for arm, k in self.sales.items() if k > 1}
            deviations = [self.squares[a] / (self.sums[a] / k) ** 2 - k for a, k in varied.items()]
            spread = (2 + sum(deviations)) / (2 + sum(k - 1 for k in varied.values()))
            self.pool = Pool(sales, total / sales, spread, sum(self.squares.values()) / total)

    def posterior(self, arm):
        """The mean and the shape of a gamma distribution."""
        alpha, beta = self.prior or (1, 1)
        sales, borrowed = self.sales[arm], 4 * self.pool.spread
        wins, losses = alpha + sales, beta + self.n[arm] - sales
        size = (self.sums[arm] + borrowed * self.pool.size) / (sales + borrowed)
        of_chance = losses / (wins * (wins + losses + 1))
        of_size = self.pool.spread / (sales + borrowed)
        return wins / (wins + losses) * size, max(1 / (of_chance + of_size), min(alpha, 1))

    def sample(self, arm, rng):
        mean, shape = self.posterior(arm)
        shape += 2 * max(shape - 1, 0)
        return rng.gammavariate(shape, mean / shape)

    def evidence(self, arm):
        m, level = self.m(arm), self.threshold
        if not self.pool.sales:
            return -inf
        divergence = level - m + (m * log(m / level) if m else 0)
        return self.n[arm] * (divergence if m >= level else -divergence) / self.pool.dispersion

    def first_case(self, arms):
        return DRAW if self.threshold is None else super().first_case(arms)
