from typing import Self, final

from satcore._core.rules.margins import CandidateSatKernel
from satcore._core.selection.kernel import Kernel
from satcore._core.stream import Stream
from satcore.bandits._rule import RuleSpec

@final
class LiveRule:
    def __new__(
        cls,
        rule: RuleSpec,
        expects_unit_rewards: bool,
        explore: float,
        trial: float,
        stream: Stream,
    ) -> Self: ...

@final
class ServedThompsonKernel(Kernel): ...

@final
class ServedSatThompsonKernel(Kernel):
    def __new__(cls, threshold: float) -> Self: ...

@final
class ServedCandidateSatKernel(CandidateSatKernel): ...
