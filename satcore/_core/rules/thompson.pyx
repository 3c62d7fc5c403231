"""Rules that sample from a posterior, and their served forms, whose draws a segment makes."""

cimport cython

from satcore._core.models.reward_model cimport reaches, signed_evidence
from satcore._core.rules.screening cimport ScreeningKernel
from satcore._core.selection.choice cimport (
    find_lead,
    list_eligible,
    pick_largest_score,
    pick_leader,
    pick_member,
    pick_top,
)
from satcore._core.selection.kernel cimport Kernel, mean_of, sole_satisfier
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
