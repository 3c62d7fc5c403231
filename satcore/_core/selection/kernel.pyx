"""The base of every rule: the arms' statistics, and which arms are excluded."""

import numpy as np

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from libc.math cimport INFINITY
from libc.string cimport memmove, memset

from satcore._core.models.changes cimport NO_CHANGE, Change, Memory, follow, new_detector
from satcore._core.models.limits cimport breach_of
from satcore._core.models.revenue cimport Pool, pool_of
from satcore._core.models.reward_model cimport ANY_REWARDS, model_of
from satcore._core.selection.choice cimport list_eligible, pick_any

# The growth of the sales, or of their sum of squares, after which the pool is estimated anew.
cdef double REPOOL_AFTER = 0.05
cdef tuple POOL_NAMES = ("pooled_sales", "mean_sale", "spread", "dispersion", "unpooled_sales")


cdef class Kernel:
    """One rule, over arms known by position. It takes no lock and checks no argument."""

    def __cinit__(self):
        self.unit_rewards, self.control, self.model = True, NO_ARM, ANY_REWARDS

    def __dealloc__(self):
        PyMem_Free(self.tallies)
        PyMem_Free(self.amounts)
        PyMem_Free(self.watches)
        PyMem_Free(self.whole)
        PyMem_Free(self.within_limits)
        PyMem_Free(self.block)

    cdef size_t structure_bytes(self, Arm capacity) noexcept nogil:
        return 0

    cdef void attach_structures(self, char* memory) noexcept nogil:
        pass

    cdef void update_index(self, Arm arm) noexcept nogil:
        pass

    cdef void withdraw(self, Arm arm) noexcept nogil:
        pass

    cdef Arm choose(self) noexcept nogil:
        return pick_any(&self.query)

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        return NO_ARM

    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil:
        return False

    cdef double exploring_chance(self) noexcept nogil:
        return 0

    cdef void adopt_tallies(self, Arm catalogue_size) noexcept nogil:
        pass

    cdef bint prefers_untried(self) noexcept nogil:
        return True

    cdef double most_at_once(self, double largest) noexcept nogil:
        """Revenue must stop short of a new pool."""
        cdef Pool pool = self.model.pool
        if not self.model.has_amounts:
            return INFINITY
        if largest * largest > REPOOL_AFTER * pool.sales * pool.size * pool.dispersion:
            return 0
        return REPOOL_AFTER * pool.sales - self.unpooled_sales

    cdef void record_leap(self, Arm arm, Tally added, Amounts amounts) noexcept nogil:
        """Record the rewards of an arm on which the rule has stayed."""
        if self.model.has_amounts:
            self.amounts[arm].sales += amounts.sales
            self.amounts[arm].squares += amounts.squares
            self.unpooled_sales += amounts.sales
        accumulate(self, arm, added.count, added.sum, any_update_index)
        self.after_rewards(arm, added)

    cdef int simulate(self, Run run, int64_t stop) except -1 nogil:
        return play_until(self, run, stop, any_choose, any_update_index)

    def extras(self):
        """What the rule remembers besides the tallies, as named numbers."""
        cdef Pool pool = self.model.pool
        figures = pool.sales, pool.size, pool.spread, pool.dispersion, self.unpooled_sales
        return dict(zip(POOL_NAMES, figures)) if self.model.has_amounts else {}

    def restore_extras(self, extras):
        """Takes what extras() gave."""
        if self.model.has_amounts and "mean_sale" in extras:
            sales, size, spread, dispersion, unpooled = [extras[name] for name in POOL_NAMES]
            if min(size, spread, dispersion) < 1e-200 or min(sales, unpooled) < 0:
                raise ValueError("its pooled sales are out of range")
            self.model.pool, self.unpooled_sales = Pool(sales, size, spread, dispersion), unpooled

    def assume(self, options):
        """Take from a rule's options the model of its rewards, and whether to detect changes."""
        cdef RewardModel model = model_of(options)
        cdef Detector detector = new_detector(&self.model, options.get("threshold"))
        cdef bint detects_changes = options.get("detect_changes", False)
        if self.capacity:
            raise ValueError("a kernel's model is fixed once it has started")
        self.model, self.detector, self.detects_changes = model, detector, detects_changes
        self.follows_rewards |= detects_changes

    def keep_metrics(self, MetricSums sums not None, dict places not None):
        """Keep those sums, which nothing else may use. `places` has those to record, by name."""
        if self.capacity or sums.size or not set(places.values()) <= set(range(sums.metrics)):
            raise ValueError("a kernel takes new sums before it has started")
        self.metrics, self.metric_places = sums, dict(places)

    cdef int start(self, Py_ssize_t size, Stream stream) except -1:
        if self.size:
            raise ValueError("a kernel serves one owner")
        if size < 1:
            raise ValueError("a policy needs at least one arm, but arms is empty")
        self.reserve(size)
        memset(self.tallies, 0, size * sizeof(Tally))
        if self.model.has_amounts:
            memset(self.amounts, 0, size * sizeof(Amounts))
        if self.detects_changes:
            memset(self.watches, 0, size * sizeof(Watch))
            memset(self.whole, 0, size * sizeof(Tally))
        while self.metrics is not None and self.metrics.size < size:
            self.metrics.append()
        self.size = self.query.size = <Arm>size
        self.stream = stream
        self.query.rng = stream.rng
        return 0

    cdef int reserve(self, Py_ssize_t size) except -1:
        """Make room for that many arms. A failure changes nothing."""
        cdef Arm capacity = 8  # keeps every structure in the block aligned
        if size <= self.capacity:
            return 0
        if size > MOST_ARMS:
            raise ValueError(f"a policy holds at most {<int>MOST_ARMS} arms, not {size}")
        while capacity < size:
            capacity *= 2
        self.tallies = <Tally*>resized(self.tallies, sizeof(Tally), capacity)
        if self.model.has_amounts:
            self.amounts = <Amounts*>resized(self.amounts, sizeof(Amounts), capacity)
        if self.detects_changes:
            self.watches = <Watch*>resized(self.watches, sizeof(Watch), capacity)
            self.whole = <Tally*>resized(self.whole, sizeof(Tally), capacity)
        if self.metrics is not None:
            self.metrics.reserve(capacity)
            if not self.takes_ungraded:
                self.within_limits = <Arm*>resized(self.within_limits, sizeof(Arm), capacity)
        cdef char* block = <char*>PyMem_Malloc(
            self.structure_bytes(capacity) + capacity * (sizeof(double) + sizeof(Arm) + 1)
        )
        if block == NULL:
            raise MemoryError(f"no memory for {size} arms")
        PyMem_Free(self.block)
        lay_out(self, block, capacity)
        return 0

    cdef int prepare(self) except -1 nogil:
        self.needs_prepare = False
        if self.needs_rebuild:
            self.needs_rebuild = False
            self.rebuild()
        return 0

    cdef void rebuild(self) noexcept nogil:
        cdef Arm arm
        memset(self.query.excluded, 0, self.capacity)
        self.query.excluded_count = 0
        for arm in range(self.size):
            self.update_membership(arm)
        self.query.effort += self.capacity

    cdef void update_membership(self, Arm arm) noexcept nogil:
        if not self.needs_rebuild:
            self.update_index(arm)

    cdef void before_reward(self, Arm arm) noexcept nogil:
        pass

    cdef void after_rewards(self, Arm arm, Tally added) noexcept nogil:
        if not self.detects_changes:
            return
        self.whole[arm].count += added.count
        self.whole[arm].sum += added.sum
        cdef Memory memory = Memory(self.tallies, self.amounts, self.watches, self.size)
        if unlikely(follow(&self.detector, memory, arm, added, arm, 0) != NO_CHANGE):
            self.detector.last.at = total_of(self.whole, self.size)
            start_afresh(self)

    cdef void after_totals(self, Arm arm, Tally added, double squares) noexcept nogil:
        self.after_rewards(arm, added)

    cdef void record_ungraded(self, Arm arm) noexcept nogil:
        pass

    cdef void record_metric(self, Arm arm, Py_ssize_t metric, double value) noexcept nogil:
        self.metrics.add_value(arm, metric, value, value, self.total)

    cdef void set_cost(self, Arm arm, double cost) noexcept nogil:
        pass

    cdef void narrow(self) noexcept nogil:
        """Restrict the query to the eligible arms that break their limits least."""
        cdef Arm i, size = 0, listed = list_eligible(&self.query)
        cdef double breach, least = INFINITY
        for i in range(listed):
            breach = breach_of(self.metrics, self.query.listed[i])
            if breach < least:
                least, size = breach, 0
            self.within_limits[size] = self.query.listed[i]
            size += breach == least
        if 0 < size < listed:
            self.query.among, self.query.among_size = self.within_limits, size

    cdef void record_totals(self, Arm arm, double count, double sum) noexcept nogil:
        accumulate(self, arm, count, sum, any_update_index)

    cdef void add_amounts(self, Arm arm, double sales, double squares) noexcept nogil:
        cdef Pool pool = self.model.pool
        self.amounts[arm].sales += sales
        self.amounts[arm].squares += squares
        self.unpooled_sales += sales
        if (
            self.unpooled_sales > REPOOL_AFTER * pool.sales
            or squares > REPOOL_AFTER * pool.sales * pool.size * pool.dispersion
        ):
            repool(self)
            request_rebuild(self)
        self.update_membership(arm)

    cdef void expect_updates(self, Py_ssize_t updates) noexcept nogil:
        """Before a batch: if it is large, one rebuild is cheaper than a tree walk for each row."""
        if updates > self.capacity // 8:
            request_rebuild(self)

    cdef void append(self) noexcept nogil:
        """Add an untried arm at the end. Requires reserve(size + 1)."""
        self.tallies[self.size] = Tally(0, 0)
        if self.model.has_amounts:
            self.amounts[self.size] = Amounts(0, 0)
        if self.detects_changes:
            self.whole[self.size] = Tally(0, 0)
            memset(&self.watches[self.size], 0, sizeof(Watch))
        if self.metrics is not None:
            self.metrics.append()
        self.size += 1
        self.query.size = self.size
        self.update_membership(self.size - 1)

    cdef void remove(self, Arm arm) noexcept nogil:
        self.size -= 1
        self.query.size = self.size
        close_gap(self.tallies, sizeof(Tally), arm, self.size)
        close_gap(self.amounts, sizeof(Amounts), arm, self.size)
        close_gap(self.watches, sizeof(Watch), arm, self.size)
        close_gap(self.whole, sizeof(Tally), arm, self.size)
        if self.metrics is not None:
            self.metrics.remove(arm)
        self.control -= arm < self.control
        self.detector.last.arm = position_after(self.detector.last.arm, arm)
        self.detector.last.faller = position_after(self.detector.last.faller, arm)
        start_afresh(self)

    cdef void set_excluded(self, Arm arm, bint excluded) noexcept nogil:
        """Exclude an arm, or bring it back. The kernel is prepared, and stays so meanwhile."""
        self.query.excluded_count += excluded - self.query.excluded[arm]
        self.query.excluded[arm] = excluded
        if excluded:
            self.withdraw(arm)
        else:
            self.update_membership(arm)

    cdef bytearray copy_tallies(self):
        # Unlike making an array, this cannot let another thread or a finaliser in.
        return PyByteArray_FromStringAndSize(<char*>self.tallies, self.size * sizeof(Tally))

    cdef bytearray copy_amounts(self):
        cdef Py_ssize_t size = self.size * sizeof(Amounts) if self.model.has_amounts else 0
        return PyByteArray_FromStringAndSize(<char*>self.amounts, size)

    cdef bytearray copy_watching(self):
        """Copy the whole tallies, the watches and the last change, one after another, if any."""
        if not self.detects_changes:
            return None
        cdef size_t whole = self.size * sizeof(Tally), watches = self.size * sizeof(Watch)
        cdef bytearray copy = PyByteArray_FromStringAndSize(NULL, whole + watches + sizeof(Change))
        cdef char* memory = PyByteArray_AS_STRING(copy)
        memmove(memory, self.whole, whole)
        memmove(memory + whole, self.watches, watches)
        memmove(memory + whole + watches, &self.detector.last, sizeof(Change))
        return copy

    cdef bytearray copy_metrics(self):
        """Copy the rows of `Statistics.metrics`, one after another, if there are any."""
        return None if self.metrics is None else self.metrics.copy_numbers()

    cdef int restore_metrics(self, object numbers) except -1:
        (own,) = numbers
        self.metrics.load(own, self.size)
        return 0

    cdef int restore(self, object statistics) except -1:
        cdef bytes tallies = np.asarray(statistics.tallies, dtype=np.float64).tobytes()
        cdef double total = statistics.total
        cdef bint unit_rewards = statistics.unit_rewards
        cdef bytes amounts = tallies
        if self.model.has_amounts:
            amounts = np.asarray(statistics.amounts, dtype=np.float64).tobytes()
        if not <size_t>len(tallies) == <size_t>len(amounts) == self.size * sizeof(Tally):
            raise ValueError(f"the statistics are not those of {self.size} arms")
        memmove(self.tallies, <char*>tallies, len(tallies))
        if self.model.has_amounts:
            memmove(self.amounts, <char*>amounts, len(amounts))
            repool(self)
        if self.detects_changes:
            restore_watching(self, statistics.watching)
        if self.metrics is not None:
            self.restore_metrics(statistics.metrics)
        self.restore_extras(statistics.extras)
        self.total = total
        self.unit_rewards = unit_rewards
        request_rebuild(self)
        return 0


