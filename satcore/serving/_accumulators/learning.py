"""Has a contextual deployment's models learn from the closed decisions.

It runs inside the fold's transaction, on the models as they are at the head. So all workers learn
one model together, and each decision enters it once.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import forgetting, learning, solving
from satcore._core.contextual.changes import credit_late
from satcore._core.contextual.growing import regrown
from satcore._core.contextual.model import Model
from satcore._core.statistics import LastChange
from satcore._stats.families import Floats
from satcore.contextual._growth import widened
from satcore.contextual._spec import ContextualSpec
from satcore.serving._accumulators.contexts import CLICKS_DUE, Contexts, Learned
from satcore.serving._accumulators.false_misses import doubt_misled_models
from satcore.serving._accumulators.late_rewards import (
    add_late_rewards,
    add_late_sales,
    arms_moved_by,
)
from satcore.serving._accumulators.lessons import Lesson
from satcore.serving._accumulators.model_repair import forget_learned
from satcore.serving._accumulators.models import ModelCopy, Models, SegmentModel
from satcore.serving._accumulators.postponed import Postponed
from satcore.serving._accumulators.slots import exposures_at
from satcore.serving._ledger.blocks import Block
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.items import in_scales_of
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import Records
from satcore.serving._ledger.scheme import Observed
from satcore.serving._stores.protocol import NEVER

_DECAY_IGNORED = 1 / 32  # the half-lives after which a model decays, which rewrites all its rows
_MOST_HALF_LIVES = 200  # at once; more would leave numbers too small for a double
_FITS_OF_A_WARM_START = 8
_MOST_WORK = 2e10  # in one transaction: its decisions times the square of the weights of each


class LearningModels(Models):
    def __init__(self, spec: ContextualSpec, catalogue: CatalogueVersion) -> None:
        super().__init__(spec, catalogue)
        most = round(_MOST_WORK / spec.weights**2 / (1 if spec.item_features else 7))
        self.most_decisions = min(max(most, 100), self.most_decisions)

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
        postponed = Postponed(draft, self.most_decisions)
        late, displaced = observed.late, observed.displaced
        again, is_gone = contexts.take_back(late)
        was_learned = ~(is_gone & postponed.has(late))
        is_gone &= was_learned
        doubt_misled_models(draft, self, (late["reward"] - displaced)[is_gone])
        learner.credit(late.compress(was_learned), displaced[was_learned], again)
        again += contexts.expire()
        for learned in again:
            learner.take_back(learned)
        kept = learner.judge([each for each in again if NEVER < each.judged_at <= draft.now])
        due = contexts.in_rows(list(map(learner.widened, postponed.take_due(observed.earliest))))
        closed = [learner.widened(block) for block in observed.blocks if block.inputs.shape[1]]
        due += postponed.pass_on(contexts.in_rows(closed))
        again = [each for each in again if not NEVER < each.judged_at <= draft.now]
        contexts.keep(kept + learner.learn(again, due))
        is_gone &= ~np.isnan(displaced)  # A first grade needs its context to teach.
        learner.correct(late.compress(is_gone), displaced[is_gone])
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
        (keys, model, time, _), latest = self.copy, max(stored.time, self.copy.time)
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
                forgetting.decay(model, _kept(draft.now - self.copy.time, half_life))
            draft.trained_models[self.key] = self.copy.arm_keys, model, self.copy.spec
            forget_learned(draft.store)


def _changes_in(model: Model) -> tuple[float, float]:
    """Count the changes that a model has found, and those that any model of its amounts has."""
    return model.last_change()[0], 0 if model.amounts is None else model.amounts.last_change()[0]


def _kept(age: int, half_life: int | None) -> float:
    return 1 if half_life is None else 2.0 ** -min(max(age, 0) / half_life, _MOST_HALF_LIVES)


class Learner:
    """One transaction's learning."""

    def __init__(self, draft: Draft, models: Models, observed: Observed) -> None:
        self._draft, self._models, self._weights = draft, models, observed.slot_weights

    def _widened(self, inputs: Floats) -> Floats:
        spec = self._models.spec
        return widened(inputs, spec.input_width, spec.pair_features)

    def widened(self, block: Block) -> Block:
        """Give a block the columns that the features have gained since it was stored."""
        return block._replace(inputs=self._widened(block.inputs))

    def follow_edits(self) -> None:
        """Take up the deletions, the catalogue and the warm starts of this transaction."""
        draft, models = self._draft, self._models
        models.delete(draft.store, draft.deleted)
        if models.use_catalogue(draft.store, draft.catalogue):
            forget_learned(draft.store)
        features = models.spec.features, models.spec.item_features
        for key, (arm_keys, trained, spec) in draft.trained_models.items():
            # Items may have other scales, since `take` moves each arm's sites to the store's item.
            own = replace(spec, item_features=in_scales_of(spec.item_features, features[1]))
            if (places := own.places_among(*features)) is None:
                draft.warnings.append("a model is not restored, as its contexts have other scales")
                continue
            if (own.features, own.item_features) != features:
                trained = regrown(trained, *places)
            sources = models.order.places_in(arm_keys)
            tried = np.flatnonzero((sources >= 0) & (trained.arm_counts()[sources] > 0))
            model = self._to_change(key, tried.astype(np.int32)).model
            models.to_change(key, np.flatnonzero(model.arm_counts()))
            models.take(model, trained, sources)
        for key, starts in draft.model_starts.items():
            for start in starts:
                for number, (ids, inputs, sites) in enumerate(start):
                    positions = models.order.positions(ids)
                    listed = positions >= 0
                    model = self._to_change(key, positions[listed]).model
                    part = model.amounts if number and model.amounts else model
                    learning.add_sites(
                        part, positions[listed], self._widened(inputs[listed]), sites[listed]
                    )
                    for _ in range(_FITS_OF_A_WARM_START):
                        solving.fit_again(part)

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
            rewards, arms = outcomes["reward"][own], positions[own]
            inputs, ones = self._widened(block.inputs[own]), np.ones(len(arms))
            if (amounts := segment.model.amounts) is not None:
                sold, sites = (
                    rewards > 0,
                    -left * np.column_stack([ones, rewards, ones, rewards**2]),
                )
                learning.add_sites(amounts, arms[sold], inputs[sold], sites[sold])
                rewards = sold * 1.0
            sites = -left * np.column_stack([precisions, moments, ones, rewards**2])
            learning.add_sites(segment.model, arms, inputs, sites)

    def credit(self, late: Records, displaced: Floats, again: list[Learned]) -> None:
        """Tell the watches of late rewards, since they have seen those decisions without them.

        They have not seen the suspects among the decisions that are learned `again`.
        """
        positions, rewards = self._positions(late), late["reward"]
        if self._models.spec.metric.family.has_amounts:
            rewards, displaced = np.sign(rewards), np.sign(displaced)
        counted, names = (positions >= 0) & ~np.isnan(displaced), ["worker", "number"]
        suspects = (each.block.decisions for each in again if each.judged_at != NEVER)
        if unseen := {decision for each in suspects for decision in each[names].tolist()}:
            counted &= [decision not in unseen for decision in late[names].tolist()]
        for key in self._models.segments.keys() & late["segment"][counted].tolist():
            own = counted & (late["segment"] == key)
            if self._models.segments[key].model.detects_changes:
                model = self._to_change(key, positions[own]).model
                credit_late(model, positions[own], (rewards - displaced)[own])

    def judge(self, suspects: list[Learned]) -> list[Learned]:
        """Learn suspects anew, with the detector. It gives them back unless they show a change."""
        if not suspects:
            return []
        lesson, has_changed = self._lesson([each.block for each in suspects]), False
        for key, own in lesson.by_segment():
            segment = self._to_change(key, lesson.positions[own])
            before = _changes_in(segment.model)
            lesson.teach(key, segment, own, np.ones(len(own), bool))
            if (after := _changes_in(segment.model)) != before:
                self._describe_change(key, segment.model, after[0] - before[0])
                has_changed = True
        if has_changed:  # The sums no longer hold the sites as they were learned.
            forget_learned(self._draft.store)
        return [] if has_changed else lesson.learned()

    def learn(self, again: list[Learned], due: list[Block]) -> list[Learned]:
        """Learn from the decisions in the order of their times, and give their outcomes.

        The detector sees only those that are `due`. If it finds a change, they become suspects.
        """
        if not again and not due:
            return []
        lesson = self._lesson([*(each.block for each in again), *due])
        for place, each in enumerate(again):
            lesson.judged_at[lesson.starts[place] : lesson.starts[place + 1]] = each.judged_at
        for key, own in lesson.by_segment():
            segment = self._to_change(key, lesson.positions[own])
            is_watched = (own >= lesson.starts[len(again)]) & segment.model.detects_changes
            before = segment.model.copy() if is_watched.any() else None
            lesson.teach(key, segment, own, is_watched)
            if before is not None and _changes_in(segment.model) != _changes_in(before):
                segment.model = before
                lesson.teach(key, segment, own, np.zeros(len(own), bool))
                lesson.judged_at[own[is_watched]] = self._draft.now + CLICKS_DUE
        return lesson.learned()

    def _lesson(self, blocks: list[Block]) -> Lesson:
        whole = Block.joined([self.widened(block) for block in blocks])
        decisions, sizes = whole.decisions, [len(block.decisions) for block in blocks]
        is_unknown = np.isnan(decisions["reward"])
        positions = np.where(is_unknown, np.int32(-1), self._positions(decisions))
        exposures = exposures_at(self._weights, decisions["position"]) * (positions >= 0)
        return Lesson(whole, sizes, positions, exposures)

    def _describe_change(self, key: int, model: Model, number: float) -> None:
        """Record that many changes of a segment's model, for its status and the metrics."""
        draft = self._draft
        if number and (description := draft.description(key)) is not None:
            total, arm, _, *means = model.last_change()
            id = int(self._models.order.ids[int(arm)]) if arm >= 0 else -1
            draft.described[key] = description._replace(
                last_change=LastChange(total, id, draft.now, *means)
            )
            draft.head.changes += round(number)

    def correct(self, late: Records, displaced: Floats) -> None:
        """Take in late rewards whose decisions' contexts are no longer there."""
        draft, positions = self._draft, self._positions(late)
        exposures, kept = exposures_at(self._weights, late["position"]), np.ones(len(late))
        if (half_life := draft.settings.half_life) is not None:
            learned_at = late["time"] + draft.settings.window  # from when its site has decayed
            kept = np.exp2(np.minimum(learned_at - draft.now, 0) / half_life)
        changes = kept * (late["reward"] - displaced)
        for key in self._models.segments.keys() & late["segment"][positions >= 0].tolist():
            own = (late["segment"] == key) & (positions >= 0)
            moved = arms_moved_by(self._models.segments[key].model, positions[own])
            model = self._to_change(key, moved).model
            if model.amounts is None:
                add_late_rewards(model, positions[own], changes[own], exposures[own])
            else:
                amounts = late["reward"][own], displaced[own], kept[own]
                add_late_sales(model, positions[own], *amounts, exposures[own])

    def _to_change(self, key: int, positions: NDArray[np.int32]) -> SegmentModel:
        """Give a segment's model, decayed to about now."""
        segment, now = self._models.to_change(key, positions), self._draft.now
        half_life = self._draft.settings.half_life
        if segment.time == NEVER or segment.time > now + self._draft.tolerance:
            segment.time = now
        if half_life is not None and now - segment.time >= _DECAY_IGNORED * half_life:
            self._models.to_change(key, np.flatnonzero(segment.model.arm_counts()))
            half_lives = min((now - segment.time) / half_life, _MOST_HALF_LIVES)
            forgetting.decay(segment.model, 2.0**-half_lives)
            segment.time, segment.half_lives = now, segment.half_lives + half_lives
        return segment
