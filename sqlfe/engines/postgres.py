"""PostgreSQL, as far as verifying an export needs it."""

import io
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
from pyarrow import csv

from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql, identifier
from sqlfe.engines.target import Target
from sqlfe.errors import EngineError

try:
    import psycopg
except ImportError as error:
    raise EngineError("PostgreSQL needs a driver: pip install 'sqlfe[postgres]'.") from error

_TYPES = {
    pa.bool_(): "boolean",
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.date32(): "date",
    pa.uint64(): "numeric",
}


class PostgresTarget:
    dialect = "postgres"

    def __init__(self, connection: "psycopg.Connection") -> None:
        self._connection = connection
        self._serial = itertools.count()

    def fetch(self, query: Sql) -> pa.Table:
        with _explained(), self._connection.cursor(row_factory=psycopg.rows.tuple_row) as cursor:
            rows = cursor.execute(render(query, self.dialect)).fetchall()
            names = [column.name for column in cursor.description]
        return pa.table([pa.array([row[at] for row in rows]) for at in range(len(names))], names)

    def upload(self, rows: pa.RecordBatchReader) -> str:
        name = f"pg_temp.sqlfe_{next(self._serial)}"
        columns = (f"{render(identifier(f.name), self.dialect)} {_type(f.type)}" for f in rows.schema)
        with _explained(), self._connection.cursor() as cursor:
            cursor.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
            with cursor.copy(f"COPY {name} FROM STDIN (FORMAT csv, ENCODING 'UTF8')") as copy:
                for batch in rows:
                    csv.write_csv(batch, text := io.BytesIO(), csv.WriteOptions(include_header=False))
                    copy.write(text.getvalue())
            cursor.execute(f"ANALYZE {name}")
        return name


@contextmanager
def postgres_target(on: Any) -> Iterator[Target]:
    """All work happens in a transaction that is rolled back."""
    with _explained(), ExitStack() as stack:
        connection = stack.enter_context(psycopg.connect(on)) if isinstance(on, str) else on
        stack.enter_context(connection.transaction(force_rollback=True))
        # Compiling hundreds of expressions takes longer than running them.
        connection.execute("SET LOCAL jit = off")
        yield PostgresTarget(connection)


def _type(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    if pa.types.is_decimal(kind):
        return f"numeric({kind.precision}, {kind.scale})"
    return _TYPES.get(kind, "bigint" if pa.types.is_integer(kind) else "text")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise EngineError(f"PostgreSQL said: {error.diag.message_primary or error}") from error
