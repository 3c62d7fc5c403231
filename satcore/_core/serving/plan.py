"""A test's own catalogue, and the course of its life."""

import json
import math
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self
from zlib import crc32

from satcore._core.serving.tickets import key_of

MOST_ARMS_IN_TEST = 1000
BUCKETS = 32  # of users. They are numbered from 1, and a ticket of format version 2 has 0.

# In place of an arm's key, a test's ticket has the plan's `first_key` plus an offset. From the top,
# that has a byte for the user's bucket, a byte for their earlier visits that `previous` has linked
# to this one, and the arm's *tag*.
BUCKET_SHIFT, TAG_BITS, MOST_VISITS = 56, 48, 255

# In place of a revision, it has the number of the shares that its user was drawn by, or else these.
NOT_DRAWN = 0  # The test had ended.
UNKNOWN_SHARES = 1  # The user keeps an arm from a ticket of format version 2.

_MOST_LISTS = 100


class TestPlan(NamedTuple):
    """What a segment that is a test has besides. An arm's id is its position, from 1.

    Attributes:
        arms: All that it has ever had, beginning with the control.
        first_key: A hash of the arms that it began with, so that a decision among other arms under
            the same id cannot count.
        expires_at: A time, or FOREVER.
        shipped: The position of the arm that it was finished with, or None.
        counted_at: When a finished test's decisions were last counted...
        decisions: ...and their number. If that stays the same for long, the test is archived.
        shares: Each arm's share of the traffic. They are empty in format version 2.
        is_fixed: Whether those are a fixed split, or follow the rule.
        added: How many arms, at the end, have been added since it began.
        removed: The positions of the arms that are no longer shown.
        edits: How often arms have been added or removed...
        lists: ...and a hash of the arms that it had after each of the latest edits.
    """

    arms: tuple[str, ...]
    first_key: int
    expires_at: int
    shipped: int | None
    counted_at: int = -(2**62)
    decisions: int = -1
    shares: tuple[float, ...] = ()
    is_fixed: bool = False
    added: int = 0
    removed: tuple[int, ...] = ()
    edits: int = 0
    lists: tuple[int, ...] = ()

    @classmethod
    def decode(cls, fields: Sequence[Any]) -> Self:
        values: list[Any] = [tuple(each) if type(each) is list else each for each in fields]
        return cls(*values)

    @property
    def first_added(self) -> int:
        """The position from which its arms have been added since it began."""
        return len(self.arms) - self.added

    @property
    def current(self) -> list[int]:
        """The positions of the arms that it has now."""
        removed = set(self.removed)
        return [position for position in range(len(self.arms)) if position not in removed]

    @property
    def current_arms(self) -> tuple[str, ...]:
        return tuple(self.arms[i] for i in self.current) if self.removed else self.arms

    @property
    def tags(self) -> list[int]:
        """Each arm's tag: its position or, since two workers may add at once, its name's hash."""
        first = self.first_added
        return [*range(first), *[key_of(arm) >> 64 - TAG_BITS for arm in self.arms[first:]]]

    @property
    def number(self) -> int:
        """What stands for these shares in a ticket. Every worker gives them the same."""
        edits = json.dumps([self.edits, self.arms[-self.added :]]) if self.edits else ""
        return max(crc32(array("d", self.shares), crc32(edits.encode())), UNKNOWN_SHARES + 1)

    def has_had(self, arms: tuple[str, ...]) -> bool:
        """Tell whether it began with these arms, or has had them, in any order, since an edit."""
        return first_key_of(arms) == self.first_key or _hash_of(arms) in self.lists

    def has_split(self, shares: Sequence[float]) -> bool:
        return self.is_fixed and all(map(math.isclose, self.shares, shares))

    def with_arms(self, names: Iterable[str]) -> Self:
        """Add arms, or bring removed ones back. Each takes an equal share from the others."""
        current = set(self.current_arms)
        if not (new := dict.fromkeys(name for name in names if name not in current)):
            return self
        arms = tuple(dict.fromkeys([*self.arms, *new]))
        if len(arms) > MOST_ARMS_IN_TEST:
            raise ValueError(
                f"a test can have {MOST_ARMS_IN_TEST:,} arms in its life, and not {len(arms):,}"
            )
        shares = dict(zip(self.arms, self.shares, strict=False))
        return self._replace(
            arms=arms,
            added=self.added + len(arms) - len(self.arms),
            removed=tuple(i for i in self.removed if arms[i] not in new),
        )._edited([1 / len(current) if arm in new else shares.get(arm, 0) for arm in arms])

    def without_arms(self, names: Iterable[str]) -> Self:
        """Remove arms but the control. The others get their shares, in proportion to their own."""
        unwanted = set(names)
        gone = [i for i in self.current[1:] if self.arms[i] in unwanted]
        if not gone:
            return self
        shipped = 0 if self.shipped in gone else self.shipped
        plan = self._replace(removed=(*self.removed, *gone), shipped=shipped)
        return plan._edited(self.shares or [0] * len(self.arms))

    def _edited(self, weights: Sequence[float]) -> Self:
        kept = {i: weights[i] for i in self.current}
        if not (total := sum(kept.values())):
            kept, total = dict.fromkeys(kept, 1.0), len(kept)
        return self._replace(
            shares=tuple(kept.get(i, 0) / total for i in range(len(self.arms))),
            edits=self.edits + 1,
            lists=(*self.lists[1 - _MOST_LISTS :], _hash_of(self.current_arms)),
        )


def first_key_of(arms: tuple[str, ...]) -> int:
    return key_of(json.dumps(arms)) >> 1


def _hash_of(arms: Iterable[str]) -> int:
    return key_of(json.dumps(sorted(arms)))
