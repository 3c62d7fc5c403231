"""Reports of how far a simulation has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from satcore._extras import needs_extra
from satcore._notebook import in_notebook

Report: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = bool | Report


@contextmanager
def reporting(progress: Progress, work: str = "Simulating") -> Iterator[Report]:
    """Gives a function of the steps done and the steps in all."""
    if callable(progress):
        yield progress
    elif not progress:
        yield lambda done, total: None
    elif in_notebook():
        yield _notebook_bar()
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
            task = bar.add_task(work, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)


def _notebook_bar() -> Report:
    """Show the browser's own bar, which needs no widgets. It is redrawn for each whole percent."""
    from IPython.display import HTML, DisplayHandle

    handle, shown = DisplayHandle(), None

    def report(done: int, total: int) -> None:
        nonlocal shown
        if (percent := 100 * done // total) != shown:
            bar = HTML(f'Simulating <progress value="{percent}" max="100"></progress> {percent}%')
            (handle.display if shown is None else handle.update)(bar)
            shown = percent

    return report
