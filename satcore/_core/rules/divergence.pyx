"""Rules for rewards in [0, 1], whose upper bounds come from the Bernoulli divergence.

An arm's bound is the largest q with n kl(m, q) <= level(t, n). docs/contributors/proof.md bounds
the regret of the two satisficing rules, and must be kept true of them.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from satcore._core.models.family cimport Tally
from satcore._core.models.reward_model cimport signed_evidence
from satcore._core.rules.bound_tree cimport (
    BoundTree,
    Curve,
    Match,
    attach_tree,
    clear_tree,
    enter,
    find_leaders,
    is_leader,
    leader_of_rank,
    leave,
    level,
    measure,
    tangent,
    tree_bytes,
)
from satcore._core.selection.choice cimport (
    CHOICE_EFFORT,
    best_rival,
    find_lead,
    list_eligible,
    pick_largest_score,
    pick_leader,
    pick_member,
    share_with_probe,
)
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.selection.kernel cimport (
    Choose,
    Reach,
    UpdateIndex,
    mean_of,
    play_until,
    sole_satisfier,
)
from satcore._core.simulation.run cimport Run
from satcore._core.stream cimport draw_below
from satcore._core.structures cimport (
    NO_ARM,
    Arm,
    Lead,
    RankSet,
    Tournament,
    likely,
    sat_rank_set_put,
    sat_tournament_enter,
    sat_tournament_lead,
    sat_tournament_withdraw,
    unlikely,
)


cdef class DivergenceKernel(IndexedKernel):
    """Keeps the tree that finds the largest bound."""

    cdef BoundTree bounds

    def __cinit__(self):
        self.bounds.effort = &self.query.effort

    cdef size_t structure_bytes(self, Arm capacity) noexcept nogil:
        return tree_bytes(capacity) + IndexedKernel.structure_bytes(self, capacity)

    cdef void attach_structures(self, char* memory) noexcept nogil:
        attach_tree(&self.bounds, memory, self.capacity)
        IndexedKernel.attach_structures(self, memory + tree_bytes(self.capacity))

    cdef void rebuild(self) noexcept nogil:
        clear_tree(&self.bounds)
        IndexedKernel.rebuild(self)

    cdef void withdraw(self, Arm arm) noexcept nogil:
        leave(&self.bounds, arm)
        IndexedKernel.withdraw(self, arm)

    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil:
        """The arm's own level is lowest now if it is ln t, and at the end if it is ln(t / n)."""
        cdef double now = 1 + self.total, later = now + reach.steps
        cdef Curve own = Curve(
            max(reach.lowest, 0.0), self.tallies[arm].count + reach.steps, 0, 0, 0, 0
        )
        cdef Curve* rival
        cdef Arm other
        if self.untried.size:
            return False
        measure(&self.bounds, &own, later if self.bounds.by_share else now)
        for other in range(self.size):
            rival = &self.bounds.curves[other]
            if other != arm and (rival.at == 0 or tangent(rival, later) >= own.height):
                measure(&self.bounds, rival, now)
                if tangent(rival, later) >= own.height:
                    return False
        return True

    @cython.final
    cdef inline Arm pick_largest_bound(self) noexcept nogil:
        """Pick uniformly among the largest bounds. Every eligible arm must be tried."""
        if unlikely(self.query.among != NULL):
            return self.scan_for_largest_bound()
        cdef Match best = find_leaders(&self.bounds, 1 + self.total)
        if likely(best.ties == 1 and self.query.chances == NULL):
            return best.winner
        if self.query.chances == NULL:
            return leader_of_rank(&self.bounds, <Arm>draw_below(self.query.rng, best.ties))
        cdef Arm probe = self.query.probe
        cdef bint leads = probe == best.winner if best.ties == 1 else is_leader(&self.bounds, probe)
        return share_with_probe(&self.query, leads, best.ties)

    @cython.final
    cdef Arm scan_for_largest_bound(self) noexcept nogil:
        cdef Arm i, listed = list_eligible(&self.query)
        cdef Curve* curve
        for i in range(listed):
            curve = &self.bounds.curves[self.query.listed[i]]
            measure(&self.bounds, curve, 1 + self.total)
            self.query.scores[i] = curve.height
        return pick_largest_score(&self.query, listed)


@cython.final
cdef class KLUCBKernel(DivergenceKernel):
    """Garivier and Cappé 2011, at the level ln t."""

    cdef int simulate(self, Run run, int64_t stop) except -1 nogil:
        return play_until(
            self, run, stop, <Choose>KLUCBKernel.choose, <UpdateIndex>KLUCBKernel.update_index
        )

    cdef inline void update_index(self, Arm arm) noexcept nogil:
        enter(&self.bounds, arm, mean_of(self, arm), self.tallies[arm].count)

    cdef inline Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        return arm if arm != NO_ARM else self.pick_largest_bound()


