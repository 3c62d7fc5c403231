"""`satcore delete`: remove a deployment."""

import sys
from contextlib import closing, suppress
from typing import Annotated

from typer import Option

from satcore._text import printable
from satcore.cli._options import DeploymentName, StoreURL
from satcore.serving._copying import holds_any
from satcore.serving._deployment import unknown_name
from satcore.serving._stores import store_at


def delete(
    store: StoreURL,
    *,
    name: DeploymentName = "default",
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Remove a deployment and all that it has learned, after asking. The store's others stay.

    Stop its workers first, or they will start it afresh.
    """
    with closing(store_at(store, name)) as opened:
        if not holds_any(opened):
            raise unknown_name(opened, name)
        subject = printable(f"the deployment {name!r} from {opened}")
        if not (yes or _agrees(f"Delete {subject}? This cannot be undone. [y/N] ")):
            raise ValueError("nothing was deleted")
        opened.erase()
    print(f"Deleted {subject}.")


def _agrees(question: str) -> bool:
    if sys.stdin is None or not sys.stdin.isatty():
        raise ValueError("there is no terminal to ask at: to delete without asking, give --yes")
    with suppress(EOFError):
        return input(question).strip().lower() in ("y", "yes")
    return False
