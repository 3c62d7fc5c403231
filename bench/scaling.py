"""How a round from Python grows with the arms, usually and at worst. Warm is 100 rewards an arm."""

import inspect
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
from pymab.policies import BernoulliThompsonSamplingPolicy

import satcore as sc
from bench.common import THRESHOLD, arm_names, at_least, medians, show, spread_means, verdict
from satcore.bandits._policy import rules

Rule = Callable[..., sc.Policy[str]]
WARM, ROUNDS, FEW, MANY = 100, 20_000, 100, 100_000


def warm_sums(arms: int, seed: int) -> list[int]:
    sums: list[int] = np.random.default_rng(seed).binomial(WARM, spread_means(arms)).tolist()
    return sums


def prepared(rule: Rule, arms: int, threshold: float, state: str, seed: int) -> sc.Policy[str]:
    options = {"threshold": threshold} if satisfices(rule) else {}
    if rule is sc.SatThompson:
        options["detect_changes"] = False  # the suite default_policy times the detector
    policy = rule(arm_names(arms), **options, seed=seed)
    if state != "fresh":
        sums = warm_sums(arms, seed) if state == "warm" else [WARM // 2] * arms
        policy.update_totals(policy.arms, [WARM] * arms, sums)
    return policy


def satisfices(rule: Rule) -> bool:
    return "threshold" in inspect.signature(rule).parameters


def a_round(rule: Rule, arms: int, threshold: float, state: str, seed: int) -> float:
    """Without the first calls, which build the trees: `slowest_call` has those."""
    policy = prepared(rule, arms, threshold, state, seed)
    means = dict(zip(policy.arms, spread_means(arms).tolist(), strict=True))
    uniforms = np.random.default_rng(seed).random(ROUNDS).tolist()
    policy.select_many(2)
    start = process_time()
    for uniform in uniforms:
        arm = policy.select()
        policy.update(arm, 1.0 if uniform < means[arm] else 0.0)
    return (process_time() - start) / ROUNDS


def slowest_call(rule: Rule) -> float:
    policy, slowest = prepared(rule, MANY, 0.999, "warm", 0), 0.0
    for _ in range(100):
        start = perf_counter()
        arm = policy.select()
        slowest = max(slowest, perf_counter() - start)
        policy.update(arm, 0.0)
    return slowest


def pymab_round(arms: int, seed: int) -> float:
    policy, rng = BernoulliThompsonSamplingPolicy(n_arms=arms), np.random.default_rng(seed)
    for arm, wins in enumerate(warm_sums(arms, seed)):
        for pull in range(WARM):
            policy.update(action=arm, reward=float(pull < wins))
    means, uniforms, start = spread_means(arms).tolist(), rng.random(500).tolist(), process_time()
    for uniform in uniforms:
        arm = policy.select_action(rng=rng)
        policy.update(action=arm, reward=1.0 if uniform < means[arm] else 0.0)
    return (process_time() - start) / len(uniforms)


def bare_round(policy: sc.Policy[str], seed: int) -> float:
    rewards = (np.random.default_rng(seed).random(500_000) < 0.9).astype(float).tolist()
    start = process_time()
    for reward in rewards:
        policy.update(policy.select(), reward)
    return (process_time() - start) / len(rewards)


def empty_policy() -> sc.Policy[str]:
    with TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("empty.pyx"), folder)
        build = [sys.executable, "-m", "Cython.Build.Cythonize", "--inplace", "empty.pyx"]
        subprocess.run(build, cwd=folder, check=True, capture_output=True)
        sys.path.append(folder)
        policy: sc.Policy[str] = import_module("empty").Empty()
    return policy


def show_satisfied() -> None:
    empty, rows = empty_policy(), [["Policy", "Arms", "ns a round", "Empty, ns", "Ratio", "Goal"]]
    for rule in (sc.SatUCB, sc.SatThompson):
        for arms in (20, 10_000, 1_000_000):
            policy = prepared(rule, arms, THRESHOLD, "warm", 0)
            policy.select()
            ours, floor = medians(
                {"ours": partial(bare_round, policy), "empty": partial(bare_round, empty)}
            ).values()
            figures = [f"{ours * 1e9:.0f}", f"{floor * 1e9:.0f}", f"{ours / floor:.2f}x"]
            rows.append(
                [rule.__name__, f"{arms:,}", *figures, verdict("2.5x", ours <= 2.5 * floor)]
            )
    show("A satisfied round, against two empty compiled calls", rows)


def show_growth() -> None:
    rows = [["Policy", "Threshold", f"ns at {FEW}", f"ns at {MANY:,}", "Ratio", "Goal"]]
    worst = [["Policy", "All tied, ns", "All fresh, ns", "Slowest call, ms"]]
    for name in rules():
        rule: Rule = getattr(sc, name)
        for threshold in (THRESHOLD, 0.999) if satisfices(rule) else (THRESHOLD,):
            few, many = medians(
                {str(arms): partial(a_round, rule, arms, threshold, "warm") for arms in (FEW, MANY)}
            ).values()
            goal = 200 if name == "Thompson" or (name, threshold) == ("SatThompson", 0.999) else 20
            figures = [f"{few * 1e9:,.0f}", f"{many * 1e9:,.0f}", f"{many / few:.1f}x"]
            level = f"{threshold:g}" * satisfices(rule)
            rows.append([name, level, *figures, verdict(f"{goal}x", many <= goal * few)])
        rounds = (a_round(rule, MANY, 0.999, state, 0) for state in ("tied", "fresh"))
        worst.append(
            [name, *(f"{each * 1e9:,.0f}" for each in rounds), f"{slowest_call(rule) * 1e3:.1f}"]
        )
    show("A round with warm arms", rows)
    show(f"Worst cases at {MANY:,} arms, with a threshold of 0.999", worst)


def main() -> None:
    show_satisfied()
    show_growth()
    ours, theirs = medians(
        {
            "ours": partial(a_round, sc.Thompson, 10_000, THRESHOLD, "warm"),
            "pymab": partial(pymab_round, 10_000),
        }
    ).values()
    cells = [
        f"{ours * 1e9:,.0f}",
        f"{theirs * 1e9:,.0f}",
        f"{theirs / ours:.0f}x",
        at_least(theirs / ours, 30),
    ]
    show(
        "A Thompson round at 10,000 warm arms",
        [["satcore, ns", "pymab, ns", "Ratio", "Goal"], cells],
        0,
    )
