"""Each arm's mean of each metric in any context, and how uncertain that is.

A mean is linear in the context. Its weights are the sum of those that all arms share and the arm's
own, so what one arm shows of a context holds for the others until they show otherwise. Without a
context only the constant is left, and the estimate is the arm's mean, drawn towards its prior.

A cost is estimated in the same way, as a multiple of the arm's stated cost.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

from satcore._core.contextual.algebra cimport multiply, solve_posterior, solving_room
from satcore._core.contextual.vectors cimport rounded_up, vectors
from satcore._core.models.metric_sums cimport gram_row, moments_of, spread_of
from satcore._core.workspace cimport release, resize

# The constants here and in router.pyx and pricing.pyx were tuned on simulated arms and on the table
# mmlupro of `bench/routing.py`, which reports others too.

# An arm starts from that many values, which are better than the level by HOPE deviations, so that
# it is tried. Its reward starts from up to DEARER more, if it is dearer than the cheapest arm.
cdef double PRIOR_VALUES = 4, HOPE = 0.6, DEARER = 0.2
# Where few requests are graded, finding out about a bad arm spoils many. So the hope then shrinks
# by up to DOUBT, and that in dear arms grows by up to TRUST: those are tried first.
cdef double DOUBT = 2.1, TRUST = 3.1
cdef double DEAR = 2  # times the median cost: an arm that is dearer still is hoped no more of

# The values that it takes to half believe a category's effect: on one arm, and on all of them.
cdef double OWN_EFFECT = 150, SHARED_EFFECT = 70
cdef double OWN_COST_EFFECT = 5, SHARED_COST_EFFECT = 1
cdef double SURPRISE = 9  # the squared deviations past which an arm's effect is held back less
cdef double NUMBERS_AS_A_CATEGORY = 5  # so many numbers together are expected to matter as much

cdef double OWN_VARIANCE_AFTER = 20  # values, with which an arm's own variance counts for half
cdef double COST_WEIGHT = 2  # the bills that a stated cost counts for
cdef double LEAST_COST = 0.1  # of an arm in any context, as a share of its usual one
cdef double BEST_CAUTION = 1  # the standard errors that are added to the best arm's mean


# The scratch of one metric's fit. Its contexts are centred on their mean.
ctypedef struct Fit:
    Py_ssize_t width, stride
    double* centre
    double* own_variances     # of the prior of each of an arm's own weights, over the values'
    double* widened           # what the arm at hand has on top of those
    double* shared_variances  # the same for the shared ones
    double* moments
    double* shared_moments
    double* shared
    double* spare
    double* shared_gram
    double* gram
    double* solving


@cython.final
cdef class Estimates:
    def __cinit__(self, MetricSums sums not None, double slack):
        self.metrics, self.width, self.slack = sums.metrics, sums.width, slack
        self.stride = rounded_up(self.width, 4) if self.width > 1 else 1
        self.summaries = <Summary*>resize(NULL, self.metrics, sizeof(Summary))
        cdef Py_ssize_t size = (7 + 2 * self.stride) * self.stride + solving_room(self.stride)
        self.room = <double*>resize(NULL, size, sizeof(double))

    def __dealloc__(self):
        release(self.summaries)
        release(self.weights)
        release(self.room)

    cdef int reserve(self, Arm capacity) except -1:
        """Make room for that many arms. It must be fitted again afterwards."""
        cdef Py_ssize_t stride = self.stride, entries = self.metrics * capacity
        if capacity > self.capacity:
            self.weights = <double*>resize(
                self.weights, entries, (2 + 2 * stride + stride * stride) * sizeof(double)
            )
            self.widened = self.weights + entries * stride
            self.usual = self.widened + entries * stride
            self.errors = self.usual + entries
            self.covariances, self.capacity = self.errors + entries, capacity
        return 0

    cdef void fit(self, MetricSums sums) noexcept nogil:
        cdef Py_ssize_t metric, cost = self.metrics - 1
        self.size = sums.size
        memset(self.widened, 0, self.metrics * self.size * self.stride * sizeof(double))
        fit_metric(self, sums, cost)
        survey_costs(self)
        for metric in range(cost):
            summarise(self, sums, metric)
            if fit_metric(self, sums, metric):
                fit_metric(self, sums, metric)

    cdef void predict(self, const double* context, double* means, double* variances) noexcept nogil:
        """Fill two adjacent tables for a context with features, padded with 0 to the stride."""
        cdef Py_ssize_t i, stride = self.stride, entries = self.metrics * self.size
        cdef Py_ssize_t uncertain = entries - self.size
        # That may write past the means, but no further than the variances, which follow them.
        vectors.dots(means, self.weights, stride, NULL, entries, context, stride)
        for i in range(uncertain):
            variances[i] = max(
                vectors.quadratic(self.covariances + i * stride * stride, stride, context), 0.0
            )
        for i in range(uncertain, entries):
            means[i] = max(means[i], LEAST_COST * self.usual[i])

    cdef double mean_at(self, Arm arm, Py_ssize_t metric, const double* context) noexcept nogil:
        cdef const double* weights = self.weights + (metric * self.size + arm) * self.stride
        return vectors.dot(weights, context, self.width) if self.width > 1 else weights[0]

    cdef double adjusted(self, MetricSums sums, Arm arm, Py_ssize_t metric,
                         double value) noexcept nogil:
        """Give what a value in the context at hand would have been in the arm's usual ones.

        The change detector needs that, since an arm's contexts change with the prices.
        """
        cdef Sums* arms = sums_of(sums, arm, metric)
        if self.width == 1 or not arms.tally.count > 0:
            return value
        cdef const double* weights = self.weights + (metric * self.size + arm) * self.stride
        cdef double usual = 0, own = self.mean_at(arm, metric, sums.context)
        cdef Py_ssize_t i
        for i in range(1, self.width):
            usual += weights[i] * gram_row(arms, self.width, i)[0]
        usual = weights[0] + usual / arms.tally.count
        if sums.gauges[metric].model.is_rate:  # It must stay in [0, 1], as the detector expects.
            usual, own = min(max(usual, 0.0), 1.0), min(max(own, 0.0), 1.0)
            if own < usual:
                return 1 - (1 - value) * (1 - usual) / (1 - own)
            return value * usual / own if own > 0 else value
        if not sums.gauges[metric].model.has_amounts:
            return value + usual - own
        return value * (usual / max(own, LEAST_COST * usual)) if usual > 0 else value


cdef void survey_costs(Estimates own) noexcept nogil:
    """Find the least and the largest of the arms' costs, and bisect for their median."""
    cdef const double* costs = own.usual + (own.metrics - 1) * own.size
    cdef double middle, low, high
    cdef Arm arm, below
    cdef int _step
    own.cheapest, own.dearest = INFINITY, 0
    for arm in range(own.size):
        own.cheapest, own.dearest = min(own.cheapest, costs[arm]), max(own.dearest, costs[arm])
    low, high = own.cheapest, own.dearest
    for _step in range(16):
        middle, below = (low + high) / 2, 0
        for arm in range(own.size):
            below += costs[arm] <= middle
        if 2 * below > own.size:
            high = middle
        else:
            low = middle
    own.median_cost = high


