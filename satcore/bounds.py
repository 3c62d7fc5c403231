"""The regret bounds of Michel 2024, of Rouyer, Ortner and Auer 2024, and of `family="bernoulli"`.

The upper bounds are on expected regret. The papers' are for 1-sub-Gaussian rewards (such as any in
[0, 1], or Gaussians with std at most 1) and policies at their default `scale`. Each function raises
`ValueError` for an instance outside its theorem's conditions.

>>> print(michel_theorem_1([i / 20 for i in range(20)], threshold=0.8))
Michel 2024, Theorem 1: satisficing regret of SimpleSat is at most 746.474
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore.bandits._greedy import Potential, checked_potential

__all__ = [
    "Bound",
    "bernoulli_sat_ucb",
    "bernoulli_sat_ucb_plus",
    "michel_theorem_1",
    "michel_theorem_2",
    "michel_theorem_3",
    "michel_theorem_4",
    "michel_theorem_5",
    "rouyer_theorem_3_3",
    "rouyer_theorem_4_1",
    "rouyer_theorem_4_2",
]

_SMALLEST_GAP = 1e-50  # keeps the inverse of its sixth power finite
_GAUSSIAN_REACH = 37.0  # beyond it exp(-u**2 / 2) underflows


@dataclass(frozen=True)
class Bound:
    """A theorem's value on one instance. `float(bound)` gives the value; plots can overlay it.

    Upper bounds are on expected regret. The papers' bounds assume 1-sub-Gaussian rewards, and
    policies at their default `scale`.

    Attributes:
        value: The bound.
        kind: "upper" or "lower". A lower bound says that a hard instance exists: it is no floor
            under an arbitrary run.
        measure: The field of a result that it bounds, such as "satisficing_regret".
        policy: The policy for which it was proved, or None if it concerns every satisficing one.
        source: The paper and the theorem.
        horizon: The last step for which it holds, or None if it does not depend on the horizon.
    """

    value: float
    kind: Literal["upper", "lower"]
    measure: str
    policy: str | None
    source: str
    horizon: int | None = None

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        claim = (
            f"of {self.policy} is at most"
            if self.kind == "upper"
            else "of any satisficing policy, on a hard instance, reaches"
        )
        until = "" if self.horizon is None else f" after {self.horizon:,} steps"
        return f"{self.source}: {self.measure.replace('_', ' ')} {claim} {self.value:,.6g}{until}"


def _realisable(means: ArrayLike, threshold: float) -> tuple[NDArray[np.float64], float]:
    """How far each arm below the threshold is below it, and how far the best is above."""
    mu, level = check.reals("means", means, 1), check.real("threshold", threshold)
    if mu.max() <= level:
        raise ValueError(
            f"this theorem needs an arm above the threshold, {level}, "
            f"but the best mean is {mu.max()}"
        )
    shortfalls, excess = level - mu[mu < level], float(mu.max() - level)
    check.real("the smallest gap to the threshold", shortfalls.min(initial=excess), _SMALLEST_GAP)
    return shortfalls, excess


def _one_sufficient_arm(means: ArrayLike, threshold: float) -> tuple[NDArray[np.float64], float]:
    shortfalls, excess = _realisable(means, threshold)
    if (reaching := np.size(means) - len(shortfalls)) != 1:
        raise ValueError(
            f"this theorem needs all arms but one below the threshold, but {reaching} reach it"
        )
    return shortfalls, excess


def _two_arms(means: ArrayLike, threshold: float) -> tuple[float, float]:
    """The gap between the arms, and how far the better is above the threshold."""
    if (arms := len(check.reals("means", means, 1))) != 2:
        raise ValueError(f"this theorem covers two arms only, not {arms}")
    (shortfall,), excess = _one_sufficient_arm(means, threshold)
    return float(shortfall + excess), excess


def _constant_regret(means: ArrayLike, threshold: float, factor: float) -> float:
    gaps, excess = _realisable(means, threshold)
    return float(np.sum(gaps + 2 / gaps + factor * gaps / excess**2))


def michel_theorem_1(means: ArrayLike, threshold: float) -> Bound:
    """Bound `SimpleSat`'s satisficing regret, at any horizon. Needs an arm above the threshold."""
    value = _constant_regret(means, threshold, 2)
    return Bound(value, "upper", "satisficing_regret", "SimpleSat", "Michel 2024, Theorem 1")


