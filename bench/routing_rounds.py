"""One select and one update of a router from Python, from a cold start and over a whole run.

The times include every plan, and those are most frequent at the start.
"""

from collections.abc import Callable
from functools import partial
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

import satcore as sc
from bench.common import at_least, medians, show, spread_means, verdict
from bench.context_sets import Floats
from bench.routing_cases import COMPONENTS, REQUESTS
from bench.routing_players import DEAREST, pareto_router

THRESHOLD, OUT_OF_REACH = 0.7, 0.99
PEERS_ROUNDS = 4_000


def costs_of(arms: int) -> dict[int, float]:
    return dict(enumerate((DEAREST * spread_means(arms) ** 2).tolist()))


def plain_round(make: Callable[..., sc.Policy[int]], arms: int, seed: int) -> float:
    means, policy = spread_means(arms).tolist(), make(seed=seed)
    uniforms = np.random.default_rng(seed).random(REQUESTS).tolist()
    start = process_time()
    for uniform in uniforms:
        arm = policy.select()
        policy.update(arm, 1.0 if uniform < means[arm] else 0.0)
    return (process_time() - start) / REQUESTS


def requests_of(arms: int, seed: int) -> tuple[Floats, list[list[float]]]:
    """Give contexts, and each arm's reward in them. The first number makes a request easier."""
    rng = np.random.default_rng(seed)
    contexts = rng.normal(size=(REQUESTS, COMPONENTS))
    means = spread_means(arms) + 0.1 * contexts[:, :1]
    return contexts, (1.0 * (rng.random(means.shape) < means)).tolist()


def context_round(arms: int, seed: int) -> float:
    contexts, rewards = requests_of(arms, seed)
    router = sc.ContextualCheapest(costs_of(arms), THRESHOLD, features=COMPONENTS, seed=seed)
    rounds = list(zip(contexts, rewards, strict=True))
    start = process_time()
    for context, reward in rounds:
        arm = router.select(context)
        router.update(context, arm, reward[arm])
    return (process_time() - start) / len(rounds)


def pareto_round(arms: int, seed: int) -> float:
    contexts, rewards = requests_of(arms, seed)
    router = pareto_router(list(costs_of(arms).values()), COMPONENTS, DEAREST * THRESHOLD**2)
    inputs = np.column_stack([contexts, np.ones(REQUESTS)])
    rounds = list(zip(inputs, rewards, strict=True))[:PEERS_ROUNDS]
    start = process_time()
    for context, reward in rounds:
        name, log = router.route(context)
        router.process_feedback(log.request_id, reward[int(name)])
    return (process_time() - start) / len(rounds)


def main() -> None:
    rows = [["Round", "Arms", "satcore, µs", "Peer, µs", "Ratio", "Goal"]]
    for arms in (4, 100):
        makers: dict[str, Callable[..., sc.Policy[int]]] = {
            "Thompson": partial(sc.Thompson, range(arms)),
            "Cheapest": partial(sc.Cheapest, costs_of(arms), THRESHOLD),
            "Cheapest, out of reach": partial(sc.Cheapest, costs_of(arms), OUT_OF_REACH),
        }
        times = medians({name: partial(plain_round, make, arms) for name, make in makers.items()})
        peer = times.pop("Thompson")
        for name, own in times.items():
            cells = f"{1e6 * own:.2f}", f"{1e6 * peer:.2f}", f"{own / peer:.1f}x of Thompson's"
            rows.append([name, str(arms), *cells, verdict("3x", own <= 3 * peer)])
        with threadpool_limits(1):
            own, peer = medians(
                {"own": partial(context_round, arms), "peer": partial(pareto_round, arms)}
            ).values()
        cells = f"{1e6 * own:.2f}", f"{1e6 * peer:.0f}", f"{peer / own:.0f}x ParetoBandit's speed"
        rows.append(["ContextualCheapest", str(arms), *cells, at_least(peer / own, 30)])
    show(f"A round from Python, over {REQUESTS:,} requests", rows)
