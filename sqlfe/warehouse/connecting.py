"""The entry point: from a source and what the user states about it to a Warehouse."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlfe.errors import SourceError
from sqlfe.warehouse.declarations import Links, declare
from sqlfe.warehouse.sources import open_source
from sqlfe.warehouse.warehouse import Warehouse


def connect(
    source: Any,
    *,
    relationships: Links | None = None,
    time_columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    known_at: Mapping[str, str] | None = None,
    keys: Mapping[str, str | Sequence[str]] | None = None,
    tables: Sequence[str] | None = None,
    memory_limit: str | None = None,
    threads: int | None = None,
    temp_directory: str | None = None,
    spark: Any = None,
) -> Warehouse:
    """Open a source for reading."""
    settings = {"memory_limit": memory_limit, "threads": threads, "temp_directory": temp_directory}
    catalog = open_source(source, tables, settings, spark)
    try:
        if not catalog.sources:
            raise SourceError(f"There are no tables in {source}.")
        declared = declare(
            catalog,
            relationships=relationships,
            time_columns=time_columns,
            keys=keys,
            roles=roles,
            known_at=known_at,
        )
        return Warehouse(catalog, declared)
    except BaseException:
        catalog.close()
        raise
