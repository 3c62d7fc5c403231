"""Every eligible arm's chance under the live rule, as it stood at the last sync.

Decisions since then do not count against the caps here. So workers with the same synced state have
the same shares, which `user=` and Experiments draw from.
"""

from satcore._core.selection.exploring cimport mixed
from satcore._core.serving.segment cimport Segment, is_held, is_untried, slot_of
from satcore._core.structures cimport NO_ARM
from satcore._core.workspace cimport release, resize


def shares_of(Segment segment not None):
    """List the share of each arm of a segment that no other thread can reach."""
    cdef Request request = Request()
    cdef double* shares = <double*>resize(NULL, segment.arms.size, sizeof(double))
    try:
        request.open(segment, None, None, 1, True)
        try:
            fill_shares(request, shares)
        finally:
            request.close()
        return [share for share in shares[:segment.arms.size]]
    finally:
        release(shares)


cdef Arm draw_for_user(Request request, uint64_t user, double* propensity) except -1:
    cdef Segment segment = request.segment
    cdef Arm i, winner = 0, size = request.eligible.size
    cdef double best = INFINITY
    cdef double* shares = segment.shares
    cdef bint is_whole = size == segment.arms.size
    if not is_whole or shares == NULL:
        shares = <double*>resize(NULL, size, sizeof(double))
        try:
            fill_shares(request, shares)
        except BaseException:
            release(shares)
            raise
    for i in range(size):
        if wins_race(user, segment.arms.keys[request.eligible.listed[i]], shares[i], &best):
            winner = i
    propensity[0] = min(shares[winner], 1.0)
    request.effort += size
    if is_whole:
        segment.shares = shares
    else:
        release(shares)
    return request.eligible.listed[winner]


cdef int fill_shares(Request request, double* shares) except -1:
    """Give a share for each listed arm, by the steps in live_rule.pyx."""
    cdef Segment segment = request.segment
    cdef const Arm* listed = request.eligible.listed
    cdef Arm i, awaiting = 0, size = request.eligible.size
    cdef double explore = segment.rule.explore
    cdef double trial = segment.rule.trial if request.untried > 0 else 0
    for i in range(size):
        shares[i] = (
            segment.rule.tries_untried_first
            and is_untried(segment, slot_of(segment, listed[i]))
            and not is_held(segment, listed[i])
        )
        awaiting += <Arm>shares[i]
    apply_caps(request, segment.synced_cap_left)
    cdef bint by_trial = awaiting and request.prefers_untried(segment.synced_cap_left)
    cdef bint on_trial, by_rule = not by_trial and share_by_rule(request, shares)
    apply_caps(request, segment.cap_left)
    if by_trial:
        for i in range(size):
            shares[i] /= awaiting
    elif not by_rule:
        share_by_thompson(request, shares)
    for i in range(size):
        on_trial = trial > 0 and is_untried(segment, slot_of(segment, listed[i]))
        shares[i] = mixed(shares[i], explore, trial, size, request.untried, on_trial)
    return 0


cdef void apply_caps(Request request, const double* cap_left) noexcept:
    cdef Arm i, slot
    for i in range(request.eligible.size):
        slot = slot_of(request.segment, request.eligible.listed[i])
        if slot != NO_ARM:
            request.segment.bar_if_capped(slot, cap_left[slot])


cdef bint share_by_rule(Request request, double* shares) noexcept:
    """Give the chances of step 4, unless the rule leaves the pick to step 5. Say whether it did."""
    cdef Segment segment = request.segment
    cdef const Arm* listed = request.eligible.listed
    cdef Arm i, slot, size = request.eligible.size
    cdef bint picks
    for i in range(size):
        slot = slot_of(segment, listed[i])
        if slot != NO_ARM:
            request.chances[slot] = 0
    picks = request.offer_uncapped(segment.synced_cap_left)
    if picks:
        segment.kernel.query.chances, segment.kernel.query.share = request.chances, 1
        picks = segment.kernel.choose() != NO_ARM
        segment.kernel.query.chances = NULL
    for i in range(size):
        slot = slot_of(segment, listed[i])
        shares[i] = 0 if slot == NO_ARM else request.chances[slot]
    return picks


cdef int share_by_thompson(Request request, double* shares) except -1:
    cdef Arm i, entry = 0, size = request.eligible.size
    if request.segment.rule.family is None:
        for i in range(size):
            shares[i] = 1.0 / size
        return 0
    request.table = NULL  # a new table, with an entry for each listed arm that has a slot
    request.weigh_table()
    cdef const double* passed = request.table.passed
    cdef double in_slots = passed[request.table.size - 1] if request.table.size else 0
    for i in range(size):
        if slot_of(request.segment, request.eligible.listed[i]) == NO_ARM:
            shares[i] = (1 - in_slots) / request.table.copies
        else:
            shares[i] = passed[entry] - (passed[entry - 1] if entry else 0)
            entry += 1
    return 0
