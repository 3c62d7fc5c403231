from typing import NamedTuple

from satcore._core.routing.router import Router

class Outlook(NamedTuple):
    levels: list[float]
    deviations: list[float]
    reachable: list[bool]
    price: float
    mix: list[float]
    rewards: list[float]
    costs: list[float]
    spending: float

def outlook(router: Router) -> Outlook: ...
