from libc.stdint cimport int64_t


cdef double seconds_of(object time) except? -1
cdef int64_t checked_against_clock(double seconds, int64_t reading, int64_t offset) except? -1
cdef int64_t checked_against_decision(int64_t time, int64_t decided, int64_t offset) except? -1
