"""SatThompson with limits, from a list of each metric's values. It detects no changes."""

from math import log, sqrt
from statistics import fmean

import satcore as sc
from reference import bandits


def variance_of(values):
    mean = fmean(values)
    return fmean((value - mean) ** 2 for value in values)


class SatThompson(bandits.SatThompson):
    def __init__(self, arms, threshold, limits, **options):
        super().__init__(arms, threshold, **options)
        self.limits, self.traffic, self.values = limits, {name: [] for name in limits}, {}

    def record(self, arm, values):
        for name, value in values.items():
            self.traffic[name].append(value)
            self.values.setdefault(arm, {}).setdefault(name, []).append(value)

    def remove_arm(self, arm):
        super().remove_arm(arm)
        self.values.pop(arm, None)

    def breach(self, arm):
        """How far the arm's optimistic means are past their levels, in the traffic's deviations."""
        total = 0
        for name, own in self.values.get(arm, {}).items():
            limit, traffic = self.limits[name], self.traffic[name]
            excess = (fmean(own) - limit.level) * (1 if isinstance(limit, sc.AtMost) else -1)
            variance = variance_of(traffic)
            if limit.family == "bernoulli":
                variance = max(variance, limit.level * (1 - limit.level))
            error = sqrt(max(variance, variance_of(own)) / len(own))
            doubt = error * sqrt(2 * log(len(traffic) / len(own)))
            total += max(excess - doubt, 0) / (sqrt(variance) or 1)
        return total

    def within_limits(self, arms):
        breaches = {arm: self.breach(arm) for arm in arms}
        return [arm for arm in arms if breaches[arm] <= min(breaches.values()) + 1e-12]

    def first_case(self, arms):
        return super().first_case(self.within_limits(arms))
