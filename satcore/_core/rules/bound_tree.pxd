# Finds the arms with the largest upper bound from the Bernoulli divergence, as the time t grows.
#
# An arm's bound is the largest q with n kl(m, q) <= level(t, n). It is kept as its *height*,
# -ln(1 - q), which tells bounds apart that would all round to 1. A height never falls as t grows,
# and is concave in t. So once it has been computed, it stays between that value and its tangent.
#
# The tree is a kinetic tournament (Basch, Guibas and Hershberger 1999). A match stands until the
# loser's tangent reaches the winner's value, and heights are computed anew only if those two leave
# it open. So an answer is always that of computing every height at t, whatever was asked before.
# Exact resumption rests on that.

from libc.math cimport INFINITY, expm1, fabs, log, log1p, sqrt
from libc.stdint cimport int64_t

from satcore._core.structures cimport NO_ARM, Arm, likely


cdef enum:
    HEIGHT_EFFORT = 8  # what computing a height costs, in the units of Query.effort
    LEAD_SHARE = 256   # a ceiling holds while t grows by one part in this many


ctypedef struct Curve:
    double mean
    double count   # 0 if the arm takes no part
    double at      # the t at which the next two were computed, or 0 if they have not been
    double height
    double slope


ctypedef struct Match:
    double expiry  # the last t at which this match and all those under it stand
    Arm winner
    Arm ties       # the number of leaders under it
    Arm left_ties  # how many of them are in its left half


ctypedef struct BoundTree:
    Curve* curves   # by arm
    Match* matches  # a heap from 1, whose leaves are capacity + arm
    Arm capacity
    bint by_share   # the level is ln(t / n), not ln t
    int64_t* effort

    # The last sole leader, or NO_ARM once another arm has changed. Up to `until`, every other bound
    # is under ceiling + rise * (t - since), so that playing the leader again costs O(1).
    Arm held
    double ceiling, rise, since, until


cdef inline double level(double t, double count, bint by_share) noexcept nogil:
    """Give the exploration level, which grows with t."""
    return log(t / count if by_share else t)


cdef inline double padded(double height) noexcept nogil:
    """Raise a height by more than the errors of computing two of them."""
    return height * (1 + 1e-11)


cdef inline void measure(BoundTree* tree, Curve* curve, double t) noexcept nogil:
    """Compute the height and its slope at t, from the tally and t alone."""
    if curve.at == t:
        return
    curve.at = t
    tree.effort[0] += HEIGHT_EFFORT
    cdef double p = curve.mean, rest = 1 - p
    if rest <= 0:
        curve.height, curve.slope = INFINITY, 0
        return
    cdef double target = max(level(t, curve.count, tree.by_share) / curve.count, 1e-40)
    if p < 1e-100:
        curve.height, curve.slope = target, 1 / (curve.count * t)
        return
    # Newton's method finds y = ln((1 - p) / (1 - q)), in which the divergence is convex. It starts
    # from a series, which is already exact where y is so small that rounding would upset a step.
    cdef double ratio = target / rest
    cdef double step, y = sqrt(2 * p * ratio) + ratio * (2 - p) * (1.0 / 3), width = rest * y
    if y > 1e-6 * p:
        for _ in range(50):
            width = -rest * expm1(-y)
            step = (rest * y - p * log1p(width / p) - target) * ((p + width) / width)
            y -= step
            if fabs(step) <= 1e-6 * y:
                break
    curve.height = y - log1p(-p)
    curve.slope = (1 + 1e-5) * (p + width) / (width * curve.count * t)  # the width is a step behind


cdef inline double tangent(const Curve* curve, double t) noexcept nogil:
    return padded(curve.height + curve.slope * (t - curve.at))


cdef inline size_t tree_bytes(Arm capacity) noexcept nogil:
    return <size_t>capacity * (sizeof(Curve) + 2 * sizeof(Match))


cdef inline void attach_tree(BoundTree* tree, char* memory, Arm capacity) noexcept nogil:
    tree.curves = <Curve*>memory
    tree.matches = <Match*>(tree.curves + capacity)
    tree.capacity = capacity


cdef inline void clear_tree(BoundTree* tree) noexcept nogil:
    cdef Arm arm
    for arm in range(tree.capacity):
        tree.curves[arm] = Curve(0, 0, 0, 0, 0)
        tree.matches[arm] = tree.matches[<size_t>tree.capacity + arm] = Match(INFINITY, arm, 0, 0)
    tree.held = NO_ARM


cdef inline void enter(BoundTree* tree, Arm arm, double mean, double count) noexcept nogil:
    """Give an arm a new tally. Its matches are replayed when the tree is next asked."""
    cdef size_t node = <size_t>tree.capacity + arm
    tree.curves[arm].mean, tree.curves[arm].count, tree.curves[arm].at = mean, count, 0
    tree.matches[node].ties = count > 0
    if arm != tree.held or count == 0:
        tree.held = NO_ARM
    node //= 2
    while node and tree.matches[node].expiry != 0:
        tree.matches[node].expiry = 0
        node //= 2


