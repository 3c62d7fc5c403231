"""Random calls, valid and not, against a simple model."""

import pickle

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import support_mdp
from reference.serving import Ledger
from satcore.serving import NoEligibleArm
from support import every_rule, every_variant
from support_serving import WINDOW, Clock, sync_twice, totals_of, worker
from twins import Twins

QUICK = settings(max_examples=6, stateful_step_count=50)
ARM, ARMS = st.integers(0, 11), st.lists(st.integers(0, 11), max_size=6)
REWARD = st.sampled_from([0, 0.25, 0.5, 1])
JUNK = st.sampled_from([None, float("nan"), 1e200, "1", b"", [[]], 1j, object(), -(2**400)])
REFUSED = (TypeError, ValueError, KeyError)


class PolicyMachine(RuleBasedStateMachine):
    def __init__(self, variant):
        super().__init__()
        self.twins = Twins(variant, range(8), 0.6)

    def refused(self, method, *arguments, **keywords):
        before = pickle.dumps(self.twins.policy)
        with pytest.raises(REFUSED):
            getattr(self.twins.policy, method)(*arguments, **keywords)
        assert pickle.dumps(self.twins.policy) == before

    def known(self, arms):
        return set(arms) <= set(self.twins.eligible())

    @rule(rewards=st.lists(REWARD, max_size=12))
    def play(self, rewards):
        for reward in rewards:
            self.twins.tell("update", self.twins.select(), reward)

    @rule(k=st.integers(1, 4), among=st.none() | ARMS, exclude=ARMS)
    def slate(self, k, among, exclude):
        if self.known([*(among or ()), *exclude]) and self.twins.eligible(among, exclude):
            self.twins.compare_probabilities(among=among, exclude=exclude)
            self.twins.slate(k, among=among, exclude=exclude)
        else:
            self.refused("slate", k, among=among, exclude=exclude)

    @rule(arms=ARMS, count=st.sampled_from([0, 0.5, 3, 2**20]), mean=REWARD)
    def update_totals(self, arms, count, mean):
        call = self.twins.tell if self.known(arms) else self.refused
        call("update_totals", arms, [count] * len(arms), [count * mean] * len(arms))

    @rule(arm=ARM)
    def add_arm(self, arm):
        (self.refused if self.known([arm]) else self.twins.tell)("add_arm", arm)

    @rule(arm=ARM)
    def remove_arm(self, arm):
        allowed = self.known([arm]) and len(self.twins.eligible()) > 1
        (self.twins.tell if allowed else self.refused)("remove_arm", arm)

    @rule(junk=JUNK)
    def pass_junk(self, junk):
        arm = self.twins.eligible()[0]
        self.refused("update", arm, junk)
        self.refused("update_many", [arm, junk], [1, 1])
        self.refused("update_totals", [arm, arm], [1, junk], [1, 0])
        self.refused("select", exclude=[junk])

    @rule()
    def go_on_with_a_copy(self):
        self.twins.policy = pickle.loads(pickle.dumps(self.twins.policy))

    @invariant()
    def statistics_agree(self):
        self.twins.compare_statistics()


@every_variant
def test_policies(variant):
    run_state_machine_as_test(lambda: PolicyMachine(variant), settings=QUICK)


