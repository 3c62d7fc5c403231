# The index structures of include/satcore, whose headers document them.

from libc.stdint cimport int32_t


cdef extern from * nogil:  # Cython's own branch hints
    bint likely(bint condition)
    bint unlikely(bint condition)


cdef extern from "satcore/arm.h" nogil:
    ctypedef int32_t Arm "sat_arm"
    const Arm NO_ARM "SAT_NO_ARM"


cdef extern from "satcore/rank_set.h" nogil:
    ctypedef struct RankSet "sat_rank_set":
        char* members
        Arm size

    size_t sat_rank_set_bytes(Arm capacity)
    void sat_rank_set_attach(RankSet* set, char* memory, Arm capacity)
    void sat_rank_set_clear(RankSet* set)
    void sat_rank_set_put(RankSet* set, Arm arm, bint member)
    Arm sat_rank_set_member(const RankSet* set, Arm rank)


cdef extern from "satcore/tournament.h" nogil:
    const double ABSENT "SAT_ABSENT"

    ctypedef struct Line "sat_line":
        double base
        double slope

    ctypedef struct Lead "sat_lead":
        double index
        Arm arm
        Arm ties

    ctypedef struct Tournament "sat_tournament":
        pass

    double sat_line_at(Line line, double c)
    double sat_line_gap(Line a, Line b, double c)
    size_t sat_tournament_bytes(Arm capacity)
    void sat_tournament_attach(Tournament* tree, char* memory, Arm capacity)
    void sat_tournament_clear(Tournament* tree)
    Line sat_tournament_line(const Tournament* tree, Arm arm)
    void sat_tournament_enter(Tournament* tree, Arm arm, double base, double slope)
    void sat_tournament_withdraw(Tournament* tree, Arm arm)
    Lead sat_tournament_lead(Tournament* tree, double c)
    Lead sat_tournament_steady_lead(Tournament* tree, double limit)
    bint sat_tournament_leads(const Tournament* tree, Lead lead, Arm arm)
    Arm sat_tournament_leader(const Tournament* tree, Arm rank)


cdef extern from "satcore/inlining.h" nogil:
    void prefetch "SAT_PREFETCH"(const void* address)
