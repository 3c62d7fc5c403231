"""`satcore advise`: suggest a threshold from counts or a log."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from satcore.cli import _counts, _options, _output
from satcore.cli._advise_costs import advise_costs
from satcore.cli._priced import read_priced
from satcore.evaluation import Traffic
from satcore.logs import advise_threshold
from satcore.logs._totals import ColumnNames


def advise(
    files: _options.CountFiles,
    *,
    arm: _options.Arm = "arm",
    count: _options.Trials = None,
    reward: Annotated[str, Option(help="The column of successes, or of revenue.")] = "reward",
    horizon: Annotated[int, Option(help="The decisions that the policy will make.")] = 100_000,
    threshold: Annotated[
        list[str] | None, Option(help="Candidates such as 0.01,0.02. By default, a range.")
    ] = None,
    warm_start: Annotated[
        bool, Option("--warm-start", help="The policy will start from these counts.")
    ] = False,
    runs: Annotated[int | None, Option(help="The runs of each candidate.")] = None,
    seed: _options.RandomSeed = 0,
    plot: Annotated[Path | None, Option(help="Draw the advice into this image file.")] = None,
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
    served: Annotated[
        bool, Option(help="Simulate the rule as a Recommender serves it, or as a bare policy.")
    ] = True,
    family: _options.Family = "bernoulli",
    nonzero: _options.Sales = None,
    squares: _options.Squares = None,
    reward_cap: _options.RewardCap = None,
    window: Annotated[
        float | None, Option(help="A window in seconds. By default, one is advised.")
    ] = None,
    per_second: Annotated[
        float | None, Option(help="The site's requests in a second, to rehearse serving.")
    ] = None,
    click_delay: _options.ClickDelay = 0.0,
    workers: _options.Workers = 1,
    as_json: _options.AsJson = False,
) -> None:
    """Compare thresholds for SatThompson on the arms in a file, and recommend one.

    With --costs and --columns, it shows instead what each threshold costs with Cheapest, and where
    quality becomes expensive.
    """
    candidates = _options.numbers("--threshold", ",".join(threshold)) if threshold else None
    kind = _counts.checked_family(family)
    if per_second is None and (window is not None or click_delay or workers != 1):
        raise ValueError("give --per-second together with --window, --click-delay or --workers")
    traffic = None if per_second is None else Traffic(per_second, click_delay, workers)
    if plot is not None:
        _output.prepare_plot(plot, files)
    options = _counts.options(encoding, decimal, sheet, missing, summaries, reward_unit)
    if costs:
        if len(files) > 1 or count or warm_start or traffic or kind != "bernoulli" or reward_cap:
            raise ValueError(
                "--costs takes one file with each arm's score in each row, and none of --count, "
                "--warm-start, --per-second, --family and --reward-cap"
            )
        priced = read_priced(files[0], None, columns, costs, features, categorical, options)
        advise_costs(priced, candidates, horizon, runs, seed, plot, as_json)
        return
    if features or categorical:
        raise ValueError("--features and --categorical are for --costs")
    sums = _counts.read_counts(
        files,
        _counts.without_defaults(ColumnNames(arm, count, reward, nonzero, squares), columns),
        options,
        columns=columns,
        family=kind,
        reward_cap=reward_cap,
    )
    _counts.note_a_harm(reward)
    totals = sums.totals
    advice = advise_threshold(
        totals,
        horizon,
        thresholds=candidates,
        warm_start=warm_start,
        served=served,
        family=kind,
        window=window,
        traffic=traffic,
        runs=runs,
        seed=seed,
        progress=_output.shows_progress(),
    )
    if as_json:
        _output.print_json(
            {
                "threshold": advice.threshold,
                "tied": advice.tied,
                "window": advice.window,
                "seen": advice.seen,
                "arms": len(totals.arms),
                "horizon": horizon,
                "runs": advice.runs,
                "thompson_reward": advice.thompson_reward,
                "candidates": [asdict(each) for each in advice.candidates],
                **_counts.document(sums, kind),
            }
        )
    else:
        print(f"{_counts.describe(sums, kind)}\n{advice}")
    if plot is not None:
        _output.save_plot(advice.plot(), plot)
