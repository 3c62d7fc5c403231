"""One run of a policy in a bandit environment."""

cimport cython
from libc.stdint cimport int64_t

from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.selection.kernel cimport Kernel
from satcore._core.simulation.run cimport Run, play
from satcore._core.stream cimport Stream
from satcore._core.structures cimport Arm


@cython.final
cdef class KernelRun(Run):
    cdef Kernel kernel

    def __cinit__(self, rewards, stream, gaps, checkpoints, horizon, delay, starts,
                  Kernel kernel not None, statistics, Stream kernel_stream not None):
        kernel.start(self.size, kernel_stream)
        kernel.restore(statistics)
        self.kernel = kernel

    def advance(self):
        """Play for some tens of milliseconds at most."""
        cdef Kernel kernel = self.kernel
        cdef int64_t start, stop
        with nogil:
            kernel.query.effort = 0
            while self.step < self.horizon and kernel.query.effort < EFFORT_BUDGET:
                start = self.step
                stop = min(self.next_stop(), start + EFFORT_BUDGET // CHOICE_EFFORT)
                kernel.simulate(self, stop)
                kernel.query.effort += CHOICE_EFFORT * (self.step - start) + self.arms_played
                self.record_if_due()


@cython.final
cdef class PythonRun(Run):
    """A run of any object with select and update, whose arms are `labels`."""

    cdef object select, update
    cdef tuple labels
    cdef dict positions

    def __cinit__(self, rewards, stream, gaps, checkpoints, horizon, delay, starts,
                  player, tuple labels not None):
        if len(labels) != self.size:
            raise ValueError(
                f"the policy has {len(labels)} arms, but the environment has {self.size}"
            )
        self.select = player.select
        self.update = player.update
        self.labels = labels
        self.positions = {label: position for position, label in enumerate(labels)}

    def advance(self):
        """Play one step, since nothing bounds how long a step takes."""
        cdef double reward
        cdef Arm arm
        label = self.select()
        try:
            arm = self.positions[label]
        except (KeyError, TypeError):
            raise KeyError(
                f"select() gave the unknown arm {label!r}; "
                f"the arms are {self.labels[0]!r} to {self.labels[len(self.labels) - 1]!r}"
            ) from None
        if play(self, &arm, &reward):
            self.update(self.labels[arm], reward)
        self.record_if_due()
