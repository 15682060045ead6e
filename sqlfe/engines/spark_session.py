"""Reaching Spark: its client, a classic or Connect session, and its errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlfe.errors import EngineError

try:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession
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


@contextmanager
def session_for(on: Any) -> Iterator[SparkSession]:
    """A session as it is, or one on a master or Connect URL. Only one that is started here is stopped."""
    if not isinstance(on, str):
        yield on
        return
    with explained():
        if on.startswith("sc://"):
            session, is_ours = SparkSession.builder.remote(on).create(), True
        elif is_ours := (session := SparkSession.getActiveSession()) is None:
            settings = LOCAL_SETTINGS if on.startswith("local") else {}
            session = SparkSession.builder.master(on).config(map=settings).getOrCreate()
        elif (master := session.conf.get("spark.master", "Spark Connect")) != on:
            raise EngineError(f"This process already has a session on {master}. Pass it, or stop it first.")
    try:
        yield session
    finally:
        if is_ours:
            session.stop()


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError) as error:
        raise EngineError(f"Spark said: {' '.join(str(error).splitlines()[:2])[:500]}") from error