cdef inline void leave(BoundTree* tree, Arm arm) noexcept nogil:
    if tree.curves[arm].count:
        enter(tree, arm, 0, 0)


cdef inline void play_match(BoundTree* tree, size_t node, double t) noexcept nogil:
    cdef Match left = tree.matches[2 * node], right = tree.matches[2 * node + 1]
    cdef Curve* a = &tree.curves[left.winner]
    cdef Curve* b = &tree.curves[right.winner]
    cdef double expiry = min(left.expiry, right.expiry)
    if left.ties and right.ties and (a.mean != b.mean or (a.count != b.count and a.mean < 1)):
        if a.at == 0:
            measure(tree, a, t)
        if b.at == 0:
            measure(tree, b, t)
        if not (a.height > tangent(b, t)) | (b.height > tangent(a, t)):
            measure(tree, a, t)
            measure(tree, b, t)
        left.ties *= a.height >= b.height
        right.ties *= b.height >= a.height
        expiry = min(expiry, max(t, caught_at(a if left.ties else b, b if left.ties else a)))
    tree.matches[node] = Match(
        expiry, left.winner if left.ties else right.winner, left.ties + right.ties, left.ties
    )


cdef inline double caught_at(const Curve* winner, const Curve* loser) noexcept nogil:
    """Give the first t at which the loser might be as high as the winner is now."""
    return loser.at + (winner.height - padded(loser.height)) / padded(loser.slope)


cdef inline void replay(BoundTree* tree, size_t node, double t) noexcept nogil:
    if tree.matches[2 * node].expiry < t:
        replay(tree, 2 * node, t)
    if tree.matches[2 * node + 1].expiry < t:
        replay(tree, 2 * node + 1, t)
    play_match(tree, node, t)


cdef inline void hold(BoundTree* tree, Arm arm, double t) noexcept nogil:
    """Put a ceiling over the rivals of the sole leader: a chord of their highest tangent."""
    cdef size_t node = <size_t>tree.capacity + arm
    cdef double first = 0, last = 0, span = t / LEAD_SHARE + 1
    cdef const Curve* rival
    tree.held, tree.since, tree.until = arm, t, t + span
    while node > 1:
        tree.until = min(tree.until, tree.matches[node ^ 1].expiry)
        if tree.matches[node ^ 1].ties:
            rival = &tree.curves[tree.matches[node ^ 1].winner]
            first, last = max(first, tangent(rival, t)), max(last, tangent(rival, t + span))
        node //= 2
    tree.ceiling = -expm1(-first) * (1 + 1e-15)
    tree.rise = (1 - tree.ceiling + 1e-14) * (last - first) / span


cdef inline bint held_leads(const BoundTree* tree, double t) noexcept nogil:
    """Tell whether the held arm is sure to be the sole leader, without computing its height.

    kl(m, q) is the integral from m to q of (x - m) / (x (1 - x)). As 1 / (x (1 - x)) lies under its
    chord, that is at most (q - m)^2 (1 / (6 m (1 - m)) + 1 / (3 q (1 - q))).
    """
    if tree.held == NO_ARM or t > tree.until:
        return False
    cdef double m = tree.curves[tree.held].mean, count = tree.curves[tree.held].count
    cdef double q = tree.ceiling + tree.rise * (t - tree.since)
    cdef double at_m = m * (1 - m), at_q = q * (1 - q)
    return m > q or (
        q < 1
        and count * (q - m) * (q - m) * (at_q + 2 * at_m)
        < 6 * at_m * at_q * level(t, count, tree.by_share)
    )


cdef inline Match find_leaders(BoundTree* tree, double t) noexcept nogil:
    """Give the final match at t. The tree must have been cleared if t has fallen."""
    if likely(held_leads(tree, t)):
        return Match(t, tree.held, 1, 0)
    if tree.matches[1].expiry < t:
        replay(tree, 1, t)
    if tree.matches[1].ties == 1:
        hold(tree, tree.matches[1].winner, t)
    return tree.matches[1]


cdef inline Arm leader_of_rank(const BoundTree* tree, Arm rank) noexcept nogil:
    """Give that leader in catalogue order. Call it right after find_leaders has found a tie."""
    cdef size_t node = 1
    while node < <size_t>tree.capacity:
        if rank < tree.matches[node].left_ties:
            node = 2 * node
        else:
            rank -= tree.matches[node].left_ties
            node = 2 * node + 1
    return <Arm>(node - tree.capacity)


cdef inline bint is_leader(const BoundTree* tree, Arm arm) noexcept nogil:
    """Tell whether an arm is a leader. Call it right after find_leaders has found a tie."""
    cdef size_t node = <size_t>tree.capacity + arm
    cdef Match above
    while node > 1:
        above = tree.matches[node // 2]
        if (above.ties - above.left_ties if node % 2 else above.left_ties) == 0:
            return False
        node //= 2
    return True
