from collections.abc import Callable, Mapping
from typing import Self, final

from satcore._core.selection.kernel import Kernel
from satcore._core.stream import Stream

@final
class LiveRule:
    def __new__(
        cls,
        options: Mapping[str, object],
        form: tuple[Callable[[], Kernel], bool, bool, bool, bool],
        expects_unit_rewards: bool,
        explore: float,
        trial: float,
        stream: Stream,
    ) -> Self: ...
