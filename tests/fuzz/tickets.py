"""Feeds tickets to `reward` and `record`, which must never raise, then or at a later sync.

The one exception is the refusal of a `time` that lies before its decision. See `make fuzz`.
"""

import logging
import sys
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import blake2s

import atheris

with atheris.instrument_imports(include=["satcore"]):
    import satcore as sc
    from satcore.serving import Experiments, Recommender
    from satcore.serving._stores.memory import MemoryStore

# Whoever has the secret can sign any stamp.
OPEN_KEY = blake2s(b"default", key=blake2s(b"leaked").digest(), person=b"ticket-1").digest()
STAMP_BYTES = 44
COSTS, LIMITS = {"a": 1, "b": 3, "c": 9}, {"slow": sc.AtMost(0.1)}
WITH_LIMITS = "plain", "tests", "router", "contextual router"
ANSWERS = "accepted", "expired", "invalid"


def signed(stamp):
    return urlsafe_b64encode(stamp + blake2s(stamp, key=OPEN_KEY, digest_size=16).digest()).decode()


def spliced(whole, data, take):
    start = data.ConsumeIntInRange(0, len(whole))
    piece = take(data.ConsumeIntInRange(0, 12))
    return whole[:start] + piece + whole[start + len(piece) :]


def leaky_worker(kind, data, clock):
    """Makes a worker whose secret is known, and a function that has it decide."""
    options = {"window": 10, "clock": clock, "secret": "leaked"}
    if kind in ("plain", "index", "tests"):
        options["half_life"] = data.PickValueInList([None, 5])
    if kind == "tests":
        worker = Experiments(sc.WithinBest(0.1), limits=LIMITS, **options)
        worker.open("t", ["a", "b", "c"])
        return worker, lambda: worker.decide("t", user=data.PickValueInList([None, "ann"]))
    if kind == "plain":
        policy = sc.SatThompson(3, 0.5, limits=LIMITS)
    elif kind == "index":
        policy = sc.SatGittins(3, 0.5)
    elif kind == "router":
        policy = sc.Cheapest(COSTS, 0.5, limits=LIMITS)
    elif kind == "contextual router":
        policy = sc.ContextualCheapest(COSTS, 0.5, features=1, limits=LIMITS)
    else:
        policy = sc.ContextualSatThompson(3, 0.5, features=1)
    worker = Recommender(policy, missing=data.PickValueInList(["zero", "ignore"]), **options)
    request = {"context": [0.5]} if "contextual" in kind else {}
    return worker, lambda: worker.decide("t", **request)


def try_one(raw):
    data = atheris.FuzzedDataProvider(raw)
    # The second has a secret that only it knows, so its tickets end in a mark.
    for guarded in (shared, private):
        real = guarded.decide().ticket
        for ticket in (spliced(real, data, data.ConsumeUnicode), raw.decode("latin-1"), raw):
            assert guarded.reward(ticket) == ("accepted" if ticket == real else "invalid")

    now = [1.7e9]
    kind = data.PickValueInList([*WITH_LIMITS, "index", "contextual"])
    unguarded, decide = leaky_worker(kind, data, lambda: now[0])
    with unguarded:
        for _ in range(2):
            real = decide().ticket
            stamp = urlsafe_b64decode(real)[:STAMP_BYTES]
            assert signed(stamp) == real
            now[0] += data.PickValueInList([0, 5, 50])
            for _ in range(data.ConsumeIntInRange(1, 4)):
                stamp = spliced(stamp, data, data.ConsumeBytes)[:STAMP_BYTES]
                time = data.PickValueInList([None, now[0], now[0] - 45])
                try:
                    assert unguarded.reward(signed(stamp), time=time) in ANSWERS
                    if kind in WITH_LIMITS:
                        assert unguarded.record(signed(stamp), {"slow": 1}, time=time) in ANSWERS
                except ValueError as error:
                    if time is None or "time is before its decision" not in str(error):
                        raise
            now[0] += data.PickValueInList([0, 11, 90_000])
            unguarded.sync()
        totals = unguarded.totals("t")
        assert ((totals.sums >= 0) & (totals.sums <= totals.counts)).all()
        unguarded.status("t")


logging.disable()
options = {"window": 1e6, "queue_limit": 10, "sync_every": None}
(private := Recommender(sc.UCB1(3), **options)).sync()
# Without its salt, a memory stands for a shared store.
MemoryStore.salt = None
shared = Recommender(sc.UCB1(3), **options)
atheris.Setup(sys.argv, try_one)
atheris.Fuzz()
