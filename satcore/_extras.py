"""Imports of the optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap an import, so that its failure says how to install what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs the package {error.name}: "
            f'run pip install ".[{extra}]" in the folder that holds satcore\'s source',
            name=error.name,
        ) from error
