"""The way in to the metrics for Prometheus, which does not import its client until it is used."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

from satcore._core.serving.tickets import key_of
from satcore._core.serving.worker import segment_name
from satcore._memory import read_list
from satcore.serving._census import Census
from satcore.serving._experiments import Experiments
from satcore.serving._recommender import Recommender

if TYPE_CHECKING:
    from prometheus_client.registry import Collector

_MOST_NAMED = 100

Served: TypeAlias = "Recommender[int] | Recommender[str] | Recommender[int | str] | Experiments"


def metrics(worker: "Served | Iterable[Served]", *, segments: Iterable[str] = ("",)) -> "Collector":
    """Make a collector for `prometheus_client.REGISTRY.register`. Needs `satcore[metrics]`.

    Under a forking server, whichever worker is scraped answers for them all. A scrape does not
    touch the store, and its size does not depend on the number of segments or tests. In return,
    each later sync also judges the segments that it has changed.

    Args:
        worker: A `Recommender` or an `Experiments`. A registry takes only one such collector, so
            give a list if a process has several; their names must differ.
        segments: Up to 100 segments or tests that also get series of their own.
    """
    from satcore.serving._collector import WorkerCollector

    workers = read_list("worker", worker) if isinstance(worker, Iterable) else [worker]
    for each in workers:
        if not isinstance(each, Recommender | Experiments):
            raise TypeError(f"metrics takes a Recommender or an Experiments, not {each!r}")
    if len({each._name for each in workers}) < len(workers):
        raise ValueError("two workers have the same name, so their series would be the same too")
    if isinstance(segments, str):
        raise TypeError(f"segments must be a list of names, not the one str {segments!r}")
    named = frozenset(map(segment_name, read_list("segments", segments)))
    if len(named) > _MOST_NAMED:
        raise ValueError(f"at most {_MOST_NAMED} segments can have series, not {len(named):,}")
    for each in workers:
        syncer = each._syncer
        with syncer.state.sync_lock:
            syncer.census = census = syncer.census or Census(syncer.ledger.settings)
            census.named |= named
            census.update(syncer.ledger.replica, set(map(key_of, named)), syncer.time)
            if syncer.state.has_tried.is_set() or not each._core.awaits_first_use:
                syncer.publish_metrics()  # which otherwise waits for the process that will serve
    return WorkerCollector(workers, named)
