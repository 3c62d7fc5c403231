"""Whether threshold advice is the same for each seed, what it earns, and whether it can be met."""

import heapq

import numpy as np

import satcore as sc
from bench.common import show, verdict
from satcore import logs
from satcore.serving import Recommender

SEEDS, HORIZON = 20, 50_000
TUTORIAL = sc.Totals(
    ["Bold", "New", "Original", "Plain"], [4e4, 900, 4e4, 4e4], [560, 14, 400, 380]
)
RATES = {"Original": 0.01, "Bold": 0.014, "Plain": 0.0095, "New": 0.0115}
PER_SECOND, CLICK_DELAY = 20, 30
SERVED = 200_000


def serve(threshold: float, window: float, seed: int) -> tuple[bool, float]:
    """Tell whether a Recommender ends satisfied with Bold, and give Bold's share at the end."""
    rng, now, shown = np.random.default_rng(seed), 1.8e9, []
    clicks: list[tuple[float, str]] = []
    policy = sc.SatThompson(list(RATES), threshold)
    with Recommender(policy, window=window, clock=lambda: now, seed=seed) as recommender:
        for step, luck in enumerate(rng.random(SERVED).tolist()):
            now += 1 / PER_SECOND
            decision = recommender.decide()
            shown.append(decision.arm == "Bold")
            if luck < RATES[decision.arm]:
                heapq.heappush(clicks, (now + rng.exponential(CLICK_DELAY), decision.ticket))
            while clicks and clicks[0][0] <= now:
                recommender.reward(heapq.heappop(clicks)[1])
            if step % (60 * PER_SECOND) == 0:
                recommender.sync()
        state = recommender.status().state
    share = float(np.mean(shown[-SERVED // 10 :]))
    return state in ("satisfied", "confident") and share > 0.9, share


def show_tutorial() -> None:
    rows = [["Advice", "Lowest", "Highest", "Spread", "Goal"]]
    for name, traffic in ("Without traffic", None), ("With", sc.Traffic(PER_SECOND, CLICK_DELAY)):
        found = [
            logs.advise_threshold(
                TUTORIAL, HORIZON, runs=10 if traffic else 40, seed=seed, traffic=traffic
            )
            for seed in range(SEEDS)
        ]
        low, high = (end(each.threshold for each in found) for end in (min, max))
        spread = high / low - 1
        rows.append([name, f"{low:g}", f"{high:g}", f"{spread:.1%}", verdict("3%", spread <= 0.03)])
    show(f"The tutorial's threshold, over {SEEDS} seeds", rows)

    advised = [(each.threshold, each.window or 0) for each in found]
    rows = [["Settings", "Settled on Bold", "Bold's last share"]]
    for name, settings in ("As advised", advised), ("0.0134 in 60 s", [(0.0134, 60.0)] * SEEDS):
        settled, shares = zip(*(serve(*s, seed) for seed, s in enumerate(settings)), strict=True)
        rows.append([name, f"{sum(settled)} of {SEEDS}", f"{np.mean(shares):.0%}"])
    show(f"A Recommender after {SERVED:,} decisions", rows)


def kinds() -> dict[str, sc.Totals[int]]:
    rng = np.random.default_rng(1)
    views_and_rates = {
        "Two close arms": (20_000, [0.05, 0.055]),
        "Few views": (200, [0.03, 0.05, 0.06, 0.08, 0.04]),
        "Equal arms": (5000, [0.02] * 10),
        "Many arms": (1000, rng.beta(4, 96, 50).tolist()),
        "One stands apart": (3000, [0.02] * 19 + [0.04]),
        "High rates": (500, [0.3, 0.5, 0.55, 0.6]),
    }
    return {
        name: sc.Totals(range(len(rates)), [views] * len(rates), rng.binomial(views, rates))
        for name, (views, rates) in views_and_rates.items()
    }


def show_kinds() -> None:
    """Judge each seed's advice, of 40 runs, by 500 other runs of the same thresholds."""
    rows = [["Totals", "Rule", "Spread", "Short of the best likely candidate"]]
    for name, totals in kinds().items():
        for served in (False, True):
            found = [
                logs.advise_threshold(totals, 20_000, runs=40, seed=seed, served=served)
                for seed in range(5)
            ]
            advised = [each.threshold for each in found]
            likely = [each.threshold for each in found[0].candidates if each.chance >= 0.8]
            judge = logs.advise_threshold(
                totals, 20_000, runs=500, seed=99, served=served, thresholds=advised + likely
            )
            costs = {each.threshold: each.given_up for each in judge.candidates}
            short = np.mean([costs[each] for each in advised]) - min(costs[x] for x in likely)
            figures = max(advised) / min(advised) - 1, short / judge.thompson_reward
            rows.append([name, "Served" if served else "Plain", *(f"{x:.1%}" for x in figures)])
    show("Other totals, over 5 seeds", rows, 2)


def main() -> None:
    show_tutorial()
    show_kinds()
