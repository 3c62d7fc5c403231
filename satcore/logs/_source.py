"""What the readers take."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

from satcore._state import FilePath
from satcore.contextual._columns import Frame


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


Source: TypeAlias = FilePath | Sequence[FilePath] | Frame | ArrowStream


def title(source: object) -> str:
    """Give the name by which a message calls a source."""
    if isinstance(source, list | tuple):
        names = ", ".join(map(str, source[:3])) or "no file"
        return f"{names}, ..." if len(source) > 3 else names
    return (
        str(source)
        if isinstance(source, str) or hasattr(source, "__fspath__")
        else "the data frame"
    )
