"""A source's tables together with what is known about them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self

from sqlglot import exp

from sqlfe.compiler.syntax import Sql
from sqlfe.errors import SchemaError
from sqlfe.schema import Field, Relationship, Schema, Storage, Table
from sqlfe.warehouse.catalog import Catalog
from sqlfe.warehouse.checks import check_key_types, check_unique
from sqlfe.warehouse.declarations import Declarations, resolve_key
from sqlfe.warehouse.names import is_key_like
from sqlfe.warehouse.notes import Note
from sqlfe.warehouse.roles import check_role, infer_role
from sqlfe.warehouse.statistics import ColumnProfile, Statistics
from sqlfe.warehouse.times import TimeChoice, choose_time


class Warehouse:
    """Tables to read from. What was not declared is inferred on first use, and remembered."""

    def __init__(self, catalog: Catalog, declared: Declarations) -> None:
        self.engine = catalog.engine
        self._catalog = catalog
        self._declared = declared
        self._statistics = Statistics(catalog)
        for (table, name), role in declared.roles.items():
            check_role(table, name, catalog.columns[table][name], role)
        for link in declared.links:
            self.check_link(link)

    @property
    def tables(self) -> list[str]:
        return list(self._catalog.sources)

    @property
    def readers(self) -> dict[str, Sql]:
        return self._catalog.readers

    @property
    def queries(self) -> dict[str, Sql]:
        return self._catalog.queries

    @property
    def relationships(self) -> list[Relationship]:
        return list(self._declared.links)

    @property
    def time_columns(self) -> dict[str, str]:
        return {table: choice.column for table, choice in self._times.items() if choice.column}

    @cached_property
    def _times(self) -> dict[str, TimeChoice]:
        inferred = {
            t: choose_time(self._statistics, t, self.relationships)
            for t in self.tables
            if t in self._declared.open_times
        }
        return inferred | {
            table: TimeChoice(name, "declared") for table, name in self._declared.times.items()
        }

    @cached_property
    def schema(self) -> Schema:
        return Schema(tuple(map(self._table, self.tables)), tuple(self.relationships))

    def _table(self, table: str) -> Table:
        columns, links = self._catalog.columns[table], self.relationships
        parents = [tuple(link.parent_key) for link in links if link.parent == table]
        keyed = {n for key in parents for n in key} | {
            n for link in links if link.child == table for n in link.child_key
        }
        unique = self._statistics.unique_among(
            table,
            [n for n in columns if n not in keyed and is_key_like(n) and columns[n] is not Storage.OTHER],
        )
        key = self._catalog.keys.get(table) or next((k for k in parents if self.is_unique(table, k)), ())
        fields = (
            Field(
                n,
                s,
                self._declared.roles.get((table, n))
                or infer_role(n, s, keyed={*keyed, *key}, unique=unique)[0],
                self._declared.known_at.get((table, n)),
            )
            for n, s in columns.items()
        )
        return Table(table, tuple(fields), key, self.time_columns.get(table))

    @cached_property
    def notes(self) -> list[Note]:
        return list(self._catalog.notes)

    def table_name(self, name: str) -> str:
        return self._catalog.table_name(name)

    def column_name(self, table: str, name: str) -> str:
        return self._catalog.column_name(table, name)

    def locate(self, path: str) -> tuple[str, str]:
        return self._catalog.locate(path)

    def source(self, table: str) -> exp.Table:
        return self._catalog.sources[self.table_name(table)]

    def columns(self, table: str) -> Mapping[str, Storage]:
        return self._catalog.columns[self.table_name(table)]

    def rows(self, table: str) -> int:
        return self._statistics.rows(self.table_name(table))

    def is_unique(self, table: str, columns: Sequence[str]) -> bool:
        return self._statistics.is_unique(self.table_name(table), resolve_key(self._catalog, table, columns))

    def is_blank(self, table: str, column: str) -> bool:
        name = self.column_name(table, column)
        return not self._statistics.filled(self.table_name(table), [name])[name]

    def profile(self, table: str) -> Mapping[str, ColumnProfile]:
        return self._statistics.profile(self.table_name(table))

    def check_parent(self, table: str, columns: Sequence[str], *, history: bool | None = None) -> None:
        table, key = self.table_name(table), resolve_key(self._catalog, table, columns)
        if history or self.is_unique(table, key) or (history is None and table in self.time_columns):
            return
        check_unique(
            self._statistics,
            table,
            key,
            "Remove the duplicates, or give the table a time column if it is a history.",
        )

    def check_link(self, link: Relationship, *, history: bool | None = None) -> None:
        check_key_types(self._statistics, link)
        self.check_parent(link.parent, link.parent_key, history=history)

    def require_time_rules(self, tables: Iterable[str]) -> None:
        for table in tables:
            if (choice := self._times.get(table)) and choice.doubt:
                raise SchemaError(f"Cannot tell when the rows of {table!r} became known. {choice.doubt}")

    def close(self) -> None:
        self._catalog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