cdef class SatisficingKernel(DivergenceKernel):
    """What the two forms of Sat-UCB share. They play the first of these that there is:

    1. of the arms with m >= S, the one with the most evidence n kl(m, S);
    2. an untried arm;
    3. a hopeful arm, whose bound at the level ln t reaches S: that is, n kl(m, S) <= ln t;
    4. the largest bound at the level ln(t / n).
    """

    cdef double threshold
    cdef Tournament evidence  # negated if m < S; it holds at least the arms with m >= S
    cdef bint ranks_hopeful   # of the hopeful arms too, it plays the one with the most evidence

    def __cinit__(self):
        self.bounds.by_share = True
        self.keep_tournament(&self.evidence)

    def __init__(self, double threshold):
        self.threshold = threshold

    cdef void enter_evidence(self, Arm arm, double evidence) noexcept nogil:
        sat_tournament_enter(&self.evidence, arm, evidence, 0)

    cdef Arm pick_hopeful(self, double patience) noexcept nogil:
        """Pick an eligible arm with n kl(m, S) <= patience, or NO_ARM. None has m >= S."""
        return NO_ARM

    cdef void update_index(self, Arm arm) noexcept nogil:
        self.enter_evidence(arm, signed_evidence(&self.model, self.tallies[arm], self.threshold))
        enter(&self.bounds, arm, mean_of(self, arm), self.tallies[arm].count)

    cdef Arm choose(self) noexcept nogil:
        cdef Lead best = find_lead(&self.evidence, &self.query, 0)
        if best.index >= 0:
            return pick_leader(&self.evidence, &self.query, best)
        cdef Arm arm = pick_member(&self.untried, &self.query)
        if arm == NO_ARM:
            arm = self.pick_hopeful(level(1 + self.total, 1, False))
        return arm if arm != NO_ARM else self.pick_largest_bound()

    cdef bint prefers_untried(self) noexcept nogil:
        return find_lead(&self.evidence, &self.query, 0).index < 0

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        cdef Lead best = find_lead(&self.evidence, &self.query, 0)
        return sole_satisfier(self, best, self.threshold, threshold)

    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil:
        """The arm must be the hopeful one that is played, or else have the largest bound."""
        cdef double count = self.tallies[arm].count, now = 1 + self.total
        if reach.lowest < self.threshold:
            count += reach.steps
        cdef Tally worst = Tally(count, count * max(reach.lowest, 0.0))
        cdef double own = signed_evidence(&self.model, worst, self.threshold)
        cdef double rival = self.best_rival_evidence(arm)
        cdef bint is_alone = rival < -level(now + reach.steps, 1, False)
        if own > -level(now, 1, False) and not self.untried.size:
            return is_alone or (self.ranks_hopeful and own > rival)
        return is_alone and DivergenceKernel.keeps_lead(self, arm, reach)

    cdef double best_rival_evidence(self, Arm arm) noexcept nogil:
        """Bound the evidence of the other tried arms from above."""
        return best_rival(&self.evidence, self.size, arm, 0, -INFINITY)


@cython.final
cdef class BernoulliSatUCBPlusKernel(SatisficingKernel):
    """Plays the hopeful arm with the least evidence against it."""

    def __cinit__(self):
        self.ranks_hopeful = True

    cdef Arm pick_hopeful(self, double patience) noexcept nogil:
        cdef Lead best = find_lead(&self.evidence, &self.query, 0)
        return pick_leader(&self.evidence, &self.query, best) if best.index >= -patience else NO_ARM


@cython.final
cdef class BernoulliSatUCBKernel(SatisficingKernel):
    """Draws uniformly among the hopeful arms. A tried arm is in one of three structures."""

    cdef RankSet hopeful
    cdef Tournament waiting  # by their negated evidence, the arms that were not hopeful
    cdef double patience_seen

    def __cinit__(self):
        self.keep_set(&self.hopeful)
        self.keep_tournament(&self.waiting)

    cdef void rebuild(self) noexcept nogil:
        self.patience_seen = level(1 + self.total, 1, False)
        SatisficingKernel.rebuild(self)

    cdef void enter_evidence(self, Arm arm, double evidence) noexcept nogil:
        sat_rank_set_put(&self.hopeful, arm, -self.patience_seen <= evidence < 0)
        if evidence >= 0:
            sat_tournament_enter(&self.evidence, arm, evidence, 0)
        else:
            sat_tournament_withdraw(&self.evidence, arm)
        if evidence < -self.patience_seen:
            sat_tournament_enter(&self.waiting, arm, evidence, 0)
        else:
            sat_tournament_withdraw(&self.waiting, arm)

    cdef double best_rival_evidence(self, Arm arm) noexcept nogil:
        if self.hopeful.size > self.hopeful.members[arm]:
            return INFINITY
        return max(
            SatisficingKernel.best_rival_evidence(self, arm),
            best_rival(&self.waiting, self.size, arm, 0, -INFINITY),
        )

    cdef Arm pick_hopeful(self, double patience) noexcept nogil:
        self.patience_seen = patience
        cdef Lead first = sat_tournament_lead(&self.waiting, 0)
        while first.index >= -patience:
            self.enter_evidence(first.arm, first.index)
            self.query.effort += CHOICE_EFFORT
            first = sat_tournament_lead(&self.waiting, 0)
        return pick_member(&self.hopeful, &self.query)
