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
from satcore._core.workspace cimport NONE, resize, spend

# A smaller probability counts as this: a way out must not vanish, nor a waiting time overflow.
cdef double LEAST_CHANCE = 1e-190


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
        self.order = self.indices(states)
        self.queue_memory = <char*>self.take(sat_tournament_bytes(power_of_two_from(states)), 1)
        self.successors = <Row*>resize(NULL, 2 * states, sizeof(Row))
        memset(self.successors, 0, 2 * states * sizeof(Row))
        self.predecessors = self.successors + states
        self.most_states = states

    def __dealloc__(self):
        release_rows(self.successors, 2 * self.most_states)

    cdef bint solve(self, Block* block, int64_t budget) except -1 nogil:
        """Gives up, and leaves the block alone, once the work exceeds the budget."""
        cdef Index i, state, size = block.inner.size - block.closed
        cdef Entry entry
        cdef int64_t work
        cdef double value
        self.load(block)
        for i in range(size):
            self.order[i] = sat_tournament_lead(&self.queue, 0).arm
            work = self.eliminate(self.order[i])
            spend(self, work)
            budget -= work
            if budget < 0:
                return False
        block.gain = 0
        if block.closed:
            state = sat_tournament_lead(&self.queue, 0).arm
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
        cdef Index state, entry, size = block.inner.size
        for state in range(size):
            self.states[state] = State(block.exits[state], block.sources[state], 1, 0, NONE)
            self.successors[state].size = self.predecessors[state].size = 0
        for state in range(size):
            for entry in range(block.inner.offsets[state], block.inner.offsets[state + 1]):
                self.add(state, block.inner.targets[entry], block.inner.weights[entry])
            for entry in range(self.successors[state].size):
                self.states[self.successors[state].entries[entry].state].slot = NONE
        sat_tournament_attach(&self.queue, self.queue_memory, power_of_two_from(size))
        sat_tournament_clear(&self.queue)
        for state in range(size):
            self.rank(state)
        return 0

    cdef int add(self, Index state, Index target, double chance) except -1 nogil:
        """Requires the slots of the state's row. Its loop is whatever the row leaves of 1."""
        cdef Row* row = &self.successors[state]
        if self.states[target].slot != NONE:
            row.entries[self.states[target].slot].value += chance
        elif target != state:
            self.states[target].slot = row.size
            self.states[target].feeders += 1
            append(row, target, max(chance, LEAST_CHANCE))
            append(&self.predecessors[target], state, 0)
        return 0

    cdef void rank(self, Index state) noexcept nogil:
        """The fewest new transitions first (Markowitz 1957); but a state that holds the chain for
        orders of magnitude longer waits, or its time would swamp the others' values."""
        cdef Row row = self.successors[state]
        cdef double leaving = self.states[state].exit + LEAST_CHANCE
        cdef Entry entry
        for entry in row.entries[:row.size]:
            leaving += entry.value
        cdef int magnitude = ilogb(self.states[state].time / leaving) // 16
        cdef double fill = <double>self.states[state].feeders * row.size
        sat_tournament_enter(&self.queue, state, -(1e13 * magnitude + fill), 0)

    cdef int64_t eliminate(self, Index state) except -1 nogil:
        """Returns the work done."""
        cdef State* own = &self.states[state]
        cdef Row row = self.successors[state], feeders = self.predecessors[state]
        cdef Row* other
        cdef Entry feeder, entry
        cdef double chance, leaving = own.exit
        cdef int64_t work = 0
        cdef Index i
        for entry in row.entries[:row.size]:
            leaving += entry.value
            self.states[entry.state].feeders -= 1
        leaving = max(leaving, LEAST_CHANCE)
        for i in range(row.size):
            row.entries[i].value /= leaving
        own[0] = State(own.exit / leaving, own.source / leaving, own.time / leaving, NONE, NONE)
        sat_tournament_withdraw(&self.queue, state)

        for feeder in feeders.entries[:feeders.size]:
            if self.states[feeder.state].feeders == NONE:
                continue
            other = &self.successors[feeder.state]
            chance = take_out(other, state)
            for i in range(other.size):
                self.states[other.entries[i].state].slot = i
            for entry in row.entries[:row.size]:
                self.add(feeder.state, entry.state, chance * entry.value)
            for entry in other.entries[:other.size]:
                self.states[entry.state].slot = NONE
            if own.exit:
                self.states[feeder.state].exit += max(chance * own.exit, LEAST_CHANCE)
            self.states[feeder.state].source += chance * own.source
            self.states[feeder.state].time += chance * own.time
            self.rank(feeder.state)
            work += 32 + 4 * other.size
        for entry in row.entries[:row.size]:
            self.rank(entry.state)
            work += 32 + self.successors[entry.state].size
        return work


cdef inline double take_out(Row* row, Index state) noexcept nogil:
    cdef Index i = 0
    while row.entries[i].state != state:
        i += 1
    cdef double value = row.entries[i].value
    row.size -= 1
    row.entries[i] = row.entries[row.size]
    return value
