"""Chooses an arm for each of many rows, with its propensity, on several threads at once.

A row is drawn from its listed chances by one uniform number of its own. So its propensity is true,
and its choice does not depend on the threads.

Where each arm has its own weights, the scores of a block of rows are products of matrices. The
variances of a row are its contexts' products of two entries, times the arms' covariances.
"""

import numpy as np

from satcore._core.contextual.solving import solve

cimport cython
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy

from satcore._core.contextual.chances cimport SERVED
from satcore._core.contextual.encoding cimport Encoder
from satcore._core.contextual.model cimport Model, block_of, scaled, weights_stride
from satcore._core.contextual.rule cimport (
    Rule,
    level_for,
    list_satisfying,
    list_unsettled,
    rule_of,
    share_evenly,
)
from satcore._core.contextual.scores cimport Scores, chance_at, prepare
from satcore._core.contextual.vectors cimport (
    TILE,
    Product,
    allocate,
    deallocate,
    rounded_up,
    vectors,
)
from satcore._core.selection.exploring cimport mixed
from satcore._core.structures cimport Arm


cdef enum:
    BLOCK = 32  # rows
    TERMS_AT_ONCE = 128  # of the variances, so that their panel stays in the fastest cache
    MOST_COVARIANCES = 1 << 21  # the numbers up to which they are laid out for products


# One thread's memory for a block of rows.
ctypedef struct Room:
    double* contexts  # by row, as they are encoded
    double* scaled    # the same as the weights take them
    double* means
    double* variances
    double* twos      # by row: the products of two entries of its context


