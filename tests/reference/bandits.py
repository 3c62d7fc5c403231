"""The bandit rules. Each scans a dictionary, and gives every eligible arm's chance."""

from functools import lru_cache
from math import e, exp, expm1, inf, isclose, log, log1p, pi, sqrt
from statistics import NormalDist

from scipy.optimize import brentq

from reference import gittins
from reference.changes import Detector, bernoulli_kl

DRAW = "a Thompson draw"


def uniform(arms):
    return dict.fromkeys(arms, 1 / len(arms))


class Rule:
    # The options under which the shared tests run the rule, besides its threshold.
    VARIANTS = ({},)
    detect_changes = False
    tolerance = 1e-11  # within which two indices may be in either order

    def __init__(self, arms, threshold=None, scale=1.0, **options):
        self.n = dict.fromkeys(arms, 0.0)
        self.sums = dict.fromkeys(arms, 0.0)
        self.threshold = threshold
        self.scale = scale
        vars(self).update(options)
        self.detector = Detector(self) if self.detect_changes else None

    def add_arm(self, arm):
        self.n[arm] = self.sums[arm] = 0.0

    def remove_arm(self, arm):
        del self.n[arm], self.sums[arm]
        if self.detector:
            self.detector.remove_arm(arm)

    def totals(self):
        """Each arm's count and sum, with what has been forgotten."""
        if self.detector:
            return {arm: self.detector.whole.get(arm, (0, 0)) for arm in self.n}
        return {arm: (self.n[arm], self.sums[arm]) for arm in self.n}

    def add(self, arm, count, total):
        self.n[arm] += count
        self.sums[arm] += total
        if self.detector:
            self.detector.follow(arm, count, total)

    def update(self, arm, reward):
        self.add(arm, 1, reward)

    def update_totals(self, arms, counts, sums):
        for row in zip(arms, counts, sums, strict=True):
            self.add(*row)

    def m(self, arm):
        return self.sums[arm] / self.n[arm]

    def width(self, arm):
        return self.scale * sqrt(2 * log(1 + self.t * log(self.t) ** 2) / self.n[arm])

    def upper(self, arm):
        return self.m(arm) + self.width(arm)

    def margin(self, arm):
        return sqrt(self.n[arm]) * (self.m(arm) - self.threshold)

    def reaching(self, arms, value):
        return [arm for arm in arms if value(arm) >= self.threshold]

    def largest(self, arms, index):
        indices = {arm: index(arm) for arm in arms}
        top = max(indices.values())
        close = {"rel_tol": self.tolerance, "abs_tol": 1e-13}
        leaders = [arm for arm in arms if isclose(indices[arm], top, **close)]
        self.rounding_may_decide = len({(self.n[arm], self.sums[arm]) for arm in leaders}) > 1
        return uniform(leaders)

    def chances(self, arms):
        """The arms with a chance, or DRAW. Sets `rounding_may_decide` if unlike arms tie."""
        self.t = 1 + sum(self.n.values())
        self.rounding_may_decide = False
        return self.first_case(arms)

    def first_case(self, arms):
        untried = [arm for arm in arms if self.n[arm] < 1]
        return uniform(untried) if untried else self.choose(arms)

    def selected(self, arm, arms):
        """Follows a select, for a rule that remembers its choices."""


class SimpleSat(Rule):
    def choose(self, arms):
        return self.largest(arms, self.m) if self.reaching(arms, self.m) else self.explore(arms)

    def explore(self, arms):
        return uniform(arms)


def cube(x):
    return x**3


class PotentialSat(SimpleSat):
    VARIANTS = ({}, {"potential": "exponential", "temperature": 0.2}, {"potential": cube})
    potential = "square"

    def explore(self, arms):
        named = {"square": lambda x: x * x, "exponential": lambda x: exp(x / self.temperature)}
        psi = named.get(self.potential, self.potential)
        weights = {arm: 1 / psi(self.threshold - self.m(arm)) for arm in arms}
        total = sum(weights.values())
        return {arm: weight / total for arm, weight in weights.items()}


class EpsilonGreedy(Rule):
    VARIANTS = ({}, {"epsilon": 0.3})
    epsilon = None

    def choose(self, arms):
        epsilon = min(1, len(self.n) / (10 * self.t)) if self.epsilon is None else self.epsilon
        greedy = self.largest(arms, self.m)
        return {arm: epsilon / len(arms) + (1 - epsilon) * greedy.get(arm, 0) for arm in arms}


@lru_cache(maxsize=1000)
def kl_height(mean, divergence):
    """-ln(1 - q) for the largest q with kl(mean, q) <= divergence, since q may round to 1."""
    if mean in (0, 1):
        return inf if mean else divergence

    def excess(x):
        return mean * log(mean / -expm1(-x)) + (1 - mean) * (log1p(-mean) + x) - divergence

    return brentq(excess, -log1p(-mean), (divergence + 1) / (1 - mean), xtol=1e-300)


