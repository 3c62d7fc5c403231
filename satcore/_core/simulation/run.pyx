"""The environment's side of a bandit run: rewards, their delay, and the regret so far."""

import numpy as np

from satcore._core.values cimport aligned


cdef class Run:
    """One thread owns a run and everything in it, which is why it can let go of the GIL."""

    def __cinit__(self, Rewards rewards not None, Stream stream not None,
                  const double[:, ::1] gaps not None, const int64_t[::1] checkpoints not None,
                  int64_t horizon, int64_t delay, const int64_t[::1] starts not None, *_player):
        if gaps.shape[0] != rewards.size or gaps.shape[1] > MOST_MEASURES:
            raise ValueError("the gaps do not fit the environment")
        if not starts.shape[0] or rewards.size % starts.shape[0]:
            raise ValueError("the phases do not fit the environment")
        self.starts, self.size = aligned(starts), <Arm>(rewards.size // starts.shape[0])
        self.rewards = rewards
        self.stream = stream
        self.rng = stream.rng
        self.gaps = aligned(gaps)
        self.checkpoints = aligned(checkpoints)
        self.horizon = horizon
        self.delay = delay
        self.recorded = np.zeros((gaps.shape[1], checkpoints.shape[0]))
        self.pulls, self.earlier_pulls = np.zeros((2, self.size), dtype=np.int64)
        self.played = np.empty(self.size, dtype=np.int32)
        self.waiting_arms = np.empty(delay if delay < horizon else 0, dtype=np.int32)
        self.waiting_rewards = np.empty(self.waiting_arms.shape[0])

    def outcome(self):
        """Each measure at the checkpoints, then the pulls."""
        return (*np.asarray(self.recorded), np.add(self.pulls, self.earlier_pulls))

    cdef int64_t next_stop(self) noexcept nogil:
        """Give the step at which record_if_due must next be called."""
        cdef int64_t stop = self.horizon
        if self.checkpoints_passed < self.checkpoints.shape[0]:
            stop = min(stop, self.checkpoints[self.checkpoints_passed])
        if self.phase + 1 < self.starts.shape[0]:
            stop = min(stop, self.starts[self.phase + 1])
        return stop

    cdef void record_if_due(self) noexcept nogil:
        """Record a checkpoint, and enter the next phase, if this is the step for either."""
        cdef Py_ssize_t i, column = self.checkpoints_passed
        cdef int measure
        if column < self.checkpoints.shape[0] and self.checkpoints[column] <= self.step:
            for measure in range(self.gaps.shape[1]):
                self.recorded[measure, column] = self.regret(measure)
            self.checkpoints_passed += 1
        if self.phase + 1 < self.starts.shape[0] and self.starts[self.phase + 1] <= self.step:
            for measure in range(self.gaps.shape[1]):
                self.earlier_regret[measure] = self.regret(measure)
            for i in range(self.arms_played):
                self.earlier_pulls[self.played[i]] += self.pulls[self.played[i]]
                self.pulls[self.played[i]] = 0
            self.arms_played, self.streak, self.phase = 0, 0, self.phase + 1
            self.first_row += self.size

    cdef double regret(self, int measure) noexcept nogil:
        cdef double regret = self.earlier_regret[measure]
        cdef Arm arm
        cdef Py_ssize_t i
        for i in range(self.arms_played):
            arm = self.played[i]
            regret += self.pulls[arm] * self.gaps[self.first_row + arm, measure]
        return regret

    cdef bint exchange(self, Arm* arm, double* reward) noexcept nogil:
        cdef Py_ssize_t slot = self.oldest
        if self.delay >= self.horizon:
            return False
        cdef bint was_full = self.is_full
        self.streak, self.newest = self.streak + 1 if arm[0] == self.newest else 1, arm[0]
        arm[0], self.waiting_arms[slot] = self.waiting_arms[slot], arm[0]
        reward[0], self.waiting_rewards[slot] = self.waiting_rewards[slot], reward[0]
        self.oldest = slot + 1 if slot + 1 < self.delay else 0
        self.is_full |= self.oldest == 0
        return was_full
