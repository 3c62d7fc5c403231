"""The environment's side of a bandit run: rewards, their delay, and the regret so far."""

import numpy as np

from satcore._core.values cimport aligned


cdef enum:
    MEASURES = 3


cdef class Run:
    """One thread owns a run and everything in it, which is why it can let go of the GIL."""

    def __cinit__(self, Rewards rewards not None, Stream stream not None,
                  const double[:, ::1] gaps not None, const int64_t[::1] checkpoints not None,
                  int64_t horizon, int64_t delay, *_player):
        if gaps.shape[0] != rewards.size or gaps.shape[1] != MEASURES:
            raise ValueError("the gaps do not fit the environment")
        self.rewards = rewards
        self.stream = stream
        self.rng = stream.rng
        self.gaps = aligned(gaps)
        self.checkpoints = aligned(checkpoints)
        self.horizon = horizon
        self.delay = delay
        self.recorded = np.zeros((MEASURES, checkpoints.shape[0]))
        self.pulls = np.zeros(rewards.size, dtype=np.int64)
        self.played = np.empty(rewards.size, dtype=np.int32)
        self.waiting_arms = np.empty(delay if delay < horizon else 0, dtype=np.int32)
        self.waiting_rewards = np.empty(self.waiting_arms.shape[0])

    def outcome(self):
        """Each measure at the checkpoints, then the pulls."""
        return (*np.asarray(self.recorded), np.asarray(self.pulls))

    cdef int64_t next_stop(self) noexcept nogil:
        if self.checkpoints_passed < self.checkpoints.shape[0]:
            return min(self.checkpoints[self.checkpoints_passed], self.horizon)
        return self.horizon

    cdef void record_if_due(self) noexcept nogil:
        cdef Py_ssize_t i, column = self.checkpoints_passed
        cdef int measure
        cdef double regret[MEASURES]
        if column == self.checkpoints.shape[0] or self.checkpoints[column] > self.step:
            return
        regret[:] = [0, 0, 0]
        for i in range(self.arms_played):
            for measure in range(MEASURES):
                regret[measure] += self.pulls[self.played[i]] * self.gaps[self.played[i], measure]
        for measure in range(MEASURES):
            self.recorded[measure, column] = regret[measure]
        self.checkpoints_passed += 1

    cdef bint exchange(self, Arm* arm, double* reward) noexcept nogil:
        cdef Py_ssize_t slot = self.oldest
        if self.delay >= self.horizon:
            return False
        arm[0], self.waiting_arms[slot] = self.waiting_arms[slot], arm[0]
        reward[0], self.waiting_rewards[slot] = self.waiting_rewards[slot], reward[0]
        self.oldest = slot + 1 if slot + 1 < self.delay else 0
        return self.step > self.delay