class LearnerMachine(RuleBasedStateMachine):
    """The model is a table of totals, and a twin that is never copied and sees no bad call."""

    def __init__(self, variant):
        super().__init__()
        self.learner, self.twin, self.model = variant.learner(), variant.learner(), variant.model()
        self.counts, self.sums, self.state = np.zeros((4, 2)), np.zeros((4, 2)), 0
        self.successors = support_mdp.dense(self.model) > 0

    @rule(state=st.integers(0, 3), action=st.integers(0, 1), reward=REWARD, last=st.booleans())
    def observe(self, state, action, reward, last=False):
        self.state = np.flatnonzero(self.successors[state, action])[-last]
        for each in (self.learner, self.twin):
            each.update(state, action, reward, self.state)
        self.counts[state, action] += 1
        self.sums[state, action] += reward

    @rule(state=st.integers(0, 3))
    def select(self, state):
        self.action = self.learner.select(state)
        assert self.action == self.twin.select(state)
        assert self.action in (0, 1)

    @rule(steps=st.lists(st.tuples(REWARD, st.booleans()), max_size=20))
    def play(self, steps):
        for reward, last in steps:
            self.select(self.state)
            self.observe(self.state, self.action, reward, last)

    @rule(junk=JUNK | st.sampled_from([-1, 4, 2**31]), place=st.integers(0, 3))
    def pass_junk(self, junk, place):
        arguments = [0, 0, 0.5, int(self.successors[0, 0].argmax())]
        arguments[place] = junk if place != 2 or not isinstance(junk, int) else np.inf
        with pytest.raises(REFUSED):
            self.learner.update(*arguments)
        with pytest.raises(REFUSED):
            self.learner.select(junk)

    @rule()
    def go_on_with_a_copy(self):
        self.learner = pickle.loads(pickle.dumps(self.learner))

    @invariant()
    def statistics_agree(self):
        np.testing.assert_array_equal(self.learner.counts, self.counts)
        means = self.sums / np.where(self.counts, self.counts, np.nan)
        np.testing.assert_array_equal(self.learner.means, means)


@support_mdp.every_variant
def test_learners(variant):
    run_state_machine_as_test(lambda: LearnerMachine(variant), settings=QUICK)


class RecommenderMachine(RuleBasedStateMachine):
    WORKER = st.integers(0, 1)

    def __init__(self, variant, store):
        super().__init__()
        self.clock, self.ledger, self.arms = Clock(), Ledger(WINDOW), set(range(6))
        self.workers = [worker(store, self.clock, variant.policy(6), trial=0.2) for _ in range(2)]
        self.added = 6
        sync_twice(*self.workers)

    def teardown(self):
        for each in self.workers:
            each.close()

    @rule(
        by=WORKER,
        k=st.integers(1, 3),
        segment=st.sampled_from(["", "s"]),
        among=st.none() | ARMS,
        exclude=ARMS,
    )
    def slate(self, by, k, segment, among, exclude):
        eligible = self.arms.intersection(self.arms if among is None else among) - set(exclude)
        if not eligible:
            with pytest.raises(NoEligibleArm):
                self.workers[by].decide(segment, among=among, exclude=exclude)
            return
        slate = self.workers[by].slate(k, segment, among=among, exclude=exclude)
        assert len(eligible.intersection(each.arm for each in slate)) == min(k, len(eligible))
        assert all(0 < each.propensity <= 1 for each in slate)
        self.ledger.decided(*slate)

    @rule(by=WORKER, age=st.integers(1, 8), value=REWARD)
    def reward(self, by, age, value):
        self.clock.time += 1  # of two rewards at one instant, either may count
        for ticket in list(self.ledger.decisions)[-age:][:1]:
            outcome = self.workers[by].reward(ticket, value)
            assert outcome == self.ledger.rewarded(ticket, self.clock.time, value)

    @rule(by=WORKER, junk=JUNK)
    def pass_junk(self, by, junk):
        recommender = self.workers[by]
        assert recommender.reward(junk) == "invalid"
        with pytest.raises(REFUSED):
            recommender.reward(next(iter(self.ledger.decisions), ""), junk)
        with pytest.raises(REFUSED):
            recommender.set_arms([junk, junk])

    @rule(by=WORKER, leaving=ARM)
    def replace_an_arm(self, by, leaving):
        self.arms = self.arms - {leaving} | {self.added}
        self.added += 1
        self.workers[by].set_arms(self.arms)
        sync_twice(*self.workers)

    @rule(by=WORKER, seconds=st.sampled_from([0, 7, WINDOW]))
    def wait_and_sync(self, by, seconds):
        self.clock.time += seconds
        self.workers[by].sync()

    @rule(segment=st.sampled_from(["", "s"]))
    def totals_agree(self, segment):
        sync_twice(*self.workers)
        expected = self.ledger.totals(self.clock.time, segment)
        for each in self.workers:
            assert totals_of(each, segment) == {a: expected[a] for a in self.arms & expected.keys()}


@every_rule
def test_recommenders(variant, tmp_path):
    stores = (f"sqlite:///{tmp_path}/{number}.db" for number in range(10_000))
    run_state_machine_as_test(lambda: RecommenderMachine(variant, next(stores)), settings=QUICK)
