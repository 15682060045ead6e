"""The entry point: from a source and what the user states about it to a Warehouse."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs
from sqlglot import exp

from sqlfe.config import Configuration, TableSection, is_configuration, read_configuration
from sqlfe.errors import FormatError, SchemaError, SourceError
from sqlfe.output import PathLike
from sqlfe.sources import frames
from sqlfe.sources.catalog import Catalog, match
from sqlfe.sources.files import filesystem
from sqlfe.sources.formats.hints import Hints
from sqlfe.sources.locating import shareable
from sqlfe.sources.opening import open_source
from sqlfe.sources.queries import define, parse_query
from sqlfe.warehouse.declarations import Declarations, Links, as_link, declare, listed_links, resolve_links
from sqlfe.warehouse.labels.making import make_labels
from sqlfe.warehouse.preparing import prepare
from sqlfe.warehouse.warehouse import Warehouse


def connect(
    source: Any,
    *,
    relationships: Links | None = None,
    shared_keys: Sequence[Sequence[str]] | None = None,
    time_columns: Mapping[str, str | None] | None = None,
    infer: bool = False,
    roles: Mapping[str, str] | None = None,
    known_at: Mapping[str, str] | None = None,
    keys: Mapping[str, str | Sequence[str]] | None = None,
    formats: Mapping[str, str] | None = None,
    tables: Sequence[str] | None = None,
    config: PathLike | Configuration | None = None,
    memory_limit: str | None = None,
    threads: int | None = None,
    temp_directory: str | None = None,
    spark: Any = None,
    earlier: Any = None,
) -> Warehouse:
    """Open a source for reading: a DuckDB file or connection, a folder, a file, a dict or a TOML file.

    `relationships` and `time_columns` are inferred when None, and otherwise mean exactly what they list.
    With `infer`, they add to what is inferred or configured instead. `roles`, `known_at` and `formats` are
    keyed by "table.column". `tables` limits what is opened. `config` applies a TOML file to another source.
    Each of `shared_keys` lists the columns that refer to one kind of thing for which there is no table.
    They are inferred when the links are. `earlier` is an older export of the same tables: a column that has
    changed since is known to be overwritten.

    >>> import pyarrow as pa
    >>> wh = connect({"shops": pa.table({"id": [1, 2]}), "sales": pa.table({"shop_id": [1, 1, 2]})})
    >>> wh.relationships
    [Relationship(parent='shops', child='sales', parent_key=['id'], child_key=['shop_id'])]
    """
    if is_configuration(source) or isinstance(source, Configuration):
        source, config = None, source
    file = Configuration() if config is None else config
    file = file if isinstance(file, Configuration) else read_configuration(file)
    if source is None and config is not None and (source := file.source) is None:
        raise FormatError("The configuration names no source. Add one, or call connect(source, config=...).")
    source, earlier = _absolute(source), _absolute(file.earlier if earlier is None else earlier)
    given = {
        "include": [tables] if isinstance(tables, str) else tables,
        "memory_limit": memory_limit,
        "threads": threads,
        "temp_directory": temp_directory and os.fspath(temp_directory),
    }
    file = structs.replace(
        file,
        source=shareable(source) if _is_named(source) else None,
        earlier=shareable(earlier) if _is_named(earlier) else None,
        **{name: value for name, value in given.items() if value is not None},
    )
    stated = _statements(file, relationships, time_columns, keys, roles, known_at, infer)
    stated |= _sharing(file, shared_keys, infer, stated["infer_links"])
    formats = _by_column(file, "formats") | _mapping("formats", formats)
    places = [*_places(source), *(() if earlier is None else _places(earlier))]
    can_reopen = spark is None and all(isinstance(place, str) or frames.is_frame(place) for place in places)
    return _open(source, earlier, file, stated, formats, spark, can_reopen)


def _places(source: Any) -> list[Any]:
    return list(source.values()) if isinstance(source, dict) else [source]


def _is_named(source: Any) -> bool:
    return all(isinstance(place, str) for place in _places(source))


def _open(
    source: Any,
    earlier: Any,
    file: Configuration,
    stated: dict[str, Any],
    formats: dict[str, str],
    spark: Any,
    can_reopen: bool,
) -> Warehouse:
    timed = [f"{table}.{name}" for table, name in stated["time_columns"].items() if name is not None]
    hints = Hints(formats, stated["roles"], timed, _named(file, stated))
    settings = {name: getattr(file, name) for name in ("memory_limit", "threads", "temp_directory")}
    catalog = open_source(source, file.include, settings, spark, hints)
    try:
        if not catalog.sources:
            skipped = "".join(
                f" {note.table}: {note.text}"
                for note in [n for n in catalog.notes if n.topic == "skipped"][:1]
            )
            place = shareable(source) if isinstance(source, str) else "the source"
            raise SourceError(f"There are no tables in {place}.{skipped}")
        prepared = partial(
            prepare, catalog, hints=hints, links=stated["relationships"], infers_links=stated["infer_links"]
        )
        prepared(list(catalog.sources))
        for name, sql in file.queries.items():
            define(catalog, name, parse_query(name, sql))
            prepared([match(name, catalog.sources) or name])
        by_table: dict[str, dict[str, str]] = {}
        for (table, name), spelling in (
            (catalog.locate(path), spelling) for path, spelling in formats.items()
        ):
            by_table.setdefault(table, {})[name] = spelling
        recipe = structs.replace(
            file, tables={table: TableSection(formats=own) for table, own in by_table.items()}
        )
        stated = stated | {"relationships": resolve_links(catalog, stated["relationships"])}
        again = partial(
            _open, source, earlier, structs.replace(file, labels=None), stated, formats, None, True
        )
        wh = Warehouse(catalog, declare(catalog, **stated), recipe, again if can_reopen else None)
        if earlier is not None:
            wh.earlier = _older(open_source(earlier, None, settings, spark, hints), wh, hints)
        if file.labels:
            wh = make_labels(wh, **structs.asdict(file.labels))
            wh.configuration = recipe
        return wh
    except BaseException:
        catalog.close()
        raise


def _named(file: Configuration, stated: dict[str, Any]) -> list[str]:
    """The tables and columns that are declared or queried."""
    named = [*file.tables, *stated["time_columns"], *stated["keys"], *stated["known_at"]]
    named += [path for key in stated["shared_keys"] for path in key]
    named += [name for link in map(as_link, stated["relationships"]) for name in (link.parent, link.child)]
    named += [
        part.name for name, sql in file.queries.items() for part in parse_query(name, sql).find_all(exp.Table)
    ]
    return named


def _older(catalog: Catalog, now: Warehouse, hints: Hints) -> Warehouse:
    """The tables of an earlier export, read as today's are. It may lack some of them, and some columns."""
    try:
        if not (shared := [name for name in catalog.sources if name in now.tables]):
            raise SourceError(f"The earlier export has none of the tables {', '.join(now.tables[:5])}.")
        prepare(catalog, shared, hints, [], infers_links=True)
        return Warehouse(catalog, Declarations(), Configuration(), None)
    except BaseException:
        catalog.close()
        raise


