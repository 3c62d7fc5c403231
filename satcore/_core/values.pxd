from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact

from satcore._core.structures cimport Arm


cdef double LARGEST_REWARD

cdef object arm_key(object arm)
cdef list read_keys(object arms, str name)
cdef int read_index(object value, int size, str name) except -1
cdef double convert_number(object value, str name) except? -1
cdef list read_numbers(object values, str name, bint keeps_none=*)
cdef int refuse_reward(double reward) except -1
cdef int check_totals(double count, double sum, bint bernoulli) except -1
cdef int refuse_revenue(double reward) except -1
cdef int check_amounts(double count, double sum, double sales, double squares) except -1
cdef object aligned(object array)
cdef Arm* allocate_arms(Py_ssize_t size) except NULL
cdef object at_row(object error, Py_ssize_t row)


cdef inline double read_number(object value, str name) except? -1:
    return PyFloat_AS_DOUBLE(value) if PyFloat_CheckExact(value) else convert_number(value, name)


cdef inline int check_reward(double reward, bint bernoulli) except -1:
    if bernoulli:
        return 0 if 0 <= reward <= 1 else refuse_reward(reward)
    return 0 if -LARGEST_REWARD <= reward <= LARGEST_REWARD else refuse_reward(reward)
