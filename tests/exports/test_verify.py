from contextlib import closing

import duckdb
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.compiler.dialects import DIALECTS
from sqlfe.engines import dbapi
from sqlfe.engines.opening import opened
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Column, call
from sqlfe.formula.operator import Kind
from tests.exports import shop
from tests.exports.shop import MAR, TABLES
from tests.exports.translating import Translating
from tests.formulas import feature_set
from tests.servers import require_module


def verified(table, change, **options):
    """Verify against a copy of one table, with `change` made to it."""
    connection = shop.database()
    wh = shop.opened(connection)
    connection.execute(f"CREATE TABLE prod AS FROM {table}; {change}")
    return shop.features().verify(wh, tables={table: "prod"}, **options)


def test_the_columns_that_differ_are_named_with_an_example():
    outcome = verified("orders", "UPDATE prod SET amount = amount + 1e-7 WHERE amount = 10")
    (difference,) = outcome.differences
    assert (outcome.ok, difference.column, difference.rows, difference.expected) == (False, "spent", 1, 11)
    assert difference.at == {"customer_id": 1, "as_of": MAR}
    assert "spent differs in 1 row" in str(outcome)


@pytest.mark.parametrize(
    ("table", "change", "columns"),
    [
        ("orders", "UPDATE prod SET amount = amount * (1 + 1e-12)", []),
        ("orders", "UPDATE prod SET amount = 'nan'", ["spent"]),
        ("orders", "DELETE FROM prod WHERE customer_id = 2", ["orders_seen", "spent", "usual_channel"]),
        ("customers", "UPDATE prod SET region = '' WHERE region IS NULL", ["home"]),
        ("labels", "CREATE OR REPLACE TABLE prod AS FROM labels ORDER BY as_of", []),
    ],
)
def test_only_rounding_and_row_order_are_forgiven(table, change, columns):
    outcome = verified(table, change)
    assert ([difference.column for difference in outcome.differences], outcome.problems) == (columns, ())


@pytest.mark.parametrize(
    ("table", "change", "problem"),
    [
        ("customers", "INSERT INTO prod VALUES (3, 'again')", "5 rows, not 4"),
        (
            "labels",
            "UPDATE prod SET customer_id = 4 WHERE customer_id = 3",
            "rows of labels are not the same",
        ),
        ("orders", "ALTER TABLE prod DROP COLUMN amount", "amount"),
    ],
)
def test_what_prevents_a_comparison_is_a_problem(table, change, problem):
    outcome = verified(table, change)
    assert not outcome.ok
    assert problem in str(outcome)


def test_where_narrows_both_sides():
    outcome = verified("orders", "DELETE FROM prod WHERE customer_id = 2", where="customer_id = 1")
    assert (outcome.ok, outcome.rows) == (True, 2)


def test_a_warehouse_that_lacks_a_column_is_reported():
    outcome = shop.features().verify(shop.warehouse(orders=TABLES["orders"].drop_columns("channel")))
    assert "orders.channel" in outcome.problems[0]


def test_postgres_tables_are_read_and_the_connection_is_left_as_it_was(postgres):
    import psycopg

    state = "SELECT count(*), current_setting('jit') FROM pg_class"
    with psycopg.connect(postgres) as connection:
        before = connection.execute(state).fetchall()
        assert shop.features().verify(shop.warehouse(), on=connection, upload=True).ok
        assert "does not exist" in str(shop.features().verify(shop.warehouse(), on=connection))
        assert connection.execute(state).fetchall() == before
        with opened(connection) as target:
            doubled = TABLES | {"orders": pa.concat_tables([TABLES["orders"]] * 2)}
            places = {name: target.upload(rows.to_reader()) for name, rows in doubled.items()}
            outcome = shop.features().verify(shop.warehouse(), on=connection, tables=places)
    assert [difference.column for difference in outcome.differences] == ["orders_seen", "spent"]


@pytest.mark.parametrize(
    "scoring", [{"rows": "customers", "as_of": "now"}, {"as_of": "2024-02-20", "where": "customer_id = 1"}]
)
def test_scoring_queries_are_verified(engine, scoring):
    features = shop.features(**shop.FORMULAS, idle="SinceLast(customers.orders, Age(placed, cutoff))")
    outcome = engine.verify(features, shop.warehouse(), **scoring)
    assert (outcome.ok, outcome.rows) == (True, 2 if "where" in scoring else 4), str(outcome)


def test_a_scoring_query_differs_where_the_training_query_does_not():
    change = "UPDATE prod SET amount = 8 WHERE customer_id = 4"
    assert verified("orders", change).ok
    (difference,) = verified("orders", change, rows="customers", as_of=MAR).differences
    assert (difference.column, difference.at["id"]) == ("spent", 4)


