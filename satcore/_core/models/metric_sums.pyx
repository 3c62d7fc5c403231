"""The sums that are kept of named metrics, for each arm and for all the traffic.

They are plain numbers in rows, so a policy saves them and a store keeps them as columns. An arm's
sums follow its present mean: the change detector cuts them, and they fade once they are large.
"""

from reprlib import repr as brief

import numpy as np

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memcpy, memmove, memset

from satcore._core.models.changes cimport NO_CHANGE, Detector, Memory, follow, restart_tests
from satcore._core.models.revenue cimport Amounts
from satcore._core.models.reward_model cimport model_of
from satcore._core.values cimport read_number
from satcore._core.workspace cimport release, resize

FIELDS = "basis", "requests", "stated", "billed", "count", "sum", "squares", "fall"  # of a Sums

cdef double MEMORY = 200_000  # values of a metric, past which all of its sums fade
cdef double KEPT = 0.875  # of the sums, each time that they fade
cdef double MEAN_MEMORY = 8192  # contexts, in their running mean
cdef double MOST_WORTH = 3  # of a score, in values of 0 or 1
cdef double MISSED_VALUES = 20  # in a row, which chance gives once in 500 million times
cdef double LEAST_RATE_VARIANCE = 0.002  # that is expected of a rate whose level is near 0 or 1


