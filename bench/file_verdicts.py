"""How often a verdict on a file is wrong, and how often it finds a true lift, beside gbstats."""

import json
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

import satcore as sc
from bench.common import in_fresh_process, show, verdict
from bench.newsroom import on_all_cores
from bench.simulated_exports import Design, simulate
from satcore import logs

FILES = 1000
PEER_PYTHON = Path(sys.prefix, "gbstats/bin/python")  # which `make bench` sets up
EQUAL = [
    Design("split and rate change", changes=True),
    Design("the same, 20 views a user", changes=True, views_a_user=20),
    *(Design(f"{views} views a user", views_a_user=views) for views in (1, 5, 20, 100)),
    Design("a third of an arm's rows repeated", repeated=1 / 3),
    Design("a quarter of the users in all arms", views_a_user=20, strays=0.25),
    Design("revenue, a fifth refunded", sigma=1, refunds=0.2),
]
UNEQUAL = [
    *(Design(f"5%, +{lift:.0%}", lift=lift) for lift in (0.14, 0.22)),
    *(Design(f"50%, +{lift:.0%}", rate=0.5, lift=lift) for lift in (0.03, 0.05)),
    Design("5%, +35%, split 90:10", lift=0.35, control_share=0.9),
    Design("2%, +70%, 10 arms", arms=10, rows=40_000, rate=0.02, lift=0.7),
    Design("revenue, +35%", lift=0.35, sigma=1),
]
RATES, COUNTS = (0.0001, 0.001, 0.01, 0.1, 0.5, 0.9), (50, 1000, 30_000, 1_000_000)
BESIDE = [(1_000_000, 0.0005), (10_000, 0.05)]  # the other arms of each test in that table

Sums = dict[str, list[list[float]]]


class Judged(NamedTuple):
    """What one file gave. A sign is 1 for an arm that is proven better, and -1 for a worse one."""

    signs: list[int]
    fixed_signs: list[int]
    covered: float  # the share of the arms whose interval holds the true mean
    sums: Sums


def judge_a_file(design: Design, seed: int) -> Judged:
    export = simulate(design, np.random.default_rng(seed))
    with TemporaryDirectory() as folder:
        path = export.write(Path(folder, "test.csv"))
        totals = logs.read_totals(path, arm="variant", reward="converted")
    usual, fixed = sc.verdict(totals), sc.verdict(totals, fixed_horizon=True)
    signs = (
        [(c.outcome == "better") - (c.outcome == "worse") for c in each.comparisons.values()]
        for each in (usual, fixed)
    )
    mean = design.rate
    if design.sigma is not None:  # a refund is a row too
        mean *= 40 * (1 - design.refunds) / (1 + design.rate * design.refunds)
    covered = np.mean([low <= mean <= high for low, high in usual.intervals.values()])
    return Judged(next(signs), next(signs), float(covered), export.sums())


def released_winners(path: str, is_revenue: bool) -> list[int]:
    """Give the arm that beats the control in each of some totals, or 0."""
    winners = []
    for arms in json.loads(Path(path).read_bytes()):
        counts, sums, squares, sales = np.transpose(arms)
        totals = sc.Totals(range(len(arms)), counts, sums, sales, squares)
        found = sc.verdict(totals, family="revenue" if is_revenue else "bernoulli")
        winners.append(found.beats_control * (found.leader or 0))
    return winners


