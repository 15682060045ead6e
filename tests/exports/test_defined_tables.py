"""Without its source, an export converts times by itself, and is refused if it would lack a query."""

import html
import re

import duckdb
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.report.html.page import page

SHOP = """
CREATE TABLE users AS SELECT n AS user_id, TIMESTAMP '2024-03-01' AS as_of, n % 2 = 0 AS y,
    '2024-01-15' AS born_on FROM range(80) r(n);
CREATE TABLE orders AS
SELECT user_id, {time} AS ts, n = 0 AS is_test FROM users, range(5) r(n) WHERE y OR n < 2;
"""
STAMP = "TIMESTAMP '2024-02-01'"


def found(time=STAMP, **queries):
    connection = duckdb.connect()
    connection.execute(SHOP.format(time=time))
    wh = sqlfe.connect(connection, time_columns={"orders": "ts"})
    for name, sql in queries.items():
        wh = wh.with_table(name, sql)
    stages = [sqlfe.Aggregates(operators=["Count"])]
    table = "chosen" if "chosen" in queries else "users"
    exclude = ["users.born_on", *(["users.y"] if table == "chosen" else [])]
    features = sqlfe.discover(wh, table=table, target="y", cutoff="as_of", stages=stages, exclude=exclude)
    return connection, wh, features.keep(features.names[0]).rename({features.names[0]: "n"})


def counts(connection, sql):
    return connection.sql(f"SELECT DISTINCT n FROM ({sql}) ORDER BY n").to_arrow_table()["n"].to_pylist()


@pytest.mark.parametrize(
    ("setup", "message", "expected"),
    [
        ({"orders": "SELECT * FROM orders WHERE NOT is_test"}, "Table 'orders' was not read as", [1, 4]),
        ({"chosen": "SELECT user_id, as_of, y FROM users"}, "'chosen' was defined by a query", [2, 5]),
    ],
)
def test_it_needs_the_source_also_once_saved(setup, message, expected, tmp_path):
    connection, wh, features = found(**setup)
    features.save(tmp_path / "features.json")
    features = sqlfe.load(tmp_path / "features.json")
    for export in (features.to_sql, lambda **options: features.to_dbt(tmp_path / "dbt", **options)):
        with pytest.raises(sqlfe.TaskError, match=message):
            export(tables={"orders": "main.orders"})
    assert counts(connection, features.to_sql(source=wh)) == expected


def test_what_the_query_does_not_read_needs_no_source():
    connection, _, features = found(chosen="SELECT user_id, as_of, y FROM users")
    assert counts(connection, features.to_sql(rows="users")) == [2, 5]
    assert counts(connection, features.to_sql(tables={"chosen": "users"})) == [2, 5]


@pytest.mark.parametrize(
    "time",
    ["20240201", "'20240201'", "1706745600", "'2024-02-01 10:00'", "'21/02/2024'", "'1 Feb 2024 9:30'"],
)
def test_a_time_stored_as_text_or_a_number_is_converted_also_once_saved(time, tmp_path):
    connection, wh, features = found(time)
    features.save(tmp_path / "features.json")
    features = sqlfe.load(tmp_path / "features.json")
    exported = connection.sql(features.to_sql()).to_arrow_table().sort_by("user_id")
    assert exported.to_pylist() == features.transform(wh).to_pylist()
    assert counts(connection, features.to_sql(as_of="2024-01-31")) == [0]
    connection.execute("ALTER TABLE orders RENAME TO sales")
    assert counts(connection, features.to_sql(tables={"orders": "main.sales"})) == [2, 5]


def test_new_rows_may_write_their_times_as_the_root_did():
    connection = duckdb.connect()
    connection.execute(SHOP.format(time=STAMP).replace("TIMESTAMP '2024-03-01'", "'21/03/2024'"))
    wh = sqlfe.connect(connection)
    stages = [sqlfe.Aggregates(operators=["Count"])]
    features = sqlfe.discover(wh, table="users", target="y", cutoff="as_of", stages=stages)
    rows = pa.table({"user_id": [0, 0], "as_of": ["03/01/2024", "01/03/2024"]})
    assert features.transform(wh, rows=rows)[features.names[0]].to_pylist() == [0, 5]


def test_a_table_in_another_schema_goes_by_its_plain_name():
    connection = duckdb.connect()
    connection.execute(f"CREATE SCHEMA shop; USE shop; {SHOP.format(time='20240201')} USE main")
    wh = sqlfe.connect(connection, time_columns={"orders": "ts"})
    stages = [sqlfe.Aggregates(operators=["Count"])]
    features = sqlfe.discover(wh, table="users", target="y", cutoff="as_of", stages=stages)
    features = features.rename({features.names[0]: "n"})
    assert counts(connection, features.to_sql(tables={"users": "shop.users", "orders": "shop.orders"})) == [
        2,
        5,
    ]
    connection.execute("USE shop")
    assert counts(connection, features.to_sql()) == [2, 5]


def test_tables_must_be_a_mapping():
    with pytest.raises(sqlfe.TaskError, match="`tables` must be like"):
        found()[2].to_sql(tables=["orders"])


@pytest.mark.parametrize("time", ["1709244000", "20240229", "'2024-02-29 22:00'", "'29/02/2024'"])
def test_postgres_converts_alike_in_any_time_zone(time, postgres):
    import psycopg

    sql = found(time)[2].to_sql(dialect="postgres")
    with psycopg.connect(postgres) as connection, connection.transaction(force_rollback=True):
        connection.execute(f"""
            SET LOCAL TIME ZONE 'Asia/Tokyo';
            CREATE TEMP TABLE orders AS SELECT 1 AS user_id, {time} AS ts;
            CREATE TEMP TABLE users AS
            SELECT 1 AS user_id, as_of, true AS y, '2024-01-15' AS born_on
            FROM (VALUES (TIMESTAMP '2024-02-28 23:00'), ('2024-03-01')) AS cutoffs(as_of)""")
        assert connection.execute(f"SELECT n FROM ({sql}) AS f ORDER BY as_of").fetchall() == [(0,), (1,)]


@pytest.mark.parametrize("dialect", ["postgres", "spark"])
def test_a_spelling_with_several_patterns_is_refused_by_name(dialect):
    with pytest.raises(sqlfe.FormulaError, match="Only duckdb can read ts by"):
        found("'1 Feb 2024'")[2].to_sql(dialect=dialect)


def test_the_sql_in_the_report_converts_times_too():
    connection, _, features = found("1706745600")
    shown = html.unescape(re.search(r"<pre[^>]*>(?:<code>)?(.*?)</", page(features), re.S)[1])
    assert counts(connection, shown) == [2, 5]
