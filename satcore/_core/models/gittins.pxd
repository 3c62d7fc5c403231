from satcore._core.models.family cimport Belief, Tally
from satcore._core.structures cimport Arm


cdef enum:
    MOST_FITTED = 2048  # arms; of more, the fit takes an even sample


cdef double index_shortfall(Belief belief, double threshold, double horizon) noexcept nogil
cdef Belief fit_prior(const Tally* tallies, const Arm* arms, Arm size, double centre) noexcept nogil
