from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.selection.kernel cimport Kernel
from satcore._core.structures cimport Arm


ctypedef struct Scope:
    Arm* memory
    Arm* hidden      # the excluded arms, unless the eligible ones are listed in kernel.query
    Arm hidden_size
    Arm eligible     # how many arms are


cdef Arm find_distinct(Catalogue catalogue, list keys, Arm* arms, bint strict) except -1
cdef Arm subtract(Arm* arms, Arm size, const Arm* excluded, Arm excluded_size) noexcept nogil

# Between opening and closing no Python code may run, since the kernel is in a passing state.
cdef int open_scope(Scope* scope, Kernel kernel, Catalogue catalogue, list among, list exclude,
                    Py_ssize_t drops, bint listed) except -1
cdef void drop_from_scope(Scope* scope, Kernel kernel, Arm arm) noexcept nogil
cdef void close_scope(Scope* scope, Kernel kernel) noexcept
