"""Tries candidate thresholds on rates that the counts make plausible."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.rewards import BernoulliRewards, Rewards
from satcore._core.statistics import Statistics
from satcore._core.values import LARGEST
from satcore._memory import read_list
from satcore._seeding import Seed
from satcore._stats.families import Floats, TestFamily, family_named
from satcore.bandits import SatThompson, Thompson
from satcore.bandits._rule import RuleSpec
from satcore.bandits._totals import Totals, statistics_of
from satcore.evaluation._plan import Plan
from satcore.evaluation._progress import Progress
from satcore.evaluation._regret import gaps
from satcore.evaluation._schedule import Runnable, play_all, row_bytes
from satcore.evaluation._summary import summarise
from satcore.evaluation._traffic import Traffic, duration, share_within, window_for
from satcore.evaluation._world import World, columns
from satcore.logs._advice import Advice, Candidate
from satcore.logs._candidates import propose, recommend
from satcore.logs._log import Log
from satcore.logs._sale_sizes import SaleSizes
from satcore.logs._shrinkage import Posterior

_STEPS_SIMULATED, _FEWEST_RUNS, _MOST_RUNS = 10_000_000, 20, 200
_CHECKPOINTS = 300
_CLICKS_SEEN = 0.95  # by an advised window
_SETTLED_BY = 0.8  # of the horizon: a later lull proves nothing

_Starter: TypeAlias = Callable[[World, int], Runnable]  # starts the run of that number


class _Truths(NamedTuple):
    """Each run's true rates and, for revenue, its arms' mean sales."""

    rates: Floats
    sizes: Floats | None
    sales: SaleSizes | None

    def of_run(self, number: int) -> tuple[Rewards, Floats]:
        """Give a run's rewards, and their means."""
        rates = self.rates[number]
        if self.sales is None or self.sizes is None:
            return BernoulliRewards(rates[:, None]), rates
        return self.sales.rewards(rates, self.sizes[number]), rates * self.sizes[number]


