"""One revision of the catalogue."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.tickets import key_of
from satcore._stats.families import Floats
from satcore.contextual._features import Features
from satcore.contextual._growth import Stamp, converted, joined, most_widths
from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import META, Records
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import NEVER, Transaction

# `added_in` is the revision that added the arm, from 1, and `since` the time of that.
ARM = np.dtype([("key", "<u8"), ("id", "<u4"), ("added_in", "<u4"), ("since", "<i8")])
UNSYNCED = 2**32 - 1  # the revision on the tickets of a worker that has not seen the store
ALL_ARMS = 0  # the id of a segment's totals. A removed arm's decisions count only there.
ITEMS = "items"  # the attribute that holds the features of a contextual policy's items
# The attribute of a rule with costs. A row has the arm's cost, the time since which it has had
# that, the cost that it had before, and the cost that a constructor last gave it. The values of a
# contextual policy's arms are set and kept in the same way, so they take the place of costs.
COSTS = "costs"


class Lists(NamedTuple):
    """The record of the lists of arms that workers were constructed with; see arm_lists.py.

    Attributes:
        seen: A hash of each, ending with the last list's.
        last: The keys of the last list's arms.
        brought: Those of the arms that lists have added, and that no call has named since.
        made_at: When the worker that brought the last list was constructed, in seconds.
    """

    seen: tuple[str, ...] = ()
    last: NDArray[np.uint64] = np.zeros(0, np.uint64)
    brought: NDArray[np.uint64] = np.zeros(0, np.uint64)
    made_at: float = 0.0


class CatalogueVersion:
    """The arms in their order, each with a record. An arm that is added again gets a new id.

    `attributes` are what the arms carry: by name, a table with a row of numbers for each arm. A row
    that nobody has given is NaN. ITEMS are encoded by `item_features`, and contexts by `features`.
    Both can grow. `first_widths` are their widths before they did, each with the constant.
    """

    def __init__(
        self, arms: Sequence[int | str], records: Records, revision: int, next_id: int
    ) -> None:
        self.arms, self.records = tuple(arms), records
        self.revision, self.next_id = revision, next_id
        self.token, self.lists = rows.new_token(), Lists()
        self.features: Features | None = None
        self.item_features: Features | None = None
        self.first_widths: tuple[int, int] | None = None
        self.attributes: Mapping[str, Floats] = {}
        self.by_key: NDArray[np.intp] = records["key"].argsort()
        self.sorted_keys: NDArray[np.uint64] = records["key"][self.by_key]

    @classmethod
    def first(cls, arms: Sequence[int | str]) -> Self:
        records = np.empty(len(arms), ARM)
        records["key"] = np.fromiter(map(key_of, arms), np.uint64, len(arms))
        records["id"], records["added_in"], records["since"] = np.arange(len(arms)) + 1, 1, NEVER
        return cls(arms, records, 1, len(arms) + 1)

    @classmethod
    def decode(cls, contents: bytes) -> Self:
        header, data = rows.unpack(contents)
        records = np.frombuffer(data[: ARM.itemsize * len(header["arms"])], ARM)
        catalogue = cls(header["arms"], records, header["revision"], header["next_id"])
        catalogue.token = header["token"]
        if "lists" in header:  # which came with format version 3
            seen, last, brought, made_at = header["lists"]
            end = len(data) - 8 * (last + brought)
            keys, data = np.frombuffer(data[end:], "<u8"), data[:end]
            catalogue.lists = Lists(tuple(seen), keys[:last], keys[last:], made_at)
        widths = header.get("attributes", {})
        if header.get("features") is not None:  # which came with format version 3
            catalogue.features = Features._from_description(header["features"])
            catalogue.first_widths = header["first_widths"] and tuple(header["first_widths"])
        if header["item_features"] is not None:
            catalogue.item_features = Features._from_description(header["item_features"])
            widths[ITEMS] = 1 + catalogue.item_features.width
        numbers = np.frombuffer(data[records.nbytes :], "<f8")
        table = numbers.reshape(len(records), sum(widths.values()))
        columns = np.split(table, np.cumsum([*widths.values()], dtype=int), axis=1)
        catalogue.attributes = dict(zip(widths, columns, strict=False))
        return catalogue.checked()

    @classmethod
    def read(cls, store: Transaction, settings: Settings) -> Self:
        """Read a store's catalogue. Before format version 3, only the settings had the features."""
        catalogue = cls.decode(*rows.require(store, META, ["catalogue"]))
        catalogue.features = catalogue.features or settings.first_features
        return catalogue

    @property
    def arm_type(self) -> str | None:
        """The name of the arms' type, or None if each segment has a catalogue of its own."""
        return type(self.arms[0]).__name__ if self.arms else None

    @property
    def items(self) -> Floats:
        return self.attributes.get(ITEMS, np.zeros((len(self.arms), 0)))

    @property
    def _cost_table(self) -> Floats:
        return self.attributes.get(COSTS, np.full((len(self.arms), 4), np.nan))

    def costs(self) -> Floats:
        """Give the arms' costs, since when each holds, and those from before then.

        An unknown cost is the largest one.
        """
        cost, since, before, _ = self._cost_table.T
        return np.array([np.nan_to_num(cost, nan=np.nanmax(cost, initial=0) or 1.0), since, before])

    def values(self) -> Floats:
        """Give the arms' values. An unknown one is the median of the others."""
        values = self._cost_table[:, 0]
        known = values[~np.isnan(values)]
        return np.nan_to_num(values, nan=float(np.median(known)) if len(known) else 1.0)

    @property
    def stamps(self) -> tuple[Stamp, Stamp]:
        return Stamp.of(self.features), Stamp.of(self.item_features)

    def with_features(self, features: Features | None, item_features: Features | None) -> Self:
        """Give the same revision with other features, for which its items are encoded anew."""
        if (features, item_features) == (self.features, self.item_features):
            return self
        other, widths = self.with_lists(self.lists), (stamp.width for stamp in self.stamps)
        other.features, other.item_features = features, item_features
        other.first_widths = self.first_widths or (next(widths), next(widths))
        if self.item_features is not None and item_features is not None:
            items = converted(self.items, self.item_features, item_features)
            other.attributes = {**self.attributes, ITEMS: items}
        return other

    def joined_with(self, features: Features | None, items: Features | None, pairs: int) -> Self:
        """Give it whatever those features have that its own lack."""
        own, own_items = self.features, self.item_features
        if own is not None and features is not None:
            own = joined(own, features, most_widths(own, own_items, pairs, len(self.arms))[0])
        if own is not None and own_items is not None and items is not None:
            most = most_widths(own, own_items, pairs, len(self.arms))[1]
            own_items = joined(own_items, items, most)
        return self.with_features(own, own_items)

    def with_costs(self, costs: Mapping[int | str, float], now: int, *, listed: bool) -> Self:
        """Give arms those costs from now on. Those of a list apply where the last list differs."""
        if not costs:
            return self
        changed, table = {}, self._cost_table.tolist()
        for arm, (old, since, before, last) in zip(self.arms, table, strict=True):
            if (cost := costs.get(arm)) is not None and cost != (last if listed else old):
                change = (since, before) if cost == old else (NEVER if np.isnan(old) else now, old)
                changed[arm] = np.array([cost, *change, cost if listed else last])
        return self.with_attribute(COSTS, changed)

    def with_later_costs(self, other: "CatalogueVersion", *, is_related: bool) -> Self:
        """Take the costs that the other has changed more recently.

        If the two were founded apart, a cost stays where their constructors differ on it.
        """
        if COSTS not in other.attributes:
            return self
        own, later = dict(zip(self.arms, self._cost_table, strict=True)), {}
        for arm, row in zip(other.arms, other._cost_table, strict=True):
            if arm in own and row[1] > own[arm][1]:
                last = own[arm][3]
                if is_related or np.isnan(last) or last == row[3]:
                    later[arm] = row
        return self.with_attribute(COSTS, later)

    def checked(self) -> Self:
        types = set(map(type, self.arms))
        if len(self.arms) != len(self.records) or types not in (set(), {int}, {str}):
            raise ValueError("its catalogue is malformed")
        if not 0 < self.revision < UNSYNCED:
            raise ValueError("its catalogue's revision is out of range")
        return self

    def encode(self) -> bytes:
        names = "token", "revision", "next_id", "arms", "first_widths"
        header = {name: getattr(self, name) for name in names}
        header["features"] = self.features and self.features._describe()
        header["item_features"] = self.item_features and self.item_features._describe()
        seen, last, brought, made_at = self.lists
        header["lists"] = seen, len(last), len(brought), made_at
        header["attributes"] = {name: each.shape[1] for name, each in self.attributes.items()}
        table = np.hstack([np.zeros((len(self.arms), 0)), *self.attributes.values()])
        return rows.pack(header, self.records, table, last, brought)

    def rolled_back(self) -> NDArray[np.bool_]:
        """Mark the arms that the last list's workers hide, since a later list brought them."""
        return np.isin(self.records["key"], np.setdiff1d(self.lists.brought, self.lists.last))

    def with_lists(self, lists: Lists) -> Self:
        """Give the same revision with another record of the lists, as a new state of its row."""
        other = copy(self)
        other.token, other.lists = rows.new_token(), lists
        return other

    def with_attribute(self, name: str, values: Mapping[int | str, Floats]) -> Self:
        """Give the same revision, in which those of these arms that it has carry these rows."""
        places = [place for place, arm in enumerate(self.arms) if arm in values]
        if not places:
            return self
        given = np.array([values[self.arms[place]] for place in places])
        table = self.attributes.get(name, np.full((len(self.arms), given.shape[1]), np.nan)).copy()
        table[places] = given
        other = self.with_lists(self.lists)
        other.attributes = {**self.attributes, name: table}
        return other

    def followed_by(self, arms: Sequence[int | str], since: int) -> "CatalogueVersion":
        """Give the next revision, in which the arms that stay keep their records and attributes.

        The new arms start at the time `since`.
        """
        known = dict(zip(self.arms, range(len(self.arms)), strict=True))
        places = np.fromiter((known.get(arm, -1) for arm in arms), np.intp, len(arms))
        records, new = self.records[places], np.flatnonzero(places < 0)
        if self.next_id + len(new) >= 2**32:
            raise OverflowError("a deployment can have at most 4,294,967,294 arms in its life")
        records["key"][new] = [key_of(arms[i]) for i in new.tolist()]
        records["id"][new] = self.next_id + np.arange(len(new))
        records["added_in"][new], records["since"][new] = self.revision + 1, since
        following = CatalogueVersion(arms, records, self.revision + 1, self.next_id + len(new))
        following.item_features, following.lists = self.item_features, self.lists
        following.features, following.first_widths = self.features, self.first_widths
        following.attributes = {
            name: np.where(places[:, None] < 0, np.nan, table[places])
            for name, table in self.attributes.items()
        }
        return following

    def find(self, keys: NDArray[np.uint64]) -> tuple[Records, NDArray[np.bool_]]:
        """The record of each key, and whether it has one. If not, the record is another arm's."""
        places = self.sorted_keys.searchsorted(keys)
        records = self.records.take(self.by_key.take(places, mode="clip"))
        return records, records["key"] == keys

    def ids_of(self, decision_ids: Records) -> NDArray[np.uint32]:
        """The id of each decision's arm, or ALL_ARMS if it has been removed since it was shown."""
        records, listed = self.find(decision_ids["arm"])
        revisions = decision_ids["revision"]
        listed &= revisions >= records["added_in"]
        listed &= (revisions != UNSYNCED) | (decision_ids["time"] >= records["since"])
        ids: NDArray[np.uint32] = records["id"] * listed
        return ids
