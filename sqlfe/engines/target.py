"""An engine that an export is meant for, opened just long enough to try the export there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import pyarrow as pa

from sqlfe.compiler.syntax import Sql
from sqlfe.errors import TaskError

_SPARK_ADDRESSES = ("local", "spark://", "sc://", "k8s://", "yarn")


class Target(Protocol):
    dialect: str

    def fetch(self, query: Sql) -> pa.Table:
        """The whole result of `query`."""

    def upload(self, rows: pa.RecordBatchReader) -> str:
        """Keep `rows` until the target is closed, under the qualified name that is returned."""


@contextmanager
def opened(on: Any) -> Iterator[Target]:
    """Afterwards nothing is left on the engine, and a connection or session that was given is still open."""
    library = type(on).__module__.partition(".")[0]
    if library == "psycopg" or (isinstance(on, str) and on.startswith(("postgresql://", "postgres://"))):
        from sqlfe.engines.postgres import postgres_target as target
    elif library == "pyspark" or (isinstance(on, str) and on.startswith(_SPARK_ADDRESSES)):
        from sqlfe.engines.spark_target import spark_target as target
    else:
        raise TaskError(
            "`on` must be a postgresql:// URL, a psycopg connection, a Spark master such as local[2], "
            "an sc:// URL or a SparkSession."
        )
    with target(on) as engine:
        yield engine
