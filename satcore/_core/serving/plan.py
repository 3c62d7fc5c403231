"""A test's own catalogue, and the course of its life."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from satcore._core.serving.tickets import key_of

MOST_ARMS_IN_TEST = 1000


class TestPlan(NamedTuple):
    """What a segment that is a test has besides.

    Attributes:
        arms: Its arms, whose ids are their positions from 1.
        first_key: What stands for the first arm in a ticket; the others follow. It is a hash of
            all the arms, so a decision among other arms under the same id cannot count.
        expires_at: A time, or FOREVER.
        shipped: The position of the arm that it was finished with, or None.
        counted_at: When a finished test's decisions were last counted...
        decisions: ...and their number. If that stays the same for long, the test is archived.
    """

    arms: tuple[str, ...]
    first_key: int
    expires_at: int
    shipped: int | None
    counted_at: int = -(2**62)
    decisions: int = -1

    @classmethod
    def new(cls, arms: tuple[str, ...], expires_at: int) -> Self:
        return cls(arms, first_key_of(arms), expires_at, None)

    @classmethod
    def decode(cls, fields: Sequence[Any]) -> Self:
        return cls._make(tuple(each) if isinstance(each, list) else each for each in cls(*fields))

    def ids_of(self, keys: Sequence[int]) -> list[int]:
        """Give the id of the arm that each ticket names, or 0 if it is none of these."""
        positions = (key - self.first_key for key in keys)
        return [each + 1 if 0 <= each < len(self.arms) else 0 for each in positions]


def first_key_of(arms: tuple[str, ...]) -> int:
    return key_of(json.dumps(arms)) >> 1
