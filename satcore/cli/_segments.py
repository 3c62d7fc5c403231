"""A deployment's segments or tests, as `satcore status` and `satcore report` list them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._stats.metrics import COST
from satcore._text import printable, utc_text
from satcore.bandits import AboveControl, AtMost, WithinBest
from satcore.bandits._verdict import Verdict, words
from satcore.cli._numbers import interval_text, number_text
from satcore.logs._reading.notes import counted
from satcore.serving import Deployment, SegmentStatus
from satcore.serving._attention import EXPLANATIONS, Concern, concern_of

_TITLES = {"": "The default segment", None: "A segment known only from its rewards"}
_PROMISES = {"kept": "kept on average", "at risk": "at risk", "unreachable": "out of reach"}
_LEAST_UNSEEN = 0.005  # of the views, for the slots' weights to be worth a mention
_VIEWS_OF_A_LEADER = 100  # With fewer, one lucky reward can put an arm ahead of thousands.


class Segment(NamedTuple):
    """A segment has no name if a store of format version 1 knew it only from rewards.

    Its status leaves out most of the arms that it has never shown, so that many segments of a large
    catalogue fit in memory. `arm_ids` are those of the status's arms, and `size` counts all arms.
    `values` are the arms', if the policy has any. `all_changed` tells a last change of all the arms
    from one of an arm that is gone, since the status names no arm for either. `watched` names
    the figure whose changes are found. `silence` counts a router's requests since its grades
    stopped, and is 0 if they have not.
    """

    key: int
    name: str | None
    status: SegmentStatus[int | str]
    verdict: Verdict[str] | None
    concern: Concern | None
    lower_is_better: bool
    arm_ids: NDArray[np.uint32]
    size: int
    ignores_missing: bool
    values: Mapping[int | str, float] | None
    all_changed: bool
    watched: str
    silence: float

    @property
    def closed(self) -> float:
        """The closed decisions, with a reward or without."""
        return self.status.requests if self.ignores_missing else self.status.served_count

    @property
    def has_unseen_slots(self) -> bool:
        """Whether its slots' weights make the arms' counts differ from their views."""
        return abs(self.status.served_weight - 1) >= _LEAST_UNSEEN

    @property
    def spending(self) -> dict[str, str]:
        """A router's mean cost and saving, as cells by their titles."""
        cost, saving = self.status.mean_cost, self.status.saving
        if cost is None or saving is None:
            return {}
        return {"Mean cost": number_text(cost), "Saving": _cell(saving, ".0%")}

    @property
    def label(self) -> str:
        """Its name, for a table."""
        return "(unnamed)" if self.name is None else self.name or "(default)"

    @property
    def state(self) -> str:
        if self.verdict is None:
            return self.status.promise or self.status.state or "baseline"
        if self.verdict.shipped is not None:
            return "finished"
        if not self.verdict.done:
            return "running"
        return "proven win" if self.verdict.beats_control else "no proven win"

    @property
    def leader_title(self) -> str:
        """What a table calls its `leader`. The arm that a router uses most may be its worst."""
        return "Leader" if self.status.mix is None else "Most planned"

    @property
    def leader(self) -> int | str | None:
        """The arm that leads, that a finished test shows, or that a router plans to use most.

        It is None while that rests on too few views.
        """
        status, verdict = self.status, self.verdict
        if verdict is not None:
            return _leader_of(verdict) if verdict.shipped is None else verdict.shipped
        if status.mix is not None:
            leader, views = status.arms[int(status.mix.argmax())], status.requests
            views = max(views, status.counts.sum())  # which has those of warm starts too
        elif status.leader is not None:
            leader, views = status.leader, status.counts[status.arms.index(status.leader)]
        else:
            return None
        return leader if round(views) >= _VIEWS_OF_A_LEADER else None

    @property
    def lift(self) -> tuple[str, str]:
        """A test's lift over its control and the interval, as cells.

        They are the leader's or, if the control leads, those of the arm that comes next.
        """
        verdict, leader = self.verdict, self.leader
        if verdict is None or leader is None or verdict.leader is None or not verdict.comparisons:
            return "", ""
        arm = words.ranked(verdict)[1] if leader == verdict.control else leader
        found = verdict.comparisons.get(str(arm))
        return ("", "") if found is None else words.lift_texts(found)

    def sentences(self) -> Iterator[str]:
        """Say in words how it stands."""
        status = self.status
        if self.verdict is not None:
            said = words.paragraphs(self.verdict, names_leader=_leader_of(self.verdict) is not None)
            yield printable(f"Test {self.name!r}: ") + " ".join(said)
        else:
            title = _TITLES.get(self.name, f"Segment {self.name!r}")
            unit = "" if self.values is None else " for the mean reward times the value"
            state = (
                f"{status.state} at threshold {_threshold(status, self.lower_is_better)}{unit}; "
                if status.state
                else ""
            )
            leader = "no leader yet" if self.leader is None else f"the leader is {self.leader!r}"
            if status.promise is None:
                yield printable(f"{title}: {state}{leader}.")
            else:
                level, promise = _threshold(status, False), _PROMISES[status.promise]
                yield printable(f"{title}: the promise of a mean reward of {level} is {promise}.")
            if self.silence:
                yield f"There is no grade in the last {self.silence:,.0f} requests."
            yield from _served(status, self.closed, self.values is not None)
            yield from map(printable, _costs(status))
        yield from map(printable, _limits(status))
        if (change := status.last_change) is not None:
            unnamed = "all the arms together" if self.all_changed else "an arm that is gone"
            arm = unnamed if change.arm is None else repr(change.arm)
            yield printable(
                f"Change {change.number:,} was found at {utc_text(change.at)}: {self.watched} "
                f"of {arm} went from {number_text(change.before)} to about "
                f"{number_text(change.after)}."
            )


