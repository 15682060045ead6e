"""Putting conversions between a stored table and its readers."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlglot import exp

from sqlfe.compiler.syntax import Sql, table
from sqlfe.schema import Conversion, Origin, Storage
from sqlfe.sources.catalog import Catalog
from sqlfe.sources.formats.time_units import STEPS
from sqlfe.sources.queries import define, origin
from sqlfe.warehouse.columns.conversions import PARTS, chained, converted


class Unconverted(NamedTuple):
    """A table as it was before its conversions."""

    source: exp.Table
    columns: dict[str, Storage]
    reader: Sql | None
    query: Sql | None
    is_stored: bool


def convert(catalog: Catalog, name: str, conversions: Mapping[str, Conversion]) -> None:
    """Read the table through these conversions too, after those that it has."""
    earlier = catalog.conversions.get(name, {})
    if added := {n: chained(earlier.get(n), conversion) for n, conversion in conversions.items()}:
        set_conversions(catalog, name, earlier | added)


def set_conversions(catalog: Catalog, name: str, conversions: Mapping[str, Conversion]) -> None:
    """Read the table through exactly these conversions."""
    if name not in catalog.unconverted:
        catalog.unconverted[name] = Unconverted(
            catalog.sources[name],
            catalog.columns[name],
            catalog.readers.get(name),
            catalog.queries.get(name),
            origin(catalog, name) is Origin.STORED,
        )
    before: Unconverted = catalog.unconverted[name]
    catalog.sources[name], catalog.columns[name] = before.source, before.columns
    for known, definition in ((catalog.readers, before.reader), (catalog.queries, before.query)):
        known.pop(name, None)
        if definition is not None:
            known[name] = definition
    define(catalog, name, converted(table(name), {**before.columns, **conversions}, conversions))
    catalog.conversions[name] = dict(conversions)
    if before.is_stored:
        catalog.still_stored.add(name)


def stored_columns(catalog: Catalog, name: str) -> dict[str, Storage]:
    return catalog.unconverted[name].columns if name in catalog.unconverted else catalog.columns[name]


def unused_name(catalog: Catalog, table: str, wanted: str) -> str:
    """A name for a derived column."""
    taken = {name.casefold() for name in catalog.columns[table]}
    while wanted.casefold() in taken:
        wanted += "_"
    return wanted


def time_column(catalog: Catalog, table: str, name: str) -> str:
    """The column that is meant by giving `name` as a time: itself, or the time that is derived from it."""
    derived = catalog.conversions.get(table, {}).items()
    made = (
        n
        for n, how in derived
        if name in how.sources and catalog.columns[table][n].is_time and _stands_for_sources(how)
    )
    return next(made, name)


def _stands_for_sources(conversion: Conversion) -> bool:
    """Whether a derived time is another view of its sources, and not just one field of them."""
    return conversion.format in (PARTS, STEPS.name) or bool(
        conversion.after and _stands_for_sources(conversion.after)
    )
