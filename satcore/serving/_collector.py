"""The metrics themselves. Importing this imports Prometheus's client."""

from collections.abc import Collection, Iterator, Sequence
from typing import get_args

from satcore._extras import needs_extra
from satcore._text import printable
from satcore.bandits._status import Promise
from satcore.serving._reports import SegmentStatus
from satcore.serving._worker import Syncing

with needs_extra("metrics"):
    from prometheus_client.core import Metric
    from prometheus_client.registry import Collector

STATES = "confident", "satisfied", "exploring", "unreachable", "baseline", "finished"
_MOST_ARMS = 20  # of a segment, with a series each

# Each family's name after "satcore_", with its type and its help.
_FAMILIES = {
    "decisions": ("counter", "Decisions that this server has made."),
    "rewards": ("counter", "Rewards that this server was given, by its answer."),
    "lost_decisions": ("counter", "Decisions of this server that will never be counted."),
    "lost_rewards": ("gauge", "Rewards of this server that are not counted, though some may be."),
    "queued_decisions": ("gauge", "Decisions that wait for a sync."),
    "queued_rewards": ("gauge", "Rewards that wait for a sync."),
    "sync_duration_seconds": ("summary", "The time that this server's syncs have taken."),
    "sync_failures": ("counter", "Syncs of this server that have failed."),
    "sync_age_seconds": ("gauge", "The longest that one of its workers has gone without a sync."),
    "clock_offset_seconds": ("gauge", "The most that a worker adds to its clock, or takes off."),
    "segments": ("gauge", "Segments or tests of the whole deployment, by state."),
    "segments_below_threshold": ("gauge", "Those that serve a mean that misses their threshold."),
    "segments_at_risk": ("gauge", "Those whose promise, limit or budget is not kept."),
    "damaged_rows": ("gauge", "Rows that were damaged or missing, until check --repair is run."),
    "changes": ("counter", "Changes that have been detected in the whole deployment."),
    "served_reward": ("summary", "The whole deployment's closed decisions, and their gains."),
    "served_loss": ("counter", "What negative and corrected rewards have taken off those gains."),
    "segment_served_mean": ("gauge", "A segment's mean reward, times any values, of all time."),
    "segment_recent_mean": ("gauge", "The same of the latest decisions, if it detects changes."),
    "segment_served_weight": ("gauge", "The mean weight of the slots that it serves."),
    "segment_threshold": ("gauge", "Its threshold."),
    "segment_state": ("gauge", "1 for its state, and 0 for the others."),
    "segment_promise": ("gauge", "1 for the state of its promise, and 0 for the others."),
    "segment_mean_cost": ("gauge", "The mean cost of its requests."),
    "segment_saving": ("gauge", "The share of the best arm's cost that it has saved."),
    "segment_price": ("gauge", "What one more unit of its mean reward costs."),
    "segment_mix": ("gauge", "An arm's planned share of its requests, for the 20 largest."),
    "segment_limit_mean": ("gauge", "Its mean of a metric that has a limit."),
    "segment_limit_kept": ("gauge", "1 if that limit is kept, and else 0."),
}

_Sample = tuple[str, str, dict[str, str], float]  # a family, a suffix, labels and a value


class WorkerCollector(Collector):
    """It answers for all of a server's processes from memory, once this one has loaded."""

    def __init__(self, workers: Sequence[Syncing], named: Collection[str]) -> None:
        self._workers, self._named = workers, named

    def describe(self) -> list[Metric]:
        return [Metric(f"satcore_{name}", text, kind) for name, (kind, text) in _FAMILIES.items()]

    def collect(self) -> list[Metric]:
        families = dict(zip(_FAMILIES, self.describe(), strict=True))
        for worker in self._workers:
            worker._lifecycle.load()
            own = {"deployment": printable(worker._name)}
            for name, suffix, labels, value in (*_of_server(worker), *self._of_segments(worker)):
                families[name].add_sample(f"satcore_{name}{suffix}", own | labels, value)
        return [family for family in families.values() if family.samples]

    def _of_segments(self, worker: Syncing) -> Iterator[_Sample]:
        """Give the states of the segments, once this worker has read them from the store."""
        syncer = worker._syncer
        if syncer.census is None or syncer.ledger.head is None:
            return
        counts = syncer.census.counts
        for state in STATES:
            yield "segments", "", {"state": state}, counts.states.get(state, 0)
        yield "segments_below_threshold", "", {}, counts.below_threshold
        yield "segments_at_risk", "", {}, counts.at_risk
        for name in sorted(counts.statuses.keys() & self._named):
            status, own = counts.statuses[name], {"segment": printable(name)}
            yield "segment_served_mean", "", own, status.served_mean
            yield "segment_served_weight", "", own, status.served_weight
            if status.recent_count:
                yield "segment_recent_mean", "", own, status.recent_mean
            if status.threshold is not None:
                yield "segment_threshold", "", own, status.threshold
                for state in STATES[:4]:
                    yield "segment_state", "", own | {"state": state}, status.state == state
            yield from _of_promises(status, own)


def _of_promises(status: SegmentStatus[int | str], own: dict[str, str]) -> Iterator[_Sample]:
    for name, limit in status.limits.items():
        yield "segment_limit_mean", "", own | {"metric": printable(name)}, limit.mean
        yield "segment_limit_kept", "", own | {"metric": printable(name)}, limit.state == "kept"
    if status.mix is None:
        return
    for state in get_args(Promise):
        yield "segment_promise", "", own | {"state": state}, status.promise == state
    for name in ("mean_cost", "saving", "price"):
        yield f"segment_{name}", "", own, getattr(status, name)
    for place in (-status.mix).argsort(kind="stable")[:_MOST_ARMS].tolist():
        arm = printable(str(status.arms[place]))
        yield "segment_mix", "", own | {"arm": arm}, float(status.mix[place])


def _of_server(worker: Syncing) -> Iterator[_Sample]:
    syncer = worker._syncer
    if syncer.state.meter is None:  # it was closed before it was used in this process
        return
    figures = syncer.state.meter.of_server()
    yield "decisions", "_total", {}, figures["decisions"]
    for outcome in ("accepted", "expired", "invalid"):
        yield "rewards", "_total", {"outcome": outcome}, figures[outcome]
    yield "lost_decisions", "_total", {}, figures["lost_decisions"]
    for name in ("lost_rewards", "queued_decisions", "queued_rewards"):
        yield name, "", {}, figures[name]
    yield "sync_duration_seconds", "_count", {}, figures["syncs"]
    yield "sync_duration_seconds", "_sum", {}, figures["seconds_syncing"]
    yield "sync_failures", "_total", {}, figures["failures"]
    yield "sync_age_seconds", "", {}, max(syncer.own_time() - figures["synced_at"], 0)
    yield "clock_offset_seconds", "", {}, figures["clock_offset"]
    if "founded" in figures:
        yield "damaged_rows", "", {}, figures["damaged"]
        yield "changes", "_total", {}, figures["changes"]
        yield "served_reward", "_count", {}, figures["closed"]
        yield "served_reward", "_sum", {}, figures["gains"]
        yield "served_loss", "_total", {}, figures["losses"]
