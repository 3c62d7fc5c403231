"""The rows that every sync reads first: the settings, and the head, which tracks progress."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from satcore import _state
from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import META
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import NEVER, Transaction

# The keys of the rows that are there for as long as a copy is being written, or a deletion made.
COPYING, DELETING = "copying", "deleting"

# For each slot, the rewards of the rotated slates that had it: in that slot, and in their first.
SlotRewards: TypeAlias = Sequence[Sequence[float]]
# For each slot, its closed decisions and the sum of their rewards. It is empty before any slate.
SlotTotals: TypeAlias = Sequence[Sequence[float]]


@dataclass
class Head:
    """Times are in microseconds.

    Attributes:
        token: That of the journal's last entry.
        catalogue: The token of the catalogue's row.
        time: That of the last entry.
        first: The number of the oldest entry that the journal still has.
        last: The number of the newest.
        listed_at: The time of the latest `set_arms`.
        unit_rewards: Whether no reward has left [0, 1].
        retention: The longest that a worker has asked for...
        retention_seen: ...and about when one last did.
        next_purge: The time up to which the next purge will go. It is lowered if a worker reports
            an earlier clock.
        purged_through: The latest time up to which rows have been purged.
        purged_entry: The latest entry whose worker has been purged.
        slot_rewards: What the slots' weights are learned from.
        founded: When the counters below started.
        closed: The number of decisions that have closed, in any segment, deleted or not.
        gains: All that was added to their rewards...
        losses: ...and all that was taken off, by negative rewards and by corrections.
        changes: The number of changes that have been detected.
        list_served_at: About when a worker with the last list of arms last synced.
        unanswered_syncs: How often workers with other lists have synced since.
        secret: The deployment's own, once a worker without a secret has needed it.
        spare_secrets: Others that have signed tickets, each with the time when that was last so.
        unsigned_until: Up to this time, an earlier satcore issued tickets without a secret.
        lineage: Tells this deployment from another that was founded under its name. It is 0 for
            one that was migrated.
        restored_lineage: That of the last other deployment whose catalogue was restored into it.
        crowded_until: The time up to which the deployment counts as crowded.
        damaged: The number of rows that have been mended since the last `check --repair`.
        repairs: How often the statistics have been mended, after which every worker loads anew.
        wait: How long a decision stays open after its window, for rewards that are loaded later.
        arrivals: What that is learned from: the fields of `loads.Arrivals`, by each metric's event.
        rewarded_through: The time of the latest decision that has had a reward.
        wait_raised_at: When the wait last grew...
        closed_before_wait: ...and the time up to which the windows that had ended were closed then.
        without_contexts: The rewards that models have since been given without their contexts.
        slot_totals: What each slot has shown and earned, in any segment, for the report.
    """

    token: int
    catalogue: int
    time: int
    first: int = 1
    last: int = 0
    listed_at: int = NEVER
    unit_rewards: bool = True
    retention: int = 0
    retention_seen: int = NEVER
    next_purge: int = NEVER
    purged_through: int = NEVER
    purged_entry: int = 0
    slot_rewards: SlotRewards = ()
    founded: int = 0
    closed: int = 0
    gains: float = 0.0
    losses: float = 0.0
    changes: int = 0
    list_served_at: int = NEVER
    unanswered_syncs: int = 0
    secret: str | None = field(default=None, repr=False)
    spare_secrets: Mapping[str, int] = field(default_factory=dict, repr=False)
    unsigned_until: int = NEVER
    lineage: int = 0
    restored_lineage: int | None = None
    crowded_until: int = NEVER
    damaged: int = 0
    repairs: int = 0
    wait: int = 0
    arrivals: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    rewarded_through: int = NEVER
    wait_raised_at: int = NEVER
    closed_before_wait: int = NEVER
    without_contexts: float = 0.0
    slot_totals: SlotTotals = ()

    def closed_by(self, now: int) -> int:
        """Give the time up to which the windows that have ended are closed at `now`."""
        return min(max(now - self.wait, self.closed_before_wait), now)


class Meta(NamedTuple):
    settings: Settings
    head: Head | None  # None in format version 1
    body: _state.Body  # of the settings' row
    is_current: bool  # whether it has today's format version


def read_meta(store: Transaction) -> Meta | None:
    """Read the settings and the head, or give None if the store has no such deployment."""
    text, head, copying, deleting = store.get(META, ["settings", "head", COPYING, DELETING])
    if copying is not None:
        raise _state.StateError("a copy into it has not finished: wait for that, or delete it")
    if deleting is not None:
        raise _state.StateError("its deletion has not finished: wait for that, or delete it again")
    text = _whole_settings(store, text)
    contents = rows.verified(META, "head", head) or rows.get(store, META, ["head"])[0]
    if text is None:
        if head is not None or contents is not None:
            raise ValueError("its settings are missing")
        return None
    settings, body, version = _read_settings(text)
    if version == 1 and head is None:
        return Meta(settings, None, body, False)
    if version == 1:
        raise ValueError("its settings do not match their checksum")
    if contents is None:
        raise ValueError("its head is damaged or missing")
    is_current = version == _state.VERSIONS["store"]
    fields = json.loads(contents)
    if not is_current:
        fields["next_purge"] = fields.pop("anchor")
    return Meta(settings, Head(**fields), body, is_current)


def _whole_settings(store: Transaction, text: bytes | None) -> bytes | None:
    """Give the settings' row if it is sound and of today's format, and else its stand-in if any."""
    with suppress(ValueError, KeyError, TypeError):
        if text is not None and _read_settings(text)[2] == _state.VERSIONS["store"]:
            return text
    (manifest,) = store.get(rows.manifest_of(META), ["settings"])
    if (stand_in := rows.read_manifest(META, "settings", manifest)[1]) in (None, text):
        return text
    store.damage.add((META, "settings"))
    return stand_in


@lru_cache(maxsize=16)
def _read_settings(text: bytes) -> tuple[Settings, _state.Body, int]:
    """Give the settings, their body and its format version. Every sync reads the same again."""
    envelope = json.loads(text)
    body, version = _state.unwrap("store", envelope), envelope["version"]
    if version > 1 and envelope != {**_state.seal("store", body), "version": version}:
        raise ValueError("its settings do not match their checksum")
    return Settings.decode(body), body, version


def write_settings(store: Transaction, settings: Settings) -> None:
    rows.put(store, META, "settings", settings.text)
    store.put(META, "settings", settings.text)  # without a checksum, so that any release reads it


def write_head(store: Transaction, head: Head) -> None:
    rows.put(store, META, "head", json.dumps(vars(head), separators=(",", ":")).encode())
