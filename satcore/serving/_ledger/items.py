"""Encodes the features of a catalogue's items, and lets their categories grow."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.encoding import is_missing
from satcore._stats.families import Floats
from satcore.contextual._features import Features
from satcore.contextual._growth import converted, most_widths, with_item_categories
from satcore.contextual._spec import encode_items, unknown_categories
from satcore.serving._ledger.catalogue import ITEMS, CatalogueVersion


class Items(NamedTuple):
    """What became of some arms' features.

    Attributes:
        new: The rows of the arms that the catalogue lacks.
        faults: Why other arms have none.
        warnings: What the worker should log of the arms that the catalogue has.
    """

    new: dict[int | str, Floats]
    faults: dict[int | str, str]
    warnings: list[str]

    def addable(
        self, catalogue: CatalogueVersion, arms: Sequence[int | str], warnings: list[str]
    ) -> tuple[int | str, ...]:
        """Leave out the new arms that have no row, with a warning for each."""
        if catalogue.item_features is None:
            return tuple(arms)
        known = {*catalogue.arms, *self.new}
        for arm in (arm for arm in arms if arm not in known):
            fault = self.faults.get(
                arm, f"the policy has items, so the arm {arm!r} needs its features"
            )
            warnings.append(f"an arm is not added to the catalogue: {fault}")
        return tuple(arm for arm in arms if arm in known)


def with_items(
    catalogue: CatalogueVersion, given: Mapping[int | str, Any], pairs: int
) -> tuple[CatalogueVersion, Items]:
    """Give a catalogue the categories of these arms' features, and fill in what it lacks of them.

    An arm keeps the features that it has. But one that was missing or "other" is now known.
    """
    items = Items({}, {}, [])
    if not given or catalogue.features is None or (features := catalogue.item_features) is None:
        return catalogue, items
    if unknown := unknown_categories(features, given, given):
        most = most_widths(catalogue.features, features, pairs, len(catalogue.arms))[1]
        features = with_item_categories(features, unknown, catalogue.items, most)
        catalogue = catalogue.with_features(catalogue.features, features)
    for arm in given:
        try:
            items.new[arm] = encode_items(features, [arm], given)[0]
        except (TypeError, ValueError) as error:
            items.faults[arm] = str(error)
    places = [place for place, arm in enumerate(catalogue.arms) if arm in items.new]
    if not places:
        return catalogue, items
    arms, old = [catalogue.arms[place] for place in places], catalogue.items[places]
    new = np.array([items.new.pop(arm) for arm in arms])
    filled, is_ignored = _filled(features, old, new)
    # A number at its centre is encoded as a missing one is, so only the caller's tells them apart.
    for each in (each for each in features._features if each.kind == "a number"):
        column = each.columns[0]
        for i in np.flatnonzero(np.abs(filled[:, column] - new[:, column]) > 1e-9).tolist():
            is_ignored[i] |= not is_missing(given[arms[i]].get(each.name))
    if is_ignored.any():
        items.warnings.append(
            f"the new features of {is_ignored.sum():,} arms, such as "
            f"{arms[is_ignored.argmax()]!r}, are ignored: an arm keeps its first ones unless it is "
            "removed and added again"
        )
    changed = np.flatnonzero((filled != old).any(axis=1)).tolist()
    return catalogue.with_attribute(ITEMS, {arms[i]: filled[i] for i in changed}), items


def has_categories(stored: CatalogueVersion, own: CatalogueVersion) -> bool:
    """Tell whether each category of a worker's own items has a column in the store."""
    if own.item_features is None or stored.item_features is None:
        return True
    known = stored.item_features.categories
    return all({*each} <= {*known.get(n, ())} for n, each in own.item_features.categories.items())


def fillable(stored: CatalogueVersion, own: CatalogueVersion) -> list[int | str]:
    """List the stored arms that lack a feature which they have in a worker's own catalogue."""
    if own.item_features is None or (features := stored.item_features) is None:
        return []
    _, there, here = np.intersect1d(stored.records["key"], own.records["key"], return_indices=True)
    old, new = stored.items[there], converted(own.items[here], own.item_features, features)
    return [own.arms[i] for i in here[(_filled(features, old, new)[0] != old).any(axis=1)]]


def in_scales_of(own: Features | None, stored: Features | None) -> Features | None:
    """Give the features with their own columns, but with the stored centres and scales."""
    if own is None or stored is None:
        return own
    theirs = {each.name: each for each in stored._features if each.categories is None}
    return Features._of(
        other._replace(columns=each.columns)
        if (other := theirs.get(each.name)) and (other.kind, other.width) == (each.kind, each.width)
        else each
        for each in own._features
    )


def _filled(features: Features, old: Floats, new: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Take the features that the old rows lack from the new, and mark any other difference."""
    filled, differs = old.copy(), np.zeros(len(old), bool)
    for each in features._features:
        telling, columns = list(each.columns[each.categories is not None :]), list(each.columns)
        had, has = (np.abs(rows[:, telling]).sum(axis=1) > 1e-9 for rows in (old, new))
        filled[np.ix_(has & ~had, columns)] = new[np.ix_(has & ~had, columns)]
        differs |= had & has & (np.abs(old - new)[:, columns] > 1e-9).any(axis=1)
    return filled, differs
