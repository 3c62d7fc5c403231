"""A Recommender's arms and stored thresholds, as its queued calls would leave them."""

from satcore._core.serving.tickets import key_of
from satcore.serving._ledger import edits
from satcore.serving._syncer import Syncer


class Pending:
    """It takes in each queued call once, so that many calls between two syncs cost little.

    The caller holds the syncer's edit lock for as long as it uses what a method gives.
    """

    def __init__(self, syncer: Syncer) -> None:
        self._syncer = syncer
        self._source: tuple[object, ...] = ()
        self._arms: dict[int | str, None] = {}
        self._thresholds: dict[int, object] = {}
        self._taken = 0  # of the queued calls

    def arms(self) -> dict[int | str, None]:
        """Give the catalogue's arms, as keys."""
        self._update()
        return self._arms

    def controls(self) -> set[int | str | None]:
        self._update()
        return self._syncer.ledger.settings.controls(self._thresholds.values())

    def _update(self) -> None:
        ledger, queued = self._syncer.ledger, self._syncer.edits
        with ledger.lock:
            replica = ledger.replica
            source = replica, replica.position, self._syncer.edits_made
            if source != self._source:
                self._source, self._taken = source, 0
                self._arms = dict.fromkeys(replica.catalogue.arms)
                segments = replica.segments.items()
                self._thresholds = {k: s.threshold for k, s in segments if s.threshold is not None}
        for *_, edit in queued[self._taken :]:
            if isinstance(edit, edits.CatalogueUpdate):
                edit.change(self._arms)
            elif isinstance(edit, edits.SetThreshold) and edit.threshold is not None:
                self._thresholds[key_of(edit.segment)] = edit.threshold
            elif isinstance(edit, edits.SetThreshold | edits.DeleteSegment):
                self._thresholds.pop(key_of(edit.segment), None)
            self._taken += 1