cdef void lay_out(Kernel kernel, char* memory, Arm capacity) noexcept nogil:
    """Divide the block: first the rule's structures, then the query's scratch."""
    kernel.block = memory
    kernel.capacity = capacity
    kernel.attach_structures(memory)
    kernel.query.scores = <double*>(memory + kernel.structure_bytes(capacity))
    kernel.query.listed = <Arm*>(kernel.query.scores + capacity)
    kernel.query.excluded = <char*>(kernel.query.listed + capacity)
    request_rebuild(kernel)


cdef void* resized(void* array, size_t entry_bytes, Arm capacity) except NULL:
    array = PyMem_Realloc(array, capacity * entry_bytes)
    if array == NULL:
        raise MemoryError(f"no memory for {capacity} arms")
    return array


cdef void close_gap(void* array, size_t entry_bytes, Arm arm, Arm size) noexcept nogil:
    """Remove an arm's entry from an array that will then have that size, unless it is NULL."""
    cdef char* entry = <char*>array
    if array != NULL:
        entry += arm * entry_bytes
        memmove(entry, entry + entry_bytes, (size - arm) * entry_bytes)


cdef double position_after(double position, Arm removed) noexcept nogil:
    return -1 if position == removed else position - (position > removed)


cdef double total_of(const Tally* tallies, Arm size) noexcept nogil:
    cdef double total = 0
    cdef Arm arm
    for arm in range(size):
        total += tallies[arm].count
    return total