def test_an_engine_whose_present_is_not_utc_is_reported(monkeypatch):
    monkeypatch.setitem(DIALECTS["snowflake"].forms, "timestamp_tz", "CAST($x AS TIMESTAMP_NTZ)")
    options = {"on": Translating("snowflake"), "dialect": "snowflake", "upload": True, "as_of": "now"}
    assert "takes the present for" in str(shop.features().verify(shop.warehouse(), **options))


def test_a_plain_connection_is_read_and_left_without_uploads(monkeypatch):
    monkeypatch.setattr(dbapi, "STATEMENT_BYTES", 100)
    connection = shop.database()
    connection.execute("DELETE FROM orders WHERE customer_id = 2")
    assert len(shop.features().verify(shop.warehouse(), on=connection).differences) == 3
    assert shop.features().verify(shop.warehouse(), on=connection, upload=True).ok
    empty = shop.warehouse(orders=TABLES["orders"].slice(0, 0))
    assert shop.features().verify(empty, on=connection, upload=True).ok
    monkeypatch.setattr(dbapi, "UPLOAD", dbapi.UPLOAD._replace(most=15))
    with pytest.raises(sqlfe.LimitError, match="values to upload"):
        shop.features().verify(shop.warehouse(), on=connection, upload=True)
    assert {name for (name,) in connection.sql("SHOW TABLES").fetchall()} == set(TABLES)


def test_a_failure_leaves_the_transaction_of_another_postgres_driver_usable(postgres):
    require_module("psycopg2", "dbt's driver")
    import psycopg2

    with closing(psycopg2.connect(postgres)) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE pending AS SELECT 1")
        assert "does not exist" in str(shop.features().verify(shop.warehouse(), on=connection))
        assert shop.features().verify(shop.warehouse(), on=connection, upload=True).ok
        cursor.execute(
            "SELECT tablename FROM pg_tables WHERE tablename LIKE 'sqlfe%' OR tablename = 'pending'"
        )
        assert cursor.fetchall() == [("pending",)]


def test_trino_is_reached_by_its_url(trino_url, trino):
    assert shop.features().verify(shop.warehouse(), on=trino_url, upload=True).dialect == "trino"
    assert shop.features().verify(shop.warehouse(), on=trino, upload=True).ok
    assert trino.cursor().execute("SHOW TABLES").fetchall() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": Translating("snowflake")}, "Say which SQL"),
        ({"on": Translating("snowflake"), "dialect": "snowflak"}, "Did you mean 'snowflake'"),
        ({"dialect": "trino"}, "pass a connection"),
        ({"rows": TABLES["labels"]}, "name of a table"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(sqlfe.TaskError, match=message):
        shop.features().verify(shop.warehouse(), **options)


def test_spark_is_left_without_the_uploaded_views(spark):
    before = spark.catalog.listTables()
    assert shop.features().verify(shop.warehouse(), on=spark, upload=True).ok
    assert "cannot be found" in str(
        shop.features().verify(shop.warehouse(), on=spark, tables={"labels": "gone"})
    )
    assert spark.catalog.listTables() == before


def test_an_engine_that_cannot_be_reached_is_an_error(postgres):
    with pytest.raises(sqlfe.EngineError, match="no_such_database"):
        shop.features().verify(shop.warehouse(), on=f"{postgres.rpartition('/')[0]}/no_such_database")
    with pytest.raises(sqlfe.TaskError, match="`on` must be"):
        shop.features().verify(shop.warehouse(), on="mysql")


def test_root_columns_of_any_type_line_the_rows_up(engine):
    connection = duckdb.connect()
    connection.execute("""
        CREATE TABLE t AS
        SELECT uuid() AS id, CAST(['b', 'a'][n + 1] AS ENUM('b', 'a')) AS kind, [n] AS items,
            CAST(n AS UBIGINT) AS big, CAST(n AS HUGEINT) AS huge, TIME '09:30' AS hour,
            UNHEX('0aff') AS bytes,
            CAST('2024-01-01 00:00:00.0000009' AS TIMESTAMP_NS) AS seen,
            CAST('2024-01-01' AS TIMESTAMP_S) AS day
        FROM range(2) AS r(n)""")
    wh = shop.opened(connection)
    # BigQuery holds these as NUMERIC, which sqlglot reads back with decimals.
    long = () if engine.dialect == "bigquery" else ("big", "huge")
    formulas = [Column(name, Kind.CATEGORY) for name in ("id", "kind", "hour", "bytes", *long)]
    formulas += [call("Days", Column(name, Kind.TIME)) for name in ("seen", "day")]
    outcome = engine.verify(feature_set(Context(wh.schema, "t"), formulas), wh)
    assert outcome.ok, str(outcome)
