"""`satcore copy`: back up, restore or move a deployment."""

from contextlib import closing
from typing import Annotated

from typer import Argument

from satcore._text import printable
from satcore.cli._options import DeploymentName, StoreURL
from satcore.serving import _copying
from satcore.serving._stores import store_at


def copy(
    source: StoreURL,
    target: Annotated[str, Argument(help="The URL to copy it to.", envvar="SATCORE_TARGET")],
    *,
    name: DeploymentName = "default",
) -> None:
    """Copy a snapshot of a deployment to another store, of any kind. It never overwrites one.

    Open decisions go too, so their tickets still count there. The source is only read.
    """
    with closing(store_at(source, name)) as reader, closing(store_at(target, name)) as writer:
        size = _copying.copy(reader, writer, name)
    print(printable(f"Copied the deployment {name!r} ({size / 1000:,.0f} kB) to {writer}."))
