"""Rules that sample from a posterior, and their served forms, whose draws a segment makes."""

cimport cython
from libc.math cimport INFINITY, NAN

from satcore._core.models.family cimport Tally
from satcore._core.models.reward_model cimport reaches, signed_evidence
from satcore._core.rules.screening cimport ScreeningKernel
from satcore._core.selection.choice cimport (
    best_rival,
    find_lead,
    list_eligible,
    pick_largest_score,
    pick_leader,
    pick_member,
    pick_top,
)
from satcore._core.selection.kernel cimport Kernel, Reach, mean_of, sole_satisfier
from satcore._core.structures cimport (
    NO_ARM,
    Arm,
    Lead,
    Tournament,
    sat_tournament_attach,
    sat_tournament_bytes,
    sat_tournament_clear,
    sat_tournament_enter,
    sat_tournament_withdraw,
)


cdef enum:
    MOST_SCANNED = 32  # arms, for which a scan is as fast as a tree, in a third of the memory


cdef class ThompsonKernel(ScreeningKernel):
    """Thompson 1933."""

    cdef double draws_up_to(self, Arm arm) noexcept nogil:
        return INFINITY


@cython.final
cdef class SatThompsonKernel(ScreeningKernel):
    """Follows the evidence n KL(m, S), negated short of S, and samples once that runs out."""

    cdef Tournament evidence
    cdef double threshold, patience
    cdef bint tries_untried

    def __cinit__(self):
        self.keep_tournament(&self.evidence)

    def __init__(self, double threshold, double patience, bint tries_untried=True):
        self.threshold = threshold
        self.patience = patience
        self.tries_untried = tries_untried

    cdef void update_index(self, Arm arm) noexcept nogil:
        if self.built:
            ScreeningKernel.update_index(self, arm)
        if self.tallies[arm].count < 1:
            return
        cdef double evidence = signed_evidence(&self.model, self.tallies[arm], self.threshold)
        sat_tournament_enter(&self.evidence, arm, evidence, 0)

    cdef Arm choose(self) noexcept nogil:
        cdef Lead best = find_lead(&self.evidence, &self.query, 0)
        cdef Arm arm
        if best.index < 0 and self.untried.size and self.tries_untried:
            arm = pick_member(&self.untried, &self.query)
            if arm != NO_ARM:
                return arm
            best = find_lead(&self.evidence, &self.query, 0)  # that scan overwrote the leaders
        if best.index >= -self.patience:
            return pick_leader(&self.evidence, &self.query, best)
        return ScreeningKernel.choose(self)

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        if self.model.sign < 0:  # a leap takes low rewards for the worst
            return NO_ARM
        cdef Lead best = find_lead(&self.evidence, &self.query, 0)
        return sole_satisfier(self, best, self.threshold, threshold) if best.index >= 0 else NO_ARM

    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil:
        """More rewards with the same mean strengthen the evidence, whichever its sign."""
        cdef double count = self.tallies[arm].count, mean = reach.lowest
        if self.model.sign < 0 or mean < self.model.least:
            return False
        if mean < self.threshold:
            count += reach.steps
        cdef double own = signed_evidence(&self.model, Tally(count, count * mean), self.threshold)
        cdef double untried = 0 if self.tries_untried else -INFINITY
        return own > -self.patience and own > best_rival(&self.evidence, self.size, arm, 0, untried)

    cdef double draws_up_to(self, Arm arm) noexcept nogil:
        """Allow the mean half the way to the threshold, or else a 16th of it, or else nothing."""
        cdef double count = self.tallies[arm].count, mean = mean_of(self, arm), higher
        cdef double[3] shares = [0.5, 0.0625, 0]
        cdef int i
        if self.model.sign < 0:
            return NAN
        if count < 1:
            return NAN if self.tries_untried else -INFINITY
        for i in range(3):
            higher = mean + shares[i] * (self.threshold - mean)
            if (
                signed_evidence(&self.model, Tally(count, count * higher), self.threshold)
                < -self.patience
            ):
                return higher
        return NAN


@cython.final
cdef class ServedThompsonKernel(Kernel):
    """Leaves every pick to the Thompson draw."""

    cdef Arm choose(self) noexcept nogil:
        return NO_ARM


@cython.final
cdef class ServedSatThompsonKernel(Kernel):
    """Plays the strongest evidence among the arms whose mean reaches the threshold, if any does.

    It neither tries the untried arms in turn nor waits on an arm below the threshold, as the plain
    rule does, since each such step would take a whole window.
    """

    cdef double threshold
    cdef double* evidence  # negative for an arm that does not satisfy
    cdef Tournament tree
    cdef bint has_tree

    def __cinit__(self, double threshold):
        self.threshold = threshold

    cdef size_t structure_bytes(self, Arm capacity) noexcept nogil:
        cdef size_t tree_bytes = sat_tournament_bytes(capacity) if capacity > MOST_SCANNED else 0
        return capacity * sizeof(double) + tree_bytes

    cdef void attach_structures(self, char* memory) noexcept nogil:
        self.evidence, self.has_tree = <double*>memory, self.capacity > MOST_SCANNED
        if self.has_tree:
            sat_tournament_attach(&self.tree, <char*>(self.evidence + self.capacity), self.capacity)

    cdef void rebuild(self) noexcept nogil:
        if self.has_tree:
            sat_tournament_clear(&self.tree)
        Kernel.rebuild(self)

    cdef void update_index(self, Arm arm) noexcept nogil:
        cdef bint is_tried = self.tallies[arm].count >= 1
        if not (is_tried and reaches(&self.model, mean_of(self, arm), self.threshold)):
            self.withdraw(arm)
            return
        self.evidence[arm] = signed_evidence(&self.model, self.tallies[arm], self.threshold)
        if self.has_tree:
            sat_tournament_enter(&self.tree, arm, self.evidence[arm], 0)

    cdef void withdraw(self, Arm arm) noexcept nogil:
        self.evidence[arm] = -1
        if self.has_tree:
            sat_tournament_withdraw(&self.tree, arm)

    cdef Arm choose(self) noexcept nogil:
        if self.has_tree:
            return pick_top(&self.tree, &self.query, 0)
        cdef Arm i, arm, satisfying = 0
        for i in range(list_eligible(&self.query)):
            arm = self.query.listed[i]
            self.query.listed[satisfying], self.query.scores[satisfying] = arm, self.evidence[arm]
            satisfying += self.evidence[arm] >= 0
        return pick_largest_score(&self.query, satisfying)
