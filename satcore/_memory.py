"""Refuses work that cannot fit in memory, before it starts.

Unix grants memory that it does not have, and kills the process once that is used. So waiting for a
MemoryError is not enough.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

import numpy as np

ItemT = TypeVar("ItemT")

# The most items that are read from an iterable without a length, which may be endless.
MOST_ITEMS = 10_000_000
MOST_ROWS = 100_000_000  # the same for a catalogue or a batch of rewards, which can be longer
CHECK_EVERY = 1 << 16  # items, while an iterable is read; a power of 2

BYTES_PER_ENTRY = 8  # of a list or an array
BYTES_PER_NUMBER = 40  # an entry of a list, with an int or a float of its own
_SMALL = 16 * 2**20  # bytes: less than importing NumPy takes, so not worth looking up the limits
_MOST_DIMENSIONS = 64  # of a NumPy array
_PROCESS = Path("/proc/self")


class TooLargeError(ValueError, MemoryError):
    """A request that cannot fit in memory: a bad argument, refused before memory runs out."""


def fits_in_memory(what: str, size: int) -> None:
    """Raise TooLargeError if `size` more bytes would pass the tightest limit on this process."""
    if size <= _SMALL:
        return
    limit = min(_limits(), key=lambda each: each.room, default=_Limit("a process", sys.maxsize))
    if size > limit.room:
        raise TooLargeError(
            f"{what} would take {_amount(size)} of memory, "
            f"and {limit.name} leaves room for {_amount(max(0, limit.room))}"
        )


def array_fits(name: str, values: object, bytes_per_entry: int = BYTES_PER_ENTRY) -> None:
    """Check that there is room to copy an array or nested sequences, judging by the first row.

    A range, a broadcast array or a list that repeats one row is far smaller than its copy.
    """
    entries = 1
    for _ in range(_MOST_DIMENSIONS):
        if isinstance(values, np.ndarray):
            entries *= values.size
            break
        if isinstance(values, str | bytes | memoryview) or not isinstance(values, Sequence):
            break
        entries *= length(values)
        if isinstance(values, range):
            bytes_per_entry = BYTES_PER_NUMBER  # NumPy makes a list of it first
        values = next(iter(values), None)
    fits_in_memory(f"the {entries:,} entries of {name}", entries * bytes_per_entry)


def rest_fits(name: str, values: object, read: int, most: int) -> None:
    """Check that reading an iterable into a list may go on, after `read` items.

    One with a length is refused if the rest cannot fit. One without is refused after `most` items,
    or sooner if memory runs short.
    """
    if isinstance(values, Sized) and (size := length(values)) >= read:
        item_bytes = BYTES_PER_NUMBER if isinstance(values, range) else BYTES_PER_ENTRY
        fits_in_memory(f"the {size:,} items of {name}", (size - read) * item_bytes)
    elif read > most:
        raise TooLargeError(
            f"{name} gave more than {most:,} items, and may be endless: if it is not, pass a list"
        )
    else:
        # The list is copied as it grows, and the size of the next items is unknown.
        fits_in_memory(
            f"reading on from {name}, which gave {read:,} items and may be endless,",
            read * BYTES_PER_ENTRY + 2 * _SMALL,
        )


def read_list(name: str, values: Iterable[ItemT], most: int = MOST_ITEMS) -> list[ItemT]:
    """Make a list of an iterable, unless `rest_fits` refuses it."""
    items: list[ItemT] = []
    iterator = iter(values)
    while len(chunk := list(islice(iterator, CHECK_EVERY))) == CHECK_EVERY:
        items += chunk
        rest_fits(name, values, len(items), most)
    return items + chunk


def length(values: Sized) -> int:
    """Give `len(values)`, even for a range that is too long for `len`."""
    if isinstance(values, range) and values:
        return (values[-1] - values[0]) // values.step + 1
    return len(values)


def _amount(size: int) -> str:
    if size < 2**30:
        return f"{size / 2**20:,.0f} MiB"
    return f"{size / 2**30:,.1f} GiB"


class _Limit(NamedTuple):
    name: str
    room: int  # in bytes


def _limits() -> Iterator[_Limit]:
    """Give each limit on this process. On Linux, what the process already uses is taken off."""
    import psutil

    mapped = private = data = 0
    with suppress(OSError, psutil.Error):  # A sandbox may hide /proc, which psutil reads.
        if sys.platform == "linux":
            used = psutil.Process().memory_info()
            mapped, private, data = used.vms, used.rss - used.shared, used.data
        yield _Limit("this machine", psutil.virtual_memory().total - private)
    for size in _cgroup_limits():
        yield _Limit("this process's cgroup (its container)", size - private)
    if sys.platform != "win32":
        import resource

        for name, kind, taken in (
            ("this process's RLIMIT_AS (ulimit -v)", resource.RLIMIT_AS, mapped),
            ("this process's RLIMIT_DATA (ulimit -d)", resource.RLIMIT_DATA, data),
        ):
            if (size := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield _Limit(name, size - taken)


def _cgroup_limits() -> Iterator[int]:
    """Give the memory limits of this process's cgroups and of their parents, in v1 and v2."""
    groups = {}  # by controller, which is "" in v2
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), PurePosixPath(path)))
    for line in _lines(_PROCESS / "mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind == "cgroup2":
            group, file = groups.get(""), "memory.max"
        elif kind == "cgroup" and "memory" in options.split(","):
            group, file = groups.get("memory"), "memory.limit_in_bytes"
        else:
            continue
        root, folder = mount.split(" ")[3:5]  # a container mounts only its own part of the tree
        if group is None or ".." in group.parts or not group.is_relative_to(root):
            continue
        inner = group.relative_to(root)
        for each in (inner, *inner.parents):
            yield from (int(size) for size in _lines(Path(folder, each, file)) if size != "max")


def _lines(path: Path) -> list[str]:
    """Give a file's lines, or none if this system lacks or hides the file."""
    with suppress(OSError):
        return [os.fsdecode(line) for line in path.read_bytes().splitlines()]
    return []


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
