"""Reports of how far a simulation has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from satcore._extras import needs_extra

Report: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = bool | Report


@contextmanager
def reporting(progress: Progress) -> Iterator[Report]:
    """Gives a function of the steps done and the steps in all."""
    if callable(progress):
        yield progress
    elif not progress:
        yield lambda done, total: None
    else:
        with needs_extra("cli"):
            import rich.console
            import rich.progress
        with rich.progress.Progress(
            *rich.progress.Progress.get_default_columns()[:-1],
            rich.progress.TimeElapsedColumn(),  # policies differ too much to foretell the rest
            console=rich.console.Console(stderr=True),
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task("Simulating", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
