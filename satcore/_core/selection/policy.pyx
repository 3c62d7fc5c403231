"""A kernel behind the caller's own arm labels, with checked arguments, safe under threads.

A critical section, like the GIL, lapses whenever Python code runs. So each method first reads
its arguments and readies the kernel, and then finishes without running any.
"""

from types import GenericAlias

import numpy as np

from satcore._core.models.win_probability import WinProbability
from satcore._core.statistics import LastChange, Residuals, Statistics, Watching
from satcore._core.values import arm_label, not_a_rate

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GET_ITEM
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from libc.math cimport fabs, isnan
from libc.string cimport memset

from satcore._core.models.family cimport Belief
from satcore._core.models.metric_sums cimport MOST_METRICS, read_metrics
from satcore._core.models.reward_model cimport family_of, refuse
from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.selection.eligibility cimport (
    Eligibility,
    close_eligibility,
    drop_from_kernel,
    lift_restriction,
    open_eligibility,
    restrict_kernel,
)
from satcore._core.selection.kernel cimport belief_of, choose_within_limits
from satcore._core.stream cimport Stream
from satcore._core.structures cimport likely
from satcore._core.values cimport (
    LARGEST_REWARD,
    allocate_arms,
    arm_key,
    at_row,
    check_amounts,
    check_totals,
    read_keys,
    read_number,
    read_numbers,
)

# Well below 2**53, where adding 1 to a count would stop changing it.
cdef double MOST_OBSERVATIONS = 1e15

cdef str NO_ELIGIBLE_ARM = "no arm is eligible: among is empty, or exclude removes every arm"


