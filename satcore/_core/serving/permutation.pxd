from libc.stdint cimport uint32_t

from satcore._core.structures cimport Arm


# An order of all the arms, whose memory follows the swaps made and not the catalogue's size.
# Zeroed memory with `size` set is the catalogue's own order.
ctypedef struct Permutation:
    Arm size
    bint dense        # `cells` is then an array by key, and not a hash table of (key + 1, value)
    uint32_t buckets  # a power of two, or 0
    uint32_t used
    uint32_t* cells


cdef int reserve_swaps(Permutation* order, Py_ssize_t swaps) except -1 nogil
# Give an arm that index, and its old index to the arm that was there. Needs reserve_swaps.
cdef void move_arm(Permutation* order, Arm arm, Arm index) noexcept nogil


cdef inline uint32_t* bucket_of(const Permutation* order, uint32_t key) noexcept nogil:
    cdef uint32_t i = <uint32_t>((key * 0x9E3779B97F4A7C15ULL) >> 32)
    cdef uint32_t* bucket
    while True:
        bucket = &order.cells[2 * <size_t>(i & (order.buckets - 1))]
        if bucket[0] == key + 1 or bucket[0] == 0:
            return bucket
        i += 1


cdef inline Arm value_of(const Permutation* order, uint32_t key) noexcept nogil:
    """An even key asks for the arm at index key / 2, and an odd one for that arm's index."""
    if order.dense:
        return <Arm>order.cells[key]
    if order.buckets == 0:
        return <Arm>(key >> 1)
    cdef uint32_t* bucket = bucket_of(order, key)
    return <Arm>(bucket[1] if bucket[0] else key >> 1)


cdef inline Arm arm_at(const Permutation* order, Arm index) noexcept nogil:
    return value_of(order, 2 * <uint32_t>index)


cdef inline Arm index_of(const Permutation* order, Arm arm) noexcept nogil:
    return value_of(order, 2 * <uint32_t>arm + 1)
