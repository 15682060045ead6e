"""The one door to a DuckDB connection."""

import ctypes
import itertools
import logging
import os
import shutil
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

import duckdb
import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql, column, fill, literal, table
from sqlfe.engines import duckdb_codes, duckdb_output
from sqlfe.engines.base import BATCH_ROWS, DISK_FULL, Engine, Item, Result, Rows, in_threads, spooled
from sqlfe.errors import EngineError, OutOfRoomError, SourceError
from sqlfe.output import PathLike
from sqlfe.schema import Storage
from sqlfe.text import without_passwords

log = logging.getLogger(__name__)

_SESSION = "SET TimeZone = 'UTC'; SET enable_progress_bar = false"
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
    **dict.fromkeys(("timestamp with time zone", "timestamptz_ns"), Storage.TIMESTAMP_TZ),
    "blob": Storage.BINARY,
}


class _Worker(threading.local):
    """On a thread of the engine's own: its cursor, and its `scratch` blocks from the one that it began in."""

    cursor: duckdb.DuckDBPyConnection | None = None
    blocks: list[list[exp.Table]] | None = None


class DuckDBEngine(Engine):
    """Stored tables live in an attached in-memory database, so the user's own is never written.

    Threads take turns: a statement at a time, and a `scratch` block at a time. Only the engine's own workers
    overlap, each on a cursor.
    `prepare` sees each query before it runs, and `restore` fills a forked process's new connection.
    """

    dialect = "duckdb"

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.prepare: Callable[[Sql], Sql] = lambda query: query
        self.restore: Callable[[], None] = lambda: None
        self._connection: duckdb.DuckDBPyConnection | None = connection
        self._catalog = f"sqlfe_{uuid.uuid4().hex[:12]}"
        self._serial = itertools.count()
        # Only a connection of the engine's own has settings, and a spill folder that we made.
        self._settings: dict[str, Any] | None = None
        self._remove_spill: Callable[[], object] = lambda: None
        self._start_afresh()
        _ENGINES.add(self)

    def _start_afresh(self) -> None:
        self._blocks: list[list[exp.Table]] = []
        self._code_types: dict[tuple[str, str], exp.DataType | None] = {}
        self._worker = _Worker()
        self._cursors: set[duckdb.DuckDBPyConnection] = set()
        self._frames: dict[str, pa.Table] = {}
        self._block_lock, self.statement_lock = threading.RLock(), threading.RLock()

    @classmethod
    def in_memory(
        cls, *, memory_limit: str | None = None, threads: int | None = None, temp_directory: str | None = None
    ) -> Self:
        """An engine on a connection of its own, whose spill files go when it does."""
        settings = {"memory_limit": memory_limit, "threads": threads, "temp_directory": temp_directory}
        connection, spill = _connect(settings)
        engine = cls(connection)
        engine._own(settings, spill)
        return engine

    def _own(self, settings: dict[str, Any], spill: str) -> None:
        self._settings, self.spill_folder = settings, spill
        self._remove_spill = weakref.finalize(self, _remove, spill, os.getpid())

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        if self._connection is None:
            if self._settings is None:
                raise SourceError(
                    "A DuckDB connection does not survive a fork. Connect again in the worker, "
                    "or give sqlfe.connect a path or tables."
                )
            self._connection, spill = _connect(self._settings)
            self._own(self._settings, spill)
            try:
                self.restore()
            except BaseException:
                self.close()
                self._connection = None
                raise
        return self._connection

    def abandon(self) -> None:
        """Let go of the connection in a forked process. Using or freeing it would wait for lost threads."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._connection))
        self._connection = None
        self._start_afresh()

    def close(self) -> None:
        """End a connection of the engine's own."""
        with self.statement_lock:
            if self._connection is not None:
                self._connection.close()
            self._remove_spill()

    def refuse_open_transaction(self) -> None:
        """In one, other threads see no stored table, and any failed statement would undo the user's work."""
        # Outside a transaction, each statement is one of its own.
        if not self._settings and self.run("SELECT txid_current()") == self.run("SELECT txid_current()"):
            raise SourceError("Your connection is inside a transaction. Commit it or roll it back first.")

    def memory(self) -> int:
        # DuckDB cannot read back the size that stands for no limit.
        limit = self.run("SELECT TRY(parse_formatted_bytes(current_setting('memory_limit')))")[0][0]
        return limit or super().memory()

    def run(self, statement: Sql | str) -> list[tuple]:
        """Run a statement to its end and return its rows."""
        text = statement if isinstance(statement, str) else self._text(statement)
        with self._turn(text) as connection:
            return connection.execute(text).fetchall()

    @contextmanager
    def _turn(self, statement: str = "") -> Iterator[duckdb.DuckDBPyConnection]:
        """A block in which this thread may use the connection that it gives."""
        with nullcontext() if self._worker.cursor else self.statement_lock, _explained(statement):
            yield self._worker.cursor or self.connection

    def _text(self, query: Sql) -> str:
        self.connection  # noqa: B018 (after a fork, the tables must be back before they are prepared)
        return render(self.prepare(query), self.dialect)

    @contextmanager
    def lent(self, rows: pa.Table | pa.RecordBatchReader, name: str = "") -> Iterator[exp.Table]:
        """A block in which `rows` can be read as a table, where they lie."""
        name = name or self._catalog
        with self._turn() as connection:
            connection.register(name, rows)
            try:
                yield table(name)
            finally:
                connection.unregister(name)

    def show(self, name: str, rows: pa.Table) -> None:
        """Have `rows` read as the table `name` from now on, where they lie."""
        self.connection.register(name, rows)
        self._frames[name] = rows

    def describe(self, source: Sql) -> dict[str, Storage]:
        return {name: _STORAGE.get(kind.id, Storage.OTHER) for name, kind in self.types(source).items()}

    def types(self, source: Sql) -> dict[str, Any]:
        """DuckDB's own type of each column."""
        text = render(fill("SELECT * FROM $source", source=source), self.dialect)
        with self._turn(text) as connection:
            relation = connection.sql(text)
            return dict(zip(relation.columns, relation.types, strict=True))

    def fetch(self, query: Sql) -> pa.Table:
        with self._turn(text := self._text(query)) as connection:
            return connection.sql(text).to_arrow_table()

    def fetch_over(self, name: str, rows: pa.Table, query: Sql) -> list[np.ndarray]:
        """The columns of a `query` that reads `rows`, where they lie, as the table `name`. NULL is masked."""
        text = render(query, self.dialect)
        # For Arrow the query would be planned twice, and here planning is most of the work.
        with self.lent(rows, name), self._turn(text) as connection:
            return list(connection.execute(text).fetchnumpy().values())

    def stream(self, query: Sql) -> pa.RecordBatchReader:
        # An open result would block the connection, so the batches wait in a file that has no name.
        text = self._text(query)
        with (
            self.statement_lock,
            _explained(text),
            self.connection.sql(text).to_arrow_reader(BATCH_ROWS) as batches,
        ):
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            return spooled(itertools.chain([batches.schema.empty_table()], tables), self.spill_folder)

    def write_parquet(self, query: Sql, path: Path) -> int:
        place = render(literal(str(path.absolute())), self.dialect)
        return self.run(f"COPY ({self._text(query)}) TO {place} (FORMAT parquet)")[0][0]

    @property
    def file(self) -> str | None:
        path = self.run("SELECT path FROM duckdb_databases() WHERE database_name = current_database()")[0][0]
        return path and str(Path(path).absolute())

    def create_table(self, name: exp.Table, query: Sql, database: PathLike | None, *, overwrite: bool) -> int:
        with self._writable(database) as catalog:
            made = duckdb_output.create(self.run, catalog, name, query, "TABLE", overwrite=overwrite)
            return self.count(made)

    def create_view(self, name: exp.Table, query: Sql, database: PathLike | None, *, overwrite: bool) -> None:
        with self._writable(database) as catalog:
            duckdb_output.create(self.run, catalog, name, query, "VIEW", overwrite=overwrite)

    @contextmanager
    def _writable(self, database: PathLike | None) -> Iterator[str]:
        owns = self._settings is not None
        with self.alone(), duckdb_output.writable(self.run, database, owns_connection=owns) as catalog:
            yield catalog

    @contextmanager
    def alone(self) -> Iterator[None]:
        """A block during which no other thread uses the engine."""
        with self._block_lock, self.statement_lock:
            yield

    @contextmanager
    def scratch(self) -> Iterator[None]:
        with nullcontext() if self._worker.cursor else self._block_lock:
            if not (blocks := self._open_blocks):
                self.refuse_open_transaction()
                self.run(f"ATTACH ':memory:' AS {self._catalog} (READ_WRITE)")
            blocks.append([])
            try:
                yield
            finally:
                stored = blocks.pop()
                if not blocks:
                    self._code_types.clear()
                    self.run(f"DETACH {self._catalog}")
                else:
                    for name in stored:
                        self.release(name)

    @property
    def _open_blocks(self) -> list[list[exp.Table]]:
        return self._blocks if self._worker.blocks is None else self._worker.blocks

    def store(self, rows: Rows, *, grouped_by: str | None = None) -> exp.Table:
        name = table(self._catalog, "main", f"stored_{next(self._serial)}")
        if isinstance(rows, pa.Table | pa.RecordBatchReader):
            with self.lent(rows) as lent:
                return self.store(fill("SELECT * FROM $rows", rows=lent))
        if grouped_by is not None:
            rows = fill("SELECT * FROM $rows ORDER BY $key", rows=rows, key=column(grouped_by))
        self.run(exp.Create(this=name, kind="TABLE", expression=rows))
        self._open_blocks[-1].append(name)
        return name

    def code_type(self, rows: exp.Table, name: str, text: Sql) -> exp.DataType | None:
        if (key := (render(rows, self.dialect), name)) not in self._code_types:
            place = table(self._catalog, "main", f"codes_{next(self._serial)}")
            self._code_types[key] = duckdb_codes.create_type(self.run, place, rows, name, text)
        return self._code_types[key]

    def interrupt(self) -> None:
        for connection in (self.connection, *self._cursors.copy()):
            with suppress(duckdb.ConnectionException):  # A cursor that has just been closed.
                connection.interrupt()

    def release(self, stored: exp.Table) -> None:
        self.run(f"DROP TABLE IF EXISTS {render(stored, self.dialect)}")

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return self._on_cursors(work, items, lambda cursor: None)

    def side_by_side(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        # A cursor sees neither the settings nor the temporary tables of a user's connection.
        if self._settings is None or not self._open_blocks:
            return super().side_by_side(work, items)
        place = render(table(*self.run("SELECT current_database(), current_schema()")[0]), self.dialect)

        def set_up(cursor: duckdb.DuckDBPyConnection) -> None:
            cursor.execute(f"{_SESSION}; USE {place}")
            for name, rows in self._frames.items():
                cursor.register(name, rows)

        return self._on_cursors(work, items, set_up)

    def _on_cursors(
        self,
        work: Callable[[Item], Result],
        items: Iterable[Item],
        set_up: Callable[[duckdb.DuckDBPyConnection], None],
    ) -> Iterator[Result]:
        # A small table is scanned by one thread, so only several queries at once keep the cores busy.
        workers = min(self.run("SELECT current_setting('threads')")[0][0], 8)
        with self._turn() as connection:
            cursors = [connection.cursor() for _ in range(workers)]
        unclaimed, block = list(cursors), self._open_blocks[-1:]

        def on_cursor(item: Item) -> Result:
            # Not when the thread starts: an error there would surface only as a broken pool.
            if self._worker.cursor is None:
                self._worker.cursor, self._worker.blocks = unclaimed.pop(), list(block)
                set_up(self._worker.cursor)
            return work(item)

        def interrupt() -> None:
            for cursor in cursors:
                cursor.interrupt()

        self._cursors.update(cursors)
        try:
            yield from in_threads(on_cursor, items, workers, lambda: None, interrupt)
        finally:
            self._cursors.difference_update(cursors)
            for cursor in cursors:
                cursor.close()


_ENGINES: "weakref.WeakSet[DuckDBEngine]" = weakref.WeakSet()


def _abandon_all() -> None:
    for engine in _ENGINES:
        engine.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)


def _connect(settings: dict[str, Any]) -> tuple[duckdb.DuckDBPyConnection, str]:
    """A new in-memory database, and the folder that it spills to."""
    folder = settings["temp_directory"]
    spill = mkdtemp(prefix="sqlfe-", dir=folder and Path(folder).expanduser())
    config = {name: str(value) for name, value in settings.items() if value is not None}
    try:
        with _explained():
            connection = duckdb.connect(config={**config, "temp_directory": spill})
            connection.execute(_SESSION).fetchall()
    except EngineError:
        shutil.rmtree(spill)
        raise
    return connection, spill


def _remove(folder: str, owner: int) -> None:
    """A forked process leaves its parent's files alone."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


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
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%.3f s: %s", time.perf_counter() - start, without_passwords(statement))
