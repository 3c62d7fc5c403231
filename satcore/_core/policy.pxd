from satcore._core.catalogue cimport Catalogue
from satcore._core.kernel cimport Kernel
from satcore._core.stream cimport follow_forks
from satcore._core.structures cimport Arm


cdef class PolicyCore:
    # Both are set once, by _start, and always hold the same number of arms.
    cdef Kernel kernel
    cdef Catalogue catalogue
    cdef Arm recent  # the last arm selected, whose update needs no look-up; always in range

    cdef Arm* find_rows(self, list keys) except NULL
    cdef int extend_slate(self, list slate, Py_ssize_t size, list among, list exclude) except -1


cdef inline int require_started(PolicyCore policy) except -1:
    if policy.kernel is None:
        raise ValueError("this policy was never initialised: a subclass must extend a rule, such "
                         "as SatUCB, and call its __init__")
    return 0


cdef inline int make_ready(PolicyCore policy) except -1:
    require_started(policy)
    follow_forks(policy.kernel.stream)
    if policy.kernel.unready:
        policy.kernel.prepare()
    return 0
