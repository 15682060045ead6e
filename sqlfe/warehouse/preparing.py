"""Making newly opened or defined tables readable: the conversions of their columns, in order."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sqlfe.schema import Conversion, Origin
from sqlfe.sources.catalog import Catalog
from sqlfe.sources.formats.fields import keep_parsed
from sqlfe.sources.formats.hints import Hints
from sqlfe.sources.queries import origin
from sqlfe.warehouse.columns.conversions import TIME, period_of
from sqlfe.warehouse.columns.converted_tables import convert
from sqlfe.warehouse.columns.detecting import detect_conversions
from sqlfe.warehouse.columns.time_steps import spread_steps
from sqlfe.warehouse.links.polymorphic import split_references
from sqlfe.warehouse.links.respelling import match_keys


def prepare(
    catalog: Catalog, tables: Collection[str], hints: Hints, links: Iterable[Any] = (), *, infers_links: bool
) -> None:
    """Convert the columns of `tables`, which are new. `links` are the declared ones, as they were given."""
    for name in tables:
        replaced = catalog.conversions.get(name, {})
        detect_conversions(catalog, name, hints)
        _inherit_periods(catalog, name, replaced)
    spread_steps(catalog, tables, hints)
    if infers_links:
        split_references(catalog, tables)
    match_keys(catalog, tables, links, infers_links=infers_links)
    for name in tables:
        keep_parsed(catalog, name)


def _inherit_periods(catalog: Catalog, name: str, replaced: Mapping[str, Conversion]) -> None:
    """A query's column that is named like a month's or a quarter's still stands for all of it."""
    if origin(catalog, name) is Origin.STORED:
        return
    own = catalog.conversions.get(name, {})
    known = {
        n: period_of(how) for each in (replaced, *catalog.conversions.values()) for n, how in each.items()
    }
    inherited = {
        n: Conversion(TIME, patterns=(period.value,))
        for n, kind in catalog.columns[name].items()
        if kind.is_time and (period := known.get(n)) and not period_of(own.get(n))
    }
    convert(catalog, name, inherited)
