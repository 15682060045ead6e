"""From whatever the user points at to the tables that are there."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.engines.target import is_spark
from sqlfe.errors import SourceError, suggest
from sqlfe.sources import frames
from sqlfe.sources.base import Contents, Refused, Source
from sqlfe.sources.catalog import match
from sqlfe.sources.databases.drivers import Driver, split_password
from sqlfe.sources.databases.duckdb import attach, duckdb_contents
from sqlfe.sources.databases.mysql import MySql
from sqlfe.sources.databases.postgres import Postgres
from sqlfe.sources.databases.sqlite import Sqlite
from sqlfe.sources.files import filesystem, lakes
from sqlfe.sources.files.delimited import Text
from sqlfe.sources.files.filesystem import Files
from sqlfe.sources.files.folders import Folder
from sqlfe.sources.files.kinds import READERS, TABLE_KINDS, Kind, kind_of, split_ending
from sqlfe.sources.files.workbooks import sheets_of
from sqlfe.text import without_passwords

_SERVERS: dict[str, Callable[[str], Driver]] = {
    "postgresql": Postgres,
    "postgres": Postgres,
    "mysql": MySql,
    "mariadb": MySql,
}
_STORES = ("http", "https", "s3", "s3a", "s3n", "gs", "gcs", "r2", "hf", "az", "azure", "abfs", "abfss")
_WILDCARD = re.compile(r"[*?\[]")


def shareable(source: Any) -> Any:
    """A source as it may be shown or saved: a database's URL loses its password."""
    if isinstance(source, Mapping):
        return {name: shareable(place) for name, place in source.items()}
    return split_password(source)[0] if isinstance(source, str) and filesystem.is_url(source) else source


def locate(source: Any, engine: DuckDBEngine | None) -> Contents:
    """Without an `engine`, there is none to attach a file to or to list a URL with."""
    if not isinstance(source, Mapping):
        return _at(source, None, engine)
    contents = Contents()
    for name, place in source.items():
        if not isinstance(name, str) or not name or "\0" in name:
            raise SourceError(f"A table's name must be text, not {name!r}.")
        try:
            found = _at(place, name, engine)
            contents.tables.append((name, _only_table(found, name, place)))
            contents.notes += found.notes
        except SourceError as error:
            contents.tables.append((name, Refused(str(error))))
    return contents


def _only_table(found: Contents, name: str, place: Any) -> Source:
    """The table of that `name`, or else the only one that is surely a table."""
    tables = dict(found.tables)
    likely = [own for own, source in found.tables if not isinstance(source, Text)] or list(tables)
    sure = [own for own in likely if not tables[own].is_optional] or likely
    own = sure[0] if len(sure) == 1 else match(name, tables)
    if own is None:
        skipped = "".join(f" {note.table}: {note.text}" for note in found.notes[:1])
        held = f"the tables {', '.join(sure[:10])}. Give one of them." if sure else f"no table.{skipped}"
        raise SourceError(f"{shareable(os.fspath(place))}, given for {name!r}, holds {held}")
    for other in tables.keys() - {own} if len(sure) == 1 else ():
        found.skip(other, f"It lies beside the files of {name!r}. Give it a name of its own to have it read.")
    tables[own].is_optional = False
    return tables[own]


def _at(place: Any, name: str | None, engine: DuckDBEngine | None) -> Contents:
    """`name` is given if the place is to hold one table."""
    if lake := lakes.lake_object(place):
        return Contents([(name or "data", lake)])
    if frames.is_frame(place) or (is_spark(place) and not isinstance(place, str)):
        return Contents([(name or "data", frames.Frame(name or "data", place))])
    if not isinstance(place, str | os.PathLike):
        raise SourceError(
            f"Table {name!r} is a {type(place).__name__}. Give a path, or an Arrow, pandas or Polars table."
            if name
            else f"Cannot open a {type(place).__name__}. Give a file, a folder, a database's URL, "
            "a DuckDB connection, or a dict from table names to files or data frames."
        )
    location = os.fspath(place)
    scheme = re.split("[+:]", location)[0].lower() if filesystem.is_url(location) else ""
    if scheme in _SERVERS:
        return _SERVERS[scheme](location).contents()
    if scheme in _STORES or (engine is None and scheme not in ("", "file")):
        return _remote(location, engine)
    if scheme in ("file", "sqlite"):
        path = unquote(location.partition("://")[2])
        location = path.removeprefix("/") if scheme == "sqlite" else path
    elif scheme:
        raise SourceError(
            f"Cannot open a {scheme}:// URL. PostgreSQL, MySQL, SQLite and DuckDB are read directly; "
            "export the tables of other databases as Parquet."
        )
    return _local(location, name, engine)


