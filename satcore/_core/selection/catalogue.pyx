"""The arms' labels, in order, and the way from a label to its position.

A hash table with linear probing. Unlike a dict, it lets a batch overlap its cache misses, which are
most of the cost of `among` on a large catalogue.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t

from satcore._core.structures cimport NO_ARM, prefetch
from satcore._core.values cimport arm_key


cdef extern from "Python.h":
    # Neither can fail on an exact int or str.
    Py_hash_t hash_of "PyObject_Hash"(object key)
    bint compare "PyObject_RichCompareBool"(PyObject* a, object b, int operator)
    int Py_EQ


cdef enum:
    BATCH = 32


cdef inline uint32_t digest_of(object key) noexcept:
    cdef uint64_t mixed = <uint64_t>hash_of(key) * 0x9E3779B97F4A7C15ULL  # an int is its own hash
    return <uint32_t>((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9ULL >> 32)


cdef inline Bucket* probe(Catalogue catalogue, object key, uint32_t digest) noexcept:
    """The key's bucket, or the empty one where it belongs."""
    cdef size_t i = digest
    cdef Bucket* bucket
    while True:
        bucket = &catalogue.buckets[i & catalogue.mask]
        if bucket.key == NULL or (bucket.digest == digest and compare(bucket.key, key, Py_EQ)):
            return bucket
        i += 1


cdef inline void settle(Bucket* buckets, size_t mask, Bucket bucket) noexcept nogil:
    cdef size_t i = bucket.digest
    while buckets[i & mask].key != NULL:
        i += 1
    buckets[i & mask] = bucket


@cython.final
cdef class Catalogue:
    """Keys are what arm_key gives, so no method runs the caller's code."""

    def __cinit__(self, list labels not None):
        self.labels, self.keys = [], []
        self.reserve(len(labels))
        for label in labels:
            self.add(arm_key(label), label)
            PyErr_CheckSignals()

    def __dealloc__(self):
        PyMem_Free(self.buckets)

    cdef int reserve(self, Py_ssize_t size) except -1:
        cdef size_t i, capacity = 8
        if self.buckets != NULL and 3 * <size_t>size <= 2 * self.mask:
            return 0
        while 3 * <size_t>size > 2 * (capacity - 1):
            capacity *= 2
        cdef Bucket* buckets = <Bucket*>PyMem_Calloc(capacity, sizeof(Bucket))
        if buckets == NULL:
            raise MemoryError(f"no memory for {size} arms")
        for i in range(self.mask + 1 if self.buckets != NULL else 0):
            if self.buckets[i].key != NULL:
                settle(buckets, capacity - 1, self.buckets[i])
        PyMem_Free(self.buckets)
        self.buckets, self.mask = buckets, capacity - 1
        return 0

    cdef Arm look_up(self, object key) noexcept:
        cdef Bucket* bucket = probe(self, key, digest_of(key))
        return NO_ARM if bucket.key == NULL else bucket.position

    cdef void look_up_all(self, list keys, Arm* positions) noexcept:
        cdef uint32_t digests[BATCH]
        cdef Py_ssize_t i, size, start = 0
        cdef size_t j
        cdef Bucket* bucket
        while start < len(keys):
            size = min(<Py_ssize_t>BATCH, len(keys) - start)
            for i in range(size):
                digests[i] = digest_of(keys[start + i])
                prefetch(&self.buckets[digests[i] & self.mask])
            for i in range(size):
                j = digests[i] & self.mask
                while self.buckets[j].key != NULL and self.buckets[j].digest != digests[i]:
                    j = (j + 1) & self.mask
                prefetch(self.buckets[j].key)
                prefetch(<void*>(<size_t>self.buckets[j].key + 56))  # a str's characters
            for i in range(size):
                bucket = probe(self, keys[start + i], digests[i])
                positions[start + i] = NO_ARM if bucket.key == NULL else bucket.position
            start += size

    cdef Arm find(self, object key) except -1:
        cdef Arm position = self.look_up(key)
        if position == NO_ARM:
            if self.keys and type(key) is not type(self.keys[0]):
                kind = type(self.keys[0]).__name__
                raise KeyError(f"unknown arm {key!r}: the arms are of type {kind}")
            raise KeyError(f"unknown arm {key!r}")
        return position

    cdef int add(self, object key, object label) except -1:
        cdef uint32_t digest = digest_of(key)
        if self.keys and type(key) is not type(self.keys[0]):
            raise TypeError(
                f"arms must be all int or all str, but {key!r} follows {self.labels[0]!r}"
            )
        self.reserve(len(self.keys) + 1)
        cdef Bucket* bucket = probe(self, key, digest)
        if bucket.key != NULL:
            raise ValueError(f"the arm {key!r} is repeated")
        self.keys.append(key)
        try:
            self.labels.append(label)
        except MemoryError:
            self.keys.pop()
            raise
        bucket[0] = Bucket(<PyObject*>key, digest, <Arm>len(self.keys) - 1)
        return 0

    cdef object remove(self, object key):
        """Returns the label: dropping it may run a finaliser, so the caller does that last."""
        cdef Arm position = self.find(key)
        cdef size_t i = probe(self, key, digest_of(key)) - self.buckets
        cdef Bucket moved
        self.buckets[i].key = NULL
        while self.buckets[(i + 1) & self.mask].key != NULL:  # the gap must not hide these
            i = (i + 1) & self.mask
            moved = self.buckets[i]
            self.buckets[i].key = NULL
            settle(self.buckets, self.mask, moved)
        for i in range(self.mask + 1):
            self.buckets[i].position -= self.buckets[i].position > position
        del self.keys[position]
        return self.labels.pop(position)
