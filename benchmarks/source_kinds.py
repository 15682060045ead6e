"""A folder of Parquet tables as each other kind of source. The writers need the `ci` extra and PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import deltalake
import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq

from sqlfe.engines.postgres import PostgresTarget
from tests import servers


def copies(folder: Path, scratch: Path) -> Iterator[tuple[str, object]]:
    """Each kind's name, and what to give `connect` while it is the latest."""
    tables = {file.stem: pq.read_table(file) for file in folder.glob("*.parquet")}
    yield "Parquet", folder
    yield "Arrow tables", tables
    for kind, suffix in (("CSV", "csv"), ("JSON Lines", "jsonl")):
        (place := scratch / suffix).mkdir()
        for name in tables:
            duckdb.sql(f"COPY (FROM '{folder / name}.parquet') TO '{place / name}.{suffix}'")
        yield kind, place
    for name, table in tables.items():
        deltalake.write_deltalake(scratch / "delta" / name, table)
    yield "Delta", scratch / "delta"
    with duckdb.connect(scratch / "all.duckdb") as connection:
        for name, table in tables.items():
            connection.from_arrow(table).create(name)
    yield "DuckDB file", scratch / "all.duckdb"
    with closing(sqlite3.connect(scratch / "all.sqlite")) as connection:
        for name, table in tables.items():
            table.to_pandas().to_sql(name, connection, index=False)
    yield "SQLite", scratch / "all.sqlite"
    with servers.postgres_server(servers.postgres_programs()) as url:
        _upload(tables, url)
        yield "PostgreSQL", url


def _upload(tables: dict[str, pa.Table], url: str) -> None:
    with psycopg.connect(url) as connection:
        target = PostgresTarget(connection)
        for name, table in tables.items():
            connection.execute(f"CREATE TABLE {name} AS TABLE {target.upload(table.to_reader())}")
