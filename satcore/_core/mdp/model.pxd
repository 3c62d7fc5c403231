from satcore._core.graphs.graph cimport Graph
from satcore._core.workspace cimport Index, Workspace


cdef class Model(Workspace):
    cdef readonly Index states, actions
    # A row for each pair, state * actions + action. Its weights are positive, and add up to 1.
    cdef Graph rows
    cdef double* rewards  # by pair
    cdef Py_ssize_t capacity

    cdef int reserve(self, Py_ssize_t entries) except -1 nogil
    # Become the Markov chain of a policy in another model. This one has a single action.
    cdef int follow(self, Model model, const Index* policy) except -1 nogil


cdef inline double expected(const Graph* rows, Index row, const double* values) noexcept nogil:
    cdef double total = 0
    cdef Index entry
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        total += rows.weights[entry] * values[rows.targets[entry]]
    return total
