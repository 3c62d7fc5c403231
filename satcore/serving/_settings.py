"""A deployment's configuration, as the store records it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from satcore import _checks as check
from satcore._core.serving.stats import Layout
from satcore._state import Body, StateError
from satcore._text import utf8


@dataclass(frozen=True)
class Settings:
    """What all of a deployment's workers must agree on, and the rule that they last served.

    Attributes:
        window: In microseconds, as is the half-life.
        half_life: None without decay.
        rule: The rule's name.
        options: The rule's, less any callable.
        thresholds: Those that the constructor gave, by segment.
        family: That of the rewards, or None while no worker's rule has assumed one.
        figures: The names of what the accumulator keeps for each arm.
    """

    window: int
    half_life: int | None
    rule: str
    options: Body
    thresholds: Mapping[str, float]
    family: str | None
    figures: Sequence[str]

    @classmethod
    def decode(cls, body: Body) -> Self:
        """Read the settings of either format version. Version 1 had no family and no figures."""
        half_life, options = body["half_life"], dict(body["options"])
        for name in options.keys() & {"threshold", "scale"}:
            check.real(name, options[name])
        thresholds = dict(body["thresholds"]).items()
        return cls(
            check.whole("window", body["window"], 1),
            None if half_life is None else check.whole("half_life", half_life, 1),
            check.text("rule", body["rule"]),
            options,
            {name: check.real("threshold", each) for name, each in thresholds},
            body.get("family", options.get("family")),
            tuple(body.get("figures", ("count", "sum"))),
        )

    def layout(self) -> Layout:
        return Layout(len(self.figures), self.half_life)

    def threshold_of(self, segment: str | None, stored: float | None) -> float | None:
        """A segment's threshold: that of `set_threshold`, or else the constructor's."""
        if "threshold" not in self.options:
            return None
        if stored is not None and (self.options.get("family") != "bernoulli" or 0 <= stored <= 1):
            return stored
        if segment is not None and segment in self.thresholds:
            return self.thresholds[segment]
        return float(self.options["threshold"])

    def options_of(self, segment: str | None, stored_threshold: float | None) -> Body:
        threshold = self.threshold_of(segment, stored_threshold)
        return self.options if threshold is None else {**self.options, "threshold": threshold}

    def require_same_counting(self, stored: "Settings") -> None:
        """Refuse a store whose counts would mean something else than this worker's."""
        pairs = {
            "window": (_seconds(self.window), _seconds(stored.window)),
            "half_life": (_seconds(self.half_life), _seconds(stored.half_life)),
            "family": (self.family or stored.family, stored.family or self.family),
            "list of figures": (list(self.figures), list(stored.figures)),
        }
        for name, (ours, theirs) in pairs.items():
            if ours != theirs:
                raise StateError(
                    f"its {name} is {theirs}, not {ours}: use the same, or start afresh under "
                    "another name"
                )

    def following(self, stored: "Settings") -> Self:
        """The settings to record when this worker serves. A store keeps its first family."""
        return replace(self, family=stored.family or self.family)


def _seconds(microseconds: int | None) -> str:
    return "None" if microseconds is None else f"{microseconds / 1e6:.15g} s"


def read_secrets(secret: object) -> list[bytes]:
    """Check the `secret` option, and give its secrets as bytes. No message repeats one."""
    if secret is None:
        return []
    if isinstance(secret, str | bytes | bytearray) or not isinstance(secret, Sequence):
        secret = [secret]
    secrets = []
    for each in secret:
        if not isinstance(each, str | bytes | bytearray):
            raise TypeError(f"a secret must be a str or bytes, not {type(each).__name__}")
        secrets.append(utf8(each) if isinstance(each, str) else bytes(each))
    if not secrets or not all(secrets):
        raise ValueError("a secret is empty; for unsigned tickets, pass secret=None")
    return secrets
