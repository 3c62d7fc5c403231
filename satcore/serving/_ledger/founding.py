"""Sets a store up for a worker: it founds the deployment or migrates it, and adds its columns."""

from dataclasses import replace

from satcore._state import MismatchError, StateError
from satcore.contextual._growth import difference
from satcore.serving._columns import Columns
from satcore.serving._ledger import rows, version1
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.head import Head, Meta, write_head, write_settings
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import JOURNAL, META, NUMBERS
from satcore.serving._stores.protocol import ERASED, FOREVER, NEVER, Transaction


def last_deletion(store: Transaction) -> bytes | None:
    """Give the token of the last time that the deployment was deleted on purpose, if it was."""
    return store.get(ERASED, ["token"])[0]


def deleted_error() -> StateError:
    return StateError(
        "its deployment has been deleted, and stays so: restart this worker to begin afresh"
    )


def found(store: Transaction, replica: Replica, now: int) -> None:
    """Found a deployment with a replica's settings and catalogue.

    If the replica has been loaded before, the deployment goes on with its lineage and counters.
    """
    if rows.keys(store, JOURNAL):
        raise ValueError("its settings and its head are missing")
    head, old = _first_head(store, replica.catalogue, now), replica.head
    head.lineage = rows.new_token()
    if replica.is_loaded:
        kept = "lineage", "founded", "closed", "gains", "losses", "changes", "unit_rewards"
        head = replace(head, **{name: getattr(old, name) for name in kept})
    write_settings(store, replica.settings)
    write_head(store, head)


def upgrade(store: Transaction, meta: Meta, columns: Columns, now: int) -> None:
    """Give a deployment today's format, and these columns.

    Other workers notice new columns at their next sync, and load the statistics anew. The rows of
    format version 2 need no change, since every reader takes them as they are.
    """
    write_settings(store, meta.settings.with_columns(columns))
    if meta.is_current:
        return
    if (head := meta.head) is None:
        old, _ = version1.read(store, meta)
        head = _first_head(store, old.catalogue, now)
        version1.migrate(store, meta, old, head)
    else:
        rows.put(store, META, "catalogue", rows.require(store, META, ["catalogue"])[0])
    # The time of a worker's row is that of its latest decision, or later.
    times = store.timed(NUMBERS if meta.head else version1.WORKERS, FOREVER).values()
    write_head(store, replace(head, founded=now, unsigned_until=max(times, default=NEVER)))


def stored_catalogue(store: Transaction, meta: Meta) -> CatalogueVersion:
    if meta.head is None:
        return version1.read_catalogue(store)
    return CatalogueVersion.read(store, meta.settings)


def require_alike(own: CatalogueVersion, stored: CatalogueVersion) -> None:
    """Refuse a store whose arms are of another type, or whose features mean something else.

    Items' scales may differ by any amount, since each release fits them to its own catalogue.
    """
    ours, theirs = own.arm_type, stored.arm_type
    if ours is not None and ours != theirs:
        raise MismatchError(f"its arms are of type {theirs}, and the policy's of type {ours}")
    both = ("", own.features, stored.features), ("items' ", own.item_features, stored.item_features)
    for whose, features, known in both:
        if not features or not known or features == known:
            continue
        if found := difference(features, known, in_units=not whose):
            raise MismatchError(
                f"its {whose}{found[0]} is {found[2]}, not {found[1]}: use the same, give a "
                "feature whose meaning has changed a new name, or start afresh under another name"
            )


def _first_head(store: Transaction, catalogue: CatalogueVersion, now: int) -> Head:
    rows.put(store, META, "catalogue", catalogue.encode())
    return Head(rows.new_token(), catalogue.token, now, founded=now)