cdef void summarise(Estimates own, MetricSums sums, Py_ssize_t metric) noexcept nogil:
    """Find a metric's level and deviation. A relative level follows the best tried arm."""
    cdef double level = sums.gauges[metric].level, best = -INFINITY, deviation, count
    cdef const Sums* arms
    cdef Arm arm, busiest = 0
    if metric == 0 and own.slack:
        for arm in range(own.size):
            if sums_of(sums, arm, 0).tally.count > sums_of(sums, busiest, 0).tally.count:
                busiest = arm
        arms = sums_of(sums, busiest, 0)
        level = (arms.tally.sum + 0.5 * sums.gauges[0].model.is_rate) / (arms.tally.count + 1)
    deviation = sqrt(sums.pooled_variance(metric, level))
    if metric == 0 and own.slack:
        for arm in range(own.size):
            arms = sums_of(sums, arm, 0)
            count = arms.tally.count + OWN_VARIANCE_AFTER
            best = max(best, (
                (arms.tally.sum + OWN_VARIANCE_AFTER * level) / count
                + BEST_CAUTION * deviation / sqrt(count)
            ))
        best = min(best, sums.gauges[0].model.most)
        level = best - own.slack * fabs(best)
    own.summaries[metric] = Summary(level, deviation)


cdef double rate_of_bills(MetricSums sums) noexcept nogil:
    """Give what a stated cost of 1 comes to in the bills' unit, or 1 without any bills.

    It is the least of the arms' rates, so that one arm's rise does not keep others from a trial.
    """
    cdef double rate = INFINITY
    cdef const Sums* own
    cdef Arm arm
    for arm in range(sums.size):
        own = sums_of(sums, arm, sums.metrics - 1)
        if own.basis > 0 and own.tally.count > 0 and own.tally.sum > 0:
            rate = min(rate, own.tally.sum / own.tally.count / own.basis)
    return rate if rate < INFINITY else 1