def _local(location: str, name: str | None, engine: DuckDBEngine | None) -> Contents:
    path = Path(os.path.expanduser(location)).absolute()  # noqa: PTH111
    if location and path.is_dir():
        root = f"{path.as_posix().rstrip('/')}/"
        return Folder(root, filesystem.listing(root, None), _title(path.resolve().as_posix())).tables(
            as_one=bool(name)
        )
    if location and path.is_file():
        return _file(path.as_posix(), name, engine)
    if _WILDCARD.search(location):
        return _pattern(path.as_posix(), None)
    beside = [entry.name for entry in path.parent.glob("[!.]*")]
    advice = suggest(path.name, beside) if beside else ""
    raise SourceError(f"{without_passwords(location)!r} does not exist. {advice}".strip())


def _remote(url: str, engine: DuckDBEngine | None) -> Contents:
    if engine is None:
        return Contents([(_title(url), READERS[Kind.PARQUET](Files.listed(url, [""])))])
    if lakes.ICEBERG_METADATA.search(url):
        return _file(url, None, engine)
    filesystem.load_extension(engine, url)
    if "*" in url.partition("?")[0]:
        return _pattern(url, engine)
    if url.lower().startswith("http") or split_ending(url.rpartition("/")[2])[1]:
        return _file(url, None, engine)
    root = f"{url.rstrip('/')}/"
    return Folder(root, filesystem.listing(root, engine), _title(url)).tables(as_one=True)


def _file(path: str, name: str | None, engine: DuckDBEngine | None) -> Contents:
    (folder, _, own), title = path.rpartition("/"), _title(path)
    if lakes.ICEBERG_METADATA.search(path):
        return Contents([(_title(folder.removesuffix("/metadata")), lakes.Iceberg(path, [""]))])
    kind = kind_of(path)
    if kind is Kind.DATABASE and not filesystem.is_url(path):
        with filesystem.read(path) as file:
            if file.read(15) == b"SQLite format 3":
                return Sqlite(path).contents()
        if name or engine is None:
            raise SourceError(f"{path} is a DuckDB database, and not one table. Connect to it by itself.")
        attach(engine, Path(path))
        return duckdb_contents(engine)
    if kind is Kind.WORKBOOK:
        return sheets_of(path, title, keep_title=False)
    if kind not in READERS:
        raise SourceError(
            f"{shareable(path)} is not a database, or a {TABLE_KINDS} file. Export it as one of those."
        )
    lakes.refuse_bare([path] * (kind is Kind.PARQUET))
    return Contents([(title, READERS[kind](Files.listed(f"{folder}/", [own])))])


def _pattern(pattern: str, engine: DuckDBEngine | None) -> Contents:
    """Its partitions start below the last plain folder before its first wildcard."""
    root = re.sub(r"([^/]+=[^/]*/)*[^/]*$", "", _WILDCARD.split(pattern)[0])
    if engine and (managed := lakes.lakes_among(root, filesystem.listing(root, engine))):
        raise SourceError(
            f"{root}{next(iter(managed))} has a log of its live rows. Give that folder instead."
        )
    names = [path[len(root) :] for path in filesystem.matches(pattern, engine)]
    if not names:
        raise SourceError(f"There is no file at {without_passwords(pattern)}.")
    return Folder(root, names, _title(pattern, is_pattern=True)).table(pattern)


def _title(location: str, *, is_pattern: bool = False) -> str:
    """The stem of a file, or the last part of a pattern that has no wildcard.

    >>> _title("exports/orders.csv.gz"), _title("lake/events/day=*/*.parquet", is_pattern=True)
    ('orders', 'events')
    """
    steps = (location.partition("?")[0] if filesystem.is_url(location) else location).rstrip("/").split("/")
    stems = [split_ending(step)[0] for step in reversed(steps)]
    if is_pattern:
        stems = [_WILDCARD.split(stem)[0].rstrip("-_.") for stem in stems if "=" not in stem]
    return next((stem for stem in stems if stem and not (is_pattern and stem == "part")), "data")
