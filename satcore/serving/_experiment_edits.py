"""The calls that open, finish and delete a test for every worker."""

from dataclasses import dataclass

from satcore._core.serving.plan import TestPlan
from satcore._core.serving.tickets import key_of
from satcore.bandits._thresholds import Threshold, encode_threshold
from satcore.serving._accumulators import archive
from satcore.serving._accumulators.experiment_stats import TestStats
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import SegmentEdit


@dataclass(frozen=True)
class TestEdit(SegmentEdit):
    """The segment's name is the test's id."""

    def ship(self, draft: Draft, plan: TestPlan, position: int) -> None:
        """Describe the test as finished with that arm, and count its decisions so far."""
        key = key_of(self.segment)
        decisions = archive.decisions_of(draft.layout, draft.stats(key))
        plan = plan._replace(shipped=position, counted_at=draft.now, decisions=decisions)
        draft.described[key] = draft.description_or_new(key, self.segment)._replace(test=plan)


@dataclass(frozen=True)
class OpenTest(TestEdit):
    """`length` is the time until it expires. An id that is archived or deleted stays so."""

    plan: TestPlan
    threshold: Threshold | None
    length: int | None

    def apply(self, draft: Draft) -> None:
        key, plan = key_of(self.segment), self.plan
        description = draft.description_or_new(key, self.segment)
        if description.test is not None:
            if description.test.arms != plan.arms:
                draft.warnings.append(
                    f"another worker opened the test {self.segment!r} first, with the arms "
                    f"{list(description.test.arms)}: those stand, and this worker's decisions "
                    f"among {list(plan.arms)} are left out"
                )
        elif not (draft.is_archived(key) or draft.was_deleted(key)):
            if self.length is not None:  # the clock may have been ahead at the call
                plan = plan._replace(expires_at=min(plan.expires_at, draft.now + self.length))
            threshold = None if self.threshold is None else encode_threshold(self.threshold)
            draft.described[key] = description._replace(test=plan, threshold=threshold)


@dataclass(frozen=True)
class FinishTest(TestEdit):
    """`overrides` says whether it replaces the arm of a test that is finished already."""

    arm: str
    overrides: bool

    def apply(self, draft: Draft) -> None:
        archive.restore(draft, key_of(self.segment))
        plan = draft.plan(key_of(self.segment))
        if plan is not None and self.arm not in plan.arms:
            draft.warnings.append(
                f"finish is skipped, since the stored test {self.segment!r} has no arm {self.arm!r}"
            )
        elif plan is not None and (plan.shipped is None or self.overrides):
            self.ship(draft, plan, plan.arms.index(self.arm))


@dataclass(frozen=True)
class ExpireTest(TestEdit):
    """Finishes a test with its leader, if it has really expired and no worker has done so yet."""

    def apply(self, draft: Draft) -> None:
        plan = draft.plan(key_of(self.segment))
        if plan is not None and plan.shipped is None and plan.expires_at <= draft.now:
            stats = draft.stats(key_of(self.segment))
            self.ship(draft, plan, TestStats(draft.settings, draft.layout, plan, stats).leader())


@dataclass(frozen=True)
class ArchiveTest(TestEdit):
    """Archives a finished test that has long had no decision, or else counts its decisions anew."""

    def apply(self, draft: Draft) -> None:
        key, plan = key_of(self.segment), draft.plan(key_of(self.segment))
        if plan is None or plan.shipped is None:
            return
        if archive.archived_at(plan, draft.settings) <= draft.now:
            if plan.decisions == archive.decisions_of(draft.layout, draft.stats(key)):
                draft.idle.add(key)
            else:
                self.ship(draft, plan, plan.shipped)


@dataclass(frozen=True)
class DeleteTest(TestEdit):
    def apply(self, draft: Draft) -> None:
        archive.restore(draft, key_of(self.segment))
        if draft.plan(key_of(self.segment)) is not None:
            draft.delete(key_of(self.segment), draft.now)
