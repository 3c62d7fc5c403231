from typing import final

from typing_extensions import disjoint_base

@disjoint_base
class Family: ...

@final
class BetaFamily(Family):
    def __init__(self, precise: bool) -> None: ...
