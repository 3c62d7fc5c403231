"""What a caller asks of a source: which columns to read, how, and what to check."""

import codecs
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple, TypeAlias, TypedDict, get_args

from satcore import _checks as check

Decimal: TypeAlias = Literal[".", ","]
Kind: TypeAlias = Literal["name", "key", "number", "time"]  # names are few, and keys are many
Missing: TypeAlias = Literal["ignore", "zero"]
Summaries: TypeAlias = Literal["drop", "keep", "none"]
RewardUnit: TypeAlias = Literal["total", "rate", "percent"]

AUTO = "auto"  # in place of a column's name, it asks the reader to find the column
FEATURE = "feature"  # the roles of features are this and their column's position

_CHOICES = {
    "decimal": Decimal,
    "missing": Missing,
    "summaries": Summaries,
    "reward_unit": RewardUnit,
}


class Field(NamedTuple):
    """A column to read."""

    column: str
    kind: Kind
    read_if: str | None = None  # it is optional, and is read only beside a column of this name
    if_blank: int | None = None  # the number that a blank cell stands for

    @classmethod
    def named(cls, default: str, column: str | None, kind: Kind, read_if: str | None) -> "Field":
        """The column that the user named, which must be there, or else the default one."""
        return cls(default, kind, read_if) if column is None else cls(column, kind)


class FileKeywords(TypedDict, total=False):
    """The keywords that both `read` and `read_totals` pass on to `Options`."""

    encoding: str
    decimal: Decimal | None
    sheet: str | None
    missing: Missing | None
    summaries: Summaries | None


@dataclass(frozen=True)
class Options:
    """How the user says that a source is to be read. None leaves it to the source."""

    encoding: str = "utf-8"
    decimal: Decimal | None = None
    sheet: str | None = None
    missing: Missing | None = None
    summaries: Summaries | None = None
    reward_unit: RewardUnit | None = None
    _: KW_ONLY
    arm_type: type = str
    dayfirst: bool | None = None
    timezone: str = "UTC"
    time_format: str | None = None

    def __post_init__(self) -> None:
        if self.arm_type not in (int, str):
            raise TypeError(f"arm_type must be int or str, not {self.arm_type!r}")
        for name, choices in _CHOICES.items():
            if (choice := getattr(self, name)) is not None:
                check.one_of(name, choice, get_args(choices))
        if not isinstance(self.dayfirst, bool | None):
            raise TypeError(f"dayfirst must be True, False or None, not {self.dayfirst!r}")
        check.text("timezone", self.timezone)
        for name, value in (("time_format", self.time_format), ("sheet", self.sheet)):
            if value is not None:
                check.text(name, value)
        try:
            codecs.lookup(check.text("encoding", self.encoding))
        except LookupError:
            raise ValueError(f"the encoding {self.encoding!r} is unknown") from None


@dataclass(frozen=True)
class Request:
    """What to read from each table of a source.

    Attributes:
        fields: The columns, by their role, such as "arm" or "reward".
        options: How the user says that it is to be read.
        problems: By role, SQL conditions that refuse a row, each with what to say of that row.
            In those words, {role} stands for the text of that role's cell.
        arm_columns: Names or patterns of columns that each hold one arm's rewards. If there are
            any, they take the place of the columns that `fields` gives for the arm and the reward.
        reward_cap: The most that one row's reward adds to a total, or None.
        features: Names or patterns of columns that each hold a feature.
        categorical: Those of the features to read as text, even if they look like numbers.
        period: For totals, the column of periods; or AUTO; or None if there is none.
        user: The same for users, in totals and in rows.
    """

    fields: Mapping[str, Field]
    options: Options
    problems: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    arm_columns: tuple[str, ...] = ()
    reward_cap: float | None = None
    features: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    period: str | None = None
    user: str | None = None

    def __post_init__(self) -> None:
        for role, each in self.fields.items():
            if not isinstance(each.column, str):
                raise TypeError(f"{role} must be a column's name, not {each.column!r}")
        for role, column in (("period", self.period), ("user", self.user)):
            if not isinstance(column, str | None):
                raise TypeError(f"{role} must be a column's name or None, not {column!r}")

    @property
    def grouping_columns(self) -> list[str]:
        """The columns of periods and users that were named."""
        return [each for each in (self.period, self.user) if each is not None and each != AUTO]


def patterns_of(name: str, columns: str | Collection[str] | None) -> tuple[str, ...]:
    """Check an option that names columns by a pattern or a list."""
    if columns is None:
        return ()
    if not hasattr(columns, "__len__"):
        raise TypeError(f"{name} must be a pattern or a list of names, not {columns!r}")
    if not len(columns):
        raise ValueError(f"{name} names no column")
    given = [columns] if isinstance(columns, str) else columns
    return tuple(check.text(f"each of {name}", each) for each in given)
