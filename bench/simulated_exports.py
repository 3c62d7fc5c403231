"""Exports of simulated tests, with a row for each visit and with known true means."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.csv
from numpy.typing import NDArray

DAYS = 14
KEENNESS = 0.2  # the first shape of the Beta of users' own rates: most never click, and a few often


class Design(NamedTuple):
    """How a test's traffic comes about. The first arm is the control."""

    name: str
    arms: int = 2
    rows: int = 20_000
    rate: float = 0.05
    lift: float = 0.0  # of the second arm
    views_a_user: int = 1
    control_share: float | None = None  # by default the split is even
    changes: bool = (
        False  # the control has 90% for a week; then the split is even, at twice the rate
    )
    repeated: float = 0.0  # the share of the second arm's rows that come again at the file's end
    strays: float = 0.0  # the share of the users who get any arm on each visit
    sigma: float | None = None  # of the logarithm of a sale, if the rewards are revenue
    refunds: float = 0.0  # the share of the sales that a later row takes back


class Export(NamedTuple):
    seconds: NDArray[np.int64]
    users: NDArray[np.int64]
    arms: NDArray[np.int64]
    rewards: NDArray[np.float64]

    def rows(self, chosen: NDArray[np.intp]) -> "Export":
        return Export._make(column[chosen] for column in self)

    def followed_by(self, other: "Export") -> "Export":
        return Export._make(map(np.concatenate, zip(self, other, strict=True)))

    def write(self, path: Path) -> Path:
        arms = ["control", *(f"v{arm}" for arm in range(1, self.arms.max() + 1))]
        columns = {
            "time": np.datetime64("2026-11-01T00:00:00") + self.seconds,
            "visitor": self.users,
            "variant": pyarrow.array(arms).take(self.arms),
            "converted": self.rewards,
        }
        pyarrow.csv.write_csv(pyarrow.table(columns), path)
        return path

    def sums(self) -> dict[str, list[list[float]]]:
        """Give each arm's figures with views as the units, and with users."""
        by_view, by_user = [], []
        for arm in range(self.arms.max() + 1):
            rewards, users = self.rewards[self.arms == arm], self.users[self.arms == arm]
            by_view.append([len(rewards), rewards.sum(), rewards @ rewards, (rewards > 0).sum()])
            views, gains = np.bincount(users), np.bincount(users, rewards)
            squares = views.sum(), views @ views, gains.sum(), gains @ gains, views @ gains
            by_user.append([np.count_nonzero(views), *squares])
        return {"views": np.array(by_view, float).tolist(), "users": np.array(by_user).tolist()}


def simulate(design: Design, rng: np.random.Generator) -> Export:
    rows, people = design.rows, design.rows // design.views_a_user
    users, rates = np.arange(rows), np.full(rows, design.rate)
    if design.views_a_user > 1:
        activity = rng.lognormal(0, 1, people)
        users = rng.choice(people, rows, p=activity / activity.sum())
        rates = rng.beta(KEENNESS, KEENNESS * (1 / design.rate - 1), people)[users]
    # A user keeps the arm of the first visit, and comes back within a few days.
    arrivals = rng.integers(0, DAYS * 86_400, people)
    waits = rng.exponential(86_400, rows).astype(np.int64) * (design.views_a_user > 1)
    seconds, half = arrivals[users] + waits, DAYS * 43_200
    shares = np.full(people, design.control_share or 1 / design.arms)
    if design.changes:
        shares[arrivals < half] = 0.9
        rates = rates * np.where(seconds < half, 2 / 3, 4 / 3)
    arms = (rng.integers(1, design.arms, people) * (rng.random(people) >= shares))[users]
    is_stray = (rng.random(people) < design.strays)[users]
    arms = np.where(is_stray, rng.integers(0, design.arms, rows), arms)
    rewards = (rng.random(rows) < rates * (1 + design.lift * (arms == 1))).astype(np.float64)
    if design.sigma is not None:
        rewards *= (40 * rng.lognormal(-(design.sigma**2) / 2, design.sigma, rows)).round(2)
    export = Export(seconds, users, arms, rewards)
    refunded = export.rows(np.flatnonzero((rewards > 0) & (rng.random(rows) < design.refunds)))
    later = refunded.seconds + rng.integers(0, 2 * 86_400, len(refunded.seconds))
    export = export.followed_by(refunded._replace(seconds=later, rewards=-refunded.rewards))
    export = export.rows(np.argsort(export.seconds))
    again = (export.arms == 1) & (rng.random(len(export.arms)) < design.repeated)
    return export.followed_by(export.rows(np.flatnonzero(again)))
