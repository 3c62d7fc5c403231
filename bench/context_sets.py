"""The contextual environments that several suites share."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.common import data_file

Floats: TypeAlias = NDArray[np.float64]


class ContextSet(NamedTuple):
    """A row for each visitor: the features as they come, and each arm's mean reward."""

    name: str
    contexts: Floats
    means: Floats
    threshold: float

    def standardised(self) -> Floats:
        return np.asarray((self.contexts - self.contexts.mean(axis=0)) / self.contexts.std(axis=0))

    def one_pass(self, seed: int) -> tuple[list[int], list[float]]:
        """Give the rows in random order, and for each a uniform number that decides its reward."""
        rng, rows = np.random.default_rng(seed), len(self.means)
        return rng.permutation(rows).tolist(), rng.random(rows).tolist()


def msweb() -> ContextSet | None:
    """Visits to 30 areas of a site, given those to 30 others (Breese and others 1998)."""
    if (path := data_file("contextual/msweb.csv.gz")) is None:
        return None
    table = pd.read_csv(path)
    contexts, means = (table.filter(like=stem).to_numpy(float) for stem in ("x_", "r_"))
    return ContextSet("msweb", np.ascontiguousarray(contexts), np.ascontiguousarray(means), 0.2)


def shuttle() -> ContextSet | None:
    """Statlog's shuttle data, in which one of seven arms pays."""
    if (path := data_file("contextual/shuttle.csv.gz")) is None:
        return None
    table = pd.read_csv(path)
    contexts, means = table.filter(like="x_").to_numpy(float), pd.get_dummies(table["label"])
    return ContextSet("shuttle", np.ascontiguousarray(contexts), means.to_numpy(float), 0.8)


def clicks(seed: int, *, spread: float = 0.2) -> ContextSet:
    """Simulate 20 arms whose logits are -3.6 + 0.3 z + x w, with w of that standard deviation."""
    rng = np.random.default_rng(seed)
    contexts, offsets = rng.normal(size=(100_000, 10)), -3.6 + 0.3 * rng.normal(size=20)
    logits = offsets + contexts @ rng.normal(0, spread, (10, 20))
    return ContextSet("Clicks", contexts, 1 / (1 + np.exp(-logits)), 0.05)


def embeddings() -> Floats | None:
    """The 384 numbers of each of `pareto4`'s 3,559 prompts."""
    path = data_file("routing/pareto4_embeddings.npy")
    return None if path is None else np.load(path).astype(np.float64)


def tasks() -> ContextSet | None:
    """Tell which of 31 tasks a prompt is from, by its embedding's 32 leading components."""
    if (vectors := embeddings()) is None or (path := data_file("routing/pareto4.csv.gz")) is None:
        return None
    centred = vectors - vectors.mean(axis=0)
    contexts = centred @ np.linalg.svd(centred, full_matrices=False)[2][:32].T
    means = pd.get_dummies(pd.read_csv(path)["task"]).to_numpy(float)
    return ContextSet("tasks", np.ascontiguousarray(contexts), np.ascontiguousarray(means), 0.8)


def many_arms(seed: int) -> ContextSet:
    """Simulate 50 arms with 100 rows for each, whose logits are -2 + 0.5 z + x w."""
    rng = np.random.default_rng(seed)
    contexts, offsets = rng.normal(size=(5000, 10)), -2 + 0.5 * rng.normal(size=50)
    logits = offsets + contexts @ rng.normal(0, 0.3, (10, 50))
    return ContextSet("50 arms", contexts, 1 / (1 + np.exp(-logits)), 0.4)
