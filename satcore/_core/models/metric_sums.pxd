from libc.string cimport memcpy

from satcore._core.models.changes cimport Change, Watch
from satcore._core.models.family cimport Tally
from satcore._core.models.reward_model cimport RewardModel
from satcore._core.structures cimport Arm


cdef enum:
    TRAFFIC = -1  # stands for an arm, and names the row of all the requests that were served
    MOST_METRICS = 10  # a reward, eight limits and a cost
    SAMPLED = 256  # the latest contexts that are kept


# One metric. Its model's sign is 1 if the level is the least mean allowed, and -1 if the most.
ctypedef struct Gauge:
    RewardModel model
    double level
    bint is_cost  # Then the level is the budget, or 0 for none.


# What is kept of one metric, for an arm or for the traffic. With a context, an arm's are followed
# by the sum of each feature times the value, and then by the lower triangle of the features' Gram
# matrix, by rows. Both leave out their first entry, which the tally has.
# Three fields have a second use. The traffic's `fall` counts the requests since its last value.
# Except for a cost, its `billed` counts those of earlier long runs without a value that are still
# in doubt. `stated` of an arm's reward counts a bare router's selections that lack an update.
ctypedef struct Sums:
    double basis     # what they were taken under: the traffic's level, or an arm's stated cost
    double requests  # with those that had no value
    double stated    # of the cost: the stated costs of those requests...
    double billed    # ...and of those that had a value
    Tally tally
    double squares
    double fall      # how far the arm's mean got worse at its last change, if it did
    double shortfall  # of the traffic: how much lower the arms served have been than the plan's
    Watch watch


cdef class MetricSums:
    cdef Gauge* gauges
    cdef readonly Py_ssize_t metrics
    cdef readonly Py_ssize_t width  # of a context, with its leading 1
    cdef readonly Py_ssize_t block  # the numbers of one metric in a row
    cdef readonly Arm size
    cdef Arm capacity
    cdef double* rows    # the traffic's, and then each arm's
    cdef double* sample  # with a context: the number seen, their running mean, and the latest
    cdef readonly Py_ssize_t sample_size
    cdef double* context  # that of the request at hand, which zeros follow
    cdef Change last  # of the first metric. It names an arm by its position.
    cdef bint detects_changes

    cdef int reserve(self, Arm capacity) except -1
    cdef void append(self) noexcept nogil
    cdef void remove(self, Arm arm) noexcept nogil
    cdef void copy_from(self, MetricSums other) noexcept nogil
    cdef bytearray copy_numbers(self)

    # The first four go by the context at hand. TRAFFIC also stands for an arm that has gone.
    cdef void add_context(self) noexcept nogil
    cdef void add_request(self, Arm arm) noexcept nogil
    cdef bint add_value(self, Arm arm, Py_ssize_t metric, double value, double adjusted,
                        double now) noexcept nogil
    cdef void add_to_arm(self, Arm arm, Py_ssize_t metric, double value) noexcept nogil
    cdef void add_to_traffic(self, Arm arm, Py_ssize_t metric, Tally added,
                             double squares) noexcept nogil
    cdef void add_totals(self, Arm arm, Py_ssize_t metric, Tally added,
                         double squares) noexcept nogil
    cdef bint rebase(self, Arm arm, Py_ssize_t metric, double basis) noexcept nogil

    cdef double pooled_variance(self, Py_ssize_t metric, double level) noexcept nogil


cdef Py_ssize_t read_metrics(MetricSums own, dict known, object values, Py_ssize_t* places,
                             double* numbers) except -1


cdef inline Sums* sums_of(MetricSums own, Arm arm, Py_ssize_t metric) noexcept nogil:
    return <Sums*>(own.rows + ((arm + 1) * own.metrics + metric) * own.block)


cdef inline void put_context(MetricSums own, const double* context) noexcept nogil:
    memcpy(own.context, context, own.width * sizeof(double))


cdef inline double* moments_of(Sums* sums) noexcept nogil:
    """Give the features' sums with the value. Index them from 1."""
    return <double*>(sums + 1) - 1


cdef inline double* gram_row(Sums* sums, Py_ssize_t width, Py_ssize_t row) noexcept nogil:
    """Give a row of the Gram matrix, from 1 on. Its first entry is the sum of that feature."""
    return <double*>(sums + 1) + width - 2 + row * (row + 1) // 2


cdef inline double spread_of(const Sums* sums) noexcept nogil:
    """Give the values' sum of squares around their mean."""
    if not sums.tally.count > 0:
        return 0
    return max(sums.squares - sums.tally.sum * (sums.tally.sum / sums.tally.count), 0.0)
