"""A folder of Parquet tables as each other kind of source.

The writers need the `ci` extra, PostgreSQL and MariaDB.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import deltalake
import duckdb
import openpyxl
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pymysql
from pyiceberg.catalog.sql import SqlCatalog

from sqlfe.engines.postgres import PostgresTarget
from tests import servers
from tests.warehouse.mysql_server import mysql_server

# openpyxl takes minutes to write more, and so many fit a sheet however they are laid out.
_WORKBOOK_CELLS = 1_000_000
_MYSQL_TYPES = {"VARCHAR": "TEXT", "TIMESTAMP": "DATETIME(6)", "TIMESTAMP_NS": "DATETIME(6)"}


def copies(folder: Path, scratch: Path) -> Iterator[tuple[str, object]]:
    """Each kind's name, and what to give `connect` while it is the latest. Large tables get no workbook."""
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
    catalog = SqlCatalog("lake", uri=f"sqlite:///{scratch}/catalog.db", warehouse=f"file://{scratch}")
    catalog.create_namespace("iceberg")
    for name, table in tables.items():
        catalog.create_table(("iceberg", name), table.schema).append(table)
    yield "Iceberg", scratch / "iceberg"
    if all(len(t) * t.num_columns <= _WORKBOOK_CELLS for t in tables.values()):
        _write_workbook(tables, scratch / "all.xlsx")
        yield "Excel", scratch / "all.xlsx"
    with duckdb.connect(scratch / "all.duckdb") as connection:
        for name, table in tables.items():
            connection.from_arrow(table).create(name)
    yield "DuckDB file", scratch / "all.duckdb"
    with closing(sqlite3.connect(scratch / "all.sqlite")) as connection:
        for name, table in tables.items():
            table.to_pandas().to_sql(name, connection, index=False)
    yield "SQLite", scratch / "all.sqlite"
    with servers.postgres_server(servers.postgres_programs()) as url:
        _fill_postgres(tables, url)
        yield "PostgreSQL", url
    with mysql_server() as socket:
        _fill_mysql(tables, socket)
        yield "MySQL", f"mysql://root@localhost/tables?unix_socket={socket}"


def _rows(table: pa.Table) -> Iterator[tuple]:
    for batch in table.to_batches(10_000):
        yield from zip(*batch.to_pydict().values(), strict=True)


def _write_workbook(tables: dict[str, pa.Table], path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    for name, table in tables.items():
        sheet = book.create_sheet(name)
        sheet.append(table.column_names)
        for row in _rows(table):
            sheet.append(row)
    book.save(path)


def _fill_mysql(tables: dict[str, pa.Table], socket: str) -> None:
    with pymysql.connect(unix_socket=socket, user="root", autocommit=True) as connection:
        cursor = connection.cursor()
        cursor.execute("CREATE DATABASE tables CHARACTER SET utf8mb4")
        for name, table in tables.items():
            types = zip(table.column_names, map(str, duckdb.from_arrow(table).types), strict=True)
            columns = ", ".join(f"`{column}` {_MYSQL_TYPES.get(kind, kind)}" for column, kind in types)
            cursor.execute(f"CREATE TABLE tables.`{name}` ({columns})")
            marks = ", ".join(["%s"] * table.num_columns)
            cursor.executemany(f"INSERT INTO tables.`{name}` VALUES ({marks})", _rows(table))


def _fill_postgres(tables: dict[str, pa.Table], url: str) -> None:
    with psycopg.connect(url) as connection:
        target = PostgresTarget(connection)
        for name, table in tables.items():
            connection.execute(f"CREATE TABLE {name} AS TABLE {target.upload(table.to_reader())}")
