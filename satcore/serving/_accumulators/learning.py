"""Has a contextual deployment's models learn from the closed decisions.

It runs inside the sync's transaction, on the models as they are at the head. So all workers learn
one model together, and each decision enters it once.
"""

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import learning
from satcore.serving._accumulators.contexts import OUTCOME, Block, Contexts, holds
from satcore.serving._accumulators.models import Models, SegmentModel
from satcore.serving._accumulators.slots import exposures_at
from satcore.serving._ledger import rows
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.rewards import EarliestRewards, pages_between
from satcore.serving._ledger.rows import Records
from satcore.serving._ledger.scheme import Observed
from satcore.serving._ledger.windows import OPEN_DECISION
from satcore.serving._stores.protocol import NEVER

_DECAY_IGNORED = 1 / 32  # the half-lives after which a model decays, which rewrites all its rows
_MOST_HALF_LIVES = 200  # at once; more would leave numbers too small for a double
_FITS_OF_A_WARM_START = 8


class LearningModels(Models):
    def add(self, draft: Draft, observed: Observed) -> None:
        """Store the inputs of the opened decisions, and learn from those that are due."""
        batch, numbers = observed.batch, observed.numbers
        inputs = batch.inputs.reshape(len(batch.decisions), self.input_width)
        inputs = inputs[batch.decisions["number"].searchsorted(numbers)]
        contexts = Contexts(draft.store, draft.settings.window, draft.now, draft.latest)
        opened = observed.opened
        due = contexts.open_and_take_due(batch.worker, draft.entry, numbers, opened, inputs)
        learner = Learner(draft, self, contexts, observed.slot_weights)
        learner.follow_edits()
        learner.learn(due, observed.earliest, observed.late)
        draft.changed_models = self.write(draft.store)


class Learner:
    """One transaction's learning. `weights` are the slots', or None."""

    def __init__(
        self, draft: Draft, models: Models, contexts: Contexts, weights: NDArray[np.float64] | None
    ) -> None:
        self._draft, self._models, self._contexts, self._weights = draft, models, contexts, weights

    def follow_edits(self) -> None:
        """Take up the deletions, the catalogue and the warm starts of this transaction."""
        draft, models = self._draft, self._models
        models.delete(draft.store, draft.deleted)
        models.use_catalogue(draft.store, draft.catalogue)
        for key, (arm_keys, trained) in draft.trained_models.items():
            sources = models.order.places_in(arm_keys)
            tried = np.flatnonzero((sources >= 0) & (trained.arm_counts()[sources] > 0))
            self._to_change(key, tried.astype(np.int32)).model.take_from(trained, sources)
        for key, starts in draft.model_starts.items():
            for ids, inputs, sites in starts:
                positions = models.order.positions(ids)
                listed = positions >= 0
                model = self._to_change(key, positions[listed]).model
                learning.add_sites(model, positions[listed], inputs[listed], sites[listed])
                for _ in range(_FITS_OF_A_WARM_START):
                    learning.fit_again(model)

    def learn(self, due: list[Block], earliest: EarliestRewards, late: Records) -> None:
        """Learn from the blocks that are due, and anew from those that have a late reward.

        A logistic site depends on the rewards before it. So one reward is not simply put right: its
        whole block is taken back, and learned again.
        """
        again, gone = self._contexts.learned_with(late)
        if gone:
            self._draft.warnings.append(
                f"{gone:,} rewards reached the store after their contexts had left it, so they "
                "count in the totals but not in the model: sync more often"
            )
        earliest.fetch(page for b in due for page in pages_between(b.worker, b.start, b.end))
        rewards = []
        for block in again:
            self._take_back(block)
            rewards.append(block.outcomes["reward"].copy())
            own = late.compress(holds(late, block.worker, block.start, block.end))
            rewards[-1][own["number"] - block.start] = own["value"]
        for block in due:
            rewards.append(np.zeros(len(block.decisions)))
            for number, value in earliest.between(block.worker, block.start, block.end).items():
                rewards[-1][number - block.start] = value
        blocks = [*again, *due]
        self._contexts.keep_learned(self._learn(blocks, np.concatenate(rewards)) if blocks else [])

    def _positions(self, decisions: Records, entries: NDArray[np.int64] | int) -> NDArray[np.int32]:
        """Give each decision's arm in its model, or -1 if its arm or its segment has gone."""
        positions = self._models.order.positions(decisions["arm"])
        positions[entries < self._draft.created_and_deleted(decisions["segment"])[0]] = -1
        return positions

    def _take_back(self, block: Block) -> None:
        outcomes, segments = block.outcomes, block.decisions["segment"]
        positions = self._positions(block.decisions, block.entry)
        counted = (positions >= 0) & (outcomes["exposure"] > 0)
        for key in np.unique(segments[counted]).tolist():
            own = counted & (segments == key)
            segment = self._to_change(key, positions[own])
            left = 2.0 ** (block.half_lives[key] - segment.half_lives)
            precisions, moments = outcomes["precision"][own], outcomes["moment"][own]
            squares = outcomes["reward"][own] ** 2
            sites = -left * np.column_stack([precisions, moments, np.ones(own.sum()), squares])
            learning.add_sites(segment.model, positions[own], block.inputs[own], sites)

    def _learn(self, blocks: list[Block], rewards: NDArray[np.float64]) -> list[Block]:
        """Learn from the decisions in the order of their times, and fill in the outcomes."""
        sizes = [len(block.decisions) for block in blocks]
        decisions = rows.joined([block.decisions for block in blocks], OPEN_DECISION)
        inputs = np.concatenate([block.inputs for block in blocks])
        positions = self._positions(decisions, np.repeat([block.entry for block in blocks], sizes))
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
            block._replace(
                outcomes=part,
                half_lives={
                    key: half_lives[key]
                    for key in half_lives.keys() & set(block.decisions["segment"].tolist())
                },
            )
            for block, part in zip(blocks, np.split(outcomes, np.cumsum(sizes)[:-1]), strict=True)
        ]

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
