"""Has a contextual deployment's models learn from the closed decisions.

It runs inside the fold's transaction, on the models as they are at the head. So all workers learn
one model together, and each decision enters it once.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import learning, solving
from satcore._stats.families import Floats
from satcore.contextual._spec import ContextualSpec
from satcore.serving._accumulators.contexts import OUTCOME, Contexts, Learned
from satcore.serving._accumulators.false_misses import doubt_misled_models
from satcore.serving._accumulators.late_rewards import add_late_rewards, arms_moved_by
from satcore.serving._accumulators.model_repair import forget_learned
from satcore.serving._accumulators.models import ModelCopy, Models, SegmentModel
from satcore.serving._accumulators.slots import exposures_at
from satcore.serving._ledger import rows
from satcore.serving._ledger.blocks import Block
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import Records
from satcore.serving._ledger.scheme import Observed
from satcore.serving._stores.protocol import NEVER

_DECAY_IGNORED = 1 / 32  # the half-lives after which a model decays, which rewrites all its rows
_MOST_HALF_LIVES = 200  # at once; more would leave numbers too small for a double
_FITS_OF_A_WARM_START = 8
_MOST_WORK = 3e9  # in one transaction: its decisions times the square of the weights of each


class LearningModels(Models):
    def __init__(self, spec: ContextualSpec, catalogue: CatalogueVersion) -> None:
        super().__init__(spec, catalogue)
        weights = self.input_width * max(catalogue.items.shape[1], 1)
        self.most_decisions = min(max(round(_MOST_WORK / weights**2), 100), self.most_decisions)

    def restoring(self, copy: Replica) -> list[Edit]:
        return [
            RestoreModel(self, key, copy.segments[key].since, model)
            for key, model in self.copies().items()
            if key in copy.segments
        ]

    def add(self, draft: Draft, observed: Observed) -> None:
        """Learn from the decisions that have closed, and anew from those that have a late reward.

        A logistic site depends on the rewards before it. So one reward is not simply put right: its
        whole block is taken back, and learned again.
        """
        contexts, learner = Contexts(draft, self.most_decisions), Learner(draft, self, observed)
        learner.follow_edits()
        again, is_gone = contexts.take_back(observed.late)
        doubt_misled_models(draft, self, (observed.late["reward"] - observed.displaced)[is_gone])
        for learned in again:
            learner.take_back(learned)
        due = [block for block in observed.blocks if block.inputs.shape[1]]
        due = contexts.in_rows([*due, *contexts.due_in_format_2(observed.earliest)])
        blocks = [*(learned.block for learned in again), *due]
        contexts.keep(learner.learn(blocks) if blocks else [])
        is_gone &= ~np.isnan(observed.displaced)  # A first grade needs its context to teach.
        learner.correct(observed.late.compress(is_gone), observed.displaced[is_gone])
        draft.changed_models = self.write(draft.store)


@dataclass(frozen=True)
class RestoreModel(Edit):
    """Puts a worker's copy of a segment's model back, if the store's has learned from less."""

    models: Models
    key: int
    since: int  # the segment's
    copy: ModelCopy

    @property
    def size(self) -> int:
        return 10 * (super().size + len(self.copy.arm_keys))

    def is_made(self, replica: Replica) -> bool:
        stats = replica.segments.get(self.key)
        is_the_same = stats is not None and stats.since == self.since
        return is_the_same and not self._has_more(replica.catalogue, replica.settings.half_life)

    def _has_more(self, catalogue: CatalogueVersion, half_life: int | None) -> bool:
        """Compare the two over the catalogue's arms, as they would be at the later one's time."""
        if (stored := self.models.segments.get(self.key)) is None:
            return True
        (keys, model, time), latest = self.copy, max(stored.time, self.copy.time)
        own = model.arm_counts()[catalogue.find(keys)[1]].sum() * _kept(latest - time, half_life)
        learned = stored.model.arm_counts().sum() * _kept(latest - stored.time, half_life)
        return bool(own > learned + 0.5)

    def apply(self, draft: Draft) -> None:
        segment, half_life = draft.description(self.key), draft.settings.half_life
        if segment is None or segment.since > self.since:
            return
        if self.key in draft.deleted or self._has_more(draft.catalogue, half_life):
            model = self.copy.model.copy()
            if half_life is not None:
                learning.decay(model, _kept(draft.now - self.copy.time, half_life))
            draft.trained_models[self.key] = self.copy.arm_keys, model
            forget_learned(draft.store)


def _kept(age: int, half_life: int | None) -> float:
    return 1 if half_life is None else 2.0 ** -min(max(age, 0) / half_life, _MOST_HALF_LIVES)


