"""What the contextual policies earn with their default options, beside the peers.

Each plays one pass over the same rows in the same order. A reward is counted as its mean. satcore
gets the features as they come. LinUCB in NumPy and Vowpal Wabbit get them both so and standardised.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

import satcore as sc
from bench.common import show, verdict
from bench.context_peers import VW_SETTINGS, NumpyLinUCB, VowpalWabbit
from bench.context_sets import ContextSet, Floats, clicks, many_arms, msweb, shuttle, tasks
from bench.newsroom import on_all_cores

SEEDS = range(100, 106)  # nothing was tuned on these
OURS = "ContextualSatThompson"


def mean_reward(
    policy: sc.ContextualPolicy[int] | NumpyLinUCB, contexts: Floats, data: ContextSet, seed: int
) -> float:
    earned, means = 0.0, data.means.tolist()
    for row, luck in zip(*data.one_pass(seed), strict=True):
        arm = policy.select(contexts[row])
        policy.update(contexts[row], arm, float(luck < means[row][arm]))
        earned += means[row][arm]
    return earned / len(means)


def vowpal_wabbit(setting: str, contexts: Floats, data: ContextSet, seed: int) -> float:
    peer, means = VowpalWabbit(setting, data.means.shape[1], seed), data.means.tolist()
    names, rng, earned = (
        [f"x{i}" for i in range(contexts.shape[1])],
        np.random.default_rng(seed),
        0.0,
    )
    for row, luck in zip(*data.one_pass(seed), strict=True):
        example = peer.example(dict(zip(names, contexts[row].tolist(), strict=True)))
        earned += means[row][peer.play(example, means[row], rng.random(), luck)]
    return earned / len(means)


def race(make: Callable[[int], ContextSet], seed: int) -> dict[str, float]:
    data = make(seed)
    arms, forms = data.means.shape[1], {"raw": data.contexts, "scaled": data.standardised()}
    features = sc.Features.from_sample(data.contexts)
    own: dict[str, sc.ContextualPolicy[int]] = {
        OURS: sc.ContextualSatThompson(arms, data.threshold, features=features, seed=seed),
        "ContextualThompson": sc.ContextualThompson(arms, features=features, seed=seed),
        "greedy": sc.LinUCB(arms, features=features, alpha=0, prior_variance=1, seed=seed),
    }
    earned = {name: mean_reward(each, data.contexts, data, seed) for name, each in own.items()}
    for alpha, (name, form) in product((1, 0.25, 0.1), forms.items()):
        with_constant = np.column_stack([np.ones(len(form)), form])
        peer = NumpyLinUCB(arms, with_constant.shape[1], alpha)
        earned[f"LinUCB, alpha {alpha}, {name}"] = mean_reward(peer, with_constant, data, seed)
    for setting, (name, form) in product(VW_SETTINGS, forms.items()):
        earned[f"Vowpal Wabbit, {setting}, {name}"] = vowpal_wabbit(setting, form, data, seed)
    return earned


def the_same(data: ContextSet, _seed: int) -> ContextSet:
    return data


def show_rewards() -> None:
    makers: dict[str, Callable[[int], ContextSet]] = {
        data.name: partial(the_same, data)
        for data in (msweb(), shuttle(), tasks())
        if data is not None
    }
    makers |= {"Clicks": clicks, "50 arms": many_arms}
    runs = [on_all_cores(partial(race, make), SEEDS) for make in makers.values()]
    names = list(runs[0][0])
    earned = np.array([[[run[name] for run in each] for each in runs] for name in names])
    rows = [["Policy", *makers, "Against ours, on average"]]
    for name, each in zip(names, earned, strict=True):
        ratio = (each.mean(axis=1) / earned[0].mean(axis=1)).mean()
        rows.append([name, *(f"{mean:.4f}" for mean in each.mean(axis=1)), f"{ratio:.3f}x"])
    rivals = earned[2:]
    best = rivals[rivals.mean(axis=2).argmax(axis=0), np.arange(len(makers))]
    leads = (earned[0] - best) / best.mean(axis=1, keepdims=True)
    errors = leads.std(axis=1, ddof=1) / np.sqrt(len(SEEDS))
    cells = [
        verdict(f"{lead:+.1%} ± {error:.1%}, level", lead >= -2 * error)
        for lead, error in zip(leads.mean(axis=1), errors, strict=True)
    ]
    rows.append(
        [
            "ours against the best peer",
            *cells,
            verdict(f"{leads.mean():+.1%}, ahead", leads.mean() > 0),
        ]
    )
    show(f"Mean reward over one pass, from {len(SEEDS)} seeds", rows)


def show_noise() -> None:
    rows = [["Threshold", "SatThompson", OURS, "Goal"]]
    for name, share_of_best in (("within reach", 0.9), ("out of reach", 2)):
        earned = np.zeros(2)
        for seed in range(100, 120):
            data = clicks(seed, spread=0)
            arms, best = data.means.shape[1], data.means.max()
            level = share_of_best * best
            policies: dict[str, sc.Policy[int] | sc.ContextualPolicy[int]] = {
                "plain": sc.SatThompson(arms, level, detect_changes=False),
                OURS: sc.ContextualSatThompson(arms, level, features=data.contexts.shape[1]),
            }
            env = sc.ContextualBandit(data.contexts, data.means)
            results = sc.Evaluator(env, len(data.means), 4, seed=seed).run(policies)
            earned += [
                best - each.regret[:, -1].mean() / len(data.means) for each in results.values()
            ]
        ratio = earned[1] / earned[0]
        means = (f"{each / 20:.4f}" for each in earned)
        rows.append([name, *means, verdict(f"{ratio:.1%} of 97%", ratio >= 0.97)])
    show("Mean reward over 100,000 steps when 10 features are pure noise, on 20 instances", rows)


def main() -> None:
    show_rewards()
    show_noise()
