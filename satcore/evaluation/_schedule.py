"""Spreads runs over threads or an executor, in batches, and gathers their outcomes."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.workspace import cancellation
from satcore.evaluation._plan import Plan
from satcore.evaluation._progress import reporting

Arrays: TypeAlias = tuple[NDArray[np.generic], ...]
Column: TypeAlias = tuple[int, type[np.generic]]  # the length and type of one array of a run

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

    name: str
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


def _sent_once(job: Job, executor: Executor) -> Job:
    """Give what stands for a job in each of its tasks: on Dask, the future of a task that has it.

    Each task would otherwise carry the whole environment. Scattered data would die with its worker.
    """
    is_dask = type(executor).__module__.startswith("distributed.")
    client = getattr(executor, "_client", None) if is_dask else None
    return job if client is None else cast("Job", client.submit(_itself, job, pure=False))


def _itself(job: Job) -> Job:
    return job


def row_bytes(columns: Sequence[Column]) -> int:
    """Give the size of one run's outcome."""
    return sum(length * np.dtype(dtype).itemsize for length, dtype in columns)


def play_all(
    jobs: Mapping[str, Job], plan: Plan, columns: Sequence[Column], bytes_per_worker: int = 0
) -> dict[str, Arrays]:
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
        _Batch(name, range(start, stop), plan.horizon)
        for name in jobs
        for start, stop in pairwise(plan.runs * part // parts for part in range(parts + 1))
    ]

    executor = plan.executor or ThreadPoolExecutor(plan.workers, thread_name_prefix="satcore")
    pending: dict[Future[Arrays], _Batch] = {}
    try:
        with reporting(plan.progress) as report:
            sent = {name: _sent_once(job, executor) for name, job in jobs.items()}
            for batch in batches:
                pending[executor.submit(_play, sent[batch.name], batch)] = batch
            while pending:
                for future in wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done:
                    batch = pending.pop(future)
                    if future.exception() and executor is plan.executor and batch.retries:
                        batch.retries -= 1
                        pending[executor.submit(_play, sent[batch.name], batch)] = batch
                    else:
                        _gather(future, batch, gathered)
                done = sum(batch.steps_done for batch in batches)
                report(done, len(jobs) * plan.runs * plan.horizon)
    finally:
        for batch in batches:
            batch.cancelled = True
        for future in pending:
            future.cancel()
        if executor is not plan.executor:
            executor.shutdown(wait=not pending)
    return gathered


def _gather(future: Future[Arrays], batch: _Batch, gathered: Mapping[str, Arrays]) -> None:
    try:
        outcome = future.result()
    except Exception as error:
        error.add_note(f"while running the policy {batch.name!r}")
        raise
    for array, rows in zip(gathered[batch.name], outcome, strict=True):
        array[batch.runs.start : batch.runs.stop] = rows
    batch.steps_done = len(batch.runs) * batch.horizon
