"""The form in which an experiment is declared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from satcore._papers._claims import Test
from satcore.bandits import Bandit
from satcore.bounds import Bound
from satcore.evaluation import Evaluator, MDPEvaluator, Results
from satcore.evaluation._bandits import Entrant
from satcore.evaluation._progress import Progress
from satcore.evaluation._results import Recorded
from satcore.mdp import Learner, TabularMDP


class Race(Protocol):
    @property
    def title(self) -> str: ...
    @property
    def threshold(self) -> float: ...
    def run(self, horizon: int, runs: int, seed: int, progress: Progress) -> Results[Recorded]: ...


@dataclass(frozen=True)
class BanditRace:
    title: str
    env: Bandit
    threshold: float
    policies: Mapping[str, Entrant]

    def run(self, horizon: int, runs: int, seed: int, progress: Progress) -> Results[Recorded]:
        evaluator = Evaluator(self.env, horizon, runs, self.threshold, seed=seed, progress=progress)
        return evaluator.run(self.policies)


@dataclass(frozen=True)
class MDPRace:
    title: str
    model: TabularMDP
    threshold: float
    learners: Mapping[str, Learner]

    def run(self, horizon: int, runs: int, seed: int, progress: Progress) -> Results[Recorded]:
        evaluator = MDPEvaluator(
            self.model, horizon, runs, self.threshold, seed=seed, progress=progress
        )
        return evaluator.run(self.learners)


class Panel(NamedTuple):
    race: str
    measure: str  # or "pulls", for those of the first run
    bounds: Sequence[Bound] = ()
    logarithmic: bool = False


class Claim(NamedTuple):
    text: str
    test: Test
    in_paper: bool = True


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    horizon: int
    runs: int
    races: Mapping[str, Race]
    panels: Sequence[Sequence[Panel]]  # in rows
    claims: Sequence[Claim]
    note: str  # what the paper leaves open, and where this differs from it

    def run(self, runs: int, seed: int, progress: Progress) -> dict[str, Results[Recorded]]:
        return {
            name: race.run(self.horizon, runs, seed, progress) for name, race in self.races.items()
        }
