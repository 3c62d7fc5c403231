"""Run the named suites, or all of them, and print their tables."""

import argparse
import importlib
import platform
from importlib.metadata import version

SUITES = (
    "rounds",
    "scaling",
    "simulation",
    "kl_steps",
    "leaps",
    "unsettled",
    "long_advice",
    "memory",
    "parallel",
    "safety",
    "cycles",
    "planning",
    "slow_mixing",
    "learners",
    "serving",
    "release",
    "deployment",
    "segments",
    "fleet",
    "thousand",
    "folds",
    "backlog",
    "beside_a_sync",
    "rebuilds",
    "status_memory",
    "many_tests",
    "experiments",
    "verdicts",
    "returning_users",
    "file_verdicts",
    "file_speed",
    "revenue",
    "context_rounds",
    "context_rewards",
    "context_serving",
    "context_shops",
    "context_learning",
    "context_batches",
    "routing",
    "routing_rounds",
    "operating",
    "logs",
    "calibration",
    "coverage",
    "refusals",
    "advice",
    "reproduce",
    "drift",
    "rehearsal",
    "default_policy",
    "league",
)
PACKAGES = ("satcore", "numpy", "numba", "pymab", "river", "mabwiser", "scipy", "mdpsolver")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    print(f"Python {platform.python_version()} on {platform.machine()}")
    print(", ".join(f"{package} {version(package)}" for package in PACKAGES))
    for suite in suites:
        importlib.import_module(f"bench.{suite}").main()


if __name__ == "__main__":
    main()
