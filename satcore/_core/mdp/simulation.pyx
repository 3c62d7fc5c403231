"""One run of a learner in an MDP, with the measures of Michel 2024, section 3.1."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t

from satcore._core.mdp.chain cimport Chain
from satcore._core.mdp.learner cimport FOLLOWING, LearnerKernel
from satcore._core.mdp.planner cimport reaches
from satcore._core.mdp.world cimport World, draw_reward, draw_successor
from satcore._core.stream cimport Stream
from satcore._core.values cimport aligned
from satcore._core.workspace cimport NONE, Index, Workspace


cdef enum Measure:
    REGRET
    SATISFICING_REGRET
    UNSATISFYING_STEPS
    WINDOW_SHORTFALL
    MEASURES


cdef enum:
    STEPS_PER_ADVANCE = 1 << 16  # planning, which can take any time, looks for Ctrl-C by itself


@cython.final
cdef class LearnerRun(Workspace):
    """One thread owns a run and everything in it, which is why it can let go of the GIL."""

    cdef World world
    cdef Stream stream
    cdef LearnerKernel kernel
    cdef const int64_t[::1] checkpoints
    cdef int64_t horizon, window
    cdef double threshold, optimal_gain

    cdef readonly int64_t step
    cdef Index state
    cdef double totals[<int>MEASURES]
    cdef double window_rewards
    cdef int64_t window_steps
    cdef double[:, ::1] recorded  # by measure and checkpoint
    cdef Py_ssize_t checkpoints_passed

    # The true gain of the policy last followed.
    cdef Chain chain
    cdef Index* judged
    cdef int64_t episode_judged

    def __cinit__(self, World world not None, Stream stream not None, LearnerKernel kernel not None,
                  *, const int64_t[::1] checkpoints not None, int64_t horizon, int64_t window,
                  double threshold, double optimal_gain, Index start):
        if (kernel.states, kernel.actions) != (world.model.states, world.model.actions):
            raise ValueError("the learner does not fit the model")
        self.world, self.stream, self.kernel = world, stream, kernel
        self.checkpoints, self.horizon, self.window = aligned(checkpoints), horizon, window
        self.threshold, self.optimal_gain, self.state = threshold, optimal_gain, start
        self.recorded = np.zeros((MEASURES, checkpoints.shape[0]))
        self.chain = Chain(kernel.states)
        self.judged = self.indices(kernel.states)
        self.judged[0] = self.episode_judged = NONE

    def outcome(self):
        """Each measure at the checkpoints."""
        return tuple(np.asarray(self.recorded))

    def advance(self):
        cdef int64_t stop = min(self.horizon, self.step + STEPS_PER_ADVANCE)
        cdef Py_ssize_t column
        cdef int measure
        with nogil:
            while self.step < stop:
                self.play()
                column = self.checkpoints_passed
                if column < self.checkpoints.shape[0] and self.checkpoints[column] == self.step:
                    for measure in range(<int>MEASURES):
                        self.recorded[measure, column] = self.totals[measure]
                    self.checkpoints_passed += 1

    cdef inline int play(self) except -1 nogil:
        cdef Index state = self.state, action = self.kernel.choose(state)
        cdef Index pair = state * self.kernel.actions + action
        cdef double mean = self.world.model.rewards[pair]
        cdef double reward = draw_reward(self.world, pair, self.stream.rng)
        self.totals[<int>REGRET] += self.optimal_gain - mean
        if self.kernel.phase[0] != FOLLOWING:
            self.fall_short(mean)
        else:
            if self.kernel.episodes != self.episode_judged:
                self.judge_policy()
            if not reaches(self.chain.gain[state], self.threshold):
                self.fall_short(self.chain.gain[state])
        self.window_rewards += reward
        self.window_steps += 1
        if self.window_steps == self.window:
            self.totals[<int>WINDOW_SHORTFALL] += max(
                0.0, self.threshold - self.window_rewards / self.window
            )
            self.window_rewards = self.window_steps = 0
        self.state = draw_successor(self.world, pair, self.stream.rng)
        self.step += 1
        return self.kernel.record(state, action, reward, self.state)

    cdef inline void fall_short(self, double level) noexcept nogil:
        self.totals[<int>UNSATISFYING_STEPS] += 1
        self.totals[<int>SATISFICING_REGRET] += max(0.0, self.threshold - level)

    cdef int judge_policy(self) except -1 nogil:
        """A state without an action is one that the policy never reaches, so any action will do."""
        cdef Index state, action
        cdef bint changed = False
        for state in range(self.kernel.states):
            action = self.kernel.policy[state]
            if action == NONE:
                action = max(0, self.judged[state])
            changed |= action != self.judged[state]
            self.judged[state] = action
        if changed:
            self.chain.evaluate(self.world.model, self.judged)
        self.episode_judged = self.kernel.episodes
        return 0
