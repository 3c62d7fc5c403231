"""Makes a contextual model's rows agree after damage. It needs no policy."""

from collections.abc import Iterator, Sequence

from satcore.serving._accumulators.model_rows import split_common
from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import LEARNED, MODELS, Damage, Loss, Place
from satcore.serving._ledger.scheme import Accumulator
from satcore.serving._stores.protocol import Transaction


class ModelRepair(Accumulator):
    """An arm that has lost its row starts afresh. Without its common row, the whole model does.

    A model of amounts goes with its segment's model, since it is read only as a part of that.
    """

    def mend(self, store: Transaction, places: Sequence[Place]) -> list[Damage]:
        segments = {key.partition(":")[0] for table, key in places if table == MODELS and key}
        segments |= {
            name for each in segments for name in (each.rstrip("+"), f"{each.rstrip('+')}+")
        }
        keys, dropped = store.keys(MODELS) if segments else [], set(store.deleted.get(MODELS, ()))
        found = [
            each for segment in sorted(segments) for each in _mend(store, segment, keys, dropped)
        ]
        if found or dropped:
            forget_learned(store)
        return found


def forget_learned(store: Transaction) -> None:
    """Drop the sites that wait for late rewards, which a changed model could not give back."""
    for key in rows.keys(store, LEARNED):
        rows.delete(store, LEARNED, key)


def _mend(store: Transaction, segment: str, keys: list[str], dropped: set[str]) -> Iterator[Damage]:
    first = f"{segment}:0"
    common = rows.verified(MODELS, first, *store.get(MODELS, [first]))
    owner = f"{segment.rstrip('+')}:0"
    if common is not None and rows.verified(MODELS, owner, *store.get(MODELS, [owner])) is None:
        rows.delete(store, MODELS, first)
        common, dropped = None, dropped | {first}
        if owner not in dropped:
            yield Damage(MODELS, owner, True, Loss())
    arms, tried = [key for key in keys if key.startswith(f"{segment}:") and key != first], 0
    for key, value in zip(arms, store.get(MODELS, arms), strict=True):
        contents = rows.verified(MODELS, key, value)
        if common is not None and contents is not None:
            tried += any(contents[:8])  # which hold the arm's count
        elif key not in dropped:
            store.delete(MODELS, key)
            if contents is None:
                dropped.add(key)
                yield Damage(MODELS, key, False, Loss())
    if common is None:
        if first not in dropped and not dropped.issuperset(arms):
            yield Damage(MODELS, first, True, Loss())
        return
    header, sums, _ = split_common(common)
    if header["tried"] != tried:
        rows.put(store, MODELS, first, rows.pack({**header, "tried": tried}) + sums)
        if dropped.isdisjoint(arms):
            yield Damage(MODELS, f"{segment}:*", True, Loss())
