"""Turns a vector feature, such as an embedding, into its few entries along fixed directions."""

import numpy as np

cimport cython
from libc.math cimport fabs, isnan

from satcore._core.contextual.vectors cimport Product, vectors


cdef enum:
    LONGEST = 4096


LONGEST_VECTOR = LONGEST
cdef double LARGEST_NUMBER = 1e100


cpdef object numbers_of(object vector, str name):
    """Give a vector's numbers as an array of doubles. No message repeats any of them."""
    if isinstance(vector, (str, bytes, dict)) or not hasattr(vector, "__len__"):
        raise TypeError(f"the feature {name!r} must be a vector of numbers, not a value of type "
                        f"{type(vector).__name__}")
    if getattr(vector, "ndim", 1) == 1 and len(vector) > LONGEST:
        raise ValueError(f"the feature {name!r} has {len(vector):,} numbers, and the limit for a "
                         f"vector is {LONGEST:,}")
    try:
        numbers = np.asarray(vector)
    except ValueError:
        numbers = np.zeros(0, object)
    if numbers.dtype.kind not in "biuf":
        raise TypeError(f"the feature {name!r} must be a vector that holds only numbers")
    if numbers.ndim != 1:
        raise ValueError(f"the feature {name!r} must be one vector, not of shape {numbers.shape}")
    return np.require(numbers, float, "CA")


def product(const double[:, ::1] left not None, const double[:, ::1] right not None):
    """Multiply two matrices, with the same bits on every processor."""
    if left.shape[1] != right.shape[0]:
        raise ValueError("the matrices do not fit")
    found = np.zeros((left.shape[0], right.shape[1]))
    cdef double[:, ::1] out = found
    if found.size and left.shape[1]:
        with nogil:
            vectors.multiply(Product(
                &out[0, 0], out.shape[1], out.shape[0], out.shape[1], left.shape[1], &left[0, 0],
                left.shape[1], 1, &right[0, 0], out.shape[1], False, False,
            ))
    return found


@cython.final
cdef class Projection:
    """A number that is NaN counts as its mean."""

    def __cinit__(self, str name not None, const double[::1] means not None,
                  const double[:, ::1] directions not None):
        self.name, self.means, self.directions = name, means, directions
        self.size, self.width = directions.shape[0], directions.shape[1]
        if not (0 < self.size == means.shape[0] <= LONGEST and self.width > 0):
            raise ValueError(f"the directions of the feature {name!r} do not fit its numbers")

    cdef int add(self, object vector, double* out) except -1:
        cdef const double[::1] numbers = numbers_of(vector, self.name)
        cdef double centred[LONGEST]
        cdef Py_ssize_t i
        if numbers.shape[0] != self.size:
            raise ValueError(f"the feature {self.name!r} needs {self.size:,} numbers, but has "
                             f"{numbers.shape[0]:,}")
        for i in range(self.size):
            centred[i] = centred_number(self, i, numbers[i])
        vectors.multiply(Product(out, 0, 1, self.width, self.size, &centred[0], 0, 1,
                                 &self.directions[0, 0], self.width, True, False))
        return 0

    cdef int add_part(self, Py_ssize_t part, double number, double* out) except -1:
        vectors.add_scaled(out, centred_number(self, part, number), &self.directions[part, 0],
                           self.width)
        return 0


cdef inline double centred_number(Projection projection, Py_ssize_t part,
                                  double number) except? -1:
    if fabs(number) <= LARGEST_NUMBER:
        return number - projection.means[part]
    if not isnan(number):
        raise ValueError(f"number {part} of the feature {projection.name!r} must be finite and "
                         f"within {LARGEST_NUMBER:g} of 0")
    return 0