def rivals(design: Design, files: Sequence[Judged]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give the winners of 0.2.0, and the signs of gbstats: by view, by user, and read once."""
    sums = [each.sums for each in files]
    command = [PEER_PYTHON, Path(__file__).with_name("gbstats_proofs.py")]
    peer = json.loads(subprocess.check_output(command, input=json.dumps(sums).encode()))
    with TemporaryDirectory() as folder:
        (path := Path(folder, "totals.json")).write_text(json.dumps([s["views"] for s in sums]))
        is_revenue = design.sigma is not None
        winners = in_fresh_process(released_winners, str(path), is_revenue, released="0.2.0")
    return np.array(winners), np.array(peer)


def z_test_proves(arms: list[list[float]]) -> bool:
    """Test the second arm against the first, two-sided, with the pooled variance."""
    counts, sums, squares, _ = np.transpose(arms[:2])
    variance = squares.sum() / counts.sum() - (sums.sum() / counts.sum()) ** 2
    z = np.diff(sums / counts)[0] / np.sqrt(variance * (1 / counts).sum())
    return bool(z > -ndtri(0.025 / (len(arms) - 1)))


def false_proofs() -> None:
    rows = [["Traffic", "Arms", "satcore", "Goal", "Fixed horizon", "Arms covered"]]
    rows[0] += ["0.2.0, better only", "gbstats by view", "by user"]
    for design, arms in product(EQUAL, (2, 10)):
        files = on_all_cores(partial(judge_a_file, design._replace(arms=arms)), range(FILES))
        winners, peer = rivals(design, files)
        usual, fixed = np.mean([(any(f.signs), any(f.fixed_signs)) for f in files], axis=0)
        others = np.mean(winners > 0), *peer[:, :2].any(axis=2).mean(axis=0)
        covered = "" if design.changes else f"{np.mean([each.covered for each in files]):.1%}"
        rows.append([design.name, str(arms), f"{usual:.1%}", verdict("5%", bool(usual <= 0.05))])
        rows[-1] += [f"{fixed:.1%}", covered, *(f"{each:.1%}" for each in others)]
    show(f"Of {FILES:,} files with equal arms, those in which any arm is proven to differ", rows)


def power() -> None:
    rows = [["Test", "satcore", "0.2.0", "Goal", "gbstats", "Fixed horizon", "z-test", "Goal"]]
    rows[0].append("gbstats, fixed")
    for design in UNEQUAL:
        files = on_all_cores(partial(judge_a_file, design), range(FILES))
        winners, peer = rivals(design, files)
        usual = np.mean([each.signs[0] > 0 for each in files])
        fixed = np.mean([each.fixed_signs[0] > 0 for each in files])
        before, z = np.mean(winners == 1), np.mean([z_test_proves(f.sums["views"]) for f in files])
        sequential, _, once = (peer[:, :, 0] > 0).mean(axis=0)
        rows.append([design.name, f"{usual:.1%}", f"{before:.1%}"])
        rows[-1] += [verdict("5 points", bool(usual >= before - 0.05)), f"{sequential:.1%}"]
        rows[-1] += [f"{fixed:.1%}", f"{z:.1%}", verdict("3 points", bool(fixed >= z - 0.03))]
        rows[-1].append(f"{once:.1%}")
    show(f"Of {FILES:,} files of independent rows, those that prove the better arm", rows)


def coverage_at(rate: float) -> list[float]:
    """Give, for each count, the share of the tests in which an arm's interval holds its rate."""
    rng, shares = np.random.default_rng(0), []
    for count in COUNTS:
        counts, rates = zip((count, rate), *BESIDE, strict=True)
        tests = (
            sc.Totals(range(3), counts, sums) for sums in rng.binomial(counts, rates, (FILES, 3))
        )
        intervals = (sc.verdict(totals).intervals[0] for totals in tests)
        shares.append(sum(low <= rate <= high for low, high in intervals) / FILES)
    return shares


def coverage() -> None:
    rows = [["Rate", *(f"{count:,} views" for count in COUNTS), "Goal", "0.2.0 at worst"]]
    for rate, shares in zip(RATES, on_all_cores(coverage_at, RATES), strict=True):
        before = min(in_fresh_process(coverage_at, rate, released="0.2.0"))
        rows.append([f"{100 * rate:g}%", *(f"{share:.1%}" for share in shares)])
        rows[-1] += [verdict("93%", min(shares) >= 0.93), f"{before:.1%}"]
    show(f"Of {FILES:,} tests, those in which an arm's 95% interval holds its rate", rows)


def main() -> None:
    false_proofs()
    power()
    coverage()
