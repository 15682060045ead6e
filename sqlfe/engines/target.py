"""An engine that an export is meant for, opened just long enough to try the export there."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import pyarrow as pa

from sqlfe.compiler.syntax import Sql
from sqlfe.errors import TaskError

_SPARK_ADDRESS = re.compile(r"local(-cluster)?\[.*]|local|yarn|(spark|sc|k8s)://.+")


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


@contextmanager
def opened(on: Any) -> Iterator[Target]:
    """Afterwards nothing is left on the engine, and a connection or session that was given is still open."""
    library = type(on).__module__.partition(".")[0]
    if library == "psycopg" or (isinstance(on, str) and on.startswith(("postgresql://", "postgres://"))):
        from sqlfe.engines.postgres import postgres_target as target
    elif is_spark(on):
        from sqlfe.engines.spark import SparkEngine

        target = SparkEngine.opened
    else:
        raise TaskError(
            "`on` must be a postgresql:// URL, a psycopg connection, a Spark master such as local[2], "
            "an sc:// URL or a SparkSession."
        )
    with target(on) as engine:
        yield engine
