"""A ticket is a stamp and its 128-bit keyed hash, in URL-safe base 64."""

from base64 import urlsafe_b64decode
from binascii import b2a_base64
from hashlib import blake2s
from hmac import compare_digest

import numpy as np

cimport cython
from libc.string cimport memcpy

STAMP = np.dtype(
    [("worker", "<u8"), ("number", "<i8"), ("time", "<i8"), ("segment", "<u8"), ("arm", "<u8"),
     ("revision", "<u4")]
)
NUMBER_BITS = 43

cdef Py_ssize_t TICKET_LENGTH = 80
cdef bytes URL_SAFE = bytes.maketrans(b"+/", b"-_")


cdef str sign(object hasher, bytes stamp):
    hasher = hasher.copy()
    hasher.update(stamp)
    cdef bytes text = b2a_base64(stamp + hasher.digest()).translate(URL_SAFE)
    return text[:TICKET_LENGTH].decode("ascii")


@cython.final
cdef class Signer:
    """The first secret signs, and all verify. Each name gives other tickets."""

    def __cinit__(self, list secrets not None, bytes name not None):
        keys = [
            blake2s(name, key=blake2s(secret).digest(), person=b"ticket-1").digest()
            for secret in secrets or [b""]
        ]
        self.hashers = tuple([blake2s(key=key, digest_size=16) for key in keys])

    cdef str issue(self, bytes stamp):
        return sign(self.hashers[0], stamp)

    cdef bint verify(self, object ticket, Stamp* stamp) except -1:
        if not isinstance(ticket, str):
            return False
        ticket = str.__str__(ticket)
        if len(ticket) != TICKET_LENGTH or not ticket.isascii():
            return False
        try:
            decoded = urlsafe_b64decode(ticket)
        except ValueError:
            return False
        cdef bytes claimed = decoded[:sizeof(Stamp)]
        for hasher in self.hashers:
            if compare_digest(sign(hasher, claimed), ticket):
                memcpy(stamp, <const char*>claimed, sizeof(Stamp))
                return stamp.number < 1 << NUMBER_BITS  # anyone can sign, if there is no secret
        return False
