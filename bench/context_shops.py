"""Contextual policies in simulated shops: revenue, change, new categories and embeddings."""

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

import satcore as sc
from bench.common import show, verdict
from bench.context_sets import ContextSet, Floats, clicks, embeddings, msweb, shuttle, tasks
from bench.live import Clock
from bench.newsroom import on_all_cores
from satcore.serving import Recommender

SEEDS = range(100, 108)  # nothing was tuned on these
SEEN = np.array([1, 0.7, 0.5, 0.35, 0.25])
BUYS = 0.2  # the share of the clicks that end in a sale


def logistic(scores: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-scores)))


def revenue_shop() -> tuple[dict[int, dict[str, object]], Floats, Floats]:
    """Give 2,000 items, their prices, and each one's chance of a click from six kinds of user."""
    rng = np.random.default_rng(1)
    kinds, prices = rng.integers(12, size=2000), np.exp(rng.normal(3.3, 0.7, 2000)).round(2)
    tastes = rng.normal(0, 0.7, (6, 12))
    scores = -4 + tastes[:, kinds] - 0.4 * np.log(prices / 27) + rng.normal(0, 0.3, 2000)
    items: dict[int, dict[str, object]] = {
        i: {"cat": f"c{kinds[i]}", "price": float(prices[i])} for i in range(2000)
    }
    return items, prices, logistic(scores)


def revenue_a_page(mode: str, threshold: float, currency: float, seed: int) -> tuple[float, int]:
    """Serve 20,000 pages of five slots. Give the revenue a page, and a hash of all the choices.

    The threshold is the revenue of a view in the first slot.
    """
    (items, prices, chances), rng, clock = revenue_shop(), np.random.default_rng(seed), Clock()
    modes: dict[str, dict[str, Any]] = {
        "values": {"values": dict(enumerate(BUYS * prices * currency))},
        "revenue": {"family": "revenue"},
        "gaussian": {"family": "gaussian"},
    }
    users = sc.Features.from_sample({"c": list("012345")})
    policy = sc.ContextualSatThompson(
        2000, threshold * currency, features=users, items=items, **modes[mode]
    )
    served = Recommender(policy, window=60, clock=clock, seed=seed, position_weights=[*SEEN])
    earned, choices = 0.0, []
    for page in range(20_000):
        user, lucks = rng.integers(6), rng.random(5)
        for each in served.slate(5, context={"c": str(user)}):
            chance = chances[user, each.arm] * SEEN[each.position]
            earned += chance * BUYS * prices[each.arm]
            choices.append(each.arm)
            if mode == "values" and lucks[each.position] < chance:
                served.reward(each.ticket)
            elif mode != "values" and lucks[each.position] < chance * BUYS:
                served.reward(each.ticket, prices[each.arm] * currency)
        if page % 1000 == 999:
            clock.time += 61
            served.sync()
    return earned / 20_000, hash(tuple(choices))


def show_revenue() -> None:
    _, prices, chances = revenue_shop()
    worth = chances * BUYS * prices
    oracle = np.mean(-np.sort(-worth)[:, :5] @ SEEN)
    dearest = np.mean(worth[:, np.argsort(-prices)[:5]] @ SEEN)
    rows = [["Policy", "Threshold", "Revenue a page", "Worst run", "Runs alike in cents"]]
    for mode in ("values", "revenue", "gaussian"):
        for threshold in (0.4, 1.0, 2.0):
            own, cents = (
                on_all_cores(partial(revenue_a_page, mode, threshold, currency), SEEDS)
                for currency in (1, 100)
            )
            earned = np.array([each for each, _ in own])
            mean = f"{earned.mean():.2f}"
            mean = mean if mode == "gaussian" else verdict(f"{mean} of 2.3", earned.mean() >= 2.3)
            alike = sum(a[1] == b[1] for a, b in zip(own, cents, strict=True))
            rows.append(
                [mode, f"{threshold:g}", mean, f"{earned.min():.2f}", f"{alike} of {len(own)}"]
            )
    rows += [["the oracle", "", f"{oracle:.2f}", "", ""]]
    rows += [["the five dearest", "", f"{dearest:.2f}", "", ""]]
    show("Revenue over 20,000 pages of five slots, from 2,000 items", rows)


