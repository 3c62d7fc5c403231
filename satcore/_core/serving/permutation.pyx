"""A sparse permutation, as in a lazy Fisher-Yates shuffle.

A segment moves its tried arms to the front. It can then number them, and draw one of the others
uniformly, without keeping anything for those others.
"""

from libc.string cimport memset

from satcore._core.workspace cimport release, resize


cdef inline void store(Permutation* order, uint32_t key, uint32_t value) noexcept nogil:
    if order.dense:
        order.cells[key] = value
        return
    cdef uint32_t* bucket = bucket_of(order, key)
    order.used += bucket[0] == 0
    bucket[0], bucket[1] = key + 1, value


cdef int reserve_swaps(Permutation* order, Py_ssize_t swaps) except -1 nogil:
    """Make room for that many more moves. A failure changes nothing."""
    cdef Py_ssize_t i, buckets = 16, needed = order.used + 4 * swaps
    if order.dense or 4 * needed <= 3 * <Py_ssize_t>order.buckets:
        return 0
    while 3 * buckets < 4 * needed:
        buckets *= 2
    cdef Permutation grown = Permutation(order.size, buckets >= order.size, 0, 0, NULL)
    if grown.dense:
        grown.cells = <uint32_t*>resize(NULL, 2 * <Py_ssize_t>order.size, sizeof(uint32_t))
        for i in range(2 * <Py_ssize_t>order.size):
            grown.cells[i] = <uint32_t>(i >> 1)
    else:
        grown.buckets = <uint32_t>buckets
        grown.cells = <uint32_t*>resize(NULL, 2 * buckets, sizeof(uint32_t))
        memset(grown.cells, 0, 2 * buckets * sizeof(uint32_t))
    for i in range(order.buckets):
        if order.cells[2 * i]:
            store(&grown, order.cells[2 * i] - 1, order.cells[2 * i + 1])
    release(order.cells)
    order[0] = grown
    return 0


cdef void move_arm(Permutation* order, Arm arm, Arm index) noexcept nogil:
    cdef uint32_t old_index = index_of(order, arm), other = arm_at(order, index)
    store(order, 2 * old_index, other)
    store(order, 2 * other + 1, old_index)
    store(order, 2 * <uint32_t>index, arm)
    store(order, 2 * <uint32_t>arm + 1, index)
