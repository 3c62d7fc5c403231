"""One run of a policy in a contextual environment. Plain policies run there too."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from satcore._core.contextual.learning cimport learn, work_of_round
from satcore._core.contextual.model cimport INPUT_ROOM, Model
from satcore._core.contextual.rule cimport Rule, choose, rule_of
from satcore._core.contextual.scores cimport Scores
from satcore._core.contextual.solving cimport WORK_BUDGET, is_solved, solve_some
from satcore._core.models.metric_sums cimport put_context
from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.selection.kernel cimport Kernel, any_update_index, record
from satcore._core.simulation.run cimport Run
from satcore._core.simulation.run cimport play as play_arm
from satcore._core.stream cimport Stream, draw_below, draw_uniform, random_standard_normal
from satcore._core.structures cimport Arm
from satcore._core.values cimport aligned


cdef class RowRun:
    """The environment's side: the rows in random order, rewards, their delay, and the regret.

    `table` has each row's and arm's mean; its cost, or else None; the deviation of Gaussian
    rewards, or None for Bernoulli ones; and the means in the unit in which the run is measured.
    `levels` has each row's level under each measure, in that unit. One thread owns a run.
    """

    def __cinit__(self, table, const double[:, ::1] levels not None,
                  const int64_t[::1] checkpoints not None, int64_t horizon, int64_t delay,
                  Stream stream not None, *_player):
        cdef const double[:, ::1] means = aligned(table[0])
        self.costs = None if table[1] is None else aligned(table[1])
        self.is_bernoulli, self.noise = table[2] is None, table[2] or 0
        self.measured = aligned(table[3])
        if np.shape(self.measured) != np.shape(means):
            raise ValueError("the values do not fit the environment")
        if self.costs is not None and np.shape(self.costs) != np.shape(means):
            raise ValueError("the costs do not fit the environment")
        if not 0 < means.shape[0] == levels.shape[0] or levels.shape[1] != MEASURES or delay < 0:
            raise ValueError("the levels do not fit the environment")
        self.means, self.levels = means, aligned(levels)
        self.checkpoints, self.horizon, self.delay = aligned(checkpoints), horizon, delay
        self.stream, self.order = stream, np.arange(means.shape[0], dtype=np.int64)
        self.pulls = np.zeros(means.shape[1], np.int64)
        self.recorded = np.zeros((MEASURES + 2 * (self.costs is not None), checkpoints.shape[0]))
        self.waiting = np.zeros((delay if delay < horizon else 0) * sizeof(Feedback), np.uint8)

    def outcome(self):
        """Each measure at the checkpoints, then the pulls."""
        return (*np.asarray(self.recorded), np.asarray(self.pulls))

    cdef int64_t next_row(self) noexcept nogil:
        cdef int64_t rows = self.order.shape[0], first = self.step % rows
        cdef int64_t other = first + <int64_t>draw_below(self.stream.rng, rows - first)
        self.order[first], self.order[other] = self.order[other], self.order[first]
        return self.order[first]

    cdef bint play(self, Feedback* feedback) noexcept nogil:
        """Pull the arm in the row. Return whether feedback is due, and leave it in the argument."""
        cdef double mean = self.means[feedback.row, feedback.arm]
        cdef double measured = self.measured[feedback.row, feedback.arm]
        cdef Py_ssize_t measure, column = self.checkpoints_passed
        feedback.reward = mean
        if self.is_bernoulli:
            feedback.reward = draw_uniform(self.stream.rng) < mean
        elif self.noise:
            feedback.reward += self.noise * random_standard_normal(self.stream.rng)
        if self.costs is not None:
            self.regret[<int>COST] += self.costs[feedback.row, feedback.arm]
            self.regret[<int>MEAN_REWARD] += measured
        self.step += 1
        self.pulls[feedback.arm] += 1
        for measure in range(MEASURES):
            self.regret[measure] += max(self.levels[feedback.row, measure] - measured, 0.0)
        if column < self.checkpoints.shape[0] and self.checkpoints[column] == self.step:
            for measure in range(self.recorded.shape[0]):
                self.recorded[measure, column] = self.regret[measure]
            self.checkpoints_passed += 1
        if not self.waiting.shape[0]:
            return self.delay == 0
        cdef Feedback* oldest = <Feedback*>&self.waiting[0] + self.step % self.delay
        oldest[0], feedback[0] = feedback[0], oldest[0]
        return self.step > self.delay


@cython.final
cdef class ModelRun(RowRun):
    """A contextual rule's run. It takes the model over, and `inputs` has the encoded rows."""

    cdef Model model
    cdef Scores scores
    cdef Rule rule
    cdef const double[:, ::1] inputs
    cdef Stream own_stream

    def __cinit__(self, table, levels, checkpoints, horizon, delay, stream, Model model not None,
                  terms, const double[:, ::1] inputs not None, Stream own_stream not None):
        if (
            not 0 < model.size == self.means.shape[1]
            or inputs.shape[0] != self.means.shape[0]
            or not inputs.shape[1] == model.shape.context == model.shape.input
        ):
            raise ValueError("the model does not fit the environment")
        self.model, self.rule = model, rule_of(model, terms)
        self.inputs, self.own_stream, self.scores = aligned(inputs), own_stream, Scores()
        self.scores.reserve(model, model.size)

    def advance(self):
        """Play for some tens of milliseconds at most."""
        cdef double context[INPUT_ROOM]
        cdef Model model = self.model
        cdef Py_ssize_t width = model.shape.context
        cdef int64_t work = 0, each = work_of_round(model)
        cdef Feedback feedback
        context[width] = context[width + 1] = context[width + 2] = context[width + 3] = 0
        with nogil:
            while self.step < self.horizon and work < WORK_BUDGET:
                if not is_solved(model):
                    work += solve_some(model)
                    continue
                feedback.row, work = self.next_row(), work + each
                memcpy(context, &self.inputs[feedback.row, 0], width * sizeof(double))
                self.scores.open(model, context, NULL, model.size, NULL)
                feedback.arm = choose(self.scores, self.rule, self.own_stream.rng)
                if self.play(&feedback):
                    learn(model, feedback.arm, &self.inputs[feedback.row, 0], feedback.reward, 1)


