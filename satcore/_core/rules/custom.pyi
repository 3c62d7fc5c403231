from collections.abc import Callable
from typing import Self, SupportsFloat, final

from satcore._core.selection.indexed import IndexedKernel

@final
class CompiledIndex:
    def __new__(
        cls,
        source: tuple[object, ...],
        owner: object = None,
        original: object = None,
        failure: float = ...,
        recipe: tuple[object, ...] | None = None,
    ) -> Self: ...
    def __call__(self, *args: float, **kwargs: float) -> float: ...
    def __deepcopy__(self, memo: object) -> Self: ...

@final
class CustomIndexKernel(IndexedKernel):
    def __init__(self, index: Callable[[float, float, float], SupportsFloat]) -> None: ...
