"""The calls that change a deployment for every worker. Each is made once, at the next sync.

An edit applies to the deployment as it is then, so edits on different workers all take effect.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model
from satcore._core.serving.tickets import key_of
from satcore.contextual._features import Features
from satcore.contextual._growth import converted
from satcore.contextual._spec import ContextualSpec
from satcore.serving._columns import Layout
from satcore.serving._ledger.catalogue import COSTS, ITEMS, CatalogueVersion
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.items import with_items
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.replica import Replica


class Edit(ABC):
    """A worker takes a turn for an edit, unless that is made already or `can_wait` for its next."""

    can_wait: ClassVar[bool] = False

    @abstractmethod
    def apply(self, draft: Draft) -> None: ...

    @property
    def size(self) -> int:
        """What it costs, in rows of figures."""
        return 50

    def is_made(self, replica: Replica) -> bool:
        """Tell whether it would surely change nothing, as when every worker makes the same call."""
        return False

    def segment_keys(self) -> list[int]:
        """The keys of the segments that it names."""
        return []


@dataclass(frozen=True)
class SegmentEdit(Edit):
    segment: str

    def segment_keys(self) -> list[int]:
        return [key_of(self.segment)]


@dataclass(frozen=True)
class CatalogueUpdate(Edit):
    """`features` has the new arms', as the caller gave them: the store's catalogue encodes them."""

    features: Mapping[int | str, object] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def change(self, arms: dict[int | str, None]) -> None:
        """Change a catalogue's arms, which are the keys, in place."""

    def apply(self, draft: Draft) -> None:
        arms, named = dict.fromkeys(draft.catalogue.arms), dict[int | str, None]()
        self.change(arms)
        change_catalogue(draft, list(arms), self.features, draft.now)
        # An arm that a call names is known to the application, whichever list has brought it.
        self.change(named)
        lists = draft.catalogue.lists
        if len(lists.brought) and len(named):
            brought = np.setdiff1d(lists.brought, np.fromiter(map(key_of, named), np.uint64))
            if len(brought) < len(lists.brought):
                draft.catalogue = draft.catalogue.with_lists(lists._replace(brought=brought))


def change_catalogue(
    draft: Draft, wanted: Sequence[int | str], features: Mapping[int | str, object], since: int
) -> None:
    """Give the catalogue those arms, and any control. The new ones start at the time `since`."""
    draft.catalogue, items = with_items(draft.catalogue, features, draft.settings.pair_features)
    draft.warnings += items.warnings
    arms = items.addable(draft.catalogue, wanted, draft.warnings)
    if removed := set(draft.catalogue.arms).difference(arms):
        for control in sorted(removed & draft.controls()):
            draft.warnings.append(f"the arm {control!r} stays, since it is now a control")
            arms += (control,)
    if not arms:
        draft.warnings.append("a removal is skipped, since it would now leave no arm")
    elif arms != draft.catalogue.arms:
        draft.catalogue = draft.catalogue.followed_by(arms, since).with_attribute(ITEMS, items.new)


@dataclass(frozen=True)
class SetArms(CatalogueUpdate):
    arms: Sequence[int | str]
    time: int

    def change(self, arms: dict[int | str, None]) -> None:
        arms.clear()
        arms.update(dict.fromkeys(self.arms))

    def apply(self, draft: Draft) -> None:
        """The latest call wins. One that is dated in the future had a wrong clock, and yields."""
        listed_at = draft.head.listed_at
        if self.time >= listed_at or listed_at > draft.now + draft.tolerance:
            draft.head.listed_at = self.time
            super().apply(draft)


