"""gbstats's tests, run by its own interpreter because it pins an old NumPy.

Standard input has a list of files as JSON. Each has, for each arm, the sums that GrowthBook's own
queries would give: by view, and by user. Standard output gets each file's signs of proof.
"""

import json
import sys

from gbstats.frequentist.tests import (
    FrequentistConfig,
    SequentialConfig,
    SequentialTwoSidedTTest,
    TwoSidedTTest,
)
from gbstats.models.statistics import RatioStatistic, SampleMeanStatistic


def by_view(sums: list[float]) -> object:
    return SampleMeanStatistic(n=int(sums[0]), sum=sums[1], sum_squares=sums[2])


def by_user(sums: list[float]) -> object:
    users, views, view_squares, rewards, reward_squares, products = sums
    return RatioStatistic(
        n=int(users),
        m_statistic=by_view([users, rewards, reward_squares]),
        d_statistic=by_view([users, views, view_squares]),
        m_d_sum_of_products=products,
    )


def signs(arms: list[object], is_sequential: bool) -> list[int]:
    """Give 1 or -1 for each arm that is proven better or worse. The arms share the risk."""
    test = SequentialTwoSidedTTest if is_sequential else TwoSidedTTest
    config = (SequentialConfig if is_sequential else FrequentistConfig)(
        alpha=0.05 / (len(arms) - 1)
    )
    bounds = (test(arms[0], arm, config).compute_result().ci for arm in arms[1:])
    return [int(low > 0) - int(high < 0) for low, high in bounds]


def main() -> None:
    found = []
    for file in json.load(sys.stdin):
        views, users = list(map(by_view, file["views"])), list(map(by_user, file["users"]))
        found.append([signs(views, True), signs(users, True), signs(views, False)])
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
