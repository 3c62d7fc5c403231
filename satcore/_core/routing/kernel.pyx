"""The cheapest traffic as a rule: it keeps the sums, and has a router plan from a copy of them.

The copy is renewed as the sums grow, or after a change. A plan is made only when it is needed, and
depends on nothing but that copy, so a saved policy resumes exactly.

A caller's selection counts as a request at once, since one without a grade may never be updated.
An update *answers* such a selection, and is a new request only if none is left to answer.
"""

cimport cython
from libc.math cimport fabs

from satcore._core.models.family cimport Tally
from satcore._core.models.metric_sums cimport TRAFFIC, MetricSums, Sums, sums_of
from satcore._core.routing.pricing cimport plan
from satcore._core.selection.choice cimport list_eligible, pick_by_weight
from satcore._core.stream cimport draw_uniform

# A plan is due once the requests have grown by this share, or by this many.
cdef double GROWTH = 1.0 / 32, CONTEXT_GROWTH = 1.0 / 16, LONGEST = 400
# It also is once an arm's values have grown by this share. With a context, where planning is dear,
# that must wait for CONTEXT_WAIT requests, and for two more for each arm.
cdef double ARM_GROWTH = 1.0 / 8, CONTEXT_WAIT = 24
# A plan lasts at least that many requests for each arm, so that its cost is spread over them.
cdef double SHORTEST = 1.0 / 16, CONTEXT_SHORTEST = 0.5


