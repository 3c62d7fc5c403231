from satcore._core.models.metric_sums cimport put_context
from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.selection.kernel cimport Kernel, Tally, any_update_index, record
from satcore._core.stream cimport follow_forks
from satcore._core.structures cimport Arm


cdef class PolicyCore:
    # Both are set once, by _start, and always hold the same number of arms.
    cdef Kernel kernel
    cdef Catalogue catalogue
    cdef Arm recent  # the last arm selected, whose update needs no look-up; always in range
    cdef double residuals, squares, largest_square  # the fields of statistics.Residuals

    cdef Arm* find_rows(self, list keys) except NULL
    # A `context` is NULL, or else as wide as the kernel's metrics take it.
    cdef list slate_in(self, const double* context, Py_ssize_t size, object among, object exclude)
    cdef int extend_slate(self, const double* context, list slate, Py_ssize_t size, list among,
                          list exclude) except -1
    cdef dict probabilities_in(self, const double* context, object among, object exclude)
    cdef int update_in(self, const double* context, object arm, object reward) except -1
    cdef int record_in(self, const double* context, object arm, object values) except -1


cdef list read_rewards(PolicyCore policy, object rewards)


cdef inline int require_started(PolicyCore policy) except -1:
    if policy.kernel is None:
        raise ValueError("this policy was never initialised: a subclass must extend a rule, such "
                         "as SatUCB, and call its __init__")
    return 0


cdef inline void note_residual(PolicyCore policy, Arm arm, double count, double sum) noexcept:
    """Compare new rewards with the arm's mean, before they are recorded."""
    cdef Tally earlier = policy.kernel.tallies[arm]
    cdef double gap, square
    if earlier.count < 1 or count < 1:
        return
    gap = sum * earlier.count - earlier.sum * count
    square = gap * gap / (count * earlier.count * (count + earlier.count))
    policy.residuals += 1
    policy.squares += square
    if square > policy.largest_square:
        policy.largest_square = square


cdef inline void observe(PolicyCore policy, Arm arm, double reward) noexcept:
    """Record one reward. Residuals check a scale, which only normal rewards have."""
    if policy.kernel.model.is_normal:
        note_residual(policy, arm, 1, reward)
    record(policy.kernel, arm, reward, any_update_index)


cdef inline void enter_context(PolicyCore policy, const double* context) noexcept:
    if context != NULL:
        put_context(policy.kernel.metrics, context)


cdef inline int make_ready(PolicyCore policy) except -1:
    require_started(policy)
    follow_forks(policy.kernel.stream)
    if policy.kernel.needs_prepare:
        policy.kernel.prepare()
    return 0
