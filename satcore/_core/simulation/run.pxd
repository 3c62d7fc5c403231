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
    cdef Arm latest  # the arm that was played last

    # A ring of the rewards not yet seen. It is empty if none would be seen before the horizon.
    cdef Arm[::1] waiting_arms
    cdef double[::1] waiting_rewards
    cdef Py_ssize_t oldest
    cdef bint is_full
    cdef Arm newest
    cdef int64_t streak  # how many of the newest rewards are of that arm, and of this phase

    cdef int64_t next_stop(self) noexcept nogil
    cdef void record_if_due(self) noexcept nogil
    cdef double regret(self, int measure) noexcept nogil
    cdef bint exchange(self, Arm* arm, double* reward) noexcept nogil


cdef inline void count_pulls(Run run, Arm arm, int64_t pulls) noexcept nogil:
    run.step += pulls
    run.latest = arm
    if unlikely(run.pulls[arm] == 0):
        run.played[run.arms_played] = arm
        run.arms_played += 1
    run.pulls[arm] += pulls


cdef inline bint play(Run run, Arm* arm, double* reward) noexcept nogil:
    """Pull an arm. Returns whether feedback is due, and leaves it in the arguments."""
    reward[0] = draw_reward(run.rewards, run.first_row + arm[0], run.rng)
    count_pulls(run, arm[0], 1)
    return is_due(run, arm, reward)


cdef inline bint is_due(Run run, Arm* arm, double* reward) noexcept nogil:
    """Exchange a new reward for the one whose delay is over, and tell whether there is any."""
    cdef Arm due_arm
    cdef double due_reward
    if unlikely(run.delay != 0):
        due_arm, due_reward = arm[0], reward[0]  # copies, so that the originals stay in registers
        if not run.exchange(&due_arm, &due_reward):
            return False
        arm[0], reward[0] = due_arm, due_reward
    return True


cdef inline bint waits_only_for(Run run, Arm arm) noexcept nogil:
    """Tell whether every reward that is waiting is of that arm, and of this phase."""
    return run.delay == 0 or (run.newest == arm and run.streak >= run.delay)
