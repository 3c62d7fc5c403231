"""The batches that workers have left in the store, for whichever of them folds next.

Appending one takes no turn. Its row has the time of its oldest decision or reward, so batches are
folded in the order of their contents, and no window closes before the rewards that wait here.
"""

import numpy as np

from satcore._core.serving.queue import DECISION, REWARD
from satcore.serving._ledger import rows
from satcore.serving._ledger.batch import Attempt, SyncBatch
from satcore.serving._ledger.rows import INBOX, Loss
from satcore.serving._stores.protocol import FOREVER, Store, Transaction


def append(store: Store, batch: SyncBatch, serial: int, now: int) -> bool:
    """Leave a batch's decisions, rewards and secrets, unless the deployment has gone."""
    decisions, rewards = batch.decisions, batch.rewards
    segments = decisions["segment"].tolist()
    header = {
        "names": [(key, batch.names[key]) for key in batch.names.keys() & segments],
        "retention": batch.retention,
        "attempt": batch.attempt,
        "secrets": batch.secrets,
    }
    key = f"{batch.worker:x}:{serial:x}:{len(decisions):x}:{len(rewards):x}"
    contents = rows.pack(header, decisions, rewards, batch.inputs)
    time = min(decisions["time"].min(initial=now), rewards["received"].min(initial=now))
    loss = Loss(len(decisions), len(rewards))
    return store.append(key, rows.with_manifest(INBOX, key, contents, int(time), loss))


def take(store: Transaction, most: int) -> tuple[list[SyncBatch], int]:
    """Take out the oldest batches, until they have `most` decisions and rewards in all.

    It also gives the time of the oldest that stays, or FOREVER.
    """
    keys, left_from, most_rows = list[str](), FOREVER, rows.rows_for(most)
    for key, time in rows.timed(store, INBOX, FOREVER, most=most_rows + 1).items():
        if most <= 0 or len(keys) == most_rows:
            left_from = time
            break
        keys.append(key)
        most -= sum(_numbers_in(key)[2:])
    if keys:
        store.hold()
    for key in keys:
        rows.delete(store, INBOX, key)
    found = zip(keys, rows.get(store, INBOX, keys), strict=True)
    return [_decode(key, contents) for key, contents in found if contents is not None], left_from


def _numbers_in(key: str) -> list[int]:
    """Give a batch's worker, its serial number, and its numbers of decisions and rewards."""
    try:
        return [int(part, 16) for part in key.split(":")]
    except ValueError:
        return []  # Such a row is damaged, which reading it will show.


def _decode(key: str, contents: bytes) -> SyncBatch:
    (worker, _, size, rewarded), (header, data) = _numbers_in(key), rows.unpack(contents)
    decisions = np.frombuffer(data, DECISION, size)
    rewards = np.frombuffer(data, REWARD, rewarded, decisions.nbytes)
    return SyncBatch(
        worker,
        header["retention"],
        decisions,
        rewards,
        dict(header["names"]),
        attempt=header["attempt"] and Attempt(*header["attempt"]),
        inputs=np.frombuffer(data[decisions.nbytes + rewards.nbytes :], "<f8"),
        secrets=header["secrets"],
    )
