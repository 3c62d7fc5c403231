"""The cheapest traffic with a context: it encodes that, and hands it to a plain policy's kernel."""

import numpy as np

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.exc cimport PyErr_CheckSignals

from satcore._core.contextual.encoding cimport Encoder
from satcore._core.contextual.model cimport INPUT_ROOM
from satcore._core.contextual.policy cimport ContextualCore
from satcore._core.routing.kernel cimport CheapestKernel
from satcore._core.selection.exploring cimport mixed
from satcore._core.selection.policy cimport (
    PolicyCore,
    enter_context,
    make_ready,
    observe,
    read_rewards,
)
from satcore._core.stream cimport draw_below
from satcore._core.structures cimport Arm
from satcore._core.values cimport at_row, read_keys


cdef class RouterCore(ContextualCore):
    cdef PolicyCore plain

    def _route_by(self, PolicyCore plain not None, Encoder encoder not None, spec):
        if not isinstance(plain.kernel, CheapestKernel) or not (
            plain.kernel.metrics.width == encoder.width < INPUT_ROOM - 4
        ):
            raise ValueError("the policy does not fit its features")
        with cython.critical_section(self):
            if self.encoder is not None:
                raise ValueError("this policy is already initialised")
            self.encoder, self.spec, self.plain = encoder, spec, plain

    @property
    def _plain(self):
        return self.started()

    cdef inline PolicyCore started(self):
        if self.plain is None:
            self.require_started()
            raise ValueError("this policy has no router")
        return self.plain

    cdef inline int encode(self, double* input, context, pairs, threshold) except -1:
        self.started()
        if pairs is not None:
            raise ValueError("ContextualCheapest has no pair features")
        if threshold is not None:
            raise ValueError(
                "ContextualCheapest has one threshold for all the traffic: for requests that need "
                "another, use a second policy, or a Recommender's segments"
            )
        self.encoder.encode(context, input)
        return 0

    def select(self, context, *, among=None, exclude=None, pairs=None, threshold=None):
        """Choose one arm for a context, and count that as a request.

        Its grade may come late, out of order or never. `among` limits the choice to those arms,
        and `exclude` rules arms out. It takes neither `pairs` nor `threshold`.
        """
        cdef double input[INPUT_ROOM]
        self.encode(input, context, pairs, threshold)
        cdef PolicyCore plain = self.plain
        with cython.critical_section(plain):
            if among is None and exclude is None:
                make_ready(plain)
                enter_context(plain, input)
                plain.recent = plain.kernel.choose()
            else:
                plain.slate_in(input, 1, among, exclude)
            (<CheapestKernel>plain.kernel).count_selection(plain.recent, True)
            return plain.catalogue.labels[plain.recent]

    def update(self, context, arm, reward, *, pair=None):
        """Give the reward of one request of an arm in a context, or None if it has no grade."""
        cdef double input[INPUT_ROOM]
        self.encode(input, context, pair, None)
        self.plain.update_in(input, arm, reward)

    def record(self, context, arm, values):
        """Record a request's real "cost" and the metrics of any limits, like `Policy.record`."""
        cdef double input[INPUT_ROOM]
        self.encode(input, context, None, None)
        self.plain.record_in(input, arm, values)

    def _slate(self, context, Py_ssize_t size, among, exclude, pairs, threshold):
        cdef double input[INPUT_ROOM]
        self.encode(input, context, pairs, threshold)
        return self.plain.slate_in(input, size, among, exclude)

    def _assess(self, context, among, exclude, pairs, threshold, bint with_chances):
        """Give the eligible arms, and their chances or else their rewards' means and deviations."""
        cdef double input[INPUT_ROOM]
        self.encode(input, context, pairs, threshold)
        cdef PolicyCore plain = self.plain
        cdef CheapestKernel kernel = <CheapestKernel>plain.kernel
        cdef dict chances = plain.probabilities_in(input, among, exclude)
        if with_chances:
            return list(chances), np.array([list(chances.values())] * 2)
        cdef list keys = read_keys(chances, "arms")
        cdef bytearray found = bytearray()
        cdef Py_ssize_t i, size = len(keys)
        cdef const double* tables
        cdef double* numbers
        cdef Arm arm
        PyByteArray_Resize(found, 2 * size * sizeof(double))
        numbers = <double*>PyByteArray_AS_STRING(found)
        with cython.critical_section(plain):
            enter_context(plain, input)
            kernel.make_plan()
            tables = kernel.router.tables_for(kernel.metrics.context)
            for i in range(size):
                arm = plain.catalogue.find(keys[i])
                numbers[i] = tables[arm]
                numbers[size + i] = tables[kernel.metrics.metrics * kernel.size + arm]
        means, variances = np.frombuffer(found).reshape(2, size)
        return list(chances), np.array([means, np.sqrt(variances)])

    def _draw_seed(self):
        cdef PolicyCore plain = self.started()
        with cython.critical_section(plain):
            make_ready(plain)
            return draw_below(plain.kernel.query.rng, 1ULL << 63)

    def _choose_rows(self, const double[:, ::1] inputs not None, const double[::1] lucks not None,
                     double explore, double trial):
        """Draw an arm for each row by its uniform number. Give the arms and their propensities."""
        cdef PolicyCore plain = self.started()
        cdef CheapestKernel kernel = <CheapestKernel>plain.kernel
        cdef Py_ssize_t row, rows = lucks.shape[0]
        cdef Arm arm, chosen, untried
        cdef double luck, share
        cdef double* shares
        if (inputs.shape[0], inputs.shape[1]) != (rows, self.encoder.width):
            raise ValueError("the rows do not fit the model")
        cdef list arms = []
        found = np.zeros(rows)
        cdef double[::1] propensities = found
        for row in range(rows):
            PyErr_CheckSignals()
            with cython.critical_section(plain):
                enter_context(plain, &inputs[row, 0])
                kernel.make_plan()
                shares, luck, untried, chosen = kernel.query.scores, lucks[row], 0, 0
                kernel.router.share(kernel.router.tables_for(kernel.metrics.context),
                                    kernel.router.everyone, kernel.size, shares)
                for arm in range(kernel.size):
                    untried += kernel.tallies[arm].count < 1
                for arm in range(kernel.size):
                    share = mixed(shares[arm], explore, trial if untried else 0, kernel.size,
                                  untried, kernel.tallies[arm].count < 1)
                    if share > 0 and luck >= 0:
                        chosen, propensities[row], luck = arm, min(share, 1.0), luck - share
                kernel.count_selection(chosen, row == rows - 1)
                arms.append(plain.catalogue.labels[chosen])
        return arms, found

    def _judge_rows(self, const double[:, ::1] inputs not None, const Arm[::1] arms not None,
                    const double[:, ::1] predictions):
        """Give the chance of each row's arm, and each arm's chances summed over the rows.

        It also weighs by the chances any `predictions`, which have a column for each arm.
        """
        cdef PolicyCore plain = self.started()
        cdef CheapestKernel kernel = <CheapestKernel>plain.kernel
        cdef Py_ssize_t row, rows = arms.shape[0]
        cdef Arm arm, size = kernel.size
        cdef double* shares
        if (inputs.shape[0], inputs.shape[1]) != (rows, self.encoder.width) or (
            predictions is not None and (predictions.shape[0], predictions.shape[1]) != (rows, size)
        ):
            raise ValueError("the rows do not fit the model")
        by_row, by_arm = np.zeros((2, rows)), np.zeros(size)
        cdef double[:, ::1] found = by_row
        cdef double[::1] totals = by_arm
        for row in range(rows):
            PyErr_CheckSignals()
            with cython.critical_section(plain):
                if kernel.size != size:
                    raise ValueError("the policy's arms have changed meanwhile")
                enter_context(plain, &inputs[row, 0])
                kernel.make_plan()
                shares = kernel.query.scores
                kernel.router.share(kernel.router.tables_for(kernel.metrics.context),
                                    kernel.router.everyone, size, shares)
                for arm in range(size):
                    totals[arm] += shares[arm]
                    found[0, row] += shares[arm] if arm == arms[row] else 0
                    if predictions is not None:
                        found[1, row] += shares[arm] * predictions[row, arm]
        return by_row[0], by_arm, by_row[1]

    def _checked_rows(self, Py_ssize_t rows, arms, rewards):
        cdef PolicyCore plain = self.started()
        cdef list keys = read_keys(arms, "arms"), values = read_rewards(plain, rewards)
        cdef Py_ssize_t row = 0
        if not rows == len(keys) == len(values):
            raise ValueError(
                f"there are {rows} contexts, {len(keys)} arms and {len(values)} rewards"
            )
        try:
            for row in range(rows):
                with cython.critical_section(plain):
                    plain.catalogue.find(keys[row])
        except KeyError as error:
            raise at_row(error, row) from None
        return keys, values

    def _learn_rows(self, const double[:, ::1] inputs not None, list keys not None,
                    list values not None, exposures, order):
        """Take each checked row in turn, whatever the `order`.

        Rows that come with `exposures` are a warm start, and so do not count as traffic.
        """
        cdef PolicyCore plain = self.started()
        cdef CheapestKernel kernel = <CheapestKernel>plain.kernel
        cdef Py_ssize_t row, rows = inputs.shape[0]
        cdef Arm arm
        if inputs.shape[1] != self.encoder.width or not rows == len(keys) == len(values):
            raise ValueError("the inputs do not fit the model")
        if exposures is not None and np.ptp(exposures):
            raise ValueError("a router makes one choice for a request, so its log has no slots")
        for row in range(rows):
            PyErr_CheckSignals()
            with cython.critical_section(plain):
                arm = plain.catalogue.find(keys[row])
                enter_context(plain, &inputs[row, 0])
                if values[row] is None:
                    kernel.record_ungraded(arm)
                elif exposures is None:
                    observe(plain, arm, values[row])
                else:
                    kernel.learn_only(arm, values[row])
