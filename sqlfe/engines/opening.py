"""Opening the engine that an export is meant for, just long enough to try the export there."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from sqlfe.compiler.dialects import DIALECTS, dialect_named
from sqlfe.engines import dbapi
from sqlfe.engines.target import Target, is_spark
from sqlfe.errors import TaskError

# The dialect behind a driver's package, or a URL's scheme.
_DRIVERS = {
    **{name: name for name in DIALECTS},
    **dict.fromkeys(("psycopg2", "pg8000", "postgresql"), "postgres"),
    **dict.fromkeys(("pyathena", "awsathena"), "trino"),
    "_duckdb": "duckdb",
}


@contextmanager
def opened(on: Any, dialect: str | None = None) -> Iterator[Target]:
    """Afterwards nothing is left on the engine, and a connection or session that was given is still open."""
    with _opening(on, dialect and dialect_named(dialect).name) as target:
        if dialect not in (None, target.dialect):
            raise TaskError(f"`on` speaks {target.dialect}, not {dialect}.")
        yield target


def _opening(on: Any, dialect: str | None) -> AbstractContextManager[Target]:
    is_url = isinstance(on, str) and "://" in on
    names = [re.split("[+:]", on)[0]] if is_url else type(on).__module__.split(".")
    if names[0] == "psycopg" or (is_url and on.startswith(("postgresql://", "postgres://"))):
        from sqlfe.engines.postgres import postgres_target

        return postgres_target(on)
    if is_spark(on):
        from sqlfe.engines.spark import SparkEngine

        return SparkEngine.opened(on)
    if not is_url and not hasattr(on, "cursor"):
        raise TaskError(
            "`on` must be a DB-API connection, a URL such as postgresql://... or trino://..., "
            "a Spark master such as local[2], or a SparkSession."
        )
    dialect = dialect or next((_DRIVERS[name] for name in names if name in _DRIVERS), None)
    if dialect is None:
        raise TaskError(f"Say which SQL `on` speaks, with `dialect`: {', '.join(DIALECTS)}.")
    return dbapi.connected(on, dialect) if is_url else dbapi.dbapi_target(on, dialect)
