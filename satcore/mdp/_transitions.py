"""Reads a model's transitions, in any of their forms, as sparse rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._memory import array_fits
from satcore.mdp._layout import looks_stacked_by_action

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Layout: TypeAlias = Literal["by_state", "by_action"]

_LAYOUTS = (
    "give layout='by_action' if they are one (S, S) matrix after another, or layout='by_state' if "
    "each state's A rows are together"
)


class Rows(NamedTuple):
    """CSR arrays, with a row for each pair."""

    offsets: NDArray[np.int64]
    successors: NDArray[np.int64]
    chances: NDArray[np.float64]

    def taken(self, rows: NDArray[np.intp]) -> "Rows":
        """Give the rows with these numbers, in this order."""
        sizes = np.diff(self.offsets)[rows]
        ends = sizes.cumsum()
        entries = np.arange(ends[-1]) + np.repeat(self.offsets[rows] - (ends - sizes), sizes)
        return Rows(np.append(0, ends), self.successors[entries], self.chances[entries])


def rows_of(transitions: object, layout: str | None, allowed: NDArray[np.bool_]) -> Rows:
    """Give the row state * A + action for each pair. The mask has the shape (S, A)."""
    states, actions = allowed.shape
    if layout is not None:
        check.one_of("layout", layout, get_args(Layout))
    if hasattr(transitions, "tocsr"):
        rows = _sparse_rows(cast("csr_array", transitions), states, actions)
    elif matrices := _sparse_matrices(transitions):
        if layout == "by_state":
            raise ValueError("a list of sparse matrices has one for each action: leave out layout")
        rows, layout = _stacked_rows(matrices, states, actions), "by_action"
    else:
        rows, layout = _dense_rows(cast("ArrayLike", transitions), layout, allowed)
    if layout == "by_action":
        return rows.taken(np.arange(states * actions).reshape(actions, states).T.ravel())
    if layout is None and looks_stacked_by_action(rows, states, actions):
        raise ValueError(
            "the shape of transitions fits two layouts, and they look stacked by action, which "
            f"is not the default: {_LAYOUTS}"
        )
    return rows


def _sparse_matrices(transitions: object) -> Sequence[object]:
    """Give the items of a list or an array of objects, if any of them is sparse."""
    if isinstance(transitions, np.ndarray) and transitions.dtype == object:
        transitions = list(transitions.flat)
    is_list = isinstance(transitions, list | tuple)
    items = cast("Sequence[object]", transitions) if is_list else []
    return items if any(hasattr(item, "tocsr") for item in items) else []


def _dense_rows(
    transitions: ArrayLike, layout: str | None, allowed: NDArray[np.bool_]
) -> tuple[Rows, str | None]:
    """Give an array's rows in their own order, and its layout if that is known."""
    states, actions = allowed.shape
    array_fits("transitions", transitions)
    try:
        shape = np.shape(transitions)
    except ValueError:
        raise ValueError("the rows of transitions must all have the same length") from None
    shapes = {"by_state": (states, actions, states), "by_action": (actions, states, states)}
    if shape == (states * actions, states):
        if layout is None:
            raise ValueError(f"transitions of the shape {shape} fit two layouts: {_LAYOUTS}")
    elif not (fitting := [each for each in shapes if shapes[each] == shape]):
        raise ValueError(
            f"rewards has {states} states and {actions} actions, so transitions must have the "
            f"shape {shapes['by_state']}, not {shape}; or by action, {shapes['by_action']}"
        )
    elif layout not in (None, *fitting):
        raise ValueError(f"transitions of the shape {shape} have the layout {fitting[0]!r}")
    elif len(fitting) == 1:
        layout = fitting[0]
    elif layout is None and states > 1 and _is_list_of_arrays(transitions):
        raise ValueError(
            f"a list of {states} square matrices may have one for each state or for each action: "
            f"{_LAYOUTS}"
        )
    if not allowed.all():
        is_read = (allowed.T if layout == "by_action" else allowed).reshape(*shape[:-1], 1)
        transitions = np.where(is_read, transitions, np.zeros_like(transitions, shape=()))
    table = check.reals("transitions", transitions, len(shape), 0)
    positions = np.flatnonzero(table).astype(np.int64)
    offsets = positions.searchsorted(states * np.arange(states * actions + 1)).astype(np.int64)
    return Rows(offsets, positions % states, table.ravel()[positions]), layout


def _is_list_of_arrays(transitions: object) -> bool:
    return isinstance(transitions, list | tuple) and isinstance(transitions[0], np.ndarray)


def _sparse_rows(transitions: "csr_array", states: int, actions: int) -> Rows:
    if transitions.shape != (states * actions, states):
        raise ValueError(
            f"rewards has {states} states and {actions} actions, so sparse transitions must have "
            f"the shape {(states * actions, states)}, not {transitions.shape}"
        )
    rows = transitions.tocsr()
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"transitions must be real numbers, not {rows.dtype}")
    return Rows(
        np.ascontiguousarray(rows.indptr, np.int64),
        np.ascontiguousarray(rows.indices, np.int64),
        np.ascontiguousarray(rows.data, np.float64),
    )


def _stacked_rows(matrices: Sequence[object], states: int, actions: int) -> Rows:
    from scipy.sparse import csr_array, vstack

    if len(matrices) != actions:
        raise ValueError(
            f"rewards has {actions} actions, but transitions is a list of {len(matrices)} matrices"
        )
    parts = [csr_array(cast("csr_array", matrix)) for matrix in matrices]
    for action, part in enumerate(parts):
        if part.shape != (states, states):
            raise ValueError(
                f"rewards has {states} states, but the matrix of action {action} has the shape "
                f"{part.shape}"
            )
    return _sparse_rows(vstack(parts, format="csr"), states, actions)
