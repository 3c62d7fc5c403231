"""The five kinds of deployment that the suites on fleets measure."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import satcore as sc
from bench.common import arm_names
from bench.live import SECRET, fill
from satcore.serving import Decision, Experiments, Recommender

Worker: TypeAlias = Recommender[Any] | Experiments

WINDOW, CLICK_RATE = 10, 0.04
_TESTS, _ARMS_OF_A_TEST = arm_names(1000), arm_names(4)


class Kind(NamedTuple):
    """How to make a worker from its options, to give the first its start, and to make a request."""

    make: Callable[..., Worker]
    start: Callable[[Any], None]
    decide: Callable[[Any, np.random.Generator], Decision[Any]]

    def worker(self, url: str, **options: object) -> Worker:
        return self.make(store=url, **{"window": WINDOW, "secret": SECRET, **options})

    def serve(self, worker: Worker, decisions: int, rng: np.random.Generator) -> int:
        """Make decisions, click on some, and give the number of clicks."""
        clicks = (rng.random(decisions) < CLICK_RATE).tolist()
        for is_clicked in clicks:
            ticket = self.decide(worker, rng).ticket
            if is_clicked:
                worker.reward(ticket)
        return sum(clicks)


def _plain(**options: Any) -> Worker:  # noqa: ANN401 (they are the Recommender's)
    """Detecting changes is the default, but was not that of 0.2.0."""
    return Recommender(sc.SatThompson(arm_names(200), 0.5, detect_changes=True), **options)


def _open_tests(tests: Experiments) -> None:
    for id in _TESTS:
        tests.open(id, _ARMS_OF_A_TEST)


def _carousel(**options: Any) -> Worker:  # noqa: ANN401 (they are the Recommender's)
    items = dict(enumerate(np.random.default_rng(1).normal(size=(5000, 16))))
    return Recommender(sc.ContextualSatThompson(5000, 0.5, features=16, items=items), **options)


# No threshold can be reached, so the traffic stays spread over the arms: that is the slow regime.
KINDS = {
    "Plain, 200 arms": Kind(
        _plain,
        lambda worker: None,
        lambda worker, rng: worker.decide(),
    ),
    "SatGittins, 1,000 segments": Kind(
        lambda **options: Recommender(sc.SatGittins(arm_names(200), 0.5), **options),
        lambda worker: fill(worker, 1000, 200),
        lambda worker, rng: worker.decide(str(int(1000 * rng.random()))),
    ),
    "1,000 tests": Kind(
        lambda **options: Experiments(sc.WithinBest(0.1), **options),
        _open_tests,
        lambda worker, rng: worker.decide(
            _TESTS[int(1000 * rng.random())], user=int(2**50 * rng.random())
        ),
    ),
    "100 arms, 30 features": Kind(
        lambda **options: Recommender(sc.ContextualSatThompson(100, 0.5, features=30), **options),
        lambda worker: None,
        lambda worker, rng: worker.decide(context=rng.normal(size=30)),
    ),
    "5,000 items, 16 x 16 features": Kind(
        _carousel,
        lambda worker: None,
        # A request among all 5,000 items would make the traffic itself take minutes.
        lambda worker, rng: worker.decide(
            context=rng.normal(size=16), among=rng.integers(5000, size=5).tolist()
        ),
    ),
}
