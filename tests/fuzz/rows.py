"""Feeds a worker a store with one damaged row. See `make fuzz`.

Under its old checksum, the row must be refused or have no effect. Under a right checksum, which
no accident gives it, any error will do, but the interpreter must not crash or hang.
"""

import logging
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["satcore"]):
    import satcore as sc
    from satcore.serving import Experiments, Recommender
    from satcore.serving._ledger import rows

STORED = Path(__file__).parents[1] / "stored/v2"
SHOP = sc.ContextualSatThompson(["x"], 0.5, features=1, items={"x": [0.0]})
# Each is a file, a name, a segment, the worker's class and policy, and its further options.
DEPLOYMENTS = [
    ("changed", "default", "", Recommender, sc.SatGittins(["x"], 0.5), {}),
    ("store", "plain", "sport", Recommender, sc.SatThompson(["x"], 0.5), {"half_life": 64}),
    ("store", "tests", "live", Experiments, sc.WithinBest(0.1), {"family": "revenue"}),
    ("store", "shop", "", Recommender, SHOP, {"position_weights": "learn"}),
]


def use(deployment):
    """Opens the copy at `path`, serves from it, and gives the totals that it had."""
    _, name, segment, kind, policy, options = deployment
    now = [1_700_000_700.0]
    store = {"store": f"sqlite:///{path}", "name": name, "window": 64, "secret": "key"}
    with kind(policy, clock=lambda: now[0], seed=0, **store, **options) as worker:
        worker.sync()
        totals = worker.totals(segment)
        for _ in range(5):
            request = {"context": [1.0]} if policy is SHOP else {}
            worker.reward(worker.decide(segment, **request).ticket, 1)
        now[0] += 600
        worker.sync()
        worker.status(segment)
    return totals.arms, totals.counts.tolist(), totals.sums.tolist()


def damage(name, data, with_checksum):
    with closing(sqlite3.connect(path)) as database, database:
        query = "SELECT rowid, shelf, key, value FROM satcore_rows WHERE deployment = ?"
        number, table, key, value = data.PickValueInList(
            database.execute(query, [name.encode()]).fetchall()
        )
        start = data.ConsumeIntInRange(0, len(value))
        piece = data.ConsumeBytes(data.ConsumeIntInRange(0, 8))
        end = start + data.PickValueInList([len(piece), len(piece), 0, len(value)])
        value = value[:start] + piece + value[end:]
        if with_checksum:
            value = value[:-4] + rows._checksum(table, key, value[:-4])
        database.execute("UPDATE satcore_rows SET value = ? WHERE rowid = ?", [value, number])


def restore(file):
    for leftover in path.parent.iterdir():
        leftover.unlink()
    shutil.copy(STORED / f"{file}.sqlite", path)


def try_one(raw):
    data = atheris.FuzzedDataProvider(raw)
    deployment = data.PickValueInList(DEPLOYMENTS)
    file, name = deployment[:2]
    restore(file)
    with_checksum = data.ConsumeBool()
    damage(name, data, with_checksum)
    with suppress(Exception if with_checksum else sc.StateError):
        assert use(deployment) == undamaged[name]


logging.disable()
with TemporaryDirectory() as folder:
    path, undamaged = Path(folder, "store.sqlite"), {}
    for each in DEPLOYMENTS:
        restore(each[0])
        undamaged[each[1]] = use(each)
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()
