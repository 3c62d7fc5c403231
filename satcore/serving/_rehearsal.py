"""A Recommender as the template of a race, in which each run has a fleet of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from satcore._core.serving.core import CatalogueCore
from satcore._core.serving.rehearsal import RehearsalRun, VirtualClock
from satcore._resumable import rule_named
from satcore._seeding import Role, seed_of_run
from satcore.bandits._policy import Policy
from satcore.bandits._rule import RuleSpec
from satcore.evaluation._traffic import Traffic, duration
from satcore.evaluation._world import World
from satcore.serving._ledger.edits import Edit
from satcore.serving._stores.memory import MemoryStore
from satcore.serving._worker import Syncing


@dataclass(frozen=True)
class FleetTemplate:
    """All that a run needs to make its workers. It has neither a store's URL nor a secret.

    Attributes:
        make_worker: The Recommender's class.
        rule: That of its policy.
        arms: Its policy's.
        options: Its keywords, with lengths of time in seconds.
        sync_every: In seconds.
        edits: The warm starts and the threshold that the default segment was given.
        costs: Those of the arms, if the rule has any.
    """

    make_worker: Callable[..., Syncing]
    rule: RuleSpec
    arms: tuple[int | str, ...]
    options: Mapping[str, Any]
    sync_every: float
    edits: Sequence[Edit]
    costs: Sequence[float] | None = None

    def doubts(self, traffic: Traffic, horizon: int) -> list[str]:
        """Say so if the runs are too short to learn anything."""
        seconds, window = duration(traffic, horizon), self.options["window"]
        spacing = self.sync_every / traffic.workers
        if seconds // spacing * spacing >= window:
            return []
        cause = f"its window is {window:,g} s"
        if seconds >= window:
            cause += f" and it syncs every {self.sync_every:,g} s"
        return [
            f"no window closes, so nothing is learned: {horizon:,} decisions take "
            f"{seconds:,.1f} s, but {cause}"
        ]

    def start_run(self, traffic: Traffic, world: World, number: int) -> RehearsalRun:
        clock, store = VirtualClock(), MemoryStore()
        make_policy: Callable[..., object] = rule_named(Policy, self.rule.name)
        options = {name: each for name, each in self.rule.options.items() if name != "patience"}
        arms = self.arms if self.costs is None else dict(zip(self.arms, self.costs, strict=True))
        policy, cores, syncs = make_policy(arms, **options), [], []
        seeds = seed_of_run(world.entropy, Role.POLICY, number).spawn(traffic.workers)
        for id, seed in enumerate(seeds, 1):
            worker = self.make_worker(policy, **self.options, seed=seed, clock=clock.read)
            core = worker._core
            assert isinstance(core, CatalogueCore)
            core.queue.worker = id  # a random one would decide the order of some sums
            worker._syncer.ledger.store, worker._syncer.has_requests = store, False
            for edit in self.edits if id == 1 else ():
                worker._syncer.add_edit(edit)
            worker.sync()
            cores.append(core)
            syncs.append(worker.sync)
        delay = traffic.click_delay
        return RehearsalRun(
            *world.arguments(number),
            tuple(cores),
            tuple(syncs),
            worker._syncer.ledger.replica.catalogue.by_key,
            clock,
            traffic.per_second,
            np.array(delay, np.float64, ndmin=1),
            isinstance(delay, float),
            self.sync_every,
        )
