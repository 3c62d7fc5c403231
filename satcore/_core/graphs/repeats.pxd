# Notices a policy iteration that rounding has sent round in circles (Brent 1980).

from libc.stdint cimport uint64_t

from satcore._core.workspace cimport Index


ctypedef struct History:  # starts as zeros
    uint64_t rounds
    uint64_t fingerprint  # of the choices in the last round whose number was a power of two


cdef inline bint repeats(History* history, const Index* choices, Index size) noexcept nogil:
    cdef uint64_t fingerprint = 1
    cdef Index choice
    for choice in choices[:size]:
        fingerprint = (fingerprint ^ (fingerprint >> 32) ^ <uint64_t>choice) * 0x9E3779B97F4A7C15ULL
    if history.rounds and fingerprint == history.fingerprint:
        return True
    history.rounds += 1
    if history.rounds & (history.rounds - 1) == 0:
        history.fingerprint = fingerprint
    return False
