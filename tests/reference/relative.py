"""SatThompson with a threshold that follows the best arm, or a control."""

from math import floor, log, sqrt

from reference.bandits import DRAW, SatGittins, Thompson
from reference.revenue import RevenueSatThompson


class Relative:
    """The threshold has a `slack`, or a `margin` and a `control`."""

    def bound(self, arm, deviations):
        mean, deviation = self.estimate(arm)
        return mean + deviations * deviation

    def first_case(self, arms):
        tried = [arm for arm in arms if self.n[arm] >= 1]
        leaders = self.largest(tried, lambda arm: self.bound(arm, -0.5)) if tried else ()
        if len(leaders) != 1:
            return DRAW
        (leader,) = leaders
        room = 0.375 * log(max(sum(floor(self.successes(arm)) for arm in self.n) / 21, 1))
        if hasattr(self.threshold, "slack"):
            rivals = [self.bound(arm, room) for arm in arms if arm != leader]
            if not rivals:
                return leaders
            level = max(rivals) - self.threshold.slack * abs(max(rivals))
        else:
            control = self.threshold.control
            if leader == control or self.n[control] < 1:
                return DRAW
            level = self.bound(control, room)
            level += self.threshold.margin * abs(level)
        return leaders if self.bound(leader, -room) >= level else DRAW


class RelativeBernoulli(Relative, Thompson):
    def successes(self, arm):
        return self.sums[arm]

    def estimate(self, arm):
        alpha, beta = self.prior or (1, 1)
        size = alpha + beta + self.n[arm]
        mean = (alpha + self.sums[arm]) / size
        return mean, sqrt(mean * (1 - mean) / (size + 1))


class RelativeGittins(SatGittins):
    bound, successes, estimate = (
        Relative.bound,
        RelativeBernoulli.successes,
        RelativeBernoulli.estimate,
    )

    def ceiling(self):
        return 1

    def centre(self):
        successes = sum(self.sums[arm] for arm in self.n if self.n[arm] >= 1)
        return (successes + 1) / (sum(self.n.values()) + 2)

    def first_case(self, arms):
        self.tolerance = 1e-11
        settled = Relative.first_case(self, arms)
        del self.tolerance
        return self.by_index(arms) if settled == DRAW else settled


class RelativeGaussian(Relative, Thompson):
    def successes(self, arm):
        return self.n[arm]

    def estimate(self, arm):
        mean, std = self.prior or (0, 1)
        precision = 1 / std**2 + self.n[arm] / self.scale**2
        return (mean / std**2 + self.sums[arm] / self.scale**2) / precision, precision**-0.5


class RelativeRevenue(Relative, RevenueSatThompson):
    def successes(self, arm):
        return self.sales[arm]

    def estimate(self, arm):
        mean, shape = self.posterior(arm)
        return mean, mean / sqrt(shape)


RELATIVE = {
    "bernoulli": RelativeBernoulli,
    "gaussian": RelativeGaussian,
    "revenue": RelativeRevenue,
}
