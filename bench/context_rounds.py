"""One contextual select and one update from Python, beside the peers, with the inputs built before.

A threshold of 0 makes every round a settled one, and a threshold of 1 makes none. Each policy first
plays some rounds untimed. The times include the loop, its reward, and the model's periodic solving.
"""

from collections.abc import Callable
from functools import partial
from time import process_time
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import satcore as sc
from bench.common import at_least, medians, show
from bench.context_peers import Gittins, NumpyLinUCB, NumpySharedLinUCB, VowpalWabbit
from bench.context_sets import ContextSet, Floats, msweb
from satcore._core.contextual import vectors

WARM_UP, ROUNDS, DISTINCT_INPUTS = 10_000, 10_000, 5_000
REPEATS = 21  # of short runs, since a shared machine's speed changes within seconds
NUMPY = "LinUCB in NumPy"
PEER_ROUNDS = 5_000  # of msweb's, for the peers that take tens of microseconds


class Shape(NamedTuple):
    """With `shared`, each candidate has features of its own, and there is one model."""

    name: str
    arms: int
    features: int
    shared: bool
    settled_goal: float
    unsettled_goal: float


SHAPES = [
    Shape("A: 10 arms, 10 features", 10, 10, False, 20, 8),
    Shape("B: 100 arms, 32 features", 100, 32, False, 15, 2),
    Shape("C: 100 candidates with 32 features each", 100, 32, True, 12, 2),
]
Round = tuple[Floats, list[float], float]  # the input, each arm's mean, and the reward's luck
Make = Callable[..., sc.ContextualPolicy[int]]


def rounds_of(shape: Shape, seed: int) -> list[Round]:
    rng, spread = np.random.default_rng(seed), shape.features**-0.5
    if shape.shared:  # as few as fit the cache, since a request's own features are fresh in it
        inputs = rng.normal(size=(20, shape.arms, shape.features))
        logits = inputs @ rng.normal(0, spread, shape.features)
    else:
        inputs = rng.normal(size=(DISTINCT_INPUTS, shape.features))
        logits = inputs @ rng.normal(0, spread, (shape.features, shape.arms))
    distinct = list(zip(inputs, (1 / (1 + np.exp(2.5 - logits))).tolist(), strict=True))
    lucks = rng.random(WARM_UP + ROUNDS).tolist()
    return [(*distinct[step % len(distinct)], luck) for step, luck in enumerate(lucks)]


def timed(play: Callable[[list[Round]], None], rounds: list[Round]) -> float:
    play(rounds[:WARM_UP])
    rest, start = rounds[WARM_UP:], process_time()
    play(rest)
    return (process_time() - start) / len(rest)


def play_own(policy: sc.ContextualPolicy[int] | NumpyLinUCB, rounds: list[Round]) -> None:
    for context, means, luck in rounds:
        arm = policy.select(context)
        policy.update(context, arm, 1.0 if luck < means[arm] else 0.0)


def play_shared(policy: sc.ContextualPolicy[int], rounds: list[Round]) -> None:
    context: dict[str, float] = {}
    for pairs, means, luck in rounds:
        arm = policy.select(context, pairs=pairs)
        policy.update(context, arm, 1.0 if luck < means[arm] else 0.0, pair=pairs[arm])


def play_shared_peer(peer: NumpySharedLinUCB, rounds: list[Round]) -> None:
    for pairs, means, luck in rounds:
        arm = peer.select(pairs)
        peer.update(pairs[arm], arm, 1.0 if luck < means[arm] else 0.0)


def satcore_round(make: Make, shape: Shape, seed: int) -> float:
    if shape.shared:
        policy = make(shape.arms, features=0, pair_features=shape.features, seed=seed)
        return timed(partial(play_shared, policy), rounds_of(shape, seed))
    policy = make(shape.arms, features=shape.features, seed=seed)
    return timed(partial(play_own, policy), rounds_of(shape, seed))


def portable_round(make: Make, shape: Shape, seed: int) -> float:
    vectors.use_path("portable")
    seconds = satcore_round(make, shape, seed)
    vectors.use_path(vectors.paths()[0])
    return seconds


def numpy_round(shape: Shape, seed: int) -> float:
    if shape.shared:
        peer = NumpySharedLinUCB(shape.features, 1)
        return timed(partial(play_shared_peer, peer), rounds_of(shape, seed))
    return timed(
        partial(play_own, NumpyLinUCB(shape.arms, shape.features, 1)), rounds_of(shape, seed)
    )


