import pytest

import sqlfe
from sqlfe.formula.nodes import Aggregate, Column
from sqlfe.formula.operator import Kind
from tests.bench import PLAIN, Bench, formulas_of, shop, shop_bench
from tests.formulas import close_to


def events(rows, cutoffs="'2024-03-01'", kind="TIMESTAMP", cutoff_kind="TIMESTAMP"):
    """One person, asked about at each of `cutoffs`, with events given as (time, amount)."""
    script = f"""
        CREATE TABLE people AS SELECT 1 AS id, unnest([{cutoffs}])::{cutoff_kind} AS as_of, 0 AS y;
        CREATE TABLE accounts AS SELECT 1 AS id;
        CREATE TABLE events AS SELECT 1 AS id, t::{kind} AS t, amount FROM (VALUES {rows}) v(t, amount);
    """
    links = "people.id -> accounts.id", "events.id -> accounts.id"
    return Bench(script, *links, times={"events": "t"}, cutoff="as_of")


def test_an_event_at_the_cutoff_is_unseen():
    bench = events("('2024-02-29', 1), ('2024-03-01', 10), ('2024-03-02', 100)")
    assert bench.values("Sum(accounts.events, amount)") == [[1]]


def test_a_window_holds_its_start_and_adjacent_windows_share_no_row():
    bench = events("('2024-02-29', 1), ('2024-03-01', 10), ('2024-03-08', 100)", "'2024-03-08'")
    last_week, week_before = "Within(Age(t, cutoff), 7)", "Between(Age(t, cutoff), 7, 14)"
    sums = (f"Sum(accounts.events, amount, where=[{test}])" for test in (last_week, week_before))
    assert bench.values(*sums) == [[10], [1]]


def test_a_month_before_the_last_of_march_is_the_last_of_february():
    bench = events("('2024-02-28 23:59', 1), ('2024-02-29', 10)", "'2024-03-31'")
    assert bench.values("Sum(accounts.events, amount, where=[WithinMonths(t, cutoff, 1)])") == [[10]]


def test_an_event_known_only_by_its_day_waits_for_the_day_to_end():
    bench = events("('2024-02-29', 1), ('2024-03-01', 10)", "'2024-03-01 09:00', '2024-03-02'", "DATE")
    assert bench.values("Sum(accounts.events, amount)") == [[1, 11]]


def test_each_cutoff_of_one_entity_has_its_own_row():
    bench = events("('2024-01-15', 1), ('2024-02-15', 1)", "'2024-02-01', '2024-03-01'")
    assert bench.values("Count(accounts.events)") == [[1, 2]]


@pytest.mark.parametrize(
    ("kind", "cutoff_kind"),
    [("TIMESTAMPTZ", "TIMESTAMP"), ("TIMESTAMPTZ", "DATE"), ("TIMESTAMP", "TIMESTAMPTZ")],
)
def test_the_session_time_zone_changes_nothing(kind, cutoff_kind):
    bench = events(
        "('2024-02-29 23:30+00', 1), ('2024-03-01 00:30+00', 1)", "'2024-03-01 00:00+00'", kind, cutoff_kind
    )
    found = bench.values(
        "Count(accounts.events)", "Max(accounts.events, DecimalTime(t))", "Max(accounts.events, MonthDay(t))"
    )
    assert found == [[1], [23.5], [29]]


def test_a_day_lasts_24_hours_across_a_clock_change():
    bench = events("('2024-03-09 12:00+00', 1)", "'2024-03-10 12:00+00'", "TIMESTAMPTZ", "TIMESTAMPTZ")
    assert bench.values("SinceLast(accounts.events, Age(t, cutoff))") == [[1]]


def test_an_event_without_a_time_is_left_out_and_counted(tmp_path):
    assert events("('2024-02-01', 1), (NULL, 10)").values("Sum(accounts.events, amount)") == [[1]]
    features = shop_bench("INSERT INTO orders SELECT 1, NULL, 5, 'web' FROM range(3)").discover(stages=PLAIN)
    (caution,) = features.findings.cautions
    assert caution.subject == "orders.placed" and caution.reason.startswith("3 rows have no time")
    features.report(tmp_path / "report.html")
    assert "3 rows have no time" in (tmp_path / "report.html").read_text()


def test_a_missing_cutoff_is_an_error():
    with pytest.raises(sqlfe.TaskError, match="as_of is NULL in 1 row"):
        events("('2024-02-01', 1)", "'2024-03-01', NULL").values("Count(accounts.events)")
    with pytest.raises(sqlfe.TaskError, match="as_of is NULL in 1 row"):
        shop_bench("UPDATE people SET as_of = NULL WHERE id = 7").discover()


