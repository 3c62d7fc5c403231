"""A ticket is a decision's id and its 128-bit keyed hash, in URL-safe base 64."""

from base64 import urlsafe_b64decode
from binascii import b2a_base64
from hashlib import blake2s
from hmac import compare_digest
from reprlib import repr as brief

import numpy as np

cimport cython
from libc.string cimport memcpy

from satcore._core.values cimport arm_key

DECISION_ID = np.dtype(
    [("worker", "<u8"), ("number", "<i8"), ("time", "<i8"), ("segment", "<u8"), ("arm", "<u8"),
     ("revision", "<u4")]
)
NUMBER_BITS = 43

cdef Py_ssize_t TICKET_LENGTH = 80
cdef bytes URL_SAFE = bytes.maketrans(b"+/", b"-_")


def key_of(name):
    """The 64 bits that stand for an arm or a segment, in tickets and in the store."""
    text = b"s" + name.encode("utf-8", "surrogatepass") if isinstance(name, str) else b"i%x" % name
    return int.from_bytes(blake2s(text, digest_size=8).digest(), "little")


cdef object identifier(object value, str name):
    """The exact str or int that names a user or an event."""
    try:
        return arm_key(value)
    except TypeError:
        raise TypeError(f"{name} must be a str or an int, not {brief(value)}") from None


cdef str sign(object hasher, bytes id):
    hasher = hasher.copy()
    hasher.update(id)
    cdef bytes text = b2a_base64(id + hasher.digest()).translate(URL_SAFE)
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
        self.user_hasher = blake2s(key=blake2s(name).digest(), digest_size=8, person=b"user-1")

    cdef uint64_t user_key(self, str segment, object user) except? 0:
        """Hash a user, with the deployment's name and the segment. The int 7 is the user "7".

        The secret is left out, so that rotating it moves no user to another arm.
        """
        hasher = self.user_hasher.copy()
        text = f"{len(segment)}:{segment}{identifier(user, 'a user')}"
        hasher.update(text.encode("utf-8", "surrogatepass"))
        cdef bytes digest = hasher.digest()
        cdef uint64_t key
        memcpy(&key, <const char*>digest, sizeof(key))
        return key

    cdef str issue(self, bytes id):
        return sign(self.hashers[0], id)

    cdef bint verify(self, object ticket, DecisionId* id) except -1:
        if not isinstance(ticket, str):
            return False
        ticket = str.__str__(ticket)
        if len(ticket) != TICKET_LENGTH or not ticket.isascii():
            return False
        try:
            decoded = urlsafe_b64decode(ticket)
        except ValueError:
            return False
        cdef bytes claimed = decoded[:sizeof(DecisionId)]
        for hasher in self.hashers:
            if compare_digest(sign(hasher, claimed), ticket):
                memcpy(id, <const char*>claimed, sizeof(DecisionId))
                return id.number < 1 << NUMBER_BITS  # anyone can sign, if there is no secret
        return False
