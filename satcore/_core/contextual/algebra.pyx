"""The dense linear algebra of one Gaussian, in the vector kernels' fixed order of operations.

No BLAS is used, since its rounding depends on the processor.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from satcore._core.contextual.vectors cimport vectors

cdef double ROUNDING = 1e-14  # of a pivot, relative to its entry of the diagonal


cdef Py_ssize_t solving_room(Py_ssize_t stride) noexcept nogil:
    """The numbers of scratch memory that `solve_posterior` needs."""
    return (stride + 3) * stride


cdef void multiply(double* out, const double* matrix, const double* x,
                   Py_ssize_t stride) noexcept nogil:
    """Multiply a square matrix by a vector. Its padding rows give the result's padding of 0."""
    vectors.dots(out, matrix, stride, NULL, stride, x, stride)


cdef void shrink(double* covariance, double* direction, double amount, Py_ssize_t size,
                 Py_ssize_t stride) noexcept nogil:
    """Take amount d d' off a covariance, which stays exactly symmetric. It overwrites d."""
    cdef double root = sqrt(amount)
    cdef Py_ssize_t i
    for i in range(stride):
        direction[i] *= root
    vectors.add_outer(covariance, stride, -1, direction, size, direction, False)


cdef void solve_posterior(double* mean, double* covariance, const double* gram,
                          const double* moments, const double* prior_mean,
                          const double* prior_variance, Py_ssize_t size, Py_ssize_t stride,
                          double* room) noexcept nogil:
    """Give the posterior of weights, from the lower triangle of their sites' Gram matrix.

    A NULL prior mean is 0. `gram` may be `covariance` itself.
    """
    cdef double* precision = room
    cdef double* wanted = room + stride * stride
    cdef double* error = wanted + stride
    cdef double* step = error + stride
    cdef Py_ssize_t i, j
    memset(room, 0, solving_room(stride) * sizeof(double))
    for i in range(size):
        for j in range(i + 1):
            precision[i * stride + j] = precision[j * stride + i] = gram[i * stride + j]
        precision[i * stride + i] += 1 / prior_variance[i]
        wanted[i] = moments[i] + (prior_mean[i] / prior_variance[i] if prior_mean != NULL else 0)
    memcpy(covariance, precision, stride * stride * sizeof(double))
    invert(covariance, precision, prior_variance, size, stride, step)

    # One round of refinement wins back the digits that collinear features cost the inverse.
    multiply(mean, covariance, wanted, stride)
    multiply(error, precision, mean, stride)
    for i in range(size):
        error[i] = wanted[i] - error[i]
    multiply(step, covariance, error, stride)
    vectors.add_scaled(mean, 1, step, stride)


cdef void invert(double* matrix, double* original, const double* prior_variance, Py_ssize_t size,
                 Py_ssize_t stride, double* column) noexcept nogil:
    """Invert a precision matrix in place, by the sweep operator (Goodnight 1979).

    A pivot is at least the prior's precision. Where rounding says otherwise it is raised, and the
    original's diagonal with it.
    """
    cdef Py_ssize_t i, j, k
    cdef double pivot, root
    for k in range(size):
        pivot = max(matrix[k * stride + k], 1 / prior_variance[k])
        pivot = max(pivot, ROUNDING * size * original[k * stride + k])
        original[k * stride + k] += pivot - matrix[k * stride + k]
        root = 1 / sqrt(pivot)
        for i in range(size):
            column[i] = (matrix[k * stride + i] if i < k else matrix[i * stride + k]) * root
        vectors.add_outer(matrix, stride, -1, column, size, column, True)
        for i in range(size):
            matrix[k * stride + i if i < k else i * stride + k] = column[i] * root
        matrix[k * stride + k] = -1 / pivot
    for i in range(size):
        for j in range(i + 1):
            matrix[i * stride + j] = matrix[j * stride + i] = -matrix[i * stride + j]
