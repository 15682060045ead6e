"""The tables of a Spark session, and Parquet files or data frames that Spark is to read."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from sqlglot import exp

from sqlfe import limits
from sqlfe.compiler.syntax import select, table
from sqlfe.engines.spark import SparkEngine
from sqlfe.engines.spark_session import explained
from sqlfe.engines.target import is_spark
from sqlfe.errors import EngineError, SourceError
from sqlfe.sources.base import Refused, Source
from sqlfe.sources.catalog import Catalog, chosen
from sqlfe.sources.files.columnar import Parquet
from sqlfe.sources.files.filesystem import Files
from sqlfe.sources.frames import Frame
from sqlfe.sources.locating import locate
from sqlfe.sources.names import refuse_clashes
from sqlfe.sources.notes import Note


def open_spark(
    source: Any,
    on: Any,
    wanted: Sequence[str] | None,
    settings: Mapping[str, Any],
) -> Catalog:
    """A session's own tables, or else the files and frames in `source`, read `on` a session."""
    contents = locate(source, None) if not is_spark(source) or hasattr(source, "sparkSession") else None
    listed = contents.tables if contents else None
    if on is None:
        given_frames = (place.frame for _, place in listed or () if isinstance(place, Frame))
        on = next((frame.sparkSession for frame in given_frames if is_spark(frame)), source)
    elif listed is None:
        raise SourceError("The source is on Spark already. `spark` is for reading Parquet files there.")
    if not is_spark(on) or not (isinstance(on, str) or hasattr(on, "catalog")):
        raise SourceError(
            f"`spark` must be a SparkSession, a master such as local[2] or an sc:// URL: {on!r}."
        )
    if given := [name for name, value in settings.items() if value is not None]:
        raise SourceError(f"{given[0]} is a setting of DuckDB. Spark takes its own, from the session.")
    with ExitStack() as stack:
        engine = stack.enter_context(SparkEngine.opened(on))
        catalog = Catalog(engine, notes=contents.notes if contents and wanted is None else [])
        if listed is None:
            _add_own_tables(catalog, engine, wanted)
        else:
            names = chosen([name for name, _ in listed], wanted)
            limits.check(limits.TABLES, len(names), "The source")
            refuse_clashes(names, "The source has tables")
            for name, place in listed:
                if name in names:
                    _add_listed(catalog, engine, name, place)
        catalog.close = stack.pop_all().close
    return catalog


def _add_own_tables(catalog: Catalog, engine: SparkEngine, wanted: Sequence[str] | None) -> None:
    """Those of the current schema, temporary views, and any that are `wanted` as schema.table."""
    home = engine.current_schema()
    with explained():
        shown = engine.session.sql("SHOW TABLES").collect()
    places = {
        row.tableName: table(row.tableName) if row.isTemporary else table(*home, row.tableName)
        for row in sorted(shown, key=lambda row: (row.isTemporary, row.tableName))
        if not engine.is_stored(row.tableName)
    }
    elsewhere = {name: name.split(".") for name in wanted or () if name not in places and "." in name}
    here = chosen(places, wanted and [name for name in wanted if name not in elsewhere])
    limits.check(limits.TABLES, len(here) + len(elsewhere), "The Spark session")
    for name in here:
        try:
            catalog.add(name, places[name])
        except EngineError as error:
            catalog.notes.append(Note("skipped", name, (), f"It cannot be read: {error}"))
    for path, parts in elsewhere.items():
        name = path if parts[-1].lower() in map(str.lower, catalog.sources) else parts[-1]
        try:
            catalog.add(name, table(*[home[0], *parts][-3:]))
        except EngineError as error:
            raise SourceError(f"Cannot read table {path!r}. {error}") from error
        catalog.aliases[path] = name
        catalog.readers[name] = catalog.queries[name] = select({}, table(*parts), first=[exp.Star()])


def _add_listed(catalog: Catalog, engine: SparkEngine, name: str, source: Source) -> None:
    try:
        if isinstance(source, Frame):
            rows = source.frame if is_spark(source.frame) else source.rows
        elif isinstance(source, Parquet):
            rows = _parquet(catalog, engine, name, source.files)
        elif isinstance(source, Refused):
            raise SourceError(source.reason)
        else:
            raise SourceError(
                f"Table {name!r} is not plain Parquet. Read it with Spark, and pass the DataFrame."
            )
        catalog.add(name, engine.view(rows))
    except EngineError as error:
        raise SourceError(f"Cannot read table {name!r}. {error}") from error
    except SourceError as error:
        if not source.is_optional:
            raise
        catalog.notes.append(Note("skipped", name, (), str(error)))


def _parquet(catalog: Catalog, engine: SparkEngine, name: str, files: Files) -> Any:
    scheme, paths = "file:" * files.is_local, files.paths
    # Partitions are counted from the last plain folder that all parts share, and never from above the source.
    shared = posixpath.commonpath([posixpath.dirname(path) for path in paths]) + "/"
    base = max(re.sub(r"([^/]+=[^/]*/)*$", "", shared), files.root, key=len) if files.is_local else files.root
    is_lone = len(paths) == 1 and "=" not in files.names[0] and "*" not in files.patterns[0]
    catalog.readers[name] = select(
        {}, table("parquet", scheme + (paths[0] if is_lone else base)), first=[exp.Star()]
    )
    if not files.is_local:
        _refuse_logs(engine, files.root)
    # By default Spark takes the columns of one file for those of all.
    options = {"mergeSchema": True} | ({"basePath": scheme + base} if files.is_local else {})
    with explained():
        return engine.session.read.options(**options).parquet(*(scheme + path for path in paths))


def _refuse_logs(engine: SparkEngine, url: str) -> None:
    """Only Spark can list a cluster's storage, and it refuses a pattern that matches nothing."""
    folder = re.sub(r"/[^/]*[*?\[].*|/$", "", url)
    for log in ("_delta_log", ".hoodie", "metadata/*.metadata.json"):
        with suppress(EngineError):
            with explained():
                engine.session.read.format("binaryFile").load(f"{folder}/{log}").inputFiles()
            raise SourceError(
                f"{folder} has a log of its live rows. Read it with Spark, and pass the DataFrame."
            )
