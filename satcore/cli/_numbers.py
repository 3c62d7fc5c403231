"""Writes a deployment's figures for people: without exponents, and with few digits."""

import math

_MOST_DECIMALS = 12
_LARGEST = 1e15  # beyond which an exponent reads better than all the digits
_LEAST_RATE = 1e-6


def number_text(value: float, digits: int = 3, beside: float = 0) -> str:
    """Round a number to its significant digits, or to those of a larger one beside it.

    NaN is left blank.
    """
    if not math.isfinite(value):
        return "" if math.isnan(value) else "any"
    if abs(value) >= _LARGEST:
        return f"{value:.{digits}g}"
    size = max(abs(value), abs(beside)) or 1
    decimals = min(max(digits - 1 - math.floor(math.log10(size)), 0), _MOST_DECIMALS)
    text = f"{round(value, decimals) + 0.0:,.{decimals}f}"  # Adding 0 turns -0 into 0.
    return text.rstrip("0").rstrip(".") if decimals else text


def reward_text(value: float, *, is_rate: bool, beside: float = 0) -> str:
    """Write a mean reward, which for a rate is a percentage."""
    if not (is_rate and math.isfinite(value)):
        return number_text(value, beside=beside)
    if 0 < value < _LEAST_RATE and beside < _LEAST_RATE:
        return f"<{number_text(100 * _LEAST_RATE)}%"
    return f"{number_text(100 * value, beside=100 * beside)}%"


def interval_text(lower: float, upper: float, *, is_rate: bool = False) -> str:
    """Write both ends to the same decimal place, so that an end next to 0 reads as 0."""
    if lower == -math.inf or upper == math.inf:
        if math.isfinite(lower):
            return f"{reward_text(lower, is_rate=is_rate)} or more"
        return f"{reward_text(upper, is_rate=is_rate)} or less" if math.isfinite(upper) else "any"
    size = max(abs(lower), abs(upper))
    return " to ".join(reward_text(end, is_rate=is_rate, beside=size) for end in (lower, upper))


def share_text(share: float) -> str:
    """Write a share in whole per cent, or with a decimal if it is small. Only 0 reads as none."""
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"
