"""A contextual model as plain values, and the checks that such values must pass."""

from collections.abc import Mapping

import numpy as np

from satcore import _checks as check
from satcore._core.contextual.model import Model
from satcore._state import Body
from satcore._stats.families import Floats
from satcore.contextual._packing import OPTIONAL, Packing, packings
from satcore.contextual._spec import ContextualSpec


def describe(model: Model) -> Body:
    return {
        **_describe_learned(model),
        "items": model.items()[:, 1:].tolist() if model.shape["item"] else None,
        **({"values": model.arm_values().tolist()} if model.has_values else {}),
        **({} if model.amounts is None else {"amounts": _describe_learned(model.amounts)}),
    }


def _describe_learned(model: Model) -> Body:
    common, block = packings(model)
    counts = model.arm_counts().tolist()
    numbers = common.size + block.size * np.count_nonzero(counts)
    check.fits_in_memory(f"saving a model of {numbers:,} numbers", 40 * int(numbers))
    return {
        "counts": counts,
        "common": _as_lists(common.parts(model.common_numbers())),
        "blocks": [
            _as_lists(block.parts(model.block_numbers(arm))) if count else None
            for arm, count in enumerate(counts)
        ],
    }


def interpret(body: Body, spec: ContextualSpec) -> Model:
    size = len(body["counts"])
    items = np.zeros((size, 0))
    if spec.item_features is not None:
        given = check.reals("items", body["items"], 2, -1e12, 1e12, empty=True)
        if given.shape != (size, spec.item_features.width):
            raise ValueError("its items do not fit its features")
        items = np.column_stack([np.ones(size), given])
    model = spec.new_model(
        items, check.reals("values", body["values"], 1, 0) if spec.has_values else None
    )
    _put_learned(model, body)
    if model.amounts is not None:
        _put_learned(model.amounts, body["amounts"])
    return model


def _put_learned(model: Model, body: Body) -> None:
    counts = check.reals("counts", body["counts"], 1, 0, 2.0**53)
    common, block = packings(model)
    model.put_common(_numbers(common, body["common"]))
    for arm, (count, saved) in enumerate(zip(counts.tolist(), body["blocks"], strict=True)):
        if count:
            model.put_block(arm, count, _numbers(block, saved))


def _as_lists(parts: Mapping[str, Floats]) -> Body:
    return {
        name: values.tolist()
        for name, values in parts.items()
        if values.size or name not in OPTIONAL
    }


def _numbers(packing: Packing, saved: Body) -> Floats:
    given: Body = {**{name: [] for name in OPTIONAL}, **saved}
    return packing.numbers(
        {
            name: check.reals(name, given[name], 1, -1e300, 1e300, empty=True)
            for name in packing.names
        }
    )
