"""The settings that every evaluator has, checked."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._memory import length, read_list, usable_cores
from satcore._seeding import Seed, entropy_from
from satcore.evaluation._progress import Progress

_EVEN_CHECKPOINTS = _EARLY_CHECKPOINTS = 100  # by default


@dataclass(frozen=True)
class Plan:
    horizon: int
    runs: int
    entropy: int
    steps: NDArray[np.int64]
    workers: int
    executor: Executor | None
    progress: Progress

    @classmethod
    def checked(
        cls,
        horizon: int,
        runs: int,
        seed: Seed,
        checkpoints: int | Iterable[int] | None,
        workers: int | None,
        executor: Executor | None,
        progress: Progress,
    ) -> Self:
        horizon = check.whole("horizon", horizon, 1, 10**15)
        runs = check.whole("runs", runs, 1)
        if executor is not None and hasattr(executor, "get_executor"):
            raise TypeError("executor must not be a Dask client itself: give client.get_executor()")
        if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
            raise TypeError(
                f"executor must be an instance of concurrent.futures.Executor, not {executor!r}"
            )
        if not (isinstance(progress, bool) or callable(progress)):
            raise TypeError(f"progress must be a bool or a function, not {progress!r}")
        return cls(
            horizon,
            runs,
            entropy_from(seed),
            _steps(checkpoints, horizon, runs),
            usable_cores() if workers is None else check.whole("workers", workers, 1),
            executor,
            progress,
        )


def _steps(checkpoints: int | Iterable[int] | None, horizon: int, runs: int) -> NDArray[np.int64]:
    def require_room(size: int) -> None:
        # A list's entry while reading them, and then one measure of one policy.
        check.fits_in_memory(f"{runs:,} runs of {size:,} checkpoints", size * (40 + 8 * runs))

    if checkpoints is None:
        require_room(len(steps := _default_steps(horizon)))
    elif isinstance(checkpoints, Iterable):
        if isinstance(checkpoints, range):
            require_room(length(checkpoints))
        given = read_list("checkpoints", checkpoints)
        steps = [check.whole("a checkpoint", step, 1, horizon) for step in given]
        if not steps:
            raise ValueError("checkpoints is empty")
    else:
        size = min(check.whole("checkpoints", checkpoints, 1), horizon)
        require_room(size)
        steps = _even_steps(size, horizon)
    return np.unique(np.array(steps, dtype=np.int64))


def _even_steps(size: int, horizon: int) -> list[int]:
    return [horizon * (i + 1) // size for i in range(size)]


def _default_steps(horizon: int) -> list[int]:
    """Give each hundredth of the horizon, and as many steps that grow from 1 by a constant factor.

    Those end at a tenth of the horizon, where they are about as far apart as the hundredths.
    """
    if horizon <= _EVEN_CHECKPOINTS + _EARLY_CHECKPOINTS:
        return _even_steps(horizon, horizon)
    steps, step, end = {1, *_even_steps(_EVEN_CHECKPOINTS, horizon)}, 1, horizon / 10
    for left in range(_EARLY_CHECKPOINTS, 1, -1):
        step = round(step * max(end / step, 1) ** (1 / left))
        while step in steps:
            step += 1
        steps.add(step)
    return list(steps)
