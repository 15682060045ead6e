"""The small interface behind which a database does all the work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.syntax import Sql
from sqlfe.output import PathLike
from sqlfe.schema import Storage

Item = TypeVar("Item")
Result = TypeVar("Result")


class Engine(ABC):
    """Runs sqlglot trees. Every failure of the database surfaces as an `EngineError`."""

    dialect: str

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
    def store(self, rows: Sql | pa.Table) -> exp.Table:
        """Keep a query's result, or Arrow rows, as a table until the innermost `scratch` block ends."""

    @abstractmethod
    def release(self, stored: exp.Table) -> None:
        """Free a stored table before its block ends."""

    @abstractmethod
    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`work` on each item, several at a time, in order. It may only `fetch` from stored tables."""