def segments_of(
    deployment: Deployment, wanted: Sequence[str] | None, spare: int = 1
) -> list[Segment]:
    """Judge the wanted segments, by default all, in the order of their names.

    Each status has the first `spare` of the arms that its segment has never shown.
    """
    if unknown := set(wanted or ()) - set(deployment.segments):
        raise ValueError(f"the deployment {deployment.name!r} has no segment {min(unknown)!r}")
    replica, found = deployment._replica, []
    lower_is_better = replica.settings.reward.lower_is_better
    settings, values = replica.settings, None
    has_sales = settings.has_models and settings.family.has_amounts
    watched = "the chance of a sale" if has_sales else "the mean"
    if replica.settings.has_values:
        values = dict(zip(replica.catalogue.arms, replica.catalogue.values().tolist(), strict=True))
    names = {key: stats.name for key, stats in replica.segments.items()}
    for key, name in sorted(names.items(), key=lambda pair: (pair[1] is None, pair[1] or "")):
        if not wanted or name in wanted:
            stats = deployment._excerpt(key, spare)
            status, size = deployment._status(stats), len(stats.arms) + stats.left_out
            is_test = replica.settings.kind == "tests" and name is not None
            verdict = deployment.verdict(name or "") if is_test else None
            now, last = deployment._time / 1e6, replica.segments[key].last_change
            concern = concern_of(status, verdict, now, lower_is_better)
            all_changed = replica.settings.has_models and last is not None and last.arm < 0
            rest = lower_is_better, stats.arm_ids, size, replica.settings.missing == "ignore"
            silence = (
                stats.accounts(settings, deployment._time).sums.silence(0) if status.promise else 0
            )
            more = values, all_changed, watched, silence
            found.append(Segment(key, name, status, verdict, concern, *rest, *more))
    return found


def by_urgency(segments: Sequence[Segment]) -> list[Segment]:
    """Put those that need attention first, and finished tests last; each with the busiest first."""
    ranks = {concern: rank for rank, concern in enumerate([*EXPLANATIONS, None])}
    return sorted(
        segments,
        key=lambda each: (ranks[each.concern], each.state == "finished", -each.closed),
    )


def busiest_first(status: SegmentStatus[int | str], leader: int | str | None) -> NDArray[np.intp]:
    """Order the places of the arms: the leader's, and then by share."""
    return np.lexsort((-status.shares, np.array([arm != leader for arm in status.arms])))


def arm_columns(
    status: SegmentStatus[int | str], values: Mapping[int | str, float] | None
) -> dict[str, Callable[[int], str]]:
    """Give the titles of the columns for any values, costs and limits, each with its cells."""

    def cell(numbers: NDArray[np.float64], form: str = "") -> Callable[[int], str]:
        return lambda place: _cell(numbers[place], form) if form else number_text(numbers[place])

    columns: dict[str, Callable[[int], str]] = {}
    if values is not None:
        own = np.array([values[arm] for arm in status.arms])
        columns["Value"] = lambda place: number_text(own[place], 6)
        columns["Mean times value"] = cell(np.where(status.counts >= 1, status.means * own, np.nan))
    if status.costs is not None and status.mix is not None:
        columns = {"Cost": cell(status.costs), "Planned": cell(status.mix, ".1%")}
    for name, limit in status.limits.items():
        if limit.means is not status.costs:
            columns[f"Mean {name!r}"] = cell(limit.means)
    return columns


