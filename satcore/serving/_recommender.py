"""The Recommender: it checks its arguments, and puts a worker's parts together."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Self, cast

import numpy as np

from satcore import _checks as check
from satcore._core.serving.core import RecommenderCore, Requests, segment_name
from satcore._core.serving.decision import Decision
from satcore._core.serving.tickets import Signer, key_of
from satcore._core.stream import Stream
from satcore._resumable import rule_named
from satcore._seeding import Seed, entropy_from
from satcore._text import utf8
from satcore.bandits._policy import ArmT, Policy, runs_compiled
from satcore.bandits._thompson import DEFAULT_PATIENCE
from satcore.bandits._totals import Totals
from satcore.serving._labels import Labels
from satcore.serving._ledger import edits
from satcore.serving._ledger.accumulate import COUNT_AND_SUM
from satcore.serving._ledger.catalogue import UNSYNCED, CatalogueVersion
from satcore.serving._ledger.clock import FleetClock
from satcore.serving._ledger.ledger import Ledger
from satcore.serving._lifecycle import Lifecycle
from satcore.serving._refresh import Refresher
from satcore.serving._reports import Health, SegmentStatus, SyncReport
from satcore.serving._rules import LiveRules
from satcore.serving._settings import Settings, read_secrets
from satcore.serving._statistics import DenseStats, segment_names
from satcore.serving._stores import store_at
from satcore.serving._syncer import Syncer, logger


class Recommender(Requests[ArmT]):
    """Serves a policy's choices from several workers, and learns from rewards that come late.

    Only `sync` and `close` do I/O. One Recommender may be shared by threads, and may be forked.
    Lengths of time are timedeltas or seconds.

    Args:
        policy: Gives the rule and the first catalogue. Its statistics are ignored.
        window: How long a decision waits for its reward, before it counts as 0.
        store: None for memory, "sqlite:///path", "redis://host" or "postgresql://user@host/db".
        secret: Signs the tickets. Of several, the first signs and all verify.
        name: Separates deployments that share a store or a secret.
        thresholds: Other thresholds than the policy's, by segment.
        half_life: The time in which an observation loses half its weight, or None.
        explore: The share of the traffic that is spread over all eligible arms.
        trial: The share that is spread over the eligible arms that are untried, if any.
        sync_every: If given, a background thread syncs this often.
        retention: How long after its window a decision or reward can still be synced.
        queue_limit: The most decisions, and the most rewards, that wait for a sync.
        seed: Seeds the choices, but not the tickets. A forked child takes a fresh stream.
        clock: Gives the time in seconds.

    >>> import satcore as sc
    >>> with Recommender(sc.SatThompson(["a", "b"], 0.02), window=1800) as recommender:
    ...     decision = recommender.decide(exclude=["a"])
    ...     decision.arm, decision.propensity, recommender.reward(decision.ticket)
    ('b', 1.0, 'accepted')
    """

    def __init__(
        self,
        policy: Policy[ArmT],
        *,
        window: timedelta | float,
        store: str | None = None,
        secret: str | bytes | Sequence[str | bytes] | None = None,
        name: str = "default",
        thresholds: Mapping[str, float] | None = None,
        half_life: timedelta | float | None = None,
        explore: float = 0.01,
        trial: float = 0.0,
        sync_every: timedelta | float | None = None,
        retention: timedelta | float = timedelta(days=1),
        queue_limit: int = 1_000_000,
        seed: Seed = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        _check_template(policy)
        if not callable(clock):
            raise TypeError(f"clock must be a function that gives seconds, not {clock!r}")
        spec, name = policy._rule, check.text("name", name)
        stream = Stream(np.random.SeedSequence(entropy_from(seed)), False)
        rules, labels = LiveRules(spec, explore, trial, stream), Labels(policy.arms[0])
        settings = Settings(
            check.microseconds("window", window),
            None if half_life is None else check.microseconds("half_life", half_life),
            spec.name,
            {option: value for option, value in spec.options.items() if not callable(value)},
            rules.checked_thresholds({} if thresholds is None else thresholds),
            spec.family,
            COUNT_AND_SUM,
        )
        pause = None if sync_every is None else check.microseconds("sync_every", sync_every) / 1e6
        catalogue = CatalogueVersion.first(labels.catalogue(policy.arms))
        core = RecommenderCore(
            Signer(read_secrets(secret), utf8(name)),
            clock,
            settings.window,
            check.whole("queue_limit", queue_limit, 1),
            rules.at(spec.threshold),
            {segment: rules.at(level) for segment, level in settings.thresholds.items()},
            labels.index(catalogue, UNSYNCED),
        )
        ledger = Ledger(
            store_at(store, name),
            settings,
            catalogue,
            check.microseconds("retention", retention),
            FleetClock(core.now, core.shift_time, settings.window),
        )
        self._start(core)
        self._name, self._rules, self._labels = name, rules, labels
        self._own_syncer = Syncer(core, ledger, Refresher(core, settings, rules, labels))
        self._lifecycle = Lifecycle(core, self._own_syncer, pause)

    @property
    def _syncer(self) -> Syncer:
        _ = self._core  # raises a clear error if __init__ did not run
        return self._own_syncer

    @property
    def arms(self) -> tuple[ArmT, ...]:
        """The catalogue, as of the last sync."""
        return self._as_given(self._syncer.ledger.replica.catalogue.arms)

    def _as_given(self, arms: tuple[int | str, ...]) -> tuple[ArmT, ...]:
        return cast("tuple[ArmT, ...]", self._labels.as_given(arms))

    @property
    def segments(self) -> tuple[str, ...]:
        """The segments that the store has, sorted, as of the last sync."""
        ledger = self._syncer.ledger
        with ledger.lock:
            return segment_names(ledger.replica)

    def slate(
        self,
        k: int,
        segment: str = "",
        *,
        among: Iterable[ArmT] | None = None,
        exclude: Iterable[ArmT] | None = None,
    ) -> list[Decision[ArmT]]:
        """Choose k distinct arms, each with its own ticket, by repeating `decide`.

        The slate is shorter only if fewer arms are eligible.
        """
        return self._core.slate(check.whole("k", k, 0), segment, among, exclude)

    def set_arms(self, arms: Iterable[ArmT]) -> None:
        """Replace the catalogue, for every worker, from the next sync. The latest call wins.

        The arms that stay keep their statistics. One that leaves and comes back starts afresh.
        """
        self._core.require_open()
        plain, now, syncer = self._labels.catalogue(arms), self._core.now(), self._syncer
        # Whatever the clocks say, this call comes after those that this worker knows of.
        queued = [edit.time for _, edit in syncer.edits[:] if isinstance(edit, edits.SetArms)]
        known = max([syncer.ledger.listed_at, *queued])
        syncer.add_edit(edits.SetArms(plain, max(now, known + 1)))

    def add_arms(self, arms: Iterable[ArmT]) -> None:
        """Add arms at the end of the catalogue, for every worker, from the next sync.

        Arms that it has already stay as they are. Calls on different workers all take effect.
        """
        self._core.require_open()
        self._syncer.add_edit(edits.AddArms(self._listed(arms)))

    def remove_arms(self, arms: Iterable[ArmT]) -> None:
        """Remove arms and their statistics, for every worker, from the next sync.

        Unknown arms are ignored. Calls on different workers all take effect, but the catalogue
        keeps at least one arm.
        """
        self._core.require_open()
        removal = edits.RemoveArms(frozenset(self._listed(arms)))
        ledger = self._syncer.ledger
        remaining: Sequence[int | str] = ledger.replica.catalogue.arms
        for edit in [*(edit for _, edit in self._syncer.edits[:]), removal]:
            if isinstance(edit, edits.CatalogueUpdate):
                remaining = edit.arms_after(remaining)
        if ledger.has_loaded and not remaining:
            raise ValueError("a catalogue needs at least one arm, but this would remove them all")
        self._syncer.add_edit(removal)

    def _listed(self, arms: object) -> list[int | str]:
        if isinstance(arms, int | np.integer):  # which a constructor takes for a number of arms
            raise TypeError(f"arms must be a list or another iterable, not {arms!r}")
        return self._labels.plain(arms)

    def set_threshold(self, threshold: float | None, *, segment: str = "") -> None:
        """Set one segment's threshold, for every worker, from the next sync.

        It is stored, and wins over the constructor's thresholds until None clears it.
        """
        self._core.require_open()
        level = None if threshold is None else self._rules.checked_threshold(threshold)
        self._syncer.add_edit(edits.SetThreshold(segment_name(segment), level))

    def delete_segment(self, segment: str) -> None:
        """Delete a segment, in the store and in every worker, from the next sync.

        Its statistics, open decisions, stored threshold and warm starts' keys all go. A later
        decision for that name starts it afresh.
        """
        self._core.require_open()
        name, now, queue = segment_name(segment), self._core.now(), self._core.queue
        self._syncer.add_edit(edits.DeleteSegment(name, now, (queue.worker, queue.numbered)))

    def warm_start(self, totals: Totals[ArmT], *, key: str, segment: str = "") -> None:
        """Add earlier observations at the next sync, unless `key` was used for this segment before.

        So every worker may call it at every start. Arms outside the catalogue are skipped.
        """
        self._core.require_open()
        key, segment = check.text("key", key), segment_name(segment)
        if not isinstance(totals, Totals):
            raise TypeError(f"totals must be a Totals, not a {type(totals).__name__}")
        arms, spec = self._labels.plain(totals.arms), self._rules.spec
        # A policy checks the totals, and adds up any that repeat an arm.
        constructor: Callable[..., Policy[int | str]] = rule_named(Policy, spec.name)
        policy = constructor(dict.fromkeys(arms), **spec.options)
        policy.update_totals(arms, totals.counts, totals.sums)
        distinct, found = policy._snapshot()
        keys = np.fromiter(map(key_of, distinct), np.uint64)
        self._syncer.add_edit(
            edits.WarmStart(segment, key, keys, found.tallies, found.unit_rewards)
        )

    def sync(self) -> SyncReport:
        """Carry the queued work to the store, and serve from what all workers have brought there.

        If it raises `StoreError`, the work stays queued and serving goes on. `StateError` means
        that the store is damaged, newer, or has another window, half-life or family.
        """
        self._core.require_open()
        return self._syncer.sync()

    def status(self, segment: str = "", confidence: float = 0.95) -> SegmentStatus[ArmT]:
        """Report what all workers have learned of a segment, as of the last sync."""
        stats, syncer, level = self._stats(segment), self._syncer, check.confidence(confidence)
        return stats.status(self._as_given(stats.arms), syncer.ledger.settings, syncer.time, level)

    def totals(self, segment: str = "") -> Totals[ArmT]:
        """Give the closed decisions and warm starts, without decay, as of the last sync."""
        stats = self._stats(segment)
        return stats.totals(self._as_given(stats.arms))

    def _stats(self, segment: str) -> DenseStats:
        ledger, name = self._syncer.ledger, segment_name(segment)
        with ledger.lock:
            return DenseStats(ledger.replica, name)

    def health(self) -> Health:
        """Report this worker's queue, losses, syncs and clock."""
        return self._syncer.health()

    def close(self) -> None:
        """Stop serving, and sync once more. If that raises, calling it again retries."""
        _ = self._core
        self._lifecycle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if "_own_syncer" not in vars(self):
            return object.__repr__(self)
        rule, store = self._rules.spec.name, self._syncer.ledger.store
        return f"<Recommender {self._name!r}: {rule} on {len(self.arms):,} arms, in {store}>"


def _check_template(policy: Policy[Any]) -> None:
    """Refuse a policy that cannot be served, and log what is ignored of one that can."""
    if not isinstance(policy, Policy):
        raise TypeError(f"policy must be a satcore policy, not a {type(policy).__name__}")
    if not runs_compiled(policy):
        raise TypeError(
            f"{type(policy).__name__} has its own select or update, which a Recommender would "
            "skip: pass the built-in rule, and wrap decide or reward instead"
        )
    if type(policy).slate is not Policy.slate:
        logger.warning("the policy's own slate is ignored: a slate repeats decide")
    if policy.counts.any():
        logger.warning("the policy's observations are ignored: give them to warm_start")
    if policy._rule.options.get("patience", DEFAULT_PATIENCE) != DEFAULT_PATIENCE:
        logger.warning(
            "the policy's patience is ignored: served, it makes a Thompson draw whenever no arm "
            "satisfies"
        )
