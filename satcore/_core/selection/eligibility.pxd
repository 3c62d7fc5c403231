from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.selection.kernel cimport Kernel
from satcore._core.structures cimport Arm


# The arms that one request may pick, by their positions in the catalogue.
ctypedef struct Eligibility:
    Arm size       # how many arms are eligible
    Arm* listed    # those arms, ascending; or NULL, if they are all but the excluded
    Arm* excluded  # the earlier picks of a slate and, unless there is a list, the excluded arms
    Arm excluded_size
    Arm* memory


cdef int open_eligibility(Eligibility* eligible, Catalogue catalogue, list among, list exclude,
                          Py_ssize_t picks, bint strict, bint listed) except -1
cdef void drop_arm(Eligibility* eligible, Arm arm) noexcept nogil
cdef void close_eligibility(Eligibility* eligible) noexcept

# These apply it to a kernel that holds the whole catalogue. From restricting to lifting, no Python
# code may run, since the kernel is in a passing state.
cdef void restrict_kernel(Kernel kernel, const Eligibility* eligible) noexcept nogil
cdef void drop_from_kernel(Kernel kernel, Eligibility* eligible, Arm arm) noexcept nogil
cdef void lift_restriction(Kernel kernel, const Eligibility* eligible) noexcept nogil
