"""The shares that a test's users were drawn by, which its proof needs.

A ticket has their number, and a user who comes back with `previous` keeps it. A test's plan has its
present shares. Its row here has the earlier ones, until the test is archived or deleted.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np

from satcore._core.serving.plan import TestPlan
from satcore.serving._ledger import rows
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.rows import SHARES

Sets: TypeAlias = dict[int, bytes]  # by number, oldest first: a double for each arm

# A row keeps at most this many shares in all, but always some sets. Beyond that the oldest sets
# go, and the later rewards of their users count everywhere but in the proof.
_MOST_SHARES, _FEWEST_SETS = 16_384, 32
_SETS_IN_A_WORKERS_PAGE = 64  # in format version 2


def sets_of(draft: Draft, wanted: Mapping[int, set[int]]) -> dict[int, Sets]:
    """Give at least the sets with those numbers, by test, if the store still has them."""
    present = {key: plan for key in wanted if (plan := draft.plan(key)) is not None}
    numbers = {key: plan.number for key, plan in present.items()}
    found = _read(draft, [key for key in present if wanted[key] != {numbers[key]}])
    for key, plan in present.items():
        found.setdefault(key, {})[numbers[key]] = array("d", plan.shares).tobytes()
    return found


def remember(draft: Draft, earlier: Mapping[int, Sequence[TestPlan]]) -> None:
    """Keep the shares of these plans, by test, now that the draft has other ones.

    A removed arm's share becomes 0 in every set. Its users have gone to other arms, so if it comes
    back, only the users drawn from then on can compare it with the control.
    """
    for key, sets in _read(draft, list(earlier)).items():
        present = draft.plan(key)
        assert present is not None
        for plan in earlier[key]:
            shares = dict(zip(plan.arms, plan.shares, strict=False))
            own = array("d", [shares.get(arm, 0) for arm in present.arms]).tobytes()
            sets[plan.number] = sets.pop(plan.number, own)
        kept = list(sets)[-max(_MOST_SHARES // len(present.arms), _FEWEST_SETS) :]
        # A set from before an arm was added is filled up with zeros.
        size = 8 * len(present.arms)
        filled = bytearray().join([sets[number].ljust(size, b"\0") for number in kept])
        table = np.frombuffer(filled).reshape(len(kept), len(present.arms))
        table[:, list(present.removed)] = 0
        header = {"numbers": kept, "sizes": [size] * len(kept)}
        rows.put(draft.store, SHARES, f"{key:x}", rows.pack(header, table))


def of_workers(draft: Draft, wanted: Iterable[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
    """Give sets by worker and number, as format version 2 kept them for its open decisions."""
    pages = list({(worker, number // _SETS_IN_A_WORKERS_PAGE) for worker, number in wanted})
    stored = rows.get(draft.store, SHARES, [f"{worker:x}:{page:x}" for worker, page in pages])
    return {
        (worker, number): shares
        for (worker, _), contents in zip(pages, stored, strict=True)
        for number, shares in _decode(contents).items()
    }


def _read(draft: Draft, keys: list[int]) -> dict[int, Sets]:
    """Read the tests' rows, as this transaction has left them so far."""
    names, written = [f"{key:x}" for key in keys], draft.store.written.get(SHARES, {})
    return {
        key: _decode(
            rows.verified(SHARES, name, written[name].value) if name in written else stored
        )
        for key, name, stored in zip(keys, names, rows.get(draft.store, SHARES, names), strict=True)
    }


def _decode(contents: bytes | None) -> Sets:
    if contents is None:
        return {}
    header, data = rows.unpack(contents)
    spans = pairwise(accumulate(header["sizes"], initial=0))
    return {n: bytes(data[a:b]) for n, (a, b) in zip(header["numbers"], spans, strict=True)}
