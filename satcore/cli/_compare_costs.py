"""`satcore compare --costs`: what each policy costs, and the quality that it serves."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from satcore._text import printable, table
from satcore.bandits._thresholds import Threshold
from satcore.cli import _output
from satcore.cli._priced import Priced
from satcore.evaluation import Evaluator, Result
from satcore.evaluation._bandits import Entrant
from satcore.evaluation._regret import WITH_COSTS, Levels
from satcore.evaluation._summary import Curve, summarise, with_error
from satcore.logs._reading.notes import counted


def compare_costs(
    priced: Priced,
    entrants: Mapping[str, Entrant],
    threshold: Threshold,
    settings: Mapping[str, Any],
    plot: Path | None,
    as_json: bool,
) -> None:
    """Race the policies, and print the results. `settings` are keywords of an Evaluator."""
    evaluator = Evaluator(
        priced.env, **settings, checkpoints=200, progress=_output.shows_progress()
    )
    results, level = evaluator.run(entrants), Levels(threshold).under(priced.means[None])[0]
    if as_json:
        policies = {name: final_figures(result, level) for name, result in results.items()}
        least = {"threshold": level, "least_cost": priced.least_cost(level)}
        _output.print_json({**priced.document(), **least, **settings, "policies": policies})
    else:
        runs, rows = settings["runs"], [["Policy", "Cost", "Mean reward", "Runs below", "Saving"]]
        best = priced.frontier[-1]
        for name, result in results.items():
            cost, reward = (Curve(*(each[-1] for each in curve)) for curve in curves_of(result))
            cells = [
                with_error(float(each.mean), float(each.error), digits=4) for each in (cost, reward)
            ]
            below = f"{share_below(result, level):.0%}"
            rows.append([name, *cells, below, _saving(float(cost.mean), priced.costs[best])])
        over = f"mean ± standard error of {runs:,} runs" if runs > 1 else "one run"
        print(*filter(None, [priced.describe(), _without_learning(priced, level)]), sep="\n")
        print(f"\nAfter {counted(settings['horizon'], 'request')}, {over}:\n\n{table(rows)}\n")
        print(
            _output.paragraph(
                f"The cost is that of one request, and the saving is against the best arm. A run "
                f"is below if its mean reward ends below {level:g}: the two cheapest policies keep "
                "that on average, and not for each request."
            )
        )
    if plot is not None:
        from satcore.cli._cost_plots import draw_race

        curves = {name: curves_of(result) for name, result in results.items()}
        steps = next(iter(results.values())).steps
        _output.save_plot(draw_race(priced, level, steps, curves), plot)


def curves_of(result: Result) -> list[Curve]:
    """Give a result's cost and its mean reward."""
    return [summarise(getattr(result, measure)) for measure in WITH_COSTS]


def share_below(result: Result, level: float) -> float:
    assert result.mean_reward is not None
    return float(np.mean(result.mean_reward[:, -1] < level - 1e-12))


def final_figures(result: Result, level: float) -> dict[str, object]:
    figures = {
        measure: {"mean": mean[-1], "standard_error": error[-1]}
        for measure, (mean, error) in zip(WITH_COSTS, curves_of(result), strict=True)
    }
    shares = result.pulls.sum(axis=0) / result.pulls.sum()
    return {**figures, "runs_below": share_below(result, level), "shares": shares.tolist()}


def _saving(cost: float, best: float) -> str:
    return f"{1 - cost / best:.1%}" if best else ""


def _without_learning(priced: Priced, level: float) -> str:
    """Say what the threshold costs someone who knows the means."""
    best, least = priced.frontier[-1], priced.least_cost(level)
    text = (
        f"The best arm, {priced.arms[best]!r}, has a mean of {priced.means[best]:.4g} and costs "
        f"{priced.costs[best]:.3g}. "
    )
    if math.isnan(least):
        return _output.paragraph(printable(f"{text}So no arm alone reaches {level:g}."))
    alone = int(np.where(priced.means >= level, priced.costs, np.inf).argmin())
    text += (
        f"The cheapest that reaches {level:g} alone is {priced.arms[alone]!r}, at "
        f"{priced.costs[alone]:.3g}. The cheapest fixed mix costs {least:.3g}."
    )
    return _output.paragraph(printable(text))
