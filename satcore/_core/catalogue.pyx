"""The arms' labels, in order, and the way from a label to its position."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject

from satcore._core.structures cimport NO_ARM
from satcore._core.values cimport arm_key


cdef class Catalogue:
    """Keys are what arm_key gives, so no method runs the caller's code."""

    def __cinit__(self, list labels not None):
        self.labels = []
        self.slots = {}
        self.free_slots = []
        for label in labels:
            self.add(arm_key(label), label)
            PyErr_CheckSignals()

    def __dealloc__(self):
        PyMem_Free(self.positions)

    cdef Arm look_up(self, object key) noexcept:
        cdef PyObject* slot = PyDict_GetItemWithError(self.slots, key)
        return NO_ARM if slot == NULL else self.positions[<Py_ssize_t><object>slot]

    cdef Arm find(self, object key) except -1:
        cdef Arm position = self.look_up(key)
        if position == NO_ARM:
            raise KeyError(f"unknown arm {key!r}")
        return position

    cdef int add(self, object key, object label) except -1:
        cdef Py_ssize_t slot
        cdef void* grown
        if not self.labels:
            self.named = type(key) is str
        elif self.named != (type(key) is str):
            raise TypeError(
                f"arms must be all int or all str, but {key!r} follows {self.labels[0]!r}"
            )
        if key in self.slots:
            raise ValueError(f"the arm {key!r} is repeated")
        if self.slots_used == self.slots_allocated:
            grown = PyMem_Realloc(self.positions, (2 * self.slots_used + 8) * sizeof(Arm))
            if grown == NULL:
                raise MemoryError("no memory for another arm")
            self.positions = <Arm*>grown
            self.slots_allocated = 2 * self.slots_used + 8
        if self.free_slots:
            slot = self.free_slots.pop()
        else:
            slot = self.slots_used
            self.slots_used += 1
        self.positions[slot] = <Arm>len(self.labels)
        self.labels.append(label)
        try:
            self.slots[key] = slot
        except MemoryError:
            self.labels.pop()
            raise
        return 0

    cdef object remove(self, object key):
        """Returns the label: dropping it may run a finaliser, so the caller does that last."""
        cdef Arm position = self.find(key)
        cdef Arm* positions = self.positions
        cdef Py_ssize_t slot
        self.free_slots.append(self.slots[key])
        del self.slots[key]
        for slot in range(self.slots_used):
            positions[slot] -= positions[slot] > position
        return self.labels.pop(position)
