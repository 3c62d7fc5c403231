"""Whether the advice's chances are true."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.common import data_file, show, verdict
from satcore import logs

Floats = NDArray[np.float64]
Truth = tuple[NDArray[np.int64], Floats]  # counts and rates

EDGES = [0.1, 0.35, 0.65, 0.9]
CONTESTS = {"508-round2_summary_RoundRobin.csv": 200, "651_summary_KLUCB.csv": 20}
SHAPES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "log-normal": lambda rng, arms: rng.lognormal(0, 0.3, arms),
    "uniform": lambda rng, arms: rng.uniform(0.2, 1.8, arms),
    "one outlier": lambda rng, arms: np.append(1.5, np.ones(arms - 1)),
    "within 10%": lambda rng, arms: rng.uniform(0.9, 1.1, arms),
}


def sources(rng: np.random.Generator) -> Iterator[tuple[str, str, list[Truth]]]:
    if path := data_file("upworthy/tests.csv"):
        tests = (test for _, test in pd.read_csv(path).groupby("test_id"))
        truths = [(t.impressions.to_numpy(), (t.clicks / t.impressions).to_numpy()) for t in tests]
        yield "Upworthy", "all tests", truths
    for name, repeats in CONTESTS.items():
        if path := data_file(f"captions/{name}"):
            votes = pd.read_csv(path)
            truth = votes["count"].to_numpy(), (votes.funny / votes["count"]).to_numpy()
            yield "Captions", f"contest {name[:3]}", [truth] * repeats
    for name, shape in SHAPES.items():
        truths = []
        for _ in range(200):
            arms, rate, clicks = np.exp(rng.uniform(*np.log([[2, 0.005, 3], [200, 0.2, 300]])))
            rates = (rate * shape(rng, int(arms))).clip(max=1)
            truths.append((np.full(int(arms), int(clicks / rate)), rates))
        yield "Simulated", name, truths


def advise(truth: Truth, seed: int) -> list[tuple[float, bool]]:
    counts, rates = truth
    sums = np.random.default_rng(seed).binomial(counts, rates)
    if not sums.any():
        return []
    totals = logs.Totals(tuple(range(len(counts))), counts.astype(float), sums.astype(float))
    advice = logs.advise_threshold(totals, 1, runs=2, seed=seed, workers=1, served=False)
    return [(each.chance, rates.max() >= each.threshold) for each in advice.candidates]


def calibration_row(name: str, answers: list[tuple[float, bool]]) -> list[str]:
    stated, reached = np.array(answers).T
    groups = np.digitize(stated, EDGES)
    pairs = [
        (stated[groups == g].mean(), reached[groups == g].mean()) for g in range(len(EDGES) + 1)
    ]
    worst = max(abs(said - found) for said, found in pairs)
    cells = [f"{said:.0%}: {found:.0%}" for said, found in pairs]
    return [name, *cells, f"{100 * worst:.1f}", verdict("10", worst <= 0.1)]


def main() -> None:
    with ProcessPoolExecutor() as pool:
        answers: dict[str, list[tuple[float, bool]]] = {}
        for source, part, truths in sources(np.random.default_rng(0)):
            found = [a for each in pool.map(advise, truths, range(len(truths))) for a in each]
            answers.setdefault(source, []).extend(found)
            answers[f"  {part}"] = found
    header = ["Rates", *["Stated: reached"] * (len(EDGES) + 1), "Worst gap", "Goal"]
    show("Calibration", [header, *(calibration_row(*each) for each in answers.items())])
