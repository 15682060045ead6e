"""What `transform` accepts and refuses, and the ways a result can leave it."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlfe
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Aggregate, Link
from tests.exports import shop
from tests.exports.shop import EXPECTED, MAR, TABLES
from tests.formulas import feature_set


def retyped(table, name, values):
    return TABLES[table].set_column(TABLES[table].column_names.index(name), name, values)


def both_ways(features, wh, **options):
    """`transform` assembles columns in memory, and `stream` runs one query."""
    result = features.transform(wh, **options)
    assert features.stream(wh, **options).read_all() == result
    return result.to_pydict()


def test_values_come_in_the_order_of_the_root():
    assert both_ways(shop.features(), shop.warehouse()) == EXPECTED


@pytest.mark.parametrize(
    "frame",
    [
        pa.table,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns, index=[7, 3]),
        lambda columns: pd.DataFrame(columns).set_index("customer_id"),
    ],
)
def test_scoring_rows_need_no_target_and_may_have_other_columns(frame):
    rows = frame({"customer_id": [4, 1], "note": ["a", "b"], "as_of": [MAR, MAR]})
    wh = shop.opened({name: TABLES[name] for name in ("customers", "orders")})
    result = both_ways(shop.features().keep("spent"), wh, rows=rows)
    assert result == {"customer_id": [4, 1], "note": ["a", "b"], "as_of": [MAR, MAR], "spent": [7, 11]}


@pytest.mark.parametrize(
    "as_of",
    ["2024-03-01", date(2024, 3, 1), MAR, datetime(2024, 3, 1, 9, tzinfo=timezone(timedelta(hours=9)))],
)
def test_a_parent_table_is_scored_as_of_a_time(as_of):
    result = both_ways(shop.features(), shop.warehouse(), rows="customers", as_of=as_of)
    assert (result["id"], result["as_of"], result["spent"]) == ([1, 2, 3, 4], [MAR] * 4, [11, 5, 0, 7])


def test_now_is_the_present_in_utc():
    connection = shop.database()
    connection.execute("SET TimeZone = 'Asia/Tokyo'")
    result = shop.features().transform(shop.opened(connection), as_of="now").to_pydict()
    assert result["spent"] == [5, 111, 0, 111]
    assert abs(result["as_of"][0].replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(hours=1)


def test_scored_rows_and_the_root_may_store_their_times_differently():
    connection = shop.database()
    connection.execute("SET TimeZone = 'Asia/Tokyo'")
    wh = sqlfe.connect(connection, **shop.DECLARED)
    features = feature_set(Context(wh.schema, "orders", "placed"), ["Count(customers.orders)"])
    rows = pa.table({"customer_id": [1], "placed": [datetime(2024, 2, 14, 23, tzinfo=UTC)]})
    assert both_ways(features, wh, rows=rows)["f0"] == [1]


@pytest.mark.parametrize("kind", [pa.null(), pa.string(), pa.float64(), pa.bool_(), pa.date32()])
def test_a_column_of_nulls_may_have_any_type(kind):
    features = shop.features()
    rows = pa.table({"customer_id": pa.nulls(1, kind), "as_of": [MAR]})
    assert both_ways(features, shop.warehouse(), rows=rows)["orders_seen"] == [0]
    for name, counts in {
        "amount": EXPECTED["orders_seen"],
        "placed": [0] * 4,
        "customer_id": [0] * 4,
    }.items():
        result = both_ways(features, shop.warehouse(orders=retyped("orders", name, pa.nulls(5, kind))))
        assert (result["orders_seen"], result["spent"]) == (counts, [0] * 4)


def test_no_rows_give_the_same_columns():
    result = both_ways(shop.features(), shop.warehouse(), where="customer_id > 99")
    assert result == {name: [] for name in EXPECTED}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"orders": TABLES["orders"].drop_columns("amount")}, "orders.amount"),
        ({"orders": retyped("orders", "amount", pa.array(list("12345")))}, "orders.amount held float"),
        ({"labels": retyped("labels", "customer_id", pa.array(list("2131")))}, "labels.customer_id held"),
        ({"customers": retyped("customers", "id", pa.array([1, 1, 2, 3]))}, "repeated.*id = 1"),
        ({"labels": retyped("labels", "customer_id", pa.array([2.0**53, 1, 2, 3]))}, "floating point"),
        (
            {
                "orders": retyped("orders", "customer_id", pa.array([1.0] * 5)),
                "customers": retyped("customers", "id", pa.array([1, 2, 3, 2**53 + 1])),
            },
            "floating point",
        ),
    ],
)
def test_a_warehouse_that_falls_short_is_named_and_refused(tables, message):
    wh = shop.warehouse(**tables)
    with pytest.raises(sqlfe.SchemaError, match=message) as raised:
        shop.features().transform(wh)
    assert " ".join(shop.features().check(wh)) == str(raised.value)


def test_keys_are_checked_where_a_link_skips_the_parent():
    features = shop.features(
        n=Aggregate("Count", (), (Link("orders", ("customer_id",), ("customer_id",), "orders"),))
    )
    rows = pa.table({"customer_id": [2.0**53], "as_of": [MAR]})
    assert "floating point" in features.check(shop.warehouse(), rows=rows)[0]


def test_only_what_the_kept_features_read_is_needed():
    wh = shop.opened({name: TABLES[name] for name in ("labels", "customers")})
    assert "'orders'" in shop.features().check(wh)[0]
    assert shop.features().keep("home").check(wh) == []
    assert shop.features().keep("home").transform(wh)["home"].to_pylist() == EXPECTED["home"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": pa.table({"customer_id": [1, 2], "as_of": [MAR, None]})}, "NULL in 1 rows"),
        ({"rows": pa.table({"customer_id": [1], "as_of": [None]})}, "NULL in 1 rows"),
        ({"rows": pa.table({"customer_id": [1], "as_of": [MAR], "Spent": [0]})}, "already have a column"),
        ({"rows": "customers"}, "customers.as_of"),
        ({"rows": 7}, "`rows` must be"),
        ({"as_of": "yesterday"}, "`as_of` must be"),
        ({"where": "1; DROP TABLE labels"}, "one SQL expression"),
    ],
)
def test_bad_scoring_input_is_explained(options, message):
    with pytest.raises(sqlfe.SqlfeError, match=message):
        shop.features().transform(shop.warehouse(), **options)


def test_large_results_keep_their_order(tmp_path):
    count = 140_000
    labels = pa.table({"customer_id": [n * 7 % 5 for n in range(count)], "n": range(count)})
    wh, features, options = shop.warehouse(labels=labels), shop.features(), {"as_of": MAR}
    expected = features.transform(wh, **options)
    reader = features.stream(wh, **options)
    first = reader.read_next_batch()
    assert features.to_parquet(wh, tmp_path / "f.parquet", **options) == count
    assert features.to_table(wh, "f", tmp_path / "f.duckdb", **options) == count
    assert len(first) < count
    assert pa.Table.from_batches([first, *reader]) == expected
    assert pq.read_table(tmp_path / "f.parquet").cast(expected.schema) == expected
    assert duckdb.connect(tmp_path / "f.duckdb").table("f").to_arrow_table() == expected


def test_a_failure_or_a_taken_name_leaves_files_as_they_were(tmp_path):
    wh, features, failing = shop.warehouse(), shop.features().keep("home"), "error('no') IS NULL"
    (tmp_path / "f.parquet").write_text("mine")
    with pytest.raises(sqlfe.OutputError, match="already exists"):
        features.to_parquet(wh, tmp_path / "f.parquet")
    with pytest.raises(sqlfe.EngineError):
        features.to_parquet(wh, tmp_path / "f.parquet", where=failing, overwrite=True)
    with pytest.raises(sqlfe.EngineError):
        features.to_table(wh, "f", tmp_path / "new.duckdb", where=failing)
    with pytest.raises(sqlfe.OutputError, match="must be a DuckDB file"):
        features.to_table(wh, "f", tmp_path / "f.parquet", overwrite=True)
    with pytest.raises(sqlfe.OutputError, match="not a database"):
        features.to_table(wh, "f")
    with pytest.raises(sqlfe.OutputError, match="could not read"):
        features.to_view(wh, "f", tmp_path / "new.duckdb")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f.parquet", "mine")]


@pytest.mark.parametrize("make", ["to_table", "to_view"])
def test_the_warehouse_is_written_only_when_asked(tmp_path, make):
    path, features = tmp_path / "shop.duckdb", shop.features()
    shop.database(path).close()
    before = path.read_bytes()
    with shop.opened(path) as wh:
        features.to_parquet(wh, tmp_path / "f.parquet")
        features.to_table(wh, "f", tmp_path / "other.duckdb")
        assert path.read_bytes() == before
        getattr(features.keep("home"), make)(wh, "f")
        with pytest.raises(sqlfe.OutputError, match="already exists"):
            getattr(features, make)(wh, "F")
        with pytest.raises(sqlfe.OutputError, match="computed from 'orders'"):
            getattr(features, make)(wh, "Orders", overwrite=True)
        getattr(features, make)(wh, "f", path, overwrite=True)
        assert features.transform(wh).to_pydict() == EXPECTED
        with pytest.raises(sqlfe.EngineError, match="read-only"):
            wh.engine.run("DROP TABLE orders")
    with duckdb.connect(path.rename(tmp_path / "moved.duckdb")) as connection:
        assert shop.unordered(connection.table("f").to_arrow_table()) == shop.unordered(EXPECTED)


def test_a_users_connection_keeps_its_catalogue(tmp_path):
    shop.database(tmp_path / "shop.duckdb").close()
    connection = duckdb.connect(tmp_path / "shop.duckdb", read_only=True)
    wh, state = (
        shop.opened(connection),
        "SELECT (SELECT list(database_name) FROM duckdb_databases()), current_database()",
    )
    before = connection.sql(state).fetchall()
    assert shop.features().to_table(wh, "f", tmp_path / "other.duckdb") == 4
    with pytest.raises(sqlfe.OutputError, match="read-only"):
        shop.features().to_table(wh, "f")
    assert connection.sql(state).fetchall() == before


def test_a_view_over_files_sees_them_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = shop.folder(tmp_path / "data")
    shop.features().to_view(shop.opened("data"), "f", "views.duckdb")
    pq.write_table(pa.concat_tables([TABLES["orders"]] * 2), data / "orders.parquet")
    monkeypatch.chdir(data)
    assert duckdb.connect(tmp_path / "views.duckdb").sql("SELECT sum(spent) FROM f").fetchall() == [(34,)]


def test_a_new_process_loads_and_applies_without_the_search(tmp_path):
    shop.features().save(tmp_path / "f.json")
    shop.folder(tmp_path / "data")
    script = """if True:
        import sqlfe, sys
        features = sqlfe.load('f.json')
        print(features.transform(sqlfe.connect('data'))['spent'].to_pylist())
        print({'numba', 'lightgbm', 'sklearn', 'sqlfe.search'} & sys.modules.keys())
        print(features.to_sql(), end='')"""
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert printed.stdout == f"[5.0, 11.0, 0.0, 1.0]\nset()\n{shop.features().to_sql()}"


@pytest.mark.parametrize("make", ["to_view", "to_table"])
def test_an_output_is_no_input_unless_it_is_asked_for(tmp_path, make):
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE users AS SELECT range AS id, range % 2 AS gone FROM range(4)")
    with sqlfe.connect(path) as wh:
        getattr(sqlfe.define(wh, table="users", features={"x": "gone + 1"}), make)(wh, "out")
    with sqlfe.connect(path) as wh:
        assert (wh.tables, [note.table for note in wh.left_out]) == (["users"], ["out"])
    link = {"parent": "users", "child": "out", "parent_key": "id", "child_key": "id"}
    for asked in ({"tables": ["out", "users"]}, {"keys": {"out": "id"}}, {"relationships": [link]}):
        with sqlfe.connect(path, **asked) as wh:
            assert wh.rows("out") == 4