class Learner:
    """One transaction's learning."""

    def __init__(self, draft: Draft, models: Models, observed: Observed) -> None:
        self._draft, self._models, self._weights = draft, models, observed.slot_weights

    def follow_edits(self) -> None:
        """Take up the deletions, the catalogue and the warm starts of this transaction."""
        draft, models = self._draft, self._models
        models.delete(draft.store, draft.deleted)
        models.use_catalogue(draft.store, draft.catalogue)
        for key, (arm_keys, trained) in draft.trained_models.items():
            sources = models.order.places_in(arm_keys)
            tried = np.flatnonzero((sources >= 0) & (trained.arm_counts()[sources] > 0))
            model = self._to_change(key, tried.astype(np.int32)).model
            models.to_change(key, np.flatnonzero(model.arm_counts()))
            model.take_from(trained, sources)
        for key, starts in draft.model_starts.items():
            for ids, inputs, sites in starts:
                positions = models.order.positions(ids)
                listed = positions >= 0
                model = self._to_change(key, positions[listed]).model
                learning.add_sites(model, positions[listed], inputs[listed], sites[listed])
                for _ in range(_FITS_OF_A_WARM_START):
                    solving.fit_again(model)

    def _positions(self, decisions: Records) -> NDArray[np.int32]:
        """Give each decision's arm in its model, or -1 if its arm or its segment has gone."""
        positions = self._models.order.positions(decisions["arm"])
        positions[
            decisions["entry"] < self._draft.created_and_deleted(decisions["segment"])[0]
        ] = -1
        return positions

    def take_back(self, learned: Learned) -> None:
        block, outcomes = learned.block, learned.outcomes
        positions, segments = self._positions(block.decisions), block.decisions["segment"]
        counted = (positions >= 0) & (outcomes["exposure"] > 0)
        for key in np.unique(segments[counted]).tolist():
            own = counted & (segments == key)
            segment = self._to_change(key, positions[own])
            left = 2.0 ** (learned.half_lives[key] - segment.half_lives)
            precisions, moments = outcomes["precision"][own], outcomes["moment"][own]
            squares = outcomes["reward"][own] ** 2
            sites = -left * np.column_stack([precisions, moments, np.ones(own.sum()), squares])
            learning.add_sites(segment.model, positions[own], block.inputs[own], sites)

    def learn(self, blocks: list[Block]) -> list[Learned]:
        """Learn from the decisions in the order of their times, and give their outcomes."""
        sizes, (decisions, inputs) = [len(each.decisions) for each in blocks], Block.joined(blocks)
        rewards = decisions["reward"]
        positions = np.where(np.isnan(rewards), np.int32(-1), self._positions(decisions))
        exposures = exposures_at(self._weights, decisions["position"]) * (positions >= 0)
        outcomes, half_lives = np.zeros(len(decisions), OUTCOME), {}
        outcomes["reward"], outcomes["exposure"] = rewards, exposures
        order = np.lexsort((decisions["time"], decisions["segment"]))
        order = order[positions[order] >= 0]
        for start, end in rows.runs(decisions["segment"][order]):
            own = order[start:end]
            key = int(decisions["segment"][own[0]])
            segment = self._to_change(key, positions[own])
            observed = positions[own], inputs[own], rewards[own], exposures[own]
            sites = learning.learn_rows(segment.model, *observed)
            outcomes["precision"][own], outcomes["moment"][own] = sites.T
            half_lives[key] = segment.half_lives
        return [
            Learned(
                block,
                part,
                {k: half_lives[k] for k in half_lives.keys() & block.decisions["segment"].tolist()},
            )
            for block, part in zip(blocks, np.split(outcomes, np.cumsum(sizes)[:-1]), strict=True)
        ]

    def correct(self, late: Records, displaced: Floats) -> None:
        """Take in late rewards whose decisions' contexts are no longer there."""
        draft, positions = self._draft, self._positions(late)
        changes, exposures = (
            late["reward"] - displaced,
            exposures_at(self._weights, late["position"]),
        )
        if (half_life := draft.settings.half_life) is not None:
            changes *= np.exp2(np.minimum(late["time"] - draft.now, 0) / half_life)
        for key in self._models.segments.keys() & late["segment"][positions >= 0].tolist():
            own = (late["segment"] == key) & (positions >= 0)
            moved = arms_moved_by(self._models.segments[key].model, positions[own])
            model = self._to_change(key, moved).model
            add_late_rewards(model, positions[own], changes[own], exposures[own])

    def _to_change(self, key: int, positions: NDArray[np.int32]) -> SegmentModel:
        """Give a segment's model, decayed to about now."""
        segment, now = self._models.to_change(key, positions), self._draft.now
        half_life = self._draft.settings.half_life
        if segment.time == NEVER or segment.time > now + self._draft.tolerance:
            segment.time = now
        if half_life is not None and now - segment.time >= _DECAY_IGNORED * half_life:
            self._models.to_change(key, np.flatnonzero(segment.model.arm_counts()))
            half_lives = min((now - segment.time) / half_life, _MOST_HALF_LIVES)
            learning.decay(segment.model, 2.0**-half_lives)
            segment.time, segment.half_lives = now, segment.half_lives + half_lives
        return segment
