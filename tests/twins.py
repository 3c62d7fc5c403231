"""Checks each choice of a policy against its reference rule."""

import numpy as np
import pytest

from reference.bandits import DRAW


def random_limits(rng, arms):
    kept, *others = rng.sample(arms, len(arms))
    among = [kept, *rng.sample(others, rng.randint(0, len(others)))]
    exclude = rng.sample(others, rng.randint(0, len(others)))
    return rng.choice(
        [{}, {}, {}, {"among": among}, {"exclude": exclude}, {"among": among, "exclude": exclude}]
    )


class Twins:
    """A policy and its reference, told the same things."""

    def __init__(self, variant, arms, threshold, seed=0):
        self.policy = variant.policy(arms, threshold, seed)
        self.reference = variant.reference(arms, threshold)

    def tell(self, method, *arguments, **keywords):
        getattr(self.policy, method)(*arguments, **keywords)
        getattr(self.reference, method)(*arguments, **keywords)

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
        totals = self.reference.totals()
        assert self.policy.arms == tuple(totals)
        assert self.policy.counts.tolist() == [n for n, _ in totals.values()]
        means = [total / n if n >= 1 else np.nan for n, total in totals.values()]
        np.testing.assert_array_equal(self.policy.means, means)

    def call_at_random(self, rng, catalogue, reward_of, tell_totals, control=None):
        """Mixes every kind of call, with late rewards, and with arms that come and go."""
        waiting = []
        for _ in range(700):
            arms, event = self.eligible(), rng.random()
            limits = random_limits(rng, arms)
            if event < 0.02 and len(arms) < len(catalogue):
                self.tell("add_arm", rng.choice([arm for arm in catalogue if arm not in arms]))
            elif event < 0.03 and len(arms) > 1:
                self.tell("remove_arm", rng.choice([arm for arm in arms if arm != control]))
            elif event < 0.05:
                tell_totals(rng.choices(arms, k=rng.randint(0, 4)))
            elif event < 0.15:
                waiting += self.slate(rng.randint(1, 5), **limits)
            elif event < 0.3:
                self.compare_probabilities(**limits)
            else:
                waiting.append(self.select(**limits))
            while waiting and rng.random() < 0.55:
                arm = waiting.pop(rng.randrange(len(waiting)))
                if arm in self.eligible():
                    self.tell("update", arm, reward_of(arm))
        self.compare_statistics()


class Triplets(Twins):
    """Also has a `Thompson` policy, whose chances the policy must have where the rule draws."""

    def __init__(self, policy, reference, thompson):
        self.policy, self.reference, self.thompson = policy, reference, thompson
        self.draws = self.picks = 0

    def tell(self, method, *arguments, **keywords):
        super().tell(method, *arguments, **keywords)
        getattr(self.thompson, method)(*arguments, **keywords)

    def compare_probabilities(self, **limits):
        super().compare_probabilities(**limits)
        if self.reference.chances(self.eligible(**limits)) != DRAW:
            self.picks += 1
        elif not self.reference.rounding_may_decide:
            self.draws += 1
            expected = self.thompson.probabilities(**limits)
            assert self.policy.probabilities(**limits) == pytest.approx(expected, abs=1e-9)
