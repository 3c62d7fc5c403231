"""Which thresholds to try, and which of them to recommend."""

import math

import numpy as np

from satcore._stats.families import Floats
from satcore.evaluation._summary import summarise
from satcore.logs._advice import LIKELY, Candidate
from satcore.logs._shrinkage import Posterior

_CHANCES = np.array([0.99, 0.95, 0.85, 0.5, 0.2, 0.05])
_CLEAR = 0.999  # the confidence with which a candidate must beat the usual one...
_WORTHWHILE = 0.005  # ...by this share of the reward
_APART = 0.975  # the confidence that a candidate earns less, below which it ties


def propose(posterior: Posterior, seen: float, served: bool) -> list[float]:
    """Give thresholds from safe to unlikely, with as few digits as keep them apart.

    They are for a policy that sees only the share `seen` of the rewards. Before them comes the
    usual one, to be taken unless the runs show a better. It is high, so that no mediocre arm
    reaches it. A served policy keeps exploring until it is sure of an arm, so its threshold is
    safer, and at most halfway from the runner-up to the best arm.
    """
    levels = np.quantile(posterior.best, 1 - _CHANCES)
    room = max(levels[0] - np.median(posterior.means), 0.1 * levels[0])
    usual = min(levels[1], (posterior.runner_up + levels[3]) / 2) if served else levels[2]
    step = seen * max((levels[3] - levels[1]) / 5, 1e-6 * levels[3])
    digits = -math.floor(math.log10(max(step, 1e-15)))
    every = usual, *(levels[0] - [room / 2, room / 5]), *levels
    return [round(float(seen * level), digits) for level in every]


def recommend(
    candidates: list[Candidate], regrets: Floats, usual: float, reward: float
) -> tuple[float, tuple[float, ...]]:
    """Give the threshold to take, and the other likely ones that the runs cannot tell from it.

    The best of several noisy figures changes with the seed. So this takes the likely candidate
    nearest to `usual`, and leaves it only on clear evidence. `regrets` has a row for each run and a
    column for each candidate, and `reward` is what a run earns.
    """
    from scipy.special import stdtrit

    clear, apart = stdtrit(len(regrets) - 1, [_CLEAR, _APART])
    likely = [i for i, each in enumerate(candidates) if each.chance >= LIKELY] or [0]
    chosen = min(likely, key=lambda i: abs(candidates[i].threshold - usual))
    behind, error = summarise(regrets - regrets[:, [chosen]])
    better = [i for i in likely if behind[i] + clear * error[i] < -_WORTHWHILE * reward]
    chosen = min(better, key=lambda i: behind[i], default=chosen)
    behind, error = summarise(regrets - regrets[:, [chosen]])
    tied = [i for i in likely if i != chosen and behind[i] <= apart * error[i]]
    return candidates[chosen].threshold, tuple(candidates[i].threshold for i in tied)
