"""The learners. All but SatCycle need rewards in [0, 1]."""

from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from satcore import _checks as check
from satcore._core.mdp.cycling import SatCycleKernel
from satcore._core.mdp.optimism import UCRL2Kernel
from satcore._core.mdp.posterior import PSRLKernel
from satcore._core.mdp.sampling import GOSPRLKernel, SatRLKernel
from satcore._resumable import register
from satcore._seeding import Seed
from satcore.mdp._learner import Learner, checked_size

CyclePlanner: TypeAlias = Literal["howard", "karp", "value_iteration"]

_BYTES_PER_DRAWN_TRANSITION = 12


def _delta(delta: float) -> float:
    return check.positive("delta", delta, 1)


@register
class SatCycle(Learner):
    """Follows the best cycle if its mean reaches the threshold, and samples every pair if not.

    Michel 2024, Algorithm 4, for deterministic transitions: one that contradicts an earlier one
    raises `ValueError`. It first tries every pair that it can reach, along shortest paths. Then an
    episode either heads for the best cycle of the mean rewards and follows it, for n_states steps
    in all, or samples every reachable pair once. If the threshold is out of reach, its regret is
    linear.

    Args:
        planner: "howard" and "karp" find the best cycle. "value_iteration" finds one within
            0.1 / sqrt(steps) of it, relative to the largest reward. Howard's method and value
            iteration start from their last solution.

    >>> learner = SatCycle(1, 2, threshold=0.5, seed=0)
    >>> learner.update(0, 0, 0.0, 0)
    >>> learner.update(0, 1, 1.0, 0)
    >>> learner.select(0)
    1
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        threshold: float,
        *,
        planner: CyclePlanner = "howard",
        seed: Seed = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        self._set_up(
            SatCycleKernel,
            checked_size(n_states, n_actions),
            seed,
            allowed,
            threshold=check.real("threshold", threshold),
            planner=check.one_of("planner", planner, get_args(CyclePlanner)),
        )


@register
class UCRL2(Learner):
    """Follows the best policy of the most favourable plausible model. A baseline.

    Jaksch, Ortner and Auer 2010. Episodes end on doubling.

    Args:
        delta: The chance with which its confidence sets may miss the true model.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        *,
        delta: float = 0.05,
        seed: Seed = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        self._set_up(
            UCRL2Kernel, checked_size(n_states, n_actions), seed, allowed, delta=_delta(delta)
        )


@register
class SatUCRL(Learner):
    """Follows the empirical model's best policy if it is good enough, and `UCRL2` if not.

    The route of Michel 2024, section 3.3; it has no proof. The test is whether that policy's gain
    from the current state reaches the threshold, where an untried pair is a self-loop with reward
    0. Episodes end on doubling.

    Args:
        delta: As for `UCRL2`.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        threshold: float,
        *,
        delta: float = 0.05,
        seed: Seed = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        size, threshold = checked_size(n_states, n_actions), check.real("threshold", threshold)
        self._set_up(UCRL2Kernel, size, seed, allowed, threshold=threshold, delta=_delta(delta))


@register
class PSRL(Learner):
    """Follows the best policy of a model drawn from the posterior. A baseline.

    Osband, Russo and Van Roy 2013, with Beta(1, 1) priors on rewards and Dirichlet(1, ..., 1)
    priors on transitions. Episodes end on doubling. Above 64 states the rows share 16 draws from
    the prior, so each has its exact posterior but they are not independent. A draw that mixes
    slowly is planned in full, with n_states**2 * n_actions entries.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        *,
        seed: Seed = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        size = checked_size(n_states, n_actions, _BYTES_PER_DRAWN_TRANSITION)
        self._set_up(PSRLKernel, size, seed, allowed)


@register
class SatPSRL(Learner):
    """Follows the empirical model's best policy if it is good enough, and `PSRL` if not.

    It makes the same test as `SatUCRL`, and has no proof. Episodes end on doubling.

    >>> from satcore.mdp import river_swim
    >>> model, learner, state = river_swim(seed=0), SatPSRL(6, 2, threshold=0.3, seed=0), 0
    >>> for _ in range(10_000):
    ...     action = learner.select(state)
    ...     reward, next_state = model.step(state, action)
    ...     learner.update(state, action, reward, next_state)
    ...     state = next_state
    >>> learner.policy
    array([1, 1, 1, 1, 1, 1])
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        threshold: float,
        *,
        seed: Seed = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        size = checked_size(n_states, n_actions, _BYTES_PER_DRAWN_TRANSITION)
        self._set_up(PSRLKernel, size, seed, allowed, threshold=check.real("threshold", threshold))


@register
class GOSPRL(Learner):
    """Gathers a target number of samples of each pair, and then plays uniformly.

    Tarbouriech et al. 2021. This is a reconstruction that was not checked against the paper, so no
    published bound is claimed for it. It follows the optimistic shortest path to a state with an
    action that is short of its target, and plays such an action there. It replans then, or on
    doubling. It never finishes if a state cannot be reached, such as a hole of FrozenLake.

    Args:
        targets: One count for all pairs, or an array of shape (n_states, n_actions).
        delta: The chance with which its confidence sets may miss the true model.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        *,
        targets: ArrayLike = 1,
        delta: float = 0.05,
        seed: Seed = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        size = checked_size(n_states, n_actions)
        counts = check.wholes("targets", targets, 0 if np.isscalar(targets) else 2)
        if counts.ndim and counts.shape != size:
            raise ValueError(f"targets must have the shape {size}, not {counts.shape}")
        self._set_up(
            GOSPRLKernel, size, seed, allowed, targets=counts.tolist(), delta=_delta(delta)
        )


@register
class SatRL(Learner):
    """Follows the empirical model's best policy if it is good enough, and `GOSPRL` if not.

    Hajiabolhassan and Ortner 2023. This is a reconstruction that was not checked against the paper,
    so no published bound is claimed for it. It first brings every pair to n_states + 1 samples, and
    raises that target by 1 whenever the best gain falls short. Exploitation ends on doubling. If
    the threshold is out of reach, its regret is linear.

    A pair that still needs samples may be unreachable. So if no transition that it has seen leads
    to such a pair, it tests its model against the threshold before each further search.

    Args:
        delta: As for `GOSPRL`.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        threshold: float,
        *,
        delta: float = 0.05,
        seed: Seed = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        size, threshold = checked_size(n_states, n_actions), check.real("threshold", threshold)
        self._set_up(SatRLKernel, size, seed, allowed, threshold=threshold, delta=_delta(delta))