def michel_theorem_2(
    means: ArrayLike,
    threshold: float,
    *,
    potential: Potential = "square",
    temperature: float | None = None,
) -> Bound:
    """Bound `PotentialSat`'s satisficing regret, at any horizon.

    Needs an arm above the threshold; the report prints the opposite. The options are the policy's,
    and a function must be differentiable and increasing. The theorem's integral is taken by
    quadrature, not from the closed form that the report gives for x**2. A potential whose integrand
    overflows a float is refused, as the exponential's does at temperatures of about 0.05 or less.
    """
    gaps, excess = _realisable(means, threshold)
    given, warmth = checked_potential(potential, temperature)

    def psi(x: float) -> float:
        if callable(given):
            return float(given(x))
        return x * x if warmth is None else math.exp(x / warmth)

    try:
        exploration = 2 * psi(0.0) / excess**2 + _potential_integral(psi, excess)
        weights = [check.positive("the potential", psi(gap / 2), math.inf) for gap in gaps.tolist()]
    except OverflowError:
        raise ValueError("the potential grows too fast for the theorem's integral") from None
    value = float(np.sum(gaps + 8 / gaps + gaps / weights * exploration))
    return Bound(value, "upper", "satisficing_regret", "PotentialSat", "Michel 2024, Theorem 2")


def _potential_integral(psi: Callable[[float], float], excess: float) -> float:
    """The integral of 2 psi'(x) / (exp((excess + x)**2 / 2) - 1), by parts: psi' is not needed."""
    from scipy.integrate import quad

    def integrand(x: float) -> float:
        half_square = (excess + x) ** 2 / 2
        decay = math.exp(-half_square) / math.expm1(-half_square) ** 2
        return (psi(x) - heights[0]) * (2 * (excess + x) * decay)

    # The integrand changes on the scale of the excess near 0, and on a scale of 1 further out.
    edges = [0.0, *np.geomspace(min(excess, 1) / 16, _GAUSSIAN_REACH, 200).tolist()]
    heights = [psi(x) for x in edges]
    if math.inf in heights:
        raise OverflowError
    if not (0 <= heights[0] < heights[-1] and all(a <= b for a, b in pairwise(heights))):
        raise ValueError("the potential must be increasing, and 0 or more")
    # With full_output, quad does not warn of the rounding in pieces that are all but 0.
    pieces = [quad(integrand, a, b, epsabs=0, full_output=1)[0] for a, b in pairwise(edges)]
    if not pieces[-1] <= 1e-12 * sum(pieces) < math.inf:
        raise OverflowError
    return math.fsum(pieces)


def michel_theorem_3(means: ArrayLike, threshold: float) -> Bound:
    """Bound `SatUCB`'s satisficing regret, at any horizon. Needs an arm above the threshold.

    The report states this for `SatUCBPlus`, but its proof has an error. Michel, Hajiabolhassan and
    Ortner 2023 prove the same bound for `SatUCB`.
    """
    value = _constant_regret(means, threshold, 7)
    return Bound(value, "upper", "satisficing_regret", "SatUCB", "Michel 2024, Theorem 3")


def michel_theorem_4(means: ArrayLike, threshold: float, horizon: int) -> Bound:
    """Bound `SatUCBPlus`'s ordinary regret up to a horizon. Needs no arm above the threshold."""
    mu, level = check.reals("means", means, 1), check.real("threshold", threshold)
    horizon = check.whole("horizon", horizon, 1)
    if mu.max() > level:
        raise ValueError(
            f"this theorem needs no arm above the threshold, {level}, "
            f"but the best mean is {mu.max()}"
        )
    gaps = mu.max() - mu[mu < mu.max()]
    check.real("the smallest gap to the best arm", gaps.min(initial=1), _SMALLEST_GAP)
    log_f = math.log(1 + horizon * math.log(horizon) ** 2)
    growth = 2 * (log_f + math.sqrt(math.pi * log_f) + 1)
    # Over 0 < e < gap, a / e**2 + b / (gap - e)**2 has the infimum (cbrt a + cbrt b)**3 / gap**2.
    value = float(np.sum(gaps + (math.cbrt(5) + math.cbrt(growth)) ** 3 / gaps))
    return Bound(value, "upper", "regret", "SatUCBPlus", "Michel 2024, Theorem 4", horizon)