@cython.final
cdef class ItemRun(Run):
    """A run without contexts, of a contextual rule that needs none. It takes the model over."""

    cdef Model model
    cdef Scores scores
    cdef Rule rule
    cdef Stream own_stream

    def __cinit__(self, rewards, stream, gaps, checkpoints, horizon, delay, starts,
                  Model model not None, terms, Stream own_stream not None):
        if not 0 < model.size == self.size or not model.shape.context == model.shape.input == 1:
            raise ValueError("the model does not fit the environment")
        self.model, self.rule = model, rule_of(model, terms)
        self.own_stream, self.scores = own_stream, Scores()
        self.scores.reserve(model, model.size)

    def advance(self):
        """Play for some tens of milliseconds at most."""
        cdef double[5] context = [1, 0, 0, 0, 0]  # the constant, and the zeros that pad an input
        cdef Model model = self.model
        cdef int64_t work = 0, each = work_of_round(model)
        cdef double reward
        cdef Arm arm
        with nogil:
            while self.step < self.horizon and work < WORK_BUDGET:
                if not is_solved(model):
                    work += solve_some(model)
                    continue
                work += each
                self.scores.open(model, context, NULL, model.size, NULL)
                arm = choose(self.scores, self.rule, self.own_stream.rng)
                if play_arm(self, &arm, &reward):
                    learn(model, arm, context, reward, 1)
                self.record_if_due()


@cython.final
cdef class PlainRun(RowRun):
    """A kernel's run. It ignores the contexts, unless `inputs` has them encoded for it.

    A rule that weighs costs is told what each request has cost.
    """

    cdef Kernel kernel
    cdef const double[:, ::1] inputs

    def __cinit__(self, table, levels, checkpoints, horizon, delay, stream, Kernel kernel not None,
                  statistics, Stream own_stream not None, inputs):
        self.inputs = None if inputs is None else aligned(inputs)
        if inputs is not None and (
            kernel.metrics is None
            or np.shape(self.inputs) != (self.means.shape[0], kernel.metrics.width)
        ):
            raise ValueError("the rule does not fit the contexts")
        kernel.start(self.means.shape[1], own_stream)
        kernel.restore(statistics)
        self.kernel = kernel

    def advance(self):
        """Play for some tens of milliseconds at most."""
        cdef Kernel kernel = self.kernel
        cdef Feedback feedback
        with nogil:
            kernel.query.effort = 0
            while self.step < self.horizon and kernel.query.effort < EFFORT_BUDGET:
                if kernel.needs_prepare:
                    kernel.prepare()
                kernel.query.effort += CHOICE_EFFORT
                feedback.row = self.next_row()
                self.enter(feedback.row)
                feedback.arm = kernel.choose()
                if not self.play(&feedback):
                    continue
                self.enter(feedback.row)
                record(kernel, feedback.arm, feedback.reward, any_update_index)
                if kernel.takes_ungraded and self.costs is not None:
                    kernel.record_metric(feedback.arm, kernel.metrics.metrics - 1,
                                         self.costs[feedback.row, feedback.arm])

    cdef inline void enter(self, int64_t row) noexcept nogil:
        if self.inputs is not None:
            put_context(self.kernel.metrics, &self.inputs[row, 0])


@cython.final
cdef class CallingRun(RowRun):
    """A run of Python code: `select(row)` gives a position, and `update(row, arm, reward)`."""

    cdef object select, update

    def __cinit__(self, table, levels, checkpoints, horizon, delay, stream, select, update):
        self.select, self.update = select, update

    def advance(self):
        """Play one step, since nothing bounds how long a step takes."""
        cdef Feedback feedback
        feedback.row = self.next_row()
        feedback.arm = self.select(feedback.row)
        if not 0 <= feedback.arm < self.means.shape[1]:
            raise ValueError(f"the environment has no arm at the position {feedback.arm}")
        if self.play(&feedback):
            self.update(feedback.row, feedback.arm, feedback.reward)
