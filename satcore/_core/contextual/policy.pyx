"""A contextual model behind the caller's arm labels, with checked arguments, safe under threads.

As in selection/policy.pyx, each method first reads its arguments, and then finishes in a critical
section without running any Python code.
"""

from types import GenericAlias

import numpy as np

from satcore._core.values import arm_label

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isnan, log1p
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from satcore._core.contextual.candidates cimport open_candidates
from satcore._core.contextual.chances cimport FINE
from satcore._core.contextual.encoding cimport Encoder, entries_of, read_pairs, read_pairs_of
from satcore._core.contextual.learning cimport learn
from satcore._core.contextual.model cimport INPUT_ROOM, Model
from satcore._core.contextual.rule cimport Rule, choose, level_of, list_chances, rule_of
from satcore._core.contextual.scores cimport Scores, arm_at, drop
from satcore._core.contextual.solving cimport WORK_BUDGET, is_solved, retire, solve_some
from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.selection.eligibility cimport Eligibility, close_eligibility
from satcore._core.stream cimport Stream, follow_forks
from satcore._core.structures cimport Arm
from satcore._core.values cimport arm_key, at_row, read_keys, read_number, read_numbers

cdef str NO_ELIGIBLE_ARM = "no arm is eligible: among is empty, or exclude removes every arm"
cdef double LARGEST_REWARD = 1e100
cdef double SORTED = 50  # minus the logarithm of a chance so small that only sorting explains it


cpdef int check_reward(double reward, bint logistic) except -1:
    if logistic and not 0 <= reward <= 1:
        raise ValueError(
            f"a Bernoulli policy's reward must lie in [0, 1], not {reward}; "
            "for other rewards use family='gaussian'"
        )
    if not -LARGEST_REWARD <= reward <= LARGEST_REWARD:
        raise ValueError(f"a reward must be finite and within {LARGEST_REWARD} of 0, not {reward}")
    return 0


cdef double surprise_of(Model model, Arm arm, double reward, Py_ssize_t rows) noexcept:
    """Measure a reward that differs from a logistic model's earlier ones, if those are all 0 or 1.

    It is minus the logarithm of the chance that mixed rows put it among the new ones.
    """
    cdef double squares = model.tallies.squares
    if model.logistic and (
        (reward > 0 and not squares) or (reward < 1 and squares == model.tallies.observations)
    ):
        return log1p(model.counts[arm] / rows)
    return 0


