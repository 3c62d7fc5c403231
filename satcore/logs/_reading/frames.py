"""Opens a pandas, Polars or Arrow frame."""

import sys
from collections.abc import Sized
from reprlib import repr as brief
from typing import TYPE_CHECKING, Any, NamedTuple

from satcore.logs._reading.connection import interruptibly
from satcore.logs._reading.header import Header
from satcore.logs._reading.request import Request
from satcore.logs._reading.table import Table, describe, make_table, numbered_cells

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class _Columns(NamedTuple):
    """Some of a frame's columns, in a form that DuckDB reads."""

    frame: object
    header: Header  # of the whole frame
    positions: list[int]


class _ArrowStream:
    """Shows DuckDB only a frame's Arrow stream, which it reads without needing pyarrow."""

    def __init__(self, frame: Any) -> None:  # noqa: ANN401 (Polars is no dependency)
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def open_frame(connection: "DuckDBPyConnection", source: object, request: Request) -> Table:
    """Only the columns asked for, and those of text, reach DuckDB: it refuses some other types."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(source, pandas.DataFrame):
        chosen = _from_pandas(source, request)
    elif polars and isinstance(source, polars.DataFrame | polars.LazyFrame):
        chosen = _from_polars(source, request)
    elif hasattr(source, "__arrow_c_stream__") or hasattr(type(source), "columns"):
        chosen = None
    else:
        raise TypeError(f"a source must be a path, a glob or a data frame, not {brief(source)}")

    connection.register("frame", chosen.frame if chosen else source)
    scan = "frame"
    if not chosen and not isinstance(source, Sized):  # a stream, which can be read only once
        copy = "CREATE OR REPLACE TEMP TABLE streamed AS FROM frame"
        interruptibly(connection, lambda: connection.execute(copy))
        scan = "streamed"
    names, types = describe(connection, scan, {})
    if not chosen:  # DuckDB renames a repeated column, which would hide it
        names = getattr(getattr(source, "schema", None), "names", names)
        chosen = _Columns(source, Header(list(names)), list(range(len(names))))
    scan, cells = numbered_cells(scan, types)
    columns = dict(zip(chosen.positions, cells, strict=True))
    return make_table(connection, scan, {}, chosen.header, columns, request)


def _from_pandas(frame: Any, request: Request) -> _Columns:  # noqa: ANN401 (no dependency)
    pandas = sys.modules["pandas"]
    header = Header([str(name) for name in frame.columns])
    texts = [i for i, each in enumerate(frame.dtypes) if pandas.api.types.is_string_dtype(each)]
    positions = sorted({*header.used_positions(request), *texts})
    columns = {}
    for position in positions:
        column = frame.iloc[:, position]
        values = getattr(column.dtype, "categories", column)
        if isinstance(values.dtype, pandas.PeriodDtype | pandas.IntervalDtype):
            column = column.astype("string")
        columns[f"column{position}"] = column.reset_index(drop=True)
    return _Columns(pandas.DataFrame(columns, copy=False), header, positions)


def _from_polars(frame: Any, request: Request) -> _Columns:  # noqa: ANN401 (no dependency)
    polars = sys.modules["polars"]
    schema = frame.collect_schema()
    header = Header(schema.names())
    texts = [i for i, each in enumerate(schema.dtypes()) if each == polars.String]
    positions = sorted({*header.used_positions(request), *texts})
    chosen = frame.lazy().select(polars.nth(i).alias(f"column{i}") for i in positions)
    return _Columns(_ArrowStream(chosen.collect()), header, positions)
