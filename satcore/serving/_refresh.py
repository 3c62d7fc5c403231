"""After a sync, brings what requests draw from up to date with the replica."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from satcore._core.serving.core import CatalogueCore
from satcore._core.serving.tickets import key_of
from satcore._core.serving.worker import WorkerCore
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import runs
from satcore.serving._settings import Settings
from satcore.serving._syncer import Syncer

CoreT = TypeVar("CoreT", bound=WorkerCore[Any])


class Refresher(ABC, Generic[CoreT]):
    def __init__(self, core: CoreT, settings: Settings) -> None:
        self._core, self._settings = core, settings
        self._source: tuple[Replica, CatalogueVersion] | None = None

    def refresh(self, syncer: Syncer, replica: Replica, edits: Sequence[Edit]) -> None:
        """Update the segments that have changed; or all, after a new replica or catalogue."""
        source, self._source = self._source, None  # so an interrupted call is redone in full
        keys, names = replica.touched, replica.retired
        replica.touched, replica.retired = set(), set()
        if source != (replica, replica.catalogue):
            self._start_anew(replica)
            keys, names = set(replica.segments), set(self._core.names())
        for name in names:
            stats = replica.segments.get(key_of(name))
            if stats is None or stats.name is None:
                self._drop(syncer, name)
        self._update(syncer, replica, keys, edits)
        self._source = replica, replica.catalogue

    @abstractmethod
    def _start_anew(self, replica: Replica) -> None:
        """Drop what was made from an earlier replica or catalogue."""

    def _drop(self, syncer: Syncer, name: str) -> None:
        """Stop serving a segment that the store does not have."""
        self._core.put_segment(name, None)

    @abstractmethod
    def _update(
        self, syncer: Syncer, replica: Replica, keys: set[int], edits: Sequence[Edit]
    ) -> None:
        """Serve these segments anew, after a sync that has made these edits."""


def count_queued(core: CatalogueCore[Any], replica: Replica, keys: set[int]) -> None:
    """Count the decisions that were made during the sync against the caps that it has reset."""
    queued = core.queue.copy()[0]
    queued = queued[queued["segment"].argsort()]
    for start, end in runs(queued["segment"]):
        key = int(queued["segment"][start])
        stats = replica.segments.get(key) if key in keys else None
        if stats and stats.name is not None and (segment := core.segment(stats.name)):
            core.count_open(segment, np.array(queued["arm"][start:end]))