cdef class PolicyCore:
    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def _start(self, Kernel kernel not None, list labels, Stream stream not None, statistics):
        cdef Catalogue catalogue = Catalogue(labels)
        cdef double number = 0, squares = 0, largest_square = 0
        kernel.start(len(catalogue.labels), stream)
        if statistics is not None:
            kernel.restore(statistics)
            number, squares, largest_square = statistics.residuals
        with cython.critical_section(self):
            if self.kernel is not None:
                raise ValueError("this policy is already initialised")
            self.catalogue = catalogue
            self.kernel = kernel
            self.residuals, self.squares, self.largest_square = number, squares, largest_square

    def select(self, *, among=None, exclude=None):
        """Choose one arm.

        No statistic changes, so its reward may come late, out of order or never. `among` limits
        the choice to those arms, and `exclude` rules arms out.
        """
        if among is not None or exclude is not None:
            return self._slate(1, among, exclude)[0]
        with cython.critical_section(self):
            make_ready(self)
            self.recent = choose_within_limits(self.kernel)
            return <object>PyList_GET_ITEM(self.catalogue.labels, self.recent)

    def update(self, arm, reward):
        """Record one reward of an arm."""
        update_one(self, NULL, arm, reward)

    cdef int update_in(self, const double* context, object arm, object reward) except -1:
        return update_one(self, context, arm, reward)

    def record(self, arm, values):
        """Record what else was measured of one of an arm's requests, by the metrics' names.

        The metrics are those of the policy's `limits`, and "cost" if it weighs costs. Only the
        values that are recorded count, so record each 0 too. A bad value stops them all.
        """
        self.record_in(NULL, arm, values)

    cdef int record_in(self, const double* context, object arm, object values) except -1:
        cdef Py_ssize_t places[MOST_METRICS]
        cdef double numbers[MOST_METRICS]
        cdef Py_ssize_t i
        cdef Arm position
        require_started(self)
        cdef Py_ssize_t size = read_metrics(
            self.kernel.metrics, self.kernel.metric_places, values, places, numbers
        )
        with cython.critical_section(self):
            position = position_of(self, arm)
            enter_context(self, context)
            for i in range(size):
                self.kernel.record_metric(position, places[i], numbers[i])
        return 0

    def _select_many(self, Py_ssize_t size):
        cdef list picks = []
        require_started(self)
        while len(picks) < size:
            PyErr_CheckSignals()
            with cython.critical_section(self):
                make_ready(self)
                picks.append(self.catalogue.labels[choose_within_limits(self.kernel)])
        return picks

    def _slate(self, Py_ssize_t size, among, exclude):
        return self.slate_in(NULL, size, among, exclude)

    cdef list slate_in(self, const double* context, Py_ssize_t size, object among, object exclude):
        cdef list slate = []
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = [] if exclude is None else read_keys(exclude, "exclude")
        cdef list taken = excluded
        while self.extend_slate(context, slate, size, among_keys, taken):
            taken = excluded + read_keys(slate, "slate")  # which also looks for Ctrl-C
        return slate

    cdef int extend_slate(self, const double* context, list slate, Py_ssize_t size, list among,
                          list exclude) except -1:
        """Add picks to a slate. Return whether it paused before the end, to look for Ctrl-C."""
        cdef Eligibility eligible
        cdef Kernel kernel
        # Resuming costs in proportion to the arms taken: spread that over more work.
        cdef Py_ssize_t budget = EFFORT_BUDGET + CHOICE_EFFORT * len(exclude)
        with cython.critical_section(self):
            make_ready(self)
            enter_context(self, context)
            kernel = self.kernel
            open_eligibility(&eligible, self.catalogue, among, exclude, size, True, False)
            restrict_kernel(kernel, &eligible)
            try:
                kernel.query.effort = 0
                while eligible.size and len(slate) < size:
                    if kernel.query.effort > budget:
                        return True
                    kernel.query.effort += CHOICE_EFFORT
                    self.recent = choose_within_limits(kernel)
                    slate.append(self.catalogue.labels[self.recent])
                    if len(slate) < size:
                        drop_from_kernel(kernel, &eligible, self.recent)
            finally:
                lift_restriction(kernel, &eligible)
                close_eligibility(&eligible)
        if not slate and not eligible.size:
            raise ValueError(NO_ELIGIBLE_ARM)
        return False

    def _probabilities(self, among, exclude):
        return self.probabilities_in(NULL, among, exclude)

    cdef dict probabilities_in(self, const double* context, object among, object exclude):
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = [] if exclude is None else read_keys(exclude, "exclude")
        cdef list labels = [], positions = [], drawn = []
        cdef bytearray chances, beliefs
        cdef double left_over
        cdef Eligibility eligible
        cdef Kernel kernel
        cdef Arm arm
        with cython.critical_section(self):
            make_ready(self)
            enter_context(self, context)
            kernel = self.kernel
            beliefs = PyByteArray_FromStringAndSize(NULL, kernel.size * sizeof(Belief))
            chances = PyByteArray_FromStringAndSize(NULL, kernel.size * sizeof(double))
            memset(PyByteArray_AS_STRING(chances), 0, len(chances))
            open_eligibility(&eligible, self.catalogue, among_keys, excluded, 0, True, True)
            restrict_kernel(kernel, &eligible)
            try:
                kernel.query.chances = <double*>PyByteArray_AS_STRING(chances)
                kernel.query.share = 1
                for arm in kernel.query.among[:eligible.size]:
                    labels.append(self.catalogue.labels[arm])
                    positions.append(arm)
                if kernel.within_limits != NULL:
                    kernel.narrow()
                if eligible.size:
                    kernel.choose()
                left_over = kernel.query.share
                for arm in kernel.query.among[:kernel.query.among_size]:
                    drawn.append(arm)
                    (<Belief*>PyByteArray_AS_STRING(beliefs))[arm] = belief_of(kernel, arm)
            finally:
                lift_restriction(kernel, &eligible)
                close_eligibility(&eligible)
        if not labels:
            raise ValueError(NO_ELIGIBLE_ARM)
        shares = np.frombuffer(chances)
        if left_over:
            distinct, which, copies = np.unique(
                as_rows(beliefs)[drawn], axis=0, return_inverse=True, return_counts=True
            )
            calculator = WinProbability(family_of(&kernel.model, True), 1e-4)
            wins = calculator.of_arms(distinct, copies.astype(float))
            shares[drawn] += left_over * wins[which.ravel()]
        return dict(zip(labels, shares[positions].tolist()))

    cdef Arm* find_rows(self, list keys) except NULL:
        cdef Arm* arms = allocate_arms(len(keys))
        cdef Py_ssize_t row = 0
        try:
            for row in range(len(keys)):
                arms[row] = self.catalogue.find(keys[row])
        except (KeyError, ValueError) as error:
            PyMem_Free(arms)
            raise at_row(error, row) from None
        return arms

    def _update_many(self, arms, rewards):
        require_started(self)
        cdef list keys = read_keys(arms, "arms"), values = read_rewards(self, rewards)
        cdef Py_ssize_t row = 0
        cdef Arm* positions
        if len(keys) != len(values):
            raise ValueError(f"there are {len(keys)} arms but {len(values)} rewards")
        if self.kernel.takes_ungraded:
            update_in_turns(self, keys, values)
            return
        with cython.critical_section(self):
            positions = self.find_rows(keys)
            self.kernel.expect_updates(len(keys))
            for row in range(len(keys)):
                observe(self, positions[row], PyFloat_AS_DOUBLE(values[row]))
            PyMem_Free(positions)

    def _update_totals(self, arms, counts, sums, nonzero, squares):
        cdef list keys = read_keys(arms, "arms")
        cdef list sizes = read_numbers(counts, "count"), totals = read_numbers(sums, "sum")
        cdef Py_ssize_t row = 0
        cdef double count, total, added = 0
        cdef Arm* positions
        require_started(self)
        if not len(keys) == len(sizes) == len(totals):
            raise ValueError(
                f"there are {len(keys)} arms, {len(sizes)} counts and {len(totals)} sums"
            )
        cdef bint amounts = self.kernel.model.has_amounts
        cdef list sales = read_amounts(nonzero, "nonzero count", len(keys)) if amounts else None
        cdef list powers = read_amounts(squares, "square", len(keys)) if amounts else None
        try:
            for row in range(len(keys)):
                check_totals(sizes[row], totals[row], self.kernel.model.is_rate)
                if totals[row] < 0 <= self.kernel.model.least:
                    refuse(&self.kernel.model, totals[row])
                if amounts:
                    check_amounts(sizes[row], totals[row], sales[row], powers[row])
                added += PyFloat_AS_DOUBLE(sizes[row])
                if self.kernel.total + added > MOST_OBSERVATIONS:
                    raise ValueError(f"the counts must add up to at most {MOST_OBSERVATIONS:g}")
        except ValueError as error:
            raise at_row(error, row) from None
        with cython.critical_section(self):
            positions = self.find_rows(keys)
            self.kernel.expect_updates(len(keys))
            for row in range(len(keys)):
                count, total = PyFloat_AS_DOUBLE(sizes[row]), PyFloat_AS_DOUBLE(totals[row])
                if self.kernel.model.is_normal:
                    note_residual(self, positions[row], count, total)
                self.kernel.record_totals(positions[row], count, total)
                if amounts and total > 0:
                    self.kernel.add_amounts(positions[row], sales[row], powers[row])
                self.kernel.after_totals(
                    positions[row], Tally(count, total),
                    PyFloat_AS_DOUBLE(powers[row]) if amounts else -1,
                )
            PyMem_Free(positions)

    def _set_costs(self, arms, costs):
        cdef list keys = read_keys(arms, "arms"), values = read_numbers(costs, "cost")
        cdef Py_ssize_t row
        cdef Arm* positions
        require_started(self)
        if len(keys) != len(values):
            raise ValueError(f"there are {len(keys)} arms but {len(values)} costs")
        with cython.critical_section(self):
            for key in keys:
                self.catalogue.find(key)
            positions = self.find_rows(keys)
            for row in range(len(keys)):
                self.kernel.set_cost(positions[row], PyFloat_AS_DOUBLE(values[row]))
            PyMem_Free(positions)

    def _add_arm(self, arm, double cost=0):
        label = arm_label(arm)
        key = arm_key(label)
        require_started(self)
        with cython.critical_section(self):
            self.kernel.reserve(self.kernel.size + 1)
            self.catalogue.add(key, label)
            self.kernel.append()
            self.kernel.set_cost(self.kernel.size - 1, cost)

    def _remove_arm(self, arm):
        key = arm_key(arm)
        cdef Arm position
        require_started(self)
        with cython.critical_section(self):
            position = self.catalogue.find(key)
            if self.kernel.size == 1:
                raise ValueError(f"a policy needs at least one arm, and {key!r} is the last")
            if position == self.kernel.control:
                raise ValueError(f"{key!r} is the control, so it cannot be removed")
            label = self.catalogue.remove(key)
            self.kernel.remove(position)
            self.recent = 0
        return label

    def _arms(self):
        cdef list labels = []
        require_started(self)
        with cython.critical_section(self):
            labels.extend(self.catalogue.labels)
        return tuple(labels)

    def _snapshot(self):
        """The arms and their statistics, as of one moment."""
        cdef list labels = []
        require_started(self)
        with cython.critical_section(self):
            labels.extend(self.catalogue.labels)
            tallies, amounts = self.kernel.copy_tallies(), self.kernel.copy_amounts()
            watching, control = self.kernel.copy_watching(), self.kernel.control
            metrics, total = self.kernel.copy_metrics(), self.kernel.total
            unit_rewards = self.kernel.unit_rewards
            number, squares, largest_square = self.residuals, self.squares, self.largest_square
        extras = self.kernel.extras()
        if "control" in extras:  # another thread may have moved it since
            extras["control"] = control
        residuals = Residuals(number, squares, largest_square)
        return tuple(labels), Statistics(
            as_rows(tallies), total, unit_rewards, extras, residuals,
            as_rows(amounts) if amounts else None,
            None if watching is None else as_watching(watching, len(labels)),
            None if metrics is None else
            np.frombuffer(metrics).reshape(1 + self.kernel.takes_ungraded, -1),
        )

    def _replace_stream(self, Stream stream not None):
        require_started(self)
        with cython.critical_section(self):
            self.kernel.query.rng = stream.rng
            self.kernel.stream = stream

    def _stream_state(self):
        require_started(self)
        return self.kernel.stream.state()


