"""Reads and replaces the numbers of many arms at once, without the GIL.

It is for a model that no other thread is changing. `places` are positions in an arm's block.
"""

import numpy as np

from libc.string cimport memset

from satcore._core.contextual.model cimport Model, block_of, require_arm
from satcore._core.structures cimport Arm


cdef int check_places(Model model, const Arm[::1] arms, const Py_ssize_t[::1] places) except -1:
    cdef Py_ssize_t i
    for i in range(arms.shape[0]):
        require_arm(model, arms[i])
    for i in range(places.shape[0]):
        if not 0 <= places[i] < model.block_size:
            raise ValueError(f"an arm's block has no place {places[i]}")
    return 0


def read_blocks(Model model not None, const Arm[::1] arms not None,
                const Py_ssize_t[::1] places not None):
    """Give a row for each arm: its count, and then its numbers at those places."""
    check_places(model, arms, places)
    found = np.empty((arms.shape[0], 1 + places.shape[0]))
    cdef double[:, ::1] rows = found
    cdef const double* block
    cdef Py_ssize_t row, i
    with nogil:
        for row in range(arms.shape[0]):
            rows[row, 0], block = model.counts[arms[row]], block_of(model, arms[row]).own.mean
            for i in range(places.shape[0]):
                rows[row, 1 + i] = block[places[i]]
    return found


def put_blocks(Model model not None, const Arm[::1] arms not None,
               const Py_ssize_t[::1] places not None, const double[:, ::1] rows not None):
    """Replace arms by rows like those of `read_blocks`. The model must then be solved again."""
    check_places(model, arms, places)
    if rows.shape[0] != arms.shape[0] or rows.shape[1] != 1 + places.shape[0]:
        raise ValueError("its numbers do not fit its model")
    if not np.isfinite(rows).all() or (np.asarray(rows)[:, 0] < 0).any():
        raise ValueError("its numbers do not fit its model")
    cdef double* block
    cdef Py_ssize_t row, i
    cdef Arm arm
    model.unsolved_from, model.summarised = 0, False
    with nogil:
        for row in range(arms.shape[0]):
            arm, block = arms[row], block_of(model, arms[row]).own.mean
            if model.counts[arm]:
                memset(block, 0, model.block_size * sizeof(double))
            model.counts[arm], model.changed[arm] = rows[row, 0], True
            for i in range(places.shape[0] if model.counts[arm] else 0):
                block[places[i]] = rows[row, 1 + i]
