import random
from datetime import date, datetime, timedelta

import pyarrow as pa
import pytest

import sqlfe
from tests.warehouse.support import links, read

START = datetime(2024, 1, 1)


def shop(seed=0, by_day=False):
    rng = random.Random(seed)
    users = [{"id": n, "created_at": START + timedelta(days=rng.randrange(40))} for n in range(8)]
    moments = [START + timedelta(hours=12 * rng.randrange(160)) for _ in range(40)]
    orders = [
        {"user_id": rng.randrange(7), "ts": at.date() if by_day else at, "amount": rng.randrange(9)}
        for at in moments
    ]
    return (
        users,
        orders,
        sqlfe.connect({"users": pa.Table.from_pylist(users), "orders": pa.Table.from_pylist(orders)}),
    )


@pytest.mark.parametrize("by_day", [False, True])
@pytest.mark.parametrize("active_days", [None, 10])
@pytest.mark.parametrize(
    ("label", "answer"),
    [
        ("count(*) = 0", lambda v: not v),
        ("max(amount)", lambda v: max(v, default=None)),
        ("sum(amount)", sum),
    ],
)
def test_labels_equal_a_plain_loop(by_day, active_days, label, answer):
    users, orders, wh = shop(1, by_day)
    events = [
        (order["user_id"], datetime.fromisoformat(str(order["ts"])), order["amount"]) for order in orders
    ]
    horizon, end = timedelta(days=14), max(at for _, at, _ in events) + timedelta(days=by_day)

    def amounts(user, low, high):
        return [amount for who, at, amount in events if who == user["id"] and low <= at < high]

    expected = [
        (user["id"], cutoff, answer(amounts(user, cutoff, cutoff + horizon)))
        for cutoff in (START + timedelta(weeks=n) for n in range(20))
        for user in users
        if cutoff + horizon <= end and user["created_at"] < cutoff
        if not active_days or amounts(user, cutoff - timedelta(days=active_days), cutoff)
    ]
    active = active_days and f"{active_days}d"
    made = sqlfe.make_labels(
        wh,
        entity="users",
        events="orders",
        label=label,
        horizon="14d",
        every="1w",
        start=START,
        active_within=active,
    )
    assert list(zip(*read(made, "labels").values(), strict=True)) == expected
    assert links(made) == {"orders.user_id>users", "labels.user_id>users"}


def test_the_default_schedule_ends_at_the_last_whole_horizon():
    _, orders, wh = shop()
    made = sqlfe.make_labels(wh, entity="users", events="orders", label="count(*)", horizon="14d")
    last = max(order["ts"] for order in orders)
    assert max(read(made, "labels")["cutoff"]).date() == last.date() - timedelta(days=14)
    with pytest.raises(sqlfe.SchemaError, match="seems to hold labels"):
        made.require_time_rules(["labels"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoffs": [date(2030, 1, 1)]}, "No cutoff has a whole horizon"),
        ({"label": "amount"}, "must aggregate"),
        ({"label": "sum(amont)"}, "amont"),
        ({"name": "users"}, "already a table"),
        ({"every": "1s"}, "the limit is"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(sqlfe.SqlfeError, match=message):
        sqlfe.make_labels(
            shop()[2],
            **{"entity": "users", "events": "orders", "label": "count(*)", "horizon": "7d"} | options,
        )


def test_a_query_table_is_linked_and_leaves_the_original_alone():
    wh = shop()[2]
    wider = wh.with_table("big", "WITH o AS (FROM Orders) SELECT user_id, ts FROM o WHERE amount > 4")
    assert "big.user_id>users" in links(wider)
    assert (wider.time_columns["big"], wh.tables) == ("ts", ["users", "orders"])


@pytest.mark.parametrize(
    "sql", ["DROP TABLE users", "SELECT 1; SELECT 2", "SELECT (", "FROM user_s", "SELECT x FROM users"]
)
def test_only_one_sound_select_makes_a_table(sql):
    with pytest.raises(sqlfe.SchemaError):
        shop()[2].with_table("t", sql)


@pytest.mark.parametrize(
    ("label", "quiet"),
    [
        ("sum(amount) < 5", True),
        ("sum(amount) FILTER (amount > 3) / 100", 0),
        ("ln(1 + sum(amount))", 0),
        ("bool_or(amount > 3)", False),
        ("count_if(amount > 3)", 0),
        ("coalesce(sum(amount), -1)", -1),
        ("sum(amount) IS NULL", True),
        ("sum(amount) / count(*)", None),
        ("ln(sum(amount + 1))", None),
    ],
)
def test_the_label_of_an_entity_without_events(label, quiet):
    made = sqlfe.make_labels(shop()[2], entity="users", events="orders", label=label, horizon="14d")
    assert {row["label"] for row in pa.table(read(made, "labels")).to_pylist() if row["user_id"] == 7} == {
        quiet
    }


def test_null_labels_and_entities_without_a_time_get_cautions():
    def cautions(wh, label):
        made = sqlfe.make_labels(wh, entity="users", events="orders", label=label, horizon="14d")
        return " ".join(note.text for note in made.notes if note.topic == "caution")

    wh = shop()[2]
    assert not cautions(wh, "sum(amount)")
    assert "which are not learned from" in cautions(wh, "avg(amount)")
    undated = sqlfe.connect({"users": pa.table({"id": range(8)}), "orders": pa.table(read(wh, "orders"))})
    assert "even before it existed" in cautions(undated, "count(*)")


def cutoffs_of(orders, **options):
    wh = sqlfe.connect({"orders": pa.Table.from_pylist(orders)})
    made = sqlfe.make_labels(wh, entity="user_id", events="orders", label="count(*)", **options)
    return sorted(set(read(made, "labels")["cutoff"])), made


@pytest.mark.parametrize("typo", [datetime(2034, 3, 1), datetime(2024, 6, 1), datetime(1024, 1, 5)])
def test_one_mistyped_date_does_not_move_the_cutoffs(typo):
    orders = [{"user_id": n % 3, "ts": START + timedelta(hours=9 * n)} for n in range(200)]
    cutoffs, made = cutoffs_of([*orders, {"user_id": 0, "ts": typo}], horizon="14d")
    assert cutoffs == cutoffs_of(orders, horizon="14d")[0]
    assert any("mistyped" in note.text for note in made.notes)


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%Y-%m"])
def test_calendar_months_as_a_horizon(pattern):
    orders = [{"user_id": 1, "ts": (START + timedelta(days=n)).strftime(pattern)} for n in range(121)]
    cutoffs, made = cutoffs_of(orders, horizon="1 month")
    assert cutoffs == [datetime(2024, month, 1) for month in (2, 3, 4)]
    assert read(made, "labels")["label"] == [29, 31, 30]


def test_no_labels_at_all_is_an_error_that_names_the_cause():
    users, orders, _ = shop()
    late = [user | {"created_at": datetime(2025, 1, 1 + user["id"])} for user in users]
    wh = sqlfe.connect({"users": pa.Table.from_pylist(late), "orders": pa.Table.from_pylist(orders)})
    with pytest.raises(sqlfe.TaskError, match=r"no labels: by users\.created_at"):
        sqlfe.make_labels(wh, entity="users", events="orders", label="count(*)", horizon="14d")
