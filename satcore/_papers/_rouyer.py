"""The experiments of Rouyer, Ortner and Auer 2024, section 5."""

from functools import partial

import numpy as np

from satcore._papers._claims import Value, every, flat, linear, lower
from satcore._papers._experiment import Claim, Experiment, Panel, Race
from satcore.bandits import UCB1, BernoulliBandit, SatUCB, UncertainUCB

_MEANS = np.arange(8, 0, -1) / 8
_MEASURES = ("regret", "sufficient_regret", "satisficing_regret")
_NOTE = (
    "The paper's text gives no horizon: this one is our choice. "
    "Its bands are one standard deviation, and ours two standard errors."
)

_sufficient = partial(Value, measure="sufficient_regret")


def _race(threshold: float, lowered: float = 0.0) -> Race:
    level = threshold - lowered
    return Race(
        f"8 Bernoulli arms, means {0.125 - lowered:g} to {1 - lowered:g}"
        + (" (not in the paper)" if lowered else ""),
        BernoulliBandit(_MEANS - lowered),
        level,
        {"SatUCB": SatUCB(8, level), "UncertainUCB": UncertainUCB(8, level), "UCB1": UCB1(8)},
    )


FIGURE_1 = Experiment(
    name="rouyer-1",
    title="Rouyer, Ortner and Auer 2024, Figure 1: balanced gaps",
    horizon=100_000,
    runs=10,
    races={"balanced": _race(0.5625)},
    panels=[[Panel("balanced", measure) for measure in _MEASURES]],
    claims=[
        Claim("SatUCB's ordinary regret is linear.", linear(Value("balanced", "SatUCB", "regret"))),
        Claim(
            "Its satisficing and sufficient regret are nearly constant.",
            every(*(flat(Value("balanced", "SatUCB", measure)) for measure in _MEASURES[:0:-1])),
        ),
        Claim(
            "Satisficing and sufficient regret behave alike: both put SatUCB first.",
            every(
                *(
                    lower(
                        *(Value("balanced", name, m) for name in ("SatUCB", "UCB1", "UncertainUCB"))
                    )
                    for m in _MEASURES[:0:-1]
                )
            ),
        ),
        Claim(
            "UCB1 beats UncertainUCB in ordinary, sufficient and satisficing regret.",
            every(
                *(
                    lower(Value("balanced", "UCB1", m), Value("balanced", "UncertainUCB", m))
                    for m in _MEASURES
                )
            ),
        ),
    ],
    note=_NOTE,
)

_UNBALANCED = {
    "left": ("Just below the best arm", 0.999, 0.0),
    "right": ("Just below the third arm", 0.749, 0.0),
    "left-lowered": ("Just below the best arm, all lowered by 0.1", 0.999, 0.1),
    "right-lowered": ("Just below the third arm, all lowered by 0.1", 0.749, 0.1),
}

FIGURE_2 = Experiment(
    name="rouyer-2",
    title="Rouyer, Ortner and Auer 2024, Figure 2: a threshold 0.001 below an arm",
    horizon=100_000,
    runs=10,
    races={race: _race(level, lowered) for race, (_, level, lowered) in _UNBALANCED.items()},
    panels=[
        [Panel(half + row, "sufficient_regret") for half in ("left", "right")]
        for row in ("", "-lowered")
    ],
    claims=[
        claim
        for race, (where, _, lowered) in _UNBALANCED.items()
        for claim in (
            Claim(
                f"{where}: SatUCB's sufficient regret appears linear.",
                linear(_sufficient(race, "SatUCB")),
                in_paper=not lowered,
            ),
            Claim(
                f"{where}: UncertainUCB is more robust, with less sufficient regret.",
                lower(_sufficient(race, "UncertainUCB"), _sufficient(race, "SatUCB")),
                in_paper=not lowered,
            ),
        )
    ],
    note=f"{_NOTE} With the paper's means the best arm pays 1 every time, so it never drops below "
    "the threshold. The second row lowers every mean and the threshold by 0.1, so that it can.",
)
