"""Lets features gain categories and further features, and relates their earlier columns to the new.

A new column always goes at the end, so an earlier input needs only zeros after it. A feature gains
at most `MOST_ARRIVALS` categories. After that, a newcomer takes the column of the rarest of those
if it is much more common, and that one becomes "other".
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.blocks import read_blocks
from satcore._core.contextual.model import WEIGHTS_LIMIT, Model
from satcore._core.contextual.projection import product
from satcore._stats.families import Floats
from satcore.contextual._feature import Arrival, Feature
from satcore.contextual._features import Features
from satcore.contextual._packing import packings

MOST_ARRIVALS = 50
_MOST_BYTES = 1 << 30  # up to which the arms' own weights grow
# A newcomer needs this many times the rarest one's count. So each exchange doubles the bar, and ids
# cannot keep taking each other's place.
_ADVANTAGE = 2
# A number whose scale or centre is further off than this factor, or these scales, has new units.
_SCALE_TOLERANCE, _CENTRE_TOLERANCE = 4, 2.5

Sightings = Mapping[tuple[str, str], int]  # by feature and category


class Stamp(NamedTuple):
    """Tells an earlier state of some features: their width, and the exchanges up to then."""

    width: int
    turn: int

    @classmethod
    def of(cls, features: Features | None) -> "Stamp":
        """Without features, the width counts not even the constant."""
        if features is None:
            return cls(0, 0)
        turns = (arrival.turn for each in features._features for arrival in each.arrivals)
        return cls(1 + features.width, max(turns, default=0))

    def places_in(self, later: Features | None) -> NDArray[np.intp]:
        """Give the later column of each of the columns that there were then."""
        places = np.arange(self.width)
        for each in () if later is None else later._features:
            for column, arrival in zip(each.columns[::-1], each.arrivals[::-1], strict=False):
                if arrival.turn > self.turn and column < self.width:
                    places[column] = each.columns[0]
        return places


def most_widths(
    features: Features, item_features: Features | None, pairs: int, arms: int
) -> tuple[int, int]:
    """Give the widths up to which categories may grow: either a context's, or an item's."""
    room = WEIGHTS_LIMIT - pairs
    if item_features is None:
        return min(room, int((_MOST_BYTES / 16 / arms) ** 0.5)) - 1, 0
    return room // (1 + item_features.width) - 1, room // (1 + features.width) - 1


def with_categories(
    features: Features, sightings: Sightings, counts: Floats | None, most_width: int
) -> Features:
    """Give columns to new categories, the most frequent first; or give the same features back.

    `counts` has the rows that each column has had. Without them, no category makes way.
    """
    own, width, turn = {f.name: f for f in features._features}, *Stamp.of(features)
    counts = None if counts is None else np.append(counts, np.zeros(len(sightings)))
    for (name, category), count in sorted(sightings.items(), key=lambda each: (-each[1], each[0])):
        if (feature := own.get(name)) is None or (known := feature.categories) is None:
            continue
        arrivals, first = list(feature.arrivals), len(known) - len(feature.arrivals)
        rows = [0.0] if counts is None else counts[list(feature.columns[1 + first :])]
        totals = [arrival.sightings + seen for arrival, seen in zip(arrivals, rows, strict=False)]
        has_room = len(arrivals) < MOST_ARRIVALS and width <= most_width
        if not has_room and (counts is None or count <= _ADVANTAGE * min(totals, default=count)):
            continue
        if not Features._of([feature.at(1)])._encoder.unknown_in([category]):
            continue
        if has_room:
            columns, width = (*feature.columns, width), width + 1
            known, arrivals = (*known, category), [*arrivals, Arrival(count, 0)]
        else:
            assert counts is not None
            rarest, columns, turn = int(np.argmin(totals)), feature.columns, turn + 1
            known = (*known[: first + rarest], category, *known[first + rarest + 1 :])
            arrivals[rarest], counts[columns[1 + first + rarest]] = Arrival(count, turn), 0
        own[name] = feature._replace(categories=known, arrivals=tuple(arrivals), columns=columns)
    return features if tuple(own.values()) == features._features else Features._of(own.values())


def with_item_categories(
    features: Features, sightings: Sightings, items: Floats, most_width: int
) -> Features:
    """Do the same for items. A category counts as often as the catalogue has it now."""
    counts = items.sum(axis=0)
    for each in features._features:
        for column, arrival in zip(each.columns[::-1], each.arrivals[::-1], strict=False):
            counts[column] -= arrival.sightings
    return with_categories(features, sightings, counts, most_width)


def joined(stored: Features, own: Features, most_width: int) -> Features:
    """Give the stored features those that only `own` has, and its categories where they fit."""
    known, features, width = {f.name for f in stored._features}, [*stored._features], stored.width
    for each in (each for each in own._features if each.name not in known):
        features.append(each._replace(arrivals=()).at(1 + width))
        width += each.width
    wider = stored if width == stored.width else Features._of(features)
    categories = {name: set(each) for name, each in wider.categories.items()}
    lacking = {
        (name, category): 1
        for name, each in own.categories.items()
        for category in set(each).difference(categories.get(name, each))
    }
    return with_categories(wider, lacking, None, most_width)


def within(own: Features, stored: Features) -> Features:
    """Give the stored features that have `own`'s names, in its order and at the stored width."""
    by_name = {each.name: each for each in stored._features}
    view = Features._of((by_name[each.name] for each in own._features), stored.width)
    return stored if view == stored else view


