"""`satcore compare`: race policies on the arms of a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from typer import Argument, Option

from satcore import _checks as check
from satcore.bandits import AboveControl, BernoulliBandit, Policy, SatThompson, WithinBest
from satcore.bandits._policy import rules, takes_threshold
from satcore.bandits._thresholds import RelativeThreshold, Threshold
from satcore.bandits._totals import Totals
from satcore.cli import _counts, _output
from satcore.cli._options import (
    ArmColumns,
    AsJson,
    Control,
    DecimalMark,
    Encoding,
    RandomSeed,
    Sheet,
    Trials,
    numbers,
)
from satcore.evaluation import Evaluator, Result, Results
from satcore.evaluation._regret import MEASURES
from satcore.evaluation._summary import summarise
from satcore.logs._reading.notes import listed
from satcore.logs._totals import ColumnNames

_USUAL_POLICIES = ["SatThompson", "SatUCB", "SatUCBPlus", "Thompson", "UCB1"]
_SHOWN = ("satisficing_regret", "regret")
_POLICY_HELP = f"Repeatable: {', '.join(rules())}, or all. By default {', '.join(_USUAL_POLICIES)}."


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
    control: Control = None,
    arm: Annotated[str | None, Option(help="The column that names the arm.")] = None,
    count: Trials = None,
    reward: Annotated[str | None, Option(help="The column of successes.")] = None,
    means: Annotated[str | None, Option(help="Rates such as 0.1,0.2, instead of a file.")] = None,
    policy: Annotated[list[str] | None, Option(help=_POLICY_HELP)] = None,
    horizon: Annotated[int, Option(help="The steps in a run.")] = 10_000,
    runs: Annotated[int, Option(help="The runs of each policy.")] = 20,
    seed: RandomSeed = 0,
    delay: Annotated[int, Option(help="The steps before a reward is seen.")] = 0,
    plot: Annotated[Path | None, Option(help="Draw the regrets into this image file.")] = None,
    encoding: Encoding = "utf-8",
    decimal: DecimalMark = None,
    columns: ArmColumns = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Race policies on Bernoulli arms, with the rates in a file or in --means.

    Rows that name the same arm add up. Satisficing regret sums how far the arms played are below
    the threshold; regret sums how far they are below the best arm.
    """
    rule = _threshold(threshold, within_best, above_control, control)
    chosen = _choose(policy, isinstance(rule, RelativeThreshold))
    if plot is not None:
        _output.prepare_plot(plot)
    sums, control_place = None, 0
    if means is not None and file is None and not (arm or count or reward or columns):
        rates = check.reals("--means", numbers("--means", means), 1, 0, 1)
        if control is not None:
            raise ValueError("--control names an arm of a file: with --means, list it first")
    elif means is None and file is not None and (columns or None not in (arm, reward)):
        sums = _counts.read_counts(
            [file],
            ColumnNames(arm, count, reward),
            columns=columns,
            sheet=sheet,
            encoding=encoding,
            decimal=decimal,
            find_first_arm=isinstance(rule, AboveControl),
        )
        rates = _rates(file, sums.totals, sums.empty_rows)
        if isinstance(rule, AboveControl):
            control_place = _place_among_tried(sums.totals, _counts.control_in(sums, control))
    else:
        raise ValueError(
            "give either a file, with --arm, --count and --reward or --columns, or --means alone"
        )

    if isinstance(rule, AboveControl):
        rule = AboveControl(rule.margin, control_place)
    evaluator = Evaluator(
        BernoulliBandit(rates),
        horizon,
        runs,
        rule,
        seed=seed,
        delay=delay,
        progress=_output.shows_progress(),
    )
    results = evaluator.run({each.__name__: _build(each, len(rates), rule) for each in chosen})

    level = evaluator._level({})
    reaching = int((rates >= level).sum())
    shown = Results(results, _SHOWN)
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
            }
        )
    else:
        if sums:
            print(_counts.describe(sums))
        print(
            f"{reaching:,} of {len(rates):,} arms {'reaches' if reaching == 1 else 'reach'} the "
            f"threshold of {level:g}; the best mean is {rates.max():.4g}."
        )
        if not reaching:
            print("So satisficing regret grows whatever is played: compare the regret.")
        print(f"\n{shown}\n")
        print(
            "Satisficing regret is reward lost against the threshold, regret against the best arm."
        )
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


def _choose(names: list[str] | None, is_relative: bool) -> list[type[Policy[int | str]]]:
    """Find the policies. With a relative threshold, the defaults and "all" are those that fit."""
    fitting = [
        rule
        for rule in rules().values()
        if not is_relative or rule is SatThompson or not takes_threshold(rule)
    ]
    if not names:
        return [rules()[name] for name in _USUAL_POLICIES if rules()[name] in fitting]
    known = {name.lower(): [rule] for name, rule in rules().items()} | {"all": fitting}
    chosen = []
    for name in names:
        key = name.lower().replace("-", "").replace("_", "").replace("+", "plus")
        if key not in known:
            raise ValueError(f"there is no policy {name!r}; choose from {', '.join(rules())}, all")
        if known[key][0] not in fitting:
            raise ValueError(f"{known[key][0].__name__} needs a number: give --threshold")
        chosen += known[key]
    return chosen


def _build(rule: type[Policy[int | str]], arms: int, threshold: Threshold) -> Policy[int | str]:
    make: Callable[..., Policy[int | str]] = rule
    return make(arms, threshold) if takes_threshold(rule) else make(arms)


def _place_among_tried(totals: Totals[int | str], control: int | str) -> int:
    place = totals.arms.index(control)
    if not totals.counts[place]:
        raise ValueError(f"the control {control!r} has no trials")
    return int(np.count_nonzero(totals.counts[:place]))


def _rates(file: Path, totals: Totals[int | str], empty_rows: int) -> NDArray[np.float64]:
    tried = totals.counts > 0
    if not tried.any():
        raise ValueError(f"{file}: every row has a count of 0")
    if empty_rows:
        message = f"{empty_rows:,} {'row has' if empty_rows == 1 else 'rows have'} a count of 0"
        if left_out := [totals.arms[i] for i in np.flatnonzero(~tried)]:
            message += f"; left out for lack of trials: {listed(left_out)}"
        _output.note(message)
    return totals.sums[tried] / totals.counts[tried]


def _final_regrets(result: Result) -> dict[str, object]:
    curves = {measure: summarise(getattr(result, measure)) for measure in MEASURES}
    return {
        measure: {"mean": mean[-1], "standard_error": _output.finite_or_none(error[-1])}
        for measure, (mean, error) in curves.items()
    }
