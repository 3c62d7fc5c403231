"""Opens a pandas, Polars or Arrow frame."""

import sys
from collections.abc import Sized
from contextlib import suppress
from reprlib import repr as brief
from typing import Any, NamedTuple

from satcore.logs._reading.connection import Connection, interruptibly
from satcore.logs._reading.header import Header
from satcore.logs._reading.request import Request
from satcore.logs._reading.table import (
    COLUMNS_SEARCHED,
    Table,
    describe,
    make_table,
    numbered_cells,
)


class _Columns(NamedTuple):
    """Some of a frame's columns, in a form that DuckDB reads."""

    frame: object
    header: Header  # of the whole frame
    positions: list[int]


class _ArrowStream:
    """Shows DuckDB only a frame's Arrow stream, which it reads without needing pyarrow."""

    def __init__(self, frame: Any) -> None:  # noqa: ANN401 (Polars is no dependency)
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def open_frame(connection: Connection, source: object, request: Request) -> Table:
    """Give DuckDB only the columns that are asked for or searched: it refuses some other types."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(source, pandas.DataFrame):
        chosen = _from_pandas(source, request)
    elif polars and isinstance(source, polars.DataFrame | polars.LazyFrame):
        chosen = _from_polars(source, request)
    elif (arrow := sys.modules.get("pyarrow")) and isinstance(
        source, arrow.Table | arrow.RecordBatch
    ):
        chosen = _from_arrow(source, request)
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


def _positions(header: Header, request: Request, is_plain: list[bool]) -> list[int]:
    """Give the columns that are asked for, and the first others of text, numbers or dates."""
    used = header.used_positions(request)
    others = [i for i, each in enumerate(is_plain) if each and i not in used]
    return sorted(used + others[:COLUMNS_SEARCHED])


def _from_arrow(frame: Any, request: Request) -> _Columns:  # noqa: ANN401 (no dependency)
    arrow, header = sys.modules["pyarrow"], Header(frame.schema.names)
    plain = "string", "large_string", "dictionary", "int", "uint", "double", "date", "timestamp"
    is_plain = [str(each).startswith(plain) for each in frame.schema.types]
    positions = _positions(header, request, is_plain)
    columns = [frame.column(i) for i in positions]
    columns = [c.cast(arrow.float32()) if c.type == arrow.float16() else c for c in columns]
    return _Columns(arrow.table(columns, [f"column{i}" for i in positions]), header, positions)


def _from_pandas(frame: Any, request: Request) -> _Columns:  # noqa: ANN401 (no dependency)
    pandas = sys.modules["pandas"]
    if isinstance(frame.index, pandas.DatetimeIndex) or any(frame.index.names):
        with suppress(ValueError):  # a column has the index's name, and so stands for it
            frame = frame.reset_index()
    header = Header([str(name) for name in frame.columns])
    is_plain = [each.kind in "OUiuM" or str(each).lower() == "float64" for each in frame.dtypes]
    positions = _positions(header, request, is_plain)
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
    plain = polars.String, polars.Categorical, polars.Enum, polars.Date, polars.Datetime
    numbers = polars.Float64, polars.Int32, polars.Int64, polars.UInt32, polars.UInt64
    small = polars.Int8, polars.Int16, polars.UInt8, polars.UInt16
    is_plain = [each.base_type() in plain + numbers + small for each in schema.dtypes()]
    positions = _positions(header, request, is_plain)
    chosen = frame.lazy().select(polars.nth(i).alias(f"column{i}") for i in positions)
    return _Columns(_ArrowStream(chosen.collect()), header, positions)
