"""The base of every rule: the arms' statistics, and which arms are excluded."""

import numpy as np

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from libc.string cimport memmove, memset

from satcore._core.models.revenue cimport pool_of
from satcore._core.selection.choice cimport pick_any
from satcore._core.structures cimport NO_ARM

# The growth of the sales, or of their sum of squares, after which the pool is estimated anew.
cdef double REPOOL_AFTER = 0.05


cdef class Kernel:
    """One rule, over arms known by position. It takes no lock and checks no argument."""

    def __cinit__(self):
        self.unit_rewards, self.control, self.pool = True, NO_ARM, Pool(0, 1, 1, 1)

    def __dealloc__(self):
        PyMem_Free(self.tallies)
        PyMem_Free(self.amounts)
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

    cdef int simulate(self, Run run, int64_t stop) except -1 nogil:
        return play_until(self, run, stop, any_choose, any_update_index)

    def extras(self):
        """What the rule remembers besides the tallies, as named numbers."""
        return {}

    def restore_extras(self, extras):
        """Takes what extras() gave."""

    def family(self):
        """The family of the posteriors that the rule draws from, or None if it draws from none."""

    cdef int start(self, Py_ssize_t size, Stream stream) except -1:
        if self.size:
            raise ValueError("a kernel serves one owner")
        if size < 1:
            raise ValueError("a policy needs at least one arm, but arms is empty")
        self.reserve(size)
        memset(self.tallies, 0, size * sizeof(Tally))
        if self.revenue:
            memset(self.amounts, 0, size * sizeof(Amounts))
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
        cdef void* tallies = PyMem_Realloc(self.tallies, capacity * sizeof(Tally))
        if tallies == NULL:
            raise MemoryError(f"no memory for {size} arms")
        self.tallies = <Tally*>tallies
        cdef void* amounts
        if self.revenue:
            amounts = PyMem_Realloc(self.amounts, capacity * sizeof(Amounts))
            if amounts == NULL:
                raise MemoryError(f"no memory for {size} arms")
            self.amounts = <Amounts*>amounts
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

    cdef void record_totals(self, Arm arm, double count, double sum) noexcept nogil:
        accumulate(self, arm, count, sum, any_update_index)

    cdef void add_amounts(self, Arm arm, double sales, double squares) noexcept nogil:
        cdef Pool pool = self.pool
        self.amounts[arm].sales += sales
        self.amounts[arm].squares += squares
        self.unpooled_sales += sales
        if (
            self.unpooled_sales > REPOOL_AFTER * pool.sales
            or squares > REPOOL_AFTER * pool.sales * pool.size * pool.dispersion
        ):
            self.pool, self.unpooled_sales = pool_of(self.tallies, self.amounts, self.size), 0
            request_rebuild(self)
        self.update_membership(arm)

    cdef void expect_updates(self, Py_ssize_t updates) noexcept nogil:
        """Before a batch: if it is large, one rebuild is cheaper than a tree walk for each row."""
        if updates > self.capacity // 8:
            request_rebuild(self)

    cdef void append(self) noexcept nogil:
        """Add an untried arm at the end. Requires reserve(size + 1)."""
        self.tallies[self.size] = Tally(0, 0)
        if self.revenue:
            self.amounts[self.size] = Amounts(0, 0)
        self.size += 1
        self.query.size = self.size
        self.update_membership(self.size - 1)

    cdef void remove(self, Arm arm) noexcept nogil:
        cdef Arm other
        self.size -= 1
        self.query.size = self.size
        memmove(&self.tallies[arm], &self.tallies[arm + 1], (self.size - arm) * sizeof(Tally))
        if self.revenue:
            memmove(&self.amounts[arm], &self.amounts[arm + 1], (self.size - arm) * sizeof(Amounts))
            self.pool, self.unpooled_sales = pool_of(self.tallies, self.amounts, self.size), 0
        self.control -= arm < self.control
        self.total = 0
        for other in range(self.size):
            self.total += self.tallies[other].count
        request_rebuild(self)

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
        cdef Py_ssize_t size = self.size * sizeof(Amounts) if self.revenue else 0
        return PyByteArray_FromStringAndSize(<char*>self.amounts, size)

    cdef void to_family_tallies(self, Tally* tallies) noexcept nogil:
        memmove(tallies, self.tallies, self.size * sizeof(Tally))

    cdef int restore(self, object statistics) except -1:
        cdef bytes tallies = np.asarray(statistics.tallies, dtype=np.float64).tobytes()
        cdef double total = statistics.total
        cdef bint unit_rewards = statistics.unit_rewards
        cdef bytes amounts = tallies
        if self.revenue:
            amounts = np.asarray(statistics.amounts, dtype=np.float64).tobytes()
        if not <size_t>len(tallies) == <size_t>len(amounts) == self.size * sizeof(Tally):
            raise ValueError(f"the statistics are not those of {self.size} arms")
        memmove(self.tallies, <char*>tallies, len(tallies))
        if self.revenue:
            memmove(self.amounts, <char*>amounts, len(amounts))
            self.pool = pool_of(self.tallies, self.amounts, self.size)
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


cdef inline void request_rebuild(Kernel kernel) noexcept nogil:
    kernel.needs_rebuild = kernel.needs_prepare = True
