from satcore._core.models.family cimport Belief
from satcore._core.stream cimport bitgen_t


# A belief in the terms of a duel. The larger its last two numbers, the narrower it is.
ctypedef struct Outline:
    double centre         # the odds of a Beta belief, or the mean of a normal one
    double first, second  # each shape less a third; or the precision, twice


# A bound on the chance that a rival's draw beats the leader's. It holds while the rival's centre is
# no higher than in the outline that it was made from, the leader's no lower, and neither is wider.
ctypedef struct Duel:
    double chance    # infinite if there is no useful bound
    double distance  # of the plane from the origin
    double ratio     # the cube root of the rival's odds over the leader's
    double accepted  # at most the product of the four gamma draws' chances to be accepted


cdef Duel bound_duel(Outline rival, Outline leader, bint is_normal) noexcept nogil
cdef double draw_winner(const Duel* duel, Belief rival, Belief leader, bint is_normal,
                        bitgen_t* rng) noexcept nogil


cdef inline Outline outline_of(Belief belief, bint is_normal) noexcept nogil:
    if is_normal:
        belief.second = 1 / (belief.second * belief.second)
        return Outline(belief.first, belief.second, belief.second)
    cdef double first = belief.first - 1.0 / 3, second = belief.second - 1.0 / 3
    return Outline(first / second, first, second)


cdef inline Belief lifted(Belief rival, bint is_normal) noexcept nogil:
    """Give the belief that a rival duels with. A first shape below 1 is raised by 1, and
    `draw_winner` then lowers the draw to make up for it."""
    return Belief(rival.first + (rival.first < 1 and not is_normal), rival.second)
