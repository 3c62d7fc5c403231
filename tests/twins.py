"""Checks each choice of a policy against its reference rule."""

import numpy as np
import pytest

from reference.bandits import DRAW


class Twins:
    """A policy and its reference, told the same things."""

    def __init__(self, variant, arms, threshold, seed=0):
        self.policy = variant.policy(arms, threshold, seed)
        self.reference = variant.reference(arms, threshold)

    def tell(self, method, *arguments):
        getattr(self.policy, method)(*arguments)
        getattr(self.reference, method)(*arguments)

    def eligible(self, among=None, exclude=()):
        arms = self.reference.n
        return [arm for arm in arms if (among is None or arm in among) and arm not in exclude]

    def check(self, arm, eligible):
        chances = self.reference.chances(eligible)
        assert arm in (eligible if chances == DRAW else chances)
        self.reference.selected(arm, eligible)
        return arm

    def select(self, **limits):
        return self.check(self.policy.select(**limits), self.eligible(**limits))

    def slate(self, k, **limits):
        slate, eligible = self.policy.slate(k, **limits), self.eligible(**limits)
        assert len(slate) == min(k, len(eligible))
        for arm in slate:
            eligible.remove(self.check(arm, eligible))
        return slate

    def compare_probabilities(self, **limits):
        eligible = self.eligible(**limits)
        expected = self.reference.chances(eligible)
        if expected != DRAW:
            found = self.policy.probabilities(**limits)
            assert list(found) == eligible
            assert sum(found.values()) == pytest.approx(1)
            assert {arm for arm in found if found[arm]} <= expected.keys()
            if not self.reference.rounding_may_decide:
                assert found == pytest.approx({arm: expected.get(arm, 0) for arm in eligible})

    def compare_statistics(self):
        counts, sums = self.reference.n, self.reference.sums
        assert self.policy.arms == tuple(counts)
        assert self.policy.counts.tolist() == list(counts.values())
        means = [sums[arm] / n if n >= 1 else np.nan for arm, n in counts.items()]
        np.testing.assert_array_equal(self.policy.means, means)
