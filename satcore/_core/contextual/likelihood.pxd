from libc.math cimport exp


# What one reward says of its score s, as the Gaussian factor exp(moment s - precision s^2 / 2).
# Sites add up, and do not include the prior.
ctypedef struct Site:
    double precision
    double moment


# The logistic function's mean over a normal score, and those of its complement and derivatives.
ctypedef struct Logistic:
    double chance, rest, slope, curve


# It also gives the reward that it had `expected`.
cdef Site logistic_site(double mean, double variance, double reward, double exposure,
                        double* expected) noexcept nogil


cdef inline Site linear_site(double reward, double exposure) noexcept nogil:
    """The site of a reward that is its exposure times its score, plus noise of variance 1."""
    return Site(exposure * exposure, exposure * reward)


cdef inline double logistic(double score) noexcept nogil:
    return 1 / (1 + exp(-score))
