"""What every kind of source has to supply."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlglot import exp

from sqlfe import limits
from sqlfe.compiler.syntax import table
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.errors import SourceError
from sqlfe.schema import Relationship
from sqlfe.sources.catalog import Catalog
from sqlfe.sources.copying import Batches, Copies
from sqlfe.sources.formats.hints import Hints
from sqlfe.sources.names import refuse_clashes
from sqlfe.sources.notes import Note


@dataclass(frozen=True)
class Opening:
    """Where a source puts its table, and what the user has said about its columns."""

    catalog: Catalog
    engine: DuckDBEngine
    hints: Hints
    copies: Copies


class Source(ABC):
    """One table, wherever it is kept. One that `is_optional` is skipped, with a note, if it is unreadable."""

    is_optional = False
    # Whether sqlfe computed it. Read as an input, its copy of the target would leak.
    is_output = False

    @abstractmethod
    def open(self, name: str, into: Opening) -> exp.Table:
        """Make the table readable on the engine, in place of any earlier version, and say where."""

    def state(self) -> Hashable:
        """A value that changes when the rows do. It is asked for often."""
        return None


@dataclass
class Contents:
    """The tables at some place. `keys` and `links` are its constraints, and `notes` tell what is left out."""

    tables: list[tuple[str, Source]] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    links: list[Relationship] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    # The SQL of the database that they are copied from, if they are.
    dialect: str | None = None

    def skip(self, name: str, reason: str) -> None:
        self.notes.append(Note("skipped", name, (), reason))


class Copied(Source):
    """A table that DuckDB cannot read where it lies. `order` is a key to sort the copy by, as the source
    may give its rows in any order."""

    order: Sequence[str] = ()

    @abstractmethod
    def describe(self, name: str, into: Opening) -> Mapping[str, str | None]:
        """Each column, with the DuckDB type to cast it to if it arrives as another."""

    @abstractmethod
    def batches(self, columns: Sequence[str], limit: int | None) -> Batches:
        """At least one batch. With a `limit`, they need hold no more rows than that."""

    def open(self, name: str, into: Opening) -> exp.Table:
        types = self.describe(name, into)
        if not types:
            raise SourceError("It has no column that can be read.")
        limits.check(limits.COLUMNS, len(types), f"Table {name!r}")
        refuse_clashes(types, f"Table {name!r} has columns")
        into.copies.add(name, types, self.batches, self.order)
        return table(name)


@dataclass
class Refused(Source):
    """A table that cannot be read. It stands in the way only if it is asked for."""

    reason: str
    is_optional: bool = False

    def open(self, name: str, into: Opening) -> exp.Table:
        raise SourceError(self.reason)


@contextmanager
def needing(extra: str, subject: str) -> Iterator[None]:
    """A block that imports the library of one of sqlfe's extras."""
    try:
        yield
    except ImportError as error:
        raise SourceError(f"Reading {subject} needs an extra: pip install 'sqlfe[{extra}]'.") from error
