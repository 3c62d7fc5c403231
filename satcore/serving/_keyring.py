"""The secrets with which a worker signs and checks its tickets.

Unless the caller gives one, a deployment has a random secret in its store. A worker that starts
while the store is away signs with a provisional one, and later leaves that in the store as a
*spare*, so that every worker accepts those tickets too.
"""

import secrets
from collections.abc import Sequence
from typing import Any

from satcore._core.serving.tickets import GIVEN, PRIVATE, PROVISIONAL, STORED
from satcore._core.serving.worker import WorkerCore
from satcore._text import utf8
from satcore.serving._ledger.head import Head
from satcore.serving._stores.protocol import NEVER, Store


class Keyring:
    """Only the syncing thread uses it. A stored secret is a text of hexadecimal digits."""

    def __init__(self, core: WorkerCore[Any], given: list[bytes], store: Store) -> None:
        self._core, self._given, self._store = core, given, store
        self._is_stored = not given and store.salt is None
        self._own = secrets.token_hex(32)  # the one that signs
        self._unshared: list[str] = []  # earlier ones that signed tickets, and are no spares yet
        self._in_use: tuple[list[bytes], int, int] | None = None
        self._use_own()

    def _use_own(self) -> None:
        if (salt := self._store.salt) is not None:  # so no other process's ticket is accepted
            self._use([salt + each for each in self._given or [b""]], PRIVATE)
        elif self._given:
            self._use(self._given, GIVEN)
        else:
            self._use([self._own.encode()], PROVISIONAL)

    def _use(self, secrets: list[bytes], source: int, unsigned_until: int = NEVER) -> bool:
        """Hand the secrets to the signer, and tell whether they have changed."""
        if has_changed := self._in_use != (secrets, source, unsigned_until):
            self._core.signer.use(secrets, source, unsigned_until)
            self._in_use = secrets, source, unsigned_until
        return has_changed

    def for_the_store(self) -> list[str]:
        """List the secrets that the store must have, since tickets are signed with them."""
        if not self._is_stored:
            return []
        return [self._own, *self._unshared] if self._core.queue.numbered else self._unshared

    @property
    def proposal(self) -> str | None:
        """The secret for a deployment that has none yet, or None if this worker needs none."""
        return self._own if self._is_stored else None

    def follow(self, head: Head, too_old: int) -> bool:
        """Take up the store's secrets after a sync, and examine the tickets that awaited them.

        It returns whether that has left something for the store, which a sync should carry at once.
        """
        if not self._is_stored or head.secret is None:
            self._use_own()
            return False
        earlier, self._own = self._own, head.secret
        known = list(dict.fromkeys([head.secret, *head.spare_secrets, earlier, *self._unshared]))
        has_changed = self._use([each.encode() for each in known], STORED, head.unsigned_until)
        # The count is read only now, since a request may have been signed until a moment ago.
        signed = [earlier, *self._unshared] if self._core.queue.numbered else self._unshared
        self._unshared = [s for s in signed if s != head.secret and s not in head.spare_secrets]
        return bool(self._core.examine_held(has_changed, too_old) or self._unshared)


def read_secrets(secret: object) -> list[bytes]:
    """Check the `secret` option, and give its secrets as bytes. No message repeats one."""
    if secret is None:
        return []
    if isinstance(secret, str | bytes | bytearray) or not isinstance(secret, Sequence):
        secret = [secret]
    found = []
    for each in secret:
        if not isinstance(each, str | bytes | bytearray):
            raise TypeError(f"a secret must be a str or bytes, not {type(each).__name__}")
        found.append(utf8(each) if isinstance(each, str) else bytes(each))
    if not found or not all(found):
        raise ValueError("a secret is empty; for the deployment's own, leave secret out")
    return found