def wasted_views(shape: str, is_served: bool, seed: int) -> int:
    """Count the views that an arm still gets after its rate has fallen from 6% to 0."""
    rng, clock = np.random.default_rng(seed), Clock()
    size, features = (2, 1) if shape == "2 arms" else (50, 8)
    before = np.append(0.06, rng.uniform(0.01, 0.025, size - 1) if size > 2 else 0.01)
    after = np.append(0, before[1:] if size > 2 else 0.04)
    items = dict(enumerate(rng.normal(size=(size, 6)))) if "items" in shape else None
    policy = sc.ContextualSatThompson(size, 0.03, features=features, items=items, seed=seed)
    served = Recommender(policy, window=60, clock=clock, seed=seed) if is_served else None
    wasted, contexts = 0, rng.normal(size=(200_000, features))
    for step, (context, luck) in enumerate(zip(contexts, rng.random(200_000), strict=True)):
        rates = before if step < 100_000 else after
        if served is None:
            arm = policy.select(context)
            policy.update(context, arm, luck < rates[arm])
        else:
            arm = (decision := served.decide(context=context)).arm
            if luck < rates[arm]:
                served.reward(decision.ticket)
            if step % 500 == 499:
                clock.time += 60
                served.sync()
        wasted += step >= 100_000 and arm == 0
    return wasted


def steady_reward(data: ContextSet, detects: bool) -> float:
    features = sc.Features.from_sample(data.contexts)
    policy = sc.ContextualSatThompson(
        data.means.shape[1], data.threshold, features=features, detect_changes=detects
    )
    race = sc.Evaluator(
        sc.ContextualBandit(data.contexts, data.means), len(data.means), 60, seed=100
    )
    regret = race.run({"policy": policy})["policy"].regret[:, -1].mean()
    return float(data.means.max(axis=1).mean() - regret / len(data.means))


def moving_reward(move: str, has_items: bool, detects: bool, seed: int) -> float:
    """Give the mean reward over 200,000 steps, in which the rates move in that way."""
    rng = np.random.default_rng(seed)
    size = 200 if has_items else 20
    items, contexts = rng.normal(size=(size, 6)), rng.normal(size=(200_000, 8))
    offsets, tastes = -3.6 + 0.3 * rng.normal(size=size), rng.normal(0, 0.08, (2, 8, 6)) @ items.T
    scores = offsets + contexts @ tastes[0]
    if move == "tastes change":
        scores[100_000:] = offsets + contexts[100_000:] @ tastes[1]
    elif move == "evenings":
        scores += 0.4 * np.sin(np.arange(200_000) * 2 * np.pi / 20_000)[:, None]
    described = dict(enumerate(items)) if has_items else None
    policy = sc.ContextualSatThompson(
        size, 0.05, features=8, items=described, detect_changes=detects, seed=seed
    )
    earned = 0.0
    for context, means, luck in zip(contexts, logistic(scores), rng.random(200_000), strict=True):
        arm = policy.select(context)
        policy.update(context, arm, luck < means[arm])
        earned += means[arm]
    return earned / 200_000


def show_changes() -> None:
    rows = [["Shop", "Bare", "Served, with windows of 500 views"]]
    for shape in ("2 arms", "50 arms", "50 items"):
        medians = (
            np.median(on_all_cores(partial(wasted_views, shape, is_served), SEEDS))
            for is_served in (False, True)
        )
        rows.append([shape, *(verdict(f"{each:,.0f} of 2,000", each <= 2000) for each in medians)])
    show("The median views wasted on an arm that falls from 6% to 0, of 100,000", rows)

    rows = [["Rates", "Detecting", "Not detecting", "Gain"]]
    for data in filter(None, (msweb(), shuttle(), tasks(), clicks(100))):
        on, off = (steady_reward(data, detects) for detects in (True, False))
        gain = verdict(f"{on / off - 1:+.2%}, at least -1%", on >= 0.99 * off)
        rows.append([f"steady: {data.name}", f"{on:.4f}", f"{off:.4f}", gain])
    for move in ("steady", "evenings", "tastes change"):
        for has_items in (False, True):
            on, off = (
                fmean(on_all_cores(partial(moving_reward, move, has_items, detects), SEEDS))
                for detects in (True, False)
            )
            name = f"{move}: {'200 items' if has_items else '20 arms'}"
            rows.append([name, f"{on:.4f}", f"{off:.4f}", f"{on / off - 1:+.2%}"])
    show("What change detection gains or loses of the mean reward", rows)


