"""Spreads runs over threads or an executor, in batches, and gathers their outcomes."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.workspace import cancellation
from satcore.evaluation._dask import is_dask, send_once
from satcore.evaluation._plan import Plan
from satcore.evaluation._progress import reporting

Arrays: TypeAlias = tuple[NDArray[np.generic], ...]
Column: TypeAlias = tuple[int, type[np.generic]]  # the length and type of one array of a run

KeyT = TypeVar("KeyT")

_POLL_SECONDS = 0.1
_BATCHES_PER_WORKER = 8
_BATCHES_FOR_AN_EXECUTOR = 64  # whose number of workers is unknown


class Runnable(Protocol):
    @property
    def step(self) -> int: ...
    def advance(self) -> None: ...
    def outcome(self) -> Arrays: ...


Job: TypeAlias = Callable[[int], Runnable]  # starts the run of that number


@dataclass
class _Batch:
    """Shared with a thread; another process gets a copy, and so can only report at its end."""

    runs: range
    horizon: int
    steps_done: int = 0
    cancelled: bool = False
    retries: int = 2  # Dask fails a finished task if its worker dies before the result is fetched


def _play(job: Job, batch: _Batch) -> Arrays:
    context = copy_context()
    context.run(cancellation.set, lambda: batch.cancelled)  # for a single step that takes long
    return context.run(_play_runs, job, batch)


def _play_runs(job: Job, batch: _Batch) -> Arrays:
    outcomes = []
    for finished, number in enumerate(batch.runs):
        run = job(number)
        while run.step < batch.horizon:
            if batch.cancelled:
                return ()
            run.advance()
            batch.steps_done = finished * batch.horizon + run.step
        outcomes.append(run.outcome())
    return tuple(np.stack(rows) for rows in zip(*outcomes, strict=True))


def _play_apart(job: Job, horizon: int, runs: range) -> Arrays:
    return _play(job, _Batch(runs, horizon))


def _submitter(job: Job, executor: Executor, horizon: int) -> Callable[[_Batch], Future[Arrays]]:
    """Give what submits one of a job's batches."""
    if not is_dask(executor):
        return lambda batch: executor.submit(_play, job, batch)
    submit = send_once(partial(_play_apart, job, horizon), executor)
    return lambda batch: submit(batch.runs)


def row_bytes(columns: Sequence[Column]) -> int:
    """Give the size of one run's outcome."""
    return sum(length * np.dtype(dtype).itemsize for length, dtype in columns)


def play_all(
    jobs: Mapping[KeyT, Job], plan: Plan, columns: Sequence[Column], bytes_per_worker: int = 0
) -> dict[KeyT, Arrays]:
    """Play every run, and give each job an array for each column, with a row for each run."""
    check.fits_in_memory(
        f"the results of {plan.runs:,} runs of each policy",
        len(jobs) * plan.runs * row_bytes(columns) + plan.workers * bytes_per_worker,
    )
    gathered = {
        name: tuple(np.empty((plan.runs, length), dtype) for length, dtype in columns)
        for name in jobs
    }
    parts = _BATCHES_PER_WORKER * plan.workers
    if plan.executor is not None:
        parts = max(parts, _BATCHES_FOR_AN_EXECUTOR)
    parts = min(parts, plan.runs)
    batches = [
        (name, _Batch(range(start, stop), plan.horizon))
        for name in jobs
        for start, stop in pairwise(plan.runs * part // parts for part in range(parts + 1))
    ]

    executor = plan.executor or ThreadPoolExecutor(plan.workers, thread_name_prefix="satcore")
    pending: dict[Future[Arrays], tuple[KeyT, _Batch]] = {}
    try:
        with reporting(plan.progress) as report:
            submit = {name: _submitter(job, executor, plan.horizon) for name, job in jobs.items()}
            for name, batch in batches:
                pending[submit[name](batch)] = name, batch
            while pending:
                for future in wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done:
                    name, batch = pending.pop(future)
                    if future.exception() and executor is plan.executor and batch.retries:
                        batch.retries -= 1
                        pending[submit[name](batch)] = name, batch
                    else:
                        _gather(future, name, batch, gathered[name])
                done = sum(batch.steps_done for _, batch in batches)
                report(done, len(jobs) * plan.runs * plan.horizon)
    finally:
        for _, batch in batches:
            batch.cancelled = True
        for future in pending:
            future.cancel()
        if executor is not plan.executor:
            executor.shutdown(wait=not pending)
    return gathered


def _gather(future: Future[Arrays], name: object, batch: _Batch, gathered: Arrays) -> None:
    try:
        outcome = future.result()
    except Exception as error:
        error.add_note(f"while running the policy {name!r}")
        raise
    for array, rows in zip(gathered, outcome, strict=True):
        array[batch.runs.start : batch.runs.stop] = rows
    batch.steps_done = len(batch.runs) * batch.horizon
