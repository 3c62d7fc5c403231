from libc.float cimport DBL_MAX, DBL_MIN


cdef extern from "satcore/divergence.h" nogil:
    double sat_bernoulli_kl(double p, double q)
    double sat_gaussian_kl(double p, double q, double scale)
    double sat_bernoulli_lower(double p, double level)
    double sat_bernoulli_upper(double p, double level)


cdef inline double signed_evidence(double count, double mean, double threshold, bint bernoulli,
                                   double scale) noexcept nogil:
    """SatThompson's evidence n KL(mean, threshold), negated if the mean is below the threshold.

    It is then negative even if the divergence rounds to 0, so the sign tells the cases apart.
    """
    cdef double evidence = min(DBL_MAX, count * (
        sat_bernoulli_kl(mean, threshold) if bernoulli else sat_gaussian_kl(mean, threshold, scale)
    ))
    return -max(evidence, DBL_MIN) if mean < threshold else evidence
