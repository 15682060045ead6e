"""What is known about a warehouse's tables, as plain values. No data and no connection."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import force_setattr

from sqlfe.errors import SchemaError, suggest


class Storage(StrEnum):
    """How an engine holds a column, as far as it changes the SQL that reads it."""

    INTEGER = "integer"
    FLOAT = "float"
    DECIMAL = "decimal"
    BOOLEAN = "boolean"
    TEXT = "text"
    LABEL = "label"  # enums, UUIDs and times of day: read as text
    BINARY = "binary"  # only ever joined on
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMP_NS = "timestamp_ns"
    TIMESTAMP_TZ = "timestamp_tz"
    OTHER = "other"

    @property
    def is_number(self) -> bool:
        return self in (Storage.INTEGER, Storage.FLOAT, Storage.DECIMAL, Storage.BOOLEAN)

    @property
    def is_quantity(self) -> bool:
        """A number that is more than true or false."""
        return self.is_number and self is not Storage.BOOLEAN

    @property
    def is_text(self) -> bool:
        return self in (Storage.TEXT, Storage.LABEL)

    @property
    def is_time(self) -> bool:
        return self in (Storage.DATE, Storage.TIMESTAMP, Storage.TIMESTAMP_NS, Storage.TIMESTAMP_TZ)

    @property
    def can_be_key(self) -> bool:
        return self not in (Storage.OTHER, Storage.BOOLEAN) and not self.is_time


class Role(StrEnum):
    """What features may do with a column."""

    IDENTIFIER = "identifier"  # keys: joined on, compared and counted, never summed
    NUMBER = "number"
    CATEGORY = "category"
    TEXT = "text"  # free text: read by its words, never as a whole
    TIME = "time"
    UNUSABLE = "unusable"


class Origin(StrEnum):
    """Where a column's values come from, as far as SQL over the stored tables must know."""

    STORED = "stored"
    QUERY = "query"  # no stored table has its table's name
    REWRITTEN = "rewritten"  # the stored table of that name holds other values, or other rows


class Period(StrEnum):
    """The stretch of time that a time column's values each stand for."""

    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"
    YEAR = "year"


# Columns, as (table, column), that refer to one kind of thing for which there is no table.
SharedKey = tuple[tuple[str, str], ...]


class Conversion(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How a column is computed from what is stored: a format's name, and its strptime patterns if any.

    A new column is derived from its `sources`; without any, it replaces the column of its own name.
    The `missing` days are placeholders, and read as NULL.
    It starts from the result of the one it comes `after`.
    """

    format: str
    is_text: bool = False
    patterns: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    after: "Conversion | None" = None


class Field(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A column, and when it is known: with its row, unless one of these says otherwise.

    - `known_at` names a later time of its row. Until then it reads as its `first` value, or as NULL.
    - `withheld` says why it is never known in time.
    - A time is NULL until it has happened, unless it is known `in_advance`. If it stands for a `period`,
      it has happened once that has ended. `zone` is the time zone in which it was written.
    """

    name: str
    storage: Storage
    role: Role
    known_at: str | None = None
    origin: Origin = Origin.STORED
    conversion: Conversion | None = None
    first: float | str | None = None
    withheld: str | None = None
    in_advance: bool = False
    period: Period | None = None
    zone: str | None = None

    @property
    def resolution(self) -> Period | None:
        """The period that each value stands for, which for a plain date is its day."""
        return self.period or (Period.DAY if self.storage is Storage.DATE else None)


class Table(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
    """A table. `time` names the column that says when each row became known.

    `withheld` says why its rows cannot be dated. Its rows `may_change` if some are seen to, or if they
    are lasting things such as customers.
    """

    name: str
    fields: tuple[Field, ...]
    key: tuple[str, ...] = ()
    time: str | None = None
    withheld: str | None = None
    may_change: bool = False

    def __post_init__(self) -> None:
        self.__dict__["by_name"] = {field.name: field for field in self.fields}

    @property
    def conversions(self) -> dict[str, Conversion]:
        return {field.name: field.conversion for field in self.fields if field.conversion}

    def field(self, name: str) -> Field:
        by_name: dict[str, Field] = self.__dict__["by_name"]
        if name not in by_name:
            raise SchemaError(f"Table {self.name!r} has no column {name!r}. {suggest(name, by_name)}")
        return by_name[name]


class Relationship(Struct, frozen=True, forbid_unknown_fields=True):
    """Each row of `child` belongs to the row of `parent` whose `parent_key` equals its `child_key`.

    >>> Relationship("customers", "orders", ["id"], ["customer_id"]).child_key
    ['customer_id']
    """

    parent: str
    child: str
    parent_key: Sequence[str]
    child_key: Sequence[str]

    def __post_init__(self) -> None:
        for side in ("parent_key", "child_key"):
            key = getattr(self, side)
            force_setattr(self, side, [key] if isinstance(key, str) else list(key))

    def __hash__(self) -> int:
        return hash((self.parent, self.child, *self.parent_key, *self.child_key))


class Schema(Struct, frozen=True, forbid_unknown_fields=True):
    tables: tuple[Table, ...]
    relationships: tuple[Relationship, ...] = ()

    def table(self, name: str) -> Table:
        for table in self.tables:
            if table.name == name:
                return table
        raise SchemaError(f"There is no table {name!r}. {suggest(name, (t.name for t in self.tables))}")
