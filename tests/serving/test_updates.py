"""A segment that syncs have updated serves as one built anew does, and is seldom rebuilt."""

import numpy as np
import pytest

import satcore as sc
from satcore.serving import Totals
from support_serving import WINDOW, worker

POLICIES = {
    "SatThompson": lambda arms: sc.SatThompson(arms, 0.5),
    "SatGittins": lambda arms: sc.SatGittins(arms, 0.5),
    "revenue": lambda arms: sc.SatThompson(arms, 50, family="revenue"),
    "satisfied revenue": lambda arms: sc.SatThompson(arms, 2, family="revenue"),
    "relative revenue": lambda arms: sc.SatThompson(arms, sc.WithinBest(0.5), family="revenue"),
}
every_policy = pytest.mark.parametrize("name", POLICIES)


class Shop:
    """A worker whose first arms have had about `views` each, and the arms' true rates."""

    def __init__(self, clock, policy, tried, views, **options):
        self.clock, self.rng = clock, np.random.default_rng(0)
        self.rates = self.rng.uniform(0.02, 0.2, len(policy.arms))
        self.has_sales = not policy._rule.metric.family.is_rate
        self.live = worker(None, clock, policy, **options)
        counts = self.rng.integers(views // 2, views * 3 // 2, tried)
        wins = self.rng.binomial(counts, self.rates[:tried])
        sums = self.rng.gamma(wins, 30)
        figures = (sums, wins, 2 * sums**2 / (wins + 1)) if self.has_sales else (wins,)
        self.live.warm_start(Totals(range(tried), counts, *figures), key="start")
        self.live.sync()

    def decide(self, decisions):
        for decision in [self.live.decide() for _ in range(decisions)]:
            if self.rng.random() < self.rates[decision.arm]:
                self.live.reward(decision.ticket, self.rng.exponential(30) if self.has_sales else 1)

    def sync(self):
        """Tells whether it has rebuilt the segment."""
        before = self.live._core.segment("")
        self.live.sync()
        return self.live._core.segment("") is not before

    def rebuilds_in(self, syncs, decisions):
        rebuilds = 0
        for _ in range(syncs):
            self.decide(decisions)
            self.clock.time += WINDOW
            rebuilds += self.sync()
        return rebuilds


def assert_agree(updated, built, **limits):
    for user in map(str, range(30)):
        one, other = (each.decide(user=user, **limits) for each in (updated, built))
        assert (one.arm, one.propensity) == (other.arm, pytest.approx(other.propensity))


@every_policy
@pytest.mark.parametrize(("arms", "tried"), [(50, 35), (120, 80), (400, 300), (3000, 2500)])
def test_a_new_worker_gives_each_user_the_arm_that_an_old_one_does(name, arms, tried, clock):
    """Arms are tried meanwhile, so the two workers hold them in different orders."""
    shop, updates = Shop(clock, POLICIES[name](arms), tried, 40, explore=0.3), 0
    for _ in range(6):
        shop.rebuilds_in(3, 20)
        updates += not shop.rebuilds_in(1, 3)
        with worker(None, clock, POLICIES[name](arms), explore=0.3) as new:
            new.sync()
            assert_agree(shop.live, new)
            assert_agree(shop.live, new, among=range(1, arms, 3))
        clock.time += WINDOW
    assert updates


@pytest.mark.parametrize("arms", [20, 200])
def test_capped_arms_stay_capped_when_the_prior_is_fitted_anew(arms, clock):
    shop, compared = Shop(clock, sc.SatGittins(arms, 0.5), arms, 10, explore=0), 0
    for _ in range(20):
        shop.decide(60)
        clock.time += WINDOW / 2
        shop.sync()
        new = worker(None, clock, sc.SatGittins(arms, 0.5), explore=0)
        new.sync()
        pick = new.decide()
        if pick.propensity == 1:
            compared += 1
            assert shop.live.decide().arm == pick.arm
    assert compared > 3


@every_policy
def test_steady_rates_seldom_rebuild_a_large_segment(name, clock):
    assert Shop(clock, POLICIES[name](5000), 5000, 200).rebuilds_in(40, 20) <= 2


@pytest.mark.parametrize("name", ["SatGittins", "revenue"])
def test_a_small_segment_is_never_rebuilt(name, clock):
    assert Shop(clock, POLICIES[name](30), 30, 20).rebuilds_in(40, 20) == 0


@pytest.mark.parametrize("name", ["SatThompson", "SatGittins"])
def test_an_arm_forgets_its_past_without_a_rebuild(name, clock):
    shop = Shop(clock, POLICIES[name](30), 30, 1000)
    shop.rates[shop.rates.argsort()[-5:]] = 0
    assert shop.rebuilds_in(20, 50) == 0
    assert shop.live.status().last_change is not None
    new = worker(None, clock, POLICIES[name](30))
    new.sync()
    assert_agree(shop.live, new)
