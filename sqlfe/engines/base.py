"""The small interface behind which a database does all the work."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.syntax import Sql
from sqlfe.errors import EngineError
from sqlfe.output import PathLike
from sqlfe.schema import Storage

Item = TypeVar("Item")
Result = TypeVar("Result")


class Engine(ABC):
    """Runs sqlglot trees. Every failure of the database surfaces as an `EngineError`."""

    dialect: str
    # A cluster divides large work by itself, and charges far more for each query than for each row.
    is_distributed = False

    @abstractmethod
    def describe(self, source: Sql) -> dict[str, Storage]:
        """The columns of a table or query, in order."""

    @abstractmethod
    def fetch(self, query: Sql) -> pa.Table:
        """The whole result of `query`."""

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
    def store(self, rows: Sql | pa.Table, *, grouped_by: str | None = None) -> exp.Table:
        """Keep a query's result, or Arrow rows, as a table until the innermost `scratch` block ends.

        Rows that agree on the column `grouped_by` are kept together. The engine may compute a lost part
        of the table again, so the query must give the same rows every time.
        """

    @abstractmethod
    def release(self, stored: exp.Table) -> None:
        """Free a stored table before its block ends."""

    @abstractmethod
    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`work` on each item, several at a time, in order. It may only `fetch` from stored tables."""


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


def spooled(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], folder: str | None = None
) -> pa.RecordBatchReader:
    """`batches`, all drawn now, to be read back from a file that has no name."""
    try:
        spool = TemporaryFile(dir=folder)  # noqa: SIM115
        with pa.ipc.new_stream(spool, schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            for batch in batches:
                writer.write_batch(batch)
        spool.seek(0)
    except (OSError, pa.ArrowException) as error:
        raise EngineError(f"The result could not be streamed. {error}") from error
    return pa.ipc.open_stream(spool)
