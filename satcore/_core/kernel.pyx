"""The base of every rule: the arms' statistics, and the upkeep of a rule's structures."""

import numpy as np

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from libc.math cimport NAN
from libc.string cimport memmove, memset

from satcore._core.choice cimport pick_any
from satcore._core.structures cimport (
    sat_rank_set_attach,
    sat_rank_set_bytes,
    sat_rank_set_clear,
    sat_rank_set_put,
    sat_tournament_attach,
    sat_tournament_bytes,
    sat_tournament_clear,
    sat_tournament_withdraw,
)


cdef class Kernel:
    """One rule, over arms known by position. It takes no lock and checks no argument."""

    def __cinit__(self):
        self.unit_rewards = True
        self.keep_set(&self.untried)

    def __dealloc__(self):
        PyMem_Free(self.tallies)
        PyMem_Free(self.block)

    cdef void keep_tournament(self, Tournament* tree) noexcept:
        self.tournaments[self.tournament_count] = tree
        self.tournament_count += 1

    cdef void keep_set(self, RankSet* set) noexcept:
        self.sets[self.set_count] = set
        self.set_count += 1

    cdef void keep_column(self, double** column) noexcept:
        """A number for each arm, NaN until the rule writes it."""
        self.columns[self.column_count] = column
        self.column_count += 1

    cdef void keep_heap(self, double** heap) noexcept:
        """A number for each node of a tree: the root is 1, and an arm's leaf is capacity + arm.
        The rule fills it when it first needs it, and again after each rebuild()."""
        self.heaps[self.heap_count] = heap
        self.heap_count += 1

    cdef void place(self, Arm arm) noexcept nogil:
        pass

    cdef void withdraw(self, Arm arm) noexcept nogil:
        pass

    cdef Arm choose(self) noexcept nogil:
        return pick_any(&self.query)

    cdef int simulate(self, Run run, int64_t stop) except -1 nogil:
        return play_until(self, run, stop, any_choose, any_place)

    def extras(self):
        """What the rule remembers besides the tallies, as named numbers."""
        return {}

    def restore_extras(self, extras):
        """Takes what extras() gave."""

    def contest(self, tallies, copies, quick):
        """If the rule samples posteriors, their Contest among arms with these tallies."""

    cdef void go_live(self) noexcept nogil:
        self.live = True

    cdef int start(self, Py_ssize_t size, Stream stream) except -1:
        if self.size:
            raise ValueError("a kernel serves one owner")
        if size < 1:
            raise ValueError("a policy needs at least one arm, but arms is empty")
        self.reserve(size)
        memset(self.tallies, 0, size * sizeof(Tally))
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
        cdef char* block = <char*>PyMem_Malloc(
            self.tournament_count * sat_tournament_bytes(capacity)
            + self.set_count * sat_rank_set_bytes(capacity)
            + <size_t>capacity * (self.column_count + 2 * self.heap_count + 1) * sizeof(double)
            + capacity * (sizeof(Arm) + 1)
        )
        if block == NULL:
            raise MemoryError(f"no memory for {size} arms")
        PyMem_Free(self.block)
        lay_out(self, block, capacity)
        return 0

    cdef int prepare(self) except -1 nogil:
        self.unready = False
        if self.stale:
            self.stale = False
            self.rebuild()
        return 0

    cdef void rebuild(self) noexcept nogil:
        cdef Arm arm
        cdef int i
        for i in range(self.tournament_count):
            sat_tournament_clear(self.tournaments[i])
        for i in range(self.set_count):
            sat_rank_set_clear(self.sets[i])
        for i in range(self.column_count):
            for arm in range(self.capacity):
                self.columns[i][0][arm] = NAN
        memset(self.query.hidden, 0, self.capacity)
        self.query.hidden_count = 0
        for arm in range(self.size):
            self.reindex(arm)
        self.query.effort += self.capacity

    cdef void reindex(self, Arm arm) noexcept nogil:
        cdef bint untried = self.tallies[arm].count < 1
        if self.stale:
            return
        sat_rank_set_put(&self.untried, arm, untried)
        if not untried or self.places_untried:
            self.place(arm)

    cdef void before_reward(self, Arm arm) noexcept nogil:
        pass

    cdef void record_totals(self, Arm arm, double count, double sum) noexcept nogil:
        accumulate(self, arm, count, sum, any_place)

    cdef void expect_updates(self, Py_ssize_t updates) noexcept nogil:
        """Before a batch: if it is large, one rebuild is cheaper than a tree walk for each row."""
        if updates > self.capacity // 8:
            mark_stale(self)

    cdef void append(self) noexcept nogil:
        """Add an untried arm at the end. Requires reserve(size + 1)."""
        self.tallies[self.size] = Tally(0, 0)
        self.size += 1
        self.query.size = self.size
        self.reindex(self.size - 1)

    cdef void remove(self, Arm arm) noexcept nogil:
        cdef Arm other
        self.size -= 1
        self.query.size = self.size
        memmove(&self.tallies[arm], &self.tallies[arm + 1], (self.size - arm) * sizeof(Tally))
        self.total = 0
        for other in range(self.size):
            self.total += self.tallies[other].count
        mark_stale(self)

    cdef void hide(self, Arm arm, bint hidden) noexcept nogil:
        """Exclude an arm, or bring it back. The kernel is ready, and stays so meanwhile."""
        cdef int i
        self.query.hidden_count += hidden - self.query.hidden[arm]
        self.query.hidden[arm] = hidden
        if not hidden:
            self.reindex(arm)
            return
        for i in range(self.tournament_count):
            sat_tournament_withdraw(self.tournaments[i], arm)
        for i in range(self.set_count):
            sat_rank_set_put(self.sets[i], arm, False)
        self.withdraw(arm)

    cdef bytearray copy_tallies(self):
        # Unlike making an array, this cannot let another thread or a finaliser in.
        return PyByteArray_FromStringAndSize(<char*>self.tallies, self.size * sizeof(Tally))

    cdef int restore(self, object statistics) except -1:
        cdef bytes tallies = np.asarray(statistics.tallies, dtype=np.float64).tobytes()
        cdef double total = statistics.total
        cdef bint unit_rewards = statistics.unit_rewards
        self.restore_extras(statistics.extras)
        if <size_t>len(tallies) != self.size * sizeof(Tally):
            raise ValueError(f"the statistics are not those of {self.size} arms")
        memmove(self.tallies, <char*>tallies, len(tallies))
        self.total = total
        self.unit_rewards = unit_rewards
        mark_stale(self)
        return 0


cdef void lay_out(Kernel kernel, char* memory, Arm capacity) noexcept nogil:
    cdef int i
    kernel.block = memory
    kernel.capacity = capacity
    for i in range(kernel.tournament_count):
        sat_tournament_attach(kernel.tournaments[i], memory, capacity)
        memory += sat_tournament_bytes(capacity)
    for i in range(kernel.set_count):
        sat_rank_set_attach(kernel.sets[i], memory, capacity)
        memory += sat_rank_set_bytes(capacity)
    for i in range(kernel.column_count):
        kernel.columns[i][0] = <double*>memory
        memory += capacity * sizeof(double)
    for i in range(kernel.heap_count):
        kernel.heaps[i][0] = <double*>memory
        memory += 2 * sizeof(double) * capacity
    kernel.query.scores = <double*>memory
    kernel.query.listed = <Arm*>(kernel.query.scores + capacity)
    kernel.query.hidden = <char*>(kernel.query.listed + capacity)
    mark_stale(kernel)


cdef inline void mark_stale(Kernel kernel) noexcept nogil:
    kernel.stale = kernel.unready = True
