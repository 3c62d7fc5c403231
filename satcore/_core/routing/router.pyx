"""Shares a request among the arms, given what a unit of each metric is worth.

An arm's *score* is its metrics at those prices, less its cost. The best score has the weight 1, and
another's weight falls with the deviations by which it is behind, much as its chance in a Thompson
draw would (Bian and Jun 2022). The shares so have a closed form: they are the true propensities,
and pricing.pyx can rehearse them on a sample of contexts without drawing a random number.
"""

cimport cython
from libc.math cimport INFINITY, cbrt, fabs, sqrt
from libc.string cimport memcpy, memset

from satcore._core.models.family cimport Tally
from satcore._core.models.metric_sums cimport MOST_METRICS, SAMPLED, TRAFFIC, Sums, sums_of
from satcore._core.workspace cimport release, resize

cdef double LEADERS_PART = 0.2  # of the best score's variance, which counts for every other's too
cdef double STEEPNESS = 0.09  # of a weight, just behind the best score
cdef double FALSE_HOPE = 1.3  # the deviations that a plan takes off the sum of an arm's values
# Up to this many deviations come off the score of an arm with pending requests. Half of that does
# once they are PENDING_RATIO times its earlier ones.
cdef double PENDING_DOUBT = 2, PENDING_RATIO = 2.5

# An arm may have risen unseen by this times its last fall. One that has not fallen may have by that
# many deviations, but by no more than that share of its mean.
cdef double COMEBACK = 1.15, RISE = 1.2, LARGEST_RISE = 0.2
# An arm with this share of the values may be that many deviations better in other contexts.
cdef double BUSY = 0.2
# The factors on the probes of those two kinds. With a context, the second kind needs fewer, since
# most arms are the best somewhere.
cdef double FALLEN_PROBING = 2.5, PROBING = 0.4, CONTEXT_PROBING = 0.12
cdef double FEW_ARMS = 4  # more than these share the probes of so many
cdef double EARLY_VALUES = 2500  # within which probes hardly thin out
cdef double ESCALATION = 6  # the factor on the square of the signs of a rise
cdef double NEAR = 0.25  # the share of a rise within which a gap calls for no more probes

# A shortfall is a running mean over this many requests, and this share of all so far.
cdef double SHORTEST_MEMORY = 1000, SHORTFALL_MEMORY = 0.125
cdef double MOST_PROBING = 0.25  # the largest factor on a probe's weight
cdef double LEAST_SPENDING = 0.02  # that a search for the best arm goes by, of the dearest cost

# A rehearsal takes this many pairs of an arm and a context, but at least that many contexts.
cdef Py_ssize_t REHEARSED = 4096, FEWEST_CONTEXTS = 48


