"""What families and rules declare of themselves agrees with what the policies do."""

from typing import get_args

import pytest

import satcore as sc
from satcore._stats.families import FAMILIES, FamilyName
from satcore.bandits._policy import takes_relative
from support import every_rule


def is_refused(call, *arguments):
    try:
        call(*arguments)
    except (TypeError, ValueError):
        return True
    return False


def test_each_name_has_a_family():
    assert set(FAMILIES) == {None, *get_args(FamilyName)}


@pytest.mark.parametrize("name", get_args(FamilyName))
@pytest.mark.parametrize("reward", [-0.5, 0.0, 1.0, 1.5])
def test_the_compiled_model_takes_the_familys_range(name, reward):
    family, policy = FAMILIES[name], sc.Thompson(2, family=name)
    is_outside = not family.least <= reward <= family.most

    def tell_totals():
        policy.update_totals([0], [1], [reward], nonzero=[reward > 0], squares=[reward**2])

    assert is_refused(policy.update, 0, reward) == is_refused(tell_totals) == is_outside
    assert (policy._snapshot()[1].amounts is not None) == family.has_amounts


@every_rule
def test_a_rule_says_whether_it_takes_relative_thresholds(variant):
    takes = variant.satisfices and not is_refused(variant.policy, 2, sc.WithinBest(0.1))
    assert takes_relative(variant.name) == takes


def test_an_unknown_rule_takes_no_relative_threshold():
    assert not takes_relative("FromANewerRelease")