def michel_theorem_5(
    n_states: int, n_actions: int, *, optimal_gap: float, unsatisfying_gap: float
) -> Bound:
    """Bound `SatCycle`'s unsatisfying steps in a communicating deterministic MDP, at any horizon.

    Needs the threshold below the optimal gain; the report prints the opposite. Its statement and
    its proof put the factor n_states * n_actions on different terms, and this follows the proof.

    Args:
        optimal_gap: The optimal gain minus the threshold.
        unsatisfying_gap: The threshold minus the best gain below it, which is hard to find in
            general. Anything smaller gives a valid bound too.
    """
    states, actions = check.whole("n_states", n_states, 1), check.whole("n_actions", n_actions, 1)
    above = check.positive("optimal_gap, the optimal gain minus the threshold,", optimal_gap)
    below = check.positive("unsatisfying_gap", unsatisfying_gap)
    value = states**2 * actions * (1 + 2 / below**2 + 2 * states * actions / above**2)
    return Bound(value, "upper", "unsatisfying_steps", "SatCycle", "Michel 2024, Theorem 5")


def rouyer_theorem_4_2(
    means: ArrayLike, threshold: float, *, c1: float = 4.0, c2: float = 6.0
) -> Bound:
    """Bound `UncertainUCB`'s sufficient regret, at any horizon.

    Needs two means in [0, 1], one on each side of the threshold, c1 >= 4 and c2 >= 6. The constants
    are those of the paper's Appendix B, with the exponent 2 kappa - 6 on which the proof of Lemma
    B.5 ends, not the 2 kappa - 2 of its statement.
    """
    gap, excess = _two_arms(check.reals("means", means, 1, 0, 1), threshold)
    c1 = check.real("c1", c1, 4)
    check.real("c2", c2, 6)
    check.real("the best mean minus the threshold", excess, high=math.nextafter(1, 0))
    log_inverse_excess, ratio = -math.log(excess), excess**2
    # The proof needs each of these two terms, so a negative one may not lower the other.
    for_best_arm = 48 * c1 * max(0, math.log(3 * log_inverse_excess / ratio))
    for_worse_arm = 144 * c1 * math.log(48 * c1 / gap**2)
    series = log_inverse_excess * ratio * (4 - 3 * ratio) / (1 - ratio) ** 2  # over kappa >= 4
    pulls = (for_best_arm + for_worse_arm + 21 + 32) / gap**2 + 16 + series
    source = "Rouyer et al. 2024, Theorem 4.2"
    return Bound(gap * pulls, "upper", "sufficient_regret", "UncertainUCB", source)


def rouyer_theorem_3_3(means: ArrayLike, threshold: float) -> Bound:
    """Bound from below the limit of satisficing regret, as the horizon grows.

    It concerns unit Gaussians with one arm above the threshold and the rest below, and every policy
    that treats equal arms alike and keeps its satisficing regret bounded on every instance.
    """
    gaps, excess = _one_sufficient_arm(means, threshold)
    value = float(np.sum(gaps / (gaps + excess) ** 2))
    return Bound(value, "lower", "satisficing_regret", None, "Rouyer et al. 2024, Theorem 3.3")


def rouyer_theorem_4_1(means: ArrayLike, threshold: float) -> Bound:
    """Bound from below the eventual sufficient regret on the worse of two instances.

    One has two unit Gaussians with these means, one on each side of the threshold; the other is its
    mirror image in the threshold. It concerns every policy that keeps its satisficing regret
    bounded on every instance.
    """
    gap, excess = _two_arms(means, threshold)
    value = max(1, math.log(gap / excess)) / (8 * gap)
    return Bound(value, "lower", "sufficient_regret", None, "Rouyer et al. 2024, Theorem 4.1")


