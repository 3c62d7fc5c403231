"""The bandit experiments of Michel 2024, section 2.4."""

from functools import partial

import numpy as np

from satcore._papers._claims import (
    Rise,
    Value,
    every,
    flat,
    growing,
    lower,
    positive,
    settles,
    similar,
)
from satcore._papers._experiment import Claim, Experiment, Panel, Race
from satcore.bandits import (
    UCB1,
    BernoulliBandit,
    EpsilonGreedy,
    GaussianBandit,
    SatUCBPlus,
    Thompson,
)
from satcore.evaluation._bandits import Entrant

_MEANS = np.arange(20) / 20
_OWN = "SatUCBPlus (Algorithm 3)"
_VARIANTS = ("SatUCBPlus (by upper bound)", "SatUCBPlus (by mean)")
_CLASSICS = ("UCB1 (halved bonus)", "Epsilon-greedy", "Thompson")
_NO_HORIZON = "The report's text gives no horizon: this one is our choice."

_satisficing = partial(Value, measure="satisficing_regret")
_ordinary = partial(Value, measure="regret")


def _with_variants(threshold: float) -> dict[str, Entrant]:
    return {
        _OWN: SatUCBPlus(20, threshold),
        _VARIANTS[0]: SatUCBPlus(20, threshold, exploit="ucb"),
        _VARIANTS[1]: SatUCBPlus(20, threshold, exploit="mean"),
        "UCB1": UCB1(20, confidence="asymptotic"),
    }


def _classics(arms: int) -> dict[str, Entrant]:
    policies: list[Entrant] = [UCB1(arms, scale=0.5), EpsilonGreedy(arms), Thompson(arms)]
    return dict(zip(_CLASSICS, policies, strict=True))


def _rise(policy: str) -> Rise:
    return Rise(_satisficing("20-arms", policy), _satisficing("200-arms", policy))


FIGURE_1 = Experiment(
    name="michel-1",
    title="Michel 2024, Figure 1: satisficing against UCB1",
    horizon=100_000,
    runs=50,
    races={
        "gaussian": Race(
            "20 Gaussian arms, means 0 to 0.95", GaussianBandit(_MEANS), 0.8, _with_variants(0.8)
        )
    },
    panels=[[Panel("gaussian", "pulls"), Panel("gaussian", "satisficing_regret")]],
    claims=[
        Claim(
            "Algorithm 3 soon focuses on an arm that reaches the threshold.",
            settles(_satisficing("gaussian", _OWN), _MEANS, 0.8),
        ),
        Claim("Its satisficing regret stops growing.", flat(_satisficing("gaussian", _OWN))),
        Claim(
            "UCB1 keeps exploring, so its satisficing regret grows.",
            growing(_satisficing("gaussian", "UCB1")),
        ),
        Claim(
            "Algorithm 3 has less satisficing regret than its two variants and UCB1.",
            lower(*(_satisficing("gaussian", name) for name in (_OWN, *_VARIANTS, "UCB1"))),
        ),
    ],
    note=f"{_NO_HORIZON} UCB1 has the same bounds as Algorithm 3.",
)

FIGURE_2 = Experiment(
    name="michel-2",
    title="Michel 2024, Figure 2: satisficing against classic policies",
    horizon=30_000,
    runs=50,
    races={
        f"{arms}-arms": Race(
            f"{arms} Bernoulli arms, means 0 to {1 - 1 / arms:g}",
            BernoulliBandit(np.arange(arms) / arms),
            0.8,
            {_OWN: SatUCBPlus(arms, 0.8), **_classics(arms)},
        )
        for arms in (20, 200)
    },
    panels=[[Panel("20-arms", "satisficing_regret"), Panel("200-arms", "satisficing_regret")]],
    claims=[
        *(
            Claim(
                f"With {arms} arms, only Algorithm 3's satisficing regret stops growing.",
                every(
                    flat(_satisficing(f"{arms}-arms", _OWN)),
                    *(growing(_satisficing(f"{arms}-arms", name)) for name in _CLASSICS),
                ),
            )
            for arms in (20, 200)
        ),
        Claim(
            "Every policy has more satisficing regret with 200 arms than with 20.",
            every(*(positive(_rise(name)) for name in (_OWN, *_CLASSICS))),
        ),
        Claim(
            "UCB1 and epsilon-greedy suffer more from the added arms than Algorithm 3.",
            lower(*map(_rise, (_OWN, *_CLASSICS[:2]))),
        ),
    ],
    note=_NO_HORIZON,
)

FIGURE_3 = Experiment(
    name="michel-3",
    title="Michel 2024, Figure 3: a threshold out of reach",
    horizon=100_000,
    runs=50,
    races={
        "Gaussian": Race(
            "20 Gaussian arms, means 0 to 0.95", GaussianBandit(_MEANS), 1.0, _with_variants(1.0)
        ),
        "Bernoulli": Race(
            "20 Bernoulli arms, means 0 to 0.95",
            BernoulliBandit(_MEANS),
            1.0,
            {**_with_variants(1.0), **_classics(20)},
        ),
    },
    panels=[[Panel("Gaussian", "regret"), Panel("Bernoulli", "regret")]],
    claims=[
        claim
        for race in ("Gaussian", "Bernoulli")
        for claim in (
            Claim(
                f"{race} arms: the two variants have practically UCB1's regret.",
                every(
                    *(similar(_ordinary(race, name), _ordinary(race, "UCB1")) for name in _VARIANTS)
                ),
            ),
            Claim(
                f"{race} arms: Algorithm 3 is ahead of UCB1 for a long time (at step 10,000).",
                lower(_ordinary(race, _OWN, at=0.1), _ordinary(race, "UCB1", at=0.1)),
            ),
            Claim(
                f"{race} arms: Algorithm 3's regret finally joins UCB1's.",
                similar(_ordinary(race, _OWN), _ordinary(race, "UCB1")),
            ),
        )
    ],
    note=f"{_NO_HORIZON} The claims concern the UCB1 that has the same bounds as Algorithm 3.",
)
