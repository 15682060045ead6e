"""Tables that are defined by a SELECT over the others."""

from collections.abc import Callable

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from sqlfe import limits
from sqlfe.compiler.syntax import Sql, as_table, table
from sqlfe.errors import EngineError, SchemaError
from sqlfe.schema import Origin
from sqlfe.sources.catalog import Catalog, match
from sqlfe.sources.statements import in_place_of


def parse_query(name: str, sql: str) -> Sql:
    if not isinstance(name, str) or not name or not isinstance(sql, str):
        raise SchemaError(f"A query table needs a name and a SELECT, both as text. Got {name!r}.")
    limits.check(limits.QUERY_CHARACTERS, len(sql), f"The query for {name!r}")
    try:
        statements = [statement for statement in sqlglot.parse(sql, read="duckdb") if statement]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise SchemaError(f"Cannot parse the query for {name!r}: {str(error).splitlines()[0]}") from error
    if (
        len(statements) != 1
        or not isinstance(statements[0], exp.Query)
        or statements[0].find(exp.DML, exp.Into)
    ):
        raise SchemaError(f"The query for {name!r} must be a single SELECT.")
    return statements[0].unnest()


def define(catalog: Catalog, name: str, query: Sql) -> None:
    """Add a table, or replace one. In `query`, its own name means the table that it replaces."""
    name = match(name, catalog.sources) or name
    for other, definition in catalog.queries.items():
        if other != name and _reads(definition, name):
            raise SchemaError(
                f"Table {name!r} cannot be replaced, as {other!r} is built on it. Replace it first."
            )
    runnable = _rewritten(catalog, query, catalog.sources.__getitem__)
    definitions = []
    for known in (catalog.readers, catalog.queries):
        earlier = {name: known[name]} if name in known else {}
        definitions.append(_rewritten(catalog, query, lambda read: earlier.get(read) or table(read)))  # noqa: B023
    try:
        # Joins and groups are worth computing once, which also fixes the order of their rows.
        kept = catalog.keep(runnable) if catalog.keep and query.find(exp.Join, exp.Group) else None
        catalog.add(name, kept or as_table(runnable))
    except EngineError as error:
        raise SchemaError(f"The query for {name!r} does not run. {error}") from error
    for known, definition in zip((catalog.readers, catalog.queries), definitions, strict=True):
        known.pop(name, None)
        known[name] = definition
    catalog.still_stored.discard(name)


def origin(catalog: Catalog, name: str) -> Origin:
    """Whether a query stands between the table and what is stored."""
    if name not in catalog.queries or name in catalog.still_stored:
        return Origin.STORED
    return Origin.REWRITTEN if _reads(catalog.queries[name], name) else Origin.QUERY


def _reads(query: Sql, name: str) -> bool:
    return any(node.name == name and not node.db for node in _tables(query))


def _tables(query: Sql) -> list[exp.Table]:
    """The references to stored tables, as opposed to the query's own CTEs and to table functions."""
    return [
        node
        for scope in traverse_scope(query)
        for node in scope.tables
        if isinstance(node.this, exp.Identifier) and (node.db or not match(node.name, scope.cte_sources))
    ]


def _rewritten(catalog: Catalog, query: Sql, source: Callable[[str], Sql]) -> Sql:
    copy = query.copy()
    try:
        nodes = _tables(copy)
    except sqlglot.errors.SqlglotError as error:
        raise SchemaError(f"Cannot follow the query: {error}") from error
    for node in nodes:
        read = catalog.table_name(f"{node.db}.{node.name}" if node.db else node.name)
        node.replace(in_place_of(node, source(read).copy()))
    return copy