@cython.final
cdef class Router:
    """`slack` is that of a relative threshold, or 0. `pricing.plan` makes it ready to share."""

    def __cinit__(self, MetricSums sums not None, double slack, double explore):
        if not sums.metrics >= 2:
            raise ValueError("a router needs a reward and a cost")
        self.sums, self.estimates, self.explore = sums, Estimates(sums, slack), explore
        self.metrics = sums.metrics
        self.reserve(sums.capacity)

    def __dealloc__(self):
        release(self.pending)

    cdef int reserve(self, Arm capacity) except -1:
        """Make room for that many arms. It must plan again afterwards."""
        cdef Py_ssize_t metrics = self.metrics, width = self.sums.width
        cdef Py_ssize_t contexts = SAMPLED + 1 if width > 1 else 1
        cdef Py_ssize_t size = (9 + (2 + 2 * contexts) * metrics) * capacity + width + 4
        cdef Arm arm
        if capacity <= self.capacity:
            return 0
        self.sums.reserve(capacity)
        self.estimates.reserve(capacity)
        self.pending = <double*>resize(self.pending, size, sizeof(double))
        memset(self.pending, 0, size * sizeof(double))
        self.doubts, self.probes = self.pending + capacity, self.pending + 2 * capacity
        self.floors, self.mix = self.pending + 3 * capacity, self.pending + 4 * capacity
        self.everyone = <Arm*>(self.pending + 5 * capacity)
        self.rises = self.pending + 6 * capacity
        self.offsets = self.rises + metrics * capacity
        self.tables = self.offsets + metrics * capacity
        self.scratch, self.capacity = self.tables + 2 * contexts * metrics * capacity, capacity
        for arm in range(capacity):
            self.everyone[arm] = arm
        return 0

    cdef void prepare(self, double optimism) noexcept nogil:
        """Derive from the fitted estimates all of the plan but its prices.

        With `optimism`, every mean is taken to be better by that many standard errors, and no
        traffic is set aside to learn from.
        """
        cdef Arm arm
        self.size, self.all_pending = self.sums.size, 0
        for arm in range(self.size):
            self.all_pending += self.pending[arm]
        predict_sample(self, optimism)
        memset(self.doubts, 0, 3 * self.capacity * sizeof(double))
        if not optimism:
            set_probes(self)
            if self.estimates.slack:
                set_floors(self)

    cdef const double* tables_for(self, const double* context) noexcept nogil:
        """Give the tables of one request, which last until the next."""
        cdef Py_ssize_t entries = self.metrics * self.size
        if self.sums.width == 1:
            return self.tables
        cdef double* tables = self.tables + 2 * SAMPLED * entries
        self.estimates.predict(context, tables, tables + entries)
        return tables

    cdef void share(self, const double* tables, const Arm* arms, Arm size,
                    double* shares) noexcept nogil:
        """Give each of those arms its share of a request with those tables, before `explore`."""
        cdef Py_ssize_t metric, all = self.size, cost = self.metrics - 1
        cdef const double* variances = tables + self.metrics * all
        cdef double* spreads = self.scratch
        cdef double best = -INFINITY, lead_spread = 0, total = 0, floors = 0
        cdef double score, spread, gap, rise, weight, price
        cdef Arm i, arm
        for i in range(size):
            arm, spread = arms[i], 0
            score = -tables[cost * all + arm]
            for metric in range(cost):
                price = self.prices[metric]
                score += price * tables[metric * all + arm]
                spread += price * price * variances[metric * all + arm]
            if self.doubts[arm]:
                score -= self.doubts[arm] * sqrt(spread)
            shares[i], spreads[i] = score, spread
            if score > best:
                best, lead_spread = score, spread
        lead_spread = LEADERS_PART * lead_spread + self.blur * self.blur + 1e-300
        for i in range(size):
            arm, gap, rise = arms[i], best - shares[i], 0
            weight = weight_at(gap / (self.temper * sqrt(spreads[i] + lead_spread)))
            for metric in range(cost):
                rise += fabs(self.prices[metric]) * self.rises[metric * all + arm]
            if gap < rise:
                weight += self.probes[arm] * sqrt((rise - gap) / (gap + NEAR * rise))
            shares[i], total, floors = weight, total + weight, floors + self.floors[arm]
        if not 0 < total < INFINITY:
            for i in range(size):
                shares[i] = 1.0 / size
            return
        weight = (1 - floors) / total
        for i in range(size):
            shares[i] = shares[i] * weight + self.floors[arms[i]]

    cdef void rehearse(self) noexcept nogil:
        """Work out the mix and the means that the present prices would serve."""
        cdef Py_ssize_t metric, context, size = self.size, entries = self.metrics * size
        cdef double* shares = self.scratch + size
        cdef const double* tables
        cdef double total, evenly = self.explore / size
        cdef Arm arm
        memset(self.mix, 0, size * sizeof(double))
        memset(self.planned, 0, sizeof(self.planned))
        for context in range(self.contexts):
            tables = self.tables + 2 * context * entries
            self.share(tables, self.everyone, self.size, shares)
            for arm in range(size):
                shares[arm] = shares[arm] * (1 - self.explore) + evenly
                self.mix[arm] += shares[arm]
            for metric in range(self.metrics):
                total = 0
                for arm in range(size):
                    total += shares[arm] * (
                        tables[metric * size + arm] + self.offsets[metric * size + arm]
                    )
                self.planned[metric] += total
        for arm in range(size):
            self.mix[arm] /= self.contexts
        for metric in range(self.metrics):
            self.rehearsed[metric] = self.planned[metric] / self.contexts
            self.planned[metric] = (
                self.rehearsed[metric] - sums_of(self.sums, TRAFFIC, metric).shortfall
            )

    cdef void note_shortfall(self, MetricSums sums, Arm arm, double weight) noexcept nogil:
        """Compare the arm of a request that has just been added to some sums with the plan.

        Requests may rule arms out, or be served by another arm than the one chosen. Later plans
        allow for that, as a debt alone would make only a part of it good.
        """
        cdef Py_ssize_t metric
        cdef Sums* traffic
        cdef double gap, memory = 2 * self.all_pending + SHORTEST_MEMORY
        for metric in range(self.metrics):
            if sums_of(self.sums, TRAFFIC, metric).tally.count < 1 and not (
                self.sums.gauges[metric].model.is_rate or self.sums.gauges[metric].is_cost
            ):
                continue  # Without a value, the estimates have no scale.
            traffic = sums_of(sums, TRAFFIC, metric)
            gap = self.rehearsed[metric] - self.estimates.mean_at(arm, metric, sums.context)
            traffic.shortfall += weight * (gap - traffic.shortfall) / (
                memory + SHORTFALL_MEMORY * max(traffic.requests, 0.0)
            )


