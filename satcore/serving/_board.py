"""The figures of one server's worker processes, in files that each of them maps into memory.

A scrape reaches one worker at random, which must answer for them all. Each worker writes only to a
*seat* of its own: a small file, which it holds by a lock. A new worker takes over a seat that has
become free and counts on from there, so that no counter falls when a worker is replaced.
"""

import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2s
from io import FileIO
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

if sys.platform != "win32":
    import fcntl


class Seats(NamedTuple):
    """A copy of every seat's figures, and which of the seats have a living worker."""

    figures: NDArray[np.float64]
    is_taken: NDArray[np.bool_]


class Board:
    """The board of a process that is alone. `own` has that many figures."""

    def __init__(self, size: int) -> None:
        self.own: NDArray[np.float64] = np.zeros(size)
        self._is_seated = True

    def read(self) -> Seats:
        return Seats(self.own[None].copy(), np.array([self._is_seated]))

    def leave(self) -> None:
        """Free the seat. The caller writes to `own` no more."""
        self._is_seated = False


def board_for(subject: Sequence[str], size: int) -> Board:
    """Take a seat beside the other workers of this server that have the same subject.

    They are the processes that one parent has started with one command line, in one process group.
    It raises OSError if it cannot write to the temporary folder.
    """
    if sys.platform == "win32":  # which has no forking servers
        return Board(size)
    home = Path(tempfile.gettempdir(), f"satcore-metrics-{os.geteuid()}")
    home.mkdir(0o700, exist_ok=True)
    found = home.lstat()
    if found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(f"{home} is not private to this user")
    _sweep(home)
    server = blake2s(ascii([os.getpgrp(), sys.argv, size, *subject]).encode(), digest_size=8)
    return _SharedBoard(home / f"{os.getppid()}-{server.hexdigest()}", size)


class _SharedBoard(Board):
    def __init__(self, folder: Path, size: int) -> None:
        self._folder, self._size = folder, size
        self._seats: list[tuple[FileIO, NDArray[np.float64]]] = []
        folder.mkdir(exist_ok=True)
        for number in count():
            self._holder = FileIO(folder / str(number), "a+")
            if _lock(self._holder, fcntl.LOCK_EX):
                break
            self._holder.close()
        # This claims the disk space now, since a write to a mapped hole could kill the process.
        self._holder.write(bytes(8 * size - self._holder.seek(0, os.SEEK_END)))
        self.own = np.frombuffer(mmap.mmap(self._holder.fileno(), 8 * size))

    def read(self) -> Seats:
        """Read the seats. Those that have been seen stay open, in case their files are removed."""
        with suppress(FileNotFoundError, ValueError):  # the next does not exist, or is still empty
            while True:
                with FileIO(self._folder / str(len(self._seats))) as file:
                    memory = mmap.mmap(file.fileno(), 8 * self._size, access=mmap.ACCESS_READ)
                    self._seats.append((FileIO(os.dup(file.fileno())), np.frombuffer(memory)))
        figures = np.array([each for _, each in self._seats]).reshape(-1, self._size)
        return Seats(figures, np.array([_is_taken(file) for file, _ in self._seats], bool))

    def leave(self) -> None:
        fcntl.flock(self._holder, fcntl.LOCK_UN)

    def __del__(self) -> None:
        for file in (getattr(self, "_holder", None), *(file for file, _ in self._seats)):
            if file is not None:
                file.close()


def _lock(file: FileIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_taken(file: FileIO) -> bool:
    if is_free := _lock(file, fcntl.LOCK_SH):
        fcntl.flock(file, fcntl.LOCK_UN)
    return not is_free


def _sweep(home: Path) -> None:
    """Remove the boards of servers that have ended: their parent is gone, and no seat is taken."""
    for folder in home.iterdir():
        with suppress(OSError, ValueError):  # another worker may be removing it too
            if not _exists(int(folder.name.partition("-")[0])) and not _has_workers(folder):
                shutil.rmtree(folder)


def _exists(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


def _has_workers(folder: Path) -> bool:
    for path in folder.iterdir():
        with FileIO(path) as file:
            if _is_taken(file):
                return True
    return False
