# Finds the arms with the largest upper bound from the Bernoulli divergence, as the time t grows.
#
# An arm's bound is the largest q with n kl(m, q) <= level(t, n). It is kept as its *height*,
# -ln(1 - q), which tells bounds apart that would all round to 1. A height is concave in t, and
# bends only so much. So once it has been computed, it stays between its tangent and a parabola.
#
# The tree is a kinetic tournament (Basch, Guibas and Hershberger 1999). A match stands until the
# loser's tangent reaches the winner's parabola, and heights are computed anew only if those two
# leave it open. So an answer is always that of computing every height at t, whatever was asked
# before. Exact resumption rests on that.

from libc.math cimport INFINITY, expm1, fabs, log, log1p, sqrt
from libc.stdint cimport int64_t

from satcore._core.structures cimport NO_ARM, Arm, likely, unlikely


cdef enum:
    HEIGHT_EFFORT = 8  # what computing a height costs, in the units of Query.effort
    LEAD_SHARE = 256   # a ceiling holds while t grows by one part in this many


ctypedef struct Curve:
    double mean
    double count   # 0 if the arm takes no part
    double at      # the t at which the next three were computed, or 0 if they have not been
    double height
    double slope   # a little above the true one
    double bend    # the parabola lies bend * (t - at)^2 under a tangent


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


cdef inline double solve(double p, double target, double* width) noexcept nogil:
    """Give y = ln((1 - p) / (1 - q)) where kl(p, q) is the target, and leave q - p in `width`.

    Halley's method starts from a series, which is already exact where y is so small that rounding
    would upset a step. As a function of y, the divergence has the derivative (q - p) / q.
    """
    cdef double rest = 1 - p, ratio = target / rest
    cdef double excess, q, step, gap, y = sqrt(2 * p * ratio) + ratio * (2 - p) * (1.0 / 3)
    width[0] = rest * y
    for _ in range(50 if y > 1e-6 * p else 0):
        gap = -rest * expm1(-y)
        q, excess = p + gap, rest * y - p * log1p(gap / p) - target
        step = excess * q * gap / (gap * gap - 0.5 * excess * p * (rest - gap))
        y -= step
        width[0] = gap - (rest - gap) * step
        if fabs(step) <= 5e-5 * y:
            break
    return y


cdef inline void measure(BoundTree* tree, Curve* curve, double t) noexcept nogil:
    """Compute the curve at t, from the tally and t alone."""
    if curve.at == t:
        return
    curve.at = t
    tree.effort[0] += HEIGHT_EFFORT
    cdef double p = curve.mean, reached = max(level(t, curve.count, tree.by_share), 1e-20)
    cdef double width = 1
    if p >= 1:
        curve.height, curve.slope, curve.bend = INFINITY, 0, 0
        return
    if p < 1e-100:
        curve.height = reached / curve.count
    else:
        curve.height = solve(p, reached / curve.count, &width) - log1p(-p)
    curve.slope = (1 + 1e-5) * (p + width) / (width * curve.count * t)
    # The slope times t times the level never falls, since the divergence is log-concave in y.
    curve.bend = curve.slope * (reached + 1) / (2 * t * reached)


cdef inline double tangent(const Curve* curve, double t) noexcept nogil:
    return padded(curve.height + curve.slope * (t - curve.at))


cdef inline double margin(const Curve* upper, const Curve* lower, double t) noexcept nogil:
    """Give how far one height is sure to be above another at t."""
    cdef double age = t - upper.at
    return upper.height + age * ((1 - 2e-5) * upper.slope - age * upper.bend) - tangent(lower, t)


cdef inline double time_ahead(const Curve* upper, const Curve* lower, double t) noexcept nogil:
    """Give how long after t that margin is sure to stay above 0."""
    cdef double ahead = margin(upper, lower, t)
    if not 0 < ahead < INFINITY:
        return INFINITY if ahead > 0 else 0
    cdef double closing = (
        padded(lower.slope) - (1 - 2e-5) * upper.slope + 2 * upper.bend * (t - upper.at)
    )
    return 2 * ahead / (padded(sqrt(closing * closing + 4 * upper.bend * ahead)) + closing)