def test_times_far_from_today_work():
    bench = events("('2998-12-31', 1), ('1600-01-01', 10), ('9999-12-31', 100)", "'2999-01-01'")
    assert bench.values("Sum(accounts.events, amount)", "Min(accounts.events, Age(t, cutoff))") == [[11], [1]]


@pytest.mark.parametrize("cutoff", [None, "as_of"])
def test_infinite_times_give_no_number(cutoff):
    script = """
        CREATE TABLE people AS SELECT unnest(['infinity', '-infinity'])::TIMESTAMP AS t,
            DATE '2024-01-01' AS as_of
    """
    found = Bench(script, cutoff=cutoff).values("Days(t)", "YearDay(t)", "DecimalTime(t)")
    assert found == [[None, None]] * 3


def test_age_is_elapsed_time_not_a_count_of_midnights():
    bench = events("('2024-02-29 23:59', 1)", "'2024-03-01 00:01'")
    assert bench.values("SinceLast(accounts.events, Age(t, cutoff))") == [close_to([2 / 1440])]


@pytest.mark.parametrize("day", ["2024-02-29", "1969-12-30"])
def test_an_event_100_nanoseconds_before_the_cutoff_counts(day):
    rows = f"('{day} 11:59:59.9999999', 1), ('{day} 12:00:00.0000001', 10)"
    assert events(rows, f"'{day} 12:00'", "TIMESTAMP_NS").values("Sum(accounts.events, amount)") == [[1]]


ORDERS = """
    CREATE TABLE people AS SELECT 1 AS id, TIMESTAMP '2024-03-01' AS as_of, 0 AS y;
    CREATE TABLE orders AS
        FROM (VALUES (1, 1, TIMESTAMP '2024-02-01'), (2, 1, '2024-03-02')) v(id, person, t);
    CREATE TABLE refunds AS
        FROM (VALUES (1, 1, TIMESTAMP '2024-02-02'), (2, 1, '2024-03-05')) v(id, order_id, t);
    CREATE TABLE products AS
        SELECT 1 AS id, TIMESTAMP '2020-01-01' AS t, TIMESTAMP '2024-03-01' AS as_of, 0 AS y;
    CREATE TABLE lines AS FROM (VALUES
        (1, 1, NULL, 1), (1, 1, 2, 10), (1, NULL, NULL, 100),
        (2, 1, NULL, 1000), (1, 99, NULL, 10000), (1, 1, NULL, 0)
    ) v(order_id, product, refund, amount);
"""
ORDER_LINKS = (
    *("orders.person -> people.id", "refunds.order_id -> orders.id", "lines.order_id -> orders.id"),
    *("lines.product -> products.id", "lines.refund -> refunds.id"),
)
ORDER_TIMES = dict.fromkeys(("orders", "refunds", "products"), "t")
AMOUNT = Column("amount", Kind.NUMBER)


def test_a_later_refund_of_an_earlier_order_is_unseen():
    bench = Bench(ORDERS, *ORDER_LINKS, times=ORDER_TIMES, cutoff="as_of")
    assert bench.values("Sum(orders, Count(refunds))") == [[1]]


def test_undated_lines_take_their_orders_time_whatever_else_they_name():
    bench = Bench(ORDERS, *ORDER_LINKS, times=ORDER_TIMES, cutoff="as_of")
    to_orders, orders = bench.child("orders")
    (to_lines,) = (child.route for child in orders.children if child.route[-1].table == "lines")
    total = Aggregate("Sum", (Aggregate("Sum", (AMOUNT,), to_lines),), to_orders)
    assert bench.values(total) == [[10111]]


def test_undated_lines_wait_for_their_order_when_reached_through_a_product():
    bench = Bench(ORDERS, *ORDER_LINKS, times=ORDER_TIMES, root="products", cutoff="as_of")
    route, lines = bench.child("lines")
    refunds = [Aggregate("CountDistinct", (key,), route) for key in lines.identifiers if "refund" in str(key)]
    assert bench.values(Aggregate("Sum", (AMOUNT,), route), *refunds) == [[11], [0]]


def test_undated_games_are_reached_by_both_teams_and_wait_for_their_day():
    script = """
        CREATE TABLE people AS SELECT unnest([1, 2]) AS id, DATE '2024-03-01' AS as_of;
        CREATE TABLE days AS FROM (VALUES (1, DATE '2024-02-01'), (2, '2024-04-01')) v(id, t);
        CREATE TABLE games AS FROM (VALUES (1, 2, 1), (1, 2, 1), (2, 1, 1), (1, 2, 2)) v(home, away, day);
    """
    links = "games.home -> people.id", "games.away -> people.id", "games.day -> days.id"
    bench = Bench(script, *links, times={"days": "t"}, cutoff="as_of")
    counts = (Aggregate("Count", (), child.route) for child in bench.scope.children)
    assert bench.values(*counts) == [[2, 1], [1, 2]]


