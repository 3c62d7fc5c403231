"""`satcore rehearse`: try a deployment's settings on the rates in an export, before launch."""

import math
import warnings
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from typer import Option

from satcore import _checks as check
from satcore.bandits import DriftingBandit, Policy, SatGittins, SatThompson
from satcore.cli import _counts, _options, _output
from satcore.cli._rehearsed import Rehearsed, Setting
from satcore.evaluation import Evaluator, Traffic
from satcore.logs._totals import ColumnNames
from satcore.serving import Recommender

_POLICIES: dict[str, Callable[..., Policy[int]]] = {
    "satthompson": SatThompson,
    "satgittins": SatGittins,
}
_CHANGES = "swap", "collapse", "fade"
_FADE_PHASES = 50
_MOST_SETTINGS = 200
_SYNCS_IN_WINDOW = 4

Listed = list[str] | None


def rehearse(
    files: _options.CountFiles,
    *,
    per_second: Annotated[float, Option(help="The site's requests in a second.")],
    threshold: Annotated[list[str], Option(help="Thresholds to try, such as 0.02,0.03.")],
    window: Annotated[list[str], Option(help="Windows to try, in seconds, such as 60,600.")],
    half_life: Annotated[
        Listed, Option(help="Half-lives to try, in seconds or none. By default, none.")
    ] = None,
    explore: Annotated[Listed, Option(help="Exploration shares to try. By default, 0.01.")] = None,
    detect_changes: Annotated[str, Option(help="yes, no, or yes,no to try both.")] = "yes",
    policy: Annotated[str, Option(help="SatThompson or SatGittins.")] = "SatThompson",
    click_delay: _options.ClickDelay = 0.0,
    workers: _options.Workers = 1,
    sync_every: Annotated[
        float | None, Option(help="In seconds. By default, a quarter of each window.")
    ] = None,
    change: Annotated[
        str | None,
        Option(
            help="swap: the best and the worst arm trade rates. collapse: the best falls to the "
            "worst. fade: all fall steadily to a quarter."
        ),
    ] = None,
    change_at: Annotated[float, Option(help="The share of the run before the change.")] = 0.5,
    arm: _options.Arm = "arm",
    count: _options.Trials = None,
    reward: Annotated[str, Option(help="The column of successes.")] = "reward",
    horizon: Annotated[int, Option(help="The decisions in a run.")] = 200_000,
    runs: Annotated[int, Option(help="The runs of each setting.")] = 10,
    seed: _options.RandomSeed = 0,
    plot: Annotated[Path | None, Option(help="Draw the outcome into this image file.")] = None,
    encoding: _options.Encoding = "utf-8",
    decimal: _options.DecimalMark = None,
    columns: _options.ArmColumns = None,
    sheet: _options.Sheet = None,
    missing: _options.MissingCells = None,
    summaries: _options.SummaryRows = None,
    reward_unit: _options.RewardUnit = None,
    as_json: _options.AsJson = False,
) -> None:
    """Serve the rates in a file under each combination of settings, and say which earns most.

    It runs the real serving code, on a virtual clock and a store in memory.
    """
    settings = _settings(threshold, window, half_life, explore, detect_changes)
    traffic = Traffic(per_second, click_delay, workers)
    rule = _POLICIES.get(policy.lower())
    if rule is None:
        raise ValueError(f"--policy must be SatThompson or SatGittins, not {policy!r}")
    if plot is not None:
        _output.prepare_plot(plot, files)
    sums = _counts.read_counts(
        files,
        _counts.without_defaults(ColumnNames(arm, count, reward), columns),
        _counts.options(encoding, decimal, sheet, missing, summaries, reward_unit),
        columns=columns,
    )
    rates = _counts.rates(files[0], sums)
    env = _environment(rates, change, change_at, check.whole("--horizon", horizon, 1))
    evaluator = Evaluator(
        env,
        horizon,
        check.whole("--runs", runs, 2),
        seed=seed,
        checkpoints=200,  # evenly spaced, since a change may come at any time
        workers=1,  # a sync is Python code, which threads would only slow down
        progress=_output.shows_progress(),
        traffic=traffic,
    )
    templates = {
        name: Recommender(
            rule(len(rates), each.threshold, detect_changes=each.detect_changes),
            window=each.window,
            half_life=each.half_life,
            explore=each.explore,
            sync_every=each.window / _SYNCS_IN_WINDOW if sync_every is None else sync_every,
        )
        for name, each in zip(Setting.names(settings), settings, strict=True)
    }
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always")
        results = evaluator.run(templates)
    for doubt in doubts:
        _output.note(str(doubt.message))
    most = float(np.diff(env.starts, append=horizon) @ env.means.max(axis=1))
    outcome = Rehearsed(settings, results, most, traffic, float(rates.max()))
    if as_json:
        _output.print_json({**outcome.document(), **_counts.document(sums)})
    else:
        print(f"{_counts.describe(sums)}\n{outcome}")
    if plot is not None:
        _output.save_plot(outcome.plot(), plot)


def _settings(
    thresholds: list[str], windows: list[str], half_lives: Listed, shares: Listed, detects: str
) -> list[Setting]:
    def listed(option: str, given: list[str], low: float, high: float) -> list[float]:
        found = _options.numbers(option, ",".join(given))
        return sorted({check.real(option, each, low, high) for each in found})

    words = [word.strip().lower() for word in ",".join(half_lives or ["none"]).split(",")]
    decays: list[float | None] = [None] if "none" in words else []
    if lengths := [word for word in words if word != "none"]:
        decays += listed("--half-life", lengths, 1e-6, 1e10)
    answers = (check.one_of("--detect-changes", each, ("yes", "no")) for each in detects.split(","))
    choices: tuple[Sequence[object], ...] = (
        listed("--threshold", thresholds, 0, 1),
        listed("--window", windows, 1e-3, 1e10),
        decays,
        listed("--explore", shares or ["0.01"], 0, 1),
        [answer == "yes" for answer in dict.fromkeys(answers)],
    )
    if (size := math.prod(map(len, choices))) > _MOST_SETTINGS:
        raise ValueError(f"the lists make {size:,} settings, but at most {_MOST_SETTINGS} can run")
    return [Setting._make(each) for each in product(*choices)]


def _environment(
    rates: NDArray[np.float64], change: str | None, change_at: float, horizon: int
) -> DriftingBandit:
    if change is None:
        return DriftingBandit([rates], [0])
    start = round(check.real("--change-at", change_at, 0, 1) * horizon)
    if not 0 < start < horizon:
        raise ValueError(f"--change-at must leave decisions on both sides, but it is {change_at}")
    if check.one_of("--change", change, _CHANGES) == "fade":
        starts = np.unique(np.linspace(start, horizon, _FADE_PHASES, endpoint=False).astype(int))
        factors = 0.25 ** np.linspace(0, 1, len(starts) + 1)
        return DriftingBandit(factors[:, None] * rates, [0, *starts.tolist()])
    later, best, worst = rates.copy(), rates.argmax(), rates.argmin()
    later[best] = rates[worst]
    if change == "swap":
        later[worst] = rates[best]
    return DriftingBandit([rates, later], [0, start])