def heading(deployment: Deployment) -> str:
    settings = deployment._replica.settings
    decay = f", half-life {settings.half_life / 1e6:,.15g} s" if settings.half_life else ""
    wait = deployment._replica.head.wait / 1e6
    waiting = f", and {wait:,.0f} s more for rewards that are loaded later" if wait else ""
    direction = ", lower is better" * settings.reward.lower_is_better
    use = (
        _tests_by_rule(deployment)
        if settings.kind == "tests"
        else f"{settings.rule} on {len(deployment.arms):,} arms"
    )
    return printable(
        f"Deployment {deployment.name!r}: {use}, "
        f"window {settings.window / 1e6:,.15g} s{waiting}{decay}{direction}."
    )


def _tests_by_rule(deployment: Deployment) -> str:
    """Count the tests that follow the rule, and those with a fixed split, which do not."""
    replica = deployment._replica
    fixed = sum(each.test is not None and each.test.is_fixed for each in replica.segments.values())
    sizes = {replica.settings.rule: len(deployment.segments) - fixed, "a fixed split": fixed}
    uses = [f"{rule} on {counted(size, 'test')}" for rule, size in sizes.items() if size]
    return " and ".join(uses) or "no tests"


def _leader_of(verdict: Verdict[str]) -> str | None:
    """Give a test's leader once it has had enough views, or sooner if its lead is clear."""
    if verdict.leader is None or verdict.done or verdict.beats_control:
        return verdict.leader
    return verdict.leader if verdict.counts[verdict.leader] >= _VIEWS_OF_A_LEADER else None


def _cell(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)


def _served(status: SegmentStatus[int | str], closed: float, has_values: bool) -> Iterator[str]:
    is_sample = closed > status.served_count + 0.5
    served = "No closed decision has a grade" if is_sample else "No decision has closed"
    if has_values and status.served_count:
        served = "Only arms that are gone have closed decisions"
    if not math.isnan(status.served_mean):
        served = (
            f"Mean reward{' times value' * has_values} served {number_text(status.served_mean, 4)} "
            f"({interval_text(*status.served_interval)}) "
            f"over {status.served_count:,.0f} "
            + (f"graded of {closed:,.0f} " if is_sample else "")
            + "closed decisions"
        )
    yield f"{served}; {status.open_decisions:,} open."
    if abs(status.served_weight - 1) >= _LEAST_UNSEEN:
        yield (
            f"Its slots are seen {status.served_weight:.0%} as much as the first, for which the "
            "threshold and the arms' means stand."
        )
    if 0 < status.recent_count < status.served_count * 0.999:
        yield (
            f"Over the last {status.recent_count:,.0f} it is {number_text(status.recent_mean, 4)} "
            f"({interval_text(*status.recent_interval)})."
        )


def _costs(status: SegmentStatus[int | str]) -> Iterator[str]:
    cost, saving, price = status.mean_cost, status.saving, status.price
    if cost is None or saving is None or price is None or math.isnan(cost):
        return
    against = f"than on the best arm that has been tried, {status.best_arm!r}"
    less = f", {abs(saving):.0%} {'less' if saving >= 0 else 'more'} {against}"
    yield f"A request costs {number_text(cost)} on average{'' if math.isnan(saving) else less}."
    if 0 < price < math.inf and status.best_arm is not None:
        more = number_text(price / 100, 2)
        yield f"A mean reward that is higher by 0.01 would cost about {more} more."


def _limits(status: SegmentStatus[int | str]) -> Iterator[str]:
    for name, each in status.limits.items():
        level, mean = number_text(each.limit.level, 6), number_text(each.mean)
        bound = f"at {'most' if isinstance(each.limit, AtMost) else 'least'} {level}"
        mean = f"its mean is {mean}" if mean else "it has no value yet"
        if name == COST.name and status.promise is not None:
            yield f"The budget of {level} a request is {_PROMISES[each.state]}."
        else:
            yield f"The limit of {bound} on {name!r} is {_PROMISES[each.state]}: {mean}."


def _threshold(status: SegmentStatus[int | str], lower_is_better: bool) -> str:
    rule, level = status.threshold_rule, status.threshold
    if isinstance(rule, WithinBest):
        text = f"within {100 * rule.slack:g}% of the best"
    elif isinstance(rule, AboveControl):
        text = f"{100 * rule.margin:g}% {'below' if lower_is_better else 'above'} {rule.control!r}"
    else:
        return "" if level is None else number_text(level, 6)
    return text if level is None or math.isnan(level) else f"{number_text(level, 4)} ({text})"
