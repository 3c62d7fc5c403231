"""What the cheapest traffic costs, and how often it misses its threshold, beside two peers.

A cost is a multiple of the oracle's linear program without a context. A run is below if the mean of
all its requests, graded or not, misses the threshold or a limit.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from bench.common import show, verdict
from bench.routing_cases import TABLES, Case, has_tables, make_case, one_pass
from bench.routing_players import WINDOW, Played, bare, cs_ts, pareto_bandit, served

COSTS = {"pareto4": 1.05, "gateways": 1.05, "discounts": 1.12, "mmlupro": 1.2}
WITH_TASKS = {"pareto4": 0.6, "mmlupro": 0.85}
CHANGES = "fall", "recovery", "price", "two limits"
RUNS, SLOW_RUNS, CS_TS_RUNS, PARETO_RUNS = 300, 60, 15, 6
# ParetoBandit's settings in one pass. The last exploration does best, so the other rows have it.
BUDGETS, EXPLORATIONS = (2e-4, 3e-4, 4e-4), (0.01, 0.1, 0.5)
PASSES = 12


class Outcome(NamedTuple):
    """The means over some runs, but for `worst`, which is the largest shortfall in points.

    `wrongly_kept` is the share that said "kept" and served a mean reward below the threshold.
    """

    cost: float
    dollars: float
    reward: float
    below: float
    worst: float
    wrongly_kept: float


def measure(play: Callable[[Case, int], Played], make: Callable[[int], Case], runs: int) -> Outcome:
    found = []
    for run in range(runs):
        case = make(run)
        arms, promise = play(case, run)
        taken = np.arange(len(arms)), np.array(arms)
        cost, means = case.costs[taken].mean(), case.values[taken].mean(axis=0)
        short = 100 * (case.levels - means)
        wrongly = promise == "kept" and short[0] > 0
        found.append((cost / case.oracle, cost, means[0], short.max() > 0, short.max(), wrongly))
    return Outcome(*np.mean(found, axis=0).tolist())._replace(worst=max(0, np.max(found, 0)[4]))


def goals(name: str, event: str, own: Outcome, steady: Outcome) -> list[tuple[str, bool]]:
    def cost(goal: float) -> tuple[str, bool]:
        return f"{goal:.2f}x", own.cost <= goal

    def below(goal: float) -> tuple[str, bool]:
        return f"{goal:.0%}", own.below <= goal

    if event == "steady":
        return [cost(COSTS[name]), below(0.05), ("0.3 points", own.worst <= 0.3)]
    if event in CHANGES:
        return [cost(COSTS[name] + 0.05), below(0.1)]
    if event == "10% graded":
        return [below(0.1)]
    return [cost(WITH_TASKS[name] if event == "task" else 1.1 * steady.cost)]


def row(name: str, event: str, steady: dict[str, Outcome]) -> list[str]:
    make, delay = partial(make_case, name, event), WINDOW * (event == "3 workers")
    own = measure(served if delay else bare, make, SLOW_RUNS if delay else RUNS)
    peers = [
        measure(partial(cs_ts, delay=delay), make, CS_TS_RUNS),
        measure(partial(pareto_bandit, delay=delay, alpha=EXPLORATIONS[-1]), make, PARETO_RUNS),
    ]
    met = goals(name, event, own, steady.setdefault(name, own))
    met.append(("promise", own.wrongly_kept <= 0.05))
    missed = ", ".join(goal for goal, is_met in met if not is_met)
    return [
        *(name, event, f"{own.cost:.3f}", f"{own.below:.1%}", f"{own.worst:.2f}"),
        f"{own.wrongly_kept:.1%}",
        *(f"{peer.cost:.2f}, {peer.below:.0%}" for peer in peers),
        verdict(missed or "all", not missed),
    ]


def embeddings() -> None:
    """Each of ParetoBandit's settings serves some quality, which is then satcore's threshold."""
    rows = [["Budget", "alpha", "ParetoBandit's reward", "ParetoBandit's cost"]]
    rows[0] += ["satcore's reward", "satcore's cost", "Saving", "Goal"]
    for budget, alpha in product(BUDGETS, EXPLORATIONS):
        play = partial(pareto_bandit, budget=budget, alpha=alpha)
        peer = measure(play, partial(one_pass, 0), PASSES)
        own = measure(bare, partial(one_pass, peer.reward), PASSES)
        saving = 1 - own.dollars / peer.dollars
        rows.append(
            [
                *(f"{1e3 * budget:.2f}", f"{alpha:g}"),
                *(f"{x:.3f}" for each in (peer, own) for x in (each.reward, 1e3 * each.dollars)),
                f"{saving:.0%}",
                verdict("30%", saving >= 0.3 and own.reward >= peer.reward),
            ]
        )
    show("One pass over pareto4 beside ParetoBandit, in dollars for 1,000 requests", rows, 0)


def main() -> None:
    if not has_tables():
        return
    cases = [*product(COSTS, ["steady"]), *product(TABLES, ["task"])]
    cases += [(name, event) for event in (*CHANGES, "3 workers", "10% graded") for name in COSTS]
    steady: dict[str, Outcome] = {}
    head = ["Arms", "Case", "Cost", "Below", "Worst", "Wrongly kept"]
    rows = [[*head, "CS-TS", "ParetoBandit", "Goals"], *(row(*case, steady) for case in cases)]
    show("The cheapest traffic; a peer's cell has its cost, and its runs below", rows, 2)
    embeddings()
