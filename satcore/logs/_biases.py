"""Refuses a log that would give a biased estimate or replay."""

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.logs._interval import Spread, bound, design_effect
from satcore.logs._log import Log, restricted_rows

_ROUNDING = 0.01  # by which propensities that are meant to be equal may differ
_FALSE_ALARMS = 1e-6  # the share of sound logs that one test refuses
_DEVIATIONS = 6  # which chance passes about that rarely, in any of hundreds of arms
_MOST_MISWEIGHED = 0.05  # of the target's traffic; rounded propensities are off by less
_MOST_UNCOVERED = 0.01  # of the target's traffic, on arms that their segment never shows
_ROWS_IN_CACHE = 1 << 15
_PERIODS = 10
_FEWEST_EXPECTED = 20  # rows of an arm in a part of the log, for a chi-squared test to hold


def refuse_restricted(log: Log[int | str], way_out: str = "") -> None:
    """Refuse rows on which the logging policy could not have chosen every arm."""
    if rows := np.count_nonzero(restricted_rows(log)):
        raise ValueError(
            f"{rows:,} of {len(log):,} rows were restricted by eligibility or earlier slots, which "
            f"biases the answer: judge the other rows alone, with log.unrestricted() or "
            f"--unrestricted{way_out}"
        )


def misweighed_share(
    log: Log[int | str], weights: Floats, table: Floats | None, scratch: Floats
) -> float:
    """Give the share of the target's traffic that the weights miss beyond chance, if it is small.

    With true propensities the weights average 1, and each arm's add up to its traffic under the
    target. `table` has the target's probabilities by segment and arm.
    """
    uncovered = 0.0 if table is None else _uncovered_share(log, table)
    rows, mean = len(weights), float(weights.mean())
    spread = Spread.of(np.subtract(weights, mean, out=scratch), rows, log.users)
    least = bound(mean, spread, -mean / rows, _FALSE_ALARMS)
    most = bound(mean, spread, float(weights.max()) / rows, 1 - _FALSE_ALARMS)
    missed = 0.0 if least <= 1 <= most else abs(mean - 1)
    if missed > _MOST_MISWEIGHED:
        raise ValueError(
            f"the weights average {mean:.3g} instead of 1, which biases the estimate: check that "
            "the propensities are right and that no rows were filtered out, or choose a target "
            "that plays where the log could"
        )
    return max(missed, uncovered, 0.0 if table is None else _surplus_share(log, weights, table))


def _surplus_share(log: Log[int | str], weights: Floats, table: Floats) -> float:
    """Give the traffic by which arms are shown more often than their propensities allow.

    A shortfall proves nothing, since the rare rows of a large weight may just be missing.
    """
    arms, size = log.arm_indices, len(log.arms)
    segments = log.segment_indices
    traffic = [len(log)] if segments is None else np.bincount(segments, minlength=len(table))
    expected, (found, squares) = traffic @ table, np.zeros((2, size))
    for start in range(0, len(log), step := max(_ROWS_IN_CACHE, size)):
        shown, part = arms[start : start + step].astype(np.intp), weights[start : start + step]
        found += np.bincount(shown, part, size)
        squares += np.bincount(shown, part**2, size)
    deviations = np.sqrt(squares)
    # A user who keeps an arm makes the arms' shares vary more.
    if log.users is not None and (found - expected > _DEVIATIONS * deviations).any():
        arm = int((found - expected).argmax())
        errors = weights * (arms == arm) - table[0 if segments is None else segments, arm]
        deviations *= design_effect(errors, log.users) ** 0.5
    surplus = (found - expected) * (found - expected > _DEVIATIONS * deviations) / len(log)
    if surplus.sum() > _MOST_MISWEIGHED:
        arm = int(surplus.argmax())
        raise ValueError(
            f"the log shows {log.arms[arm]!r} {found[arm] / expected[arm]:.3g} times as often as "
            "its propensities say, which biases the estimate: check that they are right and that "
            "no rows were filtered out"
        )
    return float(surplus.sum())


def rows_by_cell(log: Log[int | str], groups: NDArray[np.integer] | None) -> NDArray[np.intp]:
    """Count the rows of each group, such as a segment, and each arm."""
    cells: NDArray[np.integer] = log.arm_indices
    size = len(log.segments)
    if groups is not None:
        cells, size = groups.astype(np.intp) * len(log.arms) + cells, max(size, groups.max() + 1)
    return np.bincount(cells, minlength=size * len(log.arms)).reshape(-1, len(log.arms))


def _uncovered_share(log: Log[int | str], table: Floats) -> float:
    """Give the target's traffic on arms that their segment never shows."""
    if log.segment_indices is None:
        return 0.0
    shown = rows_by_cell(log, log.segment_indices)
    uncovered = table * (shown == 0) * shown.sum(axis=1, keepdims=True) / len(log)
    if uncovered.sum() > _MOST_UNCOVERED:
        segment, arm = np.unravel_index(uncovered.argmax(), uncovered.shape)
        raise ValueError(
            f"{100 * uncovered.sum():.2g}% of the target's traffic goes to arms that the log never "
            f"shows in that segment, such as {log.arms[arm]!r} in {log.segments[segment]!r}"
        )
    return float(uncovered.sum())


def require_uniform(log: Log[int | str], order: NDArray[np.intp] | None) -> None:
    """Refuse a log whose propensities or counts show that its arms were not drawn uniformly.

    `order` has the rows in the order of play, unless that is their own.
    """
    from scipy.special import chdtrc

    needs = "replay needs a log whose arms were drawn uniformly, but"
    if log.restricted is not None:
        refuse_restricted(log)
    if log.propensities is not None:
        least, most = log.propensities.min(), log.propensities.max()
        if most > least * (1 + _ROUNDING):
            raise ValueError(
                f"{needs} its propensities range from {least:.3g} to {most:.3g}: use estimate"
            )
    size, arms = len(log.arms), log.arm_indices if order is None else log.arm_indices[order]
    periods = np.array([np.bincount(a, minlength=size) for a in np.array_split(arms, _PERIODS)])
    whole = periods.sum(axis=0, keepdims=True)
    parts = {"": whole, " in one stretch of it": periods}
    if log.segment_indices is not None:
        parts[" in one segment"] = rows_by_cell(log, log.segment_indices)
    for where, cells in parts.items():
        counts = cells[:, whole[0] > 0]
        if where:
            counts = counts[counts.mean(axis=1) >= _FEWEST_EXPECTED]
        expected, freedom = counts.mean(axis=1, keepdims=True), counts.size - len(counts)
        misfits = ((counts - expected) ** 2 / expected).sum(axis=1)
        if freedom and chdtrc(freedom, misfits.sum()) < _FALSE_ALARMS:
            worst = counts[misfits.argmax()]
            raise ValueError(
                f"{needs} its arms have from {worst.min():,} to {worst.max():,} rows{where}: use "
                "estimate, with the log's propensities"
            )
