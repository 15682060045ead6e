"""What `verify` needs of an engine that an export is meant for."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

import pyarrow as pa

from sqlfe.compiler.syntax import Sql

_SPARK_ADDRESS = re.compile(r"local(-cluster)?\[.*]|local|yarn|(spark|sc|k8s)://.+")
_TYPES = {
    pa.bool_(): "boolean",
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.binary(): "bytea",
    pa.date32(): "date",
    pa.uint64(): "numeric(20, 0)",
}


class Target(Protocol):
    dialect: str

    def fetch(self, query: Sql) -> pa.Table:
        """The whole result of `query`."""

    def upload(self, rows: pa.RecordBatchReader) -> str:
        """Keep `rows` until the target is closed, under the qualified name that is returned."""


def is_spark(on: object) -> bool:
    """Whether `on` is a Spark master, a Connect URL, or an object of Spark's such as a session.

    >>> is_spark("local[2]"), is_spark("sc://cluster:15002"), is_spark("local_sales.duckdb")
    (True, True, False)
    """
    if isinstance(on, str):
        return bool(_SPARK_ADDRESS.fullmatch(on))
    return any(kind.__module__.startswith("pyspark.") for kind in type(on).__mro__)


def as_table(rows: Sequence[Sequence[Any]], description: Sequence[Sequence[Any]]) -> pa.Table:
    """What a cursor has fetched."""
    names = [column[0] for column in description]
    return pa.table([pa.array([row[at] for row in rows]) for at in range(len(names))], names)


def sql_type(kind: pa.DataType) -> str:
    """The type for uploaded values, by a name that DuckDB and PostgreSQL share."""
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    if pa.types.is_decimal(kind):
        return f"numeric({kind.precision}, {kind.scale})"
    return _TYPES.get(kind, "bigint" if pa.types.is_integer(kind) else "text")
