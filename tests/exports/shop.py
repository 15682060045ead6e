"""A tiny shop, and a few features of it whose values can be worked out by hand."""

from datetime import datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

import sqlfe
from sqlfe.formula.context import Context
from tests.formulas import feature_set

FEB, MAR = datetime(2024, 2, 1), datetime(2024, 3, 1)
TABLES = {
    "labels": pa.table(
        {"customer_id": [2, 1, 3, 1], "as_of": [MAR, MAR, MAR, FEB], "churned": [False, True, True, False]}
    ),
    "customers": pa.table({"id": [1, 2, 3, 4], "region": ["north", "south", None, "north"]}),
    "orders": pa.table(
        {
            "customer_id": [1, 1, 1, 2, 4],
            "placed": [datetime(2024, month, 15) for month in (1, 2, 3, 2, 1)],
            "amount": [1.0, 10.0, 100.0, 5.0, 7.0],
            "channel": ["web", "shop", "shop", "web", "web"],
        }
    ),
}
DECLARED = {
    "relationships": [
        sqlfe.Relationship("customers", "labels", "id", "customer_id"),
        sqlfe.Relationship("customers", "orders", "id", "customer_id"),
    ],
    "time_columns": {"orders": "placed"},
}
FORMULAS = {
    "orders_seen": "Count(customers.orders)",
    "spent": "Sum(customers.orders, amount)",
    "usual_channel": "Mode(customers.orders, channel)",
    "home": "customers.region",
}
EXPECTED = {
    **TABLES["labels"].to_pydict(),
    "orders_seen": [1, 2, 0, 1],
    "spent": [5, 11, 0, 1],
    "usual_channel": ["web", "shop", None, "web"],
    "home": ["south", "north", None, "north"],
}


def warehouse(**replaced):
    return opened(TABLES | replaced)


def opened(source):
    return sqlfe.connect(source, relationships=[], time_columns={})


def context():
    return Context(sqlfe.connect(TABLES, **DECLARED).schema, "labels", "as_of", "churned")


def features(**formulas):
    formulas = formulas or FORMULAS
    numbered = feature_set(context(), formulas.values())
    return numbered.rename(dict(zip(numbered.names, formulas, strict=True)))


def database(path=":memory:", tables=TABLES):
    connection = duckdb.connect(path)
    for name, rows in tables.items():
        connection.from_arrow(rows).create(name)
    return connection


def folder(path):
    path.mkdir()
    for name, rows in TABLES.items():
        pq.write_table(rows, path / f"{name}.parquet")
    return path


def unordered(table):
    """The rows of an Arrow table or a dict of columns, in a fixed order."""
    columns = table if isinstance(table, dict) else table.to_pydict()
    return list(columns), sorted(zip(*columns.values(), strict=True), key=lambda row: str(row[:2]))