cdef inline Arm position_of(PolicyCore policy, object arm) except -1:
    if PyList_GET_ITEM(policy.catalogue.labels, policy.recent) == <PyObject*>arm:
        return policy.recent
    return policy.catalogue.find(arm_key(arm))


cdef inline int require_reward(PolicyCore policy, double reward) except -1:
    if likely(policy.kernel.model.least <= reward <= policy.kernel.model.most):
        return 0
    return refuse_for_rule(policy, reward)


cdef int refuse_for_rule(PolicyCore policy, double reward) except -1:
    """Raise the error for a reward out of range, with the advice that suits the policy's rule."""
    if isnan(reward) and policy.kernel.takes_ungraded:
        raise ValueError("the reward must be finite: give None for a request that has no grade")
    if policy.kernel.model.is_rate and fabs(reward) <= LARGEST_REWARD:
        raise not_a_rate(reward, policy._rule.for_other_rewards(reward))
    return refuse(&policy.kernel.model, reward)


cdef inline int update_one(PolicyCore policy, const double* context, object arm,
                           object reward) except -1:
    cdef double value = 0
    cdef Arm position
    require_started(policy)
    cdef bint is_graded = not (reward is None and policy.kernel.takes_ungraded)
    if is_graded:
        value = read_number(reward, "reward")
        require_reward(policy, value)
    with cython.critical_section(policy):
        position = position_of(policy, arm)
        enter_context(policy, context)
        if is_graded:
            observe(policy, position, value)
        else:
            policy.kernel.record_ungraded(position)
    return 0


