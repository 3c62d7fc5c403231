"""Reads a deployment's features, and one segment's model at a time, without a policy."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import solving
from satcore._core.contextual.model import Model
from satcore.contextual._features import Features
from satcore.contextual._spec import ContextualSpec
from satcore.serving import Deployment
from satcore.serving._accumulators.models import Models
from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import MODELS
from satcore.serving._stores.protocol import Store, Transaction

_READS = 5  # of a model that workers keep changing
_FITS = 8  # of a prior that was fixed


class Feature(NamedTuple):
    """A feature's place in an encoded context or item, whose column 0 is the constant.

    Attributes:
        name: Its name, or the first and the last of a vector's.
        columns: Those that it has, which need not be adjacent.
        is_category: Whether one of those is 1, and the others are 0.
        flag: For a number, what 0 and 1 are encoded as. Otherwise None.
    """

    name: str
    columns: NDArray[np.intp]
    is_category: bool
    flag: tuple[float, float] | None


def features_in(features: Features | None) -> list[Feature]:
    """Find which columns belong to each feature."""
    found = []
    for each in () if features is None else features._features:
        name = f"{each.name} to {each.parts[-1]}" if each.parts else each.name
        is_category, flag = each.categories is not None, None
        if not is_category and each.vector is None:
            flag = -each.centre / each.scale, (1 - each.centre) / each.scale
        found.append(Feature(name, np.array(each.columns, np.intp), is_category, flag))
    return found


def spec_of(deployment: Deployment) -> ContextualSpec:
    """Describe a contextual deployment's models, but always with a prior that is learned."""
    settings, features = deployment._replica.settings, deployment._replica.catalogue.features
    assert settings.model is not None
    assert features is not None
    items, pairs = deployment._replica.catalogue.item_features, settings.model["pair_features"]
    options = {**settings.options, "prior_variance": None}
    return ContextualSpec(settings.rule, options, features, items, pairs)


def rows_by_segment(store: Store) -> dict[int, set[int]]:
    """Give the ids of the arms that have a row in each segment's model."""
    found = defaultdict[int, set[int]](set)
    for key in store.read(partial(rows.keys, table=MODELS)):
        segment, _, arm = key.partition(":")
        if rows.is_number(segment) and rows.is_number(arm):
            found[int(segment, 16)].add(int(arm, 16))
    return dict(found)


def load_model(
    store: Store, deployment: Deployment, key: int, ids: set[int]
) -> tuple[Model, NDArray[np.uint32]] | None:
    """Give a segment's solved model with its arms' ids, or None if it cannot be read whole.

    A fold always rewrites the common row. So if that stays the same, all the rows have one age.
    A fixed prior is fitted to the sums, since one that is too wide passes noise off as effects.
    """
    is_fixed = bool((deployment._replica.settings.model or {}).get("prior_variance"))
    for _ in range(_READS):
        models = Models(spec_of(deployment), deployment._replica.catalogue)
        before = store.read(partial(_common_row, key))
        is_sound = store.read(partial(_read_into, models, key, ids))
        if is_sound and store.read(partial(_common_row, key)) == before:
            solving.solve(model := models.segments[key].model)
            for part in filter(None, (model, model.amounts)):
                for _ in range(_FITS * is_fixed):
                    solving.fit_again(part)
            if models.spec.has_values:
                catalogue = models.order.catalogue
                model.put_values(catalogue.values()[catalogue.by_key])
            return model, models.order.ids
        ids = rows_by_segment(store).get(key, set())
    return None


def _common_row(key: int, reader: Transaction) -> bytes | None:
    return rows.get(reader, MODELS, [f"{key:x}:0"])[0]


def _read_into(models: Models, key: int, ids: set[int], reader: Transaction) -> bool:
    """Read a segment's rows, and tell whether none was damaged or missing."""
    models.read(reader, key, ids, uses_copies=False)
    return not reader.damage
