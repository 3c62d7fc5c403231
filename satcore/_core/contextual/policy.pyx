"""A contextual model behind the caller's arm labels, with checked arguments, safe under threads.

As in selection/policy.pyx, each method first reads its arguments, and then finishes in a critical
section without running any Python code.
"""

from types import GenericAlias

import numpy as np

from satcore._core.values import arm_label, not_a_rate

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, isnan, log1p
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from satcore._core.contextual.candidates cimport open_candidates
from satcore._core.contextual.chances cimport FINE
from satcore._core.contextual.encoding cimport Encoder, entries_of, read_pairs, read_pairs_of
from satcore._core.contextual.forgetting cimport retire
from satcore._core.contextual.growing cimport grown
from satcore._core.contextual.held cimport catch_up
from satcore._core.contextual.learning cimport learn
from satcore._core.contextual.model cimport Changes, Model
from satcore._core.contextual.rule cimport Rule, choose, level_of, list_chances, rule_of
from satcore._core.contextual.scores cimport Scores, arm_at, drop
from satcore._core.contextual.solving cimport WORK_BUDGET, is_solved, solve_some
from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.selection.eligibility cimport Eligibility, close_eligibility
from satcore._core.stream cimport Stream, draw_below, follow_forks
from satcore._core.structures cimport NO_ARM, Arm
from satcore._core.values cimport arm_key, at_row, read_keys, read_number, read_numbers

cdef str NO_ELIGIBLE_ARM = "no arm is eligible: among is empty, or exclude removes every arm"
cdef double LARGEST_REWARD = 1e100
cdef double SORTED = 50  # minus the logarithm of a chance so small that only sorting explains it


