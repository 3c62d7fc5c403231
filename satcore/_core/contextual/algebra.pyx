"""The dense linear algebra of one Gaussian, in the vector kernels' fixed order of operations.

No BLAS is used, since its rounding depends on the processor.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from satcore._core.contextual.vectors cimport Product, vectors

cdef double ROUNDING = 1e-14  # of a pivot, relative to its entry of the diagonal


cdef Py_ssize_t solving_room(Py_ssize_t stride) noexcept nogil:
    """The numbers of scratch memory that `solve_posterior` needs."""
    return (stride + 3 + 3 * panel_rows(stride)) * stride


cdef inline Py_ssize_t panel_rows(Py_ssize_t stride) noexcept nogil:
    return min(stride, 16) if stride < 512 else 32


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
    cdef Py_ssize_t i
    memset(room, 0, solving_room(stride) * sizeof(double))
    mirror(precision, gram, 1, size, stride)
    for i in range(size):
        precision[i * stride + i] += 1 / prior_variance[i]
        wanted[i] = moments[i] + (prior_mean[i] / prior_variance[i] if prior_mean != NULL else 0)
    memcpy(covariance, precision, stride * stride * sizeof(double))
    invert(covariance, precision, prior_variance, size, stride, step + stride)

    # One round of refinement wins back the digits that collinear features cost the inverse.
    multiply(mean, covariance, wanted, stride)
    multiply(error, precision, mean, stride)
    for i in range(size):
        error[i] = wanted[i] - error[i]
    multiply(step, covariance, error, stride)
    vectors.add_scaled(mean, 1, step, stride)


cdef void invert(double* matrix, double* original, const double* prior_variance, Py_ssize_t size,
                 Py_ssize_t stride, double* room) noexcept nogil:
    """Invert a precision matrix in place, by the sweep operator (Goodnight 1979).

    It sweeps a panel of rows at a time, and then the rest of the lower triangle by one product of
    matrices. A pivot is at least the prior's precision. Where rounding says otherwise it is raised,
    and the original's diagonal with it.
    """
    cdef Py_ssize_t i, k, r, first = 0, rows, most = panel_rows(stride)
    cdef double* panel = room
    cdef double* columns = panel + most * stride  # each pivot's row, over the pivot's root
    cdef double* row
    cdef double pivot
    while first < size:
        rows = min(most, size - first)
        for r in range(rows):
            memcpy(panel + r * stride, matrix + (first + r) * stride, (first + r + 1) * 8)
        for i in range(first + 1, size):
            for r in range(min(rows, i - first)):
                panel[r * stride + i] = matrix[i * stride + first + r]
        for r in range(rows):
            k, row = first + r, panel + r * stride
            pivot = max(row[k], 1 / prior_variance[k], ROUNDING * size * original[k * stride + k])
            original[k * stride + k] += pivot - row[k]
            sweep_panel(panel, rows, stride, first, r, pivot, columns + r * stride)
        if rows < size:
            for i in range(rows * stride):
                columns[most * stride + i] = -columns[i]
            vectors.multiply(Product(matrix, stride, size, stride, rows, columns + most * stride, 1,
                                     stride, columns, stride, True, True))
        for r in range(rows):
            memcpy(matrix + (first + r) * stride, panel + r * stride, (first + r + 1) * 8)
        for i in range(first + rows, size):
            for r in range(rows):
                matrix[i * stride + first + r] = panel[r * stride + i]
        first += rows
    mirror(matrix, matrix, -1, size, stride)


cdef inline void sweep_panel(double* panel, Py_ssize_t rows, Py_ssize_t stride, Py_ssize_t first,
                             Py_ssize_t own, double pivot, double* column) noexcept nogil:
    """Sweep a panel, which starts at the matrix's row `first`, on one of its own pivots."""
    cdef Py_ssize_t i, k = first + own
    cdef double root = 1 / sqrt(pivot)
    for i in range(stride):
        column[i] = panel[own * stride + i] * root
    vectors.add_outer(panel, stride, -1, column + first, rows, column, False)
    for i in range(rows):
        panel[i * stride + k] = column[first + i] * root
    for i in range(stride):
        panel[own * stride + i] = column[i] * root
    panel[own * stride + k] = -1 / pivot


cdef void mirror(double* out, const double* matrix, double factor, Py_ssize_t size,
                 Py_ssize_t stride) noexcept nogil:
    """Make a symmetric matrix of a multiple of a lower triangle, in bands that fit the cache."""
    cdef Py_ssize_t band, i, j
    for band in range((size + 7) // 8):
        for j in range(min(8 * band + 8, size)):
            for i in range(max(8 * band, j), min(8 * band + 8, size)):
                out[j * stride + i] = out[i * stride + j] = factor * matrix[i * stride + j]
