"""Chooses the fastest vector kernels that this processor can run, and allocates their memory."""

from libc.stdlib cimport calloc, free


cdef extern from "satcore/vector_paths.h":
    ctypedef struct sat_path:
        const char* name
        const Vectors* vectors

    const sat_path sat_paths[]
    int sat_usable_paths()


cdef enum:
    CACHE_LINE = 64


def paths():
    """Name the paths that this processor can run, the fastest first."""
    return tuple([sat_paths[i].name.decode() for i in reversed(range(sat_usable_paths()))])


def use_path(str name):
    """Switch to another path. All give the same bits, so it is only for tests and benchmarks."""
    global vectors
    if name not in paths():
        raise ValueError(f"this processor has no path {name!r}")
    vectors = sat_paths[<int>paths()[::-1].index(name)].vectors[0]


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
