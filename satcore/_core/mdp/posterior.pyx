"""Posterior sampling (Osband, Russo and Van Roy 2013), which may first try to satisfice."""

cimport cython
from libc.float cimport DBL_MIN

from satcore._core.mdp.learner cimport LearnerKernel
from satcore._core.mdp.model cimport leave_out
from satcore._core.mdp.rows cimport Row
from satcore._core.stream cimport random_beta, random_standard_exponential, random_standard_gamma
from satcore._core.workspace cimport Index, spend


@cython.final
cdef class PSRLKernel(LearnerKernel):
    cdef double threshold
    cdef bint satisfices

    def __cinit__(self, n_states, n_actions, *, threshold=None):
        self.satisfices, self.threshold = threshold is not None, threshold or 0

    cdef int plan(self, Index state) except -1 nogil:
        cdef Index pair
        if self.satisfices and self.satisfies(state, self.threshold):
            return 0
        self.model.reserve(<Py_ssize_t>self.states * self.states * self.actions)
        for pair in range(self.states * self.actions):
            if self.allowed[pair]:
                self.draw(pair)
            else:
                leave_out(self.model, pair)
            spend(self, 8 * self.states)
        self.planner.solve(self.model)
        return self.follow_optimum()

    cdef void draw(self, Index pair) noexcept nogil:
        cdef Row seen = self.successors[pair]
        cdef Index state, i = 0, start = self.model.rows.offsets[pair]
        cdef double* chances = self.model.rows.weights + start
        cdef double total = 0
        self.model.rewards[pair] = random_beta(
            self.rng, 1 + self.sums[pair], 1 + (self.visits[pair] - self.sums[pair])
        )
        for state in range(self.states):
            if i < seen.size and seen.entries[i].state == state:
                chances[state] = random_standard_gamma(self.rng, 1 + seen.entries[i].value)
                i += 1
            else:
                chances[state] = random_standard_exponential(self.rng) + DBL_MIN
            total += chances[state]
        for state in range(self.states):
            self.model.rows.targets[start + state] = state
            chances[state] /= total
        self.model.rows.offsets[pair + 1] = start + self.states
