"""The MDP learners, with dense arrays. Each keeps its own episodes, and checks every choice.

Where a rule leaves the choice to chance, a reference takes the first one that it is shown, and
holds the learner to it for the rest of the episode.
"""

from math import log, sqrt

import numpy as np

from reference.planning import optimal_gain, policy_gain


class Learner:
    # The options under which the shared tests run the rule, besides its threshold.
    VARIANTS = ({},)
    delta = 0.05

    def __init__(self, states, actions, threshold=None, allowed=None, **options):
        self.S, self.A, self.threshold = states, actions, threshold
        self.moves = np.zeros((states, actions, states))
        self.sums = np.zeros((states, actions))
        self.exists = np.ones((states, actions), bool) if allowed is None else allowed
        self.allowed = None  # by state and action; None between episodes
        self.sampling = False
        vars(self).update(options)

    @property
    def visits(self):
        return self.moves.sum(axis=2)

    def update(self, state, action, reward, next_state):
        self.moves[state, action, next_state] += 1
        self.sums[state, action] += reward

    def empirical(self):
        """A forbidden pair is a copy of its state's first allowed one, which changes no gain."""
        transitions = self.moves.copy()
        for state, action in np.argwhere(self.visits == 0):
            transitions[state, action, state] = 1
        visits = np.maximum(self.visits, 1)
        actions = np.where(self.exists, np.arange(self.A), self.exists.argmax(axis=1)[:, None])
        pairs = np.arange(self.S)[:, None], actions
        return (transitions / visits[:, :, None])[pairs], (self.sums / visits)[pairs]

    def begin(self, allowed, sampling=False):
        self.allowed, self.sampling = allowed & self.exists, sampling
        self.played, self.earlier = {}, self.visits

    def continues(self, state):
        if self.allowed is None:
            return False
        if state not in self.played:
            return True
        pair = state, self.played[state]
        return self.visits[pair] - self.earlier[pair] < max(1, self.earlier[pair])

    def follow(self, state, action):
        assert self.allowed[state, action]
        assert self.played.setdefault(state, action) == action

    def check(self, state, action, policy):
        """`policy` is what the learner says that it follows."""
        if not self.continues(state) and not self.satisfies(state, policy):
            self.plan(policy)
        assert self.allowed[np.arange(self.S), policy].all()
        self.follow(state, action)

    def satisfies(self, state, policy):
        if self.threshold is None:
            return False
        best = optimal_gain(*self.empirical())
        if best[state] < self.threshold - 1e-9:
            return False
        np.testing.assert_allclose(policy_gain(*self.empirical(), policy), best, atol=1e-7)
        self.begin(np.eye(self.A, dtype=bool)[policy])
        return True


def near_best(scores, tolerance):
    return scores >= scores.max(axis=1, keepdims=True) - tolerance


class UCRL2(Learner):
    VARIANTS = ({}, {"delta": 1.0})

    def plan(self, policy):
        t, visits = 1 + self.visits.sum(), np.maximum(self.visits, 1)
        transitions, means = self.empirical()
        pairs = self.exists.sum()
        bonus = np.sqrt(7 * log(2 * pairs * t / self.delta) / (2 * visits))
        radius = np.sqrt(14 * self.S * log(2 * pairs / self.S * t / self.delta) / visits)
        values = np.zeros(self.S)
        while True:
            scores = np.where(self.exists, np.minimum(1, means + bonus), -np.inf)
            order = np.argsort(values)
            for pair in np.ndindex(scores.shape):
                row = transitions[pair].copy()
                row[order[-1]] = min(1, row[order[-1]] + radius[pair] / 2)
                for worst in order[:-1]:
                    row[worst] = max(0, row[worst] - max(0, row.sum() - 1))
                scores[pair] += row @ values
            changes, values = scores.max(axis=1) - values, scores.max(axis=1)
            if np.ptp(changes) < 1 / sqrt(t):
                return self.begin(near_best(scores, 1e-9))


class SatUCRL(UCRL2):
    VARIANTS = ({},)


class PSRL(Learner):
    def plan(self, policy):
        self.begin(np.eye(self.A, dtype=bool)[policy])

    def draw_model(self, rng):
        transitions = [[rng.dirichlet(1 + row) for row in rows] for rows in self.moves]
        return np.array(transitions), rng.beta(1 + self.sums, 1 + self.visits - self.sums)

    def draw_pooled_model(self, rng):
        """Above 64 states. It takes from the generator what the learner does, in the same order."""
        pool = rng.standard_exponential((self.S, 16)).T
        transitions, rewards = np.zeros_like(self.moves), np.full(self.sums.shape, -np.inf)
        for turn, pair in enumerate(map(tuple, np.argwhere(self.exists))):
            counts, row = self.moves[pair], pool[turn % 16] / pool[turn % 16].sum()
            if counts.any():
                rewards[pair] = rng.beta(1 + self.sums[pair], 1 + counts.sum() - self.sums[pair])
                row = rng.standard_gamma(self.S) * row
                row[counts > 0] += rng.standard_gamma(counts[counts > 0])
            else:
                rewards[pair] = rng.random()
            transitions[pair] = row / row.sum()
        return transitions, rewards


