from satcore._core.models.win_probability cimport WinProbability
from satcore._core.selection.kernel cimport Kernel
from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport Arm


# The chances of a Thompson draw. It has an entry for each of some slots, and then one for all the
# arms without a slot.
ctypedef struct ProbabilityTable:
    Arm size        # the entries for slots
    Arm copies      # the arms without one
    Arm* slots      # by entry, or NULL if the entries are all the slots in order
    double* passed  # by entry: the chances up to and including it


cdef WinProbability make_calculator(family)
cdef int fill_table(ProbabilityTable* table, WinProbability calculator,
                    Kernel kernel) except -1 nogil
# In these two, NO_ARM stands for an arm without a slot.
cdef Arm draw_from_table(const ProbabilityTable* table, bitgen_t* rng) noexcept nogil
cdef double chance_in_table(const ProbabilityTable* table, Arm slot) noexcept nogil
