"""What tests share: every variant of every policy, and a few checks."""

import inspect
import os
import random
import subprocess
import sys
import textwrap
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from scipy import stats

import satcore as sc
from reference import bandits
from satcore.bandits._policy import labels_of, rules

STORED = Path(__file__).parent / "stored"


@dataclass(frozen=True)
class Variant:
    name: str
    options: dict

    def __str__(self):
        options = self.options.items()
        values = (k if k == "limits" else getattr(v, "__name__", v) for k, v in options)
        return "-".join([self.name, *map(str, values)])

    @cached_property
    def satisfices(self):
        return "threshold" in inspect.signature(getattr(sc, self.name)).parameters

    @property
    def saves(self):
        return not any(map(callable, self.options.values()))

    def arguments(self, threshold):
        return {**self.options, "threshold": threshold} if self.satisfices else self.options

    def policy(self, arms, threshold=0.6, seed=0):
        return getattr(sc, self.name)(arms, **self.arguments(threshold), seed=seed)

    def add_arm(self, policy, arm):
        policy.add_arm(arm)

    def reference(self, arms, threshold=0.6):
        return getattr(bandits, self.name)(arms, **self.arguments(threshold))


class EqualCosts(Variant):
    def policy(self, arms, threshold=0.6, seed=0):
        return super().policy(dict.fromkeys(labels_of(arms), 1), threshold, seed)

    def add_arm(self, policy, arm):
        policy.add_arm(arm, 1)


# A policy without a reference rule stops the whole suite here.
VARIANTS = [Variant(name, each) for name in rules() for each in getattr(bandits, name).VARIANTS]
VARIANTS.append(Variant("IndexPolicy", {"index": bandits.moss}))
every_variant = pytest.mark.parametrize("variant", VARIANTS, ids=str)
every_rule = pytest.mark.parametrize("variant", [Variant(name, {}) for name in rules()], ids=str)
# These keep the contract too, but have their references elsewhere.
MEASURING = [
    EqualCosts("Cheapest", {}),
    Variant("SatThompson", {"limits": {"slow": sc.AtMost(0.1)}}),
]
any_variant = pytest.mark.parametrize("variant", VARIANTS + MEASURING, ids=str)
any_rule = pytest.mark.parametrize("variant", every_rule.args[1] + MEASURING, ids=str)
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


def play(policy, steps, seed=0):
    """The choices on rewards that depend only on the seed and the arms' positions."""
    rng, arms, choices = random.Random(seed), policy.arms, []
    for _ in range(steps):
        choices.append(policy.select())
        policy.update(choices[-1], rng.random() * (1 + arms.index(choices[-1])) / len(arms))
    return choices


def assert_drawn_from(draws, chances):
    """Each count lies within its exact binomial range."""
    counts = Counter(draws)
    assert counts.keys() <= chances.keys()
    for arm, chance in chances.items():
        low, high = stats.binom.interval(1 - 1e-7, len(draws), min(chance, 1))
        assert low <= counts[arm] <= high, f"{arm!r}: {counts[arm]} of {len(draws)}, at {chance}"


def sale(rng, chance, size=30):
    """A reward of the revenue family: 0, or a log-normal amount."""
    return rng.lognormvariate(0, 1) * size if rng.random() < chance else 0.0


def totals_of_rewards(rewards):
    """Adds up a mapping from each arm to a list of its rewards."""
    figures = [
        (len(each), sum(each), sum(x > 0 for x in each), sum(x * x for x in each))
        for each in rewards.values()
    ]
    return sc.Totals(rewards, *([row[i] for row in figures] for i in range(4)))


def data_file(name):
    path = Path(os.environ.get("SATCORE_DATA", Path(__file__).parents[2] / "shared/data"), name)
    if not path.exists():
        pytest.skip(f"{name} is missing: point SATCORE_DATA at the folder that holds it")
    return path


def run_python(code, **variables):
    """The output of a fresh interpreter."""
    done = subprocess.run(
        [sys.executable, "-P", "-c", textwrap.dedent(code)],
        capture_output=True,
        text=True,
        env={**os.environ, **variables},
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def in_a_fork(function):
    """The small whole numbers that a function gives in a child process."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writer, bytes(function()))
        os._exit(0)
    os.waitpid(child, 0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        return list(pipe.read())


def assert_answers_ctrl_c(setup, endless_call, afterwards="pass"):
    """The call, which would take hours, raises KeyboardInterrupt, and the process can exit.

    The signal comes from a timer of the system, since a thread of Python's would need the GIL.
    """
    code = f"""
import ctypes
import signal
import sys
import traceback
import numpy as np
import satcore as sc
{textwrap.dedent(setup)}
def set_timer():
    if sys.platform == "win32":
        timer, press = ctypes.byref(ctypes.c_void_p()), ctypes.pythonapi.PyErr_SetInterrupt
        ctypes.windll.kernel32.CreateTimerQueueTimer(timer, None, press, None, 300, 0, 0)
    else:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
def interrupt(_, frame):
    if any("importlib" in entry.filename for entry in traceback.extract_stack(frame)):
        set_timer()  # a lazy import is not yet the call's work
    else:
        raise KeyboardInterrupt
signal.signal(getattr(signal, "SIGALRM", signal.SIGINT), interrupt)
set_timer()
try:
    {endless_call}
except KeyboardInterrupt:
    {afterwards}
    print("interrupted")
"""
    assert run_python(code) == "interrupted\n"
