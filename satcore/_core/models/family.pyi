from typing import final

from typing_extensions import disjoint_base

@disjoint_base
class Family: ...

@final
class NormalFamily(Family):
    def __init__(self, prior: tuple[float, float], scale: float) -> None: ...

@final
class BetaFamily(Family):
    def __init__(self, prior: tuple[float, float], precise: bool) -> None: ...
