"""Draws the arms of a Recommender of the cheapest traffic, with a context or without.

A router's shares have a closed form, and already hold back an arm with many open decisions. So of
the steps in live_rule.pyx only `explore` and `trial` come before them.
"""

from satcore._core.serving.decision import decision_type

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from satcore._core.models.metric_sums cimport sums_of
from satcore._core.routing.pricing cimport plan
from satcore._core.routing.router cimport Router
from satcore._core.selection.choice cimport EFFORT_BUDGET
from satcore._core.selection.eligibility cimport (
    Eligibility,
    close_eligibility,
    drop_arm,
    open_eligibility,
)
from satcore._core.selection.exploring cimport mixed
from satcore._core.serving.arms cimport ArmIndex, ServedSegment
from satcore._core.serving.core cimport CatalogueCore, Demand, Pick, name_pick, racer
from satcore._core.serving.model_core cimport ModelCore
from satcore._core.serving.shares cimport wins_race
from satcore._core.stream cimport draw_uniform
from satcore._core.structures cimport Arm


def planned(Router router not None, const double[::1] open_decisions not None):
    """Have a router plan, given each arm's open decisions. No other thread may use it yet."""
    cdef Arm arm
    if not 0 < open_decisions.shape[0] == router.sums.size <= router.capacity:
        raise ValueError("the open decisions do not fit the router")
    for arm in range(router.sums.size):
        router.pending[arm] = max(open_decisions[arm], 0.0)
    with nogil:
        plan(router)
    return router


def mix_of(Router router not None):
    """List each arm's share of the next requests, for a router that has planned."""
    return [share for share in router.mix[:router.size]]


@cython.final
cdef class RoutedSegment(ServedSegment):
    """Its router has planned, and never learns, so one worker's segments may share it."""

    cdef Router router
    cdef double trial

    def __cinit__(self, uint64_t key, Router router not None, ArmIndex arms not None, double trial):
        if router.size != arms.size:
            raise ValueError("the router has not planned for the catalogue")
        self.key, self.router, self.arms, self.trial = key, router, arms, trial

    cdef const double* shares_of(self, const double* tables, const Eligibility* eligible) noexcept:
        cdef Router router = self.router
        cdef double* shares = router.scratch + router.size
        cdef Arm i, untried = 0
        router.share(tables, eligible.listed, eligible.size, shares)
        for i in range(eligible.size if self.trial else 0):
            untried += is_untried(router, eligible.listed[i])
        for i in range(eligible.size):
            shares[i] = mixed(
                shares[i], router.explore, self.trial if untried else 0, eligible.size, untried,
                untried and is_untried(router, eligible.listed[i]),
            )
        return shares


cdef inline bint is_untried(Router router, Arm arm) noexcept:
    return sums_of(router.sums, arm, 0).tally.count < 1


cdef Arm place_at(const double* shares, Arm size, double luck) noexcept:
    cdef Arm i, place = 0
    for i in range(size):
        if shares[i] > 0:
            place, luck = i, luck - shares[i]
            if luck < 0:
                break
    return place


@cython.final
cdef class RoutingCore(ModelCore):
    """For a policy without a context, its encoder has no features."""

    cdef bint has_context

    def __cinit__(self, settings, *_others):
        self.has_context = settings.kind == "contextual"
        self.decision_type = decision_type(self.has_context, self.ignores_missing)

    cdef object read_context(self, double* encoded, object context, object pairs, object among):
        if self.has_context:
            return ModelCore.read_context(self, encoded, context, pairs, among)
        return CatalogueCore.read_context(self, encoded, context, pairs, among)

    cdef int add_context(self, object decision, const Pick* pick, object context) except -1:
        return ModelCore.add_context(self, decision, pick, context) if self.has_context else 0

    cdef Py_ssize_t draw_picks(self, ServedSegment served, Demand* demand, Pick* picks, list among,
                               list exclude, object context) except -1:
        cdef RoutedSegment segment = <RoutedSegment?>served
        cdef Py_ssize_t made = 0, width = segment.router.sums.width
        cdef Eligibility eligible
        cdef const double* shares
        cdef double best
        cdef Pick* pick
        cdef Arm i, place = 0
        if width != self.encoder.width or (width > 1 and not self.has_context) or self.pair_width:
            raise ValueError("the router does not fit the features")
        if self.has_context and demand.context == NULL:
            raise ValueError("the policy is contextual, so a request needs its context")
        open_eligibility(
            &eligible, segment.arms.catalogue, among, exclude, demand.wanted, False, True
        )
        cdef const double* tables = segment.router.tables_for(demand.context)
        demand.eligible, demand.effort = eligible.size, 0
        try:
            while made < min(demand.wanted, demand.eligible) and demand.effort <= EFFORT_BUDGET:
                shares, best = segment.shares_of(tables, &eligible), INFINITY
                if demand.user == NULL:
                    place = place_at(shares, eligible.size, draw_uniform(self.stream.rng))
                else:
                    place = 0
                    for i in range(eligible.size):
                        if wins_race(racer(demand, made), segment.arms.keys[eligible.listed[i]],
                                     shares[i], &best):
                            place = i
                pick = &picks[made]
                pick.arm, pick.propensity = eligible.listed[place], min(shares[place], 1.0)
                name_pick(pick, demand, segment, made)
                if self.has_context:
                    self.work.add_with_input(&pick.decision, demand.context, width)
                else:
                    self.work.add_decision(&pick.decision)
                made, demand.effort = made + 1, demand.effort + 4 * eligible.size
                if made < demand.wanted:
                    drop_arm(&eligible, pick.arm)
        finally:
            close_eligibility(&eligible)
        return made
