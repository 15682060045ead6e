"""Spark, as far as verifying an export needs it."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql
from sqlfe.engines.target import Target
from sqlfe.errors import EngineError

try:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession
    from pyspark.sql.pandas.types import from_arrow_schema
except ImportError as error:
    raise EngineError("Spark needs its client: pip install 'sqlfe[spark]'.") from error

LOCAL_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.log.level": "ERROR",
}


class SparkTarget:
    dialect = "spark"

    def __init__(self, session: SparkSession, cleanup: ExitStack) -> None:
        self._session = session
        self._cleanup = cleanup

    def fetch(self, query: Sql) -> pa.Table:
        with _explained():
            return self._session.sql(render(query, self.dialect)).toArrow()

    def upload(self, rows: pa.RecordBatchReader) -> str:
        name = f"sqlfe_{uuid.uuid4().hex[:12]}"
        schema = pa.schema([field.with_type(_signed(field.type)) for field in rows.schema])
        with _explained():
            types = from_arrow_schema(schema, prefer_timestamp_ntz=True)
            self._session.createDataFrame(rows.read_all().cast(schema), types).createTempView(name)
        self._cleanup.callback(self._session.catalog.dropTempView, name)
        return name


@contextmanager
def spark_target(on: Any) -> Iterator[Target]:
    with _explained(), ExitStack() as cleanup:
        session = on
        if isinstance(on, str) and on.startswith("sc://"):
            session = SparkSession.builder.remote(on).create()
            cleanup.callback(session.stop)
        elif isinstance(on, str) and (session := SparkSession.getActiveSession()) is None:
            settings = LOCAL_SETTINGS if on.startswith("local") else {}
            session = SparkSession.builder.master(on).config(map=settings).getOrCreate()
            cleanup.callback(session.stop)
        yield SparkTarget(session, cleanup)


def _signed(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_unsigned_integer(kind):
        return pa.decimal128(20, 0) if kind == pa.uint64() else pa.int64()
    return kind


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError) as error:
        raise EngineError(f"Spark said: {' '.join(str(error).splitlines()[:2])[:500]}") from error
