"""The maximum mean cycle of a directed graph."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.graphs.howard import Howard
from satcore._core.graphs.karp import Karp

__all__ = ["Cycle", "max_mean_cycle"]

_METHODS = {"howard": Howard, "karp": Karp}
_MOST_ARCS = 2**30  # so that the nodes, two to an arc, can be counted in 32 bits


@dataclass(frozen=True, eq=False)
class Cycle:
    """A cycle that visits no node twice.

    Attributes:
        mean: The mean weight of its arcs.
        nodes: Its nodes in order, from the smallest.
        edges: Its arcs, as positions in the input arrays. `edges[i]` leaves `nodes[i]`.
    """

    mean: float
    nodes: NDArray[np.int64]
    edges: NDArray[np.int64]


def max_mean_cycle(
    sources: ArrayLike,
    targets: ArrayLike,
    weights: ArrayLike,
    method: Literal["howard", "karp"] = "howard",
) -> Cycle | None:
    """Find the cycle with the largest mean weight, or None if the graph is acyclic.

    Arc i goes from node `sources[i]` to node `targets[i]`; nodes are any integers from 0. Loops,
    parallel arcs and negative weights are allowed. Negate the weights for the smallest mean.

    Weights must lie within ±1e100, and their scale does not affect the answer. Cycles whose means
    agree to about 12 digits of the largest weight may be taken for equal.

    Args:
        method: "howard" (Howard 1960) takes nearly linear time on random graphs and circuits, and
            up to quadratic time on long rings. It always stops, but has no good bound. "karp" (Karp
            1978) takes nodes times arcs in each strongly connected component, and refuses a
            component of more than 65,536 nodes.

    >>> max_mean_cycle([0, 1, 1, 2], [1, 0, 2, 1], [1, 2, 5, 1])
    Cycle(mean=3.0, nodes=array([1, 2]), edges=array([2, 3]))
    """
    finder = _METHODS[check.one_of("method", method, list(_METHODS))]
    tails = check.wholes("sources", sources, 1, empty=True)
    heads = check.wholes("targets", targets, 1, empty=True)
    values = check.reals("weights", weights, 1, empty=True)
    if not len(tails) == len(heads) == len(values):
        raise ValueError(
            f"there are {len(tails)} sources, {len(heads)} targets and {len(values)} weights"
        )
    if check.whole("the number of arcs", len(values), 0, _MOST_ARCS - 1) == 0:
        return None

    ends = np.concatenate([tails, heads])
    if ends.max() >= len(ends):  # so that memory follows the arcs, whatever the nodes' numbers
        ends = np.unique(ends, return_inverse=True)[1]
    nodes = int(ends.max()) + 1
    starts, stops = ends.astype(np.int32).reshape(2, -1)
    del ends
    arcs = finder(nodes, len(values)).best_cycle(starts, stops, values)
    if not arcs:
        return None
    edges = np.roll(np.array(arcs, dtype=np.int64), -tails[arcs].argmin())
    return Cycle(math.fsum(values[edges]) / len(edges), tails[edges], edges)
