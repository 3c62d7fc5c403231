"""The template's rule, at each threshold that a segment is served with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache

from satcore._core.serving.live_rule import LiveRule
from satcore._core.serving.worker import segment_name
from satcore._core.stream import Stream
from satcore._resumable import rule_named
from satcore.bandits._cheapest import checked_options
from satcore.bandits._policy import Policy, checked_rule
from satcore.bandits._rule import RuleSpec
from satcore.bandits._thresholds import Threshold, checked_threshold, with_control
from satcore.contextual._batches import checked_shares
from satcore.contextual._rules import checked_level
from satcore.contextual._spec import ContextualSpec


class _Rules(ABC):
    """`shares` are those of `explore` and `trial`."""

    def __init__(self, spec: RuleSpec | ContextualSpec, explore: float, trial: float) -> None:
        self._without_threshold = spec.name if spec.threshold is None else None
        self.shares = checked_shares(explore, trial)

    @abstractmethod
    def _checked(self, threshold: object) -> Threshold: ...

    def checked_threshold(self, threshold: object) -> Threshold:
        """Check a threshold as the rule's constructor would."""
        if (name := self._without_threshold) is not None:
            raise ValueError(f"a threshold was given, but {name} has no threshold")
        return self._checked(threshold)

    def checked_thresholds(
        self, thresholds: object, arms: Sequence[int | str]
    ) -> dict[str, Threshold]:
        if not isinstance(thresholds, Mapping):
            raise TypeError(f"thresholds must map segments to numbers, not {thresholds!r}")
        checked = {}
        for segment, threshold in thresholds.items():
            try:
                level = with_control(self.checked_threshold(threshold), arms)
            except (TypeError, ValueError) as error:
                raise type(error)(f"segment {segment!r}: {error}") from None
            checked[segment_name(segment)] = level
        return checked


class LiveRules(_Rules):
    """`at` gives the live rule at a threshold, or for None at the template's own."""

    def __init__(self, spec: RuleSpec, explore: float, trial: float, stream: Stream) -> None:
        super().__init__(spec, explore, trial)
        self.spec, shares = spec, self.shares

        def at(threshold: Threshold | None) -> LiveRule:
            rule = spec if threshold is None else spec.with_threshold(threshold)
            expects_unit_rewards = rule.metric.family.expects_unit_rewards(rule.options)
            form = rule_named(Policy, rule.name)._served(rule)
            return LiveRule(rule.options, form, expects_unit_rewards, *shares, stream)

        self.at = lru_cache(maxsize=1000)(at)

    def _checked(self, threshold: object) -> Threshold:
        checked = checked_rule(self.spec.name, {**self.spec.options, "threshold": threshold})
        return checked_threshold(checked.options["threshold"])


class RouterRules(_Rules):
    """The same for the cheapest traffic, with a context or without."""

    def __init__(self, spec: RuleSpec | ContextualSpec, explore: float, trial: float) -> None:
        super().__init__(spec, explore, trial)
        self.spec = spec

    def _checked(self, threshold: object) -> Threshold:
        checked: Threshold = checked_options(threshold, self.spec.family, None, None)["threshold"]
        return checked


class ModelRules(_Rules):
    """The same for a contextual rule."""

    def __init__(self, spec: ContextualSpec, explore: float, trial: float) -> None:
        super().__init__(spec, explore, trial)
        self.spec = spec

    def _checked(self, threshold: object) -> Threshold:
        return checked_level(threshold, self.spec.family, self.spec.has_values)
