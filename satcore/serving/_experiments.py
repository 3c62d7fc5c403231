"""Experiments: it checks its arguments, and puts the parts together that run many tests."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from satcore import _checks as check
from satcore import _state
from satcore._core.selection.catalogue import Catalogue
from satcore._core.serving.experiments import ExperimentsCore, ServedTest, TestRequests, test_name
from satcore._core.serving.plan import MOST_ARMS_IN_TEST, TestPlan, first_key_of
from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore._core.values import read_arms
from satcore._seeding import Seed
from satcore._stats.families import FAMILIES, REVENUE
from satcore.bandits._policy import checked_rule
from satcore.bandits._thresholds import Threshold, control_of, control_position
from satcore.bandits._totals import Totals
from satcore.bandits._verdict.judge import TestFamily, checked_family
from satcore.bandits._verdict.record import Verdict
from satcore.serving._accumulators import archive
from satcore.serving._accumulators.experiment_stats import TestStats
from satcore.serving._experiment_edits import DeleteTest, FinishTest, OpenTest
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._reports import SegmentStatus
from satcore.serving._rules import LiveRules
from satcore.serving._served_tests import ServedTests, ended
from satcore.serving._settings import Combine, Settings
from satcore.serving._statistics import DenseStats
from satcore.serving._stores.protocol import FOREVER, NEVER
from satcore.serving._worker import CoreOptions, SyncEvery, Syncing


class Experiments(TestRequests, Syncing):
    """Runs many small tests at once, each with its own arms and an end, on several workers.

    Each test is a `SatThompson` that allows for rates that rise or fade together. It loads and
    syncs as a `Recommender` does, whose options it has besides those below. One object may be
    shared by threads, and may be forked.

    Args:
        threshold: A `WithinBest`, an `AboveControl` or a mean reward, unless `open` gives another.
        family: "bernoulli" for rewards in [0, 1], such as clicks; or "revenue".
        holdout: The share of a running test's traffic that is kept for its control. It speeds up
            the proof that another arm is better.
        reward_cap: For revenue: the rule and the verdict count a larger reward as this much, so
            that one huge order cannot decide a test. `totals` and `status` keep the whole amount.
        detect_changes: As for `SatThompson`. After a change, a verdict's leader and advice rest on
            what the rule remembers, and its proof on the whole test.

    >>> import satcore as sc
    >>> with Experiments(sc.WithinBest(0.1), window=300) as tests:
    ...     tests.open("article-17", ["original", "b", "c"], expires=timedelta(days=2))
    ...     tests.reward(tests.decide("article-17", user="cookie-1").ticket)
    ...     tests.finish("article-17", ship="b"), tests.decide("article-17").arm
    'accepted'
    ('b', 'b')
    """

    def __init__(
        self,
        threshold: Threshold,
        *,
        window: timedelta | float,
        store: str | None = None,
        secret: str | bytes | Sequence[str | bytes] | None = None,
        name: str = "default",
        family: TestFamily = "bernoulli",
        combine: Combine | None = None,
        holdout: float = 0.0,
        reward_cap: float | None = None,
        detect_changes: bool = True,
        half_life: timedelta | float | None = None,
        explore: float = 0.01,
        trial: float = 0.0,
        sync_every: SyncEvery = "auto",
        retention: timedelta | float = timedelta(days=1),
        queue_limit: int = 1_000_000,
        seed: Seed = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        options = CoreOptions.checked(name, clock, queue_limit, seed)
        rule = {"threshold": threshold, "family": checked_family(family)}
        spec = checked_rule("SatThompson", {**rule, "detect_changes": detect_changes})
        if not 0 <= (holdout := check.real("holdout", holdout)) < 1:
            raise ValueError(f"holdout must be at least 0 and below 1, not {holdout}")
        if reward_cap is not None and not FAMILIES[spec.family].has_amounts:
            raise ValueError("reward_cap is for family='revenue'")
        settings = replace(
            Settings.checked(spec, window, half_life, combine),
            kind="tests",
            figures=REVENUE.columns,
            reward_cap=None if reward_cap is None else check.positive("reward_cap", reward_cap),
        )
        rules = LiveRules(spec, explore, trial, options.stream)
        self._start(ExperimentsCore(settings, *options))
        self._rules, self._tests = rules, ServedTests(self._core, settings, rules, holdout)
        self._connect(
            settings,
            CatalogueVersion.first([]),  # each test has a catalogue of its own
            self._tests,
            store=store,
            secret=secret,
            name=name,
            retention=retention,
            sync_every=sync_every,
            clock=clock,
        )
        self._core.archived = partial(self._tests.archived, self._syncer)

    @property
    def ids(self) -> tuple[str, ...]:
        """The tests that are running, or are finished and not archived yet, sorted."""
        _ = self._loaded
        return tuple(sorted(self._core.ids()))

    def _open(self, id: object, arms: object, expires: object, threshold: object) -> None:
        """Do what `open` could not settle with one look-up."""
        name, given, syncer = test_name(id), _checked_arms(arms), self._syncer
        own = None if threshold is None else self._rules.checked_threshold(threshold)
        rule = self._rules.spec.threshold if own is None else own
        control = control_position(control_of(rule), given)
        if control and control_of(rule) is not None:
            raise ValueError(f"the control {control_of(rule)!r} must be a test's first arm")
        arms = (given[control], *given[:control], *given[control + 1 :])
        length = None if expires is None else check.microseconds("expires", expires)
        now = self._core.now()
        plan = TestPlan.new(arms, FOREVER if length is None else now + length)
        with syncer.state.edit_lock:
            known = self._core.test(name) or self._tests.archived(syncer, name)
            if known is None and not self._is_deleted(name):
                edit = OpenTest(name, plan, own, length)
                self._tests.change(syncer, edit, self._tests.opened(name, plan))
        if known is not None and known.first_key not in map(first_key_of, (arms, given)):
            own_arms = f"the arms {list(known.arms)}, not" if all(known.arms) else "other arms than"
            raise ValueError(
                f"the test {name!r} has {own_arms} {list(given)}: open the new test under "
                "another id"
            )

    def _is_deleted(self, name: str) -> bool:
        """Tell whether an id that this worker does not serve has been deleted."""
        deleted = self._syncer.ledger.replica.deleted
        return self._tests.has_unsynced_change(name) or key_of(name) in deleted

    def finish(self, id: str, ship: str | None = None) -> str:
        """End a test, so that `decide` gives one arm from now on, and return that arm.

        It is `ship`, or by default the leader as of the last sync; without any click, the control.
        A finished test keeps its arm, unless `ship` names another. Other workers follow at a sync.
        """
        self._core.require_ready()
        found = self._with_statistics(id)[0]
        with self._syncer.state.edit_lock:
            self._core.require_test(id)
            test = self._core.test(test_name(id)) or found
            if ship is not None and check.text("ship", ship) not in test.arms:
                raise ValueError(f"the test {id!r} has no arm {ship!r}, only {list(test.arms)}")
            position = test.leader if ship is None else test.arms.index(ship)
            edit = FinishTest(test_name(id), test.arms[position], overrides=ship is not None)
            if ship is not None or test.ends_at != NEVER:
                self._tests.change(self._syncer, edit, ended(test, position))
        return edit.arm

    def delete(self, id: str) -> None:
        """Free a test, at once on this worker, and at a sync in the store and the other workers.

        Its id stays taken: `open` and `delete` do nothing, `decide` raises `KeyError`, and a late
        reward is left out.
        """
        self._core.require_ready()
        name = test_name(id)
        with self._syncer.state.edit_lock:
            if self._core.test(name) is not None or not self._is_deleted(name):
                self._core.require_test(name)
                self._tests.change(self._syncer, DeleteTest(name), None)

    def verdict(
        self, id: str, slack: float | None = None, confidence: float = 0.95
    ) -> Verdict[str]:
        """Judge a test as of the last sync, from the decisions made before it ended.

        It holds when all the rates rise or fade together while the traffic shifts between the arms.
        `slack` is by default that of the test's `WithinBest`, or else 0.1.
        """
        (test, stats), ledger = self._with_statistics(id), self._syncer.ledger
        self._syncer.require_all_clicks()
        plan = TestPlan(test.arms, test.first_key, test.ends_at, None)
        if test.ends_at == NEVER:
            plan = plan._replace(shipped=test.leader)
        with ledger.lock:
            figures = TestStats(ledger.settings, ledger.replica.layout, plan, stats)
        return figures.verdict(self._core.now(), slack, confidence)

    def status(self, id: str, confidence: float = 0.95) -> SegmentStatus[str]:
        """Report a test's raw counts and shares as of the last sync. `verdict` compares arms."""
        (arms, stats), syncer = self._stats(id), self._syncer
        syncer.require_all_clicks()
        return stats.status(arms, syncer.ledger.settings, syncer.time, check.confidence(confidence))

    def totals(self, id: str) -> Totals[str]:
        """Give a test's closed decisions as of the last sync, with those after it ended."""
        arms, stats = self._stats(id)
        return stats.totals(arms)

    def _stats(self, id: str) -> tuple[tuple[str, ...], DenseStats]:
        (test, stats), ledger = self._with_statistics(id), self._syncer.ledger
        with ledger.lock:
            return test.arms, DenseStats.of_test(ledger.replica, stats, test.arms)

    def _with_statistics(self, id: str) -> tuple[ServedTest, StoredStats | None]:
        """Give a test with all its arms, and its statistics. An archived one's are read now."""
        syncer = self._loaded
        test, ledger = self._core.require_test(id), syncer.ledger
        with ledger.lock:
            if test.key not in ledger.replica.outcomes:
                return test, ledger.replica.test(test.key, test.arms)
        with syncer.state.sync_lock, _state.loading(f"the store {ledger.store}"):
            found = ledger.store.read(partial(archive.read, ledger.replica, [test.key]))
        if test.key not in found:  # another worker has restored or deleted it meanwhile
            syncer.sync()
            test = self._core.require_test(id)
            return test, ledger.replica.test(test.key, test.arms)
        stats = found[test.key]
        assert stats.test is not None
        return ended(self._tests.opened(id, stats.test), test.leader), stats

    def __repr__(self) -> str:
        if "_own_syncer" not in vars(self):
            return object.__repr__(self)
        tests, store = len(self._core.ids()), self._syncer.ledger.store
        return f"<Experiments {self._name!r}: {tests:,} test{'s' * (tests != 1)}, in {store}>"


def _checked_arms(arms: object) -> tuple[str, ...]:
    if isinstance(arms, set | frozenset):
        raise TypeError("a test's arms need an order, which a set has not: give a list")
    names = [check.text("a test's arm", arm) for arm in read_arms(arms)]
    if not 2 <= len(names) <= MOST_ARMS_IN_TEST:
        raise ValueError(
            f"a test needs from 2 to {MOST_ARMS_IN_TEST:,} arms, but it has {len(names):,}"
        )
    Catalogue(list(names))  # refuses a repeated arm
    return tuple(names)
