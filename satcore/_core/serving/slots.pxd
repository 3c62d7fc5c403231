from libc.stdint cimport uint32_t

# A queued position holds the slot in its low bits. For a rotated slate, the bits above hold the
# slate's length.
cdef enum:
    SLOT_BITS = 16
    LAST_SLOT = 65535  # it stands for all the later ones too


# Where one slate's picks are shown. To learn the slots' weights, some slates are rotated: their
# first pick goes to a random slot, so that every slot sees the same arms.
ctypedef struct Slots:
    double luck  # in [0, 1) for a rotated slate, and otherwise below 0
    Py_ssize_t length  # 0 until the first pick


cdef inline uint32_t position_of(Slots* slots, Py_ssize_t pick, Py_ssize_t to_come) noexcept nogil:
    """The position to queue for a slate's pick of that number, with which so many are to come."""
    if not slots.length:
        slots.length = to_come
    if slots.luck < 0 or slots.length > LAST_SLOT:
        return <uint32_t>min(pick, <Py_ssize_t>LAST_SLOT)
    cdef Py_ssize_t slot = (pick + <Py_ssize_t>(slots.luck * slots.length)) % slots.length
    return <uint32_t>(slot | slots.length << SLOT_BITS)
