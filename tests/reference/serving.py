"""A Recommender's counting and choosing, one decision at a time."""

from collections import Counter
from math import sqrt

from reference.bandits import DRAW, SatGittins, SatThompson, Thompson, uniform


class Ledger:
    """Told of every decision and reward as it happens, wherever that is."""

    def __init__(self, window):
        self.window, self.decisions, self.rewards = window, {}, {}

    def decided(self, *decisions):
        for decision in decisions:
            assert decision.ticket not in self.decisions
            self.decisions[decision.ticket] = decision
        return decisions[0]

    def rewarded(self, ticket, time, value):
        if time >= self.decisions[ticket].time + self.window:
            return "expired"
        if ticket not in self.rewards or time < self.rewards[ticket][0]:
            self.rewards[ticket] = time, value
        return "accepted"

    def lose(self, decisions):
        for decision in decisions:
            del self.decisions[decision.ticket]

    def totals(self, now, segment="", half_life=float("inf")):
        counts, sums = Counter(), Counter()
        for ticket, decision in self.decisions.items():
            if decision.segment == segment and now >= decision.time + self.window:
                weight = 0.5 ** ((now - decision.time) / half_life)
                counts[decision.arm] += weight
                sums[decision.arm] += weight * self.rewards.get(ticket, (0, 0))[1]
        return {arm: (counts[arm], sums[arm]) for arm in counts}


def lower_payoff(rule, arm):
    """One deviation below the smaller of the posterior mean and the threshold, less the latter."""
    alpha, beta = rule.posterior(arm)
    mean = alpha / (alpha + beta)
    return min(mean - rule.threshold, 0) - sqrt(mean * (1 - mean) / (alpha + beta))


def rule_chances(rule, eligible, capped):
    """Before `explore` and `trial`. DRAW is among all the eligible arms, capped or not."""
    free = [arm for arm in eligible if arm not in capped]
    rule.rounding_may_decide = False
    if isinstance(rule, SatGittins):
        rule.fit()
        floor = max((lower_payoff(rule, arm) for arm in rule.n if rule.n[arm] > 0), default=-1)
        worth_it = [arm for arm in free if rule.n[arm] >= 1 and rule.m(arm) >= rule.threshold]
        worth_it += [arm for arm in free if arm not in worth_it and rule.index(arm) >= floor]
        return rule.chances(worth_it) if worth_it else DRAW
    if isinstance(rule, Thompson):
        tried = [arm for arm in free if rule.n[arm] >= 1]
        satisfied = isinstance(rule, SatThompson) and rule.reaching(tried, rule.m)
        return rule.chances(free) if satisfied else DRAW
    if not free and getattr(rule, "family", None):
        return DRAW
    if not free or (hasattr(rule, "would_sweep") and rule.would_sweep(free)):
        return uniform(free or eligible)
    return rule.chances(free)
