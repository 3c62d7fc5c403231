"""Carries a worker's queue and edits to the ledger, and serves from what comes back."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Protocol

from satcore._core.serving.queue import WorkQueue
from satcore._core.serving.tickets import key_of
from satcore._core.serving.worker import WorkerCore
from satcore._state import MismatchError
from satcore.serving._accumulators.slots import rotated_share
from satcore.serving._census import Census
from satcore.serving._keyring import Keyring
from satcore.serving._ledger.arm_lists import ArmList
from satcore.serving._ledger.batch import QueuedEdit, Receipt, SyncBatch
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.crowding import Effort
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.ledger import Ledger
from satcore.serving._ledger.replica import Replica
from satcore.serving._meter import Meter
from satcore.serving._reports import Health, SyncReport
from satcore.serving._stores.protocol import FOREVER
from satcore.serving._switching import give_way, yielding_soon
from satcore.serving._unmatched import UnmatchedRewards

logger = logging.getLogger("satcore.serving")

_SEVERAL_WORKERS = (
    "several workers serve without a store, and each misses the clicks that reach the others: give "
    "them all the same store"
)
_SECOND_AMOUNT = (
    "a decision got two rewards of different amounts, and only the earlier counts: to add them up, "
    "name each with event=, such as its order's number"
)
_MANY_EXPIRED = (
    "%d of this worker's last %d rewards came after the window of %g s and are left out, so an arm "
    "whose rewards come late looks worse than it is: use a longer window, or pass time= to reward "
    "if they are only reported late"
)
_FEW_EXPIRED = 10  # rewards, which are too few to tell their share
_STRETCH = 10_000  # rewards, after which the share that expires is counted anew
_USUAL_EXPIRED = 0.05  # the share of the rewards that may expire without a warning
_DAY = 86_400_000_000  # in microseconds
_FEW_STRAYS = 20  # tickets, as when one worker hands over to the next
_MOST_LAST_SYNCS = 10  # a sync can queue edits, and other threads may go on serving
_BETWEEN_FOLDS = 0.01  # the seconds in which others can take a turn while a backlog drains


@dataclass
class WorkerState:
    """What belongs to one process. A forked child starts with another."""

    queue: WorkQueue
    unmatched: UnmatchedRewards
    sync_lock: threading.RLock = field(default_factory=threading.RLock)
    edit_lock: threading.RLock = field(default_factory=threading.RLock)
    syncing: bool = False
    is_leaving: bool = False  # whether the process is exiting, and so leaves any backlog
    has_tried: threading.Event = field(default_factory=threading.Event)  # a sync has ended
    mismatch: MismatchError | None = None  # why the store refuses this worker, if it does
    meter: Meter | None = None  # kept only once metrics have been asked for
    has_reported_strays: bool = False
    has_reported_conflict: bool = False
    judged_rewards: tuple[int, int] = (0, 0)  # accepted and expired, before the present stretch
    quiet_until: int = -FOREVER  # the time before which expired rewards are not reported again
    failed_syncs: int = 0  # since the last that succeeded
    syncs: int = 0  # these three are of all time
    failures: int = 0
    seconds_syncing: float = 0.0
    dropped: tuple[int, int] = (0, 0)
    reported_losses: tuple[int, ...] = (0, 0, 0, 0)  # those, and what has overflowed
    made: list[Edit] = field(default_factory=list)  # the edits that requests have yet to follow


class Refreshes(Protocol):
    def refresh(self, syncer: "Syncer", replica: Replica, edits: Sequence[Edit]) -> None:
        """Serve from the replica, after a sync that has made these edits."""


class Syncer:
    """Any thread may call any method. Syncs run one at a time. `name` is the deployment's."""

    def __init__(
        self,
        name: str,
        core: WorkerCore[Any],
        ledger: Ledger,
        refresher: Refreshes,
        keyring: Keyring,
        arm_list: ArmList | None,
    ) -> None:
        self._name, self._core, self._ledger, self._refresher = name, core, ledger, refresher
        self._keyring, self._arm_list = keyring, arm_list
        self._catalogue: CatalogueVersion | None = None  # that of the last sync...
        self._hidden: list[int | str] = []  # ...and those of its arms that requests do not get
        self._states: dict[int, WorkerState] = {}
        self.edits: list[QueuedEdit] = []  # a forked child makes them too, if it syncs first
        self._edits_numbered = self.edits_made = 0
        self.time = self.proven_time = 0  # those of the last sync's receipt
        self._last_sync: float | None = None
        self._offset = 0
        self.has_requests = True  # whether other threads may be waiting to be served
        self.census: Census | None = None  # kept only once metrics have been asked for
        self._set_rotated_share()

    def _set_rotated_share(self) -> None:
        setting, rewards = self._ledger.settings.position_weights, self._ledger.replica.slot_rewards
        self._core.rotated_share = rotated_share(setting, rewards)

    @property
    def state(self) -> WorkerState:
        queue = self._core.queue
        if queue.worker not in self._states:
            ledger = self._ledger
            state = WorkerState(queue, UnmatchedRewards(ledger.settings.window, ledger.retention))
            if self._states.setdefault(queue.worker, state) is state:
                ledger.become_new_worker()
        return self._states[queue.worker]

    @property
    def ledger(self) -> Ledger:
        """The ledger, with a lock that belongs to this process."""
        _ = self.state
        return self._ledger

    def add_edit(self, edit: Edit) -> None:
        with self.state.edit_lock:
            self._edits_numbered += 1
            self.edits.append(QueuedEdit(self.state.queue.worker, self._edits_numbered, edit))

    def has_work(self) -> bool:
        return any(not each.edit.can_wait for each in self.edits) or any(
            self.state.queue.sizes()[:2]
        )

    def sync(self, effort: Effort) -> SyncReport:
        state = self.state
        with state.sync_lock:
            if state.syncing:  # from a signal handler, perhaps
                raise RuntimeError("this thread is already in the middle of a sync")
            start = time.perf_counter()
            try:
                state.syncing = True
                state.failed_syncs += 1
                with yielding_soon() if self.has_requests else nullcontext():
                    reports = list(self._passes(state, effort))
                report = SyncReport(*map(sum, zip(*map(astuple, reports), strict=True)))
                state.failed_syncs, state.mismatch = 0, None
            except MismatchError as error:
                state.mismatch = MismatchError(*error.args)  # without the frames that it would hold
                raise
            finally:
                state.syncing = False
                state.syncs += 1
                state.failures += bool(state.failed_syncs)
                state.seconds_syncing += time.perf_counter() - start
                state.has_tried.set()
                self._ledger.store.rest()
                self.publish_metrics()
            return report

    def flush(self) -> None:
        """Sync until the work that is queued now has reached the store."""
        for attempt in range(_MOST_LAST_SYNCS):
            if self.has_work() or (self.state.queue.held_rewards and not attempt):
                self.sync(Effort.LEAST)

    def retire(self) -> None:
        """Free this worker's seat among the metrics, and log the rewards that stay unchecked."""
        state = self.state
        if held := state.queue.held_rewards:
            self._core.examine_held(False, FOREVER)
            logger.warning("%d rewards are lost, since their tickets could not be checked", held)
        if state.meter is not None:
            state.meter.leave()

    def _passes(self, state: WorkerState, effort: Effort) -> Iterator[SyncReport]:
        """Sync once, and again for as long as a backlog from before the start is left."""
        report, receipt, has_more = self._sync(state, effort)
        yield report
        start = receipt.time
        while has_more or (receipt.backlog_from <= start and effort and not state.is_leaving):
            if not has_more and self._ledger.store.salt is None:
                state.has_tried.set()  # The first answer need not wait for the rest.
                time.sleep(_BETWEEN_FOLDS)
            report, receipt, has_more = *self._sync(state, effort)[:2], False
            yield report

    def _carry(self, state: WorkerState, batch: SyncBatch, effort: Effort) -> Receipt:
        """Record a batch part by part, and give the last part's receipt."""
        ledger, queue, unmatched = self._ledger, state.queue, state.unmatched
        for part in batch.parts(ledger.most, len(ledger.replica.catalogue.arms)):
            receipt = ledger.record(replace(part, awaited=unmatched.workers), effort)
            queue.remove(len(part.decisions), len(part.rewards))
            if made := {each[:2] for each in part.edits} - {
                each[:2] for each in receipt.edits_left
            }:
                with state.edit_lock:
                    state.made += [each.edit for each in part.edits if each[:2] in made]
                    self.edits[:] = [each for each in self.edits if each[:2] not in made]
                    self.edits_made += len(made)
            decisions, rewards = state.dropped
            state.dropped = decisions + receipt.dropped_decisions, rewards + receipt.dropped_rewards
            unmatched.update(receipt.arrived, receipt.unmatched, receipt.time)
            for warning in receipt.warnings:
                logger.warning("%s", warning)
            if receipt.has_conflict and not state.has_reported_conflict:
                logger.warning(_SECOND_AMOUNT)
                state.has_reported_conflict = True
        queue.forget_names()
        return receipt

    def _sync(self, state: WorkerState, effort: Effort) -> tuple[SyncReport, Receipt, bool]:
        """Sync once, and tell also whether new secrets have left more to carry at once."""
        self._core.now()  # a faulty clock raises here, and is not taken for a damaged store
        queue, edits = state.queue, self.edits[:]
        batch = SyncBatch(queue.worker, self._ledger.retention, *queue.copy(), edits)
        batch = replace(
            batch,
            inputs=queue.copy_inputs(len(batch.decisions)),
            features=getattr(self._core, "features", None),
            arm_list=self._arm_list,
            proposed_secret=self._keyring.proposal,
            secrets=self._keyring.for_the_store(),
        )
        receipt = self._carry(state, batch, effort)
        self.time, self.proven_time = receipt.time, receipt.proven_time
        self._last_sync = (receipt.time - self._core.offset) / 1e6
        queue.started = queue.started or receipt.time
        report = self._report(state, batch, receipt)
        self._set_rotated_share()
        ledger, replica = self._ledger, self._ledger.replica
        assert ledger.head is not None
        self._core.purged_through = ledger.head.purged_through
        too_old = self.time - ledger.settings.window - ledger.retention
        has_more = self._keyring.follow(ledger.head, too_old)
        hidden, catalogue = self._hidden, replica.catalogue
        if self._arm_list is not None and catalogue is not self._catalogue:
            # An old release's worker must not show the arms that a later release has brought.
            self._arm_list.is_recorded, hidden = True, self._arm_list.unknown_arms(catalogue)
            hidden = hidden if len(hidden) < len(catalogue.arms) else []
            self._core.hide(self._hidden + hidden)  # until requests have the new catalogue
        changed = replica.touched | set(map(key_of, replica.retired)) if self.census else set()
        give_way()
        self._refresher.refresh(self, replica, state.made)
        state.made = []
        self._core.hide(hidden)
        self._hidden, self._catalogue = hidden, catalogue
        if self.census:
            self.census.update(replica, changed, self.time)
        return report, receipt, has_more

    def _report(self, state: WorkerState, batch: SyncBatch, receipt: Receipt) -> SyncReport:
        """Count and log what was lost, and what else the caller should know."""
        losses = *state.dropped, *state.queue.sizes()[2:]
        new = [now - before for now, before in zip(losses, state.reported_losses, strict=True)]
        dropped, overflowed, state.reported_losses = new[:2], new[2:], losses
        for lost, why in ((dropped, "were past the retention"), (overflowed, "passed queue_limit")):
            if any(lost):
                logger.warning("%d decisions and %d rewards %s, and are lost", *lost, why)
        if unmatched := state.unmatched.count_lost(receipt.settled_time):
            logger.warning(
                "%d rewards are left out, since their decisions have not reached the store",
                unmatched,
            )
        if state.queue.strays and not state.has_reported_strays:
            state.has_reported_strays = True
            logger.error("a ticket is invalid, since %s", _SEVERAL_WORKERS)
        self._report_expired(state)
        if self._core.offset != self._offset:
            self._offset = self._core.offset
            logger.warning(
                "this worker's clock differs from the deployment's by %.0f s, and it follows that",
                -self._offset / 1e6,
            )
        return SyncReport(*[len(batch.decisions), len(batch.rewards), *new, unmatched])

    def _report_expired(self, state: WorkerState) -> None:
        """Warn, at most once a day, if many of the latest rewards came after their windows."""
        accepted, expired, _ = state.queue.outcomes()
        late = expired - state.judged_rewards[1]
        rewards = late + accepted - state.judged_rewards[0]
        usual = _USUAL_EXPIRED * rewards
        is_many = late >= max(usual + 4 * math.sqrt(usual), _FEW_EXPIRED)  # beyond chance
        clock_was_wrong = self._core.offset != self._offset
        if is_many and not clock_was_wrong and self.time >= state.quiet_until:
            state.quiet_until = self.time + _DAY
            logger.warning(_MANY_EXPIRED, late, rewards, self._ledger.settings.window / 1e6)
        if is_many or clock_was_wrong or rewards >= _STRETCH:
            state.judged_rewards = accepted, expired

    def require_all_clicks(self) -> None:
        """Refuse to judge arms if many clicks have shown that others go to other workers."""
        queue = self.state.queue
        if queue.strays > _FEW_STRAYS + queue.numbered / 1000:
            raise ValueError(f"the arms' means would be too low, since {_SEVERAL_WORKERS}")

    def health(self) -> Health:
        state = self.state
        decisions, rewards, *overflow = state.queue.sizes()
        return Health(
            self._last_sync,
            max(0, state.failed_syncs - state.syncing),
            decisions,
            rewards + state.queue.held_rewards,
            overflow[0] + state.dropped[0],
            overflow[1] + state.dropped[1] + state.unmatched.lost,
            self._core.offset / 1e6,
            *state.queue.outcomes()[1:],
        )

    def publish_metrics(self) -> None:
        """Write this worker's figures where its server's scrapes read them, if any are wanted."""
        if self.census is None:
            return
        state, store = self.state, self._ledger.store
        with state.edit_lock:  # so that older figures never overwrite newer ones
            if state.meter is None:
                subject = None if store.salt is not None else (str(store), self._name)
                state.meter = Meter(state.queue, subject, self.own_time())
            syncs = state.syncs, state.seconds_syncing, state.failures
            head = self._ledger.head if state.syncs > state.failures else None
            state.meter.publish(self.health(), syncs, head)

    def own_time(self) -> float:
        """Give the time on this worker's own clock, in seconds."""
        return (self._core.now() - self._core.offset) / 1e6
