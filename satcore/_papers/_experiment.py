"""The form in which an experiment is declared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from satcore._papers._claims import Test
from satcore.bandits import Bandit
from satcore.bounds import Bound
from satcore.evaluation import Evaluator, MDPEvaluator, Results
from satcore.evaluation._bandits import Entrant
from satcore.evaluation._progress import Progress
from satcore.evaluation._results import Recorded
from satcore.mdp import Learner, TabularMDP

_CHECKPOINTS = 200  # evenly spaced, as the papers' axes are


@dataclass(frozen=True)
class Race:
    """Policies in a bandit, or learners in an MDP."""

    title: str
    env: Bandit | TabularMDP
    threshold: float
    policies: Mapping[str, Entrant | Learner]

    def run(self, horizon: int, runs: int, seed: int, progress: Progress) -> Results[Recorded]:
        kind: Callable[..., Any] = Evaluator if isinstance(self.env, Bandit) else MDPEvaluator
        evaluator = kind(
            self.env,
            horizon,
            runs,
            self.threshold,
            seed=seed,
            checkpoints=_CHECKPOINTS,
            progress=progress,
        )
        return cast("Results[Recorded]", evaluator.run(self.policies))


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