cdef inline size_t tree_bytes(Arm capacity) noexcept nogil:
    return <size_t>capacity * (sizeof(Curve) + 2 * sizeof(Match))


cdef inline void attach_tree(BoundTree* tree, char* memory, Arm capacity) noexcept nogil:
    tree.curves = <Curve*>memory
    tree.matches = <Match*>(tree.curves + capacity)
    tree.capacity = capacity


cdef inline void clear_tree(BoundTree* tree) noexcept nogil:
    cdef Arm arm
    for arm in range(tree.capacity):
        tree.curves[arm] = Curve(0, 0, 0, 0, 0, 0)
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
    cdef bint a_leads, b_leads
    if left.ties and right.ties and (a.mean != b.mean or (a.count != b.count and a.mean < 1)):
        if a.at == 0:
            measure(tree, a, t)
        if b.at == 0:
            measure(tree, b, t)
        a_leads = margin(a, b, t) > 0
        b_leads = margin(b, a, t) > 0
        if not a_leads | b_leads:
            measure(tree, a, t)
            measure(tree, b, t)
            a_leads, b_leads = a.height >= b.height, b.height >= a.height
        left.ties *= a_leads
        right.ties *= b_leads
        expiry = min(expiry, t + time_ahead(a if a_leads else b, b if a_leads else a, t))
    tree.matches[node] = Match(
        expiry, left.winner if left.ties else right.winner, left.ties + right.ties, left.ties
    )


cdef inline void replay(BoundTree* tree, size_t node, double t) noexcept nogil:
    if tree.matches[2 * node].expiry < t:
        replay(tree, 2 * node, t)
    if tree.matches[2 * node + 1].expiry < t:
        replay(tree, 2 * node + 1, t)
    play_match(tree, node, t)


cdef inline void hold(BoundTree* tree, Arm arm, double t) noexcept nogil:
    """Put a ceiling over an arm's rivals: a chord of their highest tangent."""
    cdef size_t node = <size_t>tree.capacity + arm
    cdef double first = 0, last = 0, span = t / LEAD_SHARE + 1
    cdef const Curve* rival
    tree.held, tree.since, tree.until = arm, t, t + span
    while node > 1:
        if tree.matches[node ^ 1].expiry < t:
            replay(tree, node ^ 1, t)
        tree.until = min(tree.until, tree.matches[node ^ 1].expiry)
        if tree.matches[node ^ 1].ties:
            rival = &tree.curves[tree.matches[node ^ 1].winner]
            first, last = max(first, tangent(rival, t)), max(last, tangent(rival, t + span))
        node //= 2
    tree.ceiling = -expm1(-first) * (1 + 1e-15)
    tree.rise = (1 - tree.ceiling + 1e-14) * (last - first) / span


cdef inline bint held_leads(const BoundTree* tree, double t) noexcept nogil:
    """Tell whether the held arm is sure to be the sole leader, without computing its height.

    kl(m, q) is the integral from m to q of (x - m) g(x), where g(x) = 1 / (x (1 - x)). Since the
    fourth derivative of g is positive, Lobatto's rule overestimates it, as
    (q - m)^2 (2 g(m) + 25 g(0.4 m + 0.6 q) + 9 g(q)) / 72.
    """
    cdef double m = tree.curves[tree.held].mean, count = tree.curves[tree.held].count
    cdef double q = tree.ceiling + tree.rise * (t - tree.since)
    cdef double gap = q - m, at_m = m * (1 - m), at_q = q * (1 - q)
    cdef double between = (m + 0.6 * gap) * (1 - m - 0.6 * gap)
    return m > q or (
        q < 1
        and count * gap * gap * (between * (2 * at_q + 9 * at_m) + 25 * at_m * at_q)
        < 72 * at_m * at_q * between * level(t, count, tree.by_share)
    )


cdef inline Match find_leaders(BoundTree* tree, double t) noexcept nogil:
    """Give the final match at t. The tree must have been cleared if t has fallen."""
    if likely(tree.held != NO_ARM):
        if unlikely(t > tree.until):
            hold(tree, tree.held, t)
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
