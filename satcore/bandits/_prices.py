"""Checks a number for each arm: what it costs, or what its reward is worth."""

from collections.abc import Sequence

from satcore import _checks as check
from satcore._core.contextual.encoding import is_missing
from satcore._core.values import arm_label


def checked_prices(
    kind: str, most: float, prices: object, arms: Sequence[int | str] = ()
) -> dict[int | str, float]:
    """Check a mapping from arms to prices of that kind, or a pandas series. `arms` all need one."""
    if not hasattr(prices, "items"):
        raise TypeError(
            f"{kind}s must map each arm to its {kind}, as in {{'a': 0.5}}, not be a "
            f"{type(prices).__name__}"
        )
    checked: dict[int | str, float] = {}
    for arm, price in prices.items():
        if (label := arm_label(arm)) in checked:
            raise ValueError(f"the arm {label!r} is repeated")
        if is_missing(price):
            raise ValueError(f"the {kind} of {label!r} is missing")
        # A Decimal is known by its name, since its module would slow `import satcore`.
        number = float(price) if type(price).__name__ == "Decimal" else price
        checked[label] = check.real(f"the {kind} of {label!r}", number, 0, most)
    if lacking := [arm for arm in arms if arm not in checked]:
        raise ValueError(f"the {kind} of {lacking[0]!r} is missing")
    return checked
