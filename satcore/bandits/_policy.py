"""The members that every policy has."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, Protocol, SupportsFloat, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.routing.plain import PlainRouterCore
from satcore._core.selection.kernel import Kernel
from satcore._core.selection.policy import PolicyCore
from satcore._core.statistics import Statistics
from satcore._core.stream import Stream
from satcore._core.values import read_arms
from satcore._memory import length
from satcore._resumable import Resumable, call_text, load_as, own_rules, rule_name, rule_named
from satcore._seeding import Role, Seed, private_stream
from satcore._state import Body, FilePath
from satcore.bandits import _saving
from satcore.bandits._accounts import Accounts
from satcore.bandits._rule import RuleSpec, ServedForm, new_sums, rule_of
from satcore.bandits._status import ArmT_co, Status, assess, level_of
from satcore.bandits._thresholds import RelativeThreshold, Threshold, decode_options

ArmT = TypeVar("ArmT", bound=int | str)

_BYTES_PER_ARM = 150  # about the least that any rule takes


class ArmCount(Protocol[ArmT_co]):
    """An integer. Spelled so, it lets a type checker infer Policy[int] from `arms=20`."""

    def __index__(self) -> ArmT_co: ...


Arms: TypeAlias = Iterable[ArmT] | ArmCount[ArmT]


def labels_of(arms: object) -> list[int | str]:
    if isinstance(arms, int | np.integer):
        arms = range(check.whole("the number of arms", arms, 1))
    if isinstance(arms, range):
        check.fits_in_memory(f"{length(arms):,} arms", length(arms) * _BYTES_PER_ARM)
    labels = read_arms(arms)
    if isinstance(arms, set | frozenset):
        labels.sort(key=lambda arm: (isinstance(arm, str), arm))  # a set's order varies by process
    return labels


class Policy(PolicyCore[ArmT], Resumable):
    """The base of the bandit policies. One policy may be shared by threads.

    Every policy takes `arms`, which are all int or all str, or a number n for 0 to n - 1. A set of
    arms is sorted. Ties between arms are broken uniformly at random, afresh on each call. With
    `among` or `exclude`, the rule is applied to the eligible arms alone, but the time t in a
    confidence bound still counts the observations of all arms.

    `seed` is whatever `numpy.random.default_rng` takes; a `Generator` only seeds the policy's own
    random stream. The same seed gives the same choices within one version of satcore. After a
    fork, an unseeded policy takes a fresh stream, and a seeded one keeps its own.

    A call that raises changes nothing. An unknown arm raises `KeyError`, also in `among` or
    `exclude`. Rewards and options must lie within 1e100 of 0, so that sums and squares stay finite,
    and a policy holds at most 1e15 observations. The Bernoulli family refuses rewards outside
    [0, 1], and the revenue family refuses negative ones.

    An argument that cannot fit in memory, such as `among=range(10**12)`, raises `ValueError`. An
    iterable without a length may be endless, so it is refused after 10,000,000 items, or after
    100,000,000 if it gives a policy's arms or a batch. A list has no such limit.
    """

    _KIND = "policy"
    _SATISFICES = True
    _TAKES_RELATIVE = False  # thresholds, besides numbers
    _HAS_DEFAULTS = True  # for every option but the threshold
    _rule: RuleSpec

    def __init__(self) -> None:
        raise TypeError("Policy is a base class: use one of its rules, such as SatThompson")

    def _set_up(
        self, kernel: Callable[..., Kernel], arms: object, seed: Seed, **options: object
    ) -> None:
        rule = RuleSpec(rule_name(Policy, self), options, kernel)
        labels, made = labels_of(arms), rule.make_kernel()
        if control := rule.control_extras(labels):
            made.restore_extras(control)
        self._start(made, labels, private_stream(seed, Role.POLICY), None)
        self._rule = rule

    @staticmethod
    def _served(rule: RuleSpec) -> ServedForm:
        """Declare how the rule is served. By default that is by its own kernel."""
        runs_python = any(map(callable, rule.options.values()))
        return ServedForm(rule.new_kernel, updates_in_place=not runs_python)

    @property
    def arms(self) -> tuple[ArmT, ...]:
        """The arms, in the order in which they were added."""
        return self._arms()

    @property
    def counts(self) -> NDArray[np.float64]:
        """A copy of each arm's number of observations, with any that the rule has forgotten."""
        return self._snapshot()[1].whole.counts

    @property
    def means(self) -> NDArray[np.float64]:
        """A copy of each arm's mean over those observations, or NaN while the arm is untried."""
        return self._snapshot()[1].whole.means

    @property
    def threshold(self) -> float | None:
        """The mean reward that is good enough now, or None for a baseline.

        A relative threshold follows the observed means, and is NaN until it has one to follow.
        """
        rule = self._rule.threshold
        if not isinstance(rule, RelativeThreshold):
            return rule
        arms, statistics = self._snapshot()
        if statistics.metrics is not None:
            statistics = self._accounts(statistics).for_the_level(statistics)
        return level_of(rule, arms, statistics, self._rule.metric.lower_is_better)

    @property
    def threshold_rule(self) -> Threshold | None:
        """The threshold as it was passed: a number, a `WithinBest` or an `AboveControl`."""
        return self._rule.threshold

    def select_many(self, n: int) -> list[ArmT]:
        """Make n independent choices."""
        n = check.whole("n", n, 0)
        check.fits_in_memory(f"{n:,} choices", 8 * n)
        return self._select_many(n)

    def slate(
        self,
        k: int,
        *,
        among: Iterable[ArmT] | None = None,
        exclude: Iterable[ArmT] | None = None,
    ) -> list[ArmT]:
        """Choose k distinct arms, by repeating `select` without the earlier picks.

        The slate is shorter only if fewer arms are eligible.
        """
        return self._slate(check.whole("k", k, 0), among, exclude)

    def probabilities(
        self, *, among: Iterable[ArmT] | None = None, exclude: Iterable[ArmT] | None = None
    ) -> dict[ArmT, float]:
        """Give each eligible arm's chance of being selected, without drawing a random number.

        The chances of a Thompson draw are integrated numerically, to within about 0.001.
        """
        return self._probabilities(among, exclude)

    def update_many(self, arms: Iterable[ArmT], rewards: Iterable[SupportsFloat]) -> None:
        """Record rewards as `update` would. A bad row, counted from 0, stops them all."""
        self._update_many(arms, rewards)

    def update_totals(
        self,
        arms: Iterable[ArmT],
        counts: Iterable[SupportsFloat],
        sums: Iterable[SupportsFloat],
        *,
        nonzero: Iterable[SupportsFloat] | None = None,
        squares: Iterable[SupportsFloat] | None = None,
    ) -> None:
        """Add aggregates, for a warm start. A bad row, counted from 0, stops them all.

        Counts may be fractions, to discount old data. An arm is untried until its count is 1.
        The revenue family also needs `nonzero`, the number of rewards above 0, and `squares`, the
        sum of their squares. A `Totals` has both. The other families ignore them.
        """
        self._update_totals(arms, counts, sums, nonzero, squares)

    def add_arm(self, arm: ArmT) -> None:
        """Add an untried arm at the end."""
        self._add_arm(arm)

    def remove_arm(self, arm: ArmT) -> None:
        """Remove an arm and forget its statistics. A control or the only arm cannot be removed."""
        self._remove_arm(arm)

    def status(self, confidence: float = 0.95) -> Status[ArmT]:
        """Report the statistics with confidence intervals, without drawing a random number.

        The statistics leave out any rewards that the policy has forgotten after a change.

        If the rewards vary more than the policy's `scale` allows, the intervals are widened, while
        its choices still use the stated scale. Widened intervals are only an estimate, so state
        the scale: half the rewards' range is always safe.
        """
        arms, statistics = self._snapshot()
        level, options = check.confidence(confidence), self._rule.options
        status = assess(arms, statistics, options, level)
        if statistics.metrics is None:
            return status
        return self._accounts(statistics).within_limits(status, statistics, statistics.total, level)

    def _accounts(self, statistics: Statistics) -> Accounts:
        assert statistics.metrics is not None
        sums = new_sums(self._rule.options, self._rule.width)
        sums.load(statistics.metrics[0], len(statistics.tallies))
        return Accounts(self._rule.options, sums)

    def __repr__(self) -> str:
        if "_rule" not in vars(self):
            return object.__repr__(self)
        return call_text(self, f"<{len(self.arms)} arms>", self._rule.options)

    def _describe(self) -> Body:
        return _saving.describe(self._rule, *self._snapshot(), self._stream_state())

    def _resume(self, body: Body) -> None:
        self._resume_as(checked_rule(body["rule"], decode_options(body["options"])), body)

    def _resume_as(self, rule: RuleSpec, body: Body) -> None:
        self._start(rule.make_kernel(), *_saving.interpret(body, rule))
        self._rule = rule


