"""Experiments: it checks its arguments, and puts the parts together that run many tests."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from satcore import _checks as check
from satcore import _state
from satcore._core.serving.experiments import ExperimentsCore, ServedTest, TestRequests, test_name
from satcore._core.serving.plan import TestPlan, first_key_of
from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore._seeding import Seed
from satcore._stats.families import GAUSSIAN, REVENUE, TestFamily
from satcore.bandits._alternatives import names_alternatives
from satcore.bandits._limits import Limits
from satcore.bandits._policy import checked_rule
from satcore.bandits._thresholds import Threshold, control_of
from satcore.bandits._totals import Totals
from satcore.bandits._verdict import inputs
from satcore.bandits._verdict.judge import checked_family
from satcore.bandits._verdict.record import Verdict
from satcore.serving._accumulators import archive
from satcore.serving._accumulators.experiment_stats import TestStats
from satcore.serving._accumulators.traffic import TestTraffic
from satcore.serving._early_syncs import EarlySyncs
from satcore.serving._experiment_arms import in_order, names_of, no_such_arm, wrong_size
from satcore.serving._experiment_edits import (
    AddTestArms,
    DeleteTest,
    EditArms,
    FinishTest,
    OpenTest,
    RemoveTestArms,
)
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.crowding import Effort
from satcore.serving._reports import SegmentStatus
from satcore.serving._rules import LiveRules
from satcore.serving._served_tests import ServedTests
from satcore.serving._settings import Combine, Settings
from satcore.serving._statistics import DenseStats
from satcore.serving._stores.protocol import FOREVER
from satcore.serving._syncer import logger
from satcore.serving._worker import CoreOptions, SyncEvery, Syncing


class Experiments(TestRequests, Syncing):
    """Runs many small tests at once, each with its own arms and an end, on several workers.

    A test has a fixed split, or else is a `SatThompson` that allows for rates that rise or fade
    together, and moves its users gently. It loads and syncs as a `Recommender` does, whose options
    it has besides those below. One object may be shared by threads, and may be forked. It uses
    one connection and one thread, however many tests there are. Ids, arms and users are any text.

    The first `open` of an id fixes the test's arms. If two workers open it with different arms, the
    first to sync wins, and the other logs the conflict. Arms may be given as a set, which has no
    first element, only if one of them is named as the control.

    A finished test that has had no view for a week is archived. It leaves `ids`, and the workers
    keep only its shipped arm, which `decide` still returns. `verdict`, `status` and `totals` then
    read its figures from the store, and the commands still list it. A new view restores it.

    Args:
        threshold: A `WithinBest`, an `AboveControl` or a mean reward, unless `open` gives another.
        family: "bernoulli" for rewards in [0, 1], such as clicks; or "revenue".
        lower_is_better: Whether the rewards are harms, such as errors, as for `SatThompson`.
        holdout: The share of a running test's traffic that is kept for its control. It speeds up
            the proof that another arm is better. It has no effect on a fixed split, nor have
            `explore` and `trial`.
        reward_cap: For revenue: the rule and the verdict count a larger reward as this much, so
            that one huge order cannot decide a test. `totals` and `status` keep the whole amount.
        detect_changes: As for `SatThompson`. After a change, a verdict's leader and advice rest on
            what the rule remembers, and its proof on the whole test.
        limits: As for `SatThompson`. A decision without a value counts as 0, unless its limit says
            otherwise. Unless the split is fixed, an arm that breaks one loses its traffic. It is
            never shipped, but if every arm breaks one, the test ends with its control.

    >>> import satcore as sc
    >>> with Experiments(sc.WithinBest(0.1), window=300) as tests:
    ...     tests.open("article-17", ["original", "b", "c"], expires=timedelta(days=2))
    ...     tests.reward(tests.decide("article-17", user="cookie-1").ticket)
    ...     tests.finish("article-17", ship="b"), tests.decide("article-17").arm
    'accepted'
    ('b', 'b')
    """

    @names_alternatives(features="use ContextualSatThompson, or open a test for each category")
    def __init__(
        self,
        threshold: Threshold,
        *,
        window: timedelta | float,
        store: str | None = None,
        secret: str | bytes | Sequence[str | bytes] | None = None,
        name: str = "default",
        family: TestFamily = "bernoulli",
        lower_is_better: bool = False,
        combine: Combine | None = None,
        holdout: float = 0.0,
        reward_cap: float | None = None,
        detect_changes: bool = True,
        limits: Limits | None = None,
        half_life: timedelta | float | None = None,
        explore: float = 0.01,
        trial: float = 0.0,
        sync_every: SyncEvery = "auto",
        retention: timedelta | float = timedelta(days=3),
        queue_limit: int = 1_000_000,
        seed: Seed = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        options = CoreOptions.checked(name, clock, queue_limit, seed)
        if family == GAUSSIAN.name:
            raise ValueError(
                "a test's lift needs means above 0: use a Recommender for Gaussian rewards, or "
                "family='revenue' for amounts"
            )
        rule = {"threshold": threshold, "family": checked_family(family)}
        flags = {"lower_is_better": lower_is_better, "detect_changes": detect_changes}
        spec = checked_rule("SatThompson", {**rule, **flags, "limits": limits})
        if not 0 <= (holdout := check.real("holdout", holdout)) < 1:
            raise ValueError(f"holdout must be at least 0 and below 1, not {holdout}")
        if reward_cap is not None and not spec.metric.family.has_amounts:
            raise ValueError("reward_cap is for family='revenue'")
        settings = replace(
            Settings.checked(spec, window, half_life, combine),
            kind="tests",
            figures=REVENUE.columns,
            reward_cap=None if reward_cap is None else check.positive("reward_cap", reward_cap),
        )
        rules = LiveRules(spec, explore, trial, options.stream)
        self._start(ExperimentsCore(settings, *options))
        self._rules, self._tests = rules, ServedTests(self._core, settings)
        bare_rules = LiveRules(spec, 0, 0, options.stream)
        self._traffic = TestTraffic(settings, bare_rules, rules.shares, holdout)
        self._connect(
            settings,
            CatalogueVersion.first([]),  # each test has a catalogue of its own
            self._tests,
            learners=[self._traffic],
            store=store,
            secret=secret,
            name=name,
            retention=retention,
            sync_every=sync_every,
            clock=clock,
        )
        self._early_syncs = EarlySyncs(self._syncer, self._lifecycle.pause)
        self._core.ask_store = self._early_syncs.ask
        self._core.at_expiry = partial(self._tests.at_expiry, self._syncer)
        self._core.archived = partial(self._tests.archived, self._syncer)

    @property
    def ids(self) -> tuple[str, ...]:
        """The tests that are running, or are finished and not archived yet, sorted."""
        _ = self._loaded
        return tuple(sorted(self._core.names()))

    def _open(
        self, id: object, arms: object, expires: object, threshold: object, split: object
    ) -> None:
        """Do what `open` could not settle with one look-up."""
        name, syncer = test_name(id), self._syncer
        own = None if threshold is None else self._rules.checked_threshold(threshold)
        rule = self._rules.spec.threshold if own is None else own
        given, ordered = in_order(arms, control_of(rule))
        length = None if expires is None else check.microseconds("expires", expires)
        with syncer.state.edit_lock:
            known = self._core.segment(name) or self._tests.archived(syncer, name)
            if known is None and not self._is_deleted(name):
                plan = self._new_plan(ordered, length, split)
                test = ServedTest(key_of(name), plan)
                self._tests.change(syncer, OpenTest(name, plan, own, length), test)
        if known is None:
            return
        if not any(map(known.plan.has_had, (ordered, given))):
            known = self._edited_elsewhere(name, known, ordered)
        # After an edit, the split may name other arms.
        can_compare = split is not None and not known.plan.edits and known.plan.shipped is None
        if can_compare and not known.plan.has_split(inputs.shares(split, ordered).tolist()):
            logger.warning("the test %r keeps its shares: only the first open sets a split", name)
        stated = dict(split) if isinstance(split, Mapping) else None
        known.opened_with = given, split if isinstance(split, str) else stated

    def _new_plan(self, arms: tuple[str, ...], length: int | None, split: object) -> TestPlan:
        if len(arms) < 2:
            raise wrong_size(len(arms))
        shares = self._traffic.first_shares(len(arms))
        if split is not None:
            shares = tuple(inputs.shares(split, arms).tolist())
        expires_at = FOREVER if length is None else self._core.now() + length
        plan = TestPlan(arms, first_key_of(arms), expires_at, None)
        return plan._replace(shares=shares, is_fixed=split is not None)

    def _edited_elsewhere(self, name: str, test: ServedTest, arms: tuple[str, ...]) -> ServedTest:
        """Give the test if another worker has just given it these arms, and else refuse them."""
        self._early_syncs.ask(name, first_key_of(arms))
        test = self._core.segment(name) or test
        if test.plan.has_had(arms):
            return test
        own = "other arms than"
        if test.plan.shipped is None:
            own = f"the arms {list(test.plan.current_arms)}, not"
        raise ValueError(
            f"the test {name!r} has {own} {list(arms)}: change a running test with add_arms and "
            "remove_arms, or open a new one under another id"
        )

    def add_arms(self, id: str, arms: Iterable[str]) -> None:
        """Add arms to a running test, at once on this worker, and at a sync on the others.

        Each new arm starts with an equal share of the traffic. In a fixed split it keeps that
        share. Otherwise it keeps it until it has had ten clicks, or enough views for ten. It is
        compared with the control only on the users who are drawn after it was added. An arm that
        the test has already stays as it is, and a removed arm comes back with its figures.

        This method and `remove_arms` sync at once. A worker that meets an unknown list of arms, or
        a ticket of an unknown arm, asks the store before it refuses. Neither of these early syncs
        happens without a background thread, and by default there is none if you pass a `clock`.
        """
        self._edit_arms(AddTestArms, id, names_of(arms))

    def remove_arms(self, id: str, arms: Iterable[str]) -> None:
        """Stop showing arms of a running test, at once on this worker, and at a sync on the others.

        Their users go to the other arms. They leave the verdict, but stay in `totals` and `status`.
        Removing the control, or an arm that the test has never had, raises `ValueError`.
        """
        names, plan = names_of(arms), self._with_statistics(id)[0].plan
        if plan.arms[0] in names:
            raise ValueError(f"{plan.arms[0]!r} is the control, so it cannot be removed")
        if unknown := [name for name in names if name not in plan.arms]:
            raise no_such_arm(id, unknown[0], plan)
        self._edit_arms(RemoveTestArms, id, names)

    def _edit_arms(self, kind: type[EditArms], id: str, names: tuple[str, ...]) -> None:
        self._core.require_ready()
        found = self._with_statistics(id)[0]
        with self._syncer.state.edit_lock:
            self._core.require_test(id)
            test = self._core.segment(test_name(id)) or found
            edit = kind(test_name(id), names, test.plan)
            if (plan := edit.edited(test.plan)) is test.plan:
                return
            if self._core.now() >= test.ends_at:
                raise ValueError(
                    f"the test {id!r} has ended, so its arms cannot change: finish can ship "
                    "another of them, and a new test needs another id"
                )
            served = ServedTest(test.key, plan)
            self._tests.change(self._syncer, replace(edit, served=plan), served)
        self._early_syncs.sync()  # so that any worker can look up the list that its `open` now gets

    def _is_deleted(self, name: str) -> bool:
        """Tell whether an id that this worker does not serve has been deleted."""
        deleted = self._syncer.ledger.replica.deleted
        return self._tests.has_unsynced_change(name) or key_of(name) in deleted

    def finish(self, id: str, ship: str | None = None) -> str:
        """End a test, so that `decide` gives one arm from now on, and return that arm.

        It is `ship`, or by default the leader as of the last sync; without any click, the control.
        A finished test keeps its arm, unless `ship` names another. Other workers follow at a sync.

        With limits, the default is the best arm that qualifies. The control qualifies if it breaks
        no limit, and another arm if it is also 90% likely to keep each limit. If no arm qualifies,
        the default is the best arm that breaks no limit, or else the control. So it may differ from
        the verdict's `leader`, which need only break no limit, but not once the verdict is `done`.
        Naming an arm that breaks a limit in `ship` raises `ValueError`, unless it is the control.
        """
        self._core.require_ready()
        found, figures = self._figures(id)
        has_expired = self._core.now() >= found.plan.expires_at
        broken = dict(zip(found.plan.current_arms, figures.limits.broken, strict=True))
        chosen = found.plan.arms[figures.at_expiry() if has_expired else figures.leader()]
        with self._syncer.state.edit_lock:
            self._core.require_test(id)
            plan = (self._core.segment(test_name(id)) or found).plan
            if ship is not None and check.text("ship", ship) not in plan.current_arms:
                raise no_such_arm(id, ship, plan)
            if ship is not None and ship != plan.arms[0] and (names := broken.get(ship)):
                raise ValueError(f"{ship!r} cannot be shipped: it breaks the limit on {names[0]!r}")
            if ship is None and plan.shipped is not None:
                return plan.arms[plan.shipped]
            chosen = chosen if ship is None else ship
            position = plan.arms.index(chosen) if chosen in plan.current_arms else 0
            edit = FinishTest(test_name(id), plan.arms[position], overrides=ship is not None)
            ended = ServedTest(found.key, plan._replace(shipped=position))
            self._tests.change(self._syncer, edit, ended)
        return edit.arm

    def delete(self, id: str) -> None:
        """Free a test, at once on this worker, and at a sync in the store and the other workers.

        Its id stays taken: `open` and `delete` do nothing, `decide` raises `KeyError`, and a late
        reward is left out.
        """
        self._core.require_ready()
        name = test_name(id)
        with self._syncer.state.edit_lock:
            if self._core.segment(name) is not None or not self._is_deleted(name):
                self._core.require_test(name)
                self._tests.change(self._syncer, DeleteTest(name), None)

    def verdict(
        self, id: str, slack: float | None = None, confidence: float = 0.95
    ) -> Verdict[str]:
        """Judge a test as of the last sync, from the decisions made before it ended.

        It holds when all the rates rise or fade together while the traffic shifts between the arms,
        and when users return, if `decide` is told their `user` or `previous`. `slack` is by default
        that of the test's `WithinBest`, or else 0.1.
        """
        figures = self._figures(id)[1]
        self._syncer.require_all_clicks()
        return figures.verdict(self._core.now(), slack, confidence)

    def _figures(self, id: str) -> tuple[ServedTest, TestStats]:
        (test, stats), ledger = self._with_statistics(id), self._syncer.ledger
        with ledger.lock:
            return test, TestStats(ledger.settings, ledger.replica.layout, test.plan, stats)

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
            return test.plan.arms, DenseStats.of_test(ledger.replica, stats, test.plan)

    def _with_statistics(self, id: str) -> tuple[ServedTest, StoredStats | None]:
        """Give a test with all its arms, and its statistics. An archived one's are read now."""
        syncer = self._loaded
        test, ledger = self._core.require_test(id), syncer.ledger
        with ledger.lock:
            if test.key not in ledger.replica.outcomes:
                return test, ledger.replica.test(test.key, test.plan.first_key)
        with syncer.state.sync_lock, _state.loading(f"the store {ledger.store}"):
            found = ledger.store.read(partial(archive.read, ledger.replica, [test.key]))
        if test.key not in found:  # another worker has restored or deleted it meanwhile
            syncer.sync(Effort.LEAST)
            test = self._core.require_test(id)
            return test, ledger.replica.test(test.key, test.plan.first_key)
        stats = found[test.key]
        assert stats.test is not None
        return ServedTest(test.key, stats.test), stats

    def __repr__(self) -> str:
        if "_own_syncer" not in vars(self):
            return object.__repr__(self)
        tests, store = len(self._core.names()), self._syncer.ledger.store
        return f"<Experiments {self._name!r}: {tests:,} test{'s' * (tests != 1)}, in {store}>"
