"""A ticket is a decision's id and its 128-bit keyed hash, in URL-safe base 64.

If other workers cannot know the secret, the hash's last 32 bits give way to a *mark*: a checksum
that needs no secret. It lets them tell such a ticket from a forged or a foreign one.
"""

from binascii import a2b_base64, b2a_base64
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


# Where a signer's secrets come from.
cdef enum:
    FROM_CALLER
    FROM_STORE
    FROM_WORKER  # it has made one up, until it reaches the store
    FROM_MEMORY  # they are those of a store that no other process can reach

GIVEN, STORED, PROVISIONAL, PRIVATE = FROM_CALLER, FROM_STORE, FROM_WORKER, FROM_MEMORY

cdef Py_ssize_t TICKET_LENGTH = 80
cdef bytes URL_SAFE = bytes.maketrans(b"+/", b"-_"), STANDARD = bytes.maketrans(b"-_", b"+/")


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


cdef bint parse_ticket(object text, Ticket* ticket) except -1:
    """Decode a ticket's text, and tell whether it has a ticket's form."""
    if not isinstance(text, str):
        return False
    cdef str plain = str.__str__(text)
    if len(plain) != TICKET_LENGTH or not plain.isascii() or "+" in plain or "/" in plain:
        return False
    try:
        decoded = <bytes>a2b_base64(plain.encode("ascii").translate(STANDARD))
    except ValueError:
        return False
    if len(decoded) != sizeof(Ticket):
        return False
    memcpy(ticket, <const char*>decoded, sizeof(Ticket))
    return ticket.id.number < 1 << NUMBER_BITS


cdef object hasher_for(bytes secret, bytes name):
    key = blake2s(name, key=blake2s(secret).digest(), person=b"ticket-1").digest()
    return blake2s(key=key, digest_size=sizeof(Signature))


cdef bytes sign(object hasher, const DecisionId* id):
    hasher = hasher.copy()
    hasher.update((<const char*>id)[:sizeof(DecisionId)])
    return hasher.digest()


@cython.final
cdef class Signer:
    """Issues and examines the tickets of the deployment of that name. Call `use` first."""

    def __cinit__(self, bytes name not None):
        self.name, self.hashers, self.unsigned_hasher = name, (), hasher_for(b"", name)
        self.name_key = int.from_bytes(blake2s(name, digest_size=8).digest(), "little")
        self.user_hasher = blake2s(key=blake2s(name).digest(), digest_size=8, person=b"user-1")

    def use(self, list secrets not None, int source, int64_t unsigned_until):
        """Sign with the first of these secrets, and accept all.

        A ticket that is dated up to `unsigned_until` may also have the empty secret.
        """
        cdef tuple hashers = tuple([hasher_for(secret, self.name) for secret in secrets])
        with cython.critical_section(self):
            self.hashers, hashers = hashers, self.hashers
            self.source, self.unsigned_until = source, unsigned_until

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

    cdef uint32_t mark_of(self, const Ticket* ticket, int source) noexcept:
        """Give the checksum of the deployment's name, the source and the rest of a ticket."""
        cdef uint64_t words[7]
        cdef uint64_t state = self.name_key + source
        memcpy(words, ticket, sizeof(words))
        for i in range(7):
            state = (state ^ words[i]) * 0x9E3779B97F4A7C15ULL
            state ^= state >> 32
        return <uint32_t>state

    cdef str issue(self, const DecisionId* id):
        cdef Ticket ticket
        cdef int source
        with cython.critical_section(self):
            hashers, source = self.hashers, self.source
        if not hashers:
            raise ValueError("this signer has no secret")
        cdef bytes digest = sign(hashers[0], id)
        ticket.id = id[0]
        memcpy(&ticket.signature, <const char*>digest, sizeof(Signature))
        if source == FROM_WORKER or source == FROM_MEMORY:
            ticket.signature.words[3] = self.mark_of(&ticket, source)
        cdef bytes text = b2a_base64((<char*>&ticket)[:sizeof(Ticket)]).translate(URL_SAFE)
        return text[:TICKET_LENGTH].decode("ascii")

    cdef Finding examine(self, const Ticket* ticket) except *:
        cdef int source
        cdef bint may_be_unsigned
        with cython.critical_section(self):
            hashers, source = self.hashers, self.source
            may_be_unsigned = ticket.id.time <= self.unsigned_until and source == FROM_STORE
        cdef int marked_source = FROM_MEMORY if source == FROM_MEMORY else FROM_WORKER
        cdef bint is_marked = ticket.signature.words[3] == self.mark_of(ticket, marked_source)
        cdef Py_ssize_t size = sizeof(Signature) - is_marked * sizeof(uint32_t)
        cdef bytes claimed = (<const char*>&ticket.signature)[:size]
        for hasher in hashers + (self.unsigned_hasher,) if may_be_unsigned else hashers:
            if compare_digest(sign(hasher, &ticket.id)[:size], claimed):
                return GENUINE
        if source == FROM_WORKER or (source == FROM_STORE and is_marked):
            return UNDECIDED
        return STRAY if source == FROM_MEMORY and is_marked else FORGED