def checked_rule(name: str, options: Body) -> RuleSpec:
    """Specify a rule by name. Its options pass the same checks as those given to its class."""
    return rule_of(rule_named(Policy, name), options)


def takes_threshold(rule: type[Policy[Any]]) -> bool:
    """Tell whether a policy class satisfices, and so is made with a threshold."""
    return rule._SATISFICES


def takes_relative(name: str) -> bool:
    """Tell whether the rule of that name takes relative thresholds. An unknown one does not."""
    return own_rules(Policy).get(name, Policy)._TAKES_RELATIVE


def runs_compiled(policy: Policy[Any]) -> bool:
    """Tell whether a compiled loop may run a policy: it would skip an own select or update."""
    core = PlainRouterCore if isinstance(policy, PlainRouterCore) else PolicyCore
    return type(policy).select is core.select and type(policy).update is core.update


def rules() -> dict[str, type[Policy[int | str]]]:
    """satcore's own policies that need no more than arms and a threshold, by name."""
    return {name: rule for name, rule in own_rules(Policy).items() if rule._HAS_DEFAULTS}


def policy_from(rule: RuleSpec, statistics: Statistics, stream: Stream) -> Policy[int]:
    """Make a policy with those statistics, whose arms are their positions."""
    kind = rule_named(Policy, rule.name)
    policy: Policy[int] = kind.__new__(kind)
    policy._start(rule.make_kernel(), list(range(len(statistics.tallies))), stream, statistics)
    policy._rule = rule
    return policy


