cdef extern from "satcore/divergence.h" nogil:
    double sat_bernoulli_kl(double p, double q)
    double sat_gaussian_kl(double p, double q, double scale)
    double sat_bernoulli_lower(double p, double level)
    double sat_bernoulli_upper(double p, double level)
