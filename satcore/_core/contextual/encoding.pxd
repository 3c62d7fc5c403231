cdef double LARGEST_ENTRY  # of an input


cdef class Encoder:
    cdef readonly tuple names
    cdef readonly Py_ssize_t width  # with the constant
    cdef str subject  # what messages call the thing that it encodes
    cdef dict places  # by name
    cdef list categories  # by feature: a dict of each category's column, or None for a number
    cdef list spellings  # by feature: the same for the categories' other spellings, folded
    cdef list last_keys  # by feature: the object that last named it
    cdef const unsigned char[::1] is_number
    cdef bint all_numbers
    cdef const Py_ssize_t[::1] starts  # each feature's first column; for a category, "other"
    cdef const double[::1] centres, factors, limits
    cdef const double[::1] blanks  # by feature: its first column's entry if it is missing
    cdef bint any_blanks  # whether any of those is not 0

    # It writes `width` entries and four zeros. It may run the caller's code.
    cdef int encode(self, object context, double* out) except -1
    cpdef Py_ssize_t place_of(self, name) except -1
    cdef int put_all(self, dict context, double* out) except -1
    cdef int put(self, Py_ssize_t feature, object value, double* out) except -1
    cdef int put_number(self, Py_ssize_t feature, double value, double* out) except -1


cdef object read_pairs(object pairs, Py_ssize_t width, int dimensions)
cdef object read_pairs_of(object pairs, Py_ssize_t width, object among)
cdef const double* entries_of(object array) noexcept
cdef Py_ssize_t rows_of(object array) noexcept
