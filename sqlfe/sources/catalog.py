"""An opened source: its tables and how to reach them, before anything is inferred."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlfe import limits
from sqlfe.compiler.syntax import Sql
from sqlfe.engines.base import Engine
from sqlfe.errors import EngineError, SchemaError, SourceError, suggest
from sqlfe.schema import Conversion, Relationship, Storage
from sqlfe.sources.names import folded
from sqlfe.sources.notes import Note


@dataclass
class Catalog:
    """The tables on an engine. Opening fills it in, and the warehouse adds conversions and queries.

    `keys` and `links` are the database's own constraints. `keep` stores a query's result for as long as
    the source is open. `unread` has the columns that look like times but cannot be read as such, with why.
    `sources` say how to name each table on the engine, and `readers` and `queries` how exports make it.
    `conversions` are those that each table is read through, and `unconverted` has it as it was before.
    A table is `still_stored` if its query only finds it or converts its columns.
    `arrow` has a table's own Arrow schema, with its metadata, if it came with one.
    `due` has the conversions that a column's type in its own database calls for.
    `copied_from` is the dialect of the database whose tables the engine holds copies of.
    `changes` reads again the files that have changed, and counts how often that has happened.
    The rows of a source that `is_live` may be changed by its owner between our calls.
    """

    engine: Engine
    close: Callable[[], None] = lambda: None
    keep: Callable[[Sql], exp.Table] | None = None
    is_live: bool = False
    copied_from: str | None = None
    changes: Callable[[], int] = lambda: 0
    changes_seen: int = 0
    sources: dict[str, exp.Table] = field(default_factory=dict)
    columns: dict[str, dict[str, Storage]] = field(default_factory=dict)
    readers: dict[str, Sql] = field(default_factory=dict)
    queries: dict[str, Sql] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    links: list[Relationship] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    unread: dict[tuple[str, str], str] = field(default_factory=dict)
    still_stored: set[str] = field(default_factory=set)
    due: dict[str, dict[str, Conversion]] = field(default_factory=dict)
    arrow: dict[str, pa.Schema] = field(default_factory=dict)
    conversions: dict[str, dict[str, Conversion]] = field(default_factory=dict)
    unconverted: dict[str, Any] = field(default_factory=dict)

    def copy(self) -> "Catalog":
        """A catalogue on the same engine whose tables can be changed without changing these."""
        other = replace(self)
        vars(other).update({k: v.copy() for k, v in vars(self).items() if isinstance(v, dict | list | set)})
        return other

    def add(self, name: str, source: exp.Table) -> None:
        columns = self.engine.describe(source)
        limits.check(limits.COLUMNS, len(columns), f"Table {name!r}")
        self.sources[name], self.columns[name] = source, columns

    def refresh(self) -> bool:
        """Catch up with the source, and say whether its rows may have changed since the last call."""
        if (changes := self.changes()) == self.changes_seen:
            return self.is_live
        for name, source in self.sources.items():
            try:
                self.add(name, source)
            except EngineError as error:
                raise SourceError(f"Table {name!r} has changed. Connect again. {error}") from error
        self.changes_seen = changes
        return True

    def with_names(self, names: Iterable[str]) -> "Catalog":
        """A catalogue in which those of `names` that are only aliases, such as orders.parquet, are tables."""
        missing = [name for name in names if name not in self.sources and name in self.aliases]
        catalog = self.copy() if missing else self
        for name in missing:
            own = self.aliases[name]
            catalog.sources[name], catalog.columns[name] = self.sources[own], self.columns[own]
        return catalog

    def table_name(self, name: str) -> str:
        """The table that a user means by `name`."""
        if found := match(name, self.sources):
            return found
        if found := match(name, self.aliases):
            return self.aliases[found]
        for note in self.notes:
            if note.topic == "skipped" and note.table == name:
                raise SchemaError(f"Table {name!r} was skipped. {note.text}")
        raise SchemaError(f"There is no table {name!r}. {suggest(name, self.sources)}")

    def column_name(self, table: str, name: str) -> str:
        """The column of `table` that a user means by `name`."""
        columns = self.columns[self.table_name(table)]
        if found := match(name, columns):
            return found
        raise SchemaError(f"Table {table!r} has no column {name!r}. {suggest(name, columns)}")

    def locate(self, path: str) -> tuple[str, str]:
        """The table and column in "table.column", either of which may hold dots itself."""
        dots = [at for at, letter in enumerate(path) if letter == "."] if isinstance(path, str) else []
        if not dots:
            raise SchemaError(f"Write {path!r} as 'table.column'.")
        splits = [(path[:at], path[at + 1 :]) for at in dots]
        known = [split for split in splits if match(split[0], self.sources) or match(split[0], self.aliases)]
        whole = [split for split in known if match(split[1], self.columns[self.table_name(split[0])])]
        table, column = (whole or known or splits)[0]
        return self.table_name(table), self.column_name(table, column)


def match(name: object, known: Collection[str]) -> str | None:
    """`name` if it is known, or else the only known name that is the same once `folded`."""
    if not isinstance(name, str):
        return None
    if name in known:
        return name
    alike = [candidate for candidate in known if folded(candidate) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def chosen(available: Collection[str], wanted: Sequence[str] | None) -> list[str]:
    """The `wanted` tables under their own names, or all of them."""
    for name in wanted or ():
        if not match(name, available):
            raise SchemaError(f"There is no table {name!r}. {suggest(name, available)}")
    kept = {match(name, available) for name in wanted or ()}
    return [name for name in available if wanted is None or name in kept]
