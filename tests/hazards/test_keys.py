import pytest

import sqlfe
from sqlfe.formula.names import feature_name
from sqlfe.formula.nodes import Aggregate, Column
from sqlfe.formula.operator import Kind
from tests.bench import Bench, formulas_of, shop_bench, uniform
from tests.formulas import feature_set


def test_two_child_tables_do_not_multiply_each_other():
    script = """
        CREATE TABLE people AS SELECT 1 AS id;
        CREATE TABLE orders AS SELECT 1 AS person, unnest([10, 20]) AS amount;
        CREATE TABLE tickets AS SELECT 1 AS person FROM range(3);
    """
    bench = Bench(script, "orders.person -> people.id", "tickets.person -> people.id")
    assert bench.values("Sum(orders, amount)", "Count(tickets)") == [[30], [3]]


def test_a_repeated_parent_key_is_an_error_with_an_example():
    script = """
        CREATE TABLE people AS SELECT 1 AS town;
        CREATE TABLE towns AS SELECT unnest([1, 1, 2]) AS code;
    """
    with pytest.raises(sqlfe.SchemaError, match=r"'towns'.*code = 1"):
        Bench(script, "people.town -> towns.code")


def test_repeated_requests_each_get_a_row_and_identical_children_both_count():
    script = """
        CREATE TABLE people AS SELECT 1 AS account, DATE '2024-03-01' AS as_of, unnest([0, 1]) AS y;
        CREATE TABLE accounts AS SELECT 1 AS id;
        CREATE TABLE orders AS SELECT 1 AS account, DATE '2024-02-01' AS t FROM range(2);
    """
    links = "people.account -> accounts.id", "orders.account -> accounts.id"
    bench = Bench(script, *links, times={"orders": "t"}, cutoff="as_of")
    count = Aggregate("Count", (), bench.child("orders").route)
    assert bench.values(count) == [[2, 2]]
    assert feature_set(bench.context, [count]).transform(bench.warehouse)["y"].to_pylist() == [0, 1]


def test_null_and_orphan_keys_match_nothing_and_are_reported():
    script = """
        CREATE TABLE people AS SELECT unnest([1, NULL]) AS id;
        CREATE TABLE orders AS SELECT unnest([1, NULL, 99]) AS person;
    """
    bench = Bench(script, "orders.person -> people.id")
    assert bench.values("Count(orders)") == [[1, 0]]
    (note,) = (note for note in bench.warehouse.notes if note.topic == "strays")
    assert "1 have a NULL key" in note.text and "1 have a key that people lacks" in note.text


def test_composite_keys_match_part_by_part_and_never_on_null():
    script = """
        CREATE TABLE people AS FROM (VALUES ('a', 'bc'), ('ab', 'c'), ('a', NULL), ('a', '')) v(p, q);
        CREATE TABLE orders AS
            FROM (VALUES ('a', 'bc', 1), ('ab', 'c', 10), ('a', NULL, 100), ('a', '', 1000)) v(p, q, amount);
    """
    bench = Bench(script, "orders.p,q -> people.p,q")
    totals, crossed = bench.values("Sum(orders, amount)", "Cross(p, q)")
    assert totals == [1, 10, 0, 1000]
    assert len(set(crossed)) == 4


@pytest.mark.parametrize("rows", ["", "(2, '2024-01-01', 5, 'a')", "(1, '2024-01-01', NULL, NULL)"])
def test_over_no_rows_counts_and_sums_are_zero_and_the_rest_is_null(rows):
    script = f"""
        CREATE TABLE people AS SELECT 1 AS id, DATE '2024-03-01' AS as_of;
        CREATE TABLE orders (person INT, t DATE, amount DOUBLE, kind TEXT);
        {rows and f"INSERT INTO orders VALUES {rows}"}
    """
    bench = Bench(script, "orders.person -> people.id", times={"orders": "t"}, cutoff="as_of")
    zero = "Count(orders", "Sum(orders, amount", "CountDistinct(orders, kind"
    null = (
        "Mean(orders, amount",
        "Max(orders, amount",
        "Mode(orders, kind",
        "SinceLast(orders, Age(t, cutoff)",
    )
    found = bench.values(*(f"{start}, where=[Above(amount, 0)])" for start in zero + null))
    assert found == [[0]] * 3 + [[None]] * 4


