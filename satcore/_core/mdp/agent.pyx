"""A learner's kernel behind checked arguments, safe under threads."""

import time

from satcore._core.mdp.masks import checked_mask

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from satcore._core.mdp.learner cimport LearnerKernel
from satcore._core.stream cimport follow_forks
from satcore._core.values cimport check_reward, read_index, read_number
from satcore._core.workspace cimport Index


cdef class LearnerCore:
    cdef LearnerKernel kernel
    cdef unsigned long planner  # the thread that is planning, or 0

    def _start(self, LearnerKernel kernel not None):
        with cython.critical_section(self):
            if self.kernel is not None:
                raise ValueError("this learner is already initialised")
            self.kernel = kernel

    cdef int require_started(self) except -1:
        if self.kernel is None:
            raise ValueError("this learner was never initialised: its __init__ did not run")
        return 0

    cdef int await_plan(self) except -1:
        """A long plan runs signal handlers, and so may leave its critical section."""
        while self.planner:
            if self.planner == PyThread_get_thread_ident():
                raise RuntimeError("this learner was called while it was planning")
            time.sleep(0.001)
        return 0

    def select(self, state, allowed=None):
        """Choose the action to play in a state. It plans first if an episode has ended.

        Args:
            allowed: A flag for each action, such as Gymnasium's `info["action_mask"]`. It replaces
                what the learner knew of this state's actions, and is remembered.
        """
        self.require_started()
        cdef Index position = read_index(state, self.kernel.states, "state")
        if allowed is not None:
            self.allow(position, allowed)
        with cython.critical_section(self):
            self.await_plan()
            follow_forks(self.kernel.stream)
            self.planner = PyThread_get_thread_ident()
            try:
                return self.kernel.choose(position)
            finally:
                self.planner = 0

    cdef int allow(self, Index state, object allowed) except -1:
        mask = checked_mask(allowed, (self.kernel.actions,))
        if not mask.any():
            raise ValueError(f"state {state} has no allowed action")
        cdef const unsigned char[:, ::1] flags = mask.view("uint8").reshape(1, -1)
        with cython.critical_section(self):
            self.await_plan()
            self.kernel.allow(state, flags)
        return 0

    def update(self, state, action, reward, next_state):
        """Record one step, whether or not this learner chose its action."""
        self.require_started()
        cdef LearnerKernel kernel = self.kernel
        cdef Index origin = read_index(state, kernel.states, "state")
        cdef Index played = read_index(action, kernel.actions, "action")
        cdef double value = read_number(reward, "reward")
        cdef Index target = read_index(next_state, kernel.states, "next_state")
        check_reward(value, False)
        if not (kernel.deterministic or 0 <= value <= 1):
            raise ValueError(f"this learner's reward must lie in [0, 1], not {value}")
        with cython.critical_section(self):
            self.await_plan()
            kernel.record(origin, played, value, target)

    cdef object ask(self, str question, tuple arguments=()):
        self.require_started()
        method = getattr(self.kernel, question)
        with cython.critical_section(self):
            self.await_plan()
            return method(*arguments)

    def _saved(self):
        """The kernel's memory, and the stream's state."""
        return self.ask("saved"), self.kernel.stream.state()

    def _mask(self):
        return self.ask("mask")

    def _restrict(self, mask):
        self.ask("restrict", (mask,))

    def _tallies(self):
        return self.ask("tallies")

    def _followed_policy(self):
        return self.ask("followed_policy")
