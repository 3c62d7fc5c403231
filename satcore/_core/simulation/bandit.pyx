"""One run of a policy in a bandit environment."""

from satcore._core.values import unknown_choice

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from satcore._core.rules.screening cimport ScreeningKernel
from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.selection.kernel cimport Kernel, any_update_index, record
from satcore._core.simulation.alarms cimport Hazard
from satcore._core.simulation.feeding cimport Leap
from satcore._core.simulation.leads cimport Pace, leap_on_leader
from satcore._core.simulation.leaps cimport leap_if_settled
from satcore._core.simulation.profile cimport Profile
from satcore._core.simulation.run cimport Run, count_pulls, play
from satcore._core.simulation.thinning cimport Thinning
from satcore._core.stream cimport Stream
from satcore._core.structures cimport NO_ARM, Arm


cdef enum:  # in steps, between tries to leap
    SHORTEST_PAUSE = 16
    LONGEST_PAUSE = 2048
    PAUSE_FOR_A_SCAN = 64  # more for each arm and each value of a reward, as a try may scan those


cdef enum:
    COST = 3  # the measure that follows the regrets, if there are costs


@cython.final
cdef class KernelRun(Run):
    cdef Kernel kernel
    cdef Leap leap  # the one that lasts until `next_try`, if it has any steps
    cdef Profile profile  # of the arm that was last leapt on
    cdef Pace pace
    cdef Thinning thinning  # None unless the rule draws from posteriors
    cdef Hazard hazard  # of a false alarm, if the rule detects changes
    cdef int64_t next_try, pause
    cdef public double stretch  # on each leap's length: 1, but a test may ask for none or too much
    cdef readonly int64_t leapt  # the steps in all the leaps begun, which tests look at

    def __cinit__(self, rewards, stream, gaps, checkpoints, horizon, delay, starts,
                  Kernel kernel not None, statistics, Stream kernel_stream not None):
        kernel.start(self.size, kernel_stream)
        kernel.restore(statistics)
        self.kernel, self.stretch, self.profile.row = kernel, 1, NO_ARM
        self.thinning = Thinning(kernel) if isinstance(kernel, ScreeningKernel) else None

    def advance(self):
        """Play for some tens of milliseconds at most."""
        cdef Kernel kernel = self.kernel
        cdef int64_t start, stop
        with nogil:
            kernel.query.effort = 0
            while self.step < self.horizon and kernel.query.effort < EFFORT_BUDGET:
                if self.step == self.next_try:
                    self.try_to_leap()
                start, stop = self.step, min(self.next_stop(), self.next_try)
                if self.leap.steps:
                    count_pulls(self, self.leap.arm, stop - start)
                    kernel.query.effort += CHOICE_EFFORT
                    if self.thinning is not None and self.thinning.leader != NO_ARM:
                        self.thin_until(self.next_stop())
                elif kernel.takes_ungraded and has_costs(self):
                    self.play_with_bills(stop)
                    kernel.query.effort += CHOICE_EFFORT * (self.step - start)
                else:
                    kernel.simulate(self, min(stop, start + EFFORT_BUDGET // CHOICE_EFFORT))
                    kernel.query.effort += CHOICE_EFFORT * (self.step - start)
                if self.step == self.next_stop():
                    kernel.query.effort += self.arms_played
                    self.record_if_due()

    cdef void thin_until(self, int64_t stop) noexcept nogil:
        """Go on as `advance` would, but without its checks, since most of these leaps are short."""
        while self.step < stop and self.kernel.query.effort < EFFORT_BUDGET:
            self.take(self.thinning.leap(self, self.stretch))
            if not self.leap.steps:
                break
            count_pulls(self, self.leap.arm, min(stop - self.step, self.leap.steps))
            self.kernel.query.effort += CHOICE_EFFORT

    cdef int play_with_bills(self, int64_t stop) except -1 nogil:
        """Play a rule that weighs costs, and record with each reward what its arm costs now."""
        cdef double reward
        cdef Arm arm
        stop = min(stop, self.step + EFFORT_BUDGET // CHOICE_EFFORT)
        while self.step < stop and self.kernel.query.effort < EFFORT_BUDGET:
            if self.kernel.needs_prepare:
                self.kernel.prepare()
            arm = self.kernel.choose()
            if play(self, &arm, &reward):
                record(self.kernel, arm, reward, any_update_index)
                self.kernel.record_metric(arm, self.kernel.metrics.metrics - 1, cost_of(self, arm))
        return 0

    cdef int try_to_leap(self) except -1 nogil:
        """Take the first kind of leap that applies. None depends on the checkpoints or horizon."""
        cdef double guess = 4.0 * self.leap.steps if self.leap.steps else INFINITY
        cdef Leap leap = Leap(0, 0)
        if not self.stretch:
            self.next_try = self.horizon
            return 0
        if self.thinning is None or self.thinning.leader == NO_ARM:
            if self.kernel.needs_prepare:
                self.kernel.prepare()
            leap = leap_if_settled(
                self.kernel, self, &self.profile, &self.hazard, guess, self.stretch
            )
            if not leap.steps:
                leap = leap_on_leader(self.kernel, self, &self.profile, &self.pace, self.stretch)
            self.kernel.query.effort += 8 * CHOICE_EFFORT + self.rewards.values
        if not leap.steps and self.thinning is not None:
            leap = self.thinning.leap(self, self.stretch)
        self.take(leap)
        return 0

    cdef inline void take(self, Leap leap) noexcept nogil:
        """Begin a leap, or else a pause. That doubles, so a rule that cannot leap loses little."""
        cdef int64_t longest = LONGEST_PAUSE + PAUSE_FOR_A_SCAN * (self.rewards.values + self.size)
        self.leap, self.leapt = leap, self.leapt + leap.steps
        self.pause = 0 if leap.steps else min(2 * self.pause + SHORTEST_PAUSE, longest)
        self.next_try = self.step + (leap.steps or self.pause + min(self.delay, self.horizon))


@cython.final
cdef class PythonRun(Run):
    """A run of any object with select and update, whose arms are `labels`.

    If there are costs, `bill` is called with an arm and its cost after each update, or is None.
    """

    cdef object select, update, bill
    cdef tuple labels
    cdef dict positions

    def __cinit__(self, rewards, stream, gaps, checkpoints, horizon, delay, starts,
                  player, tuple labels not None, bill):
        if len(labels) != self.size:
            raise ValueError(
                f"the policy has {len(labels)} arms, but the environment has {self.size}"
            )
        self.select = player.select
        self.update = player.update
        self.bill = bill if has_costs(self) else None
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
            raise unknown_choice(label, self.labels) from None
        if play(self, &arm, &reward):
            self.update(self.labels[arm], reward)
            if self.bill is not None:
                self.bill(self.labels[arm], cost_of(self, arm))
        self.record_if_due()


cdef inline bint has_costs(Run run) noexcept nogil:
    return run.gaps.shape[1] > <int>COST


cdef inline double cost_of(Run run, Arm arm) noexcept nogil:
    return run.gaps[run.first_row + arm, <int>COST]
