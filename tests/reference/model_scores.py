"""Makes a bare contextual model, and works out its exact scores in NumPy."""

import numpy as np

from satcore._core.contextual import learning
from satcore._core.contextual.blocks import read_blocks
from satcore._core.contextual.model import Model
from satcore.contextual._packing import packings


def with_constant(numbers):
    return np.column_stack([np.ones(len(numbers)), numbers])


def blank(items, context, pair=0, *, logistic=True, variance=0):
    """`items` has a row for each arm, which has no numbers in a model without items."""
    items = with_constant(items) if items.shape[1] else items
    model = Model(1 + context, items.shape[1], pair, logistic, variance, True)
    return learning.new_model(model, items)


def scores_of(model, arms, inputs):
    """The exact mean and deviation of each row's score, for tried arms and a noise of 1."""
    (common, block), shape = packings(model), model.shape
    parts, own = common.parts(model.common_numbers()), shape["own"]
    if parts["factors"].size:
        inputs = (inputs - parts["centres"]) * parts["factors"]
    mean, gains, covariance = (
        read_blocks(model, arms, block.places([name]))[:, 1:]
        for name in ("mean", "gains", "covariance")
    )
    gains = gains.reshape(len(arms), own, shape["link"])
    link = inputs[:, shape["input"] - shape["link"] :]
    link = link - np.einsum("rol,ro->rl", gains, inputs[:, :own])
    context, pair = np.split(link, [shape["link"] - shape["pair"]], axis=1)
    products = context[:, :, None] * model.items()[arms, None]
    features = np.hstack([products.reshape(len(arms), -1), pair])
    means = (mean * inputs[:, :own]).sum(axis=1) + features @ parts["mean"]
    variances = _quadratic(covariance, inputs[:, :own]) + _quadratic(parts["covariance"], features)
    return means, np.sqrt(variances)


def _quadratic(triangle, vectors):
    rows, columns = np.tril_indices(vectors.shape[1])
    return (triangle * (2 - (rows == columns)) * vectors[:, rows] * vectors[:, columns]).sum(axis=1)
