"""What the arms' true rates may be, given their counts.

A handful of arms says little about the population that they come from, so that is not fitted but
sampled, by sequential Monte Carlo with tempering (Del Moral, Doucet and Jasra 2006).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.logs._interval import effective_size
from satcore.logs._population import PARAMETERS, Counts
from satcore.logs._sale_sizes import SaleSizes

_PARTICLES, _MOVES = 256, 4
_ENTRIES_IN_CACHE = 1 << 15
_RATES_DRAWN, _FEWEST_DRAWS, _MOST_DRAWS = 10_000_000, 256, 4096


class Posterior:
    """Numbered draws of all the rates, which are made afresh on demand.

    With `sales`, the rates are the chances of a sale, and `best` and `means` are revenue a view.
    """

    def __init__(
        self, counts: Floats, sums: Floats, entropy: int, sales: SaleSizes | None = None
    ) -> None:
        self._counts, self._entropy, self._sales = Counts(counts, sums), entropy, sales
        self._particles = self._sample(np.random.default_rng(entropy))
        self._block = max(1, min(_ENTRIES_IN_CACHE // len(counts), _PARTICLES))
        draws = min(max(_RATES_DRAWN // len(counts), _FEWEST_DRAWS), _MOST_DRAWS)
        best, second, sums_of_rates = [], [], np.zeros(len(counts))
        for number in range(draws // self._block):
            block = self._draw_rates(number)
            if sales is not None:
                block = block * self._draw_sizes(number)
            best.append(block.max(axis=1))
            second.append(np.partition(block, -2)[:, -2] if len(counts) > 1 else best[-1])
            sums_of_rates += block.sum(axis=0)
        self.best: Floats = np.concatenate(best)  # each draw's highest rate
        self.runner_up = float(np.median(np.concatenate(second)))  # the typical second highest
        self.means: Floats = sums_of_rates / len(self.best)

    def chance(self, threshold: float) -> float:
        """Give the chance that some arm's rate reaches the threshold."""
        return float((self.best >= threshold).mean())

    def rates(self, draws: NDArray[np.intp]) -> Floats:
        """Give a row of the arms' rates for each of those draws."""
        return self._rows(draws, self._draw_rates)

    def sizes(self, draws: NDArray[np.intp]) -> Floats:
        """Give a row of the arms' mean sales for each of those draws."""
        return self._rows(draws, self._draw_sizes)

    def _rows(self, draws: NDArray[np.intp], draw_block: Callable[[int], Floats]) -> Floats:
        found = np.empty((len(draws), len(self.means)))
        blocks, rows = np.divmod(draws, self._block)
        for block in np.unique(blocks).tolist():
            found[blocks == block] = draw_block(block)[rows[blocks == block]]
        return found

    def _draw_sizes(self, number: int) -> Floats:
        assert self._sales is not None
        return self._sales.draw(self._block, np.random.default_rng([self._entropy, number + 1, 1]))

    def _draw_rates(self, number: int) -> Floats:
        particles = self._particles[(number * self._block + np.arange(self._block)) % _PARTICLES]
        rng = np.random.default_rng([self._entropy, number + 1])
        return self._counts.draw_rates(particles, rng)

    def _fits(self, particles: Floats) -> Floats:
        parts = min(_PARTICLES, 1 + _PARTICLES * self._counts.kinds // _ENTRIES_IN_CACHE)
        return np.concatenate([*map(self._counts.log_likelihood, np.array_split(particles, parts))])

    def _sample(self, rng: np.random.Generator) -> Floats:
        particles = rng.standard_normal((_PARTICLES, PARAMETERS))
        fits, heat = self._fits(particles), 0.0
        while heat < 1:
            step = 1 - heat
            while effective_size(weights := np.exp(step * (fits - fits.max()))) < _PARTICLES / 2:
                step *= 0.8
            heat = 1 if step == 1 - heat else heat + step
            marks = (rng.random() + np.arange(_PARTICLES)) / _PARTICLES * weights.sum()
            survivors = weights.cumsum().searchsorted(marks).clip(max=_PARTICLES - 1)
            particles, fits = particles[survivors], fits[survivors]
            for _ in range(_MOVES):
                self._move(particles, fits, heat, rng)
        return rng.permutation(particles)

    def _move(self, particles: Floats, fits: Floats, heat: float, rng: np.random.Generator) -> None:
        """A Metropolis step. Differences of particles have the right shape (ter Braak 2006)."""
        strides = rng.permutation(particles) - rng.permutation(particles)
        strides += 0.01 * particles.std(axis=0) * rng.standard_normal(strides.shape)
        proposed = particles + strides * rng.uniform(0.1, 0.9, (_PARTICLES, 1))
        proposed_fits = self._fits(proposed)
        gain = heat * (proposed_fits - fits) + (particles**2 - proposed**2).sum(axis=1) / 2
        moved = gain > -rng.standard_exponential(_PARTICLES)
        particles[moved], fits[moved] = proposed[moved], proposed_fits[moved]
