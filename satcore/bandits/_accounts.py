"""Reads the sums of a rule's metrics, and tells how its limits stand."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from satcore._core.models.metric_sums import FIELDS, MetricSums
from satcore._core.statistics import LastChange, Statistics
from satcore._state import Body
from satcore._stats.families import Floats
from satcore.bandits._limits import metrics_of
from satcore.bandits._status import ArmT_co, LimitStatus, Promise, Status, assess
from satcore.bandits._thresholds import AboveControl, WithinBest, control_position


class Accounts:
    """Reads the sums of a rule with those options.

    Attributes:
        sums: Those sums, which nothing may change any more.
        last_change: That of the first metric. It names an arm by its position.
    """

    def __init__(self, options: Body, sums: MetricSums) -> None:
        self.options, self.sums, self._metrics = options, sums, metrics_of(options)
        numbers, shape = sums.numbers(), (sums.size + 1, sums.metrics, sums.block)
        self._rows = numbers[: math.prod(shape)].reshape(shape)
        self.last_change = LastChange(*numbers[-len(LastChange._fields) :].tolist())

    def column(self, metric: int, field: str) -> Floats:
        """Give one of a metric's sums: the traffic's, and then each arm's."""
        return self._rows[:, metric, FIELDS.index(field)]

    def statistics(self, metric: int) -> Statistics:
        """Give the same as a family reads them. Its intervals need no count of the sales."""
        family, names = self._metrics[metric].family, ("count", "sum", "count", "squares")
        columns = np.column_stack([self.column(metric, name) for name in names])
        return family.statistics(columns[:, : len(family.columns)], family.is_rate)

    def deviation(self, metric: int) -> float:
        """Give that of the traffic's values, or else that of the arms' values together."""
        count, total, squares = (self.column(metric, name) for name in ("count", "sum", "squares"))
        own = slice(0, 1) if count[0] >= 2 else slice(1, None)
        values = max(count[own].sum(), 1)
        spread = squares[own].sum() - total[own].sum() * (total[own].sum() / values)
        return math.sqrt(spread / max(values - 1, 1)) if spread > 0 else 0.0

    def state(
        self, metric: int, level: float, requests: float, deviation: float, confidence: float
    ) -> Promise:
        """Tell whether the mean of that many requests keeps a level, from the values of some.

        Those are taken for a fair sample, so the doubt vanishes as they come to be all. They are
        no sample of the requests since the values stopped, which count with the worst value.
        """
        from statistics import NormalDist  # not at the top, since it slows `import satcore`

        count, total = (float(self.column(metric, name)[0]) for name in ("count", "sum"))
        family = self._metrics[metric].family
        sign = -1 if self._metrics[metric].lower_is_better else 1
        credit = (total - level * count) * sign
        if silent := self.sums.unvouched(metric):
            requests, worst = max(requests - silent, 1), family.least if sign > 0 else family.most
            credit += silent * count / requests * (worst - level) * sign
        unseen = 1 - count / requests if requests > count > 0 else 0
        doubt = max(deviation, self.deviation(metric)) * math.sqrt(max(count, 0) * unseen)
        rounding = 1e-9 * abs(total)
        is_kept = credit + rounding >= NormalDist().inv_cdf(confidence) * doubt
        return "kept" if count >= 1 and is_kept else "at risk"

    def limits(self, requests: float, confidence: float) -> dict[str, LimitStatus]:
        """Judge each limit by itself. It is out of reach once every arm clearly breaks it."""
        found = {}
        for metric, each in enumerate(self._metrics):
            if (limit := self.options.get("limits", {}).get(each.name)) is None:
                continue
            statistics, risk = self.statistics(metric), 1 - confidence
            scale = {"scale": self.deviation(metric) or abs(limit.level) or 1.0}
            low, high = each.family.intervals(statistics, scale, risk)[:, 0].tolist()
            bounds = each.family.intervals(statistics, scale, risk / self.sums.size)
            means, (lower, upper) = statistics.means, bounds[:, 1:]
            at_level = math.sqrt(limit.level * (1 - limit.level)) if each.family.is_rate else 0
            state = self.state(metric, limit.level, requests, at_level, confidence)
            for array in (means, lower, upper):
                array.flags.writeable = False
            count = float(statistics.counts[0])
            own = LimitStatus(
                limit, count, float(means[0]), (low, high), state, means[1:], lower, upper
            )
            is_hopeless = (own._is_past(lower) & own._is_past(upper)).all()
            found[each.name] = replace(own, state="unreachable") if is_hopeless else own
        return found

    def breaking(self) -> NDArray[np.bool_]:
        """Mark the arms whose mean is past any limit."""
        limits = self.limits(0, 0.95).values()
        past = [np.zeros(self.sums.size), *(each._is_past(each.means) for each in limits)]
        return np.asarray(np.any(past, axis=0))

    def for_the_level(self, statistics: Statistics) -> Statistics:
        """Give the rewards that a relative threshold follows: the best arm must keep the limits."""
        if not isinstance(self.options["threshold"], WithinBest):
            return statistics
        return statistics._replace(tallies=statistics.tallies * ~self.breaking()[:, None])

    def within_limits(
        self, status: Status[ArmT_co], rewards: Statistics, requests: float, confidence: float
    ) -> Status[ArmT_co]:
        """Add the limits to a status of those rewards, and judge only the arms that keep them."""
        limits, breaking = self.limits(requests, confidence), self.breaking()
        bounds = np.array([[e._is_past(e.lower), e._is_past(e.upper)] for e in limits.values()])
        may_break, surely_breaks = bounds.max(axis=(0, 1)), bounds.min(axis=1).max(axis=0)
        kept, threshold = ~breaking, self.options["threshold"]
        if isinstance(threshold, AboveControl) and threshold.control in (None, *status.arms):
            kept[control_position(threshold.control, status.arms)] = True
        leader, state = status.leader, status.state
        if not kept.any():
            leader, state = None, "unreachable"
        elif not kept.all():
            own = rewards.of_arms(kept)._replace(watching=None)
            arms = tuple(arm for arm, stays in zip(status.arms, kept, strict=True) if stays)
            found = assess(arms, own, self.options, confidence, len(status.arms) - len(arms))
            leader, state = found.leader, found.state
        place = None if leader is None else status.arms.index(leader)
        if state == "confident" and (place is None or may_break[place]):
            state = "satisfied"
        if state == "unreachable" and (breaking & ~surely_breaks).any():
            state = "exploring"
        leader = None if place is None or breaking[place] else leader
        return replace(status, leader=leader, state=state, limits=limits)
