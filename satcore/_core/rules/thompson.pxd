from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport log

from satcore._core.models.divergence cimport signed_evidence
from satcore._core.rules.screening cimport ScreeningKernel
from satcore._core.selection.kernel cimport Kernel, mean_of
from satcore._core.structures cimport Arm, likely


cdef class ThompsonKernel(ScreeningKernel):
    pass


cdef inline double evidence_of(Kernel kernel, Arm arm, double threshold,
                               double scale) noexcept nogil:
    """SatThompson's evidence that a tried arm reaches the threshold: negative if its mean does not.

    For revenue the divergence is that of Poisson counts of sales the size of the pool's dispersion.
    Until the first sale that size is unknown, and no arm is worth waiting on.
    """
    cdef double divergence, count = kernel.tallies[arm].count, mean = mean_of(kernel, arm)
    if likely(not kernel.revenue):
        return signed_evidence(count, mean, threshold, kernel.bernoulli, scale)
    if threshold <= 0:
        return kernel.tallies[arm].sum
    if kernel.pool.sales == 0:
        return -DBL_MAX / 2
    divergence = threshold - mean + (mean * log(mean / threshold) if mean > 0 else 0)
    divergence = min(max(count * divergence / kernel.pool.dispersion, DBL_MIN), DBL_MAX / 2)
    return -divergence if mean < threshold else divergence
