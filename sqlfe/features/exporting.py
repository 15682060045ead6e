"""A feature set as one SQL statement that runs without sqlfe."""

import csv
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from msgspec.structs import replace
from sqlglot import exp

from sqlfe import limits
from sqlfe.compiler import syntax
from sqlfe.compiler.dialects import dialect_named
from sqlfe.compiler.dialects.rewriting import rewritten
from sqlfe.compiler.readable import comment, commented
from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql
from sqlfe.computing.shapes import with_shapes
from sqlfe.durations import Moment
from sqlfe.errors import OutputError, SchemaError, TaskError
from sqlfe.features import requirements
from sqlfe.features.binding import Binding, related_tables
from sqlfe.features.root_rows import RootRows, root_rows_of
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Learned, Node
from sqlfe.formula.wording import description
from sqlfe.schema import Origin
from sqlfe.text import counted
from sqlfe.warehouse import Warehouse, require_warehouse
from sqlfe.warehouse.columns.conversions import converted

Locate = Callable[[str], exp.Table]
Choose = Callable[[RootRows], RootRows]


def qualified(name: str) -> exp.Table:
    """The table that "name", "schema.name" or "catalog.schema.name" stands for. Case is kept.

    >>> qualified('Sales."order.lines"').sql()
    '"Sales"."order.lines"'
    """
    is_text = isinstance(name, str) and name.isprintable()
    parts = next(csv.reader([name], delimiter="."), []) if is_text else []
    if not 1 <= len(parts) <= 3 or not all(parts):
        raise TaskError(f"{name!r} is no table name. Write name, schema.name or catalog.schema.name.")
    return syntax.table(*parts)


def refuse_input(target: exp.Table, inputs: Iterable[exp.Table]) -> None:
    """Replacing a table or view that the features are computed from would lose it for good."""
    for table in inputs:
        in_other_schema = table.db and target.db and table.db.lower() != target.db.lower()
        if table.name.lower() == target.name.lower() and not in_other_schema:
            raise OutputError(f"The features are computed from {table.name!r}. Choose another name.")


def _reads(query: Sql, name: str) -> bool:
    return any(table.name == name and not table.db for table in query.find_all(exp.Table))


