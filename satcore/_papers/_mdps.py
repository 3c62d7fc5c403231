"""The MDPs of Michel 2024, section 3. The report has no figure for them."""

from functools import partial

from satcore._papers._claims import Value, every, flat, growing, lower, within
from satcore._papers._experiment import Claim, Experiment, Panel, Race
from satcore.bounds import michel_theorem_5
from satcore.mdp import (
    GOSPRL,
    PSRL,
    UCRL2,
    DeterministicMDP,
    SatCycle,
    SatPSRL,
    SatRL,
    SatUCRL,
    river_swim,
)

# Its cycles have the means 0.2, 0.4, 0.5 and 0.9, so both gaps to a threshold of 0.7 are 0.2.
_ROOMS = DeterministicMDP([[0, 1], [0, 2], [2, 1]], [[0.2, 0.3], [0.7, 1.0], [0.4, 0.8]])
_THEOREM_5 = michel_theorem_5(3, 2, optimal_gap=0.2, unsatisfying_gap=0.2)
_CYCLERS = {
    "SatCycle (Howard)": SatCycle(3, 2, 0.7),
    "SatCycle (Karp)": SatCycle(3, 2, 0.7, planner="karp"),
    "SatCycle (value iteration)": SatCycle(3, 2, 0.7, planner="value_iteration"),
}
_SATISFICERS = {
    "SatUCRL": SatUCRL(6, 2, 0.3),
    "SatPSRL": SatPSRL(6, 2, 0.3),
    "SatRL": SatRL(6, 2, 0.3),
}
_NOTE = "The report has no such figure: the model, the horizon and the runs are our choice."

_in_rooms = partial(Value, "rooms", measure="unsatisfying_steps")
_in_river = partial(Value, "river", measure="unsatisfying_steps")

DETERMINISTIC = Experiment(
    name="michel-cycles",
    title="Michel 2024, Algorithm 4 and Theorem 5: deterministic transitions",
    horizon=50_000,
    runs=50,
    races={
        "rooms": Race(
            "3 states, 2 actions, best gain 0.9",
            _ROOMS,
            0.7,
            {**_CYCLERS, "UCRL2": UCRL2(3, 2), "Random actions": GOSPRL(3, 2, targets=0)},
        )
    },
    panels=[
        [
            Panel("rooms", "unsatisfying_steps", [_THEOREM_5], logarithmic=True),
            Panel("rooms", "satisficing_regret", logarithmic=True),
        ]
    ],
    claims=[
        Claim(
            "Algorithm 4's unsatisfying steps stop growing, with each planner.",
            every(*(flat(_in_rooms(name)) for name in _CYCLERS)),
        ),
        Claim(
            "Their mean stays under the bound of Theorem 5.",
            every(*(within(_in_rooms(name), _THEOREM_5) for name in _CYCLERS)),
        ),
    ],
    note=_NOTE,
)

RIVER_SWIM = Experiment(
    name="river-swim",
    title="Michel 2024, section 3.3: the general case, on RiverSwim",
    horizon=300_000,
    runs=20,
    races={
        "river": Race(
            "RiverSwim, 6 states, best gain 0.43",
            river_swim(),
            0.3,
            {**_SATISFICERS, "PSRL": PSRL(6, 2), "UCRL2": UCRL2(6, 2)},
        )
    },
    panels=[
        [
            Panel("river", name, logarithmic=True)
            for name in ("unsatisfying_steps", "window_shortfall")
        ]
    ],
    claims=[
        Claim(
            "The satisficing learners' unsatisfying steps stop growing, and UCRL2's do not.",
            every(*(flat(_in_river(name)) for name in _SATISFICERS), growing(_in_river("UCRL2"))),
            in_paper=False,
        ),
        Claim(
            "Each has fewer of them than UCRL2.",
            every(*(lower(_in_river(name), _in_river("UCRL2")) for name in _SATISFICERS)),
            in_paper=False,
        ),
    ],
    note=_NOTE,
)
