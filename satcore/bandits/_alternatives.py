"""Refusals that say what to use instead. "What combines" in docs/policies.md lists them."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import ParamSpec, Protocol

from satcore._stats.metrics import Metric

P = ParamSpec("P")

# This is the usual advice for each option that only some constructors have.
_INSTEAD = {
    "values": "use family='revenue', with each sale's amount as its reward",
    "lower_is_better": "give it the reward 1 - x for each x, or -x for a Gaussian one",
    "limits": "use ContextualCheapest",
    "items": "use ContextualSatThompson",
    "item_features": "use ContextualSatThompson",
    "pair_features": "use ContextualSatThompson",
}


def names_alternatives(**own: str) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Have a constructor say what to use instead of an option that only others take.

    `own` has advice for more such options. Any other unknown keyword gets Python's usual error.
    """

    def decorate(init: Callable[P, None]) -> Callable[P, None]:
        name, taken = init.__qualname__.partition(".")[0], signature(init).parameters
        lacking = {key: advice for key, advice in (_INSTEAD | own).items() if key not in taken}

        @wraps(init)
        def checked(*arguments: P.args, **options: P.kwargs) -> None:
            for option in options:
                if option in lacking:
                    raise TypeError(f"{name} takes no {option}: {lacking[option]}")
            init(*arguments, **options)

        return checked

    return decorate


class _Rule(Protocol):
    @property
    def metric(self) -> Metric: ...
    def for_other_rewards(self, lowest: float) -> str: ...


def require_rewards(
    paid: tuple[float, float], rule: _Rule, subject: str, source: str = "the environment pays"
) -> None:
    """Refuse a source whose lowest or highest reward the rule's family does not take."""
    family, (lowest, highest) = rule.metric.family, paid
    if not family.least <= lowest <= highest <= family.most:
        needed = "in [0, 1]" if family.is_rate else "of 0 or more"
        raise ValueError(
            f"{subject} needs rewards {needed}, but {source} others: "
            f"{rule.for_other_rewards(lowest)}"
        )


def refuse_experiments(given: object, instead: str) -> None:
    """Refuse an Experiments in place of a policy. It is known by name, as a later layer has it."""
    if any(base.__name__ == "Experiments" for base in type(given).__mro__):
        raise TypeError(f"an Experiments runs live tests, and is no policy: {instead}")
