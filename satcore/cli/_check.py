"""`satcore check`: verify a deployment, and repair it."""

from collections.abc import Collection
from contextlib import closing
from typing import Annotated

from typer import Exit, Option

from satcore._text import printable
from satcore.cli._options import DeploymentName, StoreURL, Yes, agrees
from satcore.logs._reading.notes import counted
from satcore.serving import _checking
from satcore.serving._ledger import rows
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import Damage
from satcore.serving._stores import store_at

_MOST_LISTED = 20
# What goes with a row of these tables, besides any decisions and rewards.
_ALSO_LOST = {
    rows.HISTORY: "the report's charts so far",
    rows.MODELS: "what the model had learned in that row",
    rows.SHARES: "the part in the proof of users who came before",
    rows.LEARNED: "the contexts for rewards that are late",
    rows.CONTEXTS: "what the model would have learned from it",
}
_BY_SEGMENT = rows.PAGES, rows.HISTORY, rows.MODELS, rows.SHARES, rows.ARCHIVE


def check(
    store: StoreURL,
    *,
    name: DeploymentName = "default",
    repair: Annotated[
        bool, Option("--repair", help="Mend what is damaged, after asking, and say what is lost.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Verify every row of a deployment, and say what any damage costs. It exits with 1 if any.

    Without --repair it only reads. Workers may keep running.
    """
    with closing(store_at(store, name)) as opened:
        subject, found = printable(f"{name!r} in {opened}"), _checking.inspect(opened, name)
        if not (every := [*found.unmended, *found.mended.values()]):
            print(f"The deployment {subject} is sound.")
            return
        print(f"The deployment {subject} has {counted(len(every), 'damaged row')}:")
        for place, each in enumerate(every[:_MOST_LISTED]):
            is_mended = place >= len(found.unmended)
            print(printable(f"- {_line(each, found.replica, is_mended=is_mended)}"))
        if len(every) > _MOST_LISTED:
            print(f"- and {len(every) - _MOST_LISTED:,} more")
        if not repair:
            print(_total(every), "To mend it, give --repair.")
            raise Exit(1)
        if not (yes or agrees("repair", f"{_total(every)} Repair it?")):
            raise ValueError("nothing was repaired")
        mended = _checking.repair(opened, found)
        print("Repaired.", _total(mended.values()), flush=True)
        _checking.forget(opened, list(mended))


def _line(damage: Damage, replica: Replica, *, is_mended: bool) -> str:
    line, segment = str(damage), damage.key.partition(":")[0].removesuffix("+")
    if damage.table in _BY_SEGMENT and rows.is_number(segment):
        stats = replica.segments.get(int(segment, 16))
        if stats is not None and stats.name is not None:
            line += f" (of the {'test' if stats.test else 'segment'} {stats.name!r})"
    lost = _losses([damage]) or "nothing"
    return f"{line}{', and was taken out' * is_mended}: that loses {lost}."


def _losses(damage: Collection[Damage]) -> str:
    """Say in words what goes with these rows."""
    known = [each.loss for each in damage if each.loss is not None]
    decisions, rewards = (sum(loss[i] for loss in known) for i in (0, 1))
    words = [f"up to {counted(decisions, 'decision')}"] * bool(decisions)
    words += [f"up to {counted(rewards, 'reward')} of other decisions"] * bool(rewards)
    words += dict.fromkeys(_ALSO_LOST[each.table] for each in damage if each.table in _ALSO_LOST)
    if any(each.loss is None and each.table not in _ALSO_LOST for each in damage):
        words.append("an unknown number of decisions and rewards")
    return ", and ".join(words)


def _total(damage: Collection[Damage]) -> str:
    return f"In all, that loses {_losses(damage) or 'nothing'}."
