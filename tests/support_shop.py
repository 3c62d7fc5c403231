"""Several contextual workers on one store, and a check that they all end with one model."""

from collections import Counter

import numpy as np
import pytest

import satcore as sc
from satcore.serving import StoreError
from support_serving import WINDOW, sync_twice, worker

RIDGE = {"family": "gaussian", "prior_variance": 1, "detect_changes": False}
CITIES = sc.Features.from_sample({"city": ["rome", "oslo"]})


class Shop:
    """It decides on one worker, rewards on the next, and tallies what it has done by segment."""

    def __init__(self, store, clock, policy, size=2, **options):
        self.store, self.clock, self.policy, self.options = store, clock, policy, options
        self.rng, self.views, self.sums = np.random.default_rng(0), Counter(), Counter()
        self.workers = []
        for _ in range(size):
            self.start()
        self.first = self.workers[0]

    def start(self, policy=None):
        self.policy, seed = policy or self.policy, len(self.workers)
        self.workers.append(worker(self.store, self.clock, self.policy, seed=seed, **self.options))
        return self.workers[-1]

    def show(self, contexts, reward_of, *, on=None, segment="", **request):
        """`reward_of` takes a context and an arm. It gives the decisions."""
        decisions = []
        for step, context in enumerate(contexts):
            self.clock.time += 0.001  # or the workers' random ids would decide the order
            shower = on or self.workers[step % len(self.workers)]
            decisions.append(decision := shower.decide(segment, context=context, **request))
            self.views[segment, decision.arm] += 1
            if reward := float(reward_of(context, decision.arm)):
                self.workers[(step + 1) % len(self.workers)].reward(decision.ticket, reward)
                self.sums[segment, decision.arm] += reward
        return decisions

    def sync(self):
        sync_twice(*self.workers)

    def close_windows(self):
        self.sync()
        self.clock.time += WINDOW
        self.sync()

    def means(self, context, segment="", of=None):
        predicted = (of or self.workers[-1]).learned_policy(segment).predict(context)
        return {arm: each.mean for arm, each in predicted.items()}

    def assert_agreed(self, *contexts, segment=""):
        """Every worker, and one that loads now, has exact totals and the same model."""
        fresh = worker(self.store, self.clock, self.policy, **self.options)
        fresh.sync()
        for each in (*self.workers, fresh):
            totals, learned = each.totals(segment), each.learned_policy(segment)
            assert totals.counts.tolist() == [self.views[segment, arm] for arm in totals.arms]
            assert totals.sums == pytest.approx([self.sums[segment, arm] for arm in totals.arms])
            if "half_life" not in self.options:
                views = [self.views[segment, arm] for arm in learned.arms]
                assert learned.counts == pytest.approx(views)
            for context in contexts:
                expected = self.means(context, segment, fresh)
                found = self.means(context, segment, each)
                assert found == pytest.approx(expected, abs=1e-7), f"{found} is not {expected}"


def fail_next_commit(store):
    """The store's next transaction does all its work, and is then rolled back."""
    transact = store.transact

    def fail(transaction):
        raise StoreError("it is down")

    def roll_back(work, *arguments, **options):
        del store.transact
        transact(lambda each: (work(each), fail(each)), *arguments, **options)

    store.transact = roll_back
