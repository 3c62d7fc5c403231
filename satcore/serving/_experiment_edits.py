"""The calls that open, edit, finish and delete a test for every worker."""

from abc import abstractmethod
from dataclasses import dataclass

from satcore._core.serving.plan import TestPlan
from satcore._core.serving.tickets import key_of
from satcore.bandits._thresholds import Threshold, encode_threshold
from satcore.serving._accumulators import archive, earlier_shares
from satcore.serving._accumulators.experiment_stats import TestStats
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import SegmentEdit
from satcore.serving._ledger.replica import Replica


@dataclass(frozen=True)
class TestEdit(SegmentEdit):
    """The segment's name is the test's id."""

    @property
    def key(self) -> int:
        return key_of(self.segment)

    def stored_plan(self, replica: Replica) -> TestPlan | None:
        stats = replica.segments.get(self.key)
        return None if stats is None else stats.test

    def describe(self, draft: Draft, plan: TestPlan) -> None:
        description = draft.description_or_new(self.key, self.segment)
        draft.described[self.key] = description._replace(test=plan)

    def ship(self, draft: Draft, plan: TestPlan, position: int) -> None:
        """Describe the test as finished with that arm, and count its decisions so far."""
        count = archive.decisions_of(draft.layout, draft.stats(self.key))
        self.describe(draft, plan._replace(shipped=position, counted_at=draft.now, decisions=count))


@dataclass(frozen=True)
class OpenTest(TestEdit):
    """`length` is the time until it expires. An id that is archived or deleted stays so."""

    plan: TestPlan
    threshold: Threshold | None
    length: int | None

    def is_made(self, replica: Replica) -> bool:
        plan, stored = self.plan, self.stored_plan(replica)
        return stored is not None and (stored.first_key, stored.number) == (
            plan.first_key,
            plan.number,
        )

    def apply(self, draft: Draft) -> None:
        key, plan = self.key, self.plan
        description = draft.description_or_new(key, self.segment)
        if (stored := description.test) is None:
            if draft.is_archived(key) or draft.was_deleted(key):
                return
            if self.length is not None:  # the clock may have been ahead at the call
                plan = plan._replace(expires_at=min(plan.expires_at, draft.now + self.length))
            threshold = None if self.threshold is None else encode_threshold(self.threshold)
            draft.described[key] = description._replace(test=plan, threshold=threshold)
        elif stored.first_key != plan.first_key:
            draft.warnings.append(
                f"another worker opened the test {self.segment!r} first, with the arms "
                f"{list(stored.arms)}: those stand, and this worker's decisions among "
                f"{list(plan.arms)} are left out"
            )
        elif stored.number != plan.number:
            if plan.is_fixed and not (stored.edits or stored.has_split(plan.shares)):
                draft.warnings.append(
                    f"another worker opened the test {self.segment!r} first, and its shares stand"
                )
            earlier_shares.remember(draft, {key: [plan]})


@dataclass(frozen=True)
class EditArms(TestEdit):
    """`served` is the plan by which this worker has drawn since the call."""

    arms: tuple[str, ...]
    served: TestPlan

    @abstractmethod
    def edited(self, plan: TestPlan) -> TestPlan: ...

    def apply(self, draft: Draft) -> None:
        plan = draft.plan(self.key)
        if plan is None or plan.first_key != self.served.first_key:
            return
        try:
            self.describe(draft, self.edited(plan))
        except ValueError as error:
            draft.warnings.append(f"no arm is added to the test {self.segment!r}: {error}")
        earlier_shares.remember(draft, {self.key: [plan, self.served]})


class AddTestArms(EditArms):
    def edited(self, plan: TestPlan) -> TestPlan:
        return plan.with_arms(self.arms)


class RemoveTestArms(EditArms):
    def edited(self, plan: TestPlan) -> TestPlan:
        return plan.without_arms(self.arms)


@dataclass(frozen=True)
class FinishTest(TestEdit):
    """`overrides` says whether it replaces the arm of a test that is finished already."""

    arm: str
    overrides: bool

    def is_made(self, replica: Replica) -> bool:
        plan = self.stored_plan(replica)
        if plan is None or plan.shipped is None:
            return False
        return plan.arms[plan.shipped] == self.arm or not self.overrides

    def apply(self, draft: Draft) -> None:
        archive.restore(draft, self.key)
        plan = draft.plan(self.key)
        if plan is not None and self.arm not in plan.arms:
            draft.warnings.append(
                f"finish is skipped, since the stored test {self.segment!r} has no arm {self.arm!r}"
            )
        elif plan is not None and (plan.shipped is None or self.overrides):
            if is_removed := self.arm not in plan.current_arms:
                draft.warnings.append(
                    f"the test {self.segment!r} ends with its control, since another worker has "
                    f"removed the arm {self.arm!r}"
                )
            position = 0 if is_removed else plan.arms.index(self.arm)
            self.ship(draft, plan, self._within_limits(draft, plan, position))

    def _within_limits(self, draft: Draft, plan: TestPlan, position: int) -> int:
        """Give another arm's position if the store knows by now that this one breaks a limit."""
        if "limits" not in draft.settings.options or (self.overrides and not position):
            return position
        figures = TestStats(draft.settings, draft.layout, plan, draft.stats(self.key))
        if not (names := figures.limits.broken[plan.current.index(position)]):
            return position
        other = figures.leader() if plan.shipped is None else plan.shipped
        if other != position:
            draft.warnings.append(
                f"the test {self.segment!r} ends with {plan.arms[other]!r}, since "
                f"{plan.arms[position]!r} breaks the limit on {names[0]!r}"
            )
        return other


@dataclass(frozen=True)
class ExpireTest(TestEdit):
    """Finishes a test, if it has really expired and no worker has done so yet."""

    can_wait = True

    def is_made(self, replica: Replica) -> bool:
        plan = self.stored_plan(replica)
        return plan is None or plan.shipped is not None

    def apply(self, draft: Draft) -> None:
        plan = draft.plan(self.key)
        if plan is not None and plan.shipped is None and plan.expires_at <= draft.now:
            figures = TestStats(draft.settings, draft.layout, plan, draft.stats(self.key))
            self.ship(draft, plan, figures.at_expiry())


@dataclass(frozen=True)
class ArchiveTest(TestEdit):
    """Archives a finished test that has long had no decision, or else counts its decisions anew.

    `counted_at` is when they had last been counted.
    """

    counted_at: int
    can_wait = True

    def is_made(self, replica: Replica) -> bool:
        plan = self.stored_plan(replica)
        return plan is None or plan.counted_at != self.counted_at

    def apply(self, draft: Draft) -> None:
        plan = draft.plan(self.key)
        if plan is None or plan.shipped is None:
            return
        if archive.archived_at(plan, draft.settings) <= draft.now:
            stats = draft.stats(self.key)
            # A wait for loads may outlast the week, and an archived test cannot close a decision.
            waits = draft.head.wait and stats and stats.total(draft.layout["open"]) > 0
            if plan.decisions == archive.decisions_of(draft.layout, stats) and not waits:
                draft.idle.add(self.key)
            else:
                self.ship(draft, plan, plan.shipped)


@dataclass(frozen=True)
class DeleteTest(TestEdit):
    def apply(self, draft: Draft) -> None:
        archive.restore(draft, self.key)
        if draft.plan(self.key) is not None:
            draft.delete(self.key, draft.now)
