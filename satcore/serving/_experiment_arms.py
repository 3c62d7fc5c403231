"""Checks the arms that a call gives for a test."""

from satcore import _checks as check
from satcore._core.selection.catalogue import Catalogue
from satcore._core.serving.plan import MOST_ARMS_IN_TEST, TestPlan
from satcore._core.values import read_arms
from satcore.bandits._thresholds import control_position, is_called_control


def names_of(arms: object) -> tuple[str, ...]:
    """Check arms. Those of a set are sorted, since its order differs between processes."""
    names = [check.text("a test's arm", arm) for arm in read_arms(arms)]
    return tuple(sorted(names) if isinstance(arms, set | frozenset) else names)


def in_order(arms: object, control: object) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Check a test's arms, and give them as they came, and with the control first."""
    given, is_set = names_of(arms), isinstance(arms, set | frozenset)
    if not 1 <= len(given) <= MOST_ARMS_IN_TEST:
        raise wrong_size(len(given))
    Catalogue(list(given))  # refuses a repeated arm
    if is_set and control is None and not any(map(is_called_control, given)):
        raise TypeError(
            "a test's control is its first arm, and a set has no order: give a list, or call one "
            "arm 'control'"
        )
    first = control_position(control, given)
    if first and control is not None and not is_set:
        raise ValueError(f"the control {control!r} must be a test's first arm")
    return given, (given[first], *given[:first], *given[first + 1 :])


def wrong_size(size: int) -> ValueError:
    return ValueError(f"a test needs from 2 to {MOST_ARMS_IN_TEST:,} arms, but it has {size:,}")


def no_such_arm(id: str, arm: str, plan: TestPlan) -> ValueError:
    return ValueError(f"the test {id!r} has no arm {arm!r}, only {list(plan.current_arms)}")