class KLUCB(Rule):
    family = "bernoulli"

    def choose(self, arms):
        return self.largest(arms, lambda arm: kl_height(self.m(arm), log(self.t) / self.n[arm]))


class SatUCB(Rule):
    VARIANTS = (
        {},
        {"exploit": "ucb"},
        {"exploit": "mean"},
        {"scale": 0.1},
        {"family": "bernoulli"},
    )
    exploit, family = "fraction", None

    def evidence(self, arm):
        return self.n[arm] * bernoulli_kl(self.m(arm), self.threshold)

    def height(self, arm):
        return kl_height(self.m(arm), log(self.t / self.n[arm]) / self.n[arm])

    def among_hopeful(self, arms):
        return uniform(arms)

    def first_case(self, arms):
        if self.family is None:
            return super().first_case(arms)
        if satisfying := self.reaching([arm for arm in arms if self.n[arm] >= 1], self.m):
            return self.largest(satisfying, self.evidence)
        if untried := [arm for arm in arms if self.n[arm] < 1]:
            return uniform(untried)
        if hopeful := [arm for arm in arms if self.evidence(arm) <= log(self.t)]:
            return self.among_hopeful(hopeful)
        return self.largest(arms, self.height)

    def exploited(self, arms):
        index = {"fraction": self.margin, "ucb": self.upper, "mean": self.m}[self.exploit]
        return self.largest(arms, index)

    def choose(self, arms):
        if satisfying := self.reaching(arms, self.m):
            return self.exploited(satisfying)
        if hopeful := self.reaching(arms, self.upper):
            return uniform(hopeful)
        return self.largest(arms, self.upper)


class SatUCBPlus(SatUCB):
    def among_hopeful(self, arms):
        return self.largest(arms, lambda arm: -self.evidence(arm))

    def fraction(self, arm):
        lower = self.m(arm) - self.width(arm)
        return (self.upper(arm) - max(self.threshold, lower)) / self.width(arm)

    def choose(self, arms):
        if self.exploit == "fraction" and self.reaching(arms, self.upper):
            # The paper's index is 2 for every arm wholly above the threshold: the margin decides.
            return self.largest(self.largest(arms, self.fraction), self.margin)
        if satisfying := self.reaching(arms, self.m):
            return self.exploited(satisfying)
        return self.largest(arms, self.upper)


class SatUCL(Rule):
    VARIANTS = ({}, {"scale": 0.2})

    def limit(self, arm):
        quantile = -NormalDist().inv_cdf(1 / (sqrt(2 * pi * e) * self.t))
        return self.m(arm) + self.scale * quantile / sqrt(self.n[arm])

    def choose(self, arms):
        hopeful = self.reaching(arms, self.limit)
        return uniform(hopeful) if hopeful else self.largest(arms, self.limit)


class RiskSensitiveSat(Rule):
    def choose(self, arms):
        return self.largest(arms, lambda arm: self.n[arm] * (self.m(arm) - self.threshold))


class CandidateSat(Rule):
    VARIANTS = ({}, {"scale": 0.1})
    sweep = ()  # the arms that it has yet to reach

    def add_arm(self, arm):
        super().add_arm(arm)
        self.sweep = self.sweep and [*self.sweep, arm]

    def remove_arm(self, arm):
        super().remove_arm(arm)
        self.sweep = [other for other in self.sweep if other != arm]

    def candidates(self, arms):
        slack = {arm: self.scale * sqrt(4 * log(self.n[arm]) / self.n[arm]) for arm in arms}
        return [arm for arm in arms if self.m(arm) - self.threshold > -slack[arm]]

    def would_sweep(self, arms):
        return all(self.n[arm] >= 1 for arm in arms) and not self.candidates(arms)

    def unswept(self, arms):
        return [arm for arm in self.sweep if arm in arms]

    def choose(self, arms):
        return uniform(self.unswept(arms)[:1] or self.candidates(arms) or arms[:1])

    def selected(self, arm, arms):
        if self.n[arm] >= 1:
            sweeping = self.unswept(arms) or self.would_sweep(arms)
            order = list(self.n)
            self.sweep = order[order.index(arm) + 1 :] if sweeping else []


