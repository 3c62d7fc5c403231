cdef Py_ssize_t solving_room(Py_ssize_t stride) noexcept nogil
cdef void solve_posterior(double* mean, double* covariance, const double* gram,
                          const double* moments, const double* prior_mean,
                          const double* prior_variance, Py_ssize_t size, Py_ssize_t stride,
                          double* room) noexcept nogil
cdef void multiply(double* out, const double* matrix, const double* x,
                   Py_ssize_t stride) noexcept nogil
cdef void shrink(double* covariance, double* direction, double amount, Py_ssize_t size,
                 Py_ssize_t stride) noexcept nogil
