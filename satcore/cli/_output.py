"""What the commands share in writing their results."""

import json
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from satcore._extras import needs_extra
from satcore._text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SECONDS_WITHOUT_A_BAR = 0.5
_SQLITE_START = b"SQLite format 3\0"


def note(message: str) -> None:
    print(f"satcore: {printable(message)}", file=sys.stderr)


def paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def shows_progress() -> bool:
    return sys.stderr.isatty()


@contextmanager
def progress(work: str) -> Iterator[Callable[[float], None]]:
    """Give a function of the per cent done. On a terminal, long work gets a bar."""
    from satcore.evaluation._progress import Report, reporting

    bars: list[Report] = []
    with ExitStack() as stack:
        start = time.monotonic()

        def report(percent: float) -> None:
            if not bars and time.monotonic() - start >= _SECONDS_WITHOUT_A_BAR:
                bars.append(stack.enter_context(reporting(shows_progress(), work)))
            for bar in bars:
                bar(round(percent), 100)

        yield report
        for bar in bars:
            bar(100, 100)


@contextmanager
def reading() -> Iterator[None]:
    """Show the progress of whatever files are read meanwhile."""
    from satcore.logs._reading.connection import on_progress

    with progress("Reading") as report:
        token = on_progress.set(report if shows_progress() else None)
        try:
            yield
        finally:
            on_progress.reset(token)


def json_text(document: object) -> str:
    """Write a document, with null for each number that is not finite, since JSON has none."""
    return json.dumps(json.loads(json.dumps(document), parse_constant=lambda _: None), indent=2)


def print_json(document: object) -> None:
    print(json_text(document))


def require_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that cannot be written, or that would replace a store or an input.

    It is checked first, so that a long run is not lost at its end. A store is known by its
    contents, since a file has many names.
    """
    try:
        if not path.exists():
            TemporaryFile(dir=path.parent).close()
            return
        path.open("ab").close()
        if not path.is_file():  # such as a pipe
            return
        with path.open("rb") as file:
            is_database = file.read(len(_SQLITE_START)) == _SQLITE_START
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None
    if is_database:
        raise ValueError(f"{path} is a SQLite database, such as a store: write to another file")
    if any(each.exists() and each.samefile(path) for each in inputs):
        raise ValueError(f"{path} is also an input: write to another file")


def prepare_plot(path: Path, inputs: Iterable[Path] = ()) -> None:
    with needs_extra("plot"):
        import matplotlib
        from matplotlib.backend_bases import FigureCanvasBase

    matplotlib.use("agg")
    formats = sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"})  # needs LaTeX
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"the name of a plot, {path}, must end in one of .{', .'.join(formats)}")
    require_writable(path, inputs)


def save_plot(figure: "Figure", path: Path) -> None:
    from matplotlib import pyplot

    figure.savefig(path, dpi=130)
    pyplot.close(figure)
