"""Picks that scan, break ties or hand out probabilities. choice.pxd has the fast ones."""

from libc.math cimport INFINITY

from satcore._core.stream cimport draw_below, draw_uniform
from satcore._core.structures cimport (
    ABSENT,
    Line,
    sat_line_at,
    sat_line_gap,
    sat_rank_set_member,
    sat_tournament_leader,
    sat_tournament_leads,
    sat_tournament_line,
)


cdef Arm pick_uniform(Query* query, const Arm* arms, Arm size) noexcept nogil:
    cdef Arm i
    if size == 0:
        return NO_ARM
    if query.chances == NULL:
        return arms[draw_below(query.rng, size)]
    for i in range(size):
        query.chances[arms[i]] += query.share / size
    query.share = 0
    return arms[0]


cdef Arm share_with_probe(Query* query, bint included, Arm size) noexcept nogil:
    """Stands for a uniform pick from `size` arms."""
    query.chances[query.probe] += included * query.share / size
    query.share = 0
    return query.probe


cdef Arm list_eligible(Query* query) noexcept nogil:
    """Fill query.listed, for a rule that scores every arm, and return their number."""
    cdef Arm i, listed = 0
    if query.among != NULL:
        listed = query.among_size
        for i in range(listed):
            query.listed[i] = query.among[i]
    else:
        for i in range(query.size):
            query.listed[listed] = i
            listed += not query.excluded[i]
    query.effort += listed
    return listed


cdef Arm pick_any(Query* query) noexcept nogil:
    cdef Arm arm
    if query.among != NULL:
        return pick_uniform(query, query.among, query.among_size)
    if query.chances != NULL:
        return share_with_probe(
            query, not query.excluded[query.probe], query.size - query.excluded_count
        )
    # On average this takes at most one try more than there are excluded arms.
    while True:
        arm = <Arm>draw_below(query.rng, query.size)
        if not query.excluded[arm]:
            return arm


cdef Arm pick_next(Query* query, Arm start) noexcept nogil:
    """The first eligible arm from that position on, or NO_ARM."""
    cdef Arm i
    if query.among == NULL:
        for i in range(start, query.size):
            if not query.excluded[i]:
                query.effort += i - start
                return i
        return NO_ARM
    query.effort += query.among_size
    for i in range(query.among_size):
        if query.among[i] >= start:
            return pick_uniform(query, &query.among[i], 1)
    return NO_ARM


cdef Arm pick_largest_score(Query* query, Arm listed) noexcept nogil:
    cdef double largest = -INFINITY
    cdef Arm i, ties = 0
    for i in range(listed):
        if query.scores[i] > largest:
            largest = query.scores[i]
    for i in range(listed):
        if not query.scores[i] < largest:
            query.listed[ties] = query.listed[i]
            ties += 1
    return pick_uniform(query, query.listed, ties)


cdef Arm pick_by_weight(Query* query, Arm listed) noexcept nogil:
    """The scores are the weights: finite, and not all 0."""
    cdef double target, total = 0, passed = 0
    cdef Arm i
    for i in range(listed):
        total += query.scores[i]
    if query.chances != NULL:
        for i in range(listed):
            query.chances[query.listed[i]] += query.share * query.scores[i] / total
        query.share = 0
        return query.listed[0]
    target = draw_uniform(query.rng) * total
    for i in range(listed - 1):
        passed += query.scores[i]
        if target < passed:
            return query.listed[i]
    return query.listed[listed - 1]


cdef bint explores(Query* query, double chance) noexcept nogil:
    """Whether to go on with pick_any, which happens with that chance."""
    cdef double share = query.share
    if query.chances == NULL:
        return draw_uniform(query.rng) < chance
    query.share = share * chance
    pick_any(query)
    query.share = share * (1 - chance)
    return False


cdef double best_rival(const Tournament* tree, Arm size, Arm arm, double c,
                       double absent) noexcept nogil:
    """Give the largest index of the other arms, where those not in the tree count as `absent`.

    It scans them, since a tree that was asked about a later c would have to be built again.
    """
    cdef double best = -INFINITY
    cdef Line line
    cdef Arm other
    for other in range(size):
        line = sat_tournament_line(tree, other)
        if other != arm:
            best = max(best, absent if line.base == ABSENT else sat_line_at(line, c))
    return best


cdef Arm draw_member(const RankSet* set, Query* query) noexcept nogil:
    cdef Arm i, members = 0
    if query.among == NULL:
        if query.chances != NULL:
            return share_with_probe(query, set.members[query.probe], set.size)
        return sat_rank_set_member(set, <Arm>draw_below(query.rng, set.size))
    for i in range(query.among_size):
        query.listed[members] = query.among[i]
        members += set.members[query.among[i]]
    query.effort += query.among_size
    return pick_uniform(query, query.listed, members)


cdef Lead scan_for_lead(const Tournament* tree, Query* query, double c) noexcept nogil:
    """Leaves the leaders in query.listed."""
    cdef Line line, best = Line(ABSENT, 0)
    cdef double gap
    cdef Arm i, ties = 0
    for i in range(query.among_size):
        line = sat_tournament_line(tree, query.among[i])
        gap = sat_line_gap(line, best, c)
        if gap < 0 or line.base == ABSENT:
            continue
        if gap > 0:
            best = line
            ties = 0
        query.listed[ties] = query.among[i]
        ties += 1
    query.effort += query.among_size
    return Lead(sat_line_at(best, c), query.listed[0] if ties else NO_ARM, ties)


cdef Arm draw_leader(const Tournament* tree, Query* query, Lead lead) noexcept nogil:
    if query.among != NULL:
        return pick_uniform(query, query.listed, lead.ties)
    if query.chances == NULL:
        return sat_tournament_leader(tree, <Arm>draw_below(query.rng, lead.ties))
    return share_with_probe(query, sat_tournament_leads(tree, lead, query.probe), lead.ties)
