"""Reads a store of format version 1, and migrates it."""

import json
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore.serving._ledger import rows
from satcore.serving._ledger.blocks import OBSERVATION, OPEN_DECISION, observations
from satcore.serving._ledger.catalogue import ALL_ARMS, ARM, CatalogueVersion
from satcore.serving._ledger.checkpoint import save_page
from satcore.serving._ledger.head import Head, Meta
from satcore.serving._ledger.numbers import Numbers, Ranges
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rewards import EarliestRewards, page_of
from satcore.serving._ledger.rows import META, Records
from satcore.serving._ledger.windows import defer
from satcore.serving._stores.protocol import NEVER, Transaction

WORKERS = "workers"
_TABLES = "segments", "pending", WORKERS, "rewards", "warm_starts"
_ARM = np.dtype([("key", "<u8"), ("added_in", "<u4"), ("since", "<i8")])
_NAMES = "count", "sum", "recent_count", "recent_sum", "shown", "open"  # of an arm's figures
_FIGURES = np.dtype([("arm", "<u8"), ("added_in", "<u4"), ("figures", "<f8", 6)])
_PENDING = np.dtype(
    [
        ("segment", "<u8"),
        ("arm", "<u8"),
        ("added_in", "<u4"),
        ("count", "<u4"),
        ("time", "<i8"),
        ("sum", "<f8"),
    ]
)
_REWARD = np.dtype([("number", "<i8"), ("time", "<i8"), ("received", "<i8"), ("value", "<f8")])


def read(store: Transaction, meta: Meta) -> tuple[Replica, int]:
    """Read the statistics, and give them with the time of their last change. It writes nothing."""
    replica, latest = Replica(meta.settings, read_catalogue(store)), 0
    (index,) = store.get(META, ["segments"])
    keys = np.frombuffer(index or b"", "<u8").reshape(-1, 2)[:, 0].tolist()
    for key, value in zip(keys, store.get("segments", [f"{k:x}" for k in keys]), strict=True):
        if value is None:
            raise ValueError("a segment's figures are missing")
        replica.segments[key], time = _read_segment(replica, value)
        latest = max(latest, time)
    return replica, latest


def read_catalogue(store: Transaction) -> CatalogueVersion:
    header, data = rows.unpack(store.get(META, ["catalogue"])[0] or b"")
    old = np.frombuffer(data, _ARM)
    records = np.empty(len(old), ARM)
    records["key"], records["added_in"] = old["key"], old["added_in"]
    records["id"], records["since"] = np.arange(len(old)) + 1, np.maximum(old["since"], NEVER)
    return CatalogueVersion(header["arms"], records, header["revision"], len(old) + 1).checked()


def _ids(catalogue: CatalogueVersion, old: Records) -> NDArray[np.uint32]:
    """The ids of arms that are known by key and revision, with ALL_ARMS for removed ones."""
    records, listed = catalogue.find(old["arm"])
    ids: NDArray[np.uint32] = records["id"] * (listed & (records["added_in"] == old["added_in"]))
    return ids


def _read_segment(replica: Replica, value: bytes) -> tuple[StoredStats, int]:
    header, data = rows.unpack(value)
    old, layout = np.frombuffer(data, _FIGURES), replica.layout
    ids = _ids(replica.catalogue, old)
    order = ids.argsort()[np.count_nonzero(ids == ALL_ARMS) :]
    figures = np.vstack([np.array(header["served"], float), old["figures"][order]])
    if not np.isfinite(figures).all() or not isinstance(header["name"], str | None):
        raise ValueError("a segment's figures are malformed")
    named = dict(zip(_NAMES, figures.T, strict=True))
    if "seen" in layout.columns.sums:
        named |= {"seen": named["count"], "recent_seen": named["recent_count"]}
    if not layout.half_life:
        named = {name: each for name, each in named.items() if not name.startswith("recent_")}
    laid_out = layout.rows(len(figures), named, header["time"])
    stats = layout.new_stats()
    stats.name, stats.unit_rewards = header["name"], bool(header["unit_rewards"])
    stats.add(np.append(np.uint32(ALL_ARMS), ids[order]), laid_out)
    return stats, int(header["time"])


def migrate(store: Transaction, meta: Meta, replica: Replica, head: Head) -> None:
    """Turn the rows that `read` gave as `replica`, and all others, into today's.

    The caller writes the settings, the catalogue and the head.
    """
    head.listed_at = check.whole("listed_at", meta.body["listed_at"], NEVER)
    head.purged_through = check.whole("forgotten", meta.body["forgotten"], NEVER)
    head.unit_rewards = all(stats.unit_rewards for stats in replica.segments.values())
    keys = {table: store.keys(table) for table in _TABLES}

    def contents(table: str) -> list[tuple[str, bytes]]:
        values = store.get(table, keys[table])
        return [(key, value or b"") for key, value in zip(keys[table], values, strict=True)]

    for mark in keys["warm_starts"]:
        key, segment = json.loads(mark)
        replica.segments[key_of(segment)].warm_starts += (key,)
    for segment in replica.segments:
        for page in replica.pages_of(segment):
            save_page(store, replica, page)
    for key, value in contents("pending"):
        defer(store, f"v1-{key}", _observations(replica.catalogue, np.frombuffer(value, _PENDING)))
    _migrate_repeats(store, contents(WORKERS), contents("rewards"), head.time)

    store.delete(META, "segments")
    for table in _TABLES:
        for key in keys[table]:
            store.delete(table, key)


def _observations(catalogue: CatalogueVersion, pending: Records) -> Records:
    """Version 1 kept a decision and its reward apart. A reward corrects its decision's 0."""
    decisions = np.zeros(len(pending), OPEN_DECISION)
    decisions["segment"], decisions["time"] = pending["segment"], pending["time"]
    decisions["arm"] = _ids(catalogue, pending)
    zeros = observations(decisions.compress(pending["count"] == 0), 0, -1)
    return rows.joined([observations(decisions, pending["sum"], 1), zeros], OBSERVATION)


def _migrate_repeats(
    store: Transaction, workers: list[tuple[str, bytes]], pages: list[tuple[str, bytes]], now: int
) -> None:
    """Carry over what tells a repeat. No decision is open in its row, as all are joined already."""
    rewards: defaultdict[int, list[tuple[int, int, float]]] = defaultdict(list)
    for key, value in pages:
        kept = np.frombuffer(value, _REWARD)[["number", "received", "value"]]
        rewards[int(key.partition(":")[0], 16)] += kept.tolist()
    bounds = {int(key, 16): np.frombuffer(value, "<i8")[1:].tolist() for key, value in workers}
    numbers, earliest = Numbers(store), EarliestRewards(store)
    numbers.fetch([*bounds, *rewards])
    earliest.fetch(page_of(worker, each[0]) for worker, own in rewards.items() for each in own)
    for worker, own_bounds in bounds.items():
        numbers.to_change(worker).arrived = Ranges(own_bounds)
    for worker, own in rewards.items():
        for number, received, amount in own:
            earliest.offer(worker, number, 0, received, amount)
            # In version 1 a reward counted its decision, if that had not arrived.
            numbers.to_change(worker).arrived.add(number, number + 1)
    numbers.write(0, now)
    earliest.write(now)
