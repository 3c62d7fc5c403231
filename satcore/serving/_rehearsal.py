"""A Recommender as the template of a race, in which each run has a fleet of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from satcore._core.contextual.model import Model
from satcore._core.serving.core import CatalogueCore
from satcore._core.serving.rehearsal import Fleet, RehearsalRun, RowRehearsalRun, VirtualClock
from satcore._core.serving.worker import event_of_metric
from satcore._core.stream import Stream
from satcore._resumable import rule_named
from satcore._seeding import Role, seed_of_run
from satcore._stats.metrics import COST
from satcore.bandits._limits import weighs_costs
from satcore.bandits._policy import Policy
from satcore.bandits._rule import RuleSpec
from satcore.contextual._cheapest import ContextualCheapest
from satcore.contextual._policy import policy_of
from satcore.contextual._spec import ContextualSpec
from satcore.evaluation._contextual_runs import ContextualRuns
from satcore.evaluation._players import values_of
from satcore.evaluation._traffic import Traffic, duration
from satcore.evaluation._world import World
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.edits import Edit
from satcore.serving._stores.memory import MemoryStore
from satcore.serving._worker import Syncing


@dataclass(frozen=True)
class FleetTemplate:
    """All that a run needs to make its workers. It has neither a store's URL nor a secret.

    Attributes:
        make_worker: The Recommender's class.
        make_policy: Gives its policy. One with a model has what it had learned.
        rule: That of its policy.
        arms: Its policy's.
        options: Its keywords, with lengths of time in seconds.
        sync_every: In seconds.
        edits: The warm starts and the threshold that the default segment was given.
    """

    make_worker: Callable[..., Syncing]
    make_policy: Callable[[], object]
    rule: RuleSpec | ContextualSpec
    arms: tuple[int | str, ...]
    options: Mapping[str, Any]
    sync_every: float
    edits: Sequence[Edit]

    @property
    def values(self) -> tuple[float, ...] | None:
        """Its policy's values, by position, or None without any."""
        return values_of(self.make_policy()) if isinstance(self.rule, ContextualSpec) else None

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

    def start_run(
        self, traffic: Traffic, world: World | ContextualRuns, number: int
    ) -> RehearsalRun | RowRehearsalRun:
        fleet = self._fleet(traffic, world.entropy, number)
        if isinstance(world, World):
            return RehearsalRun(*world.arguments(number), fleet)
        context_of = world.contexts.row if isinstance(self.rule, ContextualSpec) else None
        return RowRehearsalRun(*world.arguments(number), fleet, context_of)

    def _fleet(self, traffic: Traffic, entropy: int, number: int) -> Fleet:
        clock, store = VirtualClock(), MemoryStore()
        policy, cores, syncs = self.make_policy(), [], []
        seeds = seed_of_run(entropy, Role.POLICY, number).spawn(traffic.workers)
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
        return Fleet(
            tuple(cores),
            tuple(syncs),
            worker._syncer.ledger.replica.catalogue.by_key,
            clock,
            traffic.per_second,
            np.array(delay, np.float64, ndmin=1),
            isinstance(delay, float),
            self.sync_every,
            event_of_metric(COST.name) if weighs_costs(self.rule.options) else 0,
        )


def policy_maker(
    rule: RuleSpec | ContextualSpec, catalogue: CatalogueVersion, model: Model | None
) -> Callable[[], object]:
    """Give what makes a policy of that rule, with the catalogue's arms and costs.

    It has a copy of the model, if there is one. Any other is untrained, and learns from the edits.
    """
    if model is not None:
        assert isinstance(rule, ContextualSpec)
        stream = Stream(np.random.SeedSequence(0), True)
        return partial(_same, policy_of(rule, catalogue.arms, model.copy(), stream))
    options = {name: each for name, each in rule.options.items() if name != "patience"}
    make: Callable[..., object] = (
        partial(ContextualCheapest, features=rule.features)
        if isinstance(rule, ContextualSpec)
        else rule_named(Policy, rule.name)
    )
    if weighs_costs(options):
        costs = dict(zip(catalogue.arms, catalogue.costs()[0].tolist(), strict=True))
        return partial(make, costs, **options)
    return partial(make, catalogue.arms, **options)


def _same(policy: object) -> object:
    """Give the policy itself. All runs can share it, since a Recommender takes a snapshot."""
    return policy
