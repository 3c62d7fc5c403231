from libc.math cimport INFINITY

from satcore._core.graphs.graph cimport Graph
from satcore._core.workspace cimport Index, Workspace


cdef class Model(Workspace):
    cdef readonly Index states, actions
    # A row for each pair, state * actions + action. Its weights are positive, and add up to 1.
    # In a learner's model, a forbidden pair has an empty row and the reward -infinity.
    cdef Graph rows
    cdef double* rewards  # by pair
    cdef Py_ssize_t capacity

    cdef int reserve(self, Py_ssize_t entries) except -1 nogil
    # Become the Markov chain of a policy in another model. This one has a single action.
    cdef int follow(self, Model model, const Index* policy) except -1 nogil


cdef inline void leave_out(Model model, Index pair) noexcept nogil:
    """Write the next row as that of a forbidden pair, which no plan then picks."""
    model.rows.offsets[pair + 1], model.rewards[pair] = model.rows.offsets[pair], -INFINITY


cdef inline Py_ssize_t entries_of(Model model, Index state) noexcept nogil:
    """Count the transitions of all of a state's actions."""
    cdef const Index* offsets = model.rows.offsets + state * model.actions
    return offsets[model.actions] - offsets[0]


cdef inline double expected(const Graph* rows, Index row, const double* values) noexcept nogil:
    cdef double total = 0
    cdef Index entry
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        total += rows.weights[entry] * values[rows.targets[entry]]
    return total
