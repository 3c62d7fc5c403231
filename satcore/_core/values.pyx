"""Turns what a caller passes into plain values.

Reading a caller's object can run any code, which may change the policy. So a method reads all
its arguments first, and only then looks at the policy.
"""

from collections.abc import Iterable
from reprlib import repr as brief

import numpy as np

from satcore import _memory

from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AsDouble
from cpython.mem cimport PyMem_Malloc
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.math cimport fabs, isfinite

# Numbers up to this size can be summed and squared without overflow.
LARGEST = 1e100
LARGEST_REWARD = LARGEST

cdef double ROUNDING = 1e-3  # by which exported or decayed totals may contradict each other
cdef Py_ssize_t CHECK_MASK = _memory.CHECK_EVERY - 1


cdef object arm_key(object arm):
    """The exact int or str that stands for an arm: hashing it runs none of the caller's code."""
    if type(arm) is str or type(arm) is int:
        return arm
    if isinstance(arm, str):
        return str.__str__(arm)
    if PyIndex_Check(arm) and not isinstance(arm, (bool, np.ndarray)):
        return PyNumber_Index(arm)
    raise TypeError(f"an arm must be an int or a str, not {type(arm).__name__}: {brief(arm)}")


cdef object iterate(object values, str name):
    if type(values) is list or type(values) is tuple:
        return values
    if isinstance(values, np.ndarray):
        if values.size > CHECK_MASK:
            _memory.array_fits(name, values, _memory.BYTES_PER_NUMBER)
        values = values.tolist()
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list or another iterable, not {brief(values)}")
    return values


cdef inline int after_item(object values, str name, Py_ssize_t read) except -1:
    """Look for Ctrl-C, and now and then for an iterable that is endless or too long for memory."""
    PyErr_CheckSignals()
    if read & CHECK_MASK == 0 and not isinstance(values, (list, tuple, np.ndarray)):
        most = _memory.MOST_ITEMS if name in ("among", "exclude") else _memory.MOST_ROWS
        _memory.rest_fits(name, values, read, most)
    return 0


def read_arms(arms):
    """A list of the arms as given, except that NumPy's scalars become Python's."""
    cdef list labels = []
    for arm in iterate(arms, "arms"):
        labels.append(arm_label(arm))
        after_item(arms, "arms", len(labels))
    return labels


def arm_label(arm):
    key = arm_key(arm)
    return arm if key is arm or (isinstance(arm, (int, str)) and type(arm) is not np.str_) else key


cdef list read_keys(object arms, str name):
    cdef list keys = []
    for arm in iterate(arms, name):
        try:
            keys.append(arm_key(arm))
        except TypeError as error:
            raise at_row(error, len(keys)) from None
        after_item(arms, name, len(keys))
    return keys


cdef int read_index(object value, int size, str name) except -1:
    if type(value) is not int:
        if isinstance(value, bool) or not PyIndex_Check(value):
            raise TypeError(f"{name} must be an integer, not {brief(value)}")
        value = PyNumber_Index(value)
    if not 0 <= value < size:
        raise ValueError(f"{name} must be from 0 to {size - 1}, not {value}")
    return value


cdef double convert_number(object value, str name) except? -1:
    try:
        if not isinstance(value, np.complexfloating):
            return PyFloat_AsDouble(value)
    except OverflowError:
        raise ValueError(f"a {name} must lie within {LARGEST} of 0") from None
    except TypeError:
        pass
    raise TypeError(f"a {name} must be a real number, not {type(value).__name__}: {brief(value)}")


cdef list read_numbers(object values, str name, bint keeps_none=False):
    cdef list numbers = []
    cdef str plural = name + "s"
    for value in iterate(values, plural):
        try:
            is_plain = type(value) is float or (keeps_none and value is None)
            numbers.append(value if is_plain else convert_number(value, name))
        except (TypeError, ValueError) as error:
            raise at_row(error, len(numbers)) from None
        after_item(values, plural, len(numbers))
    return numbers


cdef int refuse_reward(double reward) except -1:
    if not isfinite(reward):
        raise ValueError(f"a reward must be finite, not {reward}")
    if fabs(reward) > LARGEST_REWARD:
        raise ValueError(f"a reward must lie within {LARGEST} of 0, not {reward}")
    raise ValueError(
        f"a Bernoulli policy's reward must lie in [0, 1], not {reward}; for other rewards use a "
        f"policy that takes family='gaussian', or family='revenue' for amounts, as SatThompson does"
    )


cdef int refuse_revenue(double reward) except -1:
    raise ValueError(
        f"a revenue must be 0 or more, not {reward}: leave refunds out, or take them off their sale"
    )


cdef int check_totals(double count, double sum, bint bernoulli) except -1:
    if not isfinite(count) or count < 0:
        raise ValueError(f"a count must be finite and 0 or more, not {count}")
    if not isfinite(sum):
        raise ValueError(f"a sum must be finite, not {sum}")
    if bernoulli and not 0 <= sum <= count:
        raise ValueError(
            f"a Bernoulli policy's sum must lie between 0 and its count, {count}, not {sum}"
        )
    # Twice the limit, so that a rounded sum of accepted rewards is accepted too.
    if fabs(sum) > 2 * LARGEST_REWARD * count:
        raise ValueError(f"a sum of {sum} cannot come from a count of {count}")
    return 0


cdef int check_amounts(double count, double sum, double sales, double squares) except -1:
    """Check that revenues could have these totals. The count and the sum are already checked."""
    if not 0 <= sales <= count * (1 + ROUNDING) or (sales > 0) != (sum > 0):
        raise ValueError(
            f"a sum of {sum} from a count of {count} cannot have {sales} rewards above 0"
        )
    # Rewards below about 1e-160 have squares of 0.
    cdef double least = sum * (sum / sales) * (1 - ROUNDING) - 1e-300 if sales else 0
    if not max(least, 0.0) <= squares <= 4 * LARGEST_REWARD * sum:
        raise ValueError(
            f"{sales} rewards that add up to {sum} cannot have a sum of squares of {squares}"
        )
    return 0


def check_tallies(tallies, bint bernoulli, amounts=None):
    for row, (count, total) in enumerate(tallies):
        try:
            check_totals(count, total, bernoulli)
            if amounts is not None:
                check_amounts(count, total, amounts[row][0], amounts[row][1])
        except ValueError as error:
            raise at_row(error, row) from None


cdef object aligned(object array):
    """An array unpickled from a cluster's message can start at any byte."""
    return np.require(array, requirements="A")


cdef Arm* allocate_arms(Py_ssize_t size) except NULL:
    cdef Arm* arms = <Arm*>PyMem_Malloc((size + 1) * sizeof(Arm))
    if arms == NULL:
        raise MemoryError(f"no memory for {size} arms")
    return arms


cdef object at_row(object error, Py_ssize_t row):
    return type(error)(f"row {row}: {error.args[0]}")
