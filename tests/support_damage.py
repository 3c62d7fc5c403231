"""Random damage to every table of a store: is it reported, repaired, and its loss stated?"""

import random
import sqlite3
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import satcore as sc
from satcore import serving
from satcore.serving import _checking
from satcore.serving._ledger import checkpoint
from satcore.serving._stores import store_at

WINDOW, WEEK = 20, 7 * 86_400
KINDS = "plain", "tests", "contextual"
SEGMENTS = "first", "second"


class Outcome(NamedTuple):
    """`is_covered` means that the totals lack no more than was stated, and have nothing twice."""

    is_reported: bool
    is_harmless: bool
    is_covered: bool
    is_repaired: bool

    @property
    def is_right(self):
        return (self.is_reported or self.is_harmless) and self.is_covered and self.is_repaired


class Deployment:
    """A small deployment on SQLite that has rows in every table of its kind."""

    def __init__(self, kind, folder):
        self.kind, self.path, self.time = kind, folder / f"{kind}.db", 1.7e9
        self.url, self._tickets = f"sqlite:///{self.path}", []
        with patch.object(checkpoint, "LEAST_JOURNAL_BYTES", 20_000):
            self._fill()
        self._contents, self._start = self.path.read_bytes(), self.time
        self._undamaged = self._finish()

    def worker(self):
        options = {"window": WINDOW, "store": self.url, "seed": 0}
        options["clock"] = lambda: self.time
        if self.kind == "tests":
            return serving.Experiments(0.5, **options)
        if self.kind == "plain":
            return serving.Recommender(sc.SatThompson(1500, 0.5), explore=0.5, **options)
        return serving.Recommender(sc.ContextualThompson(4, features=2), **options)

    def _serve(self, worker, segment, size):
        request = {"context": [1, -1]} if self.kind == "contextual" else {}
        if self.kind == "tests":
            worker.open(segment, ["a", "b"])
        for i in range(size):
            self._tickets.append(worker.decide(segment, **request).ticket)
            if i % 3 == 0:
                worker.reward(self._tickets[-1])
        worker.sync()

    def _fill(self):
        first = self.worker()
        self._serve(first, "ended", 50)
        if self.kind == "tests":
            first.finish("ended")
        for seconds in (WINDOW, WEEK, 1, WEEK, 1):
            self.time += seconds
            first.sync()
        self._serve(first, "deleted", 5)
        (first.delete if self.kind == "tests" else first.delete_segment)("deleted")
        for _ in range(16):
            self.time += WINDOW / 4
            for segment in SEGMENTS:
                self._serve(first, segment, 30)
        crowd = [self.worker() for _ in range(20)]
        for worker in crowd:
            worker.sync()
        for worker in crowd * 2:  # The last of these leave their batches in the inbox.
            self._serve(worker, SEGMENTS[0], 3)

    def rows(self):
        """Give the SQLite ids of the undamaged rows, by table."""
        self.path.write_bytes(self._contents)
        found = defaultdict(list)
        with closing(sqlite3.connect(self.path)) as database:
            for table, id in database.execute("SELECT shelf, rowid FROM satcore_rows"):
                found[table].append(id)
        return found

    def _finish(self):
        """Repeat some clicks, close every window, and give the totals and the open decisions."""
        with self.worker() as worker:
            for ticket in self._tickets[-200::6]:
                worker.reward(ticket)
            for _ in range(2):
                self.time += 2 * WINDOW
                worker.sync()
        found = serving.read(self.url)
        totals = {name: found.totals(name) for name in found.segments}
        left_open = found._replica.layout["open"]
        return (
            {name: (each.counts.sum(), each.sums.sum()) for name, each in totals.items()},
            sum(abs(s.rows()[1][:, left_open]).sum() for s in found._replica.segments.values()),
        )

    def trial(self, row, rng):
        self.path.write_bytes(self._contents)
        self.time = self._start
        _damage(self.path, row, rng)
        if rng.random() < 0.5:  # A worker meets it first.
            self.worker().close()
        with closing(store_at(self.url, "default")) as store:
            found = _checking.inspect(store, "default")
            mended = _checking.repair(store, found) if found.unmended or found.mended else {}
            _checking.forget(store, list(mended))
            totals, left_open = self._finish()
            after = _checking.inspect(store, "default")
        losses = [each.loss or (0, 0) for each in mended.values()]
        decisions, rewards = (sum(loss[i] for loss in losses) for i in (0, 1))
        whole = self._undamaged[0]
        lost = sum(np.subtract(whole[name], totals.get(name, (0, 0))) for name in whole)
        counts, sums = np.asarray(lost).tolist()
        return Outcome(
            is_reported=bool(mended),
            is_harmless=totals == whole,
            is_covered=0 <= counts <= decisions and 0 <= sums <= decisions + rewards,
            is_repaired=not (after.unmended or after.mended or left_open),
        )


def _damage(path, row, rng):
    """Delete the row, or flip a bit of its value, its key or its table's name."""
    with closing(sqlite3.connect(path)) as database, database:
        column = rng.choice([None, None, "value", "value", "value", "key", "shelf"])
        query = f"SELECT CAST({column or 'value'} AS BLOB) FROM satcore_rows WHERE rowid = ?"
        cell = bytearray(database.execute(query, [row]).fetchone()[0])
        if column is None or not cell:
            database.execute("DELETE FROM satcore_rows WHERE rowid = ?", [row])
            return
        cell[rng.randrange(len(cell))] ^= 1 << rng.randrange(8)
        new = "?" if column == "value" else "CAST(? AS TEXT)"
        update = f"UPDATE OR REPLACE satcore_rows SET {column} = {new} WHERE rowid = ?"
        database.execute(update, [bytes(cell), row])


def trials(kind, folder, rounds):
    """Damages each table in turn, that many times, and gives its name with the outcome."""
    rng, deployment = random.Random(kind), Deployment(kind, folder)
    for table, rows in sorted(deployment.rows().items()) * rounds:
        yield table, deployment.trial(rng.choice(rows), rng)
