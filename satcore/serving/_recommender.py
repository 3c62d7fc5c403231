"""The Recommender. Its requests are compiled, in Desk; the rest is here."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Self, cast

import numpy as np

from satcore import _checks as check
from satcore._core.serving.decision import Decision
from satcore._core.serving.desk import Desk, segment_name
from satcore._core.serving.segment import Segment
from satcore._core.serving.tickets import Signer
from satcore._core.stream import Stream
from satcore._seeding import Seed, entropy_from
from satcore._text import utf8
from satcore.bandits._policy import ArmT, Policy, runs_compiled
from satcore.bandits._scale import stated_scale
from satcore.bandits._totals import Totals
from satcore.serving._background import Background, logger
from satcore.serving._ledger import Cargo, Outcome, Relisting, WarmStart, exchange
from satcore.serving._records import key_of
from satcore.serving._reports import Health, SegmentStatus, SyncReport
from satcore.serving._rule import ServingRule
from satcore.serving._settings import Settings, read_secrets
from satcore.serving._stores import store_at
from satcore.serving._view import NEVER, View

_MOST_SCALES = 10  # between a reward and its arm's mean, if the policy's scale is right

_living: "weakref.WeakSet[Recommender[Any]]" = weakref.WeakSet()


class Recommender(Desk[ArmT, View]):
    """Serves a policy's choices from several workers, and learns from rewards that come late.

    Only `sync` and `close` do I/O. One Recommender may be shared by threads, and may be forked.
    Lengths of time are timedeltas or seconds.

    Args:
        policy: Gives the rule and the first catalogue. Its statistics are ignored.
        window: How long a decision waits for its reward, before it counts as 0.
        store: None for memory, "sqlite:///path" or "redis://host".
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
        if not isinstance(policy, Policy):
            raise TypeError(f"policy must be a satcore policy, not a {type(policy).__name__}")
        if not runs_compiled(policy):
            raise TypeError(
                f"{type(policy).__name__} has its own select or update, which a Recommender would "
                "skip: pass the built-in rule, and wrap decide or reward instead"
            )
        if type(policy).slate is not Policy.slate:
            logger.warning("the policy's own slate is ignored: a slate repeats decide")
        if not callable(clock):
            raise TypeError(f"clock must be a function that gives seconds, not {clock!r}")
        arms, name = policy.arms, check.text("name", name)
        stream = Stream(np.random.SeedSequence(entropy_from(seed)), False)
        rule = ServingRule(policy, thresholds, explore, trial, stream)
        settings = Settings(
            check.microseconds("window", window),
            None if half_life is None else check.microseconds("half_life", half_life),
            rule.name,
            rule.options,
            rule.thresholds,
        )
        pause = None if sync_every is None else check.microseconds("sync_every", sync_every) / 1e6
        retention_time = check.microseconds("retention", retention)
        opened = store_at(store, name)
        self._start(
            Signer(read_secrets(secret), utf8(name)),
            stream,
            clock,
            settings.window,
            check.whole("queue_limit", queue_limit, 1),
            rule.bernoulli,
            View(settings, rule.listing(arms)),
        )
        self._rule, self._store, self._name = rule, opened, name
        self._pause, self._retention = pause, retention_time
        self._segment_names: dict[int, str] = {}
        self._relisting: Relisting | None = None
        self._warm_starts: dict[tuple[str, str], WarmStart] = {}
        self._doubts_scale = False
        self._begin_work()
        if policy.counts.any():
            logger.warning("the policy's observations are ignored: give them to warm_start")
        self._start_thread(at_once=False)
        _living.add(self)

    def _begin_work(self) -> None:
        """What a forked child must not inherit."""
        self._sync_lock, self._lock = threading.RLock(), threading.RLock()
        self._syncing = self._flushed = False
        self._background: Background | None = None
        self._failed_syncs = 0
        self._dropped = self._reported_overflow = (0, 0)

    def _start_thread(self, *, at_once: bool) -> None:
        if self._pause is not None and self._background is None and not self._closed:
            self._background = Background(self._sync, self._pause, at_once=at_once)

    def _after_fork(self) -> None:
        self._become_new_worker()
        self._begin_work()
        self._flushed = self._closed
        self._dormant = True  # a child that never serves needs no thread

    def _wake(self) -> None:
        with self._lock:
            self._dormant = False
            self._start_thread(at_once=True)

    def _open_segment(self, name: str) -> None:
        view = self._view
        self._adopt(view, name, self._build_segment(view, name))

    def _build_segment(self, view: View, name: str) -> Segment:
        self._segment_names[key_of(name)] = name
        return self._rule.segment(view, name)

    def _arms_of(self, view: View) -> tuple[ArmT, ...]:
        return cast("tuple[ArmT, ...]", self._rule.labels(view.listing))

    @property
    def arms(self) -> tuple[ArmT, ...]:
        """The catalogue, as of the last sync."""
        return self._arms_of(self._view)

    @property
    def segments(self) -> tuple[str, ...]:
        """The segments that any worker has served, sorted, as of the last sync."""
        names = (book.name for book in self._view.books.values())
        return tuple(sorted(name for name in names if name is not None))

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
        return self._slate(check.whole("k", k, 0), segment, among, exclude)

    def set_arms(self, arms: Iterable[ArmT]) -> None:
        """Replace the catalogue, for every worker, from the next sync. The latest call wins.

        The arms that stay keep their statistics. One that leaves and comes back starts afresh.
        """
        self._require_open()
        listing, now = self._rule.listing(arms), self._now()
        with self._lock:
            # Whatever the clocks say, this call comes after those that this worker knows of.
            known = max(self._view.listed_at, self._relisting.time if self._relisting else NEVER)
            self._relisting = Relisting(listing, max(now, known + 1))

    def warm_start(self, totals: Totals[ArmT], *, key: str, segment: str = "") -> None:
        """Add earlier observations at the next sync, unless `key` was used for this segment before.

        So every worker may call it at every start. Arms outside the catalogue are skipped.
        """
        self._require_open()
        key, segment = check.text("key", key), segment_name(segment)
        if not isinstance(totals, Totals):
            raise TypeError(f"totals must be a Totals, not a {type(totals).__name__}")
        arms = self._rule.plain_arms(totals.arms)
        policy = self._rule.policy(dict.fromkeys(arms))
        policy.update_totals(arms, totals.counts, totals.sums)
        distinct, statistics = policy._snapshot()
        keys = np.fromiter(map(key_of, distinct), np.uint64)
        start = WarmStart(key, segment, keys, statistics.tallies, statistics.unit_rewards)
        with self._lock:
            self._warm_starts.setdefault((key, segment), start)

    def sync(self) -> SyncReport:
        """Carry the queued work to the store, and serve from what all workers have brought there.

        If it raises `StoreError`, the work stays queued and serving goes on. `StateError` means
        that the store is damaged, newer, or has another window or half-life.
        """
        self._require_open()
        return self._sync()

    def _sync(self) -> SyncReport:
        with self._sync_lock:
            if self._syncing:  # from a signal handler, perhaps
                raise RuntimeError("this thread is already in the middle of a sync")
            try:
                self._syncing = True
                self._failed_syncs += 1
                cargo = self._load_cargo()
                outcome = exchange(self._store, self._view, cargo)
                self._unload(cargo, outcome.view)
                self._failed_syncs = 0
            finally:
                self._syncing = False
            return self._report(cargo, outcome)

    def _load_cargo(self) -> Cargo:
        now, (decisions, rewards) = self._now(), self._queues()
        with self._lock:
            changes = self._relisting, list(self._warm_starts.values())
        return Cargo(now, self._retention, decisions, rewards, self._segment_names, *changes)

    def _unload(self, cargo: Cargo, view: View) -> None:
        """A changed segment that has had no request since the last sync waits for its next."""
        segments = {
            name: segment
            for name, segment in self._segments().items()
            if self._rule.is_current(segment, view, name)
        }
        served = np.unique(cargo.decisions["segment"]).tolist()
        for name in {"", *(self._segment_names[key] for key in served)} - segments.keys():
            segments[name] = self._build_segment(view, name)
        self._settle(len(cargo.decisions), len(cargo.rewards), view, segments)
        with self._lock:
            if self._relisting is cargo.relisting:
                self._relisting = None
            for start in cargo.warm_starts:
                del self._warm_starts[start.key, start.segment]

    def _report(self, cargo: Cargo, outcome: Outcome) -> SyncReport:
        dropped, overflow = (
            (outcome.dropped_decisions, outcome.dropped_rewards),
            self._backlog()[2:],
        )
        overflowed = [now - was for now, was in zip(overflow, self._reported_overflow, strict=True)]
        self._reported_overflow = overflow
        self._dropped = self._dropped[0] + dropped[0], self._dropped[1] + dropped[1]
        for lost, why in ((dropped, "were past the retention"), (overflowed, "passed queue_limit")):
            if any(lost):
                logger.warning("%d decisions and %d rewards %s, and are lost", *lost, why)
        for warning in outcome.warnings:
            logger.warning("%s", warning)
        scale = stated_scale(self._rule.options)
        if outcome.largest_residual > _MOST_SCALES * scale and not self._doubts_scale:
            self._doubts_scale = True
            logger.warning(
                "a reward lies %.3g from its arm's mean, but the policy's scale is %g, so the "
                "intervals of status are too narrow: use a policy with a scale of about %.2g",
                *(outcome.largest_residual, scale, outcome.largest_residual / 2),
            )
        return SyncReport(len(cargo.decisions), len(cargo.rewards), *dropped, *overflowed)

    def status(self, segment: str = "", confidence: float = 0.95) -> SegmentStatus[ArmT]:
        """Report what all workers have learned of a segment, as of the last sync."""
        view, name = self._view, segment_name(segment)
        return view.status(self._arms_of(view), view.book(name), name, check.confidence(confidence))

    def totals(self, segment: str = "") -> Totals[ArmT]:
        """Give the closed decisions and warm starts, without decay, as of the last sync."""
        view = self._view
        return view.totals(self._arms_of(view), view.book(segment_name(segment)))

    def health(self) -> Health:
        """Report this worker's queue, losses and syncs."""
        view, (decisions, rewards, *overflow) = self._view, self._backlog()
        return Health(
            None if view.listing_token is None else view.time / 1e6,
            max(0, self._failed_syncs - self._syncing),
            decisions,
            rewards,
            overflow[0] + self._dropped[0],
            overflow[1] + self._dropped[1],
        )

    def close(self) -> None:
        """Stop serving, and sync once more. If that raises, calling it again retries."""
        if not self._closed:
            self._require_open()
        with self._lock:
            self._closed = True
        if self._background is not None:
            self._background.stop()
        with self._sync_lock:
            try:
                while not self._flushed or any(self._backlog()[:2]):
                    self._sync()
                    self._flushed = True
            finally:
                self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if "_rule" not in vars(self):
            return object.__repr__(self)
        size = self._view.listing.size
        return f"<Recommender {self._name!r}: {self._rule.name} on {size:,} arms, in {self._store}>"


def _start_afresh_in_child() -> None:
    for recommender in list(_living):
        recommender._after_fork()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_start_afresh_in_child)
