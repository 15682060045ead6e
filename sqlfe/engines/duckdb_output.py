"""Creating a table or a view in a DuckDB database."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlglot import exp

from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql, fill, identifier, literal, table
from sqlfe.errors import EngineError, OutputError
from sqlfe.output import PathLike, is_same_file, local, staged

Run = Callable[[Sql | str], list[tuple]]

# The comment by which an output is told from the warehouse's own tables.
MARK = "Written by sqlfe."
_DATABASES = (
    "SELECT database_name, path, readonly, database_name = current_database() FROM duckdb_databases()"
)
_TAKEN = """
    SELECT 1 FROM information_schema.tables
    WHERE table_catalog = $catalog AND LOWER(table_schema) = LOWER($schema)
        AND LOWER(table_name) = LOWER($name)
"""
_DEFAULT_SCHEMA = "SELECT CASE WHEN current_database() = $catalog THEN current_schema() ELSE 'main' END"


@contextmanager
def writable(run: Run, database: PathLike | None, *, owns_connection: bool) -> Iterator[str]:
    """The name of the database, open for writing. Afterwards the connection is as it was."""
    for name, path, read_only, is_default in run(_DATABASES):  # noqa: B007
        if is_default if database is None else path and is_same_file(path, database):
            break
    else:
        assert database is not None
        with _opened(run, local(database)) as name:
            yield name
        return
    if path is None and owns_connection:
        raise OutputError("This source is not a database. Name a DuckDB file to write to, with `database`.")
    if read_only and not owns_connection:
        raise OutputError(f"Your connection has {path} open read-only. Reopen it, or write to another file.")
    if not read_only:
        yield name
        return
    quoted = render(identifier(name), "duckdb")
    run(f"USE memory; DETACH {quoted}")
    try:
        with _attached(run, path, name):
            run(f"USE {quoted}.main")
            try:
                yield name
            finally:
                run("USE memory")
    finally:
        run(f"ATTACH {render(literal(path), 'duckdb')} AS {quoted} (READ_ONLY); USE {quoted}.main")


def create(run: Run, catalog: str, name: exp.Table, query: Sql, kind: str, *, overwrite: bool) -> exp.Table:
    """Created in one statement, so a failure leaves what was there."""
    if name.catalog:
        raise OutputError(f"Write {name.name!r} as name or schema.name, and give its file with `database`.")
    schema = name.db or run(fill(_DEFAULT_SCHEMA, catalog=literal(catalog)))[0][0]
    taken = fill(_TAKEN, catalog=literal(catalog), schema=literal(schema), name=literal(name.name))
    if not overwrite and run(taken):
        raise OutputError(
            f"{name.name!r} already exists in the database. Choose another name, or pass overwrite=True "
            "(--overwrite)."
        )
    place = table(catalog, schema, name.name)
    run(exp.Create(this=place, kind=kind, expression=query, replace=overwrite))
    run(exp.Comment(this=place, kind=kind, expression=literal(MARK)))
    return place


@contextmanager
def _opened(run: Run, path: Path) -> Iterator[str]:
    name = f"sqlfe_{uuid.uuid4().hex[:12]}"
    if path.exists():
        with _attached(run, str(path.absolute()), name):
            yield name
    else:
        with staged(path, overwrite=False) as draft, _attached(run, str(draft.absolute()), name):
            yield name


@contextmanager
def _attached(run: Run, path: str, name: str) -> Iterator[None]:
    quoted = render(identifier(name), "duckdb")
    try:
        run(f"ATTACH {render(literal(path), 'duckdb')} AS {quoted} (TYPE DUCKDB, READ_WRITE)")
    except EngineError as error:
        raise OutputError(
            f"Cannot open {path} for writing. It must be a DuckDB file that is open nowhere else. {error}"
        ) from error
    try:
        yield
    finally:
        run(f"DETACH {quoted}")
