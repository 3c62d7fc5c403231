"""The metrics themselves. Importing this imports Prometheus's client."""

from collections.abc import Collection, Iterator, Sequence

from satcore._extras import needs_extra
from satcore._text import printable
from satcore.serving._worker import Syncing

with needs_extra("metrics"):
    from prometheus_client.core import Metric
    from prometheus_client.registry import Collector

STATES = "confident", "satisfied", "exploring", "unreachable", "baseline", "finished"

# Each family's name after "satcore_", with its type and its help.
_FAMILIES = {
    "decisions": ("counter", "Decisions that this worker has made."),
    "rewards": ("counter", "Rewards that this worker was given, by its answer."),
    "lost_decisions": ("counter", "Decisions of this worker that will never be counted."),
    "lost_rewards": ("gauge", "Rewards of this worker that are not counted, though some may be."),
    "queued_decisions": ("gauge", "Decisions that wait for a sync."),
    "queued_rewards": ("gauge", "Rewards that wait for a sync."),
    "sync_duration_seconds": ("summary", "The time that this worker's syncs have taken."),
    "sync_failures": ("counter", "Syncs of this worker that have failed."),
    "sync_age_seconds": ("gauge", "The time since this worker's last successful sync."),
    "clock_offset_seconds": ("gauge", "What this worker adds to its clock, to follow the others."),
    "segments": ("gauge", "Segments or tests of the whole deployment, by state."),
    "segments_below_threshold": ("gauge", "Those that serve a mean clearly below their threshold."),
    "changes": ("counter", "Changes that have been detected in the whole deployment."),
    "served_reward": ("summary", "The rewards of the whole deployment's closed decisions."),
    "segment_served_mean": ("gauge", "A segment's mean reward over all its closed decisions."),
    "segment_recent_mean": ("gauge", "Its mean reward over the latest, if it detects changes."),
    "segment_threshold": ("gauge", "Its threshold."),
    "segment_state": ("gauge", "1 for its state, and 0 for the others."),
}

_Sample = tuple[str, str, dict[str, str], float]  # a family, a suffix, labels and a value


class WorkerCollector(Collector):
    """It reads only what the workers have in memory, and never waits for a sync."""

    def __init__(self, workers: Sequence[Syncing], named: Collection[str]) -> None:
        self._workers, self._named = workers, named

    def describe(self) -> list[Metric]:
        return [Metric(f"satcore_{name}", text, kind) for name, (kind, text) in _FAMILIES.items()]

    def collect(self) -> list[Metric]:
        families = dict(zip(_FAMILIES, self.describe(), strict=True))
        for worker in self._workers:
            own = {"deployment": printable(worker._name)}
            for name, suffix, labels, value in (*_of_worker(worker), *self._of_deployment(worker)):
                families[name].add_sample(f"satcore_{name}{suffix}", own | labels, value)
        return [family for family in families.values() if family.samples]

    def _of_deployment(self, worker: Syncing) -> Iterator[_Sample]:
        """Give the figures that all workers share, once this one has read them from the store."""
        syncer = worker._syncer
        if syncer.census is None or not syncer.ledger.has_loaded:
            return
        counts = syncer.census.counts
        for state in STATES:
            yield "segments", "", {"state": state}, counts.states.get(state, 0)
        yield "segments_below_threshold", "", {}, counts.below_threshold
        yield "changes", "_total", {}, counts.changes
        yield "served_reward", "_count", {}, counts.decisions
        yield "served_reward", "_sum", {}, counts.sum
        for name in sorted(counts.statuses.keys() & self._named):
            status, own = counts.statuses[name], {"segment": printable(name)}
            yield "segment_served_mean", "", own, status.served_mean
            if status.recent_count:
                yield "segment_recent_mean", "", own, status.recent_mean
            if status.threshold is not None:
                yield "segment_threshold", "", own, status.threshold
                for state in STATES[:4]:
                    yield "segment_state", "", own | {"state": state}, status.state == state


def _of_worker(worker: Syncing) -> Iterator[_Sample]:
    health, state = worker.health(), worker._syncer.state
    queue = state.queue
    yield "decisions", "_total", {}, queue.numbered + queue.sizes()[2]
    answers = {"accepted": queue.accepted, "expired": queue.late, "invalid": queue.invalid}
    for outcome, count in answers.items():
        yield "rewards", "_total", {"outcome": outcome}, count
    yield "lost_decisions", "_total", {}, health.lost_decisions
    yield "lost_rewards", "", {}, health.lost_rewards
    yield "queued_decisions", "", {}, health.queued_decisions
    yield "queued_rewards", "", {}, health.queued_rewards
    yield "sync_duration_seconds", "_count", {}, state.syncs
    yield "sync_duration_seconds", "_sum", {}, state.seconds_syncing
    yield "sync_failures", "_total", {}, state.failures
    yield "clock_offset_seconds", "", {}, health.clock_offset
    if health.last_sync is not None:
        now = worker._core.now() / 1e6 - health.clock_offset
        yield "sync_age_seconds", "", {}, max(now - health.last_sync, 0)
