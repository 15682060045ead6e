"""The small interface behind which a database does all the work."""

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeAlias, TypeVar

import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.syntax import Sql, fill
from sqlfe.errors import OutOfRoomError
from sqlfe.output import PathLike
from sqlfe.schema import Storage

BATCH_ROWS = 16_384
DISK_FULL = "Temporary files could not be written. Free some disk, or set temp_directory to a larger one."

Item = TypeVar("Item")
Result = TypeVar("Result")
Rows: TypeAlias = Sql | pa.Table | pa.RecordBatchReader


class Engine(ABC):
    """Runs sqlglot trees. Every failure of the database surfaces as an `EngineError`."""

    dialect: str
    # A cluster divides large work by itself, and charges far more for each query than for each row.
    is_distributed = False
    # Where this process may keep files for a while. None is the system's own place for them.
    spill_folder: str | None = None

    def memory(self) -> int:
        """The bytes that one query may use."""
        return sys.maxsize

    @abstractmethod
    def describe(self, source: Sql) -> dict[str, Storage]:
        """The columns of a table or query, in order."""

    @abstractmethod
    def fetch(self, query: Sql) -> pa.Table:
        """The whole result of `query`."""

    def count(self, rows: Sql) -> int:
        """The rows of a table or query."""
        return self.fetch(fill("SELECT COUNT(*) AS n FROM $rows", rows=rows))["n"][0].as_py()

    @abstractmethod
    def stream(self, query: Sql) -> pa.RecordBatchReader:
        """The result in batches and in order. The reader outlives `scratch`, and leaves the engine free."""

    @abstractmethod
    def write_parquet(self, query: Sql, path: Path) -> int:
        """Write the result, in order, to a new `path`, and count its rows."""

    @property
    def file(self) -> str | None:
        """The path of the default database, if it is a file."""
        return None

    @abstractmethod
    def create_table(self, name: exp.Table, query: Sql, database: PathLike | None, *, overwrite: bool) -> int:
        """Keep the result for good, in a database file or the default database, and count its rows."""

    @abstractmethod
    def create_view(self, name: exp.Table, query: Sql, database: PathLike | None, *, overwrite: bool) -> None:
        """Keep the query for good, in a database file or the default database."""

    @abstractmethod
    def scratch(self) -> AbstractContextManager[None]:
        """A block at whose end, error or not, the tables stored inside it are released."""

    @abstractmethod
    def store(self, rows: Rows, *, grouped_by: str | None = None) -> exp.Table:
        """Keep a query's result, or Arrow rows, as a table until the innermost `scratch` block ends.

        Rows that agree on the column `grouped_by` are kept together. The engine may compute a lost part
        of the table again, so the query must give the same rows every time.
        """

    def code_type(self, rows: exp.Table, name: str, text: Sql) -> exp.DataType | None:
        """A type that holds the `text` of the column `name` more compactly, with the same order and equality.

        It lasts until the outermost `scratch` block ends.
        """
        return None

    def interrupt(self) -> None:  # noqa: B027
        """From another thread, make the running query fail. An engine that cannot lets it finish."""

    @abstractmethod
    def release(self, stored: exp.Table) -> None:
        """Free a stored table before its block ends."""

    @abstractmethod
    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`work` on each item, several at a time, in order. It may only `fetch` from stored tables."""

    def side_by_side(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """As `map`, for work that also reads sources or stores tables. Not every engine can overlap that."""
        return map(work, items)


def in_threads(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    start: Callable[[], object],
    interrupt: Callable[[], object],
) -> Iterator[Result]:
    """`Engine.map` on threads that each call `start` first. Work that is abandoned is interrupted."""
    pool = ThreadPoolExecutor(workers, initializer=start)
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * workers:
                yield running[0].result()
                running.popleft()
        while running:
            yield running[0].result()
            running.popleft()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        started = [future for future in running if not future.cancelled()]
        while wait(started, timeout=0.01).not_done:
            interrupt()


def spooled(tables: Iterable[pa.Table], folder: str | None) -> pa.RecordBatchReader:
    """One or more `tables`, all drawn now, to be read back in batches from a file that has no name."""
    with spilling():
        spool, writer = TemporaryFile(dir=folder), None  # noqa: SIM115
        for table in tables:
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            writer = writer or pa.ipc.new_stream(spool, table.schema, options=options)
            writer.write_table(table, BATCH_ROWS)
        assert writer
        writer.close()
        spool.seek(0)
    return pa.ipc.open_stream(spool)


@contextmanager
def spilling() -> Iterator[None]:
    """A block that writes temporary files."""
    try:
        yield
    except OSError as error:
        raise OutOfRoomError(f"{DISK_FULL} {error.strerror or error}.") from error