class UncertainUCB(Rule):
    VARIANTS = ({}, {"c1": 1.5, "c2": 0.5, "scale": 0.25})
    c1, c2, n0 = 4, 6, 0

    def uncertain(self, arm):
        n = self.n[arm]
        return n < 1 or self.m(arm) < self.threshold + self.scale * sqrt(self.c2 * log(n) / n)

    def update(self, arm, reward):
        self.n0 += self.uncertain(arm)
        super().update(arm, reward)

    def update_totals(self, arms, counts, sums):
        for arm, count, total in zip(arms, counts, sums, strict=True):
            was_untried = self.n[arm] < 1
            self.add(arm, count, total)
            self.n0 += count * (was_untried or self.uncertain(arm))

    def index(self, arm):
        n = self.n[arm]
        return self.m(arm) + self.scale * sqrt(self.c1 * (log(n) + log(self.n0)) / n)

    def choose(self, arms):
        return self.largest(arms, self.index)


class UCB1(Rule):
    VARIANTS = ({}, {"confidence": "asymptotic"}, {"scale": 0.5})
    confidence = "classic"

    def classic(self, arm):
        return self.m(arm) + self.scale * sqrt(2 * log(self.t) / self.n[arm])

    def choose(self, arms):
        return self.largest(arms, self.classic if self.confidence == "classic" else self.upper)


class Thompson(Rule):
    VARIANTS = (
        {},
        {"prior": (0.5, 6.0)},
        {"family": "gaussian"},
        {"family": "gaussian", "prior": (0.7, 0.2), "scale": 0.5},
    )
    family, prior = "bernoulli", None

    def first_case(self, arms):
        return DRAW

    def sample(self, arm, rng):
        n, total = self.n[arm], self.sums[arm]
        if self.family == "bernoulli":
            alpha, beta = self.prior or (1, 1)
            return rng.betavariate(alpha + total, beta + n - total)
        mean, std = self.prior or (0, 1)
        precision = 1 / std**2 + n / self.scale**2
        return rng.gauss((mean / std**2 + total / self.scale**2) / precision, precision**-0.5)

    def draw(self, arms, rng):
        return max(arms, key=lambda arm: self.sample(arm, rng))


class SatThompson(Thompson):
    VARIANTS = (
        {},
        {"patience": 0.5, "prior": (2.0, 3.0)},
        {"family": "gaussian", "scale": 0.3},
        {"detect_changes": False},
    )
    patience, detect_changes = 4, True

    def evidence(self, arm):
        m = self.m(arm)
        if self.family == "bernoulli":
            divergence = bernoulli_kl(m, self.threshold)
        else:
            divergence = (m - self.threshold) ** 2 / (2 * self.scale**2)
        return self.n[arm] * (divergence if m >= self.threshold else -divergence)

    def first_case(self, arms):
        tried = [arm for arm in arms if self.n[arm] >= 1]
        if satisfying := self.reaching(tried, self.m):
            return self.largest(satisfying, self.evidence)
        if len(tried) < len(arms):
            return uniform([arm for arm in arms if self.n[arm] < 1])
        if max(map(self.evidence, arms)) >= -self.patience:
            return self.largest(arms, self.evidence)
        return DRAW


class SatGittins(Rule):
    VARIANTS = ({}, {"detect_changes": False})
    family, prior, detect_changes = "bernoulli", None, True
    tolerance = 2e-3  # the compiled rule stops its search for an index early

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.fit()

    def ceiling(self):
        return self.threshold

    def centre(self):
        return self.threshold

    def fit(self):
        tried = [(self.n[arm], self.sums[arm]) for arm in self.n if self.n[arm] >= 1]
        self.learned, self.fitted_at = gittins.fit_prior(tried, self.centre()), sum(self.n.values())
        self.horizon = 140 * (self.fitted_at + 30) / (len(tried) + 1) ** 0.75

    def add(self, arm, count, total):
        super().add(arm, count, total)
        if not self.fitted_at <= sum(self.n.values()) < 1.4 * self.fitted_at + 1:
            self.fit()

    def posterior(self, arm):
        n, total = (self.n[arm], self.sums[arm]) if self.n[arm] >= 1 else (0, 0)
        return self.learned[0] + total, self.learned[1] + n - total

    def index(self, arm):
        alpha, beta = self.posterior(arm)
        horizon = 1 + self.horizon / sqrt(alpha + beta)
        return -gittins.shortfall(alpha, beta, self.ceiling(), horizon)

    def first_case(self, arms):
        if satisfying := self.reaching([arm for arm in arms if self.n[arm] >= 1], self.m):
            return self.largest(satisfying, self.margin)
        return self.by_index(arms)

    def by_index(self, arms):
        leaders = self.largest(arms, self.index)
        self.rounding_may_decide &= any(self.n[arm] >= 1 for arm in leaders)
        return leaders


def moss(count, mean, t):
    return mean + sqrt(max(log(t / (8 * count)), 0) / count)


class IndexPolicy(Rule):
    def choose(self, arms):
        return self.largest(arms, lambda arm: self.index(self.n[arm], self.m(arm), self.t))
