"""Keeps the catalogue in step with the lists of arms that the workers were constructed with.

A list that the store has never seen comes from a new release, so its differences from the last one
are made, once. A list that it has seen comes from an old worker or a rollback, and removes nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2s

import numpy as np
from numpy.typing import NDArray

from satcore._state import MismatchError
from satcore._text import first_few
from satcore.serving._ledger.catalogue import CatalogueVersion, Lists
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import Edit, SetArms, change_catalogue
from satcore.serving._stores.protocol import NEVER

_MOST_SEEN = 1000  # lists
_HEARTBEAT = 60_000_000  # how often the last list's workers say that they are there
# A list that was seen before is taken for a rollback once the last list's workers have been silent
# for this long, and for this many syncs, so that a clock that jumps proves nothing.
SILENCE, SILENT_SYNCS = 300_000_000, 30

FeaturesOf = Callable[[Sequence[int | str]], Mapping[int | str, object]]


class ArmList:
    """One worker's list. `features_of` gives some of its arms' features, if the policy has any."""

    def __init__(self, first: CatalogueVersion, features_of: FeaturesOf) -> None:
        self._first, self._keys, self._features_of = first, first.sorted_keys, features_of
        self._digest = blake2s(self._keys.tobytes(), digest_size=8).hexdigest()
        self.is_recorded = False  # whether a sync has found or put it among those seen
        self._heard = NEVER  # the last list's heartbeat, as this worker last saw it...
        self._silent_since, self._silent_syncs = 0, 0  # ...and how long it has stood still

    def unknown_arms(self, catalogue: CatalogueVersion) -> list[int | str]:
        """List the arms that only other lists have brought, which this release may not know."""
        return _arms_of(catalogue, np.setdiff1d(catalogue.lists.brought, self._keys))

    def follow(self, draft: Draft, edits: Sequence[Edit]) -> None:
        """Make this list's changes, if it has any, before the worker's own edits."""
        lists = draft.catalogue.lists
        if not lists.seen:  # a new or a migrated deployment
            self._record(draft)
        elif lists.seen[-1] == self._digest:
            if abs(draft.now - draft.head.list_served_at) >= _HEARTBEAT:
                draft.head.list_served_at = draft.now
        elif not self.is_recorded and self._digest not in lists.seen:
            if not any(isinstance(edit, SetArms) for edit in edits):
                self._require_something_in_common(draft.catalogue)
            self._take_over(draft, removed=np.union1d(lists.last, lists.brought))
        elif self._is_rollback(draft):
            self._take_over(draft, removed=self._keys[:0])
        elif not self.is_recorded and (missing := self._missing(draft.catalogue)):
            draft.warnings.append(
                f"a later list of arms has removed {first_few(missing)}, which this worker's list "
                "still has: they return after five minutes without a worker of that list, or at "
                "once with add_arms"
            )

    def _require_something_in_common(self, catalogue: CatalogueVersion) -> None:
        if not np.isin(self._keys, np.append(catalogue.lists.last, catalogue.sorted_keys)).any():
            raise MismatchError(
                f"its arms are {first_few(catalogue.arms)}, and the policy has none of them: give "
                "another application a name of its own, or to replace every arm, call set_arms "
                "before serving"
            )

    def _missing(self, catalogue: CatalogueVersion) -> list[int | str]:
        """List the arms that this list has, and that both the last list and the catalogue lack."""
        known = np.append(catalogue.lists.last, catalogue.sorted_keys)
        return _arms_of(self._first, np.setdiff1d(self._keys, known))

    def _is_rollback(self, draft: Draft) -> bool:
        if self._heard != draft.head.list_served_at:
            self._heard, self._silent_since = draft.head.list_served_at, draft.now
            self._silent_syncs = 0
        self._silent_syncs += 1
        return self._silent_syncs > SILENT_SYNCS and draft.now - self._silent_since >= SILENCE

    def _take_over(self, draft: Draft, removed: NDArray[np.uint64]) -> None:
        """Add the missing arms, and remove those of these keys that this list lacks."""
        before, added = draft.catalogue, self._missing(draft.catalogue)
        gone = set(_arms_of(before, np.setdiff1d(removed, self._keys)))
        arms = [arm for arm in before.arms if arm not in gone] + added
        # An added arm has no start, since the worker may have shown it while the store was away.
        change_catalogue(draft, arms, self._features_of(added), since=NEVER)
        after = draft.catalogue
        brought = np.union1d(
            before.lists.brought, np.setdiff1d(after.sorted_keys, before.sorted_keys)
        )
        draft.catalogue = after.with_lists(
            before.lists._replace(brought=np.intersect1d(brought, after.sorted_keys))
        )
        self._record(draft)

    def _record(self, draft: Draft) -> None:
        lists = draft.catalogue.lists
        seen = [digest for digest in lists.seen[1 - _MOST_SEEN :] if digest != self._digest]
        recorded = Lists((*seen, self._digest), self._keys, lists.brought)
        draft.catalogue = draft.catalogue.with_lists(recorded)
        draft.head.list_served_at = draft.now


def _arms_of(catalogue: CatalogueVersion, keys: NDArray[np.uint64]) -> list[int | str]:
    """List the catalogue's arms that have those keys, in its order."""
    places = np.flatnonzero(np.isin(catalogue.records["key"], keys))
    return [catalogue.arms[place] for place in places.tolist()]
