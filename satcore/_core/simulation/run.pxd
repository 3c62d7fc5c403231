from libc.stdint cimport int64_t

from satcore._core.rewards cimport Rewards, draw_reward
from satcore._core.stream cimport Stream, bitgen_t
from satcore._core.structures cimport Arm, unlikely


cdef enum:
    MOST_MEASURES = 5  # three regrets, and then any cost and mean reward


cdef class Run:
    # Both the rewards and the gaps have each phase's arms in turn.
    cdef Rewards rewards
    cdef Stream stream
    cdef bitgen_t* rng
    cdef const double[:, ::1] gaps  # by arm and measure
    cdef const int64_t[::1] checkpoints
    cdef int64_t horizon, delay
    cdef readonly int64_t step

    cdef Arm size
    cdef const int64_t[::1] starts  # of the phases
    cdef Py_ssize_t phase
    cdef Arm first_row  # of that phase
    cdef double earlier_regret[MOST_MEASURES]  # of the phases before it
    cdef int64_t[::1] earlier_pulls

    cdef double[:, ::1] recorded  # by measure and checkpoint
    cdef Py_ssize_t checkpoints_passed
    cdef int64_t[::1] pulls  # in this phase
    cdef Arm[::1] played  # the arms with a pull, which are all that a checkpoint need look at
    cdef Py_ssize_t arms_played

    # A ring of the rewards not yet seen. It is empty if none would be seen before the horizon.
    cdef Arm[::1] waiting_arms
    cdef double[::1] waiting_rewards
    cdef Py_ssize_t oldest

    cdef int64_t next_stop(self) noexcept nogil
    cdef void record_if_due(self) noexcept nogil
    cdef double regret(self, int measure) noexcept nogil
    cdef bint exchange(self, Arm* arm, double* reward) noexcept nogil


cdef inline void count_pulls(Run run, Arm arm, int64_t pulls) noexcept nogil:
    run.step += pulls
    if unlikely(run.pulls[arm] == 0):
        run.played[run.arms_played] = arm
        run.arms_played += 1
    run.pulls[arm] += pulls


cdef inline bint play(Run run, Arm* arm, double* reward) noexcept nogil:
    """Pull an arm. Returns whether feedback is due, and leaves it in the arguments."""
    cdef Arm due_arm
    cdef double due_reward
    reward[0] = draw_reward(run.rewards, run.first_row + arm[0], run.rng)
    count_pulls(run, arm[0], 1)
    if unlikely(run.delay != 0):
        due_arm, due_reward = arm[0], reward[0]  # copies, so that the originals stay in registers
        if not run.exchange(&due_arm, &due_reward):
            return False
        arm[0], reward[0] = due_arm, due_reward
    return True
