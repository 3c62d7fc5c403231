"""One run of a policy in a bandit environment."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t

from satcore._core.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.kernel cimport Kernel, record
from satcore._core.rewards cimport Rewards, draw_reward
from satcore._core.stream cimport Stream, bitgen_t
from satcore._core.structures cimport Arm, likely, unlikely


cdef enum:
    MEASURES = 3


cdef class Run:
    """The environment's side of a run: rewards, their delay, and the regret so far.

    One thread owns a run and everything in it, which is why it can let go of the GIL.
    """

    cdef Rewards rewards
    cdef Stream stream
    cdef bitgen_t* rng
    cdef const double[:, ::1] gaps  # by arm and measure
    cdef const int64_t[::1] checkpoints
    cdef int64_t horizon, delay
    cdef readonly int64_t step

    cdef double[:, ::1] recorded  # by measure and checkpoint
    cdef Py_ssize_t checkpoints_passed
    cdef int64_t[::1] pulls
    cdef Arm[::1] played  # the arms with a pull, which are all that a checkpoint need look at
    cdef Py_ssize_t arms_played

    # A ring of the rewards not yet seen. It is empty if none would be seen before the horizon.
    cdef Arm[::1] waiting_arms
    cdef double[::1] waiting_rewards
    cdef Py_ssize_t oldest

    def __cinit__(self, Rewards rewards not None, Stream stream not None,
                  const double[:, ::1] gaps not None, const int64_t[::1] checkpoints not None,
                  int64_t horizon, int64_t delay, *_player):
        if gaps.shape[0] != rewards.size or gaps.shape[1] != MEASURES:
            raise ValueError("the gaps do not fit the environment")
        self.rewards = rewards
        self.stream = stream
        self.rng = stream.rng
        self.gaps = gaps
        self.checkpoints = checkpoints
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

    @cython.final
    cdef inline int64_t next_stop(self) noexcept nogil:
        if self.checkpoints_passed < self.checkpoints.shape[0]:
            return min(self.checkpoints[self.checkpoints_passed], self.horizon)
        return self.horizon

    @cython.final
    cdef inline bint play(self, Arm* arm, double* reward) noexcept nogil:
        """Pull an arm. Returns whether feedback is due, and leaves it in the arguments."""
        reward[0] = draw_reward(self.rewards, arm[0], self.rng)
        self.step += 1
        if unlikely(self.pulls[arm[0]] == 0):
            self.played[self.arms_played] = arm[0]
            self.arms_played += 1
        self.pulls[arm[0]] += 1
        if unlikely(self.delay != 0):
            return self.exchange(arm, reward)
        return True

    @cython.final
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

    @cython.final
    cdef inline bint exchange(self, Arm* arm, double* reward) noexcept nogil:
        cdef Py_ssize_t slot = self.oldest
        if self.delay >= self.horizon:
            return False
        arm[0], self.waiting_arms[slot] = self.waiting_arms[slot], arm[0]
        reward[0], self.waiting_rewards[slot] = self.waiting_rewards[slot], reward[0]
        self.oldest = slot + 1 if slot + 1 < self.delay else 0
        return self.step > self.delay


@cython.final
cdef class KernelRun(Run):
    cdef Kernel kernel

    def __cinit__(self, rewards, stream, gaps, checkpoints, horizon, delay,
                  Kernel kernel not None, statistics, Stream kernel_stream not None):
        kernel.start(self.rewards.size, kernel_stream)
        kernel.restore(statistics)
        self.kernel = kernel

    def advance(self):
        """Play for some tens of milliseconds at most."""
        cdef Kernel kernel = self.kernel
        cdef double reward
        cdef int64_t start, stop
        cdef Arm arm
        with nogil:
            kernel.query.effort = 0
            while self.step < self.horizon and kernel.query.effort < EFFORT_BUDGET:
                start = self.step
                stop = min(self.next_stop(), start + EFFORT_BUDGET // CHOICE_EFFORT)
                while self.step < stop and kernel.query.effort < EFFORT_BUDGET:
                    if unlikely(kernel.unready):
                        kernel.prepare()
                    arm = kernel.choose()
                    if likely(self.play(&arm, &reward)):
                        record(kernel, arm, reward)
                kernel.query.effort += CHOICE_EFFORT * (self.step - start) + self.arms_played
                self.record_if_due()


@cython.final
cdef class PythonRun(Run):
    """A run of any object with select and update, whose arms are `labels`."""

    cdef object select, update
    cdef tuple labels
    cdef dict positions

    def __cinit__(self, rewards, stream, gaps, checkpoints, horizon, delay,
                  player, tuple labels not None):
        if len(labels) != self.rewards.size:
            raise ValueError(
                f"the policy has {len(labels)} arms, but the environment has {self.rewards.size}"
            )
        self.select = player.select
        self.update = player.update
        self.labels = labels
        self.positions = {label: position for position, label in enumerate(labels)}

    def advance(self):
        """Play one step, since nothing bounds how long a step takes."""
        cdef double reward
        cdef Arm arm
        label = self.select()
        try:
            arm = self.positions[label]
        except (KeyError, TypeError):
            raise KeyError(
                f"select() gave the unknown arm {label!r}; "
                f"the arms are {self.labels[0]!r} to {self.labels[len(self.labels) - 1]!r}"
            ) from None
        if self.play(&arm, &reward):
            self.update(self.labels[arm], reward)
        self.record_if_due()