class SatPSRL(PSRL):
    pass


class GOSPRL(Learner):
    VARIANTS = ({"targets": 40}, {"targets": 250, "delta": 1.0})

    def short(self):
        return (self.visits < self.targets) & self.exists

    def update(self, state, action, reward, next_state):
        if self.short()[state, action]:
            self.allowed = None
        super().update(state, action, reward, next_state)

    def check(self, state, action, policy):
        assert policy is None
        assert self.exists[state, action]
        self.sampling = True
        if self.short()[state].any():
            assert self.short()[state, action]
        elif self.short().any():
            if not self.continues(state):
                self.plan_path()
            self.follow(state, action)

    def plan_path(self):
        visits, transitions = np.maximum(self.visits, 1)[:, :, None], self.empirical()[0]
        level = np.log(2 * self.exists.sum() * visits / self.delta) / visits
        radius = 2 * np.sqrt(transitions * (1 - transitions) * level) + 6 * level
        goals, distances = self.short().any(axis=1), np.zeros(self.S)
        while True:
            rows = np.maximum(transitions - radius, 0)
            for near in np.argsort(distances):
                rest = 1 - rows.sum(axis=2)
                most = (transitions + radius)[:, :, near]
                rows[:, :, near] = np.minimum(most, rows[:, :, near] + rest)
            steps = np.where(self.exists, 1 + rows @ distances, np.inf)
            before, distances = distances, np.where(goals, 0, steps.min(axis=1))
            if (distances - before).max() < 1e-7:
                return self.begin(near_best(-steps, 1e-4), sampling=True)


class SatRL(GOSPRL):
    VARIANTS = ({},)

    def __init__(self, states, actions, threshold, allowed=None):
        super().__init__(states, actions, threshold, allowed, targets=states + 1)

    def knows_way_to_goal(self, state):
        steps = np.eye(self.S) + self.moves.any(axis=1)
        return self.short()[np.linalg.matrix_power(steps, self.S)[state] > 0].any()

    def check(self, state, action, policy):
        exploiting = not self.sampling and self.continues(state)
        if not (exploiting or self.sampling):
            self.allowed = None
        if self.short().any() and not (self.continues(state) or self.knows_way_to_goal(state)):
            exploiting = self.satisfies(state, policy)
        while not exploiting and not self.short().any():
            exploiting = self.satisfies(state, policy)
            if not exploiting:
                self.targets, self.allowed = self.targets + 1, None
        if exploiting:
            self.follow(state, action)
        else:
            super().check(state, action, policy)


class SatCycle(Learner):
    VARIANTS = ({}, {"planner": "karp"}, {"planner": "value_iteration"})
    planner, steps_left, due = "howard", 0, frozenset()

    def update(self, state, action, reward, next_state):
        super().update(state, action, reward, next_state)
        self.due -= {(state, action)}
        self.steps_left -= 1

    def distances(self, start):
        """To each state that the known transitions reach."""
        found, known = {start: 0}, self.moves.any(axis=1)
        for distance in range(self.S):
            for state in [state for state in found if found[state] == distance]:
                for target in np.flatnonzero(known[state]):
                    found.setdefault(int(target), distance + 1)
        return found

    def distance_to(self, start, goals):
        return min(
            (d for state, d in self.distances(start).items() if state in goals), default=None
        )

    def heads_for(self, state, action, goals):
        onward = self.distance_to(int(self.moves[state, action].argmax()), goals)
        return onward == self.distance_to(state, goals) - 1

    def check(self, state, action, policy):
        reachable = {(s, a) for s in self.distances(state) for a in np.flatnonzero(self.exists[s])}
        if self.sampling:
            self.due |= {pair for pair in reachable if not self.visits[pair]}
        if self.steps_left <= 0 and not self.due & reachable:
            self.plan(state, reachable, policy)
        assert (policy is None) == self.sampling
        goals = {goal for goal, _ in self.due} if self.sampling else self.cycle
        if state not in goals:
            assert self.heads_for(state, action, goals)
        else:
            assert (state, action) in self.due if self.sampling else action == self.cycle[state]

    def plan(self, state, reachable, policy):
        self.due, self.sampling = {pair for pair in reachable if not self.visits[pair]}, True
        if self.due:
            return
        transitions, means = self.empirical()
        best, slack = optimal_gain(transitions, means)[state], 1e-9
        if self.planner == "value_iteration":
            slack += 0.1 / sqrt(self.visits.sum()) * np.abs(means).max()
        if policy is None:
            assert best < self.threshold + slack
            self.due = reachable
            return
        walk = [state]
        for _ in range(2 * self.S):
            walk.append(int(transitions[walk[-1], policy[walk[-1]]].argmax()))
        self.cycle = {each: policy[each] for each in walk[self.S :]}
        mean = np.mean([means[pair] for pair in self.cycle.items()])
        assert mean >= max(best - slack, self.threshold - 1e-9)
        self.sampling, self.steps_left = False, self.S
