"""A deployment's configuration, as the store records it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from satcore import _checks as check
from satcore._state import Body, StateError
from satcore._text import utf8


@dataclass(frozen=True)
class Settings:
    """Times are in microseconds."""

    window: int
    half_life: int | None
    rule: str
    options: Body  # the rule's, less any callable
    thresholds: Mapping[str, float]

    @classmethod
    def decode(cls, body: Body) -> Self:
        half_life, options = body["half_life"], dict(body["options"])
        for name in options.keys() & {"threshold", "scale"}:
            check.real(name, options[name])
        return cls(
            check.whole("window", body["window"], 1),
            None if half_life is None else check.whole("half_life", half_life, 1),
            check.text("rule", body["rule"]),
            options,
            {
                name: check.real("threshold", each)
                for name, each in dict(body["thresholds"]).items()
            },
        )

    def options_of(self, segment: str | None) -> Body:
        if segment is not None and segment in self.thresholds:
            return {**self.options, "threshold": self.thresholds[segment]}
        return self.options

    def require_same_counting(self, stored: "Settings") -> None:
        for name in ("window", "half_life"):
            ours, theirs = (
                "None" if value is None else f"{value / 1e6:.15g} s"
                for value in (getattr(self, name), getattr(stored, name))
            )
            if ours != theirs:
                raise StateError(
                    f"its {name} is {theirs}, not {ours}: use the same, or start afresh under "
                    "another name"
                )


def read_secrets(secret: object) -> list[bytes]:
    """No message repeats a secret."""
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
