"""A user's mistakes get a clear error, and tiny inputs an answer."""

import pytest

import sqlfe
from tests.bench import Bench, shop, shop_bench


@pytest.fixture(scope="module")
def bench():
    return shop_bench(
        "ALTER TABLE people ADD town TEXT; UPDATE people SET town = 't' || id % 3", script=shop(40)
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"table": "peple"}, "Did you mean 'people'"),
        ({"target": "agee"}, "Did you mean 'age'"),
        ({"target": "agee > 3"}, "Did you mean 'age'"),
        ({"target": "y +"}, "y \\+"),
        ({"target": None}, "needs a target"),
        ({"target": "as_of"}, "as_of"),
        ({"target": "town", "task": "regression"}, "town"),
        ({"target": "sum(y)"}, "sum|aggregate"),
        ({"cutoff": "asof"}, "Did you mean 'as_of'"),
        ({"cutoff": "age"}, "Cast it"),
        ({"cutoff": None, "horizon": "30d"}, "needs a cutoff"),
        ({"horizon": "soon"}, "soon"),
        ({"horizon": "-3d"}, "-3d|longer than zero"),
        ({"where": "agee > 3"}, "agee"),
        ({"where": "age > 1000"}, "too few"),
        ({"where": "true; DROP TABLE orders"}, "one SQL expression"),
        ({"where": 3}, "condition"),
        ({"exclude": ["ordrs"]}, "Did you mean 'orders'"),
        ({"exclude": ["orders.amont"]}, "Did you mean 'amount'"),
        ({"exclude": ["people"]}, "root table"),
        ({"exclude": [3]}, "3"),
        ({"task": "regresion"}, "Did you mean 'regression'"),
        ({"model": "forest"}, "forest"),
        ({"stages": [sqlfe.Aggregates]}, "stages"),
        ({"stages": sqlfe.Aggregates()}, "stages"),
        ({"max_features": -1}, "max_features"),
        ({"holdout": 1}, "holdout"),
        ({"holdout": float("nan")}, "holdout"),
        ({"time_budget": "10s"}, "time_budget"),
        ({"seed": 1.5}, "seed"),
    ],
    ids=str,
)
def test_a_mistaken_setting_is_named(bench, settings, message):
    with pytest.raises(sqlfe.SqlfeError, match=message):
        bench.discover(**settings)


@pytest.mark.parametrize(
    ("stage", "settings", "message"),
    [
        ("Aggregates", {"candidates": -1}, "candidates"),
        ("Aggregates", {"candidates": 10**9}, "limit"),
        ("Aggregates", {"operators": ["Meen"]}, "Did you mean 'Mean'"),
        ("Aggregates", {"depth": 99}, "depth"),
        ("Guided", {"operators": ["Slop"]}, "Did you mean 'Slope'"),
        ("Guided", {"windows": ["a while"]}, "a while"),
        ("Guided", {"windows": ["0d"]}, "0d|zero"),
    ],
    ids=str,
)
def test_a_mistaken_stage_is_refused_when_it_is_made(stage, settings, message):
    with pytest.raises(sqlfe.SqlfeError, match=message):
        getattr(sqlfe, stage)(**settings)


def test_a_source_in_place_of_a_warehouse_is_explained():
    with pytest.raises(sqlfe.TaskError, match=r"sqlfe\.connect"):
        sqlfe.discover("shop.duckdb", table="people", target="y")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"version": 2', '"version": 99'), "newer"),
        (lambda text: "[]", "not a saved feature set"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(bench, tmp_path, damage, message):
    path = tmp_path / "features.json"
    bench.discover(stages=[]).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(sqlfe.FormatError, match=message):
        sqlfe.load(path)


TINY = {
    "two rows": "DELETE FROM people WHERE id >= 2",
    "three rows": "DELETE FROM people WHERE id >= 3",
    "ten rows": "DELETE FROM people WHERE id >= 10",
    "no orders": "DELETE FROM orders",
    "one order": "DELETE FROM orders WHERE rowid > 0",
    "only later orders": "DELETE FROM orders WHERE placed < '2024-03-01'",
    "orders at one instant": "UPDATE orders SET placed = '2024-01-01'",
    "blank columns": "UPDATE orders SET amount = NULL, kind = NULL; UPDATE people SET age = NULL",
    "blank keys": "UPDATE orders SET person = NULL",
    "only keys": "ALTER TABLE orders DROP amount; ALTER TABLE orders DROP kind; ALTER TABLE people DROP age",
}


@pytest.mark.parametrize("label", ["id % 2", "id * 1.5"])
@pytest.mark.parametrize("change", TINY)
def test_a_tiny_or_hollow_warehouse_gets_an_answer(change, label):
    relabel = f"ALTER TABLE people ALTER y TYPE DOUBLE; UPDATE people SET y = {label};"
    bench = shop_bench(relabel + TINY[change], script=shop(30))
    features = bench.discover(holdout=0.2)
    assert list(bench.applied(features)) == features.names
    assert features.names or features.findings.notes


@pytest.mark.parametrize("columns", ["", ", range AS x", ", 'a' || range % 2 AS x, range * 2 AS z"])
@pytest.mark.parametrize("rows", [3, 10, 60])
def test_a_lone_table_gets_an_answer(columns, rows):
    bench = Bench(f"CREATE TABLE people AS SELECT (range % 3 = 0) AS y{columns} FROM range({rows})")
    features = bench.discover(holdout=0.2)
    assert features.transform(bench.warehouse).num_rows == rows
