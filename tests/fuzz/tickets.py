"""Feeds `reward` tickets, which must never raise, then or at a sync. See `make fuzz`."""

import logging
import sys
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import blake2s

import atheris

with atheris.instrument_imports(include=["satcore"]):
    import satcore as sc
    from satcore.serving import Experiments, Recommender
    from satcore.serving._stores.memory import MemoryStore

# Whoever has the secret can sign any stamp. Without its salt, a memory stands for a shared store.
MemoryStore.salt = None
OPEN_KEY = blake2s(b"default", key=blake2s(b"leaked").digest(), person=b"ticket-1").digest()
STAMP_BYTES = 44


def signed(stamp):
    return urlsafe_b64encode(stamp + blake2s(stamp, key=OPEN_KEY, digest_size=16).digest()).decode()


def spliced(whole, data, take):
    start = data.ConsumeIntInRange(0, len(whole))
    piece = take(data.ConsumeIntInRange(0, 12))
    return whole[:start] + piece + whole[start + len(piece) :]


def try_one(raw):
    data = atheris.FuzzedDataProvider(raw)
    real = guarded.decide().ticket
    for ticket in (spliced(real, data, data.ConsumeUnicode), raw.decode("latin-1"), raw):
        assert guarded.reward(ticket) == ("accepted" if ticket == real else "invalid")

    now = [1.7e9]
    options = {"window": 10, "half_life": data.PickValueInList([None, 5]), "clock": lambda: now[0]}
    options["secret"] = "leaked"
    if data.ConsumeBool():
        unguarded = Recommender(
            data.PickValueInList([sc.SatThompson, sc.SatGittins])(3, 0.5), **options
        )
    else:
        unguarded = Experiments(sc.WithinBest(0.1), **options)
        unguarded.open("t", ["a", "b", "c"])
    with unguarded:
        for _ in range(2):
            real = unguarded.decide("t").ticket
            stamp = urlsafe_b64decode(real)[:STAMP_BYTES]
            assert signed(stamp) == real
            for _ in range(data.ConsumeIntInRange(1, 4)):
                stamp = spliced(stamp, data, data.ConsumeBytes)[:STAMP_BYTES]
                assert unguarded.reward(signed(stamp)) in ("accepted", "expired", "invalid")
            now[0] += data.PickValueInList([0, 11, 90_000])
            unguarded.sync()
        totals = unguarded.totals("t")
        assert ((totals.sums >= 0) & (totals.sums <= totals.counts)).all()


logging.disable()
guarded = Recommender(sc.UCB1(3), window=1e6, queue_limit=10, sync_every=None)
atheris.Setup(sys.argv, try_one)
atheris.Fuzz()
