"""Solves a block exactly, by removing one state at a time from its chain.

Probabilities are only added and multiplied (Grassmann, Taksar and Heyman 1985), so slow mixing
and periodicity cost no accuracy.
"""

from libc.math cimport ilogb
from libc.string cimport memset

from satcore._core.mdp.rows cimport Entry, append, release_rows
from satcore._core.structures cimport (
    sat_tournament_attach,
    sat_tournament_bytes,
    sat_tournament_clear,
    sat_tournament_enter,
    sat_tournament_lead,
    sat_tournament_withdraw,
)
from satcore._core.workspace cimport NONE, release, resize, spend

# A smaller probability counts as this: a way out must not vanish, nor a waiting time overflow.
cdef double LEAST_CHANCE = 1e-190


cdef enum:
    # The states that remain are eliminated in a dense matrix if there are this many...
    FEWEST_DENSE = 32
    MOST_DENSE = 4096  # (128 MiB)
    SPARSEST_DENSE = 4  # ...and the next one leads to at least one in this many of them.


cdef Index power_of_two_from(Py_ssize_t size) noexcept nogil:
    cdef Index power = 2
    while power < size and power < 1 << 30:
        power *= 2
    return power


cdef class Eliminator(Workspace):
    def __cinit__(self, Py_ssize_t states):
        if states > 1 << 30:
            raise ValueError(f"{states:,} states are too many to plan for")
        self.states = <State*>self.take(states, sizeof(State))
        self.order = self.indices(3 * states)
        self.places, self.reached = self.order + states, self.order + 2 * states
        self.queue_memory = <char*>self.take(sat_tournament_bytes(power_of_two_from(states)), 1)
        self.successors = <Row*>resize(NULL, 2 * states, sizeof(Row))
        memset(self.successors, 0, 2 * states * sizeof(Row))
        self.predecessors = self.successors + states
        self.most_states = states

    def __dealloc__(self):
        release_rows(self.successors, 2 * self.most_states)
        release(self.matrix)

    cdef bint solve(self, Block* block, int64_t budget) except -1 nogil:
        """Go on with the loaded block. If the work in all would pass the budget, pause instead."""
        cdef Index i, state, left, size = block.inner.size - block.closed
        cdef Entry entry
        cdef int64_t work
        cdef double value
        while self.eliminated < block.inner.size:
            state = self.order[self.eliminated] = sat_tournament_lead(&self.queue, 0).arm
            left = block.inner.size - self.eliminated
            if self.eliminated == size:
                break
            if FEWEST_DENSE <= left <= MOST_DENSE and (
                left <= SPARSEST_DENSE * <int64_t>self.successors[state].size
            ):
                work = <int64_t>left * left * left // 24
                if self.work + work > budget:
                    return False
                self.eliminate_densely(block.inner.size, block.closed)
            elif self.work > budget:
                return False
            else:
                work = self.eliminate(state)
                self.eliminated += 1
                spend(self, work)
            self.work += work
        block.gain = 0
        if block.closed:
            state = self.order[size]
            block.gain = self.states[state].source / self.states[state].time
            block.x[state] = 0
        for i in range(size - 1, -1, -1):
            state = self.order[i]
            value = self.states[state].source - block.gain * self.states[state].time
            for entry in self.successors[state].entries[:self.successors[state].size]:
                value += entry.value * block.x[entry.state]
            block.x[state] = value
        return True

    cdef int load(self, const Block* block) except -1 nogil:
        cdef Index state, entry, target, size = block.inner.size
        cdef double chance
        self.eliminated = self.work = 0
        for state in range(size):
            self.states[state] = State(block.exits[state], block.sources[state], 1, 0, 0)
            self.places[state] = NONE
            self.successors[state].size = self.predecessors[state].size = 0
        for state in range(size):
            for entry in range(block.inner.offsets[state], block.inner.offsets[state + 1]):
                target, chance = block.inner.targets[entry], block.inner.weights[entry]
                if self.places[target] != NONE:  # a row may repeat a successor
                    self.successors[state].entries[self.places[target]].value += chance
                    self.states[state].onward += chance
                elif target != state:
                    self.places[target] = self.successors[state].size
                    self.add(state, target, chance)
            for entry in range(self.successors[state].size):
                self.places[self.successors[state].entries[entry].state] = NONE
            spend(self, 32 + 32 * <int64_t>self.successors[state].size)
        sat_tournament_attach(&self.queue, self.queue_memory, power_of_two_from(size))
        sat_tournament_clear(&self.queue)
        for state in range(size):
            self.rank(state)
            spend(self, 16)
        return 0

    cdef int add(self, Index state, Index target, double chance) except -1 nogil:
        """Add a transition that a state lacks. Its loop is whatever its row leaves of 1."""
        if target != state:
            chance = max(chance, LEAST_CHANCE)
            self.states[target].feeders += 1
            self.states[state].onward += chance
            append(&self.successors[state], target, chance)
            append(&self.predecessors[target], state, 0)
        return 0

    cdef void rank(self, Index state) noexcept nogil:
        """The fewest new transitions first (Markowitz 1957); but a state that holds the chain for
        orders of magnitude longer waits, or its time would swamp the others' values."""
        cdef State own = self.states[state]
        cdef int magnitude = magnitude_of(own.time, own.exit + own.onward + LEAST_CHANCE)
        cdef double fill = <double>own.feeders * self.successors[state].size
        sat_tournament_enter(&self.queue, state, -(1e13 * magnitude + fill), 0)

    cdef int64_t eliminate(self, Index state) except -1 nogil:
        """Returns the work done."""
        cdef State* own = &self.states[state]
        cdef Row row = self.successors[state], feeders = self.predecessors[state]
        cdef Entry feeder, entry
        cdef double leaving = max(own.exit + own.onward, LEAST_CHANCE)
        cdef int64_t work = 0
        cdef Index i
        for i in range(row.size):
            row.entries[i].value /= leaving
            self.states[row.entries[i].state].feeders -= 1
            self.places[row.entries[i].state], self.reached[i] = i, NONE
        own[0] = State(own.exit / leaving, own.source / leaving, own.time / leaving, 0, NONE)
        sat_tournament_withdraw(&self.queue, state)
        for feeder in feeders.entries[:feeders.size]:
            if self.states[feeder.state].feeders != NONE:
                self.bypass(state, feeder.state)
                self.rank(feeder.state)
                work += 32 + 2 * self.successors[feeder.state].size
        for entry in row.entries[:row.size]:
            self.places[entry.state] = NONE
            self.rank(entry.state)
        return work + 32 * row.size

    cdef int bypass(self, Index state, Index feeder) except -1 nogil:
        """Replace a feeder's transition to an eliminated state by that state's own."""
        cdef State own = self.states[state]
        cdef Row row = self.successors[state]
        cdef Row* other = &self.successors[feeder]
        cdef double onward = 0, chance = take_out(other, state)
        cdef Index i, place
        for i in range(other.size):
            place = self.places[other.entries[i].state]
            if place != NONE:
                other.entries[i].value += chance * row.entries[place].value
                self.reached[place] = feeder
            onward += other.entries[i].value
        self.states[feeder].onward = onward
        for i in range(row.size):
            if self.reached[i] != feeder:
                self.add(feeder, row.entries[i].state, chance * row.entries[i].value)
        if own.exit:
            self.states[feeder].exit += max(chance * own.exit, LEAST_CHANCE)
        self.states[feeder].source += chance * own.source
        self.states[feeder].time += chance * own.time
        return 0

    cdef int eliminate_densely(self, Index size, bint closed) except -1 nogil:
        """Eliminate all the states that remain, but the last of a closed block.

        The steps are those of `eliminate`. Each state's final row goes back into `successors`.
        """
        cdef Index* states = self.order + self.eliminated
        cdef Index state, i, j, k, left = 0
        cdef Entry entry
        cdef State* own
        cdef double leaving, chance, least
        cdef int usual = -100  # the least magnitude, when the states were last compared
        for state in range(size):
            if self.states[state].feeders != NONE:
                states[left], self.places[state] = state, left
                left += 1
        self.matrix = <double*>resize(self.matrix, <Py_ssize_t>left * left, sizeof(double))
        memset(self.matrix, 0, <size_t>left * left * sizeof(double))
        cdef double* row
        for i in range(left):
            for entry in self.successors[states[i]].entries[:self.successors[states[i]].size]:
                self.matrix[i * left + self.places[entry.state]] = entry.value
        for k in range(left - closed):
            own, row = &self.states[states[k]], self.matrix + k * left
            leaving = dense_leaving(own, row, k, k, left)
            if magnitude_of(own.time, leaving) > usual:
                usual = bring_quickest_forward(self.matrix, self.states, states, k, left)
                own = &self.states[states[k]]
                leaving = dense_leaving(own, row, k, k, left)
            own[0] = State(own.exit / leaving, own.source / leaving, own.time / leaving, 0, NONE)
            self.successors[states[k]].size, least = 0, 1
            for j in range(k + 1, left):
                if row[j]:
                    row[j] /= leaving
                    least = min(least, row[j])
                    append(&self.successors[states[k]], states[j], row[j])
            for i in range(k + 1, left):
                chance = self.matrix[i * left + k]
                if not chance:
                    continue
                add_row(self.matrix + i * left + k + 1, row + k + 1, left - k - 1, chance, least)
                if own.exit:
                    self.states[states[i]].exit += max(chance * own.exit, LEAST_CHANCE)
                self.states[states[i]].source += chance * own.source
                self.states[states[i]].time += chance * own.time
            spend(self, <int64_t>(left - k) * (left - k) // 4)
        self.eliminated = size
        return 0


cdef inline int magnitude_of(double time, double leaving) noexcept nogil:
    return ilogb(time / leaving) // 16


cdef double dense_leaving(const State* state, const double* row, Index own, Index first,
                          Index size) noexcept nogil:
    """Give the chance that a state leaves itself, once those before `first` are eliminated."""
    cdef double leaving = state.exit
    cdef Index j
    for j in range(first, size):
        leaving += row[j] if j != own else 0
    return max(leaving, LEAST_CHANCE)


cdef int bring_quickest_forward(double* matrix, const State* figures, Index* states, Index first,
                                Index size) noexcept nogil:
    """Swap the state that holds the chain least long into the place `first`. Give its magnitude."""
    cdef Index i, quickest = first
    cdef int magnitude, least = 1 << 30
    for i in range(first, size):
        magnitude = magnitude_of(
            figures[states[i]].time,
            dense_leaving(&figures[states[i]], matrix + i * size, i, first, size),
        )
        if magnitude < least:
            least, quickest = magnitude, i
    states[first], states[quickest] = states[quickest], states[first]
    for i in range(first, size):
        swap(&matrix[first * size + i], &matrix[quickest * size + i])
    for i in range(first, size):
        swap(&matrix[i * size + first], &matrix[i * size + quickest])
    return least


cdef inline void swap(double* a, double* b) noexcept nogil:
    a[0], b[0] = b[0], a[0]


cdef inline void add_row(double* row, const double* other, Index size, double chance,
                         double least) noexcept nogil:
    """Add a multiple of another row, whose least entry above 0 is `least`."""
    cdef Index j
    if chance * least >= LEAST_CHANCE:
        for j in range(size):
            row[j] += chance * other[j]
    else:
        for j in range(size):
            if other[j]:
                row[j] = max(row[j] + chance * other[j], LEAST_CHANCE)


cdef inline double take_out(Row* row, Index state) noexcept nogil:
    cdef Index i = 0
    while row.entries[i].state != state:
        i += 1
    cdef double value = row.entries[i].value
    row.size -= 1
    row.entries[i] = row.entries[row.size]
    return value
