"""`satcore advise --costs`: what each threshold costs, and where quality becomes expensive."""

import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from satcore import _checks as check
from satcore._text import printable, table
from satcore.bandits._cheapest import Cheapest
from satcore.cli import _output
from satcore.cli._compare_costs import curves_of, final_figures, share_below
from satcore.cli._priced import Priced
from satcore.contextual import ContextualCheapest
from satcore.evaluation import Evaluator, Result
from satcore.evaluation._bandits import Entrant
from satcore.logs._reading.notes import counted

_CANDIDATES, _MOST_CANDIDATES = 10, 100
_USUAL_RUNS = 6


def advise_costs(
    priced: Priced,
    candidates: list[float] | None,
    horizon: int,
    runs: int | None,
    seed: int,
    plot: Path | None,
    as_json: bool,
) -> None:
    levels = _usual_levels(priced) if candidates is None else sorted(set(candidates))
    check.reals("--threshold", levels, 1, 0, 1)
    check.whole("the number of thresholds", len(levels), 1, _MOST_CANDIDATES)
    kinds: dict[str, dict[float, Entrant]] = {
        "Cheapest": {level: Cheapest(priced.stated, level) for level in levels}
    }
    if (features := priced.features) is not None:
        kinds["ContextualCheapest"] = {
            level: ContextualCheapest(priced.stated, level, features=features) for level in levels
        }
    runs, progress = _USUAL_RUNS if runs is None else runs, _output.shows_progress()
    evaluator = Evaluator(priced.env, horizon, runs, seed=seed, checkpoints=1, progress=progress)
    played = evaluator.run({f"{k} {x}": e for k, own in kinds.items() for x, e in own.items()})
    results = {kind: [played[f"{kind} {level}"] for level in levels] for kind in kinds}
    if as_json:
        rows = [
            {"threshold": level, "least_cost": priced.least_cost(level)}
            | {kind: final_figures(own[i], level) for kind, own in results.items()}
            for i, level in enumerate(levels)
        ]
        frontier = [priced.arms[arm] for arm in priced.frontier]
        more = {"frontier": frontier, "horizon": horizon, "runs": runs, "candidates": rows}
        _output.print_json({**priced.document(), **more})
    else:
        print(f"{priced.describe()}\n\n{_arm_table(priced)}\n")
        over = f"{counted(horizon, 'request')} and {counted(runs, 'run')}"
        print(f"The cost of a request, over {over}:\n")
        print(f"{_table(priced, levels, results)}\n")
        print(_output.paragraph(printable(" ".join(_advice(priced)))))
    if plot is not None:
        from satcore.cli._cost_plots import draw_advice

        costs = {k: [curves_of(each)[0].mean[-1] for each in own] for k, own in results.items()}
        _output.save_plot(draw_advice(priced, levels, costs), plot)


def _usual_levels(priced: Priced) -> list[float]:
    """Spread round thresholds from the cheapest arm's mean to the best's."""
    low, high = priced.means[[priced.frontier[0], priced.frontier[-1]]].tolist()
    if high == low:
        return [math.floor(100 * low) / 100]
    digits = 1 - math.floor(math.log10((high - low) / _CANDIDATES))
    steps = (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES
    return sorted({round(level, digits) for level in (low + steps * (high - low)).tolist()})


def _arm_table(priced: Priced) -> str:
    rows, frontier = [["Arm", "Mean", "Cost", "In a cheapest mix"]], priced.frontier
    for arm in priced.costs.argsort(kind="stable").tolist():
        figures = f"{priced.means[arm]:.4g}", f"{priced.costs[arm]:.3g}"
        rows.append([priced.arms[arm], *figures, "yes" if arm in frontier else "no"])
    return table(rows)


def _table(priced: Priced, levels: list[float], results: dict[str, list[Result]]) -> str:
    rows = [["Threshold", "One arm", "Fixed mix"]]
    rows[0] += [title for kind in results for title in (kind, "Runs below")]
    for i, level in enumerate(levels):
        alone = priced.costs[priced.means >= level].min(initial=math.inf)
        known = [f"{x:.3g}" if math.isfinite(x) else "" for x in (alone, priced.least_cost(level))]
        rows.append([f"{level:g}", *known])
        for own in results.values():
            cost = curves_of(own[i])[0].mean[-1]
            rows[-1] += [f"{cost:.3g}", f"{share_below(own[i], level):.0%}"]
    return table(rows)


def _advice(priced: Priced) -> Iterator[str]:
    """Name the arm above whose mean the price of quality rises by the largest factor."""
    arms = priced.frontier
    yield "One arm and the fixed mix are the cheapest for someone who knows the means."
    prices = [priced.price(*pair) / 100 for pair in pairwise(arms)]
    if not prices:
        yield f"The cheapest arm, {priced.arms[arms[0]]!r}, is also the best."
        return
    if len(prices) == 1:
        yield f"Each 0.01 of mean reward costs {prices[0]:.2g}, up to {priced.means[arms[1]]:.4g}."
        return
    step = int(np.argmax(np.diff(np.log(prices))))
    yield (
        f"Quality becomes expensive above {priced.means[arms[step + 1]]:.4g}, the mean of "
        f"{priced.arms[arms[step + 1]]!r}: each 0.01 of mean reward costs {prices[step]:.2g} below "
        f"that, and {prices[step + 1]:.2g} above. Choose a threshold a little below it, so that "
        "chance does not call for the costlier arms."
    )