def advise_threshold(
    totals: Totals[int | str] | Log[int | str],
    horizon: int = 100_000,
    *,
    thresholds: Iterable[float] | None = None,
    warm_start: bool = False,
    runs: int | None = None,
    seed: Seed = 0,
    workers: int | None = None,
    progress: Progress = False,
    served: bool = True,
    family: TestFamily = "bernoulli",
    window: timedelta | float | None = None,
    traffic: Traffic | None = None,
) -> Advice:
    """Compare thresholds for `SatThompson`, and recommend one.

    The best observed rate flatters a small sample. So each simulated run draws its true rates from
    a hierarchical posterior, which shrinks them towards each other.

    Args:
        totals: Each arm's trials and successes, or a log.
        horizon: The decisions that the policy will make.
        thresholds: The candidates. By default they range from safe to unlikely.
        warm_start: Whether the policy will start from these totals, and not from nothing.
        runs: The runs of each candidate; by default from 20 to 200, fewer for a longer horizon.
        seed: Whatever `numpy.random.default_rng` takes.
        workers: The number of threads; by default the usable cores.
        progress: As for `Evaluator`.
        served: Whether to simulate the rule as a `Recommender` serves it, with a Thompson draw
            whenever no arm satisfies. Without a `window`, each reward is seen at once. Pass False
            for a policy whose `select` and `update` you call yourself.
        family: "bernoulli" for rewards in [0, 1]; or "revenue" for any of 0 or more, for which the
            totals need `nonzero` and `squares`. The simulated sales are then log-normal.
        window: The Recommender's window, which needs `traffic`. The totals are taken to hold all
            rewards, however late. The thresholds and their chances are for the totals' rates times
            the share of the rewards that come within the window, which is `Advice.seen`.
        traffic: The site's traffic. Each run is then a rehearsal, which takes longer. It has two
            syncs in a window and no exploration share, and there are 20 runs by default. Without
            `window`, the advice chooses the window that sees 95% of the clicks.
    """
    totals = totals.totals() if isinstance(totals, Log) else totals
    kind = family_named(family, TestFamily)
    observed = _read_revenue(totals) if kind.has_amounts else _read(totals)
    counts, sums = observed.tallies.T
    if not sums.any():
        raise ValueError("no arm has earned any reward, so the counts suggest no threshold")
    horizon = check.whole("horizon", horizon, 1, 10**15)
    window, seen = _window(window, traffic, horizon)
    if runs is None:
        runs = min(max(_STEPS_SIMULATED // horizon, _FEWEST_RUNS), _MOST_RUNS)
        runs = runs if window is None else _FEWEST_RUNS
    steps = np.geomspace(1, horizon, _CHECKPOINTS).round().astype(np.int64).clip(max=horizon)
    plan = Plan.checked(
        horizon, check.whole("runs", runs, 2), seed, steps.tolist(), workers, None, progress
    )
    given = None
    if thresholds is not None:
        highest = LARGEST if kind.has_amounts else 1
        given = check.reals("thresholds", read_list("thresholds", thresholds), 1, 0, highest)
    _require_room(plan, len(counts), 1 if given is None else len(np.unique(given)))
    sales = SaleSizes.of(observed) if kind.has_amounts else None
    successes = sums if observed.amounts is None else observed.amounts[:, 0]
    posterior = Posterior(counts, successes, plan.entropy, sales)
    proposed = propose(posterior, seen, served or window is not None)
    levels = sorted(set(proposed if given is None else given.tolist()))
    needed = [level / seen for level in levels]  # the true rates that reach them in the window

    # Evenly through the draws by their best rate, so that few runs still represent them all.
    ranks = (np.arange(plan.runs) + 0.5) / plan.runs * len(posterior.best)
    draws = np.argsort(posterior.best)[ranks.astype(np.intp)]
    truths = _Truths(posterior.rates(draws), posterior.sizes(draws) if sales else None, sales)
    if window is None or traffic is None:
        rules = [Thompson(1, family=family)._rule, *(_rule_at(x, served, family) for x in levels)]
        nothing = np.zeros((len(counts), len(kind.columns)))
        start = observed if warm_start else kind.statistics(nothing, True)
        starters: list[_Starter] = [partial(_kernel_run, each, start) for each in rules]
    else:
        earlier = observed if warm_start else None
        starters = _rehearsals(levels, family, len(counts), earlier, window, traffic, horizon)
    pairs = enumerate(zip(starters, [0, *needed], strict=True))
    jobs = {str(i): partial(_run, plan, truths, *pair) for i, pair in pairs}
    baseline, *outcomes = (
        (np.asarray(regret, np.float64)[:, -1], np.asarray(shortfall, np.float64))
        for regret, shortfall, *_ in play_all(
            jobs, plan, columns(len(plan.steps), len(counts))
        ).values()
    )

    best, candidates = posterior.best[draws], []
    for level, rate, (regret, shortfall) in zip(levels, needed, outcomes, strict=True):
        settling = _traffic(plan.steps, shortfall[best >= rate])
        mean, error = summarise((regret - baseline[0])[:, None])
        candidates.append(
            Candidate(level, posterior.chance(rate), settling, float(mean[0]), float(error[0]))
        )
    earned = float((horizon * best - baseline[0]).mean())
    regrets = np.column_stack([regret for regret, _ in outcomes])
    threshold, tied = recommend(candidates, regrets, proposed[0], earned)
    found = tuple(candidates), totals, posterior.means, horizon, runs, earned
    return Advice(threshold, *found, window=window, seen=seen, tied=tied)


def _window(
    window: timedelta | float | None, traffic: Traffic | None, horizon: int
) -> tuple[float | None, float]:
    """Give the window in seconds, as given or advised, and the share of clicks that it sees."""
    if traffic is None:
        if window is not None:
            raise ValueError("a window needs traffic too: it matters by the traffic in it")
        return None, 1.0
    duration(traffic, horizon)
    if window is None:
        window = window_for(traffic, _CLICKS_SEEN)
    seconds = check.microseconds("window", window) / 1e6
    if not (seen := share_within(traffic, seconds)):
        raise ValueError(f"no click comes within a window of {seconds:,g} s: give a longer one")
    return seconds, seen


def _read_revenue(totals: Totals[int | str]) -> Statistics:
    arms, observed = statistics_of(totals, "revenue")
    if len(arms) != len(totals.arms):
        raise ValueError("the totals name an arm twice")
    check.reals("counts", observed.counts, 1, 0, 1e12)
    return observed


def _read(totals: object) -> Statistics:
    if not isinstance(totals, Totals):
        raise TypeError(f"totals must be a Totals or a Log, not a {type(totals).__name__}")
    counts = check.reals("counts", totals.counts, 1, 0, 1e12)
    sums = check.reals("sums", totals.sums, 1)
    if not len(totals.arms) == len(counts) == len(sums):
        raise ValueError(
            f"there are {len(totals.arms)} arms, {len(counts)} counts and {len(sums)} sums"
        )
    unfit = (sums < 0) | (sums > counts)
    if unfit.any():
        i = unfit.argmax()
        raise ValueError(
            f"advice needs rewards in [0, 1], but the arm {totals.arms[i]!r} has a sum of "
            f"{sums[i]:g} from a count of {counts[i]:g}; for amounts, use family='revenue'"
        )
    return Statistics(np.column_stack([counts, sums]), float(counts.sum()), True, {})


def _require_room(plan: Plan, arms: int, thresholds: int) -> None:
    """Check that each run's rates fit, with the results of each threshold and of the baseline."""
    results = (thresholds + 1) * row_bytes(columns(len(plan.steps), arms))
    of_each = f", for each of {thresholds:,} thresholds," if thresholds > 1 else ""
    check.fits_in_memory(
        f"{plan.runs:,} runs of {arms:,} arms{of_each}", plan.runs * (8 * arms + results)
    )


def _rule_at(threshold: float, served: bool, family: TestFamily) -> RuleSpec:
    if not served:
        return SatThompson(1, threshold, family=family)._rule
    rule = SatThompson(1, threshold, family=family, patience=0)._rule
    return replace(rule, options={**rule.options, "tries_untried": False})


def _kernel_run(rule: RuleSpec, start: Statistics, world: World, number: int) -> Runnable:
    return world.kernel_run(rule, start, number)


def _rehearsals(
    levels: list[float],
    family: TestFamily,
    arms: int,
    earlier: Statistics | None,
    window: float,
    traffic: Traffic,
    horizon: int,
) -> list[_Starter]:
    """Give what starts a run of Thompson sampling as it is served, and then of each threshold."""
    from satcore.serving import Recommender  # reading a file need not import this

    templates = []
    for policy in (
        Thompson(arms, family=family),
        *(SatThompson(arms, x, family=family) for x in levels),
    ):
        recommender = Recommender(policy, window=window, sync_every=window / 2, explore=0)
        if earlier is not None:
            amounts = () if earlier.amounts is None else earlier.amounts.T
            recommender.warm_start(Totals(range(arms), *earlier.tallies.T, *amounts), key="earlier")
        templates.append(recommender._as_template())
    for doubt in templates[0].doubts(traffic, horizon):
        raise ValueError(f"{doubt}: give a longer horizon")
    return [partial(template.start_run, traffic) for template in templates]


def _run(plan: Plan, truths: _Truths, start: _Starter, threshold: float, number: int) -> Runnable:
    rewards, means = truths.of_run(number)
    world = World(rewards, gaps(means, threshold), plan.steps, plan.horizon, 0, plan.entropy)
    return start(world, number)


def _traffic(steps: NDArray[np.int64], shortfalls: Floats) -> float:
    """`shortfalls` has the satisficing regret of each run that could reach the threshold."""
    if not len(shortfalls):
        return math.nan
    final = shortfalls[:, -1:]
    settled = np.sort(steps[(shortfalls >= final).argmax(axis=1)] * (final[:, 0] > 0))
    median = float(settled[len(settled) // 2])
    return median if median <= _SETTLED_BY * steps[-1] else math.inf
