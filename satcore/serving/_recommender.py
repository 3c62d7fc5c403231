"""The Recommender: it checks its arguments, and puts a worker's parts together."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from satcore import _checks as check
from satcore._core.serving.core import Requests
from satcore._core.serving.decision import Decision
from satcore._core.serving.model_core import ModelCore
from satcore._core.serving.worker import segment_name
from satcore._seeding import Role, Seed, private_stream
from satcore.bandits._cheapest import checked_costs
from satcore.bandits._limits import Missing, refuse_limits
from satcore.bandits._policy import ArmT, Policy
from satcore.bandits._thresholds import Threshold, encode_threshold, with_control
from satcore.bandits._totals import Totals
from satcore.contextual._cheapest import router_from
from satcore.contextual._columns import Context
from satcore.contextual._logged import Logged, checked_weights
from satcore.contextual._policy import ContextualPolicy
from satcore.contextual._spec import ContextualSpec, checked_values, encode_items
from satcore.serving._accumulators.slots import weights_of
from satcore.serving._labels import Labels
from satcore.serving._ledger import edits
from satcore.serving._pending import Pending
from satcore.serving._reports import SegmentStatus
from satcore.serving._rules import RouterRules
from satcore.serving._served_models import policy_from
from satcore.serving._settings import Combine, Settings
from satcore.serving._statistics import DenseStats, segment_names
from satcore.serving._stores.protocol import NEVER
from satcore.serving._templates import ignored_slate, parts_for, rules_of
from satcore.serving._warm_starts import WarmStarts
from satcore.serving._worker import CoreOptions, SyncEvery, Syncing

if TYPE_CHECKING:
    from satcore.serving._rehearsal import FleetTemplate


class Recommender(Requests[ArmT], Syncing):
    """Serves a policy's choices from several workers, and learns from rewards that come late.

    It loads from the store before its first answer, and waits at most 3 s for that. From then on it
    answers from memory, and a background thread syncs with the store, as it does once more at exit.
    One Recommender may be shared by threads, and may be forked. Lengths of time are timedeltas or
    seconds.

    A deployment is all that the workers keep in a store under one `name`. A worker raises
    `StateError` if its window, half-life, family, `combine`, `missing` or type of arm differs from
    the deployment's.

    Args:
        policy: Gives the rule and the arms, and if it is contextual, the features. A new
            deployment's default segment starts from what the policy has learned; a deployment
            that has statistics keeps its own. A subclass that overrides `select` or `update`
            raises `TypeError`, since only the built-in rule is served. If a subclass overrides
            `slate`, only the Recommender's `slate` raises.
        window: How long a decision waits for its reward, and for the values of any other metrics.
        missing: What a decision without a reward counts as: "zero" counts it as a miss. "ignore"
            leaves it out, for when only a fair sample is graded. The default is "zero", but
            `Cheapest` and `ContextualCheapest` have no default and need this argument.
        store: "sqlite:///path", "redis://host" or "postgresql://user@host/db"; or None for the
            memory of a single worker. If several workers without a store serve one site, they
            refuse each other's tickets, and `status` soon raises an error that says why.
        secret: Signs the tickets, in place of the random secret that the store keeps. Of several,
            the first signs and all verify.
        name: Separates deployments that share a store or a secret.
        thresholds: Other thresholds than the policy's, by segment.
        combine: "first" counts only a decision's earliest reward, and refuses one that names an
            event. "sum" refuses one that names none. By default both are taken, but the Bernoulli
            family always refuses an event.
        position_weights: Each slot's chance of being seen, relative to the first; or None if all
            are seen alike. A decision teaches only as far as its slot is seen, and thresholds are
            for the first slot. To "learn" the weights, some slates are shown rotated.
        half_life: The time in which an observation loses half its weight, or None. Counts and sums
            decay from the time of the decision, while priors and `totals` do not decay. An arm
            whose count falls below 1 is untried again.
        explore: The share of the traffic that is spread over all eligible arms. "auto" is 0.01, or
            0 for the two cheapest policies, which weigh what it costs to explore.
        trial: The share that is spread over the eligible arms that are untried, if any.
        sync_every: How often the thread syncs, or None for only at the start and at exit. "auto"
            is 2 s, or None if a `clock` is given.
        retention: How long after its window a decision or reward can still be synced or loaded.
        queue_limit: The most decisions, and the most rewards, that wait for a sync.
        seed: Seeds the choices, but not the tickets. A forked child takes a fresh stream.
        clock: Gives the time in seconds. The default is corrected to the store's clock.

    >>> import satcore as sc
    >>> with Recommender(sc.SatThompson(["a", "b"], 0.02), window=1800) as recommender:
    ...     decision = recommender.decide(exclude=["a"])
    ...     decision.arm, decision.propensity, recommender.reward(decision.ticket)
    ('b', 1.0, 'accepted')
    """

    def __init__(
        self,
        policy: Policy[ArmT] | ContextualPolicy[ArmT],
        *,
        window: timedelta | float,
        missing: Missing | None = None,
        store: str | None = None,
        secret: str | bytes | Sequence[str | bytes] | None = None,
        name: str = "default",
        thresholds: Mapping[str, Threshold] | None = None,
        combine: Combine | None = None,
        position_weights: Sequence[float] | Literal["learn"] | None = "learn",
        half_life: timedelta | float | None = None,
        explore: float | Literal["auto"] = "auto",
        trial: float = 0.0,
        sync_every: SyncEvery = "auto",
        retention: timedelta | float = timedelta(days=3),
        queue_limit: int = 1_000_000,
        seed: Seed = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        options = CoreOptions.checked(name, clock, queue_limit, seed)
        rules, labels = rules_of(policy, explore, trial, options), Labels(policy.arms[0])
        by_segment = rules.checked_thresholds({} if thresholds is None else thresholds, policy.arms)
        settings = Settings.checked(rules.spec, window, half_life, combine)
        settings = replace(settings, thresholds=by_segment).with_position_weights(position_weights)
        settings = settings.with_missing(missing)
        if isinstance(rules, RouterRules):
            settings = replace(settings, explore=rules.shares[0])
        parts = parts_for(policy, rules, settings, labels, options)
        self._start(parts.core)
        self._rules, self._labels = rules, labels
        self._first_catalogue, self._queue_limit = parts.catalogue, options.queue_limit
        self._ignored_slate = ignored_slate(policy)
        self._starting_edits: dict[str | None, edits.Edit] = {}  # of the default segment
        self._first_model = parts.model  # a snapshot, from which a race starts
        self._connect(
            settings,
            parts.catalogue,
            parts.refresher,
            learners=parts.learners,
            arm_list=parts.arm_list,
            store=store,
            secret=secret,
            name=name,
            retention=retention,
            sync_every=sync_every,
            clock=clock,
        )
        self._pending = Pending(self._syncer)
        if parts.start is not None:
            if parts.model is None:
                self._starting_edits[parts.start.key] = parts.start
            self._syncer.add_edit(parts.start)

    @property
    def arms(self) -> tuple[ArmT, ...]:
        """The catalogue, as of the last sync."""
        return self._as_given(self._loaded.ledger.replica.catalogue.arms)

    def _as_given(self, arms: tuple[int | str, ...]) -> tuple[ArmT, ...]:
        return cast("tuple[ArmT, ...]", self._labels.as_given(arms))

    @property
    def segments(self) -> tuple[str, ...]:
        """The segments that the store has, sorted, as of the last sync."""
        ledger = self._loaded.ledger
        with ledger.lock:
            return segment_names(ledger.replica)

    @property
    def position_weights(self) -> tuple[float, ...] | None:
        """The slots' weights, as given or as learned by the last sync, or None without any."""
        ledger = self._loaded.ledger
        weights = weights_of(ledger.settings.position_weights, ledger.replica.slot_rewards)
        return None if weights is None else tuple(weights.tolist())

    def slate(
        self,
        k: int,
        segment: str = "",
        *,
        among: Iterable[ArmT] | None = None,
        exclude: Iterable[ArmT] | None = None,
        user: str | int | None = None,
        context: Context | None = None,
        pairs: ArrayLike | None = None,
    ) -> list[Decision[ArmT]]:
        """Choose k distinct arms, each with its own ticket, by repeating `decide`.

        The slate is in the order of its positions. It is shorter only if fewer arms are eligible.
        As in `decide`, an arm of the wrong type in `exclude` raises `TypeError`.
        """
        if self._ignored_slate is not None:
            raise TypeError(
                f"{self._ignored_slate} has its own slate, which a Recommender would skip: pass "
                "the built-in rule, and make the slate from calls of decide with exclude"
            )
        size = k if type(k) is int and 0 <= k < 2**31 else check.whole("k", k, 0)
        return self._core.slate(size, segment, among, exclude, user, context, pairs)

    def set_arms(
        self,
        arms: Iterable[ArmT],
        features: Mapping[ArmT, Context] | None = None,
        *,
        values: Mapping[ArmT, float] | None = None,
    ) -> None:
        """Replace the catalogue, for every worker, from the next sync. The latest call wins.

        The arms that stay keep their statistics. One that leaves and comes back starts afresh.
        A control must stay. The rest is as for `add_arms`, but all given costs and values apply.
        """
        self._started()
        plain, now = self._labels.catalogue(self._named(arms)), self._core.now()
        syncer = self._syncer
        items, costs = self._new_items(plain, arms, features), self._new_costs(plain, arms, values)
        with syncer.state.edit_lock:
            self._refuse_removal(self._pending.arms().keys() & self._pending.controls() - {*plain})
        # Whatever the clocks say, this call comes after those that this worker knows of.
        queued = [edit.time for *_, edit in syncer.edits[:] if isinstance(edit, edits.SetArms)]
        known = max(
            [NEVER if syncer.ledger.head is None else syncer.ledger.head.listed_at, *queued]
        )
        syncer.add_edit(edits.SetArms(plain, max(now, known + 1), features=items))
        if costs:
            syncer.add_edit(edits.SetCosts(costs))

    def add_arms(
        self,
        arms: Iterable[ArmT],
        features: Mapping[ArmT, Context] | None = None,
        *,
        values: Mapping[ArmT, float] | None = None,
    ) -> None:
        """Add arms at the end of the catalogue, for every worker, from the next sync.

        Arms that it has already stay as they are. Calls on different workers all take effect.
        If the policy has items, `features` maps each new arm to its own; or `arms` is that mapping.
        If it has values, `values` has each new arm's. For the two cheapest policies, `arms` maps
        each new arm to its cost.
        """
        self._started()
        plain = self._listed(self._named(arms))
        items, costs = self._new_items(plain, arms, features), self._new_costs(plain, arms, values)
        self._syncer.add_edit(edits.ChangeArms(plain, features=items))
        if costs:
            self._syncer.add_edit(edits.SetCosts(costs, only_new=True))

    def set_costs(self, costs: Mapping[ArmT, float]) -> None:
        """Change some arms' stated costs, for every worker, from the next sync.

        They are stored, and hold until the next call, or a release whose policy states others.
        """
        if not isinstance(self._rules, RouterRules):
            raise TypeError(f"{self._rules.spec.name} has no costs: use Cheapest for those")
        self._set_costs(self._plain(checked_costs(costs)), "cost")

    def set_values(self, values: Mapping[ArmT, float]) -> None:
        """Change some arms' values, for every worker, from the next sync.

        They are stored, and hold until the next call, or a release whose policy states others.
        """
        self._set_costs(self._plain_values(values), "value")

    def _set_costs(self, checked: Mapping[int | str, float], word: str) -> None:
        syncer = self._loaded
        self._started()
        with syncer.state.edit_lock:
            known = self._pending.arms()
            if unknown := [arm for arm in checked if arm not in known]:
                raise KeyError(f"unknown arm {unknown[0]!r}: add_arms takes a new one's {word}")
            syncer.add_edit(edits.SetCosts(checked))

    def _named(self, arms: Iterable[ArmT]) -> object:
        """Give the arms of any costs, since a pandas series would yield its values."""
        has_costs = isinstance(self._rules, RouterRules) and hasattr(arms, "items")
        return checked_costs(arms) if has_costs else arms

    def _plain(self, by_arm: Mapping[int | str, float]) -> dict[int | str, float]:
        return dict(zip(self._labels.plain(by_arm), by_arm.values(), strict=True))

    def _plain_values(self, values: object) -> dict[int | str, float]:
        if not self._syncer.ledger.settings.has_values:
            raise ValueError("values are given, but the policy was made without any")
        return self._plain(checked_values(values))

    def _new_costs(
        self, plain: list[int | str], arms: object, values: object
    ) -> dict[int | str, float]:
        """Check those arms' costs or values, if the policy has any. A known arm may do without."""
        costs = {} if values is None else self._plain_values(values)
        need = "value: give values, a mapping from arms to theirs"
        if isinstance(self._rules, RouterRules):
            costs = self._plain(checked_costs(arms)) if hasattr(arms, "items") else {}
            need = "cost: give a mapping from arms to costs"
        elif not self._syncer.ledger.settings.has_values:
            return {}
        with self._syncer.state.edit_lock:
            known = self._pending.arms()
            if lacking := [arm for arm in plain if arm not in costs and arm not in known]:
                raise ValueError(f"the arm {lacking[0]!r} needs its {need}")
        return {arm: costs[arm] for arm in plain if arm in costs}

    def _new_items(
        self, plain: list[int | str], arms: object, features: object
    ) -> dict[int | str, object]:
        """Check and copy the features of those arms. One that the store has may do without."""
        ledger = self._syncer.ledger
        described = self._first_catalogue.item_features
        if described is None:
            if features is not None:
                raise ValueError("features are given, but the policy was made without items")
            return {}
        given = arms if features is None and isinstance(arms, Mapping) else features
        if not isinstance(given, Mapping | None):
            raise TypeError(f"features must map arms to theirs, not be a {type(given).__name__}")
        with self._syncer.state.edit_lock:
            given, known = given or {}, self._pending.arms() if ledger.replica.is_loaded else ()
            needed = [arm for arm in plain if arm in given or arm not in known]
        encode_items(described, needed, given)
        encoder = described._item_encoder
        copies = ((arm, encoder.copy_of(given[arm])) for arm in needed)
        return {
            arm: each if isinstance(each, dict) else dict(zip(encoder.names, each, strict=True))
            for arm, each in copies
        }

    def remove_arms(self, arms: Iterable[ArmT]) -> None:
        """Remove arms and their statistics, for every worker, from the next sync.

        Unknown arms are ignored. Calls on different workers all take effect, but the catalogue
        keeps at least one arm, and any control.
        """
        self._started()
        removed, syncer = frozenset(self._listed(arms)), self._syncer
        with syncer.state.edit_lock:
            self._refuse_removal(self._pending.controls() & removed)
            if syncer.ledger.replica.is_loaded and self._pending.arms().keys() <= removed:
                raise ValueError(
                    "a catalogue needs at least one arm, but this would remove them all"
                )
            syncer.add_edit(edits.ChangeArms(removed=removed))

    @staticmethod
    def _refuse_removal(controls: Collection[int | str | None]) -> None:
        if controls:
            raise ValueError(f"{next(iter(controls))!r} is the control, so it cannot be removed")

    def _listed(self, arms: object) -> list[int | str]:
        if isinstance(arms, int | np.integer):  # which a constructor takes for a number of arms
            raise TypeError(f"arms must be a list or another iterable, not {arms!r}")
        return self._labels.plain(arms)

    def set_threshold(self, threshold: Threshold | None, *, segment: str = "") -> None:
        """Set one segment's threshold, for every worker, from the next sync.

        It is stored, and wins over the constructor's thresholds until None clears it.
        """
        self._started()
        stored = None
        if threshold is not None:
            checked = self._rules.checked_threshold(threshold)
            with self._syncer.state.edit_lock:
                stored = encode_threshold(with_control(checked, list(self._pending.arms())))
        self._syncer.add_edit(edit := edits.SetThreshold(segment_name(segment), stored))
        if not edit.segment:
            self._starting_edits[None] = edit

    def delete_segment(self, segment: str) -> None:
        """Delete a segment, in the store and in every worker, from the next sync.

        Its statistics, open decisions, stored threshold and warm starts' keys all go. A later
        decision for that name starts it afresh.
        """
        self._started()
        name, now, queue = segment_name(segment), self._core.now(), self._core.queue
        self._syncer.add_edit(edits.DeleteSegment(name, now, (queue.worker, queue.numbered)))

    def warm_start(
        self,
        totals: Totals[ArmT] | Logged[ArmT],
        *,
        key: str,
        segment: str = "",
        position_weights: Sequence[float] | None = None,
    ) -> None:
        """Add earlier observations at the next sync, unless `key` was used for this segment before.

        So every worker may call it at every start. Arms outside the catalogue are skipped. It takes
        totals, or a log from `logs.read`. A contextual policy needs a log with its features. Of a
        log with several segments, it takes that segment's rows. `position_weights` are those of
        the log's slots, by default the Recommender's; if it learns them, the log's own estimate.
        """
        self._started()
        key, segment = check.text("key", key), segment_name(segment)
        spec = self._rules.spec if isinstance(self._rules.spec, ContextualSpec) else None
        weights = None if position_weights is None else checked_weights(position_weights)
        starts = WarmStarts(self._syncer.ledger.settings, self._labels, spec, weights)
        self._syncer.add_edit(edit := starts.edit(totals, key, segment))
        if not segment:
            self._starting_edits.setdefault(key, edit)

    def learned_policy(self, segment: str = "", *, seed: Seed = None) -> ContextualPolicy[ArmT]:
        """Give a segment's contextual model as of the last sync, as a policy of its own.

        It serves to `predict`, to `save`, or as a target for `logs.estimate`. Its arms are sorted,
        but for those of a `ContextualCheapest`.
        """
        spec, core = self._rules.spec, self._core
        if not isinstance(core, ModelCore) or not isinstance(spec, ContextualSpec):
            raise TypeError("the policy is not contextual: what it has learned is in totals")
        if isinstance(self._rules, RouterRules):
            stats, syncer = self._stats(segment), self._syncer
            accounts = stats.accounts(syncer.ledger.settings, syncer.time)
            totals, stream = (
                stats.totals(self._as_given(stats.arms)),
                private_stream(seed, Role.POLICY),
            )
            return router_from(spec.features, totals, accounts, stream)
        self._wait_for_first_sync()
        served = core.segment(name := segment_name(segment)) or core.new_segment(name)
        return policy_from(served, spec, private_stream(seed, Role.POLICY))

    def status(self, segment: str = "", confidence: float = 0.95) -> SegmentStatus[ArmT]:
        """Report what all workers have learned of a segment, as of the last sync.

        A segment that was never served has the status of a new one.
        """
        stats, syncer, level = self._stats(segment), self._syncer, check.confidence(confidence)
        syncer.require_all_clicks()
        return stats.status(self._as_given(stats.arms), syncer.ledger.settings, syncer.time, level)

    def totals(self, segment: str = "") -> Totals[ArmT]:
        """Give the closed decisions and warm starts, without decay, as of the last sync."""
        stats = self._stats(segment)
        return stats.totals(self._as_given(stats.arms))

    def _stats(self, segment: str) -> DenseStats:
        ledger, name = self._loaded.ledger, segment_name(segment)
        with ledger.lock:
            return DenseStats.of_segment(ledger.replica, name)

    def _as_template(self) -> "FleetTemplate":
        """Describe this Recommender for a race. If it is still unused, its thread is stopped."""
        # A server need not import this.
        from satcore.serving._rehearsal import FleetTemplate, policy_maker

        ledger, spec, pause = self._syncer.ledger, self._rules.spec, self._lifecycle.pause
        refuse_limits(spec.options, "the Recommender", "an environment")
        if pause is None:
            raise ValueError("a Recommender in a race needs sync_every, or it would never learn")
        self._lifecycle.stop_if_unused()
        settings = ledger.settings
        options = {
            "window": settings.window / 1e6,
            "half_life": settings.half_life and settings.half_life / 1e6,
            "retention": ledger.retention / 1e6,
            "thresholds": settings.thresholds,
            "combine": settings.combine,
            "missing": settings.missing,
            "position_weights": settings.position_weights,
            "queue_limit": self._queue_limit,
            **dict(zip(("explore", "trial"), self._rules.shares, strict=True)),
        }
        starting = list(self._starting_edits.values())
        first = self._first_catalogue
        make_policy = policy_maker(spec, first, self._first_model)
        return FleetTemplate(Recommender, make_policy, spec, first.arms, options, pause, starting)

    def __repr__(self) -> str:
        if "_own_syncer" not in vars(self):
            return object.__repr__(self)
        rule, ledger = self._rules.spec.name, self._syncer.ledger
        arms = len(ledger.replica.catalogue.arms)
        return f"<Recommender {self._name!r}: {rule} on {arms:,} arms, in {ledger.store}>"