def _kl(p: ArrayLike, shift: ArrayLike) -> NDArray[np.float64]:
    """Give the Bernoulli divergence kl(p, p + shift) for 0 < p < 1, however small the shift."""

    def part(weight: NDArray[np.float64], change: NDArray[np.float64]) -> NDArray[np.float64]:
        u = np.maximum(change / weight, -1)
        with np.errstate(divide="ignore", over="ignore"):
            return weight * np.where(abs(u) < 1e-5, u * u * (1 / 2 - u / 3), u - np.log1p(u))

    p, shift = np.asarray(p, dtype=np.float64), np.asarray(shift, dtype=np.float64)
    return part(p, shift) + part(1 - p, -shift)


def _crossings(p: ArrayLike, shift: ArrayLike) -> NDArray[np.float64]:
    """Bound how often the running mean of an arm whose mean is p + shift is at or beyond p."""
    divergence = _kl(p, shift)
    crossings: NDArray[np.float64] = np.exp(-divergence) / -np.expm1(-divergence)
    return crossings


class _BestArm(NamedTuple):
    """The figures of docs/contributors/proof.md that bound the best arm's expected bad luck."""

    dips: float  # C: the counts at which its mean is below the threshold
    depth: float  # D: the most evidence that there ever is against it
    unlucky: float  # B: the steps at which no arm satisfies and it is not hopeful


def _bernoulli_instance(
    means: ArrayLike, threshold: float
) -> tuple[NDArray[np.float64], float, _BestArm]:
    """Give the gaps of the arms below the threshold, the threshold, and the best arm's figures."""
    mu, level = check.reals("means", means, 1, 0, 1), check.real("threshold", threshold, 0, 1)
    gaps, excess = _realisable(mu, level)
    if not len(gaps) or excess >= 1 - level:
        return gaps, level, _BestArm(0, 0, 0)
    log_odds_ratio = math.log1p(excess / level) - math.log1p(-excess / (1 - level))
    rho, dips = log_odds_ratio * level / -math.log1p(-level), float(_crossings(level, excess))
    depth = (1 + math.log(dips) if dips > 1 else dips) / (1 + rho)
    knee = max(len(mu), dips ** (1 / (1 + rho)))
    return gaps, level, _BestArm(dips, depth, knee - len(mu) + dips * knee**-rho / rho)


def _bernoulli_bound(
    policy: str, theorem: int, gaps: NDArray[np.float64], pulls: NDArray[np.float64], best: _BestArm
) -> Bound:
    value = float(np.sum(gaps * pulls) + gaps.max(initial=0) * best.unlucky)
    source = f"satcore's manual, Theorem {theorem}"
    return Bound(value, "upper", "satisficing_regret", f"{policy}(family='bernoulli')", source)


def bernoulli_sat_ucb(means: ArrayLike, threshold: float) -> Bound:
    """Bound the satisficing regret of `SatUCB` with `family="bernoulli"`, at any horizon.

    Needs rewards in [0, 1], and an arm above the threshold. The manual has the proof.
    """
    gaps, level, best = _bernoulli_instance(means, threshold)
    return _bernoulli_bound("SatUCB", 1, gaps, 1 + _crossings(level, -gaps) + best.dips, best)


def bernoulli_sat_ucb_plus(means: ArrayLike, threshold: float) -> Bound:
    """Bound the satisficing regret of `SatUCBPlus` with `family="bernoulli"`, at any horizon.

    Needs rewards in [0, 1], and an arm above the threshold. The manual has the proof. It holds for
    any point between each arm's mean and the threshold, and this takes the best of 31.
    """
    gaps, level, best = _bernoulli_instance(means, threshold)
    pulls = np.full(len(gaps), np.inf)
    for share in np.arange(1, 32) / 32:
        below = share * gaps
        point = level - below
        pulls = np.minimum(
            pulls, 1 + best.depth / _kl(point, below) + _crossings(point, below - gaps)
        )
    return _bernoulli_bound("SatUCBPlus", 2, gaps, pulls, best)
