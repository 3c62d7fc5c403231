"""A model as an environment: it draws rewards and successors."""

cimport cython

from satcore._core.graphs.graph cimport arc_count
from satcore._core.stream cimport Stream, follow_forks
from satcore._core.values cimport read_index


cdef class World(Workspace):
    def __cinit__(self, Model model not None, str noise):
        cdef Index pair, entry
        cdef double total
        self.model, self.noise_name = model, noise
        self.noise = {"bernoulli": BERNOULLI, "gaussian": GAUSSIAN, "none": NOISELESS}[noise]
        self.cumulative = self.numbers(arc_count(&model.rows))
        for pair in range(model.rows.size):
            total = 0
            for entry in range(model.rows.offsets[pair], model.rows.offsets[pair + 1]):
                total += model.rows.weights[entry]
                self.cumulative[entry] = total

    def __reduce__(self):
        return World, (self.model, self.noise_name)

    def step(self, state, action, Stream stream not None):
        cdef Index pair = read_index(state, self.model.states, "state") * self.model.actions
        pair += read_index(action, self.model.actions, "action")
        cdef double reward
        with cython.critical_section(stream):
            follow_forks(stream)
            reward = draw_reward(self, pair, stream.rng)
            return reward, draw_successor(self, pair, stream.rng)
