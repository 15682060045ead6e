"""Databases that are reached through a Python driver, and only ever read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from sqlfe.compiler.syntax import identifier, table
from sqlfe.errors import SourceError
from sqlfe.schema import Conversion
from sqlfe.sources.base import Contents, Copied, Opening
from sqlfe.sources.copying import Batches
from sqlfe.sources.databases.tables import Constraint, DatabaseTable, database_contents
from sqlfe.sources.notes import Note

# The most that a decimal of DuckDB holds.
DECIMAL_DIGITS = 38
_BATCH_BYTES = 8_000_000
_FIRST_BATCH_ROWS = 200
# Python's own share of each cell of a batch.
_CELL_BYTES = 16
# A password may hold any character, so it runs to the last @. But :5432/shop?user=a@b holds none.
_IN_AUTHORITY = re.compile(r"(?P<user>^[^:/]+://[^:/]*):(?!\d+/[^@]*\?[^@]*=)(?P<password>.*)(?=@)", re.S)
_IN_QUERY = re.compile(r"(?<=[?&])(?P<name>(ssl)?password|passwd|pwd)=(?P<password>[^&]*)&?", re.IGNORECASE)


def split_password(url: str) -> tuple[str, dict[str, str]]:
    """The URL without its passwords, and those by name.

    >>> split_password("postgresql://ann:p@ss%2F@db:5432/shop?sslpassword=k")
    ('postgresql://ann@db:5432/shop', {'sslpassword': 'k', 'password': 'p@ss/'})
    """
    secrets = {
        found["name"].lower() if found["name"].lower().startswith("ssl") else "password": found["password"]
        for found in _IN_QUERY.finditer(url)
    }
    url = _IN_QUERY.sub("", url).rstrip("?&") if secrets else url
    if found := _IN_AUTHORITY.match(url):
        url, secrets["password"] = found["user"] + url[found.end() :], found["password"]
    return url, {name: unquote(secret) for name, secret in secrets.items()}


class Column(NamedTuple):
    """`sql` selects the column `{}` as something that `arrives` so, and casts to the DuckDB `type`.

    `conversion` is the format of `fields` that makes its values plain, here and in exports.
    """

    type: str
    sql: str = "{}"
    arrives: pa.DataType = pa.string()
    conversion: str | None = None


def not_copied(declared: str) -> str:
    return f"It holds {declared} values, which are not copied. Take numbers from it in a view."


class Driver(ABC):
    """A connection lasts for one read, so none is left idle inside a transaction."""

    dialect: str
    # What is safe to show of where the database is.
    label: str

    @abstractmethod
    def cursor(self) -> AbstractContextManager[Any]:
        """One that can only read, and does not hold the whole result."""

    @abstractmethod
    def errors(self) -> type[Exception]:
        """The base of the driver's errors."""

    @abstractmethod
    def tables(self) -> list[tuple[str, str, bool]]:
        """Each table's schema and name, and whether that name alone finds it."""

    @abstractmethod
    def constraints(self) -> list[tuple]:
        """A row for each column of each key, in order: schema, table, key's name, column, then the
        schema, table and column that it refers to, if any."""

    @abstractmethod
    def columns(self, schema: str, name: str) -> Mapping[str, Column | str]:
        """How to read each column, or why it is left out."""

    def state(self) -> Hashable:
        return None

    def contents(self) -> Contents:
        constraints = []
        for _, group in groupby(self.constraints(), key=lambda row: row[:3]):
            rows = list(group)
            parent, parent_key = rows[0][4:6] if rows[0][5] else None, [row[6] for row in rows if row[6]]
            constraints.append(Constraint(rows[0][:2], [row[3] for row in rows], parent, parent_key))
        keys = {each.table: each.key for each in constraints if each.parent is None}
        tables = [DriverTable(*row, self, keys.get(row[:2], ())) for row in self.tables()]
        return replace(database_contents(tables, constraints), dialect=self.dialect)

    def ask(self, sql: str, *parameters: str) -> list[tuple]:
        with self.reading(sql, parameters) as cursor:
            return list(cursor.fetchall())

    @contextmanager
    def reading(self, sql: str, parameters: Sequence[str] = ()) -> Iterator[Any]:
        try:
            with self.cursor() as cursor:
                cursor.execute(sql, *([parameters] if parameters else []))
                yield cursor
        except self.errors() as error:
            said = " ".join(str(error).split("\nLINE ")[0].split())
            # The driver's own traceback has the password among its variables.
            raise SourceError(f"Cannot read {self.label}: {said}") from None

    def quoted(self, name: str, schema: str = "") -> str:
        return (table(schema, name) if schema else identifier(name)).sql(self.dialect)


@dataclass
class DriverTable(DatabaseTable, Copied):
    driver: Driver
    key: Sequence[str]

    def describe(self, name: str, into: Opening) -> Mapping[str, str]:
        found = self.driver.columns(self.schema, self.name)
        self._columns = {own: how for own, how in found.items() if isinstance(how, Column)}
        self.order = self.key if set(self.key) <= self._columns.keys() else ()
        into.catalog.notes += [
            Note("skipped", name, (n,), why) for n, why in found.items() if isinstance(why, str)
        ]
        into.catalog.due[name] = {
            own: Conversion(how.conversion) for own, how in self._columns.items() if how.conversion
        }
        self.locate(name, into)
        return {own: how.type for own, how in self._columns.items()}

    def batches(self, columns: Sequence[str], limit: int | None) -> Batches:
        driver, read = self.driver, [self._columns[name] for name in columns]
        values = (how.sql.replace("{}", driver.quoted(name)) for name, how in zip(columns, read, strict=True))
        sql = f"SELECT {', '.join(values)} FROM {driver.quoted(self.name, self.schema)}"
        schema = pa.schema([(name, how.arrives) for name, how in zip(columns, read, strict=True)])
        yield schema.empty_table()
        with driver.reading(sql if limit is None else f"{sql} LIMIT {limit}") as cursor:
            size = _FIRST_BATCH_ROWS
            while rows := cursor.fetchmany(size):
                batch = pa.Table.from_struct_array(pa.array(rows, pa.struct(schema)))
                yield batch
                row_bytes = batch.nbytes / len(rows) + _CELL_BYTES * len(columns)
                size = max(1, min(8 * size, int(_BATCH_BYTES / row_bytes)))

    def state(self) -> Hashable:
        return self.driver.state()
