"""Work that runs side by side sees what the engine's own thread does, and leaves nothing behind."""

import threading
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.compiler.syntax import fill

EVENTS = pa.table({"n": [1, 2, 3], "at": [datetime(2024, 1, 1, 23, tzinfo=UTC)] * 3})
STORED = "SELECT COUNT(*) FROM duckdb_tables() WHERE table_name LIKE 'stored%'"


@pytest.fixture(params=["frame", "file", "connection"])
def wh(request, tmp_path):
    if request.param == "frame":
        return sqlfe.connect({"events": EVENTS}, threads=2)
    connection = duckdb.connect(tmp_path / "shop.duckdb")
    kind = "TABLE" if request.param == "file" else "TEMP TABLE"
    connection.execute(f"SET TimeZone = 'UTC'; CREATE {kind} events AS FROM EVENTS")
    if request.param == "connection":
        return sqlfe.connect(connection)
    connection.close()
    return sqlfe.connect(tmp_path / "shop.duckdb", threads=2)


def test_workers_read_sources_and_store_tables(wh):
    engine = wh.engine

    def work(_):
        with engine.scratch():
            passing = engine.store(pa.table({"n": [0]}))
        return passing, engine.store(fill('SELECT HOUR("at") AS h FROM $rows', rows=wh.source("events")))

    with engine.scratch():
        with engine.scratch():
            stored = [kept for _, kept in engine.side_by_side(work, range(6))]
            assert [engine.fetch(fill("FROM $t", t=t))["h"].to_pylist() for t in stored] == [[23] * 3] * 6
            assert engine.run(STORED) == [(6,)]
        assert engine.run(STORED) == [(0,)]


def test_workers_overlap_and_can_be_interrupted():
    engine, both = sqlfe.connect({"events": EVENTS}, threads=2).engine, threading.Barrier(2, timeout=30)
    done = threading.Event()

    def work(_):
        both.wait()
        return engine.count(fill("(SELECT * FROM range(1000000000000) WHERE hash(range) % 7 = 1)"))

    def interrupt():
        while not done.wait(0.05):
            engine.interrupt()

    watcher = threading.Thread(target=interrupt)

    def start_and_list():
        yield from range(2)
        watcher.start()

    with engine.scratch():
        try:
            with pytest.raises(sqlfe.EngineError, match=r"(?i)interrupt"):
                list(engine.side_by_side(work, start_and_list()))
        finally:
            done.set()
            watcher.join()
