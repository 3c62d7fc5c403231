"""Chooses for a whole table of contexts at once, as a nightly job does."""

import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.contextual.batches import Batch
from satcore._memory import usable_cores
from satcore._notebook import frame
from satcore._stats.families import Floats
from satcore.bandits._status import ArmT_co
from satcore.contextual._columns import columns_of, is_sparse
from satcore.contextual._features import Features

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_ENTRIES = 1 << 19  # that one thread encodes at once
_TELLING_ROWS = 64  # by which one table is told from another


@dataclass(frozen=True, eq=False, repr=False)
class Choices(Generic[ArmT_co]):
    """An arm for each row of a table, in the rows' order.

    Attributes:
        arms: The arms.
        propensities: The probability with which each was drawn.
    """

    arms: list[ArmT_co]
    propensities: NDArray[np.float64]
    _index: object = None
    _all_arms: Sequence[ArmT_co] = ()

    def __len__(self) -> int:
        return len(self.arms)

    def to_frame(self) -> "DataFrame":
        """Give a pandas frame of "arm" and "propensity", with the index of any pandas table."""
        # All the arms decide the column's type, so that it is the same for any rows, or for none.
        kind = frame({"arm": self._all_arms or self.arms})["arm"].dtype
        found = frame({"arm": self.arms, "propensity": self.propensities}).astype({"arm": kind})
        index: Any = self._index
        return found if index is None else found.set_axis(index)

    def __repr__(self) -> str:
        return f"<Choices for {len(self):,} rows>"


def checked_shares(explore: object, trial: object) -> tuple[float, float]:
    shares = check.real("explore", explore, 0, 1), check.real("trial", trial, 0, 1)
    if sum(shares) > 1:
        raise ValueError(f"explore and trial, {explore} and {trial}, add up to more than 1")
    return shares


class Table:
    """The contexts of a batch. An array is read a part at a time, so that it is never copied."""

    def __init__(self, contexts: object, features: Features) -> None:
        self._features, self._encoder = features, features._encoder
        self.index = getattr(contexts, "index", None) if hasattr(contexts, "iloc") else None
        table: Any = contexts
        if is_sparse(table):
            table = table.tocsr()
        elif not (type(table) is np.ndarray and table.ndim == 2 and table.dtype.kind == "f"):
            table = columns_of(contexts, "contexts")
            self.rows, self._array = table.rows, None
            self._columns = features._own_columns(table, "the context", False)
            if hasattr(contexts, "columns") or isinstance(contexts, Mapping):
                features._require_all(table, "the table")  # as after a mistake in its query
            return
        self.rows, self._array = table.shape[0], table
        check.fits_in_memory(f"{self.rows:,} choices", 40 * self.rows)
        features._own_columns(columns_of(table[:1], "contexts"), "the context", False)

    def encoded(self, start: int, end: int) -> Floats:
        if self._array is None:
            columns = [column[start:end] for column in self._columns]
        else:
            part = columns_of(self._array[start:end], "contexts")
            columns = self._features._own_columns(part, "the context", False)
        inputs = np.zeros((min(end, self.rows) - start, self._encoder.width))
        self._encoder.encode_columns(columns, inputs, start)
        return inputs

    def fingerprint(self) -> int:
        """Give a number for the length and the first rows, whichever form the table has."""
        first = self.encoded(0, _TELLING_ROWS) + 0.0 if self.rows else np.zeros(0)  # without -0.0
        return int(self.rows) << 32 | zlib.crc32(first.astype("<f8").tobytes())

    def _numbers(self, start: int, end: int) -> Floats | None:
        """Give some rows as they are, if all the features are plain numbers."""
        if not (self._encoder.all_numbers and self._features.width):
            return None
        if self._array is not None:
            part = self._array[start:end]
            return np.require(part.toarray() if is_sparse(part) else part, np.float64, ["A"])
        if any(column.dtype == object for column in self._columns):
            return None
        return np.stack([column[start:end] for column in self._columns]).T

    def choose(self, batch: Batch) -> None:
        size = min(batch.rows_at_once, 1 + _MOST_ENTRIES // self._encoder.width)

        def choose_part(number: int) -> None:
            start, end = number * size, (number + 1) * size
            numbers = self._numbers(start, end)
            if numbers is None or not batch.choose(start, numbers, self._encoder):
                batch.choose(start, self.encoded(start, end), None)

        _on_all_cores(choose_part, -(-self.rows // size))


def _on_all_cores(work: Callable[[int], None], parts: int) -> None:
    """Do the parts in their order, here and on other threads. The earliest failure is raised."""
    numbers, lock, failures = iter(range(parts)), threading.Lock(), dict[int, BaseException]()

    def take_parts() -> None:
        number: int | None = -1
        try:
            while not failures:
                with lock:
                    number = next(numbers, None)
                if number is None:
                    return
                work(number)
        except BaseException as error:  # Ctrl-C too, since the other threads must stop
            failures[number or 0 if isinstance(error, Exception) else -1] = error

    others = [threading.Thread(target=take_parts) for _ in range(min(usable_cores(), parts) - 1)]
    try:
        for thread in others:
            thread.start()
        take_parts()
    except BaseException as error:  # Those that have started must stop.
        failures[-1] = error
    for thread in filter(threading.Thread.is_alive, others):
        thread.join()
    if failures:
        raise failures[min(failures)]