cdef class ContextualCore:
    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def _start(self, Model model not None, list labels, Encoder encoder not None,
               Stream stream not None, threshold, alpha):
        cdef Catalogue catalogue = Catalogue(labels)
        cdef Rule rule = rule_of(model, threshold, alpha)
        cdef Scores scores = Scores()
        if not 0 < model.size == len(catalogue.labels) or encoder.width != model.shape.context:
            raise ValueError("the model does not fit its arms and features")
        with cython.critical_section(self):
            if self.encoder is not None:
                raise ValueError("this policy is already initialised")
            self.catalogue, self.encoder, self.scores = catalogue, encoder, scores
            self.stream, self.rule, self.satisfices = stream, rule, threshold is not None
            self.model = model

    @cython.final
    cdef int require_started(self) except -1:
        if self.model is None:
            raise ValueError("this policy was never initialised: a subclass must extend a rule, "
                             "such as ContextualSatThompson, and call its __init__")
        return 0

    @cython.final
    cdef int make_ready(self) except -1:
        """Call it first in a critical section. It may run Python code, but not at its end."""
        follow_forks(self.stream)
        while not is_solved(self.model):
            PyErr_CheckSignals()
            if not is_solved(self.model):
                solve_some(self.model)
        return 0

    cdef Rule rule_for(self, object threshold) except *:
        if threshold is None:
            return self.rule
        if not self.satisfices:
            raise ValueError(f"a threshold was given, but {type(self).__name__} has no threshold")
        cdef double number = read_number(threshold, "threshold")
        if isnan(number) or (self.model.logistic and not 0 <= number <= 1):
            raise ValueError(f"a threshold must be a mean reward, which {number} cannot be")
        return Rule(level_of(self.model, number), self.rule.alpha)

    def select(self, context, *, among=None, exclude=None, pairs=None, threshold=None):
        """Choose one arm for a context.

        Nothing is learned, so its reward may come late, out of order or never. `among` limits the
        choice to those arms, and `exclude` rules arms out. `pairs` has a row of pair features for
        each arm of `among`, or else of `arms`. `threshold` sets the level for this request alone.
        """
        cdef double input[INPUT_ROOM]
        cdef Eligibility eligible
        if among is not None or exclude is not None:
            return self._slate(context, 1, among, exclude, pairs, threshold)[0]
        self.require_started()
        cdef Rule rule = self.rule if threshold is None else self.rule_for(threshold)
        self.encoder.encode(context, input)
        if pairs is not None or self.model.shape.pair:
            pairs = read_pairs(pairs, self.model.shape.pair, 2)
        with cython.critical_section(self):
            self.make_ready()
            open_candidates(self.scores, &eligible, self.model, self.catalogue, input, None, None,
                            pairs, True)
            self.recent = choose(self.scores, rule, self.stream.rng)
            return self.catalogue.labels[self.recent]

    def update(self, context, arm, reward, *, pair=None):
        """Learn from one reward of an arm in a context. `pair` is that arm's row of `pairs`."""
        cdef double input[INPUT_ROOM]
        cdef double value = read_number(reward, "reward")
        self.require_started()
        check_reward(value, self.model.logistic)
        self.encoder.encode(context, input)
        if pair is not None or self.model.shape.pair:
            pair = read_pairs(pair, self.model.shape.pair, 1)
            memcpy(input + self.encoder.width, entries_of(pair), 8 * self.model.shape.pair)
        key = arm if type(arm) is str or type(arm) is int else arm_key(arm)
        cdef Arm position
        with cython.critical_section(self):
            self.make_ready()
            position = self.recent
            if self.catalogue.keys[position] is not key:
                position = self.catalogue.find(key)
            learn(self.model, position, input, value, 1)

    def _slate(self, context, Py_ssize_t size, among, exclude, pairs, threshold):
        cdef double input[INPUT_ROOM]
        cdef Eligibility eligible
        cdef Arm place
        cdef Py_ssize_t work
        self.require_started()
        cdef Rule rule = self.rule_for(threshold)
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = [] if exclude is None else read_keys(exclude, "exclude")
        cdef list slate = [], taken = excluded
        self.encoder.encode(context, input)
        pairs = read_pairs_of(pairs, self.model.shape.pair, among)
        while True:
            with cython.critical_section(self):
                self.make_ready()
                open_candidates(self.scores, &eligible, self.model, self.catalogue, input,
                                among_keys, taken, pairs, True)
                try:
                    if size > 1 and eligible.size:
                        self.scores.fill_deviations()
                    work = 0
                    while self.scores.remaining and len(slate) < size and work < WORK_BUDGET:
                        place = choose(self.scores, rule, self.stream.rng)
                        self.recent = arm_at(self.scores, place)
                        slate.append(self.catalogue.labels[self.recent])
                        drop(self.scores, place)
                        work += 20 * self.scores.size
                finally:
                    close_eligibility(&eligible)
                if not slate and not eligible.size:
                    raise ValueError(NO_ELIGIBLE_ARM)
                if len(slate) >= size or not self.scores.remaining:
                    return slate
            taken = excluded + read_keys(slate, "slate")  # which also looks for Ctrl-C

    def _assess(self, context, among, exclude, pairs, threshold, bint with_chances):
        """Give the eligible arms, and their chances or else their scores' means and deviations."""
        cdef double input[INPUT_ROOM]
        cdef Eligibility eligible
        cdef Arm i, size
        cdef double* numbers
        self.require_started()
        cdef Rule rule = self.rule_for(threshold)
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = None if exclude is None else read_keys(exclude, "exclude")
        cdef list labels = []
        cdef bytearray found = bytearray()
        self.encoder.encode(context, input)
        pairs = read_pairs_of(pairs, self.model.shape.pair, among)
        with cython.critical_section(self):
            self.make_ready()
            open_candidates(self.scores, &eligible, self.model, self.catalogue, input, among_keys,
                            excluded, pairs, True)
            try:
                size = eligible.size
                if not size:
                    raise ValueError(NO_ELIGIBLE_ARM)
                PyByteArray_Resize(found, 2 * size * sizeof(double))
                numbers = <double*>PyByteArray_AS_STRING(found)
                if with_chances:
                    list_chances(self.scores, rule, FINE)
                    memset(numbers, 0, len(found))
                    for i in range(self.scores.choices):
                        numbers[self.scores.places[i]] = self.scores.chances[i]
                else:
                    self.scores.fill_deviations()
                    memcpy(numbers, self.scores.means, size * sizeof(double))
                    memcpy(numbers + size, self.scores.deviations, size * sizeof(double))
                for i in range(size):
                    labels.append(self.catalogue.labels[arm_at(self.scores, i)])
            finally:
                close_eligibility(&eligible)
        return labels, np.frombuffer(found).reshape(2, size)

    def _update_many(self, const double[:, ::1] inputs not None, arms, rewards,
                     const double[::1] exposures, const int64_t[::1] order):
        """Check every row, and then learn from each in turn, or in the given order."""
        cdef list keys = read_keys(arms, "arms"), values = read_numbers(rewards, "reward")
        cdef Py_ssize_t step, row = 0, rows = inputs.shape[0]
        self.require_started()
        if not rows == len(keys) == len(values):
            raise ValueError(
                f"there are {rows} contexts, {len(keys)} arms and {len(values)} rewards"
            )
        if inputs.shape[1] != self.model.shape.input or (
            exposures is not None and exposures.shape[0] != rows
        ) or (order is not None and order.shape[0] != rows):
            raise ValueError("the inputs do not fit the model")
        cdef double surprise = 0
        try:
            for row in range(rows):
                check_reward(values[row], self.model.logistic)
                with cython.critical_section(self):
                    surprise += surprise_of(self.model, self.catalogue.find(keys[row]), values[row],
                                            rows)
        except (KeyError, ValueError) as error:
            raise at_row(error, row) from None
        if surprise > SORTED:
            raise ValueError(
                "the rewards so far were all alike and these are not, as in a table that is sorted "
                "by reward and given in parts, which misleads a logistic model: give a new policy "
                "the whole table in one call, or use update if the rewards have truly changed"
            )
        for step in range(rows):
            row = step if order is None else order[step]
            if not 0 <= row < rows:
                raise ValueError("the order does not fit the rows")
            PyErr_CheckSignals()
            with cython.critical_section(self):
                self.make_ready()
                learn(self.model, self.catalogue.find(keys[row]), &inputs[row, 0], values[row],
                      1 if exposures is None else exposures[row])

    def _add_arm(self, arm, const double[::1] item not None):
        label = arm_label(arm)
        key = arm_key(label)
        self.require_started()
        if item.shape[0] != self.model.shape.item:
            raise ValueError("the item does not fit the model")
        with cython.critical_section(self):
            self.make_ready()
            self.model.reserve(self.model.size + 1)
            self.catalogue.add(key, label)
            self.model.append(&item[0] if item.shape[0] else NULL)

    def _remove_arm(self, arm):
        key = arm_key(arm)
        cdef Arm position
        self.require_started()
        with cython.critical_section(self):
            self.make_ready()
            position = self.catalogue.find(key)
            if self.model.size == 1:
                raise ValueError(f"a policy needs at least one arm, and {key!r} is the last")
            label = self.catalogue.remove(key)
            retire(self.model, position)
            self.recent = 0
        return label

    def _arms(self):
        cdef list labels = []
        self.require_started()
        with cython.critical_section(self):
            labels.extend(self.catalogue.labels)
        return tuple(labels)

    def _counts(self):
        self.require_started()
        with cython.critical_section(self):
            counts = (<const char*>self.model.counts)[:self.model.size * sizeof(double)]
        return np.frombuffer(counts).copy()

    def _snapshot(self):
        """The arms and a copy of the solved model, as of one moment."""
        cdef list labels = []
        self.require_started()
        with cython.critical_section(self):
            self.make_ready()
            labels.extend(self.catalogue.labels)
            model = self.model.clone()
        return tuple(labels), model

    def _replace_stream(self, Stream stream not None):
        self.require_started()
        with cython.critical_section(self):
            self.stream = stream

    def _stream_state(self):
        self.require_started()
        return self.stream.state()
