"""Chooses the fastest vector kernels that this processor can run, and allocates their memory."""

from libc.stdlib cimport calloc, free


cdef extern from "satcore/vector_paths.h":
    const char* SAT_FAST_NAME
    const Vectors sat_portable_vectors, sat_fast_vectors
    bint sat_has_fast_path()


cdef enum:
    CACHE_LINE = 64


def paths():
    """Name the paths that this processor can run, the fastest first."""
    return (SAT_FAST_NAME.decode(), "portable") if sat_has_fast_path() else ("portable",)


def use_path(str name):
    """Switch to another path. All give the same bits, so it is only for tests and benchmarks."""
    global vectors
    if name not in paths():
        raise ValueError(f"this processor has no path {name!r}")
    vectors = sat_portable_vectors if name == "portable" else sat_fast_vectors


use_path(paths()[0])


cdef double* allocate(Py_ssize_t count) except NULL nogil:
    cdef char* block = <char*>calloc(<size_t>count + CACHE_LINE // sizeof(double), sizeof(double))
    if block == NULL:
        with gil:
            raise MemoryError(f"no memory for {count:,} numbers of a model")
    cdef char* start = block + CACHE_LINE - <size_t>block % CACHE_LINE
    (start - 1)[0] = <char>(start - block)  # so that `deallocate` finds the block
    return <double*>start


cdef void deallocate(double* numbers) noexcept nogil:
    if numbers != NULL:
        free(<char*>numbers - (<char*>numbers - 1)[0])
