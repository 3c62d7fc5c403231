"""One segment's choices between two syncs, during which its statistics stand still.

A decision is a uniform arm (`explore`), a uniform untried arm (`trial`), or the rule's pick among
the arms that are not capped. If the rule has none, it is a Thompson draw or a uniform arm.
"""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.string cimport memmove

from satcore._core.selection.scope cimport find_distinct, subtract
from satcore._core.stream cimport Stream, draw_below, draw_uniform
from satcore._core.structures cimport NO_ARM
from satcore._core.values cimport allocate_arms


cdef int require_type(Catalogue catalogue, list exclude) except -1:
    """Else an id from a query string would pass for an unknown arm, and exclude nothing."""
    cdef type expected = type(catalogue.keys[0])
    for key in exclude:
        if type(key) is not expected:
            raise TypeError(f"the arms are of type {expected.__name__}, but exclude has {key!r}")
    return 0


@cython.final
cdef class Segment(Workspace):
    def __cinit__(self, uint64_t key, uint32_t revision, basis, Catalogue catalogue not None,
                  const uint64_t[::1] arm_keys not None, Kernel kernel not None, statistics,
                  double[::1] room not None, double explore, double trial, Stream stream not None):
        cdef Py_ssize_t size = len(catalogue.labels)
        cdef Arm arm
        if not arm_keys.shape[0] == room.shape[0] == size:
            raise ValueError("the arrays do not fit the catalogue")
        self.key, self.revision, self.basis = key, revision, basis
        self.catalogue, self.arm_keys, self.kernel = catalogue, arm_keys, kernel
        self.room, self.explore, self.trial = room, explore, trial
        self.chances, self.untried = self.numbers(size), self.indices(size)
        self.is_barred = <char*>self.take(size, 1)
        self.contest = kernel.contest(statistics.tallies, 1, True)
        self.odds, self.restricted_odds = Odds(), Odds()
        kernel.start(size, stream)
        kernel.restore(statistics)
        with nogil:  # no other thread can reach it yet
            kernel.go_live()
            kernel.prepare()
            for arm in range(kernel.size):
                if room[arm] < 1:
                    kernel.set_excluded(arm, True)
                self.untried[self.untried_size] = arm
                self.untried_size += kernel.tallies[arm].count < 1
            if self.contest is not None:
                self.odds.reserve(kernel.size)
                for arm in range(kernel.size):
                    self.odds.arms[arm] = arm
                self.odds.weigh(self.contest, kernel.size)

    cdef void charge(self, Arm arm) noexcept nogil:
        self.room[arm] -= 1
        if self.room[arm] < 1 and not self.kernel.query.excluded[arm]:
            self.kernel.set_excluded(arm, True)

    cdef void charge_key(self, uint64_t key) noexcept nogil:
        cdef Arm low = 0, size = self.kernel.size, half
        while size > 1:
            half = size // 2
            low += half if self.arm_keys[low + half] <= key else 0
            size -= half
        if self.arm_keys[low] == key:
            self.charge(low)

    cdef int open(self, Request* request, list among, list exclude, Py_ssize_t picks) except -1:
        cdef Py_ssize_t listed = 0 if among is None else len(among)
        cdef Arm arm, excluded = 0, size = self.kernel.size
        if exclude is not None:
            require_type(self.catalogue, exclude)
        cdef Arm* memory = allocate_arms(
            2 * listed + min(picks, size) + (0 if exclude is None else len(exclude))
        )
        request[0] = Request(memory, NULL, NULL, memory + 2 * listed, 0, size, 0, False, 0)
        if exclude is not None:
            excluded = find_distinct(self.catalogue, exclude, request.barred, False)
        if among is None:
            request.untried = self.untried_size
            for arm in request.barred[:excluded]:
                self.bar(request, arm)
            return 0
        request.among, request.uncapped, request.odds_barred = memory, memory + listed, 1
        size = find_distinct(self.catalogue, among, memory, False)
        request.eligible = subtract(memory, size, request.barred, excluded)
        if self.trial:
            for arm in memory[:request.eligible]:
                request.untried += self.kernel.tallies[arm].count < 1
        return 0

    cdef void bar(self, Request* request, Arm arm) noexcept nogil:
        cdef Arm i = 0
        self.is_barred[arm] = True
        request.barred[request.barred_size] = arm
        request.barred_size += 1
        request.eligible -= 1
        request.untried -= self.kernel.tallies[arm].count < 1
        if self.contest is not None:
            request.odds_barred += (
                self.restricted_odds.chance(arm) if request.restricted_odds
                else self.odds.chance(arm)
            )
        if request.among == NULL:
            self.kernel.set_excluded(arm, True)
            return
        while request.among[i] != arm:
            i += 1
        memmove(&request.among[i], &request.among[i + 1], (request.eligible - i) * sizeof(Arm))

    cdef void close(self, Request* request) noexcept:
        cdef Arm arm
        for arm in request.barred[:request.barred_size]:
            self.is_barred[arm] = False
            if self.room[arm] >= 1 and self.kernel.query.excluded[arm]:
                self.kernel.set_excluded(arm, False)
        self.kernel.query.among = NULL
        PyMem_Free(request.memory)

    cdef Arm draw(self, Request* request, double* propensity) except -1 nogil:
        cdef double trial = self.trial if request.untried > 0 else 0
        cdef double luck = draw_uniform(self.kernel.query.rng)
        cdef bint by_rule = self.focus(request) > 0
        cdef Arm arm = NO_ARM
        if luck < self.explore:
            arm = self.draw_eligible(request)
        elif luck < self.explore + trial:
            arm = self.draw_untried(request)
        elif by_rule:
            arm = self.kernel.choose()
            by_rule = arm != NO_ARM
        if arm == NO_ARM:
            arm = self.draw_fallback(request)
        cdef double chance = self.explore / request.eligible
        if trial and self.kernel.tallies[arm].count < 1:
            chance += trial / request.untried
        chance += (1 - (self.explore + trial)) * self.chance_of(request, arm, by_rule)
        propensity[0] = min(chance, 1.0)
        return arm

    cdef Arm focus(self, Request* request) noexcept nogil:
        """Points the kernel at the eligible arms that are not capped, and counts them."""
        cdef Arm arm, size = 0
        if request.among == NULL:
            return self.kernel.size - self.kernel.query.excluded_count
        for arm in request.among[:request.eligible]:
            request.uncapped[size] = arm
            size += not self.kernel.query.excluded[arm]
        self.kernel.query.among, self.kernel.query.among_size = request.uncapped, size
        return size

    cdef Arm draw_eligible(self, Request* request) noexcept nogil:
        cdef Arm arm
        if request.among != NULL:
            return request.among[draw_below(self.kernel.query.rng, request.eligible)]
        while True:
            arm = <Arm>draw_below(self.kernel.query.rng, self.kernel.size)
            if not self.is_barred[arm]:
                return arm

    cdef Arm draw_untried(self, Request* request) noexcept nogil:
        cdef Arm arm
        while True:
            if request.among == NULL:
                arm = self.untried[draw_below(self.kernel.query.rng, self.untried_size)]
            else:
                arm = self.draw_eligible(request)
            if self.kernel.tallies[arm].count < 1 and not self.is_barred[arm]:
                return arm

    cdef Arm draw_fallback(self, Request* request) except -1 nogil:
        cdef Arm arm
        if self.contest is None:
            return self.draw_eligible(request)
        self.update_odds(request)
        while True:
            if request.restricted_odds:
                arm = self.restricted_odds.draw(self.kernel.query.rng)
            else:
                arm = self.odds.draw(self.kernel.query.rng)
            if not self.is_barred[arm]:
                return arm

    cdef double chance_of(self, Request* request, Arm arm, bint by_rule) except -1 nogil:
        if by_rule:
            self.chances[arm] = 0
            self.kernel.query.chances, self.kernel.query.share = self.chances, 1
            self.kernel.query.probe = arm
            by_rule = self.kernel.choose() != NO_ARM
            self.kernel.query.chances = NULL
        if by_rule:
            return self.chances[arm]
        if self.contest is None:
            return 1.0 / request.eligible
        self.update_odds(request)
        return (
            self.restricted_odds.chance(arm) if request.restricted_odds else self.odds.chance(arm)
        ) / (1 - request.odds_barred)

    cdef int update_odds(self, Request* request) except -1 nogil:
        """While barred arms held little of the odds, the rest keep their proportions."""
        cdef Arm arm, size = 0
        if request.odds_barred < 0.25:
            return 0
        self.restricted_odds.reserve(request.eligible + 1)
        if request.among != NULL:
            memmove(self.restricted_odds.arms, request.among, request.eligible * sizeof(Arm))
        else:
            for arm in range(self.kernel.size):
                self.restricted_odds.arms[size] = arm
                size += not self.is_barred[arm]
        self.restricted_odds.weigh(self.contest, request.eligible)
        self.kernel.query.effort += 16 * <Py_ssize_t>request.eligible
        request.restricted_odds, request.odds_barred = True, 0
        return 0
