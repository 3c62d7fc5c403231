from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport fmax, fmin, log, sqrt

from satcore._core.models.divergence cimport sat_bernoulli_kl, sat_gaussian_kl
from satcore._core.models.family cimport Belief, Family, Tally, beta_belief
from satcore._core.models.revenue cimport SHARPNESS, Pool, revenue_posterior
from satcore._core.structures cimport Line, likely, unlikely


# What a rule assumes of its rewards. All arithmetic that depends on their family is in this file.
ctypedef struct RewardModel:
    bint is_rate      # rewards lie in [0, 1]
    bint is_normal    # they have a scale, and beliefs are normal; all other beliefs are Beta
    bint has_amounts  # they are sales of any size, so each arm has Amounts too
    double least, most  # of a reward
    double sign  # 1, or -1 where lower is better. A mean times this is the arm's merit
    Belief prior
    double scale
    Pool pool


cdef enum:
    # A flat prior credits an arm with one success, so that a greedy rule gives it a fair trial.
    # Where lower is better, the estimate takes that one back and forgives the arm one harm instead.
    FORGIVEN = 2


cdef RewardModel ANY_REWARDS  # the model of a rule that names no family

cdef RewardModel model_of(object options) except *
cdef Family family_of(const RewardModel* model, bint precise)
cdef int refuse(const RewardModel* model, double reward) except -1


cdef inline int require_reward(const RewardModel* model, double reward) except -1:
    return 0 if likely(model.least <= reward <= model.most) else refuse(model, reward)


cdef inline bint reaches(const RewardModel* model, double mean, double level) noexcept nogil:
    return model.sign * mean >= model.sign * level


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


cdef inline Belief mirrored(const RewardModel* model, Belief found, double sales) noexcept nogil:
    """Turn a posterior round, so that the lowest mean gives the largest draw.

    Amounts are not sharpened, and without a sale they keep the low tail of the chance of one.
    Otherwise an arm with few rewards would all but never beat one whose costs are rare.
    """
    if model.is_normal:
        return Belief(-found.first, found.second)
    cdef double factor = 1
    if model.has_amounts and sales < 1:
        factor = fmin((model.prior.first + sales) / found.first, 1)
    return Belief(found.second * factor, found.first * factor)


cdef inline Belief belief(const RewardModel* model, Tally tally, double sales) noexcept nogil:
    """Give the distribution from which a rule draws an arm's merit."""
    cdef Belief found = posterior(model, tally, sales)
    if unlikely(model.sign < 0):
        return mirrored(model, found, sales)
    if not model.has_amounts:
        return found
    cdef double factor = 1 + (SHARPNESS - 1) * fmax(1 - 1 / found.first, 0)  # it keeps the mean
    return Belief(found.first * factor, found.second * factor)


cdef inline Line estimate(const RewardModel* model, Tally tally, double sales) noexcept nogil:
    """Give an arm's merit and its standard deviation, in a unit that keeps the second below 1."""
    cdef Belief found = posterior(model, tally, sales)
    cdef double size = found.first + found.second
    cdef double events = found.first if likely(model.sign > 0) else FORGIVEN - found.first
    if model.is_rate:
        return Line(events / size, sqrt(found.first / size * (found.second / size) / (size + 1)))
    if model.is_normal:
        size = model.prior.second
        return Line(model.sign * found.first / size, found.second / size)
    return Line(events / found.second, sqrt(found.first) / found.second)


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
    Until the first sale, the size of sales is unknown, and no arm that fails is worth waiting on.
    """
    cdef double mean = tally.sum / tally.count, unit = model.scale
    if not likely(model.is_rate or model.is_normal):
        if threshold <= 0 and model.sign > 0:
            return tally.sum
        if threshold <= 0 or (model.has_amounts and model.pool.sales == 0):
            return tally.count if model.sign < 0 and mean <= threshold else -DBL_MAX / 2
        unit = model.pool.dispersion
    cdef double found = min(DBL_MAX, evidence(model, tally.count, mean, threshold, unit))
    return found if reaches(model, mean, threshold) else -max(found, DBL_MIN)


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
