from typing import TypeVar

from satcore._core.selection.policy import PolicyCore

_ArmT = TypeVar("_ArmT", bound=int | str)

class PlainRouterCore(PolicyCore[_ArmT]):
    def _withdraw_selection(self) -> None: ...
