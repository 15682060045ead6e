"""SQL that would lack a table's query or a column's conversion is refused."""

import duckdb
import pytest

import sqlfe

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
        ({"time": "20240201"}, "Column orders.ts was not read as it is stored", [2, 5]),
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
