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
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import numpy as np

sys.path.append(str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["satcore"]):
    import satcore as sc
    import support_stored
    from satcore.serving import Experiments, Recommender, _checking
    from satcore.serving._ledger import rows
    from satcore.serving._stores import store_at

STORED = Path(__file__).parents[1] / "stored"
DECISIONS = 5
SHOP = sc.ContextualSatThompson(["x"], 0.5, features=1, items={"x": [0.0]})


def of_format_2(file, name, segment, kind, policy, **options):
    def make(url, clock):
        store = {"store": url, "name": name, "window": 64, "secret": "key"}
        return kind(policy, clock=clock, seed=0, **store, **options)

    request = {"context": [1.0]} if policy is SHOP else {}
    return f"v2/{file}.sqlite", name, segment, make, lambda it: it.decide(segment, **request)


def of_format_3(name):
    make, decide = partial(support_stored.worker_of, name), partial(support_stored.decide, name)
    return "v3-released/store.sqlite", name, support_stored.segment_of(name), make, decide


# Each is a file, a name, a segment, and functions that make a worker and have it decide.
DEPLOYMENTS = [
    of_format_2("changed", "default", "", Recommender, sc.SatGittins(["x"], 0.5)),
    of_format_2("store", "plain", "sport", Recommender, sc.SatThompson(["x"], 0.5), half_life=64),
    of_format_2("store", "tests", "live", Experiments, sc.WithinBest(0.1), family="revenue"),
    of_format_2("store", "shop", "", Recommender, SHOP, position_weights="learn"),
    *map(of_format_3, support_stored.DEPLOYMENTS),
]


def use(deployment, decisions=DECISIONS):
    """Opens the copy at `path`, and serves from it. Gives its totals before and after."""
    _, _, segment, make, decide = deployment
    now = [1_700_000_700.0]
    with make(f"sqlite:///{path}", lambda: now[0]) as worker:
        worker.sync()
        before = worker.totals(segment)
        for _ in range(decisions):
            worker.reward(decide(worker).ticket, 1)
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
    file, name = deployment[:2]
    restore(contents[file])
    with_checksum = data.ConsumeBool()
    table, key = damage(name, data, with_checksum)
    with suppress(sc.StateError):
        if not with_checksum:
            assert totals_found(deployment) == undamaged[file, name] or is_reported(name), (
                table,
                key,
            )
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
        contents[file] = (STORED / file).read_bytes()
        restore(contents[file])
        undamaged[file, name] = totals_found(each)
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()
