"""Thresholds that move with the arms' means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from satcore import _checks as check
from satcore._core.values import arm_label
from satcore._text import first_few, words_in
from satcore.bandits._limits import decode_limits, encode_limits

_NAMES_OF_A_CONTROL = ("control", "ctrl", "baseline", "original")
_USUAL_CONTROL = re.compile(
    r"(?:(?:variant|variation|version|group|arm) )?"
    r"(?:(control|ctrl|kontrolle|kontrollgruppe|contrôle|controle|controllo)|(baseline)|(original)"
    r"|(current|existing|champion)|(old)|(default)|(holdout)|(off|false))"
    r"(?: (?:variant|variation|version|group|arm|page|design|model))?"
)
_IN_A_SERIES = re.compile(r"(\D*?)(\d+|\b[a-z])")


@dataclass(frozen=True)
class WithinBest:
    """A threshold of the best arm's mean, less a share of it.

    Attributes:
        slack: That share, strictly between 0 and 1. With 0.1, an arm needs 90% of the best mean.
            Where lower is better, it may have 110% of the lowest.

    >>> import satcore as sc
    >>> policy = sc.SatThompson(["a", "b"], sc.WithinBest(0.1))
    >>> policy.update_totals(["a", "b"], counts=[10_000, 10_000], sums=[100, 200])
    >>> policy.select(), round(policy.threshold, 6)
    ('b', 0.018)
    """

    slack: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "slack", checked_slack(self.slack))

    def _level(self, best: float) -> float:
        return best * (1 - self.slack if best > 0 else 1 + self.slack)


@dataclass(frozen=True)
class AboveControl:
    """A threshold of one arm's mean, plus a share of it. That arm cannot be removed.

    Attributes:
        margin: That share, 0 or more. With 0.05, an arm must be 5% above the control, or 5%
            below it where lower is better.
        control: The arm to beat. None stands for the one called control, ctrl, baseline or
            original, in any case; or else for the first.

    >>> import satcore as sc
    >>> policy = sc.SatThompson(["old", "new"], sc.AboveControl(0.05))
    >>> policy.update_totals(["old", "new"], counts=[10_000, 10_000], sums=[100, 200])
    >>> policy.select(), round(policy.threshold, 6)
    ('new', 0.0105)
    """

    margin: float = 0.0
    control: int | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "margin", check.real("margin", self.margin, 0, 1e6))
        if self.control is not None:
            object.__setattr__(self, "control", arm_label(self.control))

    def _level(self, control: float) -> float:
        return control * (1 + self.margin if control > 0 else 1 - self.margin)


RelativeThreshold: TypeAlias = WithinBest | AboveControl
Threshold: TypeAlias = float | WithinBest | AboveControl


def checked_slack(slack: object) -> float:
    if not 0 < (number := check.real("slack", slack)) < 1:
        raise ValueError(f"slack must lie strictly between 0 and 1, not {number}")
    return number


def checked_threshold(threshold: object) -> Threshold:
    if isinstance(threshold, RelativeThreshold):
        return threshold
    return check.real("threshold", threshold)


def fixed_threshold(threshold: object) -> float:
    """Check the threshold of a rule that takes only a number."""
    if isinstance(threshold, RelativeThreshold):
        raise TypeError(
            f"this rule's threshold must be a number: for {threshold}, "
            "use SatThompson or SatGittins"
        )
    return check.real("threshold", threshold)


def is_called_control(arm: object) -> bool:
    return isinstance(arm, str) and arm.casefold() in _NAMES_OF_A_CONTROL


def usual_control(arms: Sequence[int | str]) -> int | None:
    """Find the arm that is usually the control, such as "old", or A among A, B and C.

    Only totals go by this, since the order of their rows is often chance. Whoever lists the arms
    of a policy or of a live test chooses the first on purpose.
    """
    names = [words_in(str(arm)) for arm in arms]
    matches = enumerate(map(_USUAL_CONTROL.fullmatch, names))
    if ranks := [(match.lastindex, str(arms[i]), i) for i, match in matches if match]:
        return min(ranks)[-1]
    series = [match for match in map(_IN_A_SERIES.fullmatch, names) if match]
    if len(series) < len(arms) or len({match[1] for match in series}) > 1:
        return None
    serials = [match[2].lstrip("0") or "0" for match in series]
    starts = (start for start in (("a", "b"), ("0", "1"), ("1", "2")) if {*start} <= {*serials})
    return next((serials.index(first) for first, _ in starts), None)


def control_position(control: object, arms: Sequence[int | str], first: int = 0) -> int:
    """Find the control: the arm named, or else one that is called so, or else the first.

    Of several that are called so, "control" goes before "original", as in the list of such names.
    """
    if control is None:
        called = [i for i in (first, *range(len(arms))) if is_called_control(arms[i])]
        return min(
            called, key=lambda i: _NAMES_OF_A_CONTROL.index(str(arms[i]).casefold()), default=first
        )
    try:
        return arms.index(arm_label(control))
    except ValueError:
        some = first_few(arms)
        raise ValueError(f"the control {control!r} is not one of the arms: {some}") from None


def with_control(threshold: Threshold, arms: Sequence[int | str]) -> Threshold:
    """Check a threshold's control against the arms, and name it if it is only implied."""
    if not isinstance(threshold, AboveControl):
        return threshold
    return AboveControl(threshold.margin, arms[control_position(threshold.control, arms)])


def control_of(threshold: object) -> int | str | None:
    return threshold.control if isinstance(threshold, AboveControl) else None


def encode_threshold(threshold: object) -> object:
    """Give a threshold as JSON can hold it: a number, or the fields of a relative one."""
    return dict(vars(threshold)) if isinstance(threshold, RelativeThreshold) else threshold


def decode_threshold(saved: object) -> Threshold:
    if isinstance(saved, Mapping):
        return WithinBest(**saved) if "slack" in saved else AboveControl(**saved)
    return checked_threshold(saved)


def encode_options(options: Mapping[str, Any]) -> dict[str, object]:
    encoded = {name: encode_threshold(value) for name, value in options.items()}
    return encoded | ({"limits": encode_limits(options["limits"])} if "limits" in options else {})


def decode_options(saved: Mapping[str, object]) -> dict[str, object]:
    decoders = {"threshold": decode_threshold, "limits": decode_limits}
    return {
        name: decoders[name](value) if name in decoders else value
        for name, value in dict(saved).items()
    }
