"""Gives DuckDB a plain file to read: unpacked, in UTF-8, and with one kind of line end.

DuckDB could unpack a file itself, but it checks neither the checksum nor the size.
"""

import codecs
import glob
import gzip
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from satcore._extras import needs_extra
from satcore.logs._reading import limits

with needs_extra("data"):
    import webencodings

_BLOCK = 1 << 18  # bytes or characters: few enough to stay in the processor's cache


def literal(path: Path) -> str:
    """The path as DuckDB must be given it, so that it does not take it for a glob."""
    return glob.escape(os.fspath(path.absolute()))


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def unpacked(path: Path, folder: Path) -> Path:
    """The binary file itself or, if it is gzipped, an unpacked copy in the folder."""
    if not is_gzipped(path):
        return path
    copy = folder / f"unpacked{Path(path.stem).suffix.lower()}"
    with gzip.open(path) as file, copy.open("wb") as out:
        out.writelines(_within_limit(file.read, path))
    return copy


def is_parquet(path: Path) -> bool:
    return path.is_file() and _start(path).startswith(b"PAR1")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def as_utf8(path: Path, encoding: str, folder: Path) -> Path:
    """The text file itself if it is plain UTF-8, and otherwise such a copy in the folder.

    Unless another encoding is named, a byte order mark tells UTF-16 from UTF-8.
    """
    codec = codecs.lookup(encoding)
    is_default = codec.name in ("utf-8", "utf-8-sig")

    def decoded(blocks: Iterable[bytes]) -> tuple[Iterable[str], str]:
        if not is_default:
            return codecs.iterdecode(blocks, encoding), codec.name
        texts, found = webencodings.iter_decode(blocks, webencodings.UTF8, errors="strict")
        return texts, found.name if found else codec.name

    # Such a file needs no copy, which for a large one would take longer than reading it.
    if path.is_file() and not is_gzipped(path) and decoded([_start(path)])[1] == "utf-8":
        return path
    copy = folder / "decoded"
    with gzip.open(path) if is_gzipped(path) else path.open("rb") as file, _written(copy) as out:
        out.writelines(decoded(_within_limit(file.read, path))[0])
    return copy


def from_line(path: Path, first: int, folder: Path) -> Path:
    """A UTF-8 file from that line on, counted from 0, with one kind of line end.

    DuckDB's own `skip` counts records, so it would go wrong on a title with quotation marks. And
    DuckDB takes mixed line ends only if it also takes rows with too many fields.
    """
    if _has_one_kind_of_line_end(path) and not first:
        return path
    copy = folder / "lines"
    with path.open(encoding="utf-8-sig") as file, _written(copy) as out:
        for _ in range(first):
            file.readline()
        out.writelines(iter(partial(file.read, _BLOCK), ""))
    return copy


def first_lines(path: Path, count: int) -> list[str]:
    """The first lines of a UTF-8 file, or fewer if they are very long."""
    lines: list[str] = []
    with path.open(encoding="utf-8-sig") as file:
        while len(lines) < count and sum(map(len, lines)) < limits.ROW_BYTES:
            lines.append(file.readline(limits.ROW_BYTES + 1))
            _check_line(len(lines[-1]))
    return [line for line in lines if line]


def _written(path: Path) -> IO[str]:
    return path.open("w", encoding="utf-8", newline="")


def _within_limit(read: Callable[[int], bytes], path: Path) -> Iterator[bytes]:
    """The blocks of a file. A pipe has no size to compare with, and so no limit."""
    packed, size = path.stat().st_size, 0
    while block := read(_BLOCK):
        size += len(block)
        if packed:
            limits.check_unpacked(size, packed)
        yield block


def _has_one_kind_of_line_end(path: Path) -> bool:
    """Whether the lines end all in LF or all in CRLF.

    It also refuses an endless line, which DuckDB would drop without a word.
    """
    returns = feeds = unbroken = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(_BLOCK):
            unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
            _check_line(unbroken)
            if b"\r" in block:
                characters = np.frombuffer(block, np.uint8)
                returns += int(np.count_nonzero(characters == ord("\r")))
                feeds += int(np.count_nonzero(characters == ord("\n")))
            else:
                feeds += b"\n" in block  # one is enough to tell the two counts apart
    return returns in (0, feeds)


def _check_line(length: int) -> None:
    if length > limits.ROW_BYTES:
        raise ValueError(f"a line is longer than {limits.ROW_BYTES:,} bytes, which is the limit")