def test_two_routes_to_one_table_give_features_named_by_route():
    script = """
        CREATE TABLE teams AS SELECT unnest([1, 2, 3]) AS id;
        CREATE TABLE games AS FROM (VALUES (1, 2), (1, 2), (2, 1)) v(home, away);
    """
    bench = Bench(script, "games.home -> teams.id", "games.away -> teams.id", root="teams")
    counts = [Aggregate("Count", (), child.route) for child in bench.scope.children]
    assert dict(zip(map(feature_name, counts), bench.values(*counts), strict=True)) == {
        "count_games_by_home": [2, 1, 0],
        "count_games_by_away": [1, 2, 0],
    }


def test_a_cycle_of_managers_ends():
    staff = """
        CREATE TABLE staff AS FROM (VALUES (1, 2, 10), (2, 1, 20), (3, 3, 30)) v(id, boss, pay);
        CREATE OR REPLACE TABLE people AS SELECT *, 1 + id % 3 AS agent FROM people;
    """
    bench = shop_bench(staff, "people.agent -> staff.id", "staff.boss -> staff.id")
    pay = [value for value in bench.scope.values if value.name == "pay"]
    assert {tuple(column[:3]) for column in bench.values(*pay)} == {(10, 20, 30), (20, 10, 30)}
    assert bench.applied(bench.discover())


def test_a_one_to_one_link_gives_plain_columns():
    profiles = f"CREATE TABLE profiles AS SELECT id, y + 2 * {uniform('id', 7)} AS score FROM people"
    found = formulas_of(shop_bench(profiles, "profiles.id -> people.id").discover())
    assert "profiles.score" in found and not any("(profiles" in text for text in found)


def test_keys_are_never_summed_whatever_their_names():
    script = """
        CREATE TABLE people AS SELECT range AS id, range % 2 AS y FROM range(100);
        CREATE TABLE shelves AS SELECT range AS size FROM range(400);
        CREATE TABLE orders AS SELECT id AS quantity, 200 * y + 2 * id + range AS amount
        FROM people, range(2);
    """
    bench = Bench(script, "orders.quantity -> people.id", "orders.amount -> shelves.size")
    assert not [value for value in bench.child("orders").scope.values if value.kind is Kind.NUMBER]
    assert bench.discover().names == []


@pytest.mark.parametrize(
    "stages", [None, [sqlfe.Aggregates(operators=["Mean", "Max"])]], ids=["default", "aggregates"]
)
def test_a_signal_five_tables_down_is_reached(stages):
    script = "CREATE TABLE t0 AS SELECT range AS id, range % 2 AS y FROM range(60);"
    for level in range(1, 6):
        script += f"""CREATE TABLE t{level} AS SELECT 2 * id + range AS id, id AS up,
            {uniform("id", "range", level)} + {"id // 16 % 2" if level == 5 else 0} AS x
            FROM t{level - 1}, range(2);"""
    bench = Bench(script, *(f"t{n + 1}.up -> t{n}.id" for n in range(5)), root="t0")
    features = bench.discover(stages=stages)
    assert "x" in features.reads(features.names[0])["t5"] and features.features[0].level > 0.5
    bench.applied(features)


def test_a_chain_of_lookups_is_followed_to_its_end():
    script = f"""
        CREATE TABLE t0 AS SELECT range % 20 AS up, (up % 2 = 0) <> ({uniform("range")} < 0.1) AS y
        FROM range(300);
        CREATE TABLE t6 AS SELECT range AS id, range % 2 AS x FROM range(20);
    """
    script += "".join(f"CREATE TABLE t{n} AS SELECT id, id AS up FROM t6;" for n in range(1, 6))
    bench = Bench(script, *(f"t{n}.up -> t{n + 1}.id" for n in range(6)), root="t0")
    best = bench.discover().features[0].formula
    assert isinstance(best, Column) and (best.name, len(best.via)) == ("x", 6)