def _statements(
    file: Configuration,
    relationships: Any,
    time_columns: Any,
    keys: Any,
    roles: Any,
    known_at: Any,
    infer: bool,
) -> dict[str, Any]:
    """The arguments for `declare`: those of the call, laid over those of the file."""
    adds_links, adds_times = infer or relationships is None, infer or time_columns is None
    links = [structs.asdict(link) for link in file.relationships or () if adds_links]
    times = {
        name: each.time or None for name, each in file.tables.items() if each.time is not None and adds_times
    }
    return {
        "relationships": [*links, *listed_links(relationships)],
        "time_columns": times | _mapping("time_columns", time_columns),
        "keys": {name: each.key for name, each in file.tables.items() if each.key} | _mapping("keys", keys),
        "roles": _by_column(file, "roles") | _mapping("roles", roles),
        "known_at": _by_column(file, "known_at") | _mapping("known_at", known_at),
        "infer_links": adds_links and file.relationships is None,
        "infer_times": adds_times,
    }


def _sharing(file: Configuration, given: Any, infer: bool, infers_links: bool) -> dict[str, Any]:
    is_sound = isinstance(given, list | tuple) and all(isinstance(key, list | tuple) and key for key in given)
    if given is not None and not is_sound:
        raise SchemaError(f'shared_keys must be like [["orders.user_id", "visits.user_id"]], not {given!r}.')
    adds = infer or given is None
    return {
        "shared_keys": [*(file.shared_keys or () if adds else ()), *(given or ())],
        "infer_shared": adds and infers_links and file.shared_keys is None,
    }


def _by_column(file: Configuration, setting: str) -> dict[str, str]:
    return {
        f"{table}.{name}": value
        for table, section in file.tables.items()
        for name, value in getattr(section, setting).items()
    }


def _mapping(argument: str, given: Any) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise SchemaError(f"{argument} must be a dict, not {given!r}.")
    return dict(given or {})


def _absolute(source: Any) -> Any:
    """The source with its paths as absolute text, so that it can be opened again from any folder."""
    if isinstance(source, Mapping):
        return {name: _absolute(place) for name, place in source.items()}
    if not isinstance(source, str | os.PathLike) or not source or filesystem.is_url(os.fspath(source)):
        return source
    path = Path(source).expanduser()
    return str(path.absolute()) if path.exists() or set(str(path)) & set("*?[") else str(path)
