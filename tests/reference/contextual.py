"""The contextual models in NumPy: one dense Gaussian over all weights, with a fixed prior."""

import numpy as np
from scipy.special import expit

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(80)


class Reference:
    """`items` maps each arm to its numbers. An arm that is removed keeps its weights, unused."""

    def __init__(self, arms, features, prior_variance, family, items=None, pair_features=0):
        self.arms, self.items, self.family = list(arms), items, family
        self.own = 1 if items else 1 + features
        products = (1 + features) * (1 + len(items[self.arms[0]])) if items else 0
        self.shared = products + pair_features
        variances = np.full(self.shared + self.own * len(self.arms), float(prior_variance))
        if family == "bernoulli":
            variances[0 if items else slice(self.shared, None, self.own)] = 9
        self.precision, self.moments = np.diag(1 / variances), np.zeros(len(variances))

    def design(self, context, arm, pair=()):
        context, row = np.append(1, context), np.zeros(len(self.moments))
        products = np.kron(context, np.append(1, self.items[arm])) if self.items else []
        row[: self.shared] = np.append(products, pair)
        start = self.shared + self.own * self.arms.index(arm)
        row[start : start + self.own] = context[: self.own]
        return row

    def scores(self, context, arms, pairs=None):
        """Each arm's mean score and its deviation."""
        pairs = [()] * len(arms) if pairs is None else pairs
        rows = np.array([self.design(context, *each) for each in zip(arms, pairs, strict=True)])
        solved = np.linalg.solve(self.precision, rows.T).T
        return solved @ self.moments, np.sqrt((solved * rows).sum(axis=1))

    def update(self, context, arm, reward, pair=None):
        row = self.design(context, arm, () if pair is None else pair)
        precision, moment = 1, reward
        if self.family == "bernoulli":
            (mean,), (deviation,) = self.scores(context, [arm], None if pair is None else [pair])
            scores = mean + deviation * NODES
            posterior = NODE_WEIGHTS * expit(scores if reward else -scores)
            new_mean = np.average(scores, weights=posterior)
            new_variance = np.average((scores - new_mean) ** 2, weights=posterior)
            precision = 1 / new_variance - deviation**-2
            moment = new_mean / new_variance - mean / deviation**2
        self.precision += precision * np.outer(row, row)
        self.moments += moment * row


def largest(arms, values):
    """The arms that tie for the largest value, but for rounding."""
    return {arm for arm, value in zip(arms, values, strict=True) if value >= max(values) - 1e-9}


def win_chances(means, deviations):
    """Each normal's chance of being the largest, by brute force."""
    from scipy.stats import norm

    steps = np.linspace(-7, 7, 141)
    levels = np.unique((means[:, None] + deviations[:, None] * steps)[np.argsort(-means)[:40]])
    span = levels[0], (means + 7 * deviations).max()
    levels = np.unique(np.append(levels, np.linspace(*span, 2000)))
    logarithms = norm.logcdf(levels, means[:, None], deviations[:, None])
    growths = np.diff(logarithms, axis=1)
    masses = np.diff(np.exp(logarithms.sum(axis=0)))
    return growths / growths.sum(axis=0).clip(min=1e-300) @ masses