@cython.final
cdef class Batch:
    """It takes the model over. `lucks` has each row's uniform number, and gets its propensity."""

    cdef Model model
    cdef Rule rule
    cdef double explore, trial
    cdef const Arm[::1] untried
    cdef double[::1] lucks
    cdef Arm[::1] chosen
    cdef readonly Py_ssize_t rows_at_once  # that take some milliseconds at most
    cdef Py_ssize_t padded, stride, twos
    # By entry of a context, or by two of them, and then by arm. Either may be NULL.
    cdef double* weights
    cdef double* covariances

    def __cinit__(self, Model model not None, terms, double explore, double trial,
                  double[::1] lucks not None):
        if model.shape.pair or not model.size:
            raise ValueError("the model does not fit a batch")
        solve(model)
        prepare(model)
        self.model, self.rule, self.lucks = model, rule_of(model, terms), lucks
        self.untried = np.flatnonzero(model.arm_counts() < 1).astype(np.int32)
        self.explore, self.trial = explore, trial if self.untried.shape[0] else 0
        self.chosen = np.zeros(lucks.shape[0], np.int32)
        self.padded, self.stride = rounded_up(model.size, TILE), model.shape.context + 4
        self.twos = model.shape.own * (model.shape.own + 1) // 2
        cdef Py_ssize_t work = self.padded * (200 + self.twos + model.shape.item ** 2)
        self.rows_at_once = rounded_up(1 + (1 << 28) // (work + model.shape.shared ** 2), BLOCK)
        if not model.shape.item and self.padded * self.twos <= MOST_COVARIANCES:
            self.lay_out()

    def __dealloc__(self):
        deallocate(self.weights)
        deallocate(self.covariances)

    cdef int lay_out(self) except -1:
        cdef Model model = self.model
        cdef Py_ssize_t i, j, two
        cdef const double* covariance
        cdef Arm arm
        self.weights = allocate(self.padded * model.shape.own)
        self.covariances = allocate(self.padded * self.twos)
        for arm in range(model.size):
            two, covariance = 0, block_of(model, arm).own.covariance
            for i in range(model.shape.own):
                self.weights[i * self.padded + arm] = model.weights[arm * weights_stride(model) + i]
                for j in range(i, model.shape.own):
                    self.covariances[two * self.padded + arm] = (
                        covariance[i * model.shape.own_stride + j] * (1 if i == j else 2)
                        if model.counts[arm] else model.own_prior_variance[i] * (i == j)
                    )
                    two += 1
        return 0

    def labels(self, tuple arms not None):
        """List the chosen ones among the model's arms."""
        if len(arms) != self.model.size:
            raise ValueError("the arms do not fit the model")
        cdef Py_ssize_t row
        cdef list found = PyList_New(self.chosen.shape[0])
        for row in range(self.chosen.shape[0]):
            arm = arms[self.chosen[row]]
            Py_INCREF(arm)
            PyList_SET_ITEM(found, row, arm)
        return found

    def choose(self, Py_ssize_t first, const double[:, :] rows not None, Encoder encoder):
        """Choose for the rows from `first` on, without the GIL.

        They are encoded already, unless an encoder of plain numbers is given. If that meets a row
        that needs a closer look, it returns False, and the rows must be given again encoded.
        """
        cdef Py_ssize_t width = self.model.shape.context, size = rows.shape[0], row, done = 0
        if not 0 <= first <= self.lucks.shape[0] - size or (
            rows.shape[1] + (encoder is not None) != width
        ) or (encoder is not None and not (encoder.all_numbers and encoder.width == width > 1)):
            raise ValueError("the rows do not fit the batch")
        cdef Scores scores = Scores()
        scores.reserve(self.model, self.model.size)
        cdef double[::1] lucks = np.array(self.lucks[first:first + size])
        cdef Py_ssize_t by_arm = self.padded * (self.weights != NULL)
        cdef Py_ssize_t twos = self.twos * (self.weights != NULL)
        cdef double* memory = allocate(BLOCK * (2 * by_arm + 2 * self.stride + twos))
        cdef Room room = Room(NULL, NULL, memory, memory + BLOCK * by_arm, NULL)
        room.contexts = room.variances + BLOCK * by_arm
        room.scaled = room.contexts + BLOCK * self.stride
        room.twos = room.scaled + BLOCK * self.stride
        cdef Py_ssize_t block, j
        cdef const double* given
        cdef bint is_plain = True
        with nogil:
            while done < size and is_plain:
                block = min(<Py_ssize_t>BLOCK, size - done)
                for row in range(block):
                    given = &rows[done + row, 0]
                    if rows.strides[1] != sizeof(double):  # as the columns of a frame are
                        for j in range(rows.shape[1]):
                            room.scaled[j] = rows[done + row, j]
                        given = room.scaled
                    if encoder is None:
                        memcpy(room.contexts + row * self.stride, given, 8 * width)
                    else:
                        is_plain &= encoder.encode_numbers(given, room.contexts + row * self.stride)
                if is_plain:
                    self.choose_block(scores, room, first + done, block)
                done += BLOCK
        deallocate(memory)
        if not is_plain:
            self.lucks[first:first + size] = lucks
        return is_plain

    cdef void choose_block(self, Scores scores, Room room, Py_ssize_t first,
                           Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t unsettled[BLOCK]
        cdef Py_ssize_t i, row, waiting = 0
        if self.weights == NULL:
            for row in range(rows):
                scores.open(self.model, room.contexts + row * self.stride, NULL, self.model.size,
                            NULL)
                self.choose_row(scores, first + row)
            return
        if self.model.is_scaled:
            for row in range(rows):
                scaled(self.model, room.contexts + row * self.stride, self.model.shape.own,
                       room.scaled + row * self.stride)
        else:
            room.scaled = room.contexts
        vectors.multiply(Product(
            room.means, self.padded, rows, rounded_up(self.model.size, 8), self.model.shape.own,
            room.scaled, self.stride, 1, self.weights, self.padded, False, False,
        ))
        for row in range(rows):
            if self.rule.level < 1e300:
                self.open_row(scores, room, row)
                if list_satisfying(scores, level_for(scores, self.rule)):
                    share_evenly(scores)
                    self.draw(scores, first + row)
                    continue
            fill_twos(room.twos + waiting * self.twos, room.scaled + row * self.stride,
                      self.model.shape.own)
            unsettled[waiting], waiting = row, waiting + 1
        for i in range((self.twos + TERMS_AT_ONCE - 1) // TERMS_AT_ONCE if waiting else 0):
            vectors.multiply(Product(
                room.variances, self.padded, waiting, rounded_up(self.model.size, 8),
                min(<Py_ssize_t>TERMS_AT_ONCE, self.twos - i * TERMS_AT_ONCE),
                room.twos + i * TERMS_AT_ONCE, self.twos, 1,
                self.covariances + i * TERMS_AT_ONCE * self.padded, self.padded, i > 0, False,
            ))
        for i in range(waiting):
            self.open_row(scores, room, unsettled[i])
            memcpy(scores.deviations, room.variances + i * self.padded, 8 * self.padded)
            scores.finish_deviations()
            self.choose_row(scores, first + unsettled[i])

    cdef inline void open_row(self, Scores scores, Room room, Py_ssize_t row) noexcept nogil:
        scores.start(self.model, room.contexts + row * self.stride, NULL, self.model.size, NULL)
        memcpy(scores.means, room.means + row * self.padded, 8 * self.padded)
        scores.finish()

    cdef inline void choose_row(self, Scores scores, Py_ssize_t row) noexcept nogil:
        if list_satisfying(scores, level_for(scores, self.rule)):
            share_evenly(scores)
        else:
            list_unsettled(scores, self.rule, SERVED)
        self.draw(scores, row)

    cdef inline void draw(self, Scores scores, Py_ssize_t row) noexcept nogil:
        """Draw from all the arms, from the untried ones or from the rule's chances."""
        cdef double luck = self.lucks[row], ruled = 1 - self.explore - self.trial, chance = 0
        cdef Arm i, arm = scores.places[0], size = scores.size
        cdef Arm untried = <Arm>self.untried.shape[0]
        if luck < self.explore:
            arm = min(<Arm>(luck / self.explore * size), size - 1)
            chance = chance_at(scores, arm)
        elif luck < self.explore + self.trial:
            i = <Arm>((luck - self.explore) / self.trial * untried)
            arm = self.untried[min(i, untried - 1)]
            chance = chance_at(scores, arm)
        else:
            luck -= self.explore + self.trial
            for i in range(scores.choices):
                if scores.chances[i] > 0:
                    arm, chance = scores.places[i], scores.chances[i]
                    luck -= ruled * chance
                    if luck < 0:
                        break
        chance = mixed(chance, self.explore, self.trial, size, untried, self.model.counts[arm] < 1)
        self.chosen[row], self.lucks[row] = arm, min(chance, 1.0)


cdef inline void fill_twos(double* out, const double* entries, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t low, high
    cdef double factor
    for low in range(size):
        factor = entries[low]
        for high in range(low, size):
            out[high] = factor * entries[high]
        out += size - low - 1
