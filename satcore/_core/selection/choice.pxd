# The vocabulary in which rules are written. Each pick serves a plain select (from a tree), a
# restricted one (by a scan) and probabilities(), so a rule is stated once for all three.
# Trees and scans alike break a tie by drawing a rank in catalogue order.

from libc.stdint cimport int64_t

from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport (
    NO_ARM,
    Arm,
    Lead,
    RankSet,
    Tournament,
    likely,
    sat_tournament_lead,
)


cdef enum:
    # Effort after which a long loop lets Python look for Ctrl-C: some tens of milliseconds.
    EFFORT_BUDGET = 1 << 19
    # What a choice costs besides its scans, which cost 1 an arm.
    CHOICE_EFFORT = 4


ctypedef struct Query:
    bitgen_t* rng
    Arm size             # arms in the catalogue
    char* excluded       # by arm: excluded for now, and so absent from every structure
    Arm excluded_count
    const Arm* among     # the eligible arms in ascending order, or NULL for all but the excluded
    Arm among_size
    double* chances      # by arm, or NULL. If set, picks add to it and never draw
    Arm probe            # without among, the one arm whose chance they must add
    double share         # the probability that picks have yet to hand out
    Arm* listed          # scratch, with room for every arm
    double* scores       # scratch: a number for each listed arm
    int64_t effort


cdef Arm list_eligible(Query* query) noexcept nogil
cdef Arm pick_any(Query* query) noexcept nogil
cdef Arm pick_next(Query* query, Arm start) noexcept nogil
cdef Arm pick_largest_score(Query* query, Arm listed) noexcept nogil
cdef Arm pick_by_weight(Query* query, Arm listed) noexcept nogil
cdef Arm share_with_probe(Query* query, bint included, Arm size) noexcept nogil
cdef bint explores(Query* query, double chance) noexcept nogil
cdef double best_rival(const Tournament* tree, Arm size, Arm arm, double c,
                       double absent) noexcept nogil

# The slow halves of the inline functions below.
cdef Arm draw_member(const RankSet* set, Query* query) noexcept nogil
cdef Lead scan_for_lead(const Tournament* tree, Query* query, double c) noexcept nogil
cdef Arm draw_leader(const Tournament* tree, Query* query, Lead lead) noexcept nogil


cdef inline Arm pick_member(const RankSet* set, Query* query) noexcept nogil:
    """A uniform eligible member, or NO_ARM."""
    return NO_ARM if likely(set.size == 0) else draw_member(set, query)


cdef inline Lead find_lead(Tournament* tree, Query* query, double c) noexcept nogil:
    """The largest index among the eligible arms."""
    if likely(query.among == NULL):
        return sat_tournament_lead(tree, c)
    return scan_for_lead(tree, query, c)


cdef inline Arm pick_leader(const Tournament* tree, Query* query, Lead lead) noexcept nogil:
    """A uniform leader of the last find_lead, or NO_ARM. No other scan may come between them."""
    if likely(lead.ties == 1 and query.chances == NULL):
        return lead.arm
    return NO_ARM if lead.ties == 0 else draw_leader(tree, query, lead)


cdef inline Arm pick_top(Tournament* tree, Query* query, double c) noexcept nogil:
    return pick_leader(tree, query, find_lead(tree, query, c))
