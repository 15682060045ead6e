"""Opening whatever the user points at, and keeping up with it while it is open."""

import uuid
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa
from sqlglot import exp

from sqlfe import limits
from sqlfe.compiler.syntax import Sql, table
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.engines.target import is_spark
from sqlfe.errors import EngineError, OutOfRoomError, SourceError
from sqlfe.schema import Relationship
from sqlfe.sources.base import Contents, Opening, Refused, Source
from sqlfe.sources.catalog import Catalog, chosen, match
from sqlfe.sources.copying import Copies
from sqlfe.sources.databases.duckdb import duckdb_contents
from sqlfe.sources.formats.hints import Hints
from sqlfe.sources.locating import locate
from sqlfe.sources.names import refuse_clashes
from sqlfe.sources.notes import Note
from sqlfe.text import without_passwords


def open_source(
    source: Any, wanted: Sequence[str] | None, settings: Mapping[str, Any], spark: Any, hints: Hints
) -> Catalog:
    if spark is not None or any(map(is_spark, source.values() if isinstance(source, Mapping) else [source])):
        from sqlfe.sources.spark import open_spark

        return open_spark(source, spark, wanted, settings)
    if isinstance(source, duckdb.DuckDBPyConnection):
        if given := [name for name, value in settings.items() if value is not None]:
            raise SourceError(f"Your connection's settings are left alone. Set {given[0]} on it yourself.")
        engine = DuckDBEngine(source)
        engine.refuse_open_transaction()
        catalog = Catalog(engine, is_live=True)
        _add_tables(duckdb_contents(engine), wanted, Opening(catalog, engine, hints, Copies(engine)))
        return catalog
    try:
        engine = DuckDBEngine.in_memory(**settings)
    except OSError as error:
        raise SourceError(
            f"Cannot use {settings['temp_directory']} as temp_directory: {error.strerror}."
        ) from error
    try:
        return _Session(source, engine, hints).open(wanted)
    except BaseException:
        engine.close()
        raise


class _Session:
    """What has been put on an engine of our own, so that it can be put there again."""

    def __init__(self, source: Any, engine: DuckDBEngine, hints: Hints) -> None:
        self._source, self._engine, self._hints = source, engine, hints
        self._copies = Copies(engine)
        self._tables: dict[str, tuple[Source, Hashable]] = {}
        self._kept: list[exp.Create] = []
        self._changes = 0

    def open(self, wanted: Sequence[str] | None) -> Catalog:
        engine = self._engine
        catalog = Catalog(engine, close=engine.close, keep=self._keep, changes=self._catch_up)
        self._tables = _add_tables(
            self._contents(), wanted, Opening(catalog, engine, self._hints, self._copies)
        )
        engine.restore = lambda: self._reopen(list(self._tables))
        return catalog

    def _contents(self) -> Contents:
        with _explained("the source"):
            return locate(self._source, self._engine)

    def _keep(self, query: Sql) -> exp.Table:
        kept = table("memory", "main", f"sqlfe_{uuid.uuid4().hex}")
        statement = exp.Create(this=kept, kind="TABLE", expression=query, replace=True)
        self._engine.run(statement)
        self._kept.append(statement)
        return kept

    def _catch_up(self) -> int:
        if any(source.state() != state for source, state in self._tables.values()):
            with self._engine.alone():
                self._engine.connection  # noqa: B018 (after a fork, this reopens everything)
                if changed := [
                    name for name, (source, state) in self._tables.items() if source.state() != state
                ]:
                    self._reopen(changed)
        return self._changes

    def _reopen(self, names: Sequence[str]) -> None:
        """A table whose files are gone stays as it was read."""
        into = Opening(Catalog(self._engine), self._engine, self._hints, self._copies)
        try:
            found = dict(self._contents().tables)
        except SourceError:
            if any(self._tables[name][0].state() != () for name in names):
                raise
            found = {}
        for name in names:
            old = self._tables[name][0]
            if old.state() is None:
                _open(name, old, into)
            elif name in found and not (old.state() == () and isinstance(found[name], Refused)):
                self._tables[name] = found[name], _open(name, found[name], into)
            else:
                self._tables[name] = old, old.state()
        self._changes += 1
        with _explained("the tables that are made by queries, as their files have changed"):
            for statement in self._kept:
                self._engine.run(statement)


def _add_tables(
    contents: Contents, wanted: Sequence[str] | None, into: Opening
) -> dict[str, tuple[Source, Hashable]]:
    """Open the `wanted` tables, and give each one's source with its state."""
    catalog, aliases, opened = into.catalog, contents.aliases, {}
    listed = [name for name, _ in contents.tables]
    names = chosen(
        listed, wanted and [match(n, listed) or aliases.get(match(n, aliases) or "", n) for n in wanted]
    )
    limits.check(limits.TABLES, len(names), "The source")
    refuse_clashes(names, "The source has tables")
    has_inputs = not all(source.is_output for _, source in contents.tables)
    for name, source in contents.tables:
        if name not in names:
            continue
        if source.is_output and has_inputs and wanted is None and not into.hints.mentions(name):
            text = "sqlfe computed it from the other tables. To read it, list it in tables=[...]."
            catalog.notes.append(Note("skipped", name, (), text))
            continue
        try:
            opened[name] = source, _open(name, source, into)
        except SourceError as error:
            if not source.is_optional or wanted is not None:
                raise
            catalog.notes.append(Note("skipped", name, (), f"It cannot be read: {error}"))
    catalog.notes += [note for note in contents.notes if wanted is None or note.table.split("/")[0] in names]
    catalog.copied_from = contents.dialect
    catalog.aliases |= {alias: name for alias, name in aliases.items() if name in opened}

    def key(owner: str, columns: Sequence[str]) -> tuple[str, ...]:
        found = [match(own, catalog.columns.get(owner, ())) for own in columns]
        return tuple(filter(None, found)) if all(found) else ()

    catalog.keys |= {name: found for name, columns in contents.keys.items() if (found := key(name, columns))}
    for link in contents.links:
        if (parent_key := key(link.parent, link.parent_key)) and (
            child_key := key(link.child, link.child_key)
        ):
            catalog.links.append(Relationship(link.parent, link.child, parent_key, child_key))
    return opened


def _open(name: str, source: Source, into: Opening) -> Hashable:
    """Its state is taken first, so that a change during the reading is noticed later."""
    state = source.state()
    with _explained(f"table {name!r}"):
        into.catalog.add(name, source.open(name, into))
    # An export must not hold a URL's password, so it names such a table instead.
    for text in into.catalog.readers.get(name, exp.Null()).find_all(exp.Literal):
        if without_passwords(text.name) != text.name:
            into.catalog.readers.pop(name, None)
    return state


@contextmanager
def _explained(subject: str) -> Iterator[None]:
    try:
        yield
    except OutOfRoomError:
        raise
    except SourceError as error:
        error.args = (without_passwords(str(error)),)
        raise
    except (EngineError, pa.ArrowException) as error:
        raise SourceError(without_passwords(f"Cannot read {subject}. {error}")) from error
    except OSError as error:
        raise SourceError(f"Cannot read {error.filename or subject}: {error.strerror or error}.") from error
