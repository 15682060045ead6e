"""Reading a table's columns and lookups as of a cutoff: the SQL for what `formula.timing` rules."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.forms import applied, form
from sqlfe.compiler.syntax import Sql, fill
from sqlfe.errors import FormulaError, SchemaError
from sqlfe.formula import timing
from sqlfe.formula.catalogue import operator_named
from sqlfe.formula.context import Context
from sqlfe.formula.names import Namer, safe_stem
from sqlfe.formula.nodes import Column, Link, Route
from sqlfe.formula.operator import Kind
from sqlfe.plan.availability import even_period
from sqlfe.schema import Field, Period, Storage

# The alias of the rows that ask for related rows.
REQUESTS = "asked"

_NUMBER_FORMS = {Storage.FLOAT: "number", Storage.BOOLEAN: "boolean"}
_TYPES = {
    **dict.fromkeys((Storage.TEXT, Storage.LABEL, Storage.OTHER), "TEXT"),
    **dict.fromkeys((Storage.INTEGER, Storage.DECIMAL), "BIGINT"),
    Storage.FLOAT: "DOUBLE",
    Storage.BINARY: "BLOB",
    Storage.TIMESTAMP_TZ: "TIMESTAMPTZ",
}
_TEXT_FORMS = {Storage.FLOAT: "float_text", Storage.DECIMAL: "decimal_text"}
_TIME_FORMS = {
    Storage.TIMESTAMP: "plain_timestamp",
    Storage.DATE: "timestamp",
    Storage.TIMESTAMP_NS: "timestamp_ns",
    Storage.TIMESTAMP_TZ: "timestamp_tz",
}
# Where the period begins that is still running at $x. A week may begin on any day.
_RUNNING = {
    Period.HOUR: "DATE_TRUNC('HOUR', $x)",
    Period.DAY: "CAST($x AS DATE)",
    Period.WEEK: "CAST($x - INTERVAL 6 DAY AS DATE)",
    Period.MONTH: "CAST(DATE_TRUNC('MONTH', $x) AS DATE)",
    Period.QUARTER: "CAST(DATE_TRUNC('QUARTER', $x) AS DATE)",
    Period.YEAR: "CAST(DATE_TRUNC('YEAR', $x) AS DATE)",
}


def _spelt(value: float | str, storage: Storage) -> str:
    """A first value, as `as_text` would give it."""
    if isinstance(value, str):
        return value
    return str(bool(value)).lower() if storage is Storage.BOOLEAN else repr(value).removesuffix(".0")


def as_text(stored: Sql, storage: Storage, dialect: str) -> Sql:
    """A column as a category."""
    if storage is Storage.TEXT:
        return stored
    if storage is Storage.BINARY:
        return fill("LOWER(HEX($x))", x=stored)
    return form(_TEXT_FORMS.get(storage, "text"), dialect, x=stored)


@dataclass
class Tables:
    """Where the tables are, and a record of what has been read from them.

    The rows being scored may come from elsewhere than the root, so they count as the table None, and
    `own` says how they are stored. A `blank` column holds only NULLs, of whatever type. A related
    table's column that is `coded` is read as a category from the column named there.
    """

    context: Context
    source: Callable[[str], exp.Table]
    dialect: str
    own: Mapping[str, Storage] = field(default_factory=dict)
    blank: Container[tuple[str | None, str]] = ()
    coded: Mapping[tuple[str, str], str] = field(default_factory=dict)
    read: set[tuple[str | None, str]] = field(default_factory=set)
    lookups: set[Link] = field(default_factory=set)

    @property
    def columns_read(self) -> dict[str, set[str]]:
        columns: dict[str, set[str]] = {}
        for table, name in sorted(self.read, key=str):
            columns.setdefault(table or self.context.root, set()).add(name)
        return columns


class Reader:
    """One row of `table`, with the lookups that its columns need joined on as they are asked for.

    `cutoff` is None for the root row itself, which holds the cutoff and is always visible.
    """

    def __init__(self, tables: Tables, table: str, cutoff: Callable[[], Sql] | None = None) -> None:
        self._tables = tables
        self._context = tables.context
        self._table = table
        self._outer_cutoff = cutoff
        self._namer = Namer([REQUESTS])
        self._aliases: dict[Route, str] = {(): self._namer.fresh(safe_stem(table))}
        self.joins: list[exp.Join] = []

    @property
    def alias(self) -> str:
        return self._aliases[()]

    def cutoff(self) -> Sql:
        if self._context.cutoff is None:
            raise FormulaError("This formula needs a cutoff, and the task has none.")
        return self._outer_cutoff() if self._outer_cutoff else self._instant((), self._context.cutoff)

    def value(self, column: Column) -> Sql:
        """The column in the type its kind promises, and NULL while it is not yet known."""
        via, name = column.via, column.name
        storage, first = self._storage(via, name), self._field(via, name).first
        if (column.kind is Kind.NUMBER and not storage.is_number) or (
            column.kind is Kind.TIME and not storage.is_time
        ):
            raise SchemaError(f"Column {self._table_at(via)}.{name} holds {storage}, not a {column.kind}.")
        if column.kind is Kind.NUMBER:
            value = self._form(_NUMBER_FORMS.get(storage, "integer"), x=self._stored(via, name))
        elif column.kind is Kind.TIME:
            value = self._time(via, name)
        elif column.kind is Kind.CATEGORY:
            code = self._tables.coded.get((self._table_at(via), name)) if first is None else None
            stored = self._stored(via, code or name)
            value = stored if code else as_text(stored, storage, self._tables.dialect)
        else:
            value = self.key(via, name)
        known = syntax.all_of(self._known(via, name))
        if known is None:
            return value
        if first is None:
            return fill("CASE WHEN $known THEN $x END", known=known, x=value)
        before = syntax.literal(_spelt(first, storage) if column.kind is Kind.CATEGORY else first)
        if not via:
            return fill("CASE WHEN $known THEN $x ELSE $before END", known=known, x=value, before=before)
        template = "CASE WHEN $known THEN $x WHEN $found IS NOT NULL THEN $before END"
        return fill(template, known=known, x=value, found=self.key(via, via[-1].other[0]), before=before)

    def key(self, via: Route, name: str) -> Sql:
        stored = self._stored(via, name)
        return self._form("text", x=stored) if self._storage(via, name) is Storage.LABEL else stored

    def matches(self, link: Link, via: Route, keys: list[Sql]) -> list[Sql]:
        """When the row at `via` is one that `link` reaches from `keys`, and is already known."""
        conditions: list[Sql] = []
        for other, key in zip(link.other, keys, strict=True):
            conditions.append(exp.EQ(this=self.key(via, other), expression=key))
            conditions += self._known(via, other, joined_on=True)
        if time := timing.clock(self._context, link):
            conditions.append(self._happened(via, time))
        return conditions

    def parents_known(self, link: Link) -> list[Sql]:
        """When an undated row counts as known: all the parents that date it are."""
        return [fill("$x IS NOT NULL", x=self.key(via, via[-1].other[0])) for via in link.dated_by]

    def moment(self, via: Route, name: str) -> Sql:
        """A time of the row, in the form that has happened just if it is below its `limit`."""
        field = self._field(via, name)
        if self._storage(via, name) is Storage.DATE:
            return self._stored(via, name)
        if field.period is None:
            return self._time(via, name)
        if field.period is Period.HOUR:
            return self._local(self._time(via, name), field.zone)
        return fill("CAST($x AS DATE)", x=self._local(self._instant(via, name), field.zone))

    def counts_periods(self, time: Column) -> bool:
        """Whether the `moment` of a time may be a date."""
        return self._storage(time.via, time.name) is Storage.DATE or bool(
            self._field(time.via, time.name).period
        )

    def limit(self, via: Route, name: str) -> Sql:
        """The cutoff, or the start of the period that is still running then. It reads nothing of the row."""
        field, is_date = self._field(via, name), self._storage(via, name) is Storage.DATE
        period = field.period or (Period.DAY if is_date else None)
        if period is None:
            return self.cutoff()
        is_zoned = self._storage(via, name) is Storage.TIMESTAMP_TZ or (period is Period.HOUR and not is_date)
        cutoff = self._local(self.cutoff(), field.zone if is_zoned else self._context.zone)
        return fill(_RUNNING[Period.DAY if is_date and period is Period.HOUR else period], x=cutoff)

    def _known(self, via: Route, name: str, joined_on: bool = False) -> list[Sql]:
        context, is_root_row = self._context, self._outer_cutoff is None and not via
        wait = timing.resolve(
            context, self._table_at(via), name, is_root_row=is_root_row, joined_on=joined_on
        )
        conditions = []
        if wait.is_label and context.cutoff and context.horizon_months:
            start, months = self._time(via, context.cutoff), syntax.literal(context.horizon_months)
            template = "$x + $months * INTERVAL 1 MONTH <= $cutoff"
            conditions.append(fill(template, x=start, months=months, cutoff=self.cutoff()))
        elif wait.is_label and context.cutoff and context.horizon_seconds:
            horizon = syntax.literal(max(1, round(context.horizon_seconds * 1e6)))
            start = self._time(via, context.cutoff)
            conditions.append(self._form("label_known", x=start, cutoff=self.cutoff(), microseconds=horizon))
        return conditions + [self._happened(via, time) for time in wait.times]

    def _happened(self, via: Route, name: str) -> Sql:
        return fill("$x < $limit", x=self.moment(via, name), limit=self.limit(via, name))

    def _local(self, time: Sql, zone: str | None) -> Sql:
        if zone is None:
            return time
        return applied(operator_named("Local"), self._tables.dialect, x=time, y=syntax.literal(zone))

    def _field(self, via: Route, name: str) -> Field:
        return self._context.schema.table(self._table_at(via)).field(name)

    def _time(self, via: Route, name: str) -> Sql:
        """A time that stands for an hour, a day or a week is read as the start of its hour or day."""
        field, time = self._field(via, name), self._instant(via, name)
        if self._storage(via, name) is Storage.DATE or not even_period(self._context, field):
            return time
        if field.period is Period.HOUR:
            return fill(_RUNNING[Period.HOUR], x=time)
        return self._form("timestamp", x=fill(_RUNNING[Period.DAY], x=time))

    def _instant(self, via: Route, name: str) -> Sql:
        storage, stored = self._storage(via, name), self._stored(via, name)
        if not storage.is_time:
            raise SchemaError(f"Column {self._table_at(via)}.{name} holds {storage}, not dates or times.")
        return self._form(_TIME_FORMS[storage], x=stored)

    def _stored(self, via: Route, name: str) -> Sql:
        place = (None if self._outer_cutoff is None and not via else self._table_at(via), name)
        self._tables.read.add(place)
        alias = self._joined(via)
        if place in self._tables.blank:
            storage = self._storage(via, name)
            return fill(f"CAST(NULL AS {_TYPES.get(storage, storage)})")
        return syntax.column(name, alias)

    def _joined(self, via: Route) -> str:
        if via not in self._aliases:
            if (link := via[-1]).days:
                raise FormulaError(f"The lookup of {link.table!r} cannot be bounded in time.")
            keys = [self.value(Column(own, Kind.KEY, via[:-1])) for own in link.own]
            alias = self._aliases[via] = self._namer.fresh(safe_stem(link.label))
            source = syntax.aliased(self._tables.source(link.table), alias)
            self.joins.append(syntax.join(source, self.matches(link, via, keys), "LEFT"))
            self._tables.lookups.add(link)
        return self._aliases[via]

    def _table_at(self, via: Route) -> str:
        return via[-1].table if via else self._table

    def _storage(self, via: Route, name: str) -> Storage:
        if self._outer_cutoff is None and not via and name in self._tables.own:
            return self._tables.own[name]
        return self._field(via, name).storage

    def _form(self, name: str, **slots: Sql) -> Sql:
        return form(name, self._tables.dialect, **slots)