def show_shape(shape: Shape) -> None:
    settled, unsettled = (partial(sc.ContextualSatThompson, threshold=each) for each in (0, 1))
    published = partial(
        sc.LinUCB, alpha=1, family="gaussian", prior_variance=1, detect_changes=False
    )
    work: dict[str, tuple[Callable[[Make, Shape, int], float], Make, float | None]] = {
        "ContextualSatThompson, settled": (satcore_round, settled, shape.settled_goal),
        "ContextualSatThompson, unsettled": (satcore_round, unsettled, shape.unsettled_goal),
        "LinUCB, the peer's own rule": (satcore_round, published, shape.unsettled_goal),
        "LinUCB, logistic": (satcore_round, sc.LinUCB, shape.unsettled_goal),
        "settled, on the portable path": (portable_round, settled, None),
        "unsettled, on the portable path": (portable_round, unsettled, 1),
    }
    ours = {name: partial(measure, make, shape) for name, (measure, make, _) in work.items()}
    seconds = medians({**ours, NUMPY: partial(numpy_round, shape)}, REPEATS)
    rows = [["Policy", "ns", "Against NumPy", "Goal"]]
    for name, each in seconds.items():
        ratio, goal = seconds[NUMPY] / each, work[name][2] if name in work else None
        rows.append([name, f"{each * 1e9:,.0f}", f"{ratio:.1f}x", at_least(ratio, goal)])
    show(f"{shape.name}, on the path {vectors.paths()[0]}", rows)


def visits(data: ContextSet, seed: int) -> list[tuple[dict[str, float], list[float], float]]:
    names = [f"x{i}" for i in range(data.contexts.shape[1])]
    return [
        (dict(zip(names, data.contexts[row].tolist(), strict=True)), data.means[row].tolist(), luck)
        for row, luck in zip(*data.one_pass(seed), strict=True)
    ]


def satcore_visit(data: ContextSet, seed: int) -> float:
    features, rounds = sc.Features.from_sample(data.contexts), visits(data, seed)
    policy = sc.ContextualSatThompson(
        data.means.shape[1], data.threshold, features=features, seed=seed
    )
    start = process_time()
    for context, means, luck in rounds:
        arm = policy.select(context)
        policy.update(context, arm, 1.0 if luck < means[arm] else 0.0)
    return (process_time() - start) / len(rounds)


def gittins_visit(data: ContextSet, seed: int, *, sparse: bool) -> float:
    """Its fastest way is to get only the features that are not 0, of which a visitor has few."""
    peer = Gittins(data.means.shape[1])
    rounds = [
        ({name: value for name, value in context.items() if value or not sparse}, means, luck)
        for context, means, luck in visits(data, seed)[:PEER_ROUNDS]
    ]
    start = process_time()
    for context, means, luck in rounds:
        peer.play(context, means, luck)
    return (process_time() - start) / len(rounds)


def vowpal_wabbit_visit(data: ContextSet, seed: int) -> float:
    """Its contexts are parsed before the clock starts, which is its fastest way."""
    peer, draws = (
        VowpalWabbit("epsilon-greedy", data.means.shape[1], seed),
        np.random.default_rng(seed),
    )
    rounds = [
        (peer.example(context), means, draws.random(), luck)
        for context, means, luck in visits(data, seed)[:PEER_ROUNDS]
    ]
    start = process_time()
    for example, means, draw, luck in rounds:
        peer.play(example, means, draw, luck)
    return (process_time() - start) / len(rounds)


def show_visits(data: ContextSet) -> None:
    work: dict[str, Callable[[ContextSet, int], float]] = {
        "ContextualSatThompson": satcore_visit,
        "gittins, with the same dicts": partial(gittins_visit, sparse=False),
        "gittins, without the zeros": partial(gittins_visit, sparse=True),
        "Vowpal Wabbit, epsilon-greedy": vowpal_wabbit_visit,
    }
    seconds = medians({name: partial(measure, data) for name, measure in work.items()})
    ours, rows = seconds["ContextualSatThompson"], [["Policy", "ns", "satcore's lead", "Goal"]]
    for name, each in seconds.items():
        lead = ["", ""] if each == ours else [f"{each / ours:.1f}x", at_least(each / ours, 10)]
        rows.append([name, f"{each * 1e9:,.0f}", *lead])
    show("A round on msweb with dict contexts, over one pass from an untrained start", rows)


def main() -> None:
    with threadpool_limits(1):  # an idle BLAS thread spins, which would count as CPU time
        for shape in SHAPES:
            show_shape(shape)
        if (data := msweb()) is not None:
            show_visits(data)