cdef bint fit_metric(Estimates own, MetricSums sums, Py_ssize_t metric) noexcept nogil:
    """Fit the arms' weights given the shared ones, then those, and then the arms' again.

    It says whether it has widened any prior, and so should be run once more.
    """
    cdef Py_ssize_t i, stride = own.stride, first = metric * own.size
    cdef bint is_cost = metric == own.metrics - 1, has_widened = False
    cdef double prior = 1, unit = 1, variance = 0, share
    cdef double span = min(own.dearest, DEAR * own.median_cost or own.dearest) - own.cheapest
    cdef const double* costs = own.usual + (own.metrics - 1) * own.size
    cdef Summary summary = own.summaries[metric]
    cdef double ungraded = ungraded_share(sums, metric)
    cdef double rate = rate_of_bills(sums) if is_cost else 1
    cdef Fit fit = open_fit(own, sums, metric)
    cdef double* weights
    cdef Sums* arms
    cdef Arm arm
    for arm in range(own.size):
        arms, weights = sums_of(sums, arm, metric), own.weights + (first + arm) * stride
        fit.widened = own.widened + (first + arm) * stride
        if is_cost:
            prior, unit = arms.basis > 0, arms.basis * rate or 1
        else:
            share = min((costs[arm] - own.cheapest) / span, 1.0) if span > 0 else 0
            prior = HOPE - DOUBT * ungraded + (DEARER + TRUST * ungraded) * sqrt(share)
            prior = summary.level + sums.gauges[metric].model.sign * summary.deviation * (
                prior if metric == 0 else HOPE
            )
        fit_arm(&fit, arms, prior, unit, weights, own.covariances + (first + arm) * stride * stride,
                prior > 0 or not is_cost)
        own.usual[first + arm] = prior
    solve_shared(&fit)
    for arm in range(own.size):
        arms, weights = sums_of(sums, arm, metric), own.weights + (first + arm) * stride
        fit.widened = own.widened + (first + arm) * stride
        if not is_cost:
            variance = summary.deviation * summary.deviation
            variance = max(variance, (
                (spread_of(arms) + OWN_VARIANCE_AFTER * variance)
                / (max(arms.tally.count - 1, 0.0) + OWN_VARIANCE_AFTER)
            ))
            own.errors[first + arm] = sqrt(
                variance / (max(arms.tally.count, 0.0) + 1 / fit.own_variances[0])
            )
        finish_arm(&fit, own.usual[first + arm], weights,
                   own.covariances + (first + arm) * stride * stride, variance,
                   arms.basis > 0 or not is_cost)
        if not is_cost:
            has_widened |= widen(
                &fit, weights, own.covariances + (first + arm) * stride * stride, variance
            )
        for i in range(own.width if is_cost else 0):
            weights[i] *= arms.basis * rate or 1
        own.usual[first + arm] = own.mean_at(
            arm, metric, sums.sample + 1 if own.width > 1 and sums.sample[1] > 0.5 else fit.centre
        )
        if is_cost:
            own.usual[first + arm] = max(own.usual[first + arm], 0.0)
    return has_widened


cdef bint widen(Fit* fit, const double* weights, const double* covariance,
                double variance) noexcept nogil:
    """Widen the prior of each of an arm's own weights that its values clearly speak against.

    Most such effects are small, so the prior is narrow. But an arm that is poor on one task may be
    good on another, and a few values must then suffice to show that (Tipping and Faul 2003).
    """
    cdef Py_ssize_t i
    cdef double precision, information, residual
    cdef bint has_widened = False
    for i in range(1, fit.width):
        precision = 1 / (fit.own_variances[i] + fit.widened[i])
        information = precision * (1 - precision * covariance[i * fit.stride + i] / variance)
        residual = precision * (weights[i] - fit.shared[i])
        if information > 1e-6 * precision and residual ** 2 > SURPRISE * information * variance:
            fit.widened[i] += (residual ** 2 / (information * variance) - SURPRISE) / information
            has_widened = True
    return has_widened


cdef Fit open_fit(Estimates own, MetricSums sums, Py_ssize_t metric) noexcept nogil:
    """Lay out the scratch, and find the contexts' centre and the weights' priors."""
    cdef Py_ssize_t i, stride = own.stride
    cdef double* room = own.room
    cdef Fit fit = Fit(
        own.width, stride, room, room + stride, NULL, room + 2 * stride, room + 3 * stride,
        room + 4 * stride, room + 5 * stride, room + 6 * stride, room + 7 * stride,
        room + (7 + stride) * stride, room + (7 + 2 * stride) * stride,
    )
    cdef bint is_cost = metric == own.metrics - 1
    cdef double count = 0, squares, variance, numbers = 0
    cdef Arm arm
    memset(room, 0, (7 + stride) * stride * sizeof(double))
    fit.centre[0] = 1
    fit.own_variances[0] = 1 / (COST_WEIGHT if is_cost else PRIOR_VALUES)
    fit.shared_variances[0] = 1e-12
    for arm in range(own.size if own.width > 1 else 0):
        count += sums_of(sums, arm, metric).tally.count
    for i in range(1, own.width):
        squares = 0
        for arm in range(own.size):
            fit.centre[i] += gram_row(sums_of(sums, arm, metric), own.width, i)[0]
            squares += gram_row(sums_of(sums, arm, metric), own.width, i)[i]
        # A feature of only 0 and 1 is a category, whose effect is no larger for being rare.
        variance = 1
        if count > 0 and fabs(squares - fit.centre[i]) > 1e-6 * squares:
            variance = squares / count - (fit.centre[i] / count) ** 2
            variance = max(variance, 1e-12 * squares / count, 1e-200)
            fit.spare[i], numbers = 1, numbers + 1
        fit.centre[i] /= count if count > 0 else 1
        fit.own_variances[i] = 1 / variance / (OWN_COST_EFFECT if is_cost else OWN_EFFECT)
        fit.shared_variances[i] = 1 / variance / (SHARED_COST_EFFECT if is_cost else SHARED_EFFECT)
    for i in range(1, own.width):
        if fit.spare[i]:
            fit.own_variances[i] *= min(NUMBERS_AS_A_CATEGORY / numbers, 1.0)
            fit.shared_variances[i] *= min(NUMBERS_AS_A_CATEGORY / numbers, 1.0)
    return fit


