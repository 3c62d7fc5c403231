from typing import final

from satcore._core.graphs.cycles import CycleFinder

@final
class Karp(CycleFinder): ...