def in_order_of(own: Features, stored: Features) -> Features:
    """Give all the stored features, beginning with those that `own` has, in its order."""
    places = {each.name: place for place, each in enumerate(own._features)}
    return Features._of(sorted(stored._features, key=lambda f: places.get(f.name, len(places))))


def difference(
    own: Features, stored: Features, *, in_units: bool = True
) -> tuple[str, str, str] | None:
    """Name anything in which the two cannot mean the same, and say how each of them has it.

    Without `in_units`, scales do not matter. No category is named, since it may be personal data.
    """
    both = own, stored
    by_position = any(f.names[:1] == ("x0",) for f in both) and own.names != stored.names
    if own.names and stored.names and (by_position or {*own.names}.isdisjoint(stored.names)):
        return "list of features", _brief(own.names), _brief(stored.names)
    theirs = {each.name: each for each in stored._features}
    for each in own._features:
        if (other := theirs.get(each.name)) is not None and not _is_alike(each, other, in_units):
            return f"feature {each.name!r}", _in_words(each), _in_words(other)
    if in_units and own.names and stored.names and own._is_unscaled != stored._is_unscaled:
        ours, its = ("in any units" if f._is_unscaled else "from a sample" for f in both)
        return "list of features", ours, its
    return None


def _brief(names: tuple[str, ...]) -> str:
    return str(list(names)) if len(names) <= 12 else f"{len(names):,}, from {names[0]!r} on"


def _is_alike(own: Feature, stored: Feature, in_units: bool) -> bool:
    if own.kind != stored.kind or own.parts != stored.parts:
        return False
    ratio = own.scale / stored.scale
    if own.vector is not None and stored.vector is not None:
        ratio = own.vector.scale / stored.vector.scale
    is_near = abs(own.centre - stored.centre) <= _CENTRE_TOLERANCE * max(own.scale, stored.scale)
    return not in_units or (is_near and 1 / _SCALE_TOLERANCE <= ratio <= _SCALE_TOLERANCE)


def _in_words(feature: Feature) -> str:
    if feature.vector is not None:
        return f"{feature.kind} with a scale of {feature.vector.scale:.3g}"
    if feature.categories is not None:
        return feature.kind
    return f"a number centred on {feature.centre:.6g} with a scale of {feature.scale:.6g}"


def conversion(old: Features, new: Features, pairs: int = 0) -> Floats:
    """Give the matrix that turns an input of the old features into one of the new.

    A feature that the new ones lack is dropped, and a category that they lack becomes "other".
    """
    matrix = np.zeros((1 + old.width + pairs, 1 + new.width + pairs))
    matrix[0, 0], matrix[1 + old.width :, 1 + new.width :] = 1, np.eye(pairs)
    by_name = {each.name: each for each in new._features}
    for each in old._features:
        if (to := by_name.get(each.name)) is None or to.kind != each.kind:
            continue
        if each.categories is not None:
            alone = Features._of([to.at(1)])
            for column, category in zip(each.columns, (None, *each.categories), strict=True):
                matrix[column, to.columns[alone.encode([category]).argmax()]] = 1
        elif each.vector is None or to.vector is None:
            matrix[each.columns[0], to.columns[0]] = each.scale / to.scale
            matrix[0, to.columns[0]] = (each.centre - to.centre) / to.scale
        elif each.vector == to.vector:
            matrix[list(each.columns), list(to.columns)] = 1
        else:
            moved = np.vstack([each.vector.centre - to.vector.centre, each.vector.inverse])
            matrix[np.ix_([0, *each.columns], to.columns)] = product(moved, to.vector.directions)
    return matrix


def converted(inputs: Floats, old: Features, new: Features) -> Floats:
    """Turn rows of inputs, which end in any pair features, into those of the new features."""
    if old.width == new.width and set(old._features) <= set(new._features):
        return inputs
    matrix = conversion(old, new, inputs.shape[1] - 1 - old.width)
    return product(np.ascontiguousarray(inputs), matrix)


def places_between(old: Features | None, new: Features | None) -> NDArray[np.intp] | None:
    """Give each old column's new one; or None, if the columns do not simply move."""
    if old is None or new is None or old == new:
        return np.arange(Stamp.of(old).width)
    matrix = conversion(old, new)
    is_move = ((matrix != 0).sum(axis=1) == 1).all() and (matrix.max(axis=1) == 1).all()
    return matrix.argmax(axis=1) if is_move and old.width <= new.width else None


def widened(inputs: Floats, width: int, pairs: int) -> Floats:
    """Give inputs of earlier features that width, with zeros before their pair features."""
    if (lacking := width - inputs.shape[1]) <= 0 or not inputs.shape[1]:
        return inputs
    return np.insert(inputs, [inputs.shape[1] - pairs] * lacking, 0, axis=1)


def column_counts(model: Model) -> Floats:
    """Tell about how many of a model's observations had a 1 in each column of the context."""
    block, shape = packings(model)[1], model.shape
    tried = np.flatnonzero(model.arm_counts()).astype(np.int32)
    if shape["item"]:
        places = block.places(["cross"])[: shape["context"]]
    else:
        places = block.places(["gram"])[np.arange(shape["context"]).cumsum()]
    counts, precisions = np.split(read_blocks(model, tried, places), [1], axis=1)
    return np.asarray((counts * precisions / precisions[:, :1].clip(min=1e-100)).sum(axis=0))
