"""Turns `among`, `exclude` and a slate's earlier picks into the eligible arms.

Policies and Recommenders both use it. The cost follows the arms named, not the catalogue.
"""

from cpython.mem cimport PyMem_Free
from libc.stdlib cimport qsort
from libc.string cimport memmove

from satcore._core.structures cimport NO_ARM
from satcore._core.values cimport allocate_arms


cdef int compare_arms(const void* a, const void* b) noexcept nogil:
    return (<const Arm*>a)[0] - (<const Arm*>b)[0]


cdef Arm find_distinct(Catalogue catalogue, list keys, Arm* arms, bint strict) except -1:
    """Write the keys' distinct positions into `arms`, and return their number.

    They are sorted, so that a choice does not depend on the order of a set, which varies by
    process. An unknown arm raises KeyError if `strict`, and is otherwise left out.
    """
    cdef Py_ssize_t i, size = 0
    cdef Arm distinct = 0
    cdef bint ascending = True
    catalogue.look_up_all(keys, arms)
    for i in range(len(keys)):
        if arms[i] != NO_ARM:
            arms[size] = arms[i]
            ascending = ascending and (size == 0 or arms[size - 1] <= arms[size])
            size += 1
        elif strict:
            catalogue.find(keys[i])  # raises
    if not ascending:
        qsort(arms, size, sizeof(Arm), compare_arms)
    for i in range(size):
        if distinct == 0 or arms[i] != arms[distinct - 1]:
            arms[distinct] = arms[i]
            distinct += 1
    return distinct


cdef Arm subtract(Arm* arms, Arm size, const Arm* excluded, Arm excluded_size) noexcept nogil:
    cdef Arm i, kept = 0, j = 0
    for i in range(size):
        while j < excluded_size and excluded[j] < arms[i]:
            j += 1
        if j == excluded_size or excluded[j] != arms[i]:
            arms[kept] = arms[i]
            kept += 1
    return kept


cdef int open_eligibility(Eligibility* eligible, Catalogue catalogue, list among, list exclude,
                          Py_ssize_t picks, bint strict, bint listed) except -1:
    """Find the eligible arms, with room for that many picks. `among` and `exclude` may be None.

    With `listed`, the eligible arms are listed even if there is no `among`.
    """
    cdef Arm arm, size = <Arm>len(catalogue.keys)
    eligible[0] = Eligibility(size, NULL, NULL, 0, NULL)
    if among is None and not exclude and picks <= 1 and not listed:
        return 0
    cdef Py_ssize_t list_size = len(among) if among is not None else size if listed else 0
    eligible.memory = allocate_arms(list_size + (len(exclude) if exclude else 0) + min(picks, size))
    eligible.excluded = eligible.memory + list_size
    try:
        if exclude:
            eligible.excluded_size = find_distinct(catalogue, exclude, eligible.excluded, strict)
        if among is not None:
            size = find_distinct(catalogue, among, eligible.memory, strict)
    except BaseException:
        close_eligibility(eligible)
        raise
    if among is None and not listed:
        eligible.size -= eligible.excluded_size
        return 0
    eligible.listed = eligible.memory
    if among is None:
        for arm in range(size):
            eligible.listed[arm] = arm
    eligible.size = subtract(eligible.listed, size, eligible.excluded, eligible.excluded_size)
    eligible.excluded_size = 0
    return 0


cdef void drop_arm(Eligibility* eligible, Arm arm) noexcept nogil:
    """Rule out an eligible arm that has been picked. The last pick must not be dropped."""
    cdef Arm i = 0
    eligible.size -= 1
    eligible.excluded[eligible.excluded_size] = arm
    eligible.excluded_size += 1
    if eligible.listed != NULL:
        while eligible.listed[i] != arm:
            i += 1
        memmove(&eligible.listed[i], &eligible.listed[i + 1], (eligible.size - i) * sizeof(Arm))


cdef void close_eligibility(Eligibility* eligible) noexcept:
    PyMem_Free(eligible.memory)


cdef void restrict_kernel(Kernel kernel, const Eligibility* eligible) noexcept nogil:
    cdef Arm i
    kernel.query.among, kernel.query.among_size = eligible.listed, eligible.size
    for i in range(eligible.excluded_size):
        kernel.set_excluded(eligible.excluded[i], True)


cdef void drop_from_kernel(Kernel kernel, Eligibility* eligible, Arm arm) noexcept nogil:
    drop_arm(eligible, arm)
    kernel.query.among_size = eligible.size
    if eligible.listed == NULL:
        kernel.set_excluded(arm, True)


cdef void lift_restriction(Kernel kernel, const Eligibility* eligible) noexcept nogil:
    cdef Arm i
    if eligible.listed == NULL:
        for i in range(eligible.excluded_size):
            kernel.set_excluded(eligible.excluded[i], False)
    kernel.query.among = NULL
    kernel.query.chances = NULL