cdef void fit_arm(Fit* fit, Sums* sums, double prior, double unit, double* weights,
                  double* covariance, bint shares) noexcept nogil:
    """Solve for an arm's own weights if the shared ones are 0, and add what it says of those."""
    cdef Py_ssize_t i, j, width = fit.width, stride = fit.stride
    cdef double count = max(sums.tally.count, 0.0), first
    cdef const double* centre = fit.centre
    cdef const double* row
    cdef double* gram = fit.gram
    fit.moments[0] = sums.tally.sum / unit - prior * count
    if width == 1:
        covariance[0] = 1 / (count + 1 / fit.own_variances[0])
        weights[0] = covariance[0] * fit.moments[0]
        return
    if count == 0:  # Most users record no bills, so this saves half of the solving.
        memset(weights, 0, stride * sizeof(double))
        memset(covariance, 0, stride * stride * sizeof(double))
        for i in range(width):
            covariance[i * stride + i] = fit.own_variances[i]
        return
    gram[0] = count
    for i in range(1, width):
        row = gram_row(sums, width, i)
        gram[i * stride] = first = row[0] - count * centre[i]
        for j in range(1, i + 1):
            gram[i * stride + j] = row[j] - row[0] * centre[j] - centre[i] * gram[j * stride]
        fit.moments[i] = (
            (moments_of(sums)[i] - centre[i] * sums.tally.sum) / unit - prior * first
        )
    for i in range(width):
        fit.spare[i] = fit.own_variances[i] + fit.widened[i]
    solve_posterior(weights, covariance, gram, fit.moments, NULL, fit.spare, width, stride,
                    fit.solving)
    for i in range(width if shares else 0):
        fit.spare[i] = 1 / (fit.own_variances[i] + fit.widened[i])
        fit.shared_moments[i] += fit.spare[i] * weights[i]
        fit.shared_gram[i * stride + i] += fit.spare[i]
        for j in range(i + 1):
            fit.shared_gram[i * stride + j] -= (
                fit.spare[i] * covariance[i * stride + j] * fit.spare[j]
            )


cdef void solve_shared(Fit* fit) noexcept nogil:
    """Solve for the shared weights. Arms share no constant, so only a context has any."""
    if fit.width > 1:
        solve_posterior(fit.shared, fit.shared_gram, fit.shared_gram, fit.shared_moments, NULL,
                        fit.shared_variances, fit.width, fit.stride, fit.solving)


cdef void finish_arm(Fit* fit, double prior, double* weights, double* covariance, double variance,
                     bint shares) noexcept nogil:
    """Add the shared weights and the prior, and go back to contexts that are not centred.

    The covariance stays that of the arm's own weights, since an error that all arms share does not
    bear on the choice between them.
    """
    cdef Py_ssize_t i, j, width = fit.width, stride = fit.stride
    if width == 1:
        weights[0] += prior
        covariance[0] *= variance
        return
    if shares:
        for i in range(width):
            fit.moments[i] = fit.shared[i] / (fit.own_variances[i] + fit.widened[i])
        multiply(fit.spare, covariance, fit.moments, stride)
        vectors.add_scaled(weights, 1, fit.spare, stride)
    weights[0] += prior - vectors.dot(weights + 1, fit.centre + 1, width - 1)
    for i in range(width):
        covariance[i * stride] -= vectors.dot(
            covariance + i * stride + 1, fit.centre + 1, width - 1
        )
    for j in range(1, width):
        covariance[j] = covariance[j * stride]
    covariance[0] -= vectors.dot(covariance + 1, fit.centre + 1, width - 1)
    for i in range(width * stride):
        covariance[i] *= variance
