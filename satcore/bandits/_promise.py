"""How the promise of the cheapest traffic stands, and what it costs."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satcore._core.routing.pricing import Outlook, outlook
from satcore._core.routing.router import Router
from satcore._stats.metrics import COST
from satcore.bandits._accounts import Accounts
from satcore.bandits._limits import AtMost
from satcore.bandits._rule import slack_of
from satcore.bandits._status import ArmT_co, Change, LimitStatus, Promise, Status, assess

_STATES = {"kept": "satisfied", "at risk": "exploring", "unreachable": "unreachable"}


@dataclass(frozen=True, eq=False)
class CheapestStatus(Status[ArmT_co]):
    """A `Status` with the promise and its cost. The figures fade after about 200,000 values.

    A `budget` is among its `limits`, under the name "cost". Its `state` follows the promise.

    Attributes:
        promise: "kept" if the traffic's mean reward reaches the threshold, allowing for the
            requests without a grade; "unreachable" if no mix of arms can within the budget and the
            limits; and else "at risk". It is kept on average, and grades must be a fair sample.
            If the grades stop, the requests since the last one count with the worst reward.
            The promise is about the requests so far. The interval that `satcore status` prints is
            about the true mean of further such requests, so it can reach below the threshold while
            the promise is kept.
        threshold: The level in force. With a `WithinBest`, it is NaN until the first grade.
        requests: The number of requests that were served.
        served_count: The number of those requests that were graded.
        served_mean: The mean reward of the graded requests, or NaN if there are none.
        mean_cost: The mean cost of all requests, by their recorded costs or else their stated ones.
        shares: Each arm's share of those requests.
        mix: Each arm's planned share of the next ones.
        costs: Each arm's estimated cost, over all the traffic.
        price: What one more unit of mean reward costs for a request. It is 0 while the cheapest arm
            is good enough, and infinite while more cannot be had.
        best_arm: The tried arm with the best estimated mean less two standard errors, or None. An
            arm with only a few lucky grades is therefore not yet the best.
        saving: The share of the best arm's cost that the traffic has saved, at the present prices,
            or NaN. It jumps when another arm becomes the best.
    """

    promise: Promise
    threshold: float
    requests: float
    served_count: float
    served_mean: float
    mean_cost: float
    shares: NDArray[np.float64]
    mix: NDArray[np.float64]
    costs: NDArray[np.float64]
    price: float
    best_arm: ArmT_co | None
    saving: float

    def _columns(self) -> dict[str, NDArray[np.float64]]:
        return {**super()._columns(), "cost": self.costs, "share": self.shares, "mix": self.mix}


def assess_promise(
    arms: tuple[ArmT_co, ...], accounts: Accounts, confidence: float, explore: float = 0.0
) -> CheapestStatus[ArmT_co]:
    found = outlook(Router(accounts.sums, slack_of(accounts.options), explore))
    whole = accounts.statistics(0)
    rewards = whole.of_arms(slice(1, None))
    status = assess(arms, rewards, {**accounts.options, "scale": found.deviations[0]}, confidence)

    limits = accounts.limits(0, confidence)
    keeps_each = [~(np.isnan(each.means) | each._is_past(each.means)) for each in limits.values()]
    if np.all(keeps_each, axis=0).any():  # A plan can miss a limit that leaves no room, such as 0.
        found = found._replace(reachable=[found.reachable[0], *[True] * len(limits)])
    for metric, (name, limit) in enumerate(limits.items(), 1):
        limits[name] = replace(limit, state=_state(accounts, found, metric, confidence))
    served = accounts.column(-1, "requests").clip(min=0)
    paid_for = float(max(served[0], accounts.column(-1, "count")[0]))
    mean_cost = found.spending / paid_for if paid_for >= 1 else math.nan
    costs, mix = np.array(found.costs), np.array(found.mix)
    shares = served[1:] / (served[1:].sum() or 1)
    stated, bases = float(accounts.column(-1, "stated")[0]), accounts.column(-1, "basis")[1:]
    repriced = mean_cost * (float(served[0] * shares @ bases) / stated if stated > 0 else 1)
    for array in (costs, mix, shares):
        array.flags.writeable = False
    if (budget := accounts.options["budget"]) is not None:
        limits[COST.name] = _budget_status(budget, paid_for, mean_cost, costs)

    best, last = _best_tried(status, found), accounts.last_change
    changed = arms[int(last.arm)] if last.arm >= 0 else None
    change = Change(changed, last.at, last.before, last.after, int(last.number))
    promise = _state(accounts, found, 0, confidence)
    state = "confident" if (promise, status.state) == ("kept", "confident") else _STATES[promise]
    fields: dict[str, Any] = {"limits": limits, "state": state}
    fields["last_change"] = change if last.number else None
    has_level = not slack_of(accounts.options) or status.counts.any()
    return CheapestStatus(
        **vars(status) | fields,
        promise=promise,
        threshold=found.levels[0] if has_level else math.nan,
        requests=float(accounts.column(0, "requests")[0]),
        served_count=float(whole.counts[0]),
        served_mean=float(whole.means[0]),
        mean_cost=mean_cost,
        shares=shares,
        mix=mix,
        costs=costs,
        price=found.price or (math.inf if promise == "unreachable" else 0.0),
        best_arm=None if best is None else arms[best],
        saving=math.nan if best is None or not costs[best] else 1 - repriced / found.costs[best],
    )


def _state(accounts: Accounts, found: Outlook, metric: int, confidence: float) -> Promise:
    if not found.reachable[metric]:
        return "unreachable"
    requests = float(accounts.column(metric, "requests")[0])
    level, deviation = found.levels[metric], found.deviations[metric]
    return accounts.state(metric, level, requests, deviation, confidence)


def _best_tried(status: Status[ArmT_co], found: Outlook) -> int | None:
    """Find the best tried arm. One with a few lucky rewards is held back by its error."""
    if not (is_tried := status.counts >= 1).any():
        return None
    errors = 2 * found.deviations[0] / np.sqrt(status.counts.clip(min=1))
    return int(np.where(is_tried, found.rewards - errors, -np.inf).argmax())


def _budget_status(
    budget: float, requests: float, mean_cost: float, costs: NDArray[np.float64]
) -> LimitStatus:
    """Costs are taken as known, so each interval is a point."""
    state: Promise = "kept" if mean_cost <= budget * (1 + 1e-9) else "at risk"
    if costs.min() > budget:
        state = "unreachable"
    limit, interval = AtMost(budget, family="revenue"), (mean_cost, mean_cost)
    return LimitStatus(limit, requests, mean_cost, interval, state, costs, costs, costs)
