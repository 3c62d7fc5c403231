"""One run of a fleet of Recommenders, on a virtual clock.

The decisions are drawn, queued and synced by the code that serves them. Only the tickets and the
`Decision` objects are left out: a click goes to its worker as the id that its ticket would hold.
"""

import numpy as np

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport int64_t

from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.serving.core cimport Pick, CatalogueCore
from satcore._core.serving.queue cimport QueuedReward
from satcore._core.simulation.run cimport Run, play
from satcore._core.stream cimport draw_below, random_standard_exponential
from satcore._core.structures cimport Arm
from satcore._core.values cimport aligned

cdef double LATEST = 4e15  # microseconds: far beyond any run, and exact in a double


@cython.final
cdef class VirtualClock:
    cdef int64_t now  # in microseconds

    def read(self):
        return self.now / 1e6


@cython.final
cdef class RehearsalRun(Run):
    """`syncs` has the sync of each core. Lengths of time are in seconds.

    `places` has the environment's position of each arm, in the order in which the cores keep them.
    `click_delays` is a sample of them or, if `is_mean`, the mean of an exponential one.
    """

    cdef tuple cores, syncs
    cdef list clicks  # for each worker, the QueuedRewards that are on their way to it
    cdef const Py_ssize_t[::1] places
    cdef VirtualClock clock
    cdef const double[::1] click_delays
    cdef bint is_mean
    cdef double spacing, sync_spacing  # of the decisions, and of the whole fleet's syncs
    cdef int64_t syncs_made
    cdef double quiet_after  # the time from which a sync would change nothing, until a decision

    def __cinit__(self, rewards, stream, gaps, checkpoints, horizon, delay, starts,
                  tuple cores not None, tuple syncs not None, places,
                  VirtualClock clock not None, double per_second,
                  const double[::1] click_delays not None, bint is_mean, double sync_every):
        if delay or not 0 < len(cores) == len(syncs) or not click_delays.shape[0]:
            raise ValueError("a rehearsal needs workers and delays of its own")
        self.places = np.array(places, np.intp)
        sizes = {len((<CatalogueCore?>core).new_segment("").arms.labels()) for core in cores}
        if sizes != {self.size} or not np.array_equal(np.sort(self.places), range(self.size)):
            raise ValueError("the workers do not fit the environment")
        self.cores, self.syncs, self.clock = cores, syncs, clock
        self.clicks = [bytearray() for _ in cores]
        self.click_delays, self.is_mean = aligned(click_delays), is_mean
        self.spacing, self.sync_spacing = 1e6 / per_second, 1e6 * sync_every / len(cores)
        if not (0 < self.spacing * self.horizon < LATEST and self.sync_spacing > 0):
            raise ValueError("the traffic is out of range")

    def advance(self):
        """Make one sync, or decide until the next, for some tens of milliseconds at most."""
        cdef double due = (self.syncs_made + 1) * self.sync_spacing
        cdef int64_t effort = 0, stop = self.next_stop()
        if due <= self.step * self.spacing:
            self.sync(due)
            return
        while self.step < stop and self.step * self.spacing < due and effort < EFFORT_BUDGET:
            effort += 4 * CHOICE_EFFORT + self.decide()
        self.record_if_due()

    cdef int64_t decide(self) except -1:
        """Serve one request, send its click on its way, and return the effort."""
        cdef Py_ssize_t workers = len(self.cores)
        cdef CatalogueCore core = <CatalogueCore>self.cores[draw_below(self.rng, workers)]
        cdef Pick pick
        cdef QueuedReward click
        cdef double delay, value
        self.clock.now = <int64_t>(self.step * self.spacing)
        self.quiet_after = self.clock.now + core.window + 3 * workers * self.sync_spacing
        cdef int64_t effort = core.decide_at("", self.clock.now, &pick)
        if pick.arm >= self.size:
            raise ValueError("the workers do not fit the environment")
        cdef Arm arm = <Arm>self.places[pick.arm]
        play(self, &arm, &value)
        if value == 0 and not core.ignores_missing:
            return effort
        if self.is_mean:
            delay = 1e6 * self.click_delays[0] * random_standard_exponential(self.rng)
        else:
            delay = 1e6 * self.click_delays[draw_below(self.rng, self.click_delays.shape[0])]
        if 0 <= delay < core.window:  # a later click would only be answered "expired"
            click.id, click.received = pick.decision.id, self.clock.now + <int64_t>delay
            click.value, click.event = value, 0
            clicks = self.clicks[draw_below(self.rng, workers)]
            (<bytearray>clicks).extend((<char*>&click)[:sizeof(QueuedReward)])
        return effort

    cdef int sync(self, double due) except -1:
        """Give the next worker the clicks that have reached it, and have it sync."""
        cdef Py_ssize_t i, kept = 0, workers = len(self.cores), worker = self.syncs_made % workers
        cdef double idle_rounds = (self.step * self.spacing - due) / (self.sync_spacing * workers)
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