def rate_with_categories(side: str, is_known: bool, traffic_before: int, seed: int) -> float:
    """Give the click rate of 30,000 views after two categories have arrived.

    Skis suit one country and swimwear the other. Either those items are new, or those countries.
    """
    rng, clock, earned = np.random.default_rng(seed), Clock(), 0.0
    old = {f"o{i}": {"kind": ["toy", "tool"][i % 2]} for i in range(20)}
    new = {f"n{i}": {"kind": ["ski", "swim"][i % 2]} for i in range(200)}
    first, late = ["de", "fr"] if side == "users" else ["no", "es"], ["no", "es"]
    users = sc.Features.from_sample({"c": first + late * is_known})
    catalogue, at_launch = old | new, old if side == "items" else old | new
    kinds = sc.Features.from_sample([*(catalogue if is_known else at_launch).values()])
    policy = sc.ContextualSatThompson(
        list(at_launch), 0.08, features=users, items=at_launch, item_features=kinds
    )
    served = Recommender(policy, window=60, clock=clock, seed=seed)
    for step in range(-traffic_before, 30_000):
        if step == 0:
            served.add_arms(new)
            served.sync()
        country = (first if step < 0 else late)[rng.integers(2)]
        decision = served.decide(context={"c": country})
        kind = catalogue[decision.arm]["kind"]
        chance = 0.005 if kind in ("ski", "swim") else 0.03
        chance = 0.1 if (country, kind) in (("no", "ski"), ("es", "swim")) else chance
        earned += chance * (step >= 0)
        if rng.random() < chance:
            served.reward(decision.ticket)
        if step % 1000 == 999:
            clock.time += 61
            served.sync()
    return earned / 30_000


def show_categories() -> None:
    rows = [["New categories of", "Views before", "Arriving later", "Known at launch", "Goal"]]
    for side in ("items", "users"):
        for before in (0, 100_000):
            late, known = (
                np.mean(on_all_cores(partial(rate_with_categories, side, each, before), SEEDS))
                for each in (False, True)
            )
            met = verdict(f"{late / known:.1%} of 95%", late >= 0.95 * known)
            rows.append([side, f"{before:,}", f"{late:.4f}", f"{known:.4f}", met])
    show("The click rate of the 30,000 views after two categories arrive", rows)


def embedded_shop(
    vectors: Floats, size: int, rate: float, seed: int
) -> tuple[Floats, Floats, Floats]:
    """Give 5,000 users and some items that are spread like the vectors, and their click rates.

    The scores have rank 8 in the leading 30 directions, and a deviation of 0.7.
    """
    rng, centre = np.random.default_rng(seed), vectors.mean(axis=0)
    _, spreads, directions = np.linalg.svd(vectors - centre, full_matrices=False)
    users, items = (rng.normal(size=(rows, len(spreads))) for rows in (5000, size))
    scores = users[:, :30] @ rng.normal(size=(30, 8)) @ rng.normal(size=(8, 30)) @ items[:, :30].T
    shape = spreads[:, None] * directions / np.sqrt(len(vectors))
    means = logistic(np.log(rate / (1 - rate)) + 0.7 * scores / scores.std())
    return centre + users @ shape, centre + items @ shape, means


def way_to_the_oracle(size: int, rate: float, seed: int) -> tuple[float, float]:
    """Give the share of the way from the best fixed item: over all 200,000 decisions, and after."""
    vectors = embeddings()
    assert vectors is not None
    (users, items, means), rng = (
        embedded_shop(vectors, size, rate, seed),
        np.random.default_rng(seed),
    )
    fixed, oracle = means.mean(axis=0).max(), means.max(axis=1).mean()
    policy = sc.ContextualSatThompson(
        size,
        0.9 * oracle,
        features=sc.Features.from_sample({"user": users[:2000]}),
        items={arm: {"item": each} for arm, each in enumerate(items)},
        seed=seed,
    )
    earned = np.zeros(210_000)
    for step, row in enumerate(rng.integers(len(users), size=len(earned)).tolist()):
        arm = policy.select(context := {"user": users[row]})
        earned[step] = means[row, arm]
        policy.update(context, arm, rng.random() < earned[step])
    ways = (earned - fixed) / (oracle - fixed)
    return float(ways[:200_000].mean()), float(ways[200_000:].mean())


def show_embeddings() -> None:
    rows = [["Items", "Typical rate", "Over the 200,000", "In the next 10,000"]]
    for size, rate in ((1000, 0.03), (1000, 0.005), (5000, 0.03)) * (embeddings() is not None):
        run: Callable[[int], tuple[float, float]] = partial(way_to_the_oracle, size, rate)
        during, after = np.mean(on_all_cores(run, SEEDS[:4]), axis=0)
        met = verdict(f"{after:.0%} of 70%", after >= 0.7)
        rows.append([f"{size:,}", f"{rate:.1%}", f"{during:.0%}", met])
    show("The way from the best fixed item to the oracle, with 384 numbers on both sides", rows)


def main() -> None:
    show_revenue()
    show_changes()
    show_categories()
    show_embeddings()
