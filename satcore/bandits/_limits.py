"""Limits on the means of named metrics, and the list of the metrics that a rule keeps."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from reprlib import repr as brief
from typing import Any, ClassVar, Literal, TypeAlias, get_args

from satcore import _checks as check
from satcore._state import Body
from satcore._stats.families import FAMILIES, FamilyName, families_for, family_named
from satcore._stats.metrics import COST, REWARD, Metric

Missing: TypeAlias = Literal["zero", "ignore"]

_MOST_LIMITS = 8


@dataclass(frozen=True)
class Limit:
    level: float
    _: KW_ONLY
    family: FamilyName = "bernoulli"
    missing: Missing | None = None

    _IS_CEILING: ClassVar[bool]

    def __post_init__(self) -> None:
        level, family = check.real("a limit", self.level), family_named(self.family)
        if not family.takes_threshold(level):
            needed = "lie in [0, 1]" if family.is_rate else "be 0 or more"
            raise ValueError(
                f"with family={family.name!r} a limit must {needed}, not {level}; for other values "
                f"use {families_for(level)}"
            )
        missing = None if self.missing is None else checked_missing(self.missing)
        vars(self).update(level=level, family=family.name, missing=missing)

    def _metric(self, name: str) -> Metric:
        return Metric(name, FAMILIES[self.family], self._IS_CEILING)


@dataclass(frozen=True)
class AtMost(Limit):
    """A limit: the most that a metric's mean may be, such as the share of slow answers.

    Attributes:
        level: That mean.
        family: "bernoulli" for values in [0, 1], "revenue" for amounts of 0 or more, such as times,
            or "gaussian" for any numbers.
        missing: How a served decision without a value counts: "zero" counts it as 0, and "ignore"
            leaves it out. By default it follows the Recommender's own `missing`.

    >>> import satcore as sc
    >>> policy = sc.SatThompson(["loud", "calm"], 0.03, limits={"bounce": sc.AtMost(0.4)})
    >>> policy.update_totals(["loud", "calm"], counts=[1000, 1000], sums=[90, 50])
    >>> for bounced in [1, 1, 1, 0] * 25:
    ...     policy.record("loud", {"bounce": bounced})
    >>> policy.select()
    'calm'
    """

    _IS_CEILING = True


@dataclass(frozen=True)
class AtLeast(Limit):
    """A limit: the least that a metric's mean may be, such as the size of an order.

    Attributes:
        level: That mean.
        family: As for `AtMost`.
        missing: As for `AtMost`.
    """

    _IS_CEILING = False


Limits: TypeAlias = Mapping[str, AtMost | AtLeast]


def checked_missing(missing: object) -> str:
    return check.one_of("missing", missing, get_args(Missing))


def limits_option(limits: object) -> dict[str, Limits]:
    """Check a user's `limits`, and give them as a rule's option. Without any, it has none."""
    if limits is None:
        return {}
    if not isinstance(limits, Mapping):
        raise TypeError(f"limits must map metrics' names to AtMost or AtLeast, not {brief(limits)}")
    if len(limits) > _MOST_LIMITS:
        raise ValueError(f"there can be at most {_MOST_LIMITS} limits, not {len(limits):,}")
    checked = {check.text("a metric's name", name): limit for name, limit in limits.items()}
    for name, limit in checked.items():
        if not isinstance(limit, AtMost | AtLeast):
            raise TypeError(f"the limit {name!r} must be an AtMost or AtLeast, not {brief(limit)}")
    if REWARD in checked:
        raise ValueError(f"a limit cannot be named {REWARD!r}: the threshold is for that")
    return {"limits": dict(sorted(checked.items()))} if checked else {}


def encode_limits(limits: Limits) -> Body:
    return {
        name: {**vars(limit), "is_ceiling": limit._IS_CEILING} for name, limit in limits.items()
    }


def decode_limits(saved: Any) -> Limits:  # noqa: ANN401 (whatever the JSON holds)
    return {
        name: (AtMost if each["is_ceiling"] else AtLeast)(
            each["level"], family=each["family"], missing=each["missing"]
        )
        for name, each in sorted(dict(saved).items())
    }


def weighs_costs(options: Body) -> bool:
    """Tell whether these are the options of one of the two cheapest policies."""
    return "budget" in options


def metrics_of(options: Body) -> list[Metric]:
    """List the metrics that a rule keeps sums of: its limits', within any reward and cost."""
    limits = [limit._metric(name) for name, limit in options.get("limits", {}).items()]
    return [Metric.of_rule(options), *limits, COST] if weighs_costs(options) else limits


def refuse_limits(options: Body, subject: str, source: str) -> None:
    """Refuse a rule with limits where nothing would record their metrics."""
    if "limits" in options:
        raise ValueError(
            f"{subject} has limits, but {source} has no other metric than the reward: leave them "
            "out, or run a loop of your own that calls record"
        )