@dataclass(frozen=True)
class ChangeArms(CatalogueUpdate):
    """Removes some arms, and adds others at the end."""

    added: Sequence[int | str] = ()
    removed: frozenset[int | str] = frozenset()

    def change(self, arms: dict[int | str, None]) -> None:
        for arm in self.removed:
            arms.pop(arm, None)
        arms.update(dict.fromkeys(self.added))

    def is_made(self, replica: Replica) -> bool:
        added, removed = (
            np.fromiter(map(key_of, e), np.uint64) for e in (self.added, self.removed)
        )
        catalogue = replica.catalogue
        is_named = not np.isin(added, catalogue.lists.brought).any()
        is_there, stays = catalogue.find(added)[1], catalogue.find(removed)[1]
        return bool(is_named and is_there.all() and not stays.any()) and (
            with_items(catalogue, self.features, replica.settings.pair_features)[0] is catalogue
        )


def merged(edits: Sequence[Edit]) -> Iterator[tuple[Edit, int]]:
    """Give the edits with neighbouring `ChangeArms` as one, each with how many it stands for.

    Each change of a catalogue costs time in proportion to its size. An arm that is removed and
    added again must start afresh, so that takes two changes.
    """
    start = 0
    while start < len(edits):
        added: dict[int | str, None] = {}
        features: dict[int | str, object] = {}
        removed, end = set[int | str](), start
        while end < len(edits) and isinstance(edit := edits[end], ChangeArms):
            if not removed.isdisjoint(edit.added):
                break
            edit.change(added)
            removed |= edit.removed
            features.update(
                {arm: each for arm, each in edit.features.items() if arm not in features}
            )
            end += 1
        if end > start + 1:
            yield ChangeArms(list(added), frozenset(removed), features=features), end - start
        else:
            yield edits[start], 1
        start = max(end, start + 1)


def first_part(edits: Sequence[Edit], most: int, arms: int) -> int:
    """Count the first edits that together cost about `most`, given the catalogue's size."""
    count = 0
    for edit, own in merged(edits):
        if most <= 0:
            break
        count, most = count + own, most - edit.size - arms * isinstance(edit, CatalogueUpdate)
    return count


@dataclass(frozen=True)
class SetCosts(Edit):
    """Gives arms their costs or their values, or with `only_new` those that have none.

    It skips unknown arms.
    """

    costs: Mapping[int | str, float]
    only_new: bool = False

    def _wanted(self, catalogue: CatalogueVersion) -> Mapping[int | str, float]:
        if not self.only_new or COSTS not in catalogue.attributes:
            return self.costs
        is_new = np.isnan(catalogue.attributes[COSTS][:, 0]).tolist()
        new = {arm for arm, own in zip(catalogue.arms, is_new, strict=True) if own}
        return {arm: cost for arm, cost in self.costs.items() if arm in new}

    def is_made(self, replica: Replica) -> bool:
        own = replica.catalogue
        has_all = self.costs.keys() <= set(own.arms)
        return has_all and own.with_costs(self._wanted(own), 0, listed=False) is own

    def apply(self, draft: Draft) -> None:
        own = draft.catalogue
        draft.catalogue = own.with_costs(self._wanted(own), draft.now, listed=False)


@dataclass(frozen=True)
class SetThreshold(SegmentEdit):
    threshold: object  # as JSON holds it

    def is_made(self, replica: Replica) -> bool:
        stats = replica.segments.get(key_of(self.segment))
        return stats is not None and bool(stats.threshold == self.threshold)

    def apply(self, draft: Draft) -> None:
        key = key_of(self.segment)
        description = draft.description_or_new(key, self.segment)
        if description.threshold != self.threshold:
            draft.described[key] = description._replace(threshold=self.threshold)


@dataclass(frozen=True)
class DeleteSegment(SegmentEdit):
    """`next_decision` has the worker's id, and the number of its first decision after the call."""

    time: int
    next_decision: tuple[int, int]

    def apply(self, draft: Draft) -> None:
        key = key_of(self.segment)
        draft.delete(key, self.time)
        draft.made_before[key] = self.next_decision