@overload
def load(path: FilePath, *, arm_type: None = None, seed: Seed = None) -> Policy[int | str]: ...
@overload
def load(path: FilePath, *, arm_type: type[ArmT], seed: Seed = None) -> Policy[ArmT]: ...
def load(path: FilePath, *, arm_type: type | None = None, seed: Seed = None) -> object:
    """Read a policy that `save` wrote.

    A policy that had a seed continues with exactly the same choices, and any other takes a fresh
    random stream. Passing `seed` starts a new stream from that seed instead. `arm_type=str` or
    `int` checks the arms, and gives the result its static type. A damaged file, or one in a newer
    format, raises `StateError`.
    """
    import_module("satcore.bandits._cheapest")  # to register the rule that `import satcore` omits
    return load_policy(Policy, path, arm_type, seed)


def load_policy(base: type[Resumable], path: FilePath, arm_type: type | None, seed: Seed) -> object:
    """Read a saved policy of either kind, and check its arms against `arm_type`."""
    if arm_type not in (None, int, str):
        raise TypeError(f"arm_type must be int, str or None, not {arm_type!r}")
    policy: Any = load_as(base, path, seed)
    if arm_type not in (None, found := type(policy.arms[0])):
        raise TypeError(f"the saved arms are of type {found.__name__}, not of the arm_type given")
    return policy