@cython.final
cdef class MetricSums:
    """`metrics` has each one's options, as `model_of` reads them, its "level" and "is_cost"."""

    def __cinit__(self, list metrics not None, Py_ssize_t width, bint detects_changes):
        cdef Py_ssize_t i
        if not (0 < len(metrics) <= MOST_METRICS and 0 < width < 4096):
            raise ValueError("the metrics or the context are out of range")
        self.gauges = <Gauge*>resize(NULL, len(metrics), sizeof(Gauge))
        for i in range(len(metrics)):
            self.gauges[i].model, self.gauges[i].level = model_of(metrics[i]), metrics[i]["level"]
            self.gauges[i].is_cost = metrics[i]["is_cost"]
            self.metrics = i + 1
        self.width, self.detects_changes = width, detects_changes
        self.block = sizeof(Sums) // sizeof(double) + width - 2 + width * (width + 1) // 2
        self.sample_size = 1 + (1 + SAMPLED) * width if width > 1 else 0
        self.sample = <double*>resize(NULL, self.sample_size + width + 4, sizeof(double))
        memset(self.sample, 0, (self.sample_size + width + 4) * sizeof(double))
        self.context = self.sample + self.sample_size
        self.context[0] = 1
        self.rows = <double*>resize(NULL, self.metrics * self.block, sizeof(double))
        memset(self.rows, 0, row_bytes(self))
        follow_levels(self)

    def __dealloc__(self):
        release(self.gauges)
        release(self.rows)
        release(self.sample)

    cdef int reserve(self, Arm capacity) except -1:
        if capacity > self.capacity:
            self.rows = <double*>resize(self.rows, capacity, row_bytes(self))
            self.capacity = capacity
        return 0

    cdef void append(self) noexcept nogil:
        memset(sums_of(self, self.size, 0), 0, row_bytes(self))
        self.size += 1

    cdef void remove(self, Arm arm) noexcept nogil:
        self.size -= 1
        memmove(
            sums_of(self, arm, 0), sums_of(self, arm + 1, 0), (self.size - arm) * row_bytes(self)
        )
        self.last.arm = -1 if self.last.arm == arm else self.last.arm - (self.last.arm > arm)

    cdef void copy_from(self, MetricSums other) noexcept nogil:
        """The other must have the same metrics and width, and no more arms than there is room."""
        self.size, self.last = other.size, other.last
        memcpy(self.rows, other.rows, (self.size + 1) * row_bytes(self))
        memcpy(self.sample, other.sample, self.sample_size * sizeof(double))

    cdef bytearray copy_numbers(self):
        """Copy the rows, the sample and the last change, one after another."""
        cdef size_t rows = (self.size + 1) * row_bytes(self)
        cdef size_t sample = self.sample_size * sizeof(double)
        cdef bytearray copy = PyByteArray_FromStringAndSize(NULL, rows + sample + sizeof(Change))
        cdef char* memory = PyByteArray_AS_STRING(copy)
        memcpy(memory, self.rows, rows)
        memcpy(memory + rows, self.sample, sample)
        memcpy(memory + rows + sample, &self.last, sizeof(Change))
        return copy

    def numbers(self):
        """Give the rows, the sample and the last change, in one array."""
        return np.frombuffer(self.copy_numbers())

    def load(self, numbers, Arm size):
        """Take what `numbers` gave for that many arms. The traffic's start anew at a new level."""
        cdef bytes given = np.asarray(numbers, np.float64).tobytes()
        cdef size_t rows = (<size_t>size + 1) * row_bytes(self)
        cdef size_t sample = self.sample_size * sizeof(double)
        if size < 1 or <size_t>len(given) != rows + sample + sizeof(Change):
            raise ValueError(f"the metrics' sums are not those of {size} arms")
        self.reserve(size)
        self.size = size
        memcpy(self.rows, <char*>given, rows)
        memcpy(self.sample, <char*>given + rows, sample)
        memcpy(&self.last, <char*>given + rows + sample, sizeof(Change))
        follow_levels(self)

    def silence(self, Py_ssize_t metric):
        """Give the requests since a metric's last value, or 0 if chance explains such a run."""
        cdef Sums* traffic = sums_of(self, TRAFFIC, range(self.metrics)[metric])
        cdef double run = since_value(traffic)[0]
        is_stopped = traffic.tally.count >= 1 and misses_many(traffic, traffic.requests - run)
        return run if is_stopped else 0.0

    def unvouched(self, Py_ssize_t metric):
        """Give the requests for which a metric's values are no fair sample. It must be no cost."""
        cdef Sums* traffic = sums_of(self, TRAFFIC, range(self.metrics)[metric])
        return self.silence(metric) + in_doubt(traffic)[0]

    def set_costs(self, costs):
        """State each arm's cost, which is the last metric."""
        cdef const double[::1] stated = np.array(costs, np.float64)
        cdef Arm arm
        if stated.shape[0] != self.size:
            raise ValueError("the costs do not fit the sums")
        for arm in range(self.size):
            self.rebase(arm, self.metrics - 1, stated[arm])

    cdef void add_context(self) noexcept nogil:
        """Add to the sample of the traffic's contexts."""
        cdef Py_ssize_t i, width = self.width
        if width == 1:
            return
        cdef double seen = self.sample[0] if 0 <= self.sample[0] < 1e15 else 0
        cdef double weight = 1 / min(seen + 1, MEAN_MEMORY)
        cdef double* mean = self.sample + 1
        for i in range(width):
            mean[i] += weight * (self.context[i] - mean[i])
        memcpy(mean + (1 + <long long>seen % SAMPLED) * width, self.context, width * sizeof(double))
        self.sample[0] = seen + 1

    cdef void add_request(self, Arm arm) noexcept nogil:
        """Count a request that was served, whether or not it has any values."""
        cdef Py_ssize_t metric
        cdef Sums* traffic
        self.add_context()
        for metric in range(self.metrics):
            traffic = sums_of(self, TRAFFIC, metric)
            traffic.requests += 1
            since_value(traffic)[0] += 1
            if arm != TRAFFIC:
                sums_of(self, arm, metric).requests += 1
                traffic.stated += sums_of(self, arm, metric).basis
            if self.gauges[metric].is_cost and traffic.requests > MEMORY:
                fade(self, metric)

    cdef bint add_value(self, Arm arm, Py_ssize_t metric, double value, double adjusted,
                        double now) noexcept nogil:
        """Add the value of a request that was served. Say whether the arm's mean has changed.

        `adjusted` is what the value would have been in the arm's usual context.
        """
        cdef bint has_changed = False
        self.add_to_traffic(arm, metric, Tally(1, value), value * value)
        if arm != TRAFFIC:
            self.add_to_arm(arm, metric, value)
            has_changed = self.detects_changes and watch(self, arm, metric, adjusted, now)
        if sums_of(self, TRAFFIC, metric).tally.count > MEMORY:
            fade(self, metric)
        return has_changed

    cdef void add_to_traffic(self, Arm arm, Py_ssize_t metric, Tally added,
                             double squares) noexcept nogil:
        cdef Sums* traffic = sums_of(self, TRAFFIC, metric)
        if added.count > 0:
            if not self.gauges[metric].is_cost:
                note_outage(traffic, added.count)
            since_value(traffic)[0] = 0
        add(traffic, added, squares)
        if arm != TRAFFIC:
            traffic.billed += added.count * sums_of(self, arm, metric).basis

    cdef void add_to_arm(self, Arm arm, Py_ssize_t metric, double value) noexcept nogil:
        cdef const double* context = self.context
        cdef Sums* sums = sums_of(self, arm, metric)
        cdef Py_ssize_t i, j
        cdef double* row
        cdef double entry
        add(sums, Tally(1, value), value * value)
        for i in range(1, self.width):
            entry = context[i]
            if entry != 0:
                moments_of(sums)[i] += entry * value
                row = gram_row(sums, self.width, i)
                for j in range(i + 1):
                    row[j] += entry * context[j]

    cdef void add_totals(self, Arm arm, Py_ssize_t metric, Tally added,
                         double squares) noexcept nogil:
        """Add to an arm's sums values whose contexts are unknown, as if those were its usual ones.

        With a count of 0, the sum corrects values that it has already.
        """
        cdef Sums* sums = sums_of(self, arm, metric)
        cdef Tally old = sums.tally
        if self.width > 1 and old.count > 0:
            scale_features(sums, self.width, 1 + added.count / old.count)
            shift_moments(sums, self.width, (
                (old.sum + added.sum) / (old.count + added.count) - old.sum / old.count
            ))
        if self.width == 1 or old.count > 0:
            add(sums, added, squares)

    cdef bint rebase(self, Arm arm, Py_ssize_t metric, double basis) noexcept nogil:
        """Drop the values of an arm or the traffic if they had another basis, and say so."""
        cdef Sums* sums = sums_of(self, arm, metric)
        cdef double requests = 0 if arm == TRAFFIC else sums.requests
        if fabs(sums.basis - basis) <= 1e-9 * fabs(basis):  # a store's sums are rounded
            return False
        memset(sums, 0, self.block * sizeof(double))
        sums.basis, sums.requests = basis, requests
        return True

    cdef double pooled_variance(self, Py_ssize_t metric, double level) noexcept nogil:
        """Estimate the variance of a metric's values around their arms' means.

        It starts from that of a rate at the level, with the weight of the values that hold half an
        event. Other families state no scale, so they start from the values' distance to the level.
        """
        cdef double spread = 0, freedom = 0, count = 0, distance = 0, first, weight = 2
        cdef const Sums* sums
        cdef Arm arm
        for arm in range(self.size):
            sums = sums_of(self, arm, metric)
            spread, freedom = spread + spread_of(sums), freedom + max(sums.tally.count - 1, 0.0)
            count += sums.tally.count
            distance += sums.squares - level * (2 * sums.tally.sum - level * sums.tally.count)
        if self.gauges[metric].model.is_rate:
            first = max(level * (1 - level), LEAST_RATE_VARIANCE)
            weight = 0.5 / first
        elif count > 0 and distance > 0:
            first = distance / count
        else:
            first = level * level or 1
        return max((spread + weight * first) / (freedom + weight), 1e-200)


