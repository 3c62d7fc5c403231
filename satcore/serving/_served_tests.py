"""Keeps the tests that requests draw from in step with the replica and this worker's calls."""

import heapq
from collections.abc import Sequence

from satcore._core.serving.experiments import ExperimentsCore, ServedTest
from satcore._core.serving.tickets import key_of
from satcore.serving._accumulators.archive import Outcome, archived_at
from satcore.serving._accumulators.experiment_stats import TestStats
from satcore.serving._experiment_edits import ArchiveTest, ExpireTest, TestEdit
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.replica import Replica
from satcore.serving._refresh import Refresher
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import FOREVER
from satcore.serving._switching import giving_way
from satcore.serving._syncer import Syncer


class ServedTests(Refresher[ExperimentsCore]):
    """A call such as `finish` changes a test here at once, and the store at the next sync.

    Until then, no sync overwrites that test.
    """

    def __init__(self, core: ExperimentsCore, settings: Settings) -> None:
        super().__init__(core, settings)
        self._unsynced: dict[str, TestEdit] = {}  # each test's latest edit
        # A heap of the times at which running tests expire, and finished ones are archived.
        self._expiries: list[tuple[int, str]] = []
        self._expiring: dict[str, int] = {}  # the entries of the heap that are in force

    def change(self, syncer: Syncer, edit: TestEdit, test: ServedTest | None) -> None:
        """Queue an edit, and serve its outcome. The caller holds the syncer's edit lock."""
        syncer.add_edit(edit)
        self._unsynced[edit.segment] = edit
        self._core.put_segment(edit.segment, test)

    def has_unsynced_change(self, name: str) -> bool:
        return name in self._unsynced

    def archived(self, syncer: Syncer, name: str) -> ServedTest | None:
        """Give the test of an id that requests do not find, if it is archived or just restored.

        Of an archived test's arms, only the shipped one has its name.
        """
        key, ledger = key_of(name), syncer.ledger
        with ledger.lock:
            outcome, stats = ledger.replica.outcomes.get(key), ledger.replica.segments.get(key)
            plan = None if stats is None else stats.test
        if name in self._unsynced:
            return None
        if outcome is not None:
            plan = Outcome.decode(outcome).as_plan()
        return None if plan is None or plan.shipped is None else ServedTest(key, plan)

    def at_expiry(self, syncer: Syncer, test: ServedTest) -> int:
        """Give the position of the arm that the next sync would end an expired test with."""
        ledger = syncer.ledger
        with ledger.lock:
            layout, stats = (
                ledger.replica.layout,
                ledger.replica.test(test.key, test.plan.first_key),
            )
            figures = TestStats(self._settings, layout, test.plan, stats)
        return figures.at_expiry()

    def _start_anew(self, replica: Replica) -> None:
        self._expiries, self._expiring = [], {}

    def _drop(self, syncer: Syncer, name: str) -> None:
        self._expiring.pop(name, None)
        with syncer.state.edit_lock:
            if name not in self._unsynced:
                self._core.put_segment(name, None)

    def _update(
        self, syncer: Syncer, replica: Replica, keys: set[int], edits: Sequence[Edit]
    ) -> None:
        names = {name for key in keys if (name := replica.segments[key].name) is not None}
        lock = syncer.state.edit_lock
        for edit in edits:
            if isinstance(edit, TestEdit):
                names.add(edit.segment)
                with lock:
                    if self._unsynced.get(edit.segment) is edit:
                        del self._unsynced[edit.segment]
        for name in giving_way(names):
            test = self._from_replica(replica, name)
            with lock:
                if name not in self._unsynced:
                    self._core.put_segment(name, test)
        if not self._unsynced:
            with lock:
                self._unsynced = dict(self._unsynced)  # a dict keeps its memory when it is emptied
        self._queue_expiries(syncer, replica)

    def _from_replica(self, replica: Replica, name: str) -> ServedTest | None:
        stats = replica.segments.get(key := key_of(name))
        if stats is None or (plan := stats.test) is None:
            self._expiring.pop(name, None)
            return None
        due = plan.expires_at if plan.shipped is None else archived_at(plan, self._settings)
        if due != self._expiring.get(name, FOREVER):
            self._expiring[name] = due
            heapq.heappush(self._expiries, (due, name))
        served = self._core.segment(name)
        is_the_same = served is not None and served.plan is plan and served.last_arm < 0
        return served if is_the_same else ServedTest(key, plan)

    def _queue_expiries(self, syncer: Syncer, replica: Replica) -> None:
        """Have this worker's next fold finish the expired tests, and archive the idle ones.

        By now, this worker's clock has been checked.
        """
        while self._expiries and self._expiries[0][0] <= syncer.proven_time:
            time, name = heapq.heappop(self._expiries)
            if self._expiring.get(name) == time:
                del self._expiring[name]
                plan = replica.segments[key_of(name)].test
                assert plan is not None
                is_running = plan.shipped is None
                syncer.add_edit(
                    ExpireTest(name) if is_running else ArchiveTest(name, plan.counted_at)
                )
        if len(self._expiries) > 2 * len(self._expiring) + 1000:  # most have been deleted
            self._expiries = sorted((time, name) for name, time in self._expiring.items())
