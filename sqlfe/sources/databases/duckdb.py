"""The tables and views of a DuckDB file or connection."""

from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from sqlfe.compiler.syntax import identifier, literal, table
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.engines.duckdb_output import MARK
from sqlfe.errors import EngineError, SourceError
from sqlfe.sources.base import Contents, Opening
from sqlfe.sources.databases.tables import Constraint, DatabaseTable, database_contents

_TABLES = """
    SELECT schema_name, name, schema_name = current_schema() OR database_name = 'temp', database_name, comment
    FROM (
        SELECT database_name, schema_name, table_name AS name, comment FROM duckdb_tables() WHERE NOT internal
        UNION ALL SELECT database_name, schema_name, view_name, comment FROM duckdb_views() WHERE NOT internal
    )
    WHERE database_name IN (current_database(), 'temp')
    ORDER BY database_name = 'temp', schema_name, name
"""
_CONSTRAINTS = """
    SELECT schema_name, table_name, constraint_column_names,
        referenced_table, referenced_column_names
    FROM duckdb_constraints()
    WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') AND database_name IN (current_database(), 'temp')
    ORDER BY ALL
"""


@dataclass
class DuckDBTable(DatabaseTable):
    database: str
    comment: str | None

    def __post_init__(self) -> None:
        self.is_output = self.comment == MARK

    def open(self, name: str, into: Opening) -> exp.Table:
        place = table(self.database, self.schema, self.name)
        into.engine.describe(place)
        self.locate(name, into)
        if not self.is_default:
            into.catalog.readers[name] = into.catalog.queries[name]
        return place


def duckdb_contents(engine: DuckDBEngine) -> Contents:
    """Those of the engine's default database, and its temporary ones."""
    constraints = [
        Constraint((schema, name), key, (schema, parent) if parent else None, parent_key or ())
        for schema, name, key, parent, parent_key in engine.run(_CONSTRAINTS)
    ]
    return database_contents([DuckDBTable(*row) for row in engine.run(_TABLES)], constraints)


def attach(engine: DuckDBEngine, path: Path) -> None:
    """Make the file the engine's default database, read-only."""
    # Views may name their own database, so it keeps the name that DuckDB would give it.
    stem = path.name.lstrip(".").split(".")[0]
    name = identifier(f"{stem}_db" if stem.lower() in ("memory", "main", "temp", "system", "") else stem)
    try:
        engine.run(
            f"ATTACH {literal(str(path.absolute())).sql('duckdb')} AS {name.sql('duckdb')} (READ_ONLY)"
        )
    except EngineError as error:
        if "lock" in str(error).lower().replace("block", "") or "file handle conflict" in str(error):
            raise SourceError(
                f"{path} is locked: it is open for writing elsewhere, and DuckDB then admits no reader. "
                "Close it there, open it there read-only, or work on a copy. If the connection is your own, "
                f"pass it to connect instead of the path. DuckDB said: {error}"
            ) from error
        raise SourceError(f"Cannot open {path} as a DuckDB database. {error}") from error
    engine.run(f"USE {name.sql('duckdb')}.main")