def test_the_lines_of_other_rows_of_an_undated_root_are_out_of_reach():
    script = ORDERS + "ALTER TABLE orders ADD product INT DEFAULT 1"
    links = "orders.product -> products.id", "lines.order_id -> orders.id", "lines.product -> products.id"
    bench = Bench(script, *links, times={"products": "t"}, root="orders", cutoff="t")
    assert [child.route[-1].other for child in bench.scope.children] == [("order_id",)]


def test_a_row_is_dated_by_an_ancestor_however_far_up():
    chain = "".join(f"CREATE TABLE t{n} AS SELECT unnest([1, 2]) AS id, 1 AS person;" for n in range(6))
    script = f"{ORDERS} {chain}"
    links = [f"t{n}.id -> t{n + 1}.id" for n in range(5)] + ["t5.id -> orders.id", "t0.person -> people.id"]
    bench = Bench(script, *links, times={"orders": "t"}, cutoff="as_of")
    assert bench.values(Aggregate("Count", (), bench.child("t0").route)) == [[1]]


LATE = """
    CREATE TABLE people AS SELECT 1 AS id, TIMESTAMP '2024-03-01' AS as_of, 0 AS y;
    CREATE TABLE tickets AS FROM (VALUES
        (1, DATE '2024-02-01', DATE '2024-03-05', DATE '2024-02-03', 100),
        (1, '2024-02-01', '2024-02-02', '2024-03-09', 10),
        (1, '2024-02-01', '2024-02-02', '2024-02-09', 1)
    ) v(person, happened, loaded, closed, rating);
"""


def test_rows_and_columns_that_are_known_late_wait():
    declared = {"times": {"tickets": "loaded"}, "known_at": {"tickets.rating": "closed"}}
    bench = Bench(LATE, "tickets.person -> people.id", cutoff="as_of", **declared)
    found = bench.values("Count(tickets)", "Sum(tickets, rating)", "Max(tickets, Month(closed))")
    assert found == [[2], [1], [2]]


def test_undeclared_dates_past_the_cutoff_get_a_warning():
    closing = "ALTER TABLE orders ADD closed TIMESTAMP; UPDATE orders SET closed = placed + INTERVAL 20 DAY;"
    (caution,) = shop_bench(closing).discover(stages=PLAIN).findings.cautions
    assert caution.subject == "orders.closed" and "known_at" in caution.reason
    assert (
        not shop_bench(closing, known_at={"orders.amount": "closed"}).discover(stages=PLAIN).findings.cautions
    )


def test_a_dated_table_declared_as_undated_gets_a_warning():
    (caution,) = (
        Bench(shop(), "orders.person -> people.id", cutoff="as_of").discover(stages=PLAIN).findings.cautions
    )
    assert caution.subject == "orders.placed" and "time_columns" in caution.reason


TIERS = """
    CREATE TABLE people AS
        SELECT 1 AS account, unnest(['2023-01-01', '2024-02-15', '2024-03-02'])::DATE AS as_of, 0 AS y;
    CREATE TABLE tiers AS
        FROM (VALUES (1, DATE '2024-01-01', 'basic'), (1, '2024-03-01', 'gold')) v(id, since, tier);
"""


def test_a_lookup_into_a_history_takes_the_version_in_force():
    bench = Bench(TIERS, "people.account -> tiers.id", times={"tiers": "since"}, cutoff="as_of")
    assert bench.values(bench.offered("Latest(tiers, tier)")) == [[None, "basic", "gold"]]


def test_a_version_added_to_a_parent_after_the_search_never_adds_rows():
    arguments = {"times": {"tiers": "since"}, "cutoff": "as_of"}
    before = Bench(TIERS + "DELETE FROM tiers WHERE tier = 'gold'", "people.account -> tiers.id", **arguments)
    after = Bench(TIERS, "people.account -> tiers.id", **arguments)
    with pytest.raises(sqlfe.SchemaError, match="tiers"):
        after.values(before.offered("tiers.tier"))


def test_the_search_is_blind_to_rows_after_the_cutoff():
    later = "placed >= '2024-03-01'"
    rewritten = f"""
        UPDATE orders SET amount = 1e6 * person, kind = 'new' WHERE {later};
        INSERT INTO orders SELECT id, as_of, 1e9, 'leak' FROM people, range(30) WHERE y = 1;
    """
    benches = [shop_bench(change) for change in ("", rewritten, f"DELETE FROM orders WHERE {later}")]
    first, *others = found = [bench.discover() for bench in benches]
    assert "refund" in formulas_of(first)[0]
    assert [features.formulas for features in others] == [first.formulas] * 2
    expected = {name: close_to(column) for name, column in benches[0].applied(first).items()}
    assert benches[1].applied(found[1]) == expected