cdef Py_ssize_t read_metrics(MetricSums own, dict known, object values, Py_ssize_t* places,
                             double* numbers) except -1:
    """Check a caller's values by name, fill the two arrays with them, and return their number.

    `known` has the place of each name. It and the sums are None if there are no metrics.
    """
    cdef Py_ssize_t place, size = 0
    cdef double number
    if type(values) is not dict:
        if not hasattr(values, "keys"):
            raise TypeError(f"the values must map metrics' names to numbers, not {brief(values)}")
        values = dict(values)
    for name, value in (<dict>values).items():
        found = None if known is None else known.get(name)
        if found is None or size == MOST_METRICS:
            listed = ", ".join(map(repr, known)) if known else "none, as no limits were given"
            raise ValueError(f"the metric {brief(name)} is unknown: the metrics are {listed}")
        place, number = found, read_number(value, "metric's value")
        if not own.gauges[place].model.least <= number <= own.gauges[place].model.most:
            raise out_of_range(&own.gauges[place], name, number)
        places[size], numbers[size] = place, number
        size += 1
    return size


cdef object out_of_range(const Gauge* gauge, object name, double value):
    needed, remedy = f"lie in [{gauge.model.least:g}, {gauge.model.most:g}]", ""
    if gauge.model.is_rate and fabs(value) < INFINITY:
        remedy = ": for other values, give its limit family='gaussian'"
        remedy += " or family='revenue'" if value > 0 else ""
    return ValueError(f"the metric {name!r} must {needed}, not {value}{remedy}")


cdef inline size_t row_bytes(MetricSums own) noexcept nogil:
    return own.metrics * own.block * sizeof(double)


cdef inline void add(Sums* sums, Tally added, double squares) noexcept nogil:
    sums.tally.count += added.count
    sums.tally.sum += added.sum
    sums.squares += squares


cdef inline double* since_value(Sums* traffic) noexcept nogil:
    """Give the number of requests since the last value. Only an arm needs the field for a fall."""
    return &traffic.fall


