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
            f"this needs the package {error.name}, which comes with satcore's extra {extra!r}: "
            f'run pip install "PATH[{extra}]", with the path of satcore\'s wheel or source folder',
            name=error.name,
        ) from error
