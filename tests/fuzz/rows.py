"""Feeds a worker a store with one damaged row. See `make fuzz`.

Under its old checksum, the row must be refused, be reported, or have no effect. Under a right
checksum, which no accident gives it, it may change the totals. But the worker must then refuse it
with a StateError, or report it, or count each of its own decisions and rewards exactly once. The
exception is a row with the arms' dates or figures, which can truly say that an arm began later or
has decayed to nothing: then a decision need not count, but still never counts twice.
"""

import logging
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import numpy as np

with atheris.instrument_imports(include=["satcore"]):
    import satcore as sc
    from satcore.serving import Experiments, Recommender, _checking
    from satcore.serving._ledger import rows
    from satcore.serving._stores import store_at

STORED = Path(__file__).parents[1] / "stored/v2"
DECISIONS = 5
SHOP = sc.ContextualSatThompson(["x"], 0.5, features=1, items={"x": [0.0]})
# Each is a file, a name, a segment, the worker's class and policy, and its further options.
DEPLOYMENTS = [
    ("changed", "default", "", Recommender, sc.SatGittins(["x"], 0.5), {}),
    ("store", "plain", "sport", Recommender, sc.SatThompson(["x"], 0.5), {"half_life": 64}),
    ("store", "tests", "live", Experiments, sc.WithinBest(0.1), {"family": "revenue"}),
    ("store", "shop", "", Recommender, SHOP, {"position_weights": "learn"}),
]


def use(deployment, decisions=DECISIONS):
    """Opens the copy at `path`, and serves from it. Gives its totals before and after."""
    _, name, segment, kind, policy, options = deployment
    now = [1_700_000_700.0]
    store = {"store": f"sqlite:///{path}", "name": name, "window": 64, "secret": "key"}
    with kind(policy, clock=lambda: now[0], seed=0, **store, **options) as worker:
        worker.sync()
        before = worker.totals(segment)
        for _ in range(decisions):
            request = {"context": [1.0]} if policy is SHOP else {}
            worker.reward(worker.decide(segment, **request).ticket, 1)
        now[0] += 600
        worker.sync()
        worker.status(segment)
        return before, worker.totals(segment)


def totals_found(deployment):
    totals, _ = use(deployment)
    return totals.arms, totals.counts.tolist(), totals.sums.tolist()


def idle_and_busy(deployment):
    """Gives the final count and sum of a worker that serves nothing, and of one that serves."""
    content, figures = path.read_bytes(), []
    for decisions in (0, DECISIONS):
        restore(content)
        _, totals = use(deployment, decisions)
        figures.append([totals.counts.sum(), totals.sums.sum()])
    return np.array(figures)


def damage(name, data, with_checksum):
    """Damages one row, and gives its table and key."""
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
    return table, key


def is_reported(name):
    with closing(store_at(f"sqlite:///{path}", name)) as store:
        return bool(_checking.inspect(store, name).mended)


def restore(content):
    for leftover in path.parent.iterdir():
        leftover.unlink()
    path.write_bytes(content)


def try_one(raw):
    data = atheris.FuzzedDataProvider(raw)
    deployment = data.PickValueInList(DEPLOYMENTS)
    name = deployment[1]
    restore(contents[name])
    with_checksum = data.ConsumeBool()
    table, key = damage(name, data, with_checksum)
    with suppress(sc.StateError):
        if not with_checksum:
            assert totals_found(deployment) == undamaged[name] or is_reported(name), (table, key)
            return
        idle, busy = idle_and_busy(deployment)
        rounding = 1e-9 * (1 + np.abs(idle))
        if table in ("journal", "pages") or key == "catalogue" or is_reported(name):
            assert busy[0] - idle[0] <= DECISIONS + rounding[0], (table, key, idle, busy)
        else:
            assert all(np.abs(busy - idle - DECISIONS) <= rounding), (table, key, idle, busy)


logging.disable()
with TemporaryDirectory() as folder:
    path, contents, undamaged = Path(folder, "store.sqlite"), {}, {}
    for each in DEPLOYMENTS:
        file, name = each[:2]
        contents[name] = (STORED / f"{file}.sqlite").read_bytes()
        restore(contents[name])
        undamaged[name] = totals_found(each)
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()
