"""The one door to a DuckDB connection."""

import itertools
import logging
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import duckdb
import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql, column, fill, identifier, literal, table
from sqlfe.engines import duckdb_codes, duckdb_output
from sqlfe.engines.base import BATCH_ROWS, DISK_FULL, Engine, Item, Result, Rows, in_threads, spooled
from sqlfe.errors import EngineError, OutOfRoomError, SourceError
from sqlfe.output import PathLike
from sqlfe.schema import Storage

log = logging.getLogger(__name__)

_NO_DISK = ("No space left on device", "Disk quota exceeded", "File too large", "failed to offload")
_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_STORAGE = {
    **dict.fromkeys((*_INTEGERS, *(f"u{name}" for name in _INTEGERS)), Storage.INTEGER),
    **dict.fromkeys(("float", "double"), Storage.FLOAT),
    **dict.fromkeys(("enum", "uuid", "time"), Storage.LABEL),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms"), Storage.TIMESTAMP),
    "decimal": Storage.DECIMAL,
    "boolean": Storage.BOOLEAN,
    "varchar": Storage.TEXT,
    "date": Storage.DATE,
    "timestamp_ns": Storage.TIMESTAMP_NS,
    "timestamp with time zone": Storage.TIMESTAMP_TZ,
}


class DuckDBEngine(Engine):
    """Stored tables live in an attached in-memory database, so the user's own is never written."""

    dialect = "duckdb"

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self._catalog = f"sqlfe_{uuid.uuid4().hex[:12]}"
        self._blocks: list[list[exp.Table]] = []
        self._code_types: dict[tuple[str, str], exp.DataType | None] = {}
        self._serial = itertools.count()
        self._worker = threading.local()
        # Only a connection of the engine's own has a spill folder that we made.
        self._spill: TemporaryDirectory | None = None

    @classmethod
    def in_memory(
        cls, *, memory_limit: str | None = None, threads: int | None = None, temp_directory: str | None = None
    ) -> Self:
        """An engine on a connection of its own, whose spill files go when it does."""
        spill = TemporaryDirectory(prefix="sqlfe-", dir=temp_directory)
        settings = {"memory_limit": memory_limit, "threads": threads, "temp_directory": spill.name}
        with _explained():
            engine = cls(duckdb.connect(config={k: str(v) for k, v in settings.items() if v is not None}))
        engine.run("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        engine._spill, engine.spill_folder = spill, spill.name
        weakref.finalize(engine, spill.cleanup)
        return engine

    def close(self) -> None:
        """End a connection of the engine's own."""
        self.connection.close()
        if self._spill:
            self._spill.cleanup()

    def refuse_open_transaction(self) -> None:
        """In one, other threads see no stored table, and any failed statement would undo the user's work."""
        # Outside a transaction, each statement is one of its own.
        if not self._spill and self.run("SELECT txid_current()") == self.run("SELECT txid_current()"):
            raise SourceError("Your connection is inside a transaction. Commit it or roll it back first.")

    def memory(self) -> int:
        # DuckDB cannot read back the size that stands for no limit.
        limit = self.run("SELECT TRY(parse_formatted_bytes(current_setting('memory_limit')))")[0][0]
        return limit or super().memory()

    def run(self, statement: Sql | str) -> list[tuple]:
        """Run a statement to its end and return its rows."""
        text = statement if isinstance(statement, str) else render(statement, self.dialect)
        with _explained(text):
            return self.connection.execute(text).fetchall()

    def describe(self, source: Sql) -> dict[str, Storage]:
        text = render(fill("SELECT * FROM $source", source=source), self.dialect)
        with _explained(text):
            relation = self.connection.sql(text)
        kinds = (_STORAGE.get(kind.id, Storage.OTHER) for kind in relation.types)
        return dict(zip(relation.columns, kinds, strict=True))

    def fetch(self, query: Sql) -> pa.Table:
        text = render(query, self.dialect)
        with _explained(text):
            return getattr(self._worker, "cursor", self.connection).sql(text).to_arrow_table()

    def fetch_over(self, name: str, rows: pa.Table, query: Sql) -> list[np.ndarray]:
        """The columns of a `query` that reads `rows`, where they lie, as the table `name`. NULL is masked."""
        text = render(query, self.dialect)
        self.connection.register(name, rows)
        try:
            # For Arrow the query would be planned twice, and here planning is most of the work.
            with _explained(text):
                return list(self.connection.execute(text).fetchnumpy().values())
        finally:
            self.connection.unregister(name)

    def stream(self, query: Sql) -> pa.RecordBatchReader:
        # An open result would block the connection, so the batches wait in a file that has no name.
        text = render(query, self.dialect)
        with _explained(text), self.connection.sql(text).to_arrow_reader(BATCH_ROWS) as batches:
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            return spooled(itertools.chain([batches.schema.empty_table()], tables), self.spill_folder)

    def write_parquet(self, query: Sql, path: Path) -> int:
        place = render(literal(str(path.absolute())), self.dialect)
        return self.run(f"COPY ({render(query, self.dialect)}) TO {place} (FORMAT parquet)")[0][0]

    @property
    def file(self) -> str | None:
        path = self.run("SELECT path FROM duckdb_databases() WHERE database_name = current_database()")[0][0]
        return path and str(Path(path).absolute())

    def create_table(self, name: exp.Table, query: Sql, database: PathLike | None, *, overwrite: bool) -> int:
        with duckdb_output.writable(self.run, database, owns_connection=bool(self.spill_folder)) as catalog:
            made = duckdb_output.create(self.run, catalog, name, query, "TABLE", overwrite=overwrite)
            return self.count(made)

    def create_view(self, name: exp.Table, query: Sql, database: PathLike | None, *, overwrite: bool) -> None:
        with duckdb_output.writable(self.run, database, owns_connection=bool(self.spill_folder)) as catalog:
            duckdb_output.create(self.run, catalog, name, query, "VIEW", overwrite=overwrite)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        if not self._blocks:
            self.refuse_open_transaction()
            self.run(f"ATTACH ':memory:' AS {self._catalog} (READ_WRITE)")
        self._blocks.append([])
        try:
            yield
        finally:
            stored = self._blocks.pop()
            if not self._blocks:
                self._code_types.clear()
                self.run(f"DETACH {self._catalog}")
            else:
                for name in stored:
                    self.release(name)

    def store(self, rows: Rows, *, grouped_by: str | None = None) -> exp.Table:
        name = table(self._catalog, "main", f"stored_{next(self._serial)}")
        if isinstance(rows, pa.Table | pa.RecordBatchReader):
            self.connection.register(self._catalog, rows)
            try:
                return self.store(fill("SELECT * FROM $rows", rows=exp.Table(this=identifier(self._catalog))))
            finally:
                self.connection.unregister(self._catalog)
        if grouped_by is not None:
            rows = fill("SELECT * FROM $rows ORDER BY $key", rows=rows, key=column(grouped_by))
        self.run(exp.Create(this=name, kind="TABLE", expression=rows))
        self._blocks[-1].append(name)
        return name

    def code_type(self, rows: exp.Table, name: str, text: Sql) -> exp.DataType | None:
        if (key := (render(rows, self.dialect), name)) not in self._code_types:
            place = table(self._catalog, "main", f"codes_{next(self._serial)}")
            self._code_types[key] = duckdb_codes.create_type(self.run, place, rows, name, text)
        return self._code_types[key]

    def interrupt(self) -> None:
        self.connection.interrupt()

    def release(self, stored: exp.Table) -> None:
        self.run(f"DROP TABLE IF EXISTS {render(stored, self.dialect)}")

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        # A small table is scanned by one thread, so only several queries at once keep the cores busy.
        workers = min(self.run("SELECT current_setting('threads')")[0][0], 8)
        cursors = [self.connection.cursor() for _ in range(workers)]
        unclaimed = list(cursors)

        def interrupt() -> None:
            for cursor in cursors:
                cursor.interrupt()

        try:
            yield from in_threads(
                work, items, workers, lambda: setattr(self._worker, "cursor", unclaimed.pop()), interrupt
            )
        finally:
            for cursor in cursors:
                cursor.close()


@contextmanager
def _explained(statement: str = "") -> Iterator[None]:
    """Turn DuckDB's errors into ours, and log each statement with its time."""
    start = time.perf_counter()
    try:
        yield
    except duckdb.Error as error:
        said = str(error).split("\n\nLINE ")[0]
        if any(sign in said for sign in _NO_DISK):
            raise OutOfRoomError(f"{DISK_FULL} DuckDB said: {said.splitlines()[0]}") from error
        if isinstance(error, duckdb.OutOfMemoryException) or "failed to pin block" in said:
            advice = "There is too little memory to work in. Raise memory_limit, or lower threads."
            raise OutOfRoomError(f"{advice} DuckDB said: {said.splitlines()[0]}") from error
        raise EngineError(said) from error
    finally:
        log.debug("%.3f s: %s", time.perf_counter() - start, statement)
