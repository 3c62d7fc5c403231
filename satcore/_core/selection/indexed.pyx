"""The base of the rules that keep their arms in trees, so that a choice need not scan them."""

from libc.math cimport NAN

from satcore._core.structures cimport (
    Arm,
    sat_rank_set_attach,
    sat_rank_set_bytes,
    sat_rank_set_clear,
    sat_rank_set_put,
    sat_tournament_attach,
    sat_tournament_bytes,
    sat_tournament_clear,
    sat_tournament_withdraw,
)


cdef int next_place(int* count) except -1:
    if count[0] == MOST_STRUCTURES:
        raise ValueError(f"a rule keeps at most {<int>MOST_STRUCTURES} structures of one kind")
    count[0] += 1
    return count[0] - 1


cdef class IndexedKernel(Kernel):
    def __cinit__(self):
        self.keep_set(&self.untried)

    cdef int keep_tournament(self, Tournament* tree) except -1:
        self.tournaments[next_place(&self.tournament_count)] = tree
        return 0

    cdef int keep_set(self, RankSet* set) except -1:
        self.sets[next_place(&self.set_count)] = set
        return 0

    cdef int keep_column(self, double** column) except -1:
        """Keep a number for each arm, which is NaN until the rule writes it."""
        self.columns[next_place(&self.column_count)] = column
        return 0

    cdef int keep_heap(self, double** heap) except -1:
        """Keep a number for each node of a tree: the root is 1, and an arm's leaf capacity + arm.

        The rule fills it when it first needs it, and again after each rebuild().
        """
        self.heaps[next_place(&self.heap_count)] = heap
        return 0

    cdef size_t structure_bytes(self, Arm capacity) noexcept nogil:
        return (
            self.tournament_count * sat_tournament_bytes(capacity)
            + self.set_count * sat_rank_set_bytes(capacity)
            + <size_t>capacity * (self.column_count + 2 * self.heap_count) * sizeof(double)
        )

    cdef void attach_structures(self, char* memory) noexcept nogil:
        cdef int i
        for i in range(self.tournament_count):
            sat_tournament_attach(self.tournaments[i], memory, self.capacity)
            memory += sat_tournament_bytes(self.capacity)
        for i in range(self.set_count):
            sat_rank_set_attach(self.sets[i], memory, self.capacity)
            memory += sat_rank_set_bytes(self.capacity)
        for i in range(self.column_count):
            self.columns[i][0] = <double*>memory
            memory += self.capacity * sizeof(double)
        for i in range(self.heap_count):
            self.heaps[i][0] = <double*>memory
            memory += 2 * sizeof(double) * self.capacity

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
        Kernel.rebuild(self)

    cdef void update_membership(self, Arm arm) noexcept nogil:
        cdef bint untried = self.tallies[arm].count < 1
        if self.needs_rebuild:
            return
        sat_rank_set_put(&self.untried, arm, untried)
        if not untried or self.indexes_untried:
            self.update_index(arm)

    cdef void withdraw(self, Arm arm) noexcept nogil:
        cdef int i
        for i in range(self.tournament_count):
            sat_tournament_withdraw(self.tournaments[i], arm)
        for i in range(self.set_count):
            sat_rank_set_put(self.sets[i], arm, False)
