"""One run of a learner in an MDP, with the measures of Michel 2024, section 3.1."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t

from satcore._core.mdp.chain cimport Chain
from satcore._core.mdp.learner cimport FOLLOWING, LearnerKernel
from satcore._core.mdp.planner cimport reaches
from satcore._core.mdp.world cimport World, draw_reward, draw_successor
from satcore._core.stream cimport Stream
from satcore._core.values cimport aligned, read_index
from satcore._core.workspace cimport NONE, Index, Workspace


cdef enum Measure:
    REGRET
    SATISFICING_REGRET
    UNSATISFYING_STEPS
    WINDOW_SHORTFALL
    EPISODES
    MEASURES


cdef enum:
    STEPS_PER_ADVANCE = 1 << 16  # planning, which can take any time, looks for Ctrl-C by itself


cdef class MDPRun(Workspace):
    """The model's side of a run. One thread owns it, which is why it can let go of the GIL."""

    cdef World world
    cdef Stream stream
    cdef const int64_t[::1] checkpoints
    cdef int64_t horizon, window
    cdef double threshold, optimal_gain
    cdef double* endings  # by pair: its chance of ending one of the task's episodes, or NULL

    cdef readonly int64_t step
    cdef Index state
    cdef double totals[<int>MEASURES]
    cdef double window_rewards
    cdef int64_t window_steps
    cdef double[:, ::1] recorded  # by measure and checkpoint
    cdef Py_ssize_t checkpoints_passed

    # The true gain of the policy last followed.
    cdef Chain chain
    cdef Index* judged

    def __cinit__(self, World world not None, Stream stream not None, learner, *,
                  const int64_t[::1] checkpoints not None, int64_t horizon, int64_t window,
                  double threshold, double optimal_gain, Index start, endings=None):
        if not 0 <= start < world.model.states:
            raise ValueError("the start does not fit the model")
        self.world, self.stream = world, stream
        self.checkpoints, self.horizon, self.window = aligned(checkpoints), horizon, window
        self.threshold, self.optimal_gain, self.state = threshold, optimal_gain, start
        self.recorded = np.zeros((MEASURES, checkpoints.shape[0]))
        if endings is not None:
            self.endings = self.numbers(world.model.rows.size)
            np.copyto(np.asarray(<double[:world.model.rows.size]>self.endings), np.ravel(endings))
        self.chain = Chain(world.model.states)
        self.judged = self.indices(world.model.states)
        self.judged[0] = NONE

    def outcome(self):
        """Give each measure at the checkpoints. Only an episodic task has the last."""
        return tuple(np.asarray(self.recorded))[:MEASURES if self.endings != NULL else EPISODES]

    @cython.final
    cdef inline double play(self, Index action, bint follows_policy) noexcept nogil:
        """Take a step, under the judged policy or in a sweep, and return its reward."""
        cdef Index pair = self.state * self.world.model.actions + action
        cdef double mean = self.world.model.rewards[pair]
        cdef double reward = draw_reward(self.world, pair, self.stream.rng)
        cdef double level = self.chain.gain[self.state] if follows_policy else mean
        cdef Py_ssize_t column = self.checkpoints_passed
        cdef int measure
        self.totals[<int>REGRET] += self.optimal_gain - mean
        if self.endings != NULL:
            self.totals[<int>EPISODES] += self.endings[pair]
        if not (follows_policy and reaches(level, self.threshold)):
            self.totals[<int>UNSATISFYING_STEPS] += 1
            self.totals[<int>SATISFICING_REGRET] += max(0.0, self.threshold - level)
        self.window_rewards += reward
        self.window_steps += 1
        if self.window_steps == self.window:
            self.totals[<int>WINDOW_SHORTFALL] += max(
                0.0, self.threshold - self.window_rewards / self.window
            )
            self.window_rewards = self.window_steps = 0
        self.state = draw_successor(self.world, pair, self.stream.rng)
        self.step += 1
        if column < self.checkpoints.shape[0] and self.checkpoints[column] == self.step:
            for measure in range(<int>MEASURES):
                self.recorded[measure, column] = self.totals[measure]
            self.checkpoints_passed += 1
        return reward

    @cython.final
    cdef int judge(self, const Index* policy) except -1 nogil:
        """A state without an action is one that the policy never reaches, so any action will do."""
        cdef Index state, action
        cdef bint changed = False
        for state in range(self.world.model.states):
            action = policy[state]
            if action == NONE:
                action = max(0, self.judged[state])
            changed |= action != self.judged[state]
            self.judged[state] = action
        if changed:
            self.chain.evaluate(self.world.model, self.judged)
        return 0


@cython.final
cdef class LearnerRun(MDPRun):
    cdef LearnerKernel kernel
    cdef int64_t episode_judged

    def __cinit__(self, world, stream, LearnerKernel kernel not None, **_settings):
        if (kernel.states, kernel.actions) != (self.world.model.states, self.world.model.actions):
            raise ValueError("the learner does not fit the model")
        self.kernel, self.episode_judged = kernel, NONE

    def advance(self):
        cdef int64_t stop = min(self.horizon, self.step + STEPS_PER_ADVANCE)
        cdef LearnerKernel kernel = self.kernel
        cdef Index state, action
        cdef double reward
        with nogil:
            while self.step < stop:
                state = self.state
                action = kernel.choose(state)
                if kernel.phase[0] == FOLLOWING and kernel.episodes != self.episode_judged:
                    self.judge(kernel.policy)
                    self.episode_judged = kernel.episodes
                reward = self.play(action, kernel.phase[0] == FOLLOWING)
                kernel.record(state, action, reward, self.state)


@cython.final
cdef class PythonLearnerRun(MDPRun):
    """A run of any object with select, update and policy. The last is read after each select."""

    cdef object learner
    cdef bytes seen  # the policy that was last judged

    def __cinit__(self, world, stream, learner, **_settings):
        self.learner = learner

    def advance(self):
        """Play one step, since nothing bounds how long a step takes."""
        cdef Index state = self.state
        cdef Index action = read_index(
            self.learner.select(state), self.world.model.actions, "the selected action"
        )
        policy = self.learner.policy
        if policy is not None:
            self.follow(np.asarray(policy))
        reward = self.play(action, policy is not None)
        self.learner.update(state, action, reward, self.state)

    cdef int follow(self, object policy) except -1:
        cdef Index states = self.world.model.states, actions = self.world.model.actions
        cdef bytes seen = policy.tobytes()
        if seen == self.seen:
            return 0
        if policy.shape != (states,) or policy.dtype.kind not in "iu":
            raise ValueError(
                f"a learner's policy must be None or an integer for each of the {states} states, "
                f"not {policy.dtype} of the shape {policy.shape}"
            )
        policy = policy.astype(np.int64)
        if not -1 <= policy.min() <= policy.max() < actions:
            raise ValueError(f"a learner's policy must have actions from 0 to {actions - 1}, or -1")
        cdef const Index[::1] checked = policy.astype(np.int32)
        self.judge(&checked[0])
        self.seen = seen
        return 0
