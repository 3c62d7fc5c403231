from libc.math cimport INFINITY, log
from libc.stdint cimport uint64_t

from satcore._core.serving.request cimport Request
from satcore._core.structures cimport Arm


# Both need a request that was opened with its eligible arms listed.
cdef int fill_shares(Request request, double* shares) except -1
cdef Arm draw_for_user(Request request, uint64_t user, double* propensity) except -1


cdef inline uint64_t scramble(uint64_t bits) noexcept nogil:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline bint wins_race(uint64_t user, uint64_t arm, double share, double* best) noexcept nogil:
    """Enter an arm in a user's race, whose `best` starts as INFINITY. Say whether it now leads.

    An arm's time is an exponential variate, fixed by the user and the arm, over its share. So it
    wins for that share of the users, and a change of the shares moves few users.
    """
    cdef double uniform = (<double>(scramble(user + scramble(arm)) >> 12) + 0.5) * 2.0 ** -52
    if share <= 0 or 1 - uniform >= best[0] * share:  # 1 - u is below -ln u, and far cheaper
        return False
    cdef double time = -log(uniform) / share
    if time >= best[0] and best[0] != INFINITY:
        return False
    best[0] = time
    return True
