"""`satcore delete`: remove a deployment."""

from contextlib import closing

from satcore._text import printable
from satcore.cli._options import DeploymentName, StoreURL, Yes, agrees
from satcore.serving import _copying
from satcore.serving._deployment import unknown_name
from satcore.serving._stores import store_at


def delete(
    store: StoreURL,
    *,
    name: DeploymentName = "default",
    yes: Yes = False,
) -> None:
    """Remove a deployment and all that it has learned, after asking. The store's others stay.

    Its running workers stop syncing. One that starts later begins it afresh.
    """
    with closing(store_at(store, name)) as opened:
        if not _copying.holds_any(opened):
            raise unknown_name(opened, name)
        subject = printable(f"the deployment {name!r} from {opened}")
        if not (yes or agrees("delete", f"Delete {subject}? This cannot be undone.")):
            raise ValueError("nothing was deleted")
        _copying.delete(opened)
    print(f"Deleted {subject}.")