cdef void repool(Kernel kernel) noexcept nogil:
    kernel.model.pool = pool_of(kernel.tallies, kernel.amounts, kernel.size)
    kernel.unpooled_sales = 0


cdef void start_afresh(Kernel kernel) noexcept nogil:
    """After tallies have been cut or removed, derive everything from them anew."""
    if kernel.model.has_amounts:
        repool(kernel)
    kernel.total = total_of(kernel.tallies, kernel.size)
    request_rebuild(kernel)


cdef int restore_watching(Kernel kernel, object watching) except -1:
    """Without a saved one, nothing has been forgotten so far."""
    if watching is None:
        memmove(kernel.whole, kernel.tallies, kernel.size * sizeof(Tally))
        return 0
    cdef bytes whole = np.asarray(watching.whole, dtype=np.float64).tobytes()
    cdef bytes watches = np.asarray(watching.watches, dtype=np.float64).tobytes()
    if (len(whole), len(watches)) != (kernel.size * sizeof(Tally), kernel.size * sizeof(Watch)):
        raise ValueError(f"the watched rewards are not those of {kernel.size} arms")
    kernel.detector.last = watching.last_change._asdict()
    memmove(kernel.whole, <char*>whole, len(whole))
    memmove(kernel.watches, <char*>watches, len(watches))
    return 0