cpdef int check_reward(double reward, bint is_rate, bint is_revenue, owner) except -1:
    """Refuse a reward out of range. `owner` is the policy or its spec, which gives the advice."""
    if isnan(reward):
        raise ValueError("a reward must be a finite number, but is missing (nan): give 0 for none")
    if not -LARGEST_REWARD <= reward <= LARGEST_REWARD:
        raise ValueError(f"a reward must be finite and within {LARGEST_REWARD} of 0, not {reward}")
    if is_revenue and reward < 0:
        raise ValueError(
            f"revenue cannot be negative, as {reward} is; for refunds use family='gaussian'"
        )
    if is_rate and not 0 <= reward <= 1:
        raise not_a_rate(reward, getattr(owner, "_spec", owner).for_other_rewards(reward))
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
               Stream stream not None, terms, spec):
        cdef Catalogue catalogue = Catalogue(labels)
        cdef Rule rule = rule_of(model, terms)
        cdef Scores scores = Scores()
        cdef Newcomers newcomers = Newcomers()
        cdef bint satisfices = terms[0] is not None
        if not 0 < model.size == len(catalogue.labels) or encoder.width != model.shape.context:
            raise ValueError("the model does not fit its arms and features")
        with cython.critical_section(self):
            if self.encoder is not None:
                raise ValueError("this policy is already initialised")
            self.catalogue, self.encoder, self.scores = catalogue, encoder, scores
            self.stream, self.rule, self.satisfices = stream, rule, satisfices
            self.is_revenue = model.amounts is not None
            self.is_rate = model.logistic and not self.is_revenue
            self._newcomers, self.pair_width = newcomers, model.shape.pair
            self.spec, self.model = spec, model

    @property
    def _spec(self):
        with cython.critical_section(self):
            return self.spec

    def _grow(self, old_spec, spec, Encoder encoder not None, places):
        """Take up wider features, unless another thread has changed them. Tell whether it did.

        `places` are the arguments of `growing.regrown`.
        """
        cdef const Py_ssize_t[::1] context_places = places[0], item_places = places[2]
        cdef Py_ssize_t item = places[3]
        cdef Model model
        self.require_started()
        with cython.critical_section(self):
            if self.spec is not old_spec:
                return False
            model = grown(self.model, context_places, encoder.width, item_places, item)
            self.model, model, self.encoder, encoder = model, self.model, encoder, self.encoder
            self.spec = spec
        return True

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

    @cython.final
    cdef inline list read_context(self, object context, Input* input):
        """Encode a context, and give its unknown categories, if it has any."""
        with cython.critical_section(self):
            encoder = self.encoder
        input.width = encoder.width
        return encoder.encode(context, input.entries)

    @cython.final
    cdef inline const double* fitted(self, Input* input) noexcept:
        """Give an input the columns that the features have gained since it was encoded."""
        if input.width < self.model.shape.context:
            memset(input.entries + input.width, 0, 8 * (self.model.shape.context + 4 - input.width))
        return input.entries

    @cython.final
    cdef double read_threshold(self, object threshold) except? -1:
        """Check one request's threshold. None is NaN."""
        if threshold is None:
            return NAN
        if not self.satisfices:
            raise ValueError(f"a threshold was given, but {type(self).__name__} has no threshold")
        cdef double number = read_number(threshold, "threshold")
        cdef bint is_rate
        with cython.critical_section(self):
            is_rate = self.is_rate and not self.model.has_values
        if isnan(number) or (is_rate and number > 1) or (
            number < 0 and (self.is_rate or self.is_revenue)
        ):
            raise ValueError(f"a threshold must be a mean reward, which {number} cannot be")
        return number

    @cython.final
    cdef inline Rule rule_for(self, double threshold) noexcept:
        if isnan(threshold):
            return self.rule
        return Rule(level_of(self.model, threshold), NAN, NAN, NO_ARM, self.rule.alpha,
                    self.rule.draw)

    def select(self, context, *, among=None, exclude=None, pairs=None, threshold=None):
        """Choose one arm for a context.

        Nothing is learned, so its reward may come late, out of order or never. `among` limits the
        choice to those arms, and `exclude` rules arms out. `pairs` has a row of pair features for
        each arm of `among`, or else of `arms`. `threshold` sets the level for this request alone.
        """
        cdef Input input
        cdef Eligibility eligible
        if among is not None or exclude is not None:
            return self._slate(context, 1, among, exclude, pairs, threshold)[0]
        self.require_started()
        cdef double level = NAN if threshold is None else self.read_threshold(threshold)
        self.read_context(context, &input)
        if pairs is not None or self.pair_width:
            pairs = read_pairs(pairs, self.pair_width, 2)
        with cython.critical_section(self):
            self.make_ready()
            open_candidates(self.scores, &eligible, self.model, self.catalogue, self.fitted(&input),
                            None, None, pairs, True)
            self.recent = choose(self.scores, self.rule_for(level), self.stream.rng)
            return self.catalogue.labels[self.recent]

    def update(self, context, arm, reward, *, pair=None):
        """Learn from one reward of an arm in a context. `pair` is that arm's row of `pairs`."""
        cdef Input input
        cdef double value = read_number(reward, "reward")
        self.require_started()
        check_reward(value, self.is_rate, self.is_revenue, self)
        cdef list unknown = self.read_context(context, &input)
        if pair is not None or self.pair_width:
            pair = read_pairs(pair, self.pair_width, 1)
        key = arm if type(arm) is str or type(arm) is int else arm_key(arm)
        cdef Arm position
        with cython.critical_section(self):
            self.make_ready()
            position = self.recent
            if self.catalogue.keys[position] is not key:
                position = self.catalogue.find(key)
            self.fitted(&input)
            if self.pair_width:
                memcpy(input.entries + self.model.shape.context, entries_of(pair),
                       8 * self.pair_width)
            learn(self.model, position, input.entries, value, 1)
        if unknown is not None and self._newcomers.note(unknown):
            self._admit_categories()

    def _slate(self, context, Py_ssize_t size, among, exclude, pairs, threshold):
        cdef Input input
        cdef Eligibility eligible
        cdef Arm place
        cdef Py_ssize_t work
        self.require_started()
        cdef double level = self.read_threshold(threshold)
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = [] if exclude is None else read_keys(exclude, "exclude")
        cdef list slate = [], taken = excluded
        self.read_context(context, &input)
        pairs = read_pairs_of(pairs, self.pair_width, among)
        while True:
            with cython.critical_section(self):
                self.make_ready()
                open_candidates(self.scores, &eligible, self.model, self.catalogue,
                                self.fitted(&input), among_keys, taken, pairs, True)
                try:
                    if size > 1 and eligible.size:
                        self.scores.fill_deviations()
                    work = 0
                    while self.scores.remaining and len(slate) < size and work < WORK_BUDGET:
                        place = choose(self.scores, self.rule_for(level), self.stream.rng)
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
        cdef Input input
        cdef Eligibility eligible
        cdef Arm i, size
        cdef double* numbers
        self.require_started()
        cdef double level = self.read_threshold(threshold)
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = None if exclude is None else read_keys(exclude, "exclude")
        cdef list labels = []
        cdef bytearray found = bytearray()
        self.read_context(context, &input)
        pairs = read_pairs_of(pairs, self.pair_width, among)
        with cython.critical_section(self):
            self.make_ready()
            self.scores.ignores_values = not with_chances
            try:
                open_candidates(self.scores, &eligible, self.model, self.catalogue,
                                self.fitted(&input), among_keys, excluded, pairs, True)
            finally:
                self.scores.ignores_values = False
            try:
                size = eligible.size
                if not size:
                    raise ValueError(NO_ELIGIBLE_ARM)
                PyByteArray_Resize(found, 2 * size * sizeof(double))
                numbers = <double*>PyByteArray_AS_STRING(found)
                if with_chances:
                    list_chances(self.scores, self.rule_for(level), FINE)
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

    def _checked_rows(self, Py_ssize_t rows, arms, rewards):
        """Check the arms and the rewards of that many contexts, and give them as lists."""
        cdef list keys = read_keys(arms, "arms"), values = read_numbers(rewards, "reward")
        cdef Py_ssize_t row = 0
        self.require_started()
        if not rows == len(keys) == len(values):
            raise ValueError(
                f"there are {rows} contexts, {len(keys)} arms and {len(values)} rewards"
            )
        cdef double surprise = 0
        try:
            for row in range(rows):
                check_reward(values[row], self.is_rate, self.is_revenue, self)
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
        return keys, values

    def _learn_rows(self, const double[:, ::1] inputs not None, list keys not None,
                    list values not None, const double[::1] exposures,
                    const int64_t[::1] order):
        """Learn from each checked row in turn, or in the given order."""
        cdef Py_ssize_t step, row, rows = inputs.shape[0]
        cdef double value
        cdef Input input
        self.require_started()
        input.width = inputs.shape[1] - self.pair_width
        with cython.critical_section(self):
            if not 0 < input.width <= self.model.shape.context or not (
                rows == len(keys) == len(values)
            ) or (exposures is not None and exposures.shape[0] != rows) or (
                order is not None and order.shape[0] != rows
            ):
                raise ValueError("the inputs do not fit the model")
        for step in range(rows):
            row = step if order is None else order[step]
            if not 0 <= row < rows:
                raise ValueError("the order does not fit the rows")
            PyErr_CheckSignals()
            key, value = keys[row], values[row]
            memcpy(input.entries, &inputs[row, 0], 8 * input.width)
            with cython.critical_section(self):
                self.make_ready()
                self.fitted(&input)
                memcpy(input.entries + self.model.shape.context, &inputs[row, 0] + input.width,
                       8 * self.pair_width)
                learn(self.model, self.catalogue.find(key), input.entries, value,
                      1 if exposures is None else exposures[row])

    def _add_arm(self, arm, const double[::1] item not None, double value, spec):
        """Add an arm, unless the features are no longer those of `spec`. Tell whether it did."""
        label = arm_label(arm)
        key = arm_key(label)
        self.require_started()
        with cython.critical_section(self):
            self.make_ready()
            if self.spec is not spec:
                return False
            if item.shape[0] != self.model.shape.item:
                raise ValueError("the item does not fit the model")
            self.model.reserve(self.model.size + 1)
            self.catalogue.add(key, label)
            self.model.append(&item[0] if item.shape[0] else NULL, value)
        return True

    def _set_values(self, arms, const double[::1] values not None):
        """Change some arms' values, or none if one of the arms is unknown."""
        cdef list keys = read_keys(arms, "arms")
        cdef Py_ssize_t i
        self.require_started()
        if len(keys) != values.shape[0]:
            raise ValueError("each arm needs one value")
        with cython.critical_section(self):
            for key in keys:
                self.catalogue.find(key)
            for i in range(values.shape[0]):
                self.model.put_value(self.catalogue.find(keys[i]), values[i])

    def _remove_arm(self, arm):
        key = arm_key(arm)
        cdef Arm position
        self.require_started()
        with cython.critical_section(self):
            self.make_ready()
            position = self.catalogue.find(key)
            if self.model.size == 1:
                raise ValueError(f"a policy needs at least one arm, and {key!r} is the last")
            if position == self.rule.control:
                raise ValueError(f"the arm {key!r} is the threshold's control, so it must stay")
            label = self.catalogue.remove(key)
            self.rule.control -= self.rule.control > position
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

    def _arm_values(self):
        cdef list labels = []
        self.require_started()
        with cython.critical_section(self):
            labels.extend(self.catalogue.labels)
            values = (<const char*>self.model.values)[:self.model.size * sizeof(double)]
        return dict(zip(labels, np.frombuffer(values).tolist()))

    def _last_change(self):
        """Give the number of changes, and the last one's arm or None, its time and its means."""
        cdef Changes changes
        self.require_started()
        arm = None
        with cython.critical_section(self):
            changes = self.model.changes[0]
            if changes.number and 0 <= changes.arm < self.model.size:
                arm = self.catalogue.labels[<Arm>changes.arm]
        return changes.number, arm, changes.at, changes.before, changes.after

    def _snapshot(self):
        """The arms, a copy of the solved model and the specification, as of one moment."""
        cdef list labels = []
        self.require_started()
        with cython.critical_section(self):
            self.make_ready()
            labels.extend(self.catalogue.labels)
            catch_up(self.model)
            model, spec = self.model.clone(), self.spec
        return tuple(labels), model, spec

    def _draw_seed(self):
        self.require_started()
        with cython.critical_section(self):
            follow_forks(self.stream)
            return draw_below(self.stream.rng, 1ULL << 63)

    def _replace_stream(self, Stream stream not None):
        self.require_started()
        with cython.critical_section(self):
            self.stream = stream

    def _stream_state(self):
        self.require_started()
        return self.stream.state()
