"""Keeps the catalogue in step with the lists of arms that the workers were constructed with.

A new list comes from a new release, so its differences from the last one are made, once. A list
that the store has seen, or that was made before the last one, comes from an old worker or a
rollback, and removes nothing. The arms' costs, if they have any, are a part of the list.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2s

import numpy as np
from numpy.typing import NDArray

from satcore._state import MismatchError
from satcore._text import first_few
from satcore.serving._ledger.catalogue import COSTS, CatalogueVersion, Lists
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import Edit, SetArms, change_catalogue
from satcore.serving._ledger.head import Head
from satcore.serving._stores.protocol import NEVER

_MOST_SEEN = 1000  # lists
_HEARTBEAT = 60_000_000  # how often the last list's workers say that they are there
# A list that was seen before is taken for a rollback once the last list's workers have been silent
# for this long, and for this many syncs of others, so that a jump of a clock proves nothing.
SILENCE, SILENT_SYNCS = 300_000_000, 30

FeaturesOf = Callable[[Sequence[int | str]], Mapping[int | str, object]]


class ArmList:
    """One worker's list. `features_of` gives some of its arms' features, if the policy has any."""

    def __init__(self, first: CatalogueVersion, features_of: FeaturesOf) -> None:
        self._first, self._keys, self._features_of = first, first.sorted_keys, features_of
        costs = first.costs()[0] if COSTS in first.attributes else np.zeros(0)
        self._costs = dict(zip(first.arms, costs.tolist(), strict=False))
        listed = self._keys.tobytes() + (costs[first.by_key].tobytes() if self._costs else b"")
        self._digest = blake2s(listed, digest_size=8).hexdigest()
        self._made_at = time.time()  # which orders releases, whatever clock the deployment runs on
        self.is_recorded = False  # whether a sync has found or put it among those seen

    def unknown_arms(self, catalogue: CatalogueVersion) -> list[int | str]:
        """List the arms that only other lists have brought, which this release may not know."""
        return _arms_of(catalogue, np.setdiff1d(catalogue.lists.brought, self._keys))

    def is_known(self, catalogue: CatalogueVersion) -> bool:
        """Tell whether the store has seen this list, so that it has no changes to make."""
        seen = catalogue.lists.seen
        return bool(seen) and (self.is_recorded or self._digest in seen)

    def owes_heartbeat(self, catalogue: CatalogueVersion, head: Head, now: int) -> bool:
        """Tell whether this is the last list, and its workers should say that they are there."""
        return catalogue.lists.seen[-1] == self._digest and now - head.list_served_at >= _HEARTBEAT

    def follow(self, draft: Draft, edits: Sequence[Edit]) -> None:
        """Make this list's changes, if it has any, before the worker's own edits."""
        lists, head = draft.catalogue.lists, draft.head
        if not lists.seen:  # a new or a migrated deployment
            self._record(draft)
        elif lists.seen[-1] == self._digest:
            if head.unanswered_syncs or abs(draft.now - head.list_served_at) >= _HEARTBEAT:
                head.list_served_at, head.unanswered_syncs = draft.now, 0
        elif self.is_recorded or self._digest in lists.seen:
            self._follow_as_old(draft)
        else:
            if not any(isinstance(edit, SetArms) for edit in edits):
                self._require_something_in_common(draft.catalogue)
            if self._made_at < lists.made_at <= time.time():  # it was idle until a release later
                seen = (self._digest, *lists.seen[1 - _MOST_SEEN :])
                draft.catalogue = draft.catalogue.with_lists(lists._replace(seen=seen))
                self._follow_as_old(draft)
            else:
                self._take_over(draft, removed=np.union1d(lists.last, lists.brought))

    def _follow_as_old(self, draft: Draft) -> None:
        """Wait while the last list's workers are there, and take over once they have gone."""
        head = draft.head
        head.unanswered_syncs += 1
        if head.unanswered_syncs > SILENT_SYNCS and draft.now - head.list_served_at >= SILENCE:
            self._take_over(draft, removed=self._keys[:0])
            if unknown := self.unknown_arms(draft.catalogue):
                draft.warnings.append(
                    f"after a return to an earlier list of arms, {first_few(unknown)} are not "
                    "shown, but keep their statistics until remove_arms or a new list removes them"
                )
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
        recorded = Lists((*seen, self._digest), self._keys, lists.brought, self._made_at)
        listed = draft.catalogue.with_costs(self._costs, draft.now, listed=True)
        draft.catalogue = listed.with_lists(recorded)
        draft.head.list_served_at, draft.head.unanswered_syncs = draft.now, 0


def _arms_of(catalogue: CatalogueVersion, keys: NDArray[np.uint64]) -> list[int | str]:
    """List the catalogue's arms that have those keys, in its order."""
    places = np.flatnonzero(np.isin(catalogue.records["key"], keys))
    return [catalogue.arms[place] for place in places.tolist()]
