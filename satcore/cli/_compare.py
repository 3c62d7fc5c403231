"""`satcore compare`: race policies on the arms of a file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray
from typer import Argument, Option

from satcore import _checks as check
from satcore._resumable import own_rules
from satcore.bandits import AboveControl, BernoulliBandit, Policy, WithinBest
from satcore.bandits._cheapest import Cheapest
from satcore.bandits._policy import rules, takes_relative, takes_threshold
from satcore.bandits._thresholds import RelativeThreshold, Threshold, control_position
from satcore.bandits._totals import Totals
from satcore.bandits._ucb import SatUCB, SatUCBPlus
from satcore.cli import _counts, _options, _output
from satcore.cli._compare_costs import compare_costs
from satcore.cli._compare_features import read_table
from satcore.cli._priced import read_priced
from satcore.contextual import ContextualCheapest, ContextualPolicy, ContextualSatThompson, Features
from satcore.evaluation import Evaluator, Result, Results
from satcore.evaluation._regret import MEASURES, Levels
from satcore.evaluation._summary import summarise
from satcore.logs._totals import ColumnNames

Rule: TypeAlias = type[Policy[int | str]] | type[ContextualPolicy[int | str]]

_USUAL_POLICIES = ["SatGittins", "SatThompson", "SatUCB", "SatUCBPlus", "Thompson", "UCB1"]
_SHOWN = ("satisficing_regret", "regret")
_CHEAPEST: dict[str, Rule] = {"ContextualCheapest": ContextualCheapest, "Cheapest": Cheapest}
_CONTEXTUAL: dict[str, Rule] = {
    name: rule for name, rule in own_rules(ContextualPolicy).items() if name not in _CHEAPEST
}
_USUAL_WITH_FEATURES = [*_CONTEXTUAL, "SatThompson", "Thompson"]
_USUAL_WITH_COSTS = [*_CHEAPEST, "SatThompson", "Thompson"]
# These names stand for a policy with family="bernoulli", which is not its default.
_BERNOULLI: dict[str, Rule] = {"SatUCB-bernoulli": SatUCB, "SatUCBPlus-bernoulli": SatUCBPlus}
_PLAIN: dict[str, Rule] = {**rules(), **_BERNOULLI}
_EVERY = _CHEAPEST | _CONTEXTUAL | _PLAIN
_POLICY_HELP = (
    f"Repeatable: {', '.join(_PLAIN)}, or all. By default {', '.join(_USUAL_POLICIES)}. With "
    f"--features, by default {', '.join(_USUAL_WITH_FEATURES)}. With --costs, by default "
    f"{', '.join(_USUAL_WITH_COSTS)}."
)


def compare(
    file: Annotated[Path | None, Argument(help="A file of trials and successes.")] = None,
    *,
    threshold: Annotated[float | None, Option(help="The success rate that is good enough.")] = None,
    within_best: Annotated[
        float | None, Option(help="Instead, the share by which an arm may fall short of the best.")
    ] = None,
    above_control: Annotated[
        float | None, Option(help="Instead, the share by which an arm must beat the control.")
    ] = None,
    control: _options.Control = None,
    arm: Annotated[str | None, Option(help="The column that names the arm.")] = None,
    count: _options.Trials = None,
    reward: Annotated[str | None, Option(help="The column of successes.")] = None,
    means: Annotated[str | None, Option(help="Rates such as 0.1,0.2, instead of a file.")] = None,
    policy: Annotated[list[str] | None, Option(help=_POLICY_HELP)] = None,
    horizon: Annotated[int, Option(help="The steps in a run.")] = 10_000,
    runs: Annotated[int, Option(help="The runs of each policy.")] = 20,
    seed: _options.RandomSeed = 0,
    delay: Annotated[int, Option(help="The steps before a reward is seen.")] = 0,
    plot: Annotated[Path | None, Option(help="Draw the results into this image file.")] = None,
    encoding: _options.Encoding = "utf-8",
    decimal: _options.DecimalMark = None,
    columns: _options.ArmColumns = None,
    costs: _options.Costs = None,
    features: _options.FeatureColumns = None,
    categorical: _options.Categorical = None,
    sheet: _options.Sheet = None,
    missing: _options.MissingCells = None,
    summaries: _options.SummaryRows = None,
    reward_unit: _options.RewardUnit = None,
    as_json: _options.AsJson = False,
) -> None:
    """Race policies on Bernoulli arms, with the rates in a file or in --means.

    Rows that name the same arm add up. Satisficing regret sums how far the arms played are below
    the threshold; regret sums how far they are below the best arm. With --features, each row has
    a context and every arm's rate in it, and contextual policies race beside plain ones. With
    --costs, it gives each policy's cost and mean reward, and an arm pays its number in a row.
    """
    rule = _threshold(threshold, within_best, above_control, control)
    chosen = _choose(policy, isinstance(rule, RelativeThreshold), bool(features), bool(costs))
    if plot is not None:
        _output.prepare_plot(plot, [] if file is None else [file])
    if categorical and not features:
        raise ValueError("--categorical is for --features")
    options = _counts.options(encoding, decimal, sheet, missing, summaries, reward_unit)
    if costs:
        if arm or count or reward or isinstance(rule, AboveControl):
            raise ValueError(
                "--costs takes --means or a file's --columns, and --threshold or --within-best"
            )
        priced = read_priced(file, means, columns, costs, features, categorical, options)
        entrants = {name: _build(name, priced.stated, rule, priced.features) for name in chosen}
        settings = {"horizon": horizon, "runs": runs, "seed": seed, "delay": delay}
        compare_costs(priced, entrants, rule, settings, plot, as_json)
        return
    sums, table, control_place = None, None, 0
    if features:
        if file is None or not columns or means is not None or arm or count or reward:
            raise ValueError(
                "--features needs a file with a column for each arm, named by --columns"
            )
        table = read_table(file, columns, features, categorical or [], options)
        rates, control_place = table.env.means.mean(axis=0), control_position(control, table.arms)
    elif means is not None and file is None and not (arm or count or reward or columns):
        rates = check.reals("--means", _options.numbers("--means", means), 1, 0, 1)
        if control is not None:
            raise ValueError("--control names an arm of a file: with --means, list it first")
    elif means is None and file is not None and (columns or None not in (arm, reward)):
        sums = _counts.read_counts(
            [file],
            ColumnNames(arm, count, reward),
            options,
            columns=columns,
        )
        _counts.note_a_harm(reward)
        rates = _counts.rates(file, sums)
        if isinstance(rule, AboveControl):
            to_beat = _counts.control_in(sums.totals, control)
            control_place = _place_among_tried(sums.totals, to_beat)
            if control is None:
                _counts.note_controls([to_beat], set())
    else:
        raise ValueError(
            "give either a file, with --arm, --count and --reward or --columns, or --means alone"
        )

    if isinstance(rule, AboveControl):
        rule = AboveControl(rule.margin, control_place)
    evaluator = Evaluator(
        BernoulliBandit(rates) if table is None else table.env,
        horizon,
        runs,
        rule,
        seed=seed,
        delay=delay,
        progress=_output.shows_progress(),
    )
    described = None if table is None else table.features
    free = dict.fromkeys(range(len(rates)), 0.0)
    results = evaluator.run({name: _build(name, free, rule, described) for name in chosen})

    level, shown = Levels(rule).under(rates[None])[0], Results(results, _SHOWN)
    reaching = int((rates >= level).sum())
    if as_json:
        _output.print_json(
            {
                "arms": len(rates),
                "arms_reaching_threshold": reaching,
                "best_mean": rates.max(),
                "threshold": level,
                "horizon": horizon,
                "runs": runs,
                "seed": seed,
                "delay": delay,
                "policies": {name: _final_regrets(result) for name, result in results.items()},
                **(_counts.document(sums) if sums else {}),
                **(table.document() if table else {}),
            }
        )
    else:
        if sums:
            print(_counts.describe(sums))
        print(table.describe() if table else _describe_rates(rates, level, reaching))
        print(f"\n{shown}\n")
        best = "each row's best arm" if table else "the best arm"
        print(f"Satisficing regret is reward lost against the threshold, regret against {best}.")
    if plot is not None:
        _output.save_plot(shown.plot(), plot)


def _threshold(
    fixed: float | None, slack: float | None, margin: float | None, control: str | None
) -> Threshold:
    if [fixed, slack, margin].count(None) != 2:
        raise ValueError("give one of --threshold, --within-best and --above-control")
    if margin is not None:
        return AboveControl(margin)
    if control is not None:
        raise ValueError("--control is for --above-control")
    return check.real("--threshold", fixed, 0, 1) if slack is None else WithinBest(slack)


def _describe_rates(rates: NDArray[np.float64], level: float, reaching: int) -> str:
    text = (
        f"{reaching:,} of {len(rates):,} arms {'reaches' if reaching == 1 else 'reach'} the "
        f"threshold of {level:g}; the best mean is {rates.max():.4g}."
    )
    advice = "\nSo satisficing regret grows whatever is played: compare the regret."
    return text if reaching else text + advice


def _takes_threshold(rule: Rule) -> bool:
    if issubclass(rule, Policy):
        return takes_threshold(rule)
    return rule in (ContextualSatThompson, ContextualCheapest)


def _choose(
    names: list[str] | None, is_relative: bool, has_features: bool, has_costs: bool
) -> list[str]:
    """Name the policies. The defaults and "all" are those that fit the threshold and the file."""
    every = [
        name
        for name, rule in _EVERY.items()
        if (has_features or issubclass(rule, Policy)) and (has_costs or name not in _CHEAPEST)
    ]
    fitting = [
        name
        for name in every
        if not is_relative
        or takes_relative(name)
        or name not in _PLAIN
        or not _takes_threshold(_EVERY[name])
    ]
    if not names:
        usual = _USUAL_WITH_FEATURES if has_features else _USUAL_POLICIES
        return [name for name in (_USUAL_WITH_COSTS if has_costs else usual) if name in fitting]
    known = {_key(name): [name] for name in _EVERY} | {"all": fitting}
    chosen = []
    for name in names:
        if (found := known.get(_key(name))) is None:
            raise ValueError(f"there is no policy {name!r}; choose from {', '.join(every)}, all")
        if found[0] in _CHEAPEST and not has_costs:
            raise ValueError(f"{found[0]} needs the arms' costs: give --costs")
        if found[0] not in every:
            raise ValueError(f"{found[0]} needs a context: give --features")
        if found[0] not in fitting:
            raise ValueError(f"{found[0]} needs a number: give --threshold")
        chosen += found
    return chosen


def _key(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "").replace("+", "plus")


def _build(
    name: str, arms: Mapping[int, float], threshold: Threshold, features: Features | None
) -> Policy[int | str] | ContextualPolicy[int | str]:
    """Make a policy. `arms` maps each to its cost, which most rules take no notice of."""
    rule = _EVERY[name]
    make: Callable[..., Policy[int | str] | ContextualPolicy[int | str]] = rule
    options: dict[str, object] = {} if issubclass(rule, Policy) else {"features": features}
    if name in _BERNOULLI:
        options["family"] = "bernoulli"
    return make(arms, threshold, **options) if _takes_threshold(rule) else make(arms, **options)


def _place_among_tried(totals: Totals[int | str], control: int | str) -> int:
    place = totals.arms.index(control)
    if not totals.counts[place]:
        raise ValueError(f"the control {control!r} has no trials")
    return int(np.count_nonzero(totals.counts[:place]))


def _final_regrets(result: Result) -> dict[str, object]:
    curves = {measure: summarise(getattr(result, measure)) for measure in MEASURES}
    return {
        measure: {"mean": mean[-1], "standard_error": error[-1]}
        for measure, (mean, error) in curves.items()
    }
