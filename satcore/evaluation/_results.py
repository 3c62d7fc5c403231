"""The results of a race, as a mapping, a table, a plot and a CSV file."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore import _notebook, _text
from satcore._memory import read_list
from satcore._state import FilePath
from satcore.bounds import Bound
from satcore.evaluation._names import labels, name_columns, spreadsheet_cell
from satcore.evaluation._summary import Curve, summarise, title, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from typing_extensions import TypeVar

    NameT = TypeVar("NameT", default=str)
else:
    from typing import TypeVar  # It takes a default only from Python 3.13.

    NameT = TypeVar("NameT")


class Recorded(Protocol):
    @property
    def steps(self) -> NDArray[np.int64]: ...


ResultT_co = TypeVar("ResultT_co", bound=Recorded, covariant=True)


def check_names(policies: object) -> None:
    if not isinstance(policies, Mapping):
        raise TypeError(f"give the policies by name, as in {{'a name': policy}}, not {policies!r}")
    if not policies:
        raise ValueError("there is no policy to run")


class Results(Mapping[NameT, ResultT_co], Generic[ResultT_co, NameT]):
    """Each policy's result, by name. An evaluator's `run` makes it.

    Printing it, or showing it in a notebook, gives a table. A name is any hashable object.
    `Results[Result]` is the type for names that are strings, and `Results[Result, tuple[str,
    float]]` is an example for other names.

    Tables and plots show a tuple as `SatUCB, 0.5`, a named tuple as `rule=SatUCB, level=0.5`, a
    class or a function by its name, and anything else by its `str`. If two names would look alike,
    a name that is not a string is shown by its `repr`, with its type if necessary.
    """

    def __init__(self, results: Mapping[NameT, ResultT_co], measures: Sequence[str]) -> None:
        self._results = dict(results)
        self._measures = tuple(measures)
        first = next(iter(results.values()))
        self._steps = first.steps
        self._runs = len(getattr(first, measures[0]))

    def __getitem__(self, name: NameT) -> ResultT_co:
        return self._results[name]

    def __iter__(self) -> Iterator[NameT]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        caption, rows = self._table()
        return f"{caption}:\n\n{_text.table(rows)}"

    def _repr_html_(self) -> str:
        return _notebook.html_table(*self._table())

    def _table(self) -> tuple[str, list[tuple[str, ...]]]:
        columns = [[self._title(measure), *self._cells(measure)] for measure in self._measures]
        rows = list(zip(["Policy", *labels(list(self))], *columns, strict=True))
        over = f"mean ± standard error of {self._runs:,} runs" if self._runs > 1 else "one run"
        return f"After {self._steps[-1]:,} steps, {over}", rows

    def _title(self, measure: str) -> str:
        """Name a measure, with its unit unless that is the reward itself. A cost has its own."""
        unit = self._unit()
        return title(measure) + ("" if unit == "reward" or measure == "cost" else f" ({unit})")

    def _unit(self) -> str:
        return getattr(next(iter(self.values())), "unit", "reward")

    def _cells(self, measure: str) -> list[str]:
        """The last checkpoint of each policy, with the signs ± below each other."""
        cells = [
            with_error(curve.mean[-1], curve.error[-1]).partition(" ± ")
            for curve in self._curves(measure).values()
        ]
        width = max(len(error) for _, _, error in cells)
        return [mean + sign + error.ljust(width) for mean, sign, error in cells]

    def _curves(self, measure: str) -> dict[str, Curve]:
        results = zip(labels(list(self)), self.values(), strict=True)
        return {label: summarise(getattr(result, measure)) for label, result in results}

    def plot(
        self,
        measures: str | Sequence[str] | None = None,
        *,
        ax: "Axes | None" = None,
        bounds: Bound | Iterable[Bound] = (),
    ) -> "Figure":
        """Draw each policy's mean, with two standard errors on each side. Needs the `plot` extra.

        By default each measure gets a panel of a new pyplot figure. With `ax`, name one measure.
        Each of `bounds`, from `satcore.bounds`, is a level on the panel of its measure.

        The axis of steps is logarithmic if a tenth of the checkpoints lie in the first hundredth of
        the horizon, as the default ones do from 2,000 steps on. For a linear axis, give the
        evaluator a number as `checkpoints`.
        """
        if isinstance(measures, str):
            measures = [measures]
        names = self._measures if measures is None else read_list("measures", measures)
        names = [check.one_of("a measure", name, self._measures) for name in names]
        levels = read_list("bounds", bounds) if isinstance(bounds, Iterable) else [bounds]
        for bound in levels:
            if not isinstance(bound, Bound):
                raise TypeError(f"bounds must come from satcore.bounds, not {bound!r}")
            if bound.measure not in names:
                raise ValueError(f"{bound.source} bounds {bound.measure}, which is not drawn")

        from satcore.evaluation import _plot

        panels = [
            _plot.Subplot(
                self._title(name),
                self._curves(name),
                [bound for bound in levels if bound.measure == name],
                starts_at_zero=name != "mean_reward",
            )
            for name in names
        ]
        if not panels or (ax is not None and len(panels) > 1):
            raise ValueError(f"name one measure to draw: {', '.join(self._measures)}")
        return _plot.draw(self._steps, panels, self._runs, ax)

    def to_csv(self, path: FilePath, *, per_run: bool = False) -> None:
        """Write a row for each policy and checkpoint, with each measure's mean and standard error.

        With `per_run`, write each run's own values instead. A last column `unit` is added if the
        unit is not the reward. Text that a spreadsheet would take for a formula gets a leading
        apostrophe.

        The column `policy` has the whole name, and is numeric if all the names are numbers. The
        parts of a tuple also get the columns `policy_0`, `policy_1` and so on. A shorter tuple
        leaves gaps there, and any other name counts as a tuple of one part. A named tuple's columns
        take its fields' names, with the prefix `policy_` if another column has that name.
        """
        names = self._name_columns()
        with Path(path).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            for place, result in enumerate(self.values()):
                columns = self._columns(result, per_run)
                if place == 0:
                    writer.writerow(map(spreadsheet_cell, [*names, *columns]))
                name = [spreadsheet_cell(cells[place]) for cells in names.values()]
                for row in zip(*(column.flat for column in columns.values()), strict=True):
                    writer.writerow([*name, *("" if x != x else x.item() for x in row)])

    def to_frame(self, *, per_run: bool = False) -> "DataFrame":
        """Give the rows and columns of `to_csv` as a pandas frame. Needs pandas."""
        parts = [self._columns(result, per_run) for result in self.values()]
        columns = {key: np.concatenate([part[key].ravel() for part in parts]) for key in parts[0]}
        names = {
            heading: np.fromiter(cells, object).repeat(parts[0]["step"].size)
            for heading, cells in self._name_columns().items()
        }
        return _notebook.frame({**names, **columns}).infer_objects()

    def _name_columns(self) -> dict[str, list[object]]:
        errors = [f"{measure}_se" for measure in self._measures]
        return name_columns(list(self), {"run", "step", "unit", *self._measures, *errors})

    def _columns(self, result: Recorded, per_run: bool) -> dict[str, NDArray[Any]]:
        """Give one policy's columns. With `per_run`, each has a row for each run."""
        arrays = {measure: getattr(result, measure) for measure in self._measures}
        columns: dict[str, NDArray[Any]] = {"step": self._steps}
        if per_run:
            runs, steps = np.broadcast_arrays(np.arange(self._runs)[:, None], self._steps)
            columns = {"run": runs, "step": steps, **arrays}
        else:
            for measure, array in arrays.items():
                columns[measure], columns[f"{measure}_se"] = summarise(array)
        if (unit := self._unit()) != "reward":
            columns["unit"] = np.broadcast_to(unit, columns["step"].shape)
        return columns