@cython.final
cdef class CheapestKernel(Kernel):
    """`planned` are empty sums like those that `keep_metrics` will get."""

    def __cinit__(self, MetricSums planned not None, double slack):
        self.router = Router(planned, slack, 0)
        self.takes_ungraded = self.follows_rewards = self.is_due = True

    cdef int reserve(self, Py_ssize_t size) except -1:
        cdef MetricSums planned = self.router.sums
        if self.metrics is None or self.metrics is planned or (
            (self.metrics.metrics, self.metrics.width) != (planned.metrics, planned.width)
        ):
            raise ValueError("the kernel needs two sets of sums that are alike")
        if size > self.router.capacity:
            self.has_planned = False
            Kernel.reserve(self, size)
            self.router.reserve(self.capacity)
        return 0

    cdef size_t structure_bytes(self, Arm capacity) noexcept nogil:
        return capacity * sizeof(double)

    cdef void attach_structures(self, char* memory) noexcept nogil:
        self.passed = <double*>memory

    cdef void catch_up(self) noexcept nogil:
        if self.is_due:
            self.router.sums.copy_from(self.metrics)
            self.is_due = self.has_planned = False

    cdef void make_plan(self) noexcept nogil:
        cdef Arm arm
        self.catch_up()
        if not self.has_planned:
            plan(self.router)
            self.has_planned = True
            for arm in range(self.size):
                self.passed[arm] = self.router.mix[arm] + (self.passed[arm - 1] if arm else 0)
            self.query.effort += 32 * self.router.contexts * self.size * self.metrics.metrics

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm, half, size
        self.make_plan()
        if self.metrics.width > 1 or self.query.among != NULL or self.query.excluded_count:
            size = list_eligible(&self.query)
            self.router.share(
                self.router.tables_for(self.metrics.context), self.query.listed, size,
                self.query.scores,
            )
            self.query.effort += size * (1 + self.metrics.block // 16)
            return pick_by_weight(&self.query, size)
        cdef double target = draw_uniform(self.query.rng) * self.passed[self.size - 1]
        arm, size = 0, self.size
        while size > 1:
            half = size // 2
            arm += half if self.passed[arm + half - 1] <= target else 0
            size -= half
        return arm

    cdef void after_rewards(self, Arm arm, Tally added) noexcept nogil:
        add_request(self, arm)
        add_value(self, arm, 0, added.sum)
        check_growth(self, arm, 0)

    cdef void record_ungraded(self, Arm arm) noexcept nogil:
        add_request(self, arm)
        check_growth(self, arm, 0)

    cdef void record_metric(self, Arm arm, Py_ssize_t metric, double value) noexcept nogil:
        self.catch_up()
        add_value(self, arm, metric, value)
        check_growth(self, arm, metric)

    cdef void after_totals(self, Arm arm, Tally added, double squares) noexcept nogil:
        """Totals teach the estimates, but are no traffic. Rates are taken to be all 0 or 1."""
        if added.count <= 0:
            return
        if squares < 0:
            squares = added.sum if self.model.is_rate else (
                added.sum * (added.sum / added.count) + max(added.count - 1, 0.0)
                * self.metrics.pooled_variance(0, self.metrics.gauges[0].level)
            )
        self.metrics.add_totals(arm, 0, added, squares)
        self.is_due = True

    cdef void count_selection(self, Arm arm, bint ends_batch) noexcept nogil:
        """Count the request of an arm that was just chosen. A batch shares one plan.

        If the arm's earlier selections still lack updates, a plan must not wait for this one's.
        """
        self.metrics.add_request(arm)
        self.router.note_shortfall(self.metrics, arm, 1)
        unanswered(self, arm)[0] += 1
        self.may_await_updates = True
        if ends_batch and unanswered(self, arm)[0] > 1.5:
            check_growth(self, arm, 0)

    cdef bint withdraw_selection(self) noexcept nogil:
        """Take back the request of any unanswered selection, and say whether there was one."""
        cdef Arm arm
        for arm in range(self.size if self.may_await_updates else 0):
            if answer(self, arm):
                self.make_plan()
                self.router.note_shortfall(self.metrics, arm, -1)
                adjust_requests(self.metrics, arm, -1)
                return True
        self.may_await_updates = False
        return False

    cdef void learn_only(self, Arm arm, double reward) noexcept nogil:
        """Learn from a reward in the context at hand that was not this policy's traffic."""
        self.record_totals(arm, 1, reward)
        self.metrics.add_context()
        self.metrics.add_to_arm(arm, 0, reward)
        self.is_due = True

    cdef void set_cost(self, Arm arm, double cost) noexcept nogil:
        self.is_due |= self.metrics.rebase(arm, self.metrics.metrics - 1, cost)

    cdef void append(self) noexcept nogil:
        Kernel.append(self)
        self.is_due = True

    cdef void remove(self, Arm arm) noexcept nogil:
        Kernel.remove(self, arm)
        self.is_due = True

    cdef bytearray copy_metrics(self):
        cdef bytearray copy = self.metrics.copy_numbers()
        return copy + (copy if self.is_due else self.router.sums.copy_numbers())

    cdef int restore_metrics(self, object numbers) except -1:
        own, planned = numbers
        self.metrics.load(own, self.size)
        self.router.sums.load(planned, self.size)
        self.is_due = self.has_planned = False
        self.may_await_updates = True
        return 0


cdef inline double* unanswered(CheapestKernel kernel, Arm arm) noexcept nogil:
    """Give the number of an arm's unanswered selections. It is saved and fades with the sums."""
    return &sums_of(kernel.metrics, arm, 0).stated


cdef inline bint answer(CheapestKernel kernel, Arm arm) noexcept nogil:
    """Answer one of an arm's selections, and say whether there was one."""
    cdef double* left = unanswered(kernel, arm)
    if left[0] < 0.5:
        return False
    left[0] = max(left[0] - 1, 0.0)
    return True


cdef void adjust_requests(MetricSums sums, Arm arm, double change) noexcept nogil:
    """Change the requests of an arm and of the traffic, but leave the sample of contexts alone."""
    cdef Py_ssize_t metric
    cdef Sums* own
    cdef Sums* traffic
    for metric in range(sums.metrics):
        own, traffic = sums_of(sums, arm, metric), sums_of(sums, TRAFFIC, metric)
        own.requests = max(own.requests + change, 0.0)
        traffic.requests = max(traffic.requests + change, 0.0)
        traffic.stated += change * own.basis


cdef inline void add_request(CheapestKernel kernel, Arm arm) noexcept nogil:
    """Count an update's request once, even if another arm served it than the one selected."""
    kernel.make_plan()
    if not answer(kernel, arm):
        if kernel.withdraw_selection():
            adjust_requests(kernel.metrics, arm, 1)
        else:
            kernel.metrics.add_request(arm)
        kernel.router.note_shortfall(kernel.metrics, arm, 1)


cdef inline void add_value(CheapestKernel kernel, Arm arm, Py_ssize_t metric,
                           double value) noexcept nogil:
    cdef double adjusted = value
    if kernel.metrics.width > 1:
        kernel.make_plan()
        adjusted = kernel.router.estimates.adjusted(kernel.metrics, arm, metric, value)
    kernel.is_due = kernel.metrics.add_value(arm, metric, value, adjusted, kernel.total)


cdef inline void check_growth(CheapestKernel kernel, Arm arm, Py_ssize_t metric) noexcept nogil:
    """Note whether a new plan is due. Sums that have faded count as having grown."""
    cdef double requests = sums_of(kernel.metrics, TRAFFIC, 0).requests
    cdef double since = fabs(requests - sums_of(kernel.router.sums, TRAFFIC, 0).requests)
    cdef double grades = sums_of(kernel.metrics, TRAFFIC, 0).tally.count
    cdef double fresh = grades - sums_of(kernel.router.sums, TRAFFIC, 0).tally.count
    # Late grades add no request, so each stands for its share of those that were counted before.
    if fresh > since:
        since = fresh * max(requests / grades, 1.0)
    cdef bint is_plain = kernel.metrics.width == 1
    cdef double usual = min((GROWTH if is_plain else CONTEXT_GROWTH) * requests, LONGEST)
    if since + 1 < kernel.size * (SHORTEST if is_plain else CONTEXT_SHORTEST):
        return
    kernel.is_due |= (since >= usual and since > 0) or (
        sums_of(kernel.metrics, arm, metric).tally.count
        >= (1 + ARM_GROWTH) * sums_of(kernel.router.sums, arm, metric).tally.count + 1
        and (is_plain or since >= CONTEXT_WAIT + 2 * kernel.size)
    )
