"""Restricts a kernel to the eligible arms: `among` by a list, `exclude` by hiding arms."""

from cpython.mem cimport PyMem_Free
from libc.stdlib cimport qsort
from libc.string cimport memmove

from satcore._core.structures cimport NO_ARM
from satcore._core.values cimport allocate_arms


cdef int compare_arms(const void* a, const void* b) noexcept nogil:
    return (<const Arm*>a)[0] - (<const Arm*>b)[0]


cdef Arm find_distinct(Catalogue catalogue, list keys, Arm* arms, bint strict) except -1:
    """Sorted, so that a choice does not depend on the order of a set, which varies by process.
    Unless `strict`, unknown arms are left out."""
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


cdef int open_scope(Scope* scope, Kernel kernel, Catalogue catalogue, list among, list exclude,
                    Py_ssize_t drops, bint listed) except -1:
    """Allows that many drops. If `listed`, the eligible arms are listed even without `among`."""
    cdef Py_ssize_t room = len(among) if among is not None else kernel.size if listed else 0
    cdef Arm arm, size = kernel.size
    scope.memory = allocate_arms(room + len(exclude) + min(drops, size))
    scope.hidden = scope.memory + room
    try:
        scope.hidden_size = find_distinct(catalogue, exclude, scope.hidden, True)
        if among is not None:
            size = find_distinct(catalogue, among, scope.memory, True)
    except BaseException:
        PyMem_Free(scope.memory)
        raise
    if among is None and not listed:
        scope.eligible = size - scope.hidden_size
        for arm in scope.hidden[:scope.hidden_size]:
            kernel.set_excluded(arm, True)
        return 0
    if among is None:
        for arm in range(size):
            scope.memory[arm] = arm
    scope.eligible = subtract(scope.memory, size, scope.hidden, scope.hidden_size)
    scope.hidden_size = 0
    kernel.query.among = scope.memory
    kernel.query.among_size = scope.eligible
    return 0


cdef void drop_from_scope(Scope* scope, Kernel kernel, Arm arm) noexcept nogil:
    cdef Arm i = 0
    scope.eligible -= 1
    if kernel.query.among == NULL:
        kernel.set_excluded(arm, True)
        scope.hidden[scope.hidden_size] = arm
        scope.hidden_size += 1
        return
    while scope.memory[i] != arm:
        i += 1
    memmove(&scope.memory[i], &scope.memory[i + 1], (scope.eligible - i) * sizeof(Arm))
    kernel.query.among_size = scope.eligible


cdef void close_scope(Scope* scope, Kernel kernel) noexcept:
    cdef Arm arm
    for arm in scope.hidden[:scope.hidden_size]:
        kernel.set_excluded(arm, False)
    kernel.query.among = NULL
    kernel.query.chances = NULL
    PyMem_Free(scope.memory)