@dataclass
class Export:
    """One way to write the features down. See `FeatureSet.to_sql`."""

    context: Context
    features: Mapping[str, Node]
    dialect: str = "duckdb"
    tables: Mapping[str, str] | None = None
    rows: str | None = None
    as_of: Moment | None = None
    source: Warehouse | None = None
    # Whether the mapped tables are copies of the source's, with its queries already applied.
    maps_results: bool = False
    # Once the query is built: the steps that hold learned values, the stored tables that it names, its rows.
    learned: dict[str, Learned] = field(default_factory=dict)
    stored: dict[str, exp.Table] = field(default_factory=dict)
    root_rows: RootRows = field(init=False)

    def __post_init__(self) -> None:
        dialect = dialect_named(self.dialect)
        if self.as_of is not None:
            # Each key then has one cutoff, for which the plain join is the fastest plan.
            self.context = replace(self.context, cutoffs_each=())
        if self.source is not None:
            require_warehouse(self.source)
            self.source = self.source.as_saved(self.context.schema)
        if self.rows is not None and not isinstance(self.rows, str):
            raise TaskError("In SQL, `rows` must be the name of a table.")
        if self.tables is not None:
            self.check_map(self.tables, "tables", example="prod.orders")
        for name in self.features:
            dialect.check_column_name(name)

    def check_map(self, places: Mapping[str, str], keyword: str, example: str) -> None:
        if not isinstance(places, Mapping):
            raise TaskError(f"`{keyword}` must be like {{'orders': {example!r}}}, not {places!r}.")
        known, mapped = self._known, set(map(str, places))
        for name in sorted(mapped - known - {self.rows}):
            # A map may list tables that these features do not need, but not a near miss of one they do.
            if close := get_close_matches(name.lower(), known - mapped, n=1, cutoff=0.8):
                raise SchemaError(f"`{keyword}` maps {name!r}, which is unknown. Did you mean {close[0]!r}?")

    def text(self, view: str | None = None, *, overwrite: bool = False) -> str:
        query: Sql = self.query()
        if view is not None:
            name = qualified(view)
            if overwrite:
                refuse_input(name, [*self.stored.values(), *(t for t in query.find_all(exp.Table) if t.db)])
            query = exp.Create(this=name, kind="VIEW", expression=query, replace=overwrite)
        elif overwrite:
            raise TaskError("`overwrite` replaces a view, so it needs `view`.")
        return self.header() + self.rendered(query)

    def rendered(self, statement: Sql) -> str:
        text, dialect = render(statement, self.dialect, pretty=True), dialect_named(self.dialect)
        if limit := (isinstance(statement, exp.Create) and dialect.longest_view) or dialect.longest_query:
            limits.check(limit, len(text), "The query")
        return text

    def header(self) -> str:
        return "".join(map(comment, [*self.introduction(), "Written by sqlfe."]))

    def introduction(self) -> list[str]:
        context, count = self.context, counted(len(self.features), "feature")
        purpose = f", to predict {context.target}" if context.target else ""
        lines = [f"{count} for each row of {self.rows or context.root}{purpose}."]
        if context.cutoff:
            cutoff = "the current time" if self.as_of == "now" else self.as_of or f"its {context.cutoff}"
            lines.append(f"A row sees only what was known strictly before {cutoff}.")
        return lines

    def query(self, locate: Locate | None = None, choose: Choose | None = None) -> exp.Select:
        """`locate` gives the place of each stored table, a file included, in place of `tables`. `choose`
        changes which rows are computed."""
        query = self.unchecked(locate, choose)
        if self.source is None:
            self._require_stored()
        elif (
            not (self.rows or self.as_of or self.context.cutoffs_each)
            and self.context.root in self.source.tables
        ):
            # Features that were defined or saved without their rows' shapes get a plan that fits these.
            self.context = with_shapes(self.source, self.context, self.features.values())
            return self.unchecked(locate, choose) if self.context.cutoffs_each else query
        return query

    def unchecked(self, locate: Locate | None = None, choose: Choose | None = None) -> exp.Select:
        """The query, even if it names tables that only the warehouse knew how to make."""
        wh, mapped = self.source, self.tables or {}
        is_native = wh is not None and self.dialect == wh.engine.dialect and not locate
        needs = requirements.reads(self.context, self.features.values())
        readers = (
            self._conversions(needs.columns_read) if wh is None else wh.readers if is_native else wh.queries
        )
        # Where a query refines the stored table of its own name, it is that table that is mapped.
        defined = {
            name: reader
            for name, reader in readers.items()
            if name not in mapped or (_reads(reader, name) and not self.maps_results)
        }

        def place(name: str) -> exp.Table:
            if name in defined:
                return syntax.table(name)
            return locate(name) if locate else self.place(name)

        root_rows = self.root_rows = self._root_rows(place)
        root_rows.require_room_for(self.features)
        compiler = Binding.of(needs, root_rows, wh).compiler(place, self.dialect, root_rows)
        lists_all = not dialect_named(self.dialect).keeps_star and root_rows.columns is not None
        keep = root_rows.shown if root_rows.later or not lists_all else list(root_rows.columns or ())
        query = compiler.features(
            self.features, root=(choose(root_rows) if choose else root_rows).query, keep=keep
        )
        self.learned = compiler.learned_steps
        used = {root_rows.label, *related_tables(needs)}
        leading = self._definitions(defined, used, locate or self.place)
        self.stored |= {name: place(name) for name in sorted(used - defined.keys())}
        own = query.selects[: len(query.selects) - len(self.features)]
        described = zip(query.selects[len(own) :], self.features.values(), strict=True)
        columns = [*own, *(commented(sql, description(formula)) for sql, formula in described)]
        steps = exp.With(expressions=[*leading, *query.ctes])
        return exp.Select(**{**query.args, "expressions": columns, "with_": steps})

    def place(self, name: str) -> exp.Table:
        if self.tables and name in self.tables:
            return qualified(self.tables[name])
        return qualified(name) if name == self.rows and name not in self._known else syntax.table(name)

    def _conversions(self, read: Mapping[str, set[str]]) -> dict[str, Sql]:
        """A query for each table whose times are stored as text or as numbers."""
        queries: dict[str, Sql] = {}
        for table in self.context.schema.tables:
            is_scored = table.name == (self.rows or self.context.root)
            names = [f.name for f in table.fields if is_scored or f.name in read.get(table.name, ())]
            if table.conversions.keys() & names:
                queries[table.name] = converted(syntax.table(table.name), names, table.conversions)
        return queries

    def _require_stored(self) -> None:
        """A feature set holds no queries, so on its own it can only read tables that are stored."""
        for table in (table for table in self.context.schema.tables if table.name in self.stored):
            origins = {column.origin for column in table.fields}
            if Origin.QUERY in origins and table.name not in (self.tables or {}):
                raise TaskError(
                    f"Table {table.name!r} was defined by a query, which the features do not hold. Pass the "
                    "warehouse as `source`, or name a table with the same rows in `tables`."
                )
            if Origin.REWRITTEN in origins:
                raise TaskError(
                    f"Table {table.name!r} was not read as it is stored, but redefined. Pass the warehouse "
                    "as `source`, so that the SQL does the same."
                )

    @property
    def _known(self) -> set[str]:
        return {*(t.name for t in self.context.schema.tables), *(self.source.tables if self.source else ())}

    def _root_rows(self, place: Locate) -> RootRows:
        name, wh = self.rows or self.context.root, self.source
        if wh is not None and name not in (self.tables or {}):
            name = wh.table_name(name)
        if wh is not None and name in wh.tables:
            columns = wh.columns(name)
        elif name in self._known:
            columns = {column.name: column.storage for column in self.context.schema.table(name).fields}
        else:
            columns = None
        return root_rows_of(self.context, name, place(name), columns, self.as_of, self.dialect)

    def _definitions(self, defined: Mapping[str, Sql], used: set[str], locate: Locate) -> list[exp.CTE]:
        """A step for each file or query that is `used`, and for the earlier ones that those name."""
        steps: list[exp.CTE] = []
        wanted, earlier = set(used), list(defined)
        spelling = {name.casefold(): name for name in (self.source.tables if self.source else self._known)}

        def placed(table: exp.Table) -> Sql:
            name = spelling.get(table.name.casefold())
            if name is None or table.db or table.name.casefold() in local:
                return table
            if name in earlier:
                wanted.add(name)
                return table
            self.stored[name] = locate(name)
            return syntax.aliased(self.stored[name], table.alias or table.name)

        while earlier:
            name = earlier.pop()
            if name in wanted:
                local = {step.alias.casefold() for step in defined[name].find_all(exp.CTE)}
                reader = rewritten(defined[name], [{exp.Table: placed}])
                # Each use then reads only the columns and rows that it needs.
                inlined = False if dialect_named(self.dialect).keeps_steps else None
                alias = exp.TableAlias(this=syntax.identifier(name))
                steps.insert(0, exp.CTE(this=reader, alias=alias, materialized=inlined))
        return steps
