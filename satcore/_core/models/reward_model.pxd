from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport fmax, log, sqrt

from satcore._core.models.divergence cimport sat_bernoulli_kl, sat_gaussian_kl
from satcore._core.models.family cimport Belief, Family, Tally, beta_belief
from satcore._core.models.revenue cimport SHARPNESS, Pool, revenue_posterior
from satcore._core.structures cimport Line, likely


# What a rule assumes of its rewards. All arithmetic that depends on their family is in this file.
ctypedef struct RewardModel:
    bint is_rate      # rewards lie in [0, 1]
    bint is_normal    # they have a scale, and beliefs are normal; all other beliefs are Beta
    bint has_amounts  # they are sales of any size, so each arm has Amounts too
    double least, most  # of a reward
    Belief prior
    double scale
    Pool pool


cdef RewardModel ANY_REWARDS  # the model of a rule that names no family

cdef RewardModel model_of(object options) except *
cdef Family family_of(const RewardModel* model, bint precise)
cdef int refuse(const RewardModel* model, double reward) except -1


cdef inline int require_reward(const RewardModel* model, double reward) except -1:
    return 0 if likely(model.least <= reward <= model.most) else refuse(model, reward)


cdef inline Belief posterior(const RewardModel* model, Tally tally, double sales) noexcept nogil:
    if likely(model.is_rate):
        return beta_belief(model.prior, tally.count, tally.sum)
    if model.has_amounts:
        return revenue_posterior(model.prior, model.pool, tally, sales)
    if tally.count == 0:
        return model.prior
    cdef double from_data = tally.count / (model.scale * model.scale), mean = model.prior.first
    cdef double precision = 1 / (model.prior.second * model.prior.second) + from_data
    mean += from_data / precision * (tally.sum / tally.count - mean)
    return Belief(mean, 1 / sqrt(precision))


cdef inline Belief belief(const RewardModel* model, Tally tally, double sales) noexcept nogil:
    """Give the distribution from which a rule draws an arm's mean."""
    cdef Belief found = posterior(model, tally, sales)
    if not model.has_amounts:
        return found
    cdef double factor = 1 + (SHARPNESS - 1) * fmax(1 - 1 / found.first, 0)  # it keeps the mean
    return Belief(found.first * factor, found.second * factor)


cdef inline Line estimate(const RewardModel* model, Tally tally, double sales) noexcept nogil:
    """Give the posterior's mean and standard deviation, in a unit that keeps the second below 1."""
    cdef Belief found = posterior(model, tally, sales)
    cdef double mean, size = found.first + found.second
    if model.is_rate:
        mean = found.first / size
        return Line(mean, sqrt(mean * (found.second / size) / (size + 1)))
    if model.is_normal:
        return Line(found.first / model.prior.second, found.second / model.prior.second)
    return Line(found.first / found.second, sqrt(found.first) / found.second)


cdef inline double successes(const RewardModel* model, Tally tally, double sales) noexcept nogil:
    """Count the events that make an arm's mean certain."""
    return sales if model.has_amounts else tally.count if model.is_normal else tally.sum


# In the functions below, `unit` is the standard deviation of normal rewards. Amounts count as a
# Poisson number of sales, each of the size `unit`.

cdef inline double evidence(const RewardModel* model, double count, double mean, double level,
                            double unit) noexcept nogil:
    """Give n KL(mean, level), the evidence of that many rewards against a true mean of `level`."""
    if likely(model.is_rate):
        return count * sat_bernoulli_kl(mean, level)
    if model.is_normal:
        return count * sat_gaussian_kl(mean, level, unit)
    return count * max(level - mean + (mean * log(mean / level) if mean > 0 else 0), 0.0) / unit


cdef inline double signed_evidence(const RewardModel* model, Tally tally,
                                   double threshold) noexcept nogil:
    """Give the evidence that a tried arm reaches the threshold, negated if its mean does not.

    It is then negative even if the divergence rounds to 0, so the sign tells the cases apart.
    Until the first sale, the size of sales is unknown, and no arm is worth waiting on.
    """
    cdef double mean = tally.sum / tally.count, unit = model.scale
    if not likely(model.is_rate or model.is_normal):
        if threshold <= 0:
            return tally.sum
        if model.has_amounts and model.pool.sales == 0:
            return -DBL_MAX / 2
        unit = model.pool.dispersion
    cdef double found = min(DBL_MAX, evidence(model, tally.count, mean, threshold, unit))
    return -max(found, DBL_MIN) if mean < threshold else found


cdef inline double variance_at(const RewardModel* model, double mean, double unit) noexcept nogil:
    """Give the variance of rewards that have this mean."""
    if likely(model.is_rate):
        return mean * (1 - mean)
    return unit * unit if model.is_normal else mean * unit


cdef inline double shifted(const RewardModel* model, double mean, double ratio,
                           double shift) noexcept nogil:
    """Add `shift` to a normal mean. Multiply any other, or the odds of a rate, by `ratio`."""
    if likely(model.is_rate):
        return mean * ratio / (1 + mean * (ratio - 1))
    return mean + shift if model.is_normal else mean * ratio


cdef inline double views_for_success(const RewardModel* model, double mean,
                                     double unit) noexcept nogil:
    """Give the rewards with this mean that say as much as one success. Normal ones need four."""
    cdef double variance = variance_at(model, mean, unit)
    return 1 / variance if model.is_rate else 4 if model.is_normal else variance / (mean * mean)
