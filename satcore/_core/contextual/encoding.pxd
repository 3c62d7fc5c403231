cdef double LARGEST_ENTRY  # of an input


cdef class Encoder:
    cdef readonly tuple names
    cdef readonly Py_ssize_t width  # with the constant
    cdef str subject  # what messages call the thing that it encodes
    cdef dict places  # by name
    cdef list categories  # by feature: a dict of each category's column, or else None
    cdef list spellings  # by feature: the same for the categories' other spellings, folded
    cdef list projections  # by feature: the Projection of a vector or of its part, or else None
    cdef list last_keys  # by feature: the object that last named it
    cdef const unsigned char[::1] is_number
    cdef readonly bint all_numbers  # and they fill the columns in their own order
    cdef readonly bint has_vectors
    cdef object whole  # the Projection of which all the features are the parts, or else None
    cdef const Py_ssize_t[::1] starts  # each feature's first column; for a category, "other"
    cdef const Py_ssize_t[::1] parts  # each feature's place in its vector, or -1
    cdef const double[::1] centres, factors, limits
    cdef const double[::1] blanks  # by feature: its first column's entry if it is missing
    cdef bint any_blanks  # whether any of those is not 0

    # It writes `width` entries and four zeros, and may run the caller's code. It gives a list of
    # the features' names and the categories that it has taken for "other", or None if none was.
    cdef list encode(self, object context, double* out)
    cdef bint encode_numbers(self, const double* numbers, double* out) noexcept nogil
    cpdef Py_ssize_t place_of(self, name) except -1
    cdef list put_all(self, dict context, double* out)
    cdef list put(self, Py_ssize_t feature, object value, double* out, list unknown)
    cdef int put_number(self, Py_ssize_t feature, double value, double* out) except -1
    cdef void clip_vectors(self, double* out) noexcept


cdef object read_pairs(object pairs, Py_ssize_t width, int dimensions)
cdef object read_pairs_of(object pairs, Py_ssize_t width, object among)
cdef const double* entries_of(object array) noexcept
cdef Py_ssize_t rows_of(object array) noexcept
cpdef str folded(str text)
