"""A source's tables together with what is known about them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

from msgspec import structs
from sqlglot import exp

from sqlfe.compiler.dialects import DIALECTS
from sqlfe.compiler.syntax import Sql
from sqlfe.config import Configuration, LabelsSection
from sqlfe.errors import SchemaError, SourceError, TaskError
from sqlfe.output import PathLike, local, write_text
from sqlfe.schema import Relationship, Schema, SharedKey, Storage
from sqlfe.sources.catalog import Catalog, match
from sqlfe.sources.formats.hints import Hints, lasting_formats
from sqlfe.sources.notes import Note
from sqlfe.sources.queries import define, parse_query
from sqlfe.warehouse import checks
from sqlfe.warehouse.columns.as_saved import catalog_as_saved
from sqlfe.warehouse.columns.converted_tables import time_column
from sqlfe.warehouse.columns.ordinals import find_levels
from sqlfe.warehouse.columns.time_steps import require_one_scale
from sqlfe.warehouse.declarations import Declarations, Links, listed_links, resolve_key, resolve_links
from sqlfe.warehouse.inference import Inference
from sqlfe.warehouse.preparing import prepare
from sqlfe.warehouse.samples import Sample
from sqlfe.warehouse.saving import as_toml
from sqlfe.warehouse.statistics import ColumnProfile, Statistics
from sqlfe.warehouse.times.choosing import LABELS, TimeChoice


class Warehouse:
    """Tables to read from. What was not declared is inferred on first use, and remembered.

    `configuration` is how it was opened. `reopen` opens it again, unless it rests on a live connection.
    `earlier` is an older export of the same tables.
    """

    def __init__(
        self,
        catalog: Catalog,
        declared: Declarations,
        configuration: Configuration,
        reopen: Callable[[], "Warehouse"] | None,
        earlier: "Warehouse | None" = None,
    ) -> None:
        self.earlier = earlier
        self.engine = catalog.engine
        self.configuration = configuration
        self._catalog, self._declared, self._reopen = catalog, declared, reopen
        self._statistics = Statistics(catalog)
        self._inference = Inference(self._statistics, declared)
        checks.check_declarations(self._statistics, declared)
        for link in declared.links:
            self.check_link(link)

    @property
    def tables(self) -> list[str]:
        return list(self._catalog.sources)

    @property
    def dialect(self) -> str:
        """That of the database which holds the tables, if exports can be in it, or else the engine's."""
        home = self._catalog.copied_from
        return home if home and home in DIALECTS else self.engine.dialect

    @property
    def readers(self) -> dict[str, Sql]:
        """For each table from files or from a query, a SELECT that gives it on a fresh DuckDB connection.

        In this order they form a chain of CTEs: one may name those before it, and the table it stands in for.
        """
        return dict(self._catalog.readers)

    @property
    def queries(self) -> dict[str, Sql]:
        """Like `readers`, for a database that already holds the source's tables under their plain names."""
        return dict(self._catalog.queries)

    @property
    def relationships(self) -> list[Relationship]:
        return self._inference.links

    @property
    def shared_keys(self) -> list[SharedKey]:
        """For each kind of thing that has no table, the (table, column) pairs that refer to it."""
        return self._inference.shared_keys

    @property
    def time_columns(self) -> dict[str, str]:
        return {table: choice.column for table, choice in self._inference.times.items() if choice.column}

    @property
    def schema(self) -> Schema:
        return self._inference.schema

    @cached_property
    def notes(self) -> list[Note]:
        """The evidence for the schema, what is skipped, and the rows that lack a parent or a time."""
        return list(self._inference.notes())

    @cached_property
    def left_out(self) -> list[Note]:
        """The files that were not read, the unusable columns, and the links that nearly were."""
        return list(self._inference.left_out())

    def table_name(self, name: str) -> str:
        """The table that `name` means: itself, or the one that differs from it by case alone."""
        return self._catalog.table_name(name)

    def column_name(self, table: str, name: str) -> str:
        return self._catalog.column_name(table, name)

    def time_name(self, table: str, name: str) -> str:
        """The column that `name` means as a time: itself, or the time that is derived from it."""
        return time_column(self._catalog, table, self.column_name(table, name))

    def require_one_scale(self, table: str, cutoff: str, others: Iterable[str]) -> None:
        """Refuse a cutoff in steps beside tables with dates, and the reverse."""
        times = [(other, time) for other in others if (time := self.time_columns.get(other))]
        require_one_scale(self._statistics, (table, cutoff), times)

    def locate(self, path: str) -> tuple[str, str]:
        """The table and column that "table.column" means."""
        return self._catalog.locate(path)

    def source(self, table: str) -> exp.Table:
        """How to refer to the table on the engine. It may wrap a subquery, so give it an alias."""
        return self._catalog.sources[self.table_name(table)]

    def columns(self, table: str) -> Mapping[str, Storage]:
        return self._catalog.columns[self.table_name(table)]

    def rows(self, table: str) -> int:
        return self._statistics.rows(self.table_name(table))

    def is_unique(self, table: str, columns: Sequence[str]) -> bool:
        """Whether no two rows agree on `columns`. Rows with a NULL among them are ignored."""
        return self._statistics.is_unique(self.table_name(table), resolve_key(self._catalog, table, columns))

    def is_blank(self, table: str, column: str) -> bool:
        """Whether the column has no values, in which case its type means nothing."""
        return not self.filled(table, column)

    def filled(self, table: str, column: str) -> int:
        """How many of the column's values are not NULL."""
        name = self.column_name(table, column)
        return self._statistics.filled(self.table_name(table), [name])[name]

    def sample(self, table: str) -> Sample:
        return self._statistics.sample(table, self.source(table), self.columns(table))

    def is_time_declared(self, table: str) -> bool:
        """Whether the user has named the table's time column, or said that it has none."""
        return table in self._declared.times

    def unstated_time(self, table: str) -> TimeChoice | None:
        """What would date a table that a list of time columns does not mention."""
        is_passed_over = table not in self._declared.open_times and not self.is_time_declared(table)
        return self._inference.inferred_time(table) if is_passed_over else None

    def profile(self, table: str) -> Mapping[str, ColumnProfile]:
        return self._statistics.profile(self.table_name(table))

    def levels(self, table: str) -> Mapping[str, tuple[str, ...]]:
        """The values of each ordered category, from the lowest."""
        return find_levels(self._statistics, table)

    def as_saved(self, schema: Schema) -> "Warehouse":
        """This warehouse, with its columns converted as they were when `schema` was saved."""
        catalog = catalog_as_saved(self._catalog.with_names(table.name for table in schema.tables), schema)
        if catalog is self._catalog:
            return self
        other = object.__new__(type(self))
        vars(other).update(vars(self), _catalog=catalog, _statistics=Statistics(catalog))
        return other

    def recount(self) -> None:
        """Forget what was counted, if the rows may have changed since. The inferred schema stays."""
        if self._catalog.refresh():
            self._statistics.answers.clear()

    def check_parent(self, table: str, columns: Sequence[str], *, history: bool | None = None) -> None:
        """Refuse a repeated key, unless the table is a `history`: by default, if it has a time column."""
        table, key = self.table_name(table), resolve_key(self._catalog, table, columns)
        if history or self.is_unique(table, key):
            return
        time = None if history is False else self.time_columns.get(table)
        if time is None:
            remedy = "Remove the duplicates, or give the table a time column if it is a history."
            checks.check_unique(self._statistics, table, key, remedy)
        elif not self._declared.times.get(table):
            checks.check_unique(
                self._statistics, table, tuple(dict.fromkeys((*key, time))), "Remove the duplicates."
            )

    def check_link(self, link: Relationship, *, history: bool | None = None) -> None:
        checks.check_key_types(self._statistics, link)
        self.check_parent(link.parent, link.parent_key, history=history)

    def require_time_rules(self, tables: Iterable[str]) -> None:
        """Refuse to go on if one of `tables` could show rows from after a cutoff."""
        for table in sorted(map(self.table_name, tables)):
            if doubt := self._inference.times[table].doubt:
                raise SchemaError(
                    f"Cannot tell when the rows of {table!r} became known. {doubt} "
                    f"To name its time column, use time_columns={{{table!r}: ...}}, infer=True, "
                    "or `time` in the configuration file."
                )

    def with_table(self, name: str, sql: str, *, relationships: Links | None = None) -> "Warehouse":
        """A warehouse on the same connection with a table defined by a SELECT over the others.

        If `name` exists, it is replaced, and means the old table inside `sql`. The links of a new table
        are inferred unless `relationships` lists them; its time column is always inferred.

        >>> import pyarrow as pa, sqlfe
        >>> wh = sqlfe.connect({"loans": pa.table({"id": [1, 2], "days_late": [0, 45]})})
        >>> list(wh.with_table("loans", "SELECT *, days_late > 30 AS bad FROM loans").columns("loans"))
        ['id', 'days_late', 'bad']
        """
        catalog, query = self._catalog.copy(), parse_query(name, sql)
        name = match(name, catalog.sources) or name
        define(catalog, name, query)
        stated = [*self._declared.links, *listed_links(relationships)]
        infers = name in self._declared.open_links or (name not in self.tables and relationships is None)
        roles = {f"{t}.{c}": role for (t, c), role in self._declared.roles.items()}
        formats = lasting_formats(
            name, {table: own.formats for table, own in self.configuration.tables.items()}
        )
        prepare(catalog, [name], Hints(formats, roles), stated, infers_links=infers)
        links = resolve_links(catalog, relationships)
        new = {name} - set(self.tables)
        declared = replace(
            self._declared,
            links=[*self._declared.links, *links],
            open_links=self._declared.open_links | (new if relationships is None else set()),
            open_times=self._declared.open_times | new,
            open_keys=self._declared.open_keys | (new if relationships is None else set()),
        )
        queries = self.configuration.queries
        if name in queries:
            sql = catalog.queries[name].sql("duckdb")
        queries = {other: text for other, text in queries.items() if other != name} | {name: sql}
        again = self._reopen and partial(
            _reopen,
            self._reopen,
            "with_table",
            name,
            query.sql("duckdb"),
            relationships=None if relationships is None else links,
        )
        return Warehouse(
            catalog, declared, structs.replace(self.configuration, queries=queries), again, self.earlier
        )

    def with_labels(
        self, recipe: LabelsSection, query: Sql, link: Relationship, notes: Sequence[Note]
    ) -> "Warehouse":
        """A warehouse with the table that `make_labels` has worked out. `link` may be from its events."""
        catalog = self._catalog.copy()
        define(catalog, recipe.name, query)
        catalog.notes += notes
        counted = Statistics(catalog)
        if unknown := counted.rows(recipe.name) - counted.filled(recipe.name, [recipe.target])[recipe.target]:
            text = (
                f"It is NULL in {unknown:,} rows, which are not learned from. "
                "If no events should count as 0, wrap the label in coalesce(..., 0)."
            )
            catalog.notes.append(Note("caution", recipe.name, (recipe.target,), text))
        catalog.keys[recipe.name] = (*link.child_key, "cutoff")
        declared = replace(self._declared, labels=self._declared.labels | {recipe.name})
        if recipe.entity in self.tables:
            declared = replace(declared, links=[*declared.links, link])
        else:
            shared = (link.parent, link.parent_key[0]), (link.child, link.child_key[0])
            declared = replace(declared, shared_keys=[*declared.shared_keys, shared])
        again = self._reopen and partial(_reopen, self._reopen, "with_labels", recipe, query, link, notes)
        return Warehouse(
            catalog, declared, structs.replace(self.configuration, labels=recipe), again, self.earlier
        )

    def to_toml(self, folder: PathLike | None = None) -> str:
        """The schema and its evidence as a configuration file, with nearby paths relative to `folder`."""
        undecided = {
            table for table, choice in self._inference.times.items() if choice.doubt or choice is LABELS
        }
        undated = {t.name for t in self.schema.tables if not any(f.storage.is_time for f in t.fields)}
        return as_toml(
            self.configuration,
            self.schema,
            self.shared_keys,
            self.notes,
            undecided,
            undated - self._declared.times.keys(),
            None if folder is None else local(folder).absolute(),
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the configuration file, to be corrected and passed to `connect`."""
        write_text(path, self.to_toml(local(path).parent), overwrite=overwrite)

    def close(self) -> None:
        """Release the source, also for warehouses made from this one. Your own connection stays open."""
        self._catalog.close()
        if self.earlier is not None:
            self.earlier.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, _: dict) -> Self:
        return self

    def __reduce__(self) -> tuple:
        if self._reopen is None:
            raise SourceError(
                "A warehouse on a live connection cannot be pickled. Connect to a path or to tables instead."
            )
        return self._reopen, ()

    def __repr__(self) -> str:
        shown = [
            f"{name} ({len(columns)} columns)" for name, columns in list(self._catalog.columns.items())[:10]
        ]
        more = f" and {len(self.tables) - len(shown)} more" if len(self.tables) > len(shown) else ""
        return f"<Warehouse on {self.engine.dialect}: {', '.join(shown)}{more}>"


def require_warehouse(wh: object) -> None:
    if not isinstance(wh, Warehouse):
        raise TaskError(f"Pass the warehouse that sqlfe.connect returns, not a {type(wh).__name__}.")


def _reopen(base: Callable[[], Warehouse], method: str, *arguments: Any, **options: Any) -> Warehouse:
    return getattr(base(), method)(*arguments, **options)