cdef inline double* in_doubt(Sums* traffic) noexcept nogil:
    """Give the number of requests in earlier outages. Only a cost needs the field for its bills."""
    return &traffic.billed


cdef inline bint misses_many(Sums* traffic, double sampled) noexcept nogil:
    """Tell whether the run without a value is too long for chance, given the requests before it."""
    return since_value(traffic)[0] * traffic.tally.count >= MISSED_VALUES * max(sampled, 1.0)


cdef inline void note_outage(Sums* traffic, double values) noexcept nogil:
    """Keep a long run without a value in doubt, until half the values that it missed have come.

    One value cannot vouch for such a run. But values that come in late batches are those of the
    run itself, so the doubt must not last for ever.
    """
    cdef double* doubted = in_doubt(traffic)
    cdef double run = since_value(traffic)[0]
    cdef double sampled = max(traffic.requests - doubted[0] - run, 1.0)
    if run >= 0.1 * sampled and misses_many(traffic, sampled):
        doubted[0] += run
    if doubted[0] > 0:
        doubted[0] -= min(2 * values * sampled / max(traffic.tally.count, 1.0), doubted[0])


cdef void follow_levels(MetricSums own) noexcept nogil:
    cdef Py_ssize_t metric
    for metric in range(own.metrics):
        own.rebase(TRAFFIC, metric, own.gauges[metric].level)


cdef void fade(MetricSums own, Py_ssize_t metric) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* numbers
    cdef Arm arm
    for arm in range(TRAFFIC, own.size):
        numbers = <double*>sums_of(own, arm, metric)
        for i in range(1, own.block):
            numbers[i] *= KEPT
    sums_of(own, TRAFFIC, metric).shortfall /= KEPT  # which is a mean, and no sum


cdef void scale_features(Sums* sums, Py_ssize_t width, double factor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(1, width - 1 + width * (width + 1) // 2):
        moments_of(sums)[i] *= factor


cdef void shift_moments(Sums* sums, Py_ssize_t width, double shift) noexcept nogil:
    """Change the features' sums as if every value had been larger by that much."""
    cdef Py_ssize_t i
    for i in range(1, width):
        moments_of(sums)[i] += shift * gram_row(sums, width, i)[0]


cdef inline double worth_of_a_score(const Sums* sums) noexcept nogil:
    """Give how many values of 0 or 1 say as much as one of these, which may lie between.

    It errs on the low side, since a few very bad scores must not pass for a change.
    """
    cdef double most = sums.tally.sum * (1 - sums.tally.sum / sums.tally.count)
    return min(max(most / (1.25 * spread_of(sums) + 1), 1.0), MOST_WORTH)


cdef bint watch(MetricSums own, Arm arm, Py_ssize_t metric, double value,
                double now) noexcept nogil:
    """Show the change detector a value that was just added, and forget as it says.

    The arm's mean and count then are the detector's, but it keeps the effects of its contexts.
    """
    cdef Sums* sums = sums_of(own, arm, metric)
    cdef RewardModel model = own.gauges[metric].model
    cdef Tally old = sums.tally
    cdef double worth = worth_of_a_score(sums) if model.is_rate else 1
    cdef Tally kept = Tally(worth * old.count, worth * old.sum)
    cdef Amounts amounts = Amounts(old.count, sums.squares)
    if model.is_normal:
        model.scale = sqrt(spread_of(sums) / old.count) or 1
    cdef Detector detector
    detector.model, detector.threshold, detector.last = &model, NAN, own.last
    cdef Memory memory = Memory(&kept, &amounts, &sums.watch, 1)
    if follow(&detector, memory, 0, Tally(worth, worth * value), arm, now) == NO_CHANGE:
        return False
    kept = Tally(max(kept.count / worth, 1.0), kept.sum / kept.count * max(kept.count / worth, 1.0))
    if metric == 0:
        own.last = detector.last
    cdef double mean = kept.sum / kept.count, shift = mean - old.sum / old.count
    cdef double variance = spread_of(sums) / old.count
    cdef double largest = old.sum / old.count * (1 - old.sum / old.count)
    if model.is_rate:  # Its variance keeps its share of the largest that its mean allows.
        variance = mean * (1 - mean) * (variance / largest if variance < largest else 1)
    sums.squares = (variance + mean * mean) * kept.count
    sums.tally, sums.fall = kept, max(-model.sign * shift, 0.0)
    scale_features(sums, own.width, kept.count / old.count)
    shift_moments(sums, own.width, shift)
    restart_tests(&sums.watch)
    return True