cdef int update_in_turns(PolicyCore policy, list keys, list rewards) except -1:
    """Take rows for a rule that plans as it learns, and pause after plans to look for Ctrl-C."""
    cdef Kernel kernel = policy.kernel
    cdef Py_ssize_t row = 0
    cdef Arm arm
    with cython.critical_section(policy):
        PyMem_Free(policy.find_rows(keys))
    while row < len(keys):
        with cython.critical_section(policy):
            kernel.query.effort = 0
            while row < len(keys) and kernel.query.effort < EFFORT_BUDGET:
                arm = policy.catalogue.find(keys[row])
                if rewards[row] is None:
                    kernel.record_ungraded(arm)
                else:
                    observe(policy, arm, PyFloat_AS_DOUBLE(rewards[row]))
                row += 1
        PyErr_CheckSignals()
    return 0


cdef list read_rewards(PolicyCore policy, object rewards):
    """Check some rewards, and give them as floats. One that is not graded stays None."""
    cdef list values = read_numbers(rewards, "reward", policy.kernel.takes_ungraded)
    cdef Py_ssize_t row = 0
    try:
        for row in range(len(values)):
            if values[row] is not None:
                require_reward(policy, values[row])
    except ValueError as error:
        raise at_row(error, row) from None
    return values


cdef list read_amounts(object values, str name, Py_ssize_t arms):
    if values is None:
        raise ValueError(
            "the revenue family also needs each arm's number of rewards above 0 and its sum of "
            "squares, as nonzero and squares: totals that were read from a row for each "
            "observation have both"
        )
    cdef list numbers = read_numbers(values, name)
    if len(numbers) != arms:
        raise ValueError(f"there are {arms} arms, but {len(numbers)} {name}s")
    return numbers


cdef object as_rows(bytearray tallies):
    return np.frombuffer(tallies).reshape(-1, 2)


cdef object as_watching(bytearray copy, Py_ssize_t arms):
    whole, watches, last_change = np.split(np.frombuffer(copy), [2 * arms, 8 * arms])
    return Watching(
        whole.reshape(arms, 2), watches.reshape(arms, 6), LastChange(*last_change.tolist())
    )
