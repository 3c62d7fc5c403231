"""SatThompson with `lower_is_better`, stated in the rewards' own unit."""

from math import inf, log

from reference import bandits, changes, relative, revenue


class Detector(changes.Detector):
    """The mirror image of the usual one, for the Bernoulli and Gaussian families."""

    sign = -1


class Harms:
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.detector = self.detector and Detector(self)

    def reaching(self, arms, value):
        return [arm for arm in arms if value(arm) <= self.threshold]

    def draw(self, arms, rng):
        return min(arms, key=lambda arm: self.sample(arm, rng))


class Fixed(Harms, bandits.SatThompson):
    def evidence(self, arm):
        return -super().evidence(arm)


class Costs(Harms):
    def sample(self, arm, rng):
        mean, shape = self.posterior(arm)
        if not self.sales[arm]:
            shape = min(shape, (self.prior or (1, 1))[0])
        return rng.gammavariate(shape, mean / shape)


class FixedCosts(Costs, revenue.RevenueSatThompson):
    def evidence(self, arm):
        m, level = self.m(arm), self.threshold
        if not (self.pool.sales and level):
            return -inf if m else self.n[arm]
        divergence = level - m + (m * log(m / level) if m else 0)
        return self.n[arm] * (divergence if m <= level else -divergence) / self.pool.dispersion


class RelativeRates(Harms, relative.RelativeBernoulli):
    """The relative rule plays the largest estimate, so these are negated."""

    def estimate(self, arm):
        mean, deviation = super().estimate(arm)
        return -(mean - 2 / (sum(self.prior or (1, 1)) + self.n[arm])), deviation


class RelativeGaussian(Harms, relative.RelativeGaussian):
    def estimate(self, arm):
        mean, deviation = super().estimate(arm)
        return -mean, deviation


class RelativeCosts(Costs, relative.RelativeRevenue):
    def estimate(self, arm):
        mean, shape = self.posterior(arm)
        return -mean * (1 - 2 / shape), mean / shape**0.5


FIXED = {"bernoulli": Fixed, "gaussian": Fixed, "revenue": FixedCosts}
RELATIVE = {"bernoulli": RelativeRates, "gaussian": RelativeGaussian, "revenue": RelativeCosts}


def rule(arms, threshold, **options):
    kinds = FIXED if isinstance(threshold, float) else RELATIVE
    return kinds[options["family"]](arms, threshold, **options)
