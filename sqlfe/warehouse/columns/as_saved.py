"""Reading tables as they were read when some features were found.

Conversions are inferred from the rows at hand, and a few rows to score may not show what many did.
"""

from collections.abc import Mapping
from contextlib import suppress

from sqlfe.errors import SchemaError
from sqlfe.schema import Conversion, Field, Schema, Storage, Table
from sqlfe.sources.catalog import Catalog
from sqlfe.warehouse.columns.conversions import KEY, NO_VALUES, TIME, due_among, is_derived
from sqlfe.warehouse.columns.converted_tables import set_conversions, stored_columns


def catalog_as_saved(catalog: Catalog, saved: Schema) -> Catalog:
    """`catalog` itself if it reads the tables as `saved` says, and otherwise a copy that does."""
    for table in saved.tables:
        if table.name in catalog.sources:
            wanted = _conversions(catalog, table)
            if wanted != catalog.conversions.get(table.name, {}):
                # A table that a query is built on stays as that query reads it.
                with suppress(SchemaError):
                    changed = catalog.copy()
                    set_conversions(changed, table.name, wanted)
                    catalog = changed
    return catalog


def _conversions(catalog: Catalog, saved: Table) -> dict[str, Conversion]:
    stored, columns = stored_columns(catalog, saved.name), catalog.columns[saved.name]
    now, then = catalog.conversions.get(saved.name, {}), due_among(saved.conversions, stored)
    found = {name: how for name, how in now.items() if name in stored}
    for field in saved.fields:
        name = field.name
        if how := _chosen(field, now.get(name), then.get(name), stored, columns):
            found[name] = how
        else:
            found.pop(name, None)
    # A column that was not derived then is left out, unless one that was is computed from it.
    sources = {source for how in found.values() for source in how.sources}
    found |= {name: how for name, how in now.items() if name in sources and is_derived(name, how)}
    return {name: found[name] for name in {**now, **found} if name in found}


def _chosen(
    field: Field,
    now: Conversion | None,
    then: Conversion | None,
    stored: Mapping[str, Storage],
    columns: Mapping[str, Storage],
) -> Conversion | None:
    """The rows at hand know best how they are spelt, and the saved column what it is to be."""
    if now is None:
        # How a key is to be spelt depends on the table that it refers to now.
        is_moot = then is not None and (then.format == NO_VALUES or (then.format == KEY and not then.after))
        return None if is_moot else then
    if field.name in stored and not field.conversion:
        kinds = [
            (kind.is_time, kind.is_number)
            for kind in (field.storage, stored[field.name], columns[field.name])
        ]
        if kinds[0] == kinds[1] != kinds[2]:
            return None
    if then and then.format == TIME and then.after in (now, now.after):
        return then
    is_new_blanking = (
        now.format == TIME and now.missing and not (field.conversion and field.conversion.missing)
    )
    return now.after if is_new_blanking else now
