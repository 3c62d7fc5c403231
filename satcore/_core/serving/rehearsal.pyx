"""One run of a fleet of Recommenders, on a virtual clock.

The decisions are drawn, queued and synced by the code that serves them. Only the tickets and the
`Decision` objects are left out: a click goes to its worker as the id that its ticket would hold.
"""

import numpy as np

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.math cimport NAN, isnan
from libc.stdint cimport int64_t, uint64_t

from satcore._core.contextual.simulation cimport COST, Feedback, RowRun
from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.serving.core cimport Pick, CatalogueCore
from satcore._core.serving.queue cimport QueuedReward
from satcore._core.serving.tickets cimport DecisionId
from satcore._core.simulation.run cimport Run, play
from satcore._core.stream cimport bitgen_t, draw_below, random_standard_exponential
from satcore._core.structures cimport Arm
from satcore._core.values cimport aligned

cdef double LATEST = 4e15  # microseconds: far beyond any run, and exact in a double


@cython.final
cdef class VirtualClock:
    cdef int64_t now  # in microseconds

    def read(self):
        return self.now / 1e6


@cython.final
cdef class Fleet:
    """The workers of one run, and the clicks on their way to them. Lengths of time are in seconds.

    `syncs` has the sync of each core. `places` has the environment's position of each arm, in the
    order in which the cores keep them. `click_delays` is a sample of them or, if `is_mean`, the
    mean of an exponential one. `cost_event` stands for a cost, or is 0 if the rule weighs none.
    """

    cdef tuple cores, syncs
    cdef list clicks  # for each worker, the QueuedRewards that are on their way to it
    cdef const Py_ssize_t[::1] places
    cdef VirtualClock clock
    cdef const double[::1] click_delays
    cdef bint is_mean
    cdef uint64_t cost_event
    cdef double spacing, sync_spacing  # of the decisions, and of the whole fleet's syncs
    cdef int64_t syncs_made
    cdef double quiet_after  # the time from which a sync would change nothing, until a decision

    # These describe the latest decision.
    cdef Py_ssize_t decider
    cdef DecisionId decided
    cdef int64_t effort

    def __cinit__(self, tuple cores not None, tuple syncs not None, places,
                  VirtualClock clock not None, double per_second,
                  const double[::1] click_delays not None, bint is_mean, double sync_every,
                  uint64_t cost_event):
        if not 0 < len(cores) == len(syncs) or not click_delays.shape[0]:
            raise ValueError("a rehearsal needs workers and delays of its own")
        self.places = np.array(places, np.intp)
        cdef Py_ssize_t size = self.places.shape[0]
        sizes = {len((<CatalogueCore?>core).new_segment("").arms.labels()) for core in cores}
        if sizes != {size} or not np.array_equal(np.sort(self.places), range(size)):
            raise ValueError("the workers do not fit the environment")
        self.cores, self.syncs, self.clock, self.cost_event = cores, syncs, clock, cost_event
        self.clicks = [bytearray() for _ in cores]
        self.click_delays, self.is_mean = aligned(click_delays), is_mean
        self.spacing, self.sync_spacing = 1e6 / per_second, 1e6 * sync_every / len(cores)

    cdef int require_fit(self, Py_ssize_t arms, int64_t horizon, int64_t delay) except -1:
        if delay:
            raise ValueError("a rehearsal needs workers and delays of its own")
        if arms != self.places.shape[0]:
            raise ValueError("the workers do not fit the environment")
        if not (0 < self.spacing * horizon < LATEST and self.sync_spacing > 0):
            raise ValueError("the traffic is out of range")
        return 0

    cdef inline double next_sync(self) noexcept:
        return (self.syncs_made + 1) * self.sync_spacing

    cdef inline bint is_sync_due(self, int64_t step) noexcept:
        return self.next_sync() <= step * self.spacing

    cdef Arm decide(self, int64_t step, object context, bitgen_t* rng) except -1:
        """Have a random worker serve that step's request, and give the environment's arm."""
        cdef Py_ssize_t workers = len(self.cores)
        cdef Pick pick
        self.decider = draw_below(rng, workers)
        cdef CatalogueCore core = <CatalogueCore>self.cores[self.decider]
        self.clock.now = <int64_t>(step * self.spacing)
        self.quiet_after = self.clock.now + core.window + 3 * workers * self.sync_spacing
        self.effort = core.decide_at("", self.clock.now, context, &pick)
        if pick.arm >= self.places.shape[0]:
            raise ValueError("the workers do not fit the environment")
        self.decided = pick.decision.id
        return <Arm>self.places[pick.arm]

    cdef int answer(self, double reward, double cost, bitgen_t* rng) except -1:
        """Send the latest decision's click on its way, and tell its worker any cost but NaN."""
        cdef CatalogueCore core = <CatalogueCore>self.cores[self.decider]
        cdef double delay
        if self.cost_event and not isnan(cost):
            self.send(self.decider, 0, cost, self.cost_event)
        if reward == 0 and not core.ignores_missing:
            return 0
        if self.is_mean:
            delay = 1e6 * self.click_delays[0] * random_standard_exponential(rng)
        else:
            delay = 1e6 * self.click_delays[draw_below(rng, self.click_delays.shape[0])]
        if 0 <= delay < core.window:  # a later click would only be answered "expired"
            self.send(draw_below(rng, len(self.cores)), <int64_t>delay, reward, 0)
        return 0

    cdef int send(self, Py_ssize_t worker, int64_t delay, double value, uint64_t event) except -1:
        cdef QueuedReward click
        click.loaded = 0
        click.id, click.received = self.decided, self.clock.now + delay
        click.value, click.event = value, event
        (<bytearray>self.clicks[worker]).extend((<char*>&click)[:sizeof(QueuedReward)])
        return 0

    cdef int sync(self, int64_t step) except -1:
        """Give the next worker the clicks that have reached it, and have it sync."""
        cdef double due = self.next_sync()
        cdef Py_ssize_t i, kept = 0, workers = len(self.cores), worker = self.syncs_made % workers
        cdef double idle_rounds = (step * self.spacing - due) / (self.sync_spacing * workers)
        if due > self.quiet_after and idle_rounds >= 2:
            self.syncs_made += <int64_t>min(idle_rounds - 1, 1e12) * workers
            return 0
        cdef CatalogueCore core = <CatalogueCore>self.cores[worker]
        cdef bytearray waiting = self.clicks[worker]
        cdef QueuedReward* clicks = <QueuedReward*>PyByteArray_AS_STRING(waiting)
        self.clock.now, self.syncs_made = <int64_t>due, self.syncs_made + 1
        for i in range(len(waiting) // <Py_ssize_t>sizeof(QueuedReward)):
            if clicks[i].received <= self.clock.now:
                core.queue_reward(&clicks[i], False)
            else:
                clicks[kept] = clicks[i]
                kept += 1
        PyByteArray_Resize(waiting, kept * sizeof(QueuedReward))
        self.syncs[worker]()
        return 0


@cython.final
cdef class RehearsalRun(Run):
    """A fleet's run in a plain environment."""

    cdef Fleet fleet

    def __cinit__(self, rewards, stream, gaps, checkpoints, horizon, delay, starts,
                  Fleet fleet not None):
        fleet.require_fit(self.size, self.horizon, self.delay)
        self.fleet = fleet

    def advance(self):
        """Make one sync, or decide until the next, for some tens of milliseconds at most."""
        cdef Fleet fleet = self.fleet
        cdef int64_t effort = 0, stop = self.next_stop()
        cdef double reward, cost = NAN
        cdef Arm arm
        if fleet.is_sync_due(self.step):
            fleet.sync(self.step)
            return
        while self.step < stop and not fleet.is_sync_due(self.step) and effort < EFFORT_BUDGET:
            arm = fleet.decide(self.step, None, self.rng)
            effort += 4 * CHOICE_EFFORT + fleet.effort
            play(self, &arm, &reward)
            if self.gaps.shape[1] > <int>COST:
                cost = self.gaps[self.first_row + arm, <int>COST]
            fleet.answer(reward, cost, self.rng)
        self.record_if_due()


@cython.final
cdef class RowRehearsalRun(RowRun):
    """A fleet's run in a contextual environment.

    `context_of(row)` gives a request's context as a caller would. It is None for a plain policy.
    """

    cdef Fleet fleet
    cdef object context_of

    def __cinit__(self, table, levels, checkpoints, horizon, delay, stream, Fleet fleet not None,
                  context_of):
        fleet.require_fit(self.means.shape[1], self.horizon, self.delay)
        self.fleet, self.context_of = fleet, context_of

    def advance(self):
        """Make one sync or one decision, since a large model's decision can take long."""
        cdef Fleet fleet = self.fleet
        cdef Feedback feedback
        if fleet.is_sync_due(self.step):
            fleet.sync(self.step)
            return
        feedback.row = self.next_row()
        context = None if self.context_of is None else self.context_of(feedback.row)
        feedback.arm = fleet.decide(self.step, context, self.stream.rng)
        self.play(&feedback)
        cdef double cost = NAN if self.costs is None else self.costs[feedback.row, feedback.arm]
        fleet.answer(feedback.reward, cost, self.stream.rng)
