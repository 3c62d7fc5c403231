"""Plays a case of `routing_cases` with satcore's routers, and with their peers.

Each player returns the arm of every request, and satcore's also its promise at the end.
"""

import logging
import tempfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pareto_bandit import BanditRouter, FeatureService
from pareto_bandit.budget_pacer import BudgetPacer

import satcore as sc
from bench.routing_cases import Case
from satcore.serving import Recommender

WINDOW, WORKERS, SYNC_EVERY = 500, 3, 50  # in requests
TOKENS = 600  # that ParetoBandit is told of, to turn a request's cost into its kind of price
DEAREST = 0.015  # dollars: simulated costs are scaled to that, as ParetoBandit expects real prices


class Played(NamedTuple):
    arms: Sequence[int]
    promise: str | None = None


def router_for(case: Case, seed: int) -> sc.Cheapest[int] | sc.ContextualCheapest[int]:
    costs, threshold = dict(enumerate(case.prices[0])), case.levels[0]
    limits = {str(metric): sc.AtLeast(level) for metric, level in enumerate(case.levels) if metric}
    if case.contexts is None:
        return sc.Cheapest(costs, threshold, limits=limits, seed=seed)
    return sc.ContextualCheapest(costs, threshold, features=case.contexts.shape[1], seed=seed)


def bare(case: Case, seed: int) -> Played:
    router: Any = router_for(case, seed)
    arms = []
    for request, is_graded in enumerate(case.is_graded):
        if request and request in case.prices:
            router.set_costs(dict(enumerate(case.prices[request])))
        context = () if case.contexts is None else (case.contexts[request],)
        arms.append(arm := router.select(*context))
        router.update(*context, arm, case.values.item(request, arm, 0) if is_graded else None)
        if case.bills:
            router.record(*context, arm, {"cost": case.costs.item(request, arm)})
        for metric in range(1, len(case.levels)):
            router.record(arm, {str(metric): case.values.item(request, arm, metric)})
    return Played(arms, router.status().promise)


def served(case: Case, seed: int) -> Played:
    """Three workers on SQLite take turns. Their clock counts the requests."""
    arms: list[int] = []
    after = 0
    with tempfile.TemporaryDirectory() as folder:
        workers = [
            Recommender(
                router_for(case, seed * WORKERS + worker),
                window=WINDOW,
                missing="ignore",
                store=f"sqlite:///{folder}/routing.db",
                clock=lambda: len(arms) + after,
            )
            for worker in range(WORKERS)
        ]
        for request in range(len(case.is_graded)):
            worker = workers[request % WORKERS]
            if request % SYNC_EVERY == 0:  # which is each worker in turn
                worker.sync()
            decision = worker.decide()
            worker.reward(decision.ticket, case.values.item(request, decision.arm, 0))
            if case.bills:
                worker.record(decision.ticket, {"cost": case.costs.item(request, decision.arm)})
            arms.append(decision.arm)
        for worker in workers * 4:
            after += WINDOW // 2
            worker.sync()
        status = workers[-1].status()
        for worker in workers:
            worker.close()
    return Played(arms, status.promise)


def cs_ts(case: Case, seed: int, delay: int = 0) -> Played:
    """Play the cheapest arm whose Thompson draws reach every level, or else the nearest.

    That is the rule of Sinha, Sankararaman, Kazerouni and Avadhanula (2021), given the levels.
    """
    rng, arms = np.random.default_rng(seed), []
    wins, losses = np.ones((2, *case.values.shape[1:]))
    for request in range(len(case.is_graded)):
        if request in case.prices:
            prices = np.array(case.prices[request])
        margins = (rng.beta(wins, losses) - case.levels).min(axis=1)
        is_good = margins >= 0
        arm = np.where(is_good, prices, np.inf).argmin() if is_good.any() else margins.argmax()
        arms.append(int(arm))
        if (known := request - delay) >= 0 and case.is_graded[known]:
            wins[arms[known]] += case.values[known, arms[known]]
            losses[arms[known]] += 1 - case.values[known, arms[known]]
    return Played(arms)


def pareto_router(costs: Sequence[float], features: int, budget: float, **options: float) -> Any:  # noqa: ANN401
    """Make ParetoBandit's router from a cold start. Its last feature must be a constant of 1."""
    logging.getLogger("pareto_bandit").setLevel(logging.ERROR)
    return BanditRouter.create(
        {str(arm): pareto_prices(cost) for arm, cost in enumerate(costs)},
        priors="none",
        feature_service=FeatureService.for_precomputed(dimension=features + 1),
        budget_pacer=BudgetPacer(budget),
        cost_penalty=0,
        **options,
    )


def pareto_prices(cost: float) -> dict[str, float]:
    return dict.fromkeys(["input_cost_per_m", "output_cost_per_m"], max(cost / TOKENS * 1e6, 1e-6))


def pareto_bandit(
    case: Case, seed: int, delay: int = 0, budget: float | None = None, **options: float
) -> Played:
    """It takes no threshold, so its budget is the oracle's cost, which no user would know."""
    size, unit = len(case.is_graded), 1 if case.bills else DEAREST / max(case.prices[0])
    contexts = np.zeros((size, 1)) if case.contexts is None else case.contexts
    stated, most = [unit * cost for cost in case.prices[0]], unit * (budget or case.oracle)
    router = pareto_router(stated, contexts.shape[1], most, bandit_seed=seed, **options)
    arms, logs = [], []
    for request, context in enumerate(np.column_stack([contexts, np.ones(size)])):
        for arm, cost in enumerate(case.prices.get(request, []) if request else []):
            router.update_model_pricing(str(arm), **pareto_prices(unit * cost))
        name, log = router.route(context)
        log.cost_usd = unit * case.costs.item(request, int(name))
        arms.append(int(name))
        logs.append(log)
        if (known := request - delay) >= 0 and case.is_graded[known]:
            router.process_feedback(logs[known].request_id, case.values.item(known, arms[known], 0))
        elif known >= 0:
            router.budget_pacer.observe(logs[known].cost_usd)
    return Played(arms)