@dataclass(frozen=True)
class WarmStart(SegmentEdit):
    """`figures` has columns by name, with an entry for each of the arms' distinct keys."""

    key: str
    arm_keys: NDArray[np.uint64]
    figures: Mapping[str, NDArray[np.float64]]
    unit_rewards: bool

    @property
    def size(self) -> int:
        return super().size + len(self.arm_keys)

    def is_made(self, replica: Replica) -> bool:
        stats = replica.segments.get(key_of(self.segment))
        return stats is not None and self.key in stats.warm_starts

    def rows(self, layout: Layout, now: int) -> NDArray[np.float64]:
        """Lay the figures out, with a row for each arm."""
        return layout.rows(len(self.arm_keys), self.figures, now)

    def apply(self, draft: Draft) -> None:
        segment = key_of(self.segment)
        description = draft.description_or_new(segment, self.segment)
        if self.key in description.warm_starts:
            return
        records, listed = draft.catalogue.find(self.arm_keys)
        if not listed.all():
            remedy = ": they will need another key" if listed.any() else ""
            draft.warnings.append(
                f"the warm start {self.key!r} skips {(~listed).sum():,} of its "
                f"{len(listed):,} arms, which are not in the catalogue{remedy}"
            )
        if not listed.any():
            return
        draft.described[segment] = description._replace(
            warm_starts=(*description.warm_starts, self.key),
            unit_rewards=description.unit_rewards and self.unit_rewards,
        )
        listed &= np.column_stack([*self.figures.values()]).any(axis=1)
        ids, added = records["id"][listed], self.rows(draft.layout, draft.now)[listed]
        changes = Changes(np.full(len(ids), segment, np.uint64), ids, added)
        draft.warm_starts.setdefault(segment, []).append(changes)


@dataclass(frozen=True)
class WarmModel(WarmStart):
    """It also has sites for the segment's model and, with revenue, for that of the amounts.

    Each of those is its sites' arms' keys, their inputs as `features` encode them, and the sites.
    """

    features: Features
    sites: Sequence[tuple[NDArray[np.uint64], NDArray[np.float64], NDArray[np.float64]]]

    @property
    def size(self) -> int:
        return super().size + sum(len(keys) for keys, _, _ in self.sites)

    def apply(self, draft: Draft) -> None:
        segment = key_of(self.segment)
        used_before = draft.description_or_new(segment, self.segment).warm_starts
        super().apply(draft)
        if draft.description_or_new(segment, self.segment).warm_starts == used_before:
            return
        pairs, starts = draft.settings.pair_features, []
        draft.catalogue = catalogue = draft.catalogue.joined_with(self.features, None, pairs)
        assert catalogue.features is not None
        for keys, inputs, sites in self.sites:
            records, listed = catalogue.find(keys)
            inputs = converted(inputs[listed], self.features, catalogue.features)
            starts.append((records["id"][listed], inputs, sites[listed]))
        draft.model_starts.setdefault(segment, []).append(starts)


@dataclass(frozen=True)
class TrainedStart(WarmStart):
    """What the constructor's policy has learned. A deployment that has learned more ignores it."""

    def is_made(self, replica: Replica) -> bool:
        return bool(replica.rows)

    def apply(self, draft: Draft) -> None:
        if draft.is_new(key_of(self.segment)):
            super().apply(draft)


@dataclass(frozen=True)
class TrainedModel(TrainedStart):
    """The same for a contextual policy. The model's arms have `arm_keys`, and add to no totals."""

    model: Model
    spec: ContextualSpec

    def apply(self, draft: Draft) -> None:
        segment, catalogue = key_of(self.segment), draft.catalogue
        used_before = draft.description_or_new(segment, self.segment).warm_starts
        if self.spec.places_among(catalogue.features, catalogue.item_features) is not None:
            super().apply(draft)
        if draft.description_or_new(segment, self.segment).warm_starts != used_before:
            draft.trained_models[segment] = self.arm_keys, self.model, self.spec
