"""SQL that reads a cell as a number, under either decimal mark."""

from typing import Literal, TypeAlias

Decimal: TypeAlias = Literal[".", ","]

_GROUP_MARK = r"[,''’ \x{a0}\x{202f}]"  # noqa: RUF001 (Swiss thousands; '' is SQL for ')
_GROUPED = rf"[+-]?[1-9]\d{{0,2}}({_GROUP_MARK}\d{{3}})+(\.\d*)?"


def number(cell: str, decimal: Decimal) -> str:
    """NULL unless the cell is a number, true or false."""
    if decimal == ",":
        cell = f"translate({cell}, '.,', ',.')"
    return f"""coalesce(
        try_cast({cell} AS DOUBLE),
        CASE WHEN lower({cell}) = 'true' THEN 1 WHEN lower({cell}) = 'false' THEN 0
            WHEN regexp_full_match({cell}, '{_GROUPED}')
            THEN try_cast(regexp_replace({cell}, '{_GROUP_MARK}', '', 'g') AS DOUBLE) END
    )"""


def casts_doubt(cell: str, delimiter: str) -> str:
    """Whether the cell suggests decimal commas. Between semicolons, 1.234 does."""
    return f"contains({cell}, ',')" + (f" OR contains({cell}, '.')" if delimiter == ";" else "")