cdef inline double weight_at(double deviations) noexcept nogil:
    """Give the weight of an arm that is so far behind: near exp(-z^2 / 2), with a long tail."""
    cdef double z = min(deviations, 1e9), weight = 1 / (1 + z * (STEEPNESS + z / 16))
    weight *= weight
    weight *= weight
    return weight * weight


cdef void predict_sample(Router own, double optimism) noexcept nogil:
    """Fill the sampled contexts' tables. Without any, the arms' usual means stand for them."""
    cdef Py_ssize_t i, j, width = own.sums.width, entries = own.metrics * own.size
    cdef double* context = own.scratch
    cdef const double* kept
    cdef double* tables
    cdef double sign, error
    cdef Py_ssize_t sampled = min(max(REHEARSED // own.size, FEWEST_CONTEXTS), <Py_ssize_t>SAMPLED)
    own.contexts = 0
    memset(context, 0, (width + 4) * sizeof(double))
    for i in range(sampled if width > 1 else 0):
        kept = own.sums.sample + 1 + (i + 1) * width
        if kept[0] > 0.5:  # Its constant is 1, unless a restored store has added two samples up.
            for j in range(width):
                context[j] = kept[j] / kept[0]
            tables = own.tables + 2 * own.contexts * entries
            own.estimates.predict(context, tables, tables + entries)
            own.contexts += 1
    if not own.contexts:
        own.contexts = 1
        memcpy(own.tables, own.estimates.usual, entries * sizeof(double))
        for i in range(entries - own.size):
            own.tables[entries + i] = own.estimates.errors[i] * own.estimates.errors[i]
    memcpy(own.offsets, own.estimates.usual, entries * sizeof(double))
    for i in range(own.contexts):
        for j in range(entries):
            own.offsets[j] -= own.tables[2 * i * entries + j] / own.contexts
    for j in range(entries - own.size):
        sign, error = own.sums.gauges[j // own.size].model.sign, own.estimates.errors[j]
        # A prior is hopeful so that its arm is tried, but the plan must not count on that hope.
        own.offsets[j] -= sign * FALSE_HOPE * error * (
            error / own.estimates.summaries[j // own.size].deviation
        )
        for i in range(own.contexts if optimism else 0):
            own.tables[2 * i * entries + j] += sign * optimism * error


cdef double signs_of_a_rise(Router own, Arm arm, Py_ssize_t metric) noexcept nogil:
    """Give the evidence of a rise that the change detector has gathered, short of an alarm."""
    cdef const Sums* sums = sums_of(own.sums, arm, metric)
    cdef Tally latest = sums.watch.strayed
    if not (latest.count > 0 and sums.tally.count > 0):
        return 0
    cdef double mean = sums.tally.sum / sums.tally.count, excess = latest.sum - mean * latest.count
    cdef double variance = own.estimates.summaries[metric].deviation ** 2
    if own.sums.gauges[metric].model.is_rate:
        variance = max(variance, mean * (1 - mean))
    return excess * excess / (2 * variance * latest.count)


cdef void set_probes(Router own) noexcept nogil:
    """Say how each arm is probed for a recovery, and how far its pending requests hold it back.

    An arm that has fallen may come back to where it was, or to the best arm's mean, and is probed
    more often than the others. Probes thin out with the root of the time, and crowd together once
    a few have gone well.
    """
    cdef Py_ssize_t metric, entry
    cdef double fall, rise, mean, behind, pending, signs, elsewhere = 0
    cdef double best[MOST_METRICS]
    cdef double values = max(sums_of(own.sums, TRAFFIC, 0).tally.count, 0.0)
    cdef double usual = CONTEXT_PROBING if own.sums.width > 1 else PROBING
    cdef bint has_fallen
    cdef Arm arm
    usual *= min(1.0, FEW_ARMS / own.size)
    for metric in range(own.metrics - 1):
        best[metric] = -INFINITY
        for entry in range(metric * own.size, (metric + 1) * own.size):
            mean = own.sums.gauges[metric].model.sign * own.estimates.usual[entry]
            best[metric] = max(best[metric], mean)
    for arm in range(own.size):
        has_fallen, signs = False, 0
        if own.sums.width > 1:
            elsewhere = sums_of(own.sums, arm, 0).tally.count / (BUSY * values + 1)
        for metric in range(own.metrics - 1):
            fall, entry = sums_of(own.sums, arm, metric).fall, metric * own.size + arm
            has_fallen |= fall > 0
            signs = max(signs, signs_of_a_rise(own, arm, metric))
            rise = RISE * own.estimates.summaries[metric].deviation
            mean = own.estimates.usual[entry]
            own.rises[entry] = min(rise, max(LARGEST_RISE * fabs(mean), rise * elsewhere))
            if fall > 0:  # The detector notices a collapse before it has seen how deep that goes.
                behind = best[metric] - own.sums.gauges[metric].model.sign * mean
                own.rises[entry] = max(COMEBACK * fall, behind)
        own.probes[arm] = FALLEN_PROBING if has_fallen else usual
        own.probes[arm] *= (1 + ESCALATION * signs * signs) / sqrt(values + EARLY_VALUES)
        own.probes[arm] = min(own.probes[arm], MOST_PROBING)
        pending = own.pending[arm]
        own.doubts[arm] = PENDING_DOUBT * pending / (
            pending + PENDING_RATIO * (max(sums_of(own.sums, arm, 0).requests, 0.0) + 4)
        )


cdef void set_floors(Router own) noexcept nogil:
    """Spend a share of the money on the arms that may be the best, which a relative level follows.

    Each gets its part by its chance of being the best, so a dear one gets few requests for it.
    """
    cdef const double* means = own.estimates.usual
    cdef const double* costs = means + (own.metrics - 1) * own.size
    cdef double values = max(sums_of(own.sums, TRAFFIC, 0).tally.count, 0.0)
    cdef double best = -INFINITY, spent = 0, requests = 1, total = 0
    cdef Arm arm
    for arm in range(own.size):
        best = max(best, means[arm])
        spent += costs[arm] * max(sums_of(own.sums, arm, 0).requests, 0.0)
        requests += max(sums_of(own.sums, arm, 0).requests, 0.0)
    for arm in range(own.size):
        own.floors[arm] = weight_at((best - means[arm]) / (2 * own.estimates.errors[arm]))
        total += own.floors[arm]
    spent = max(spent / requests, LEAST_SPENDING * own.estimates.dearest)
    for arm in range(own.size):
        own.floors[arm] *= spent / costs[arm] if costs[arm] > spent else 1
        own.floors[arm] /= total * cbrt(values + 8)
