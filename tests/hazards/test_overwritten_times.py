"""A last_order_at that is hidden when it lies after the cutoff is NULL for just those who order again."""

import duckdb
import pytest

import sqlfe

SHOP = """
CREATE TABLE labels AS SELECT n AS user_id, DATE '2024-03-01' AS as_of, n % 2 = 0 AS churned,
    DATE '2024-02-01' - (n % 2 = 0 OR n % 7 = 0)::INTEGER * 20 AS last_visit_on FROM range(200) r(n);
CREATE TABLE users AS SELECT user_id, {created}
    if(churned AND user_id % 5 > 0, DATE '2024-02-01', DATE '2024-04-01') AS last_order_at FROM labels;
"""
CREATED = "DATE '2023-01-01' AS created_at,"


def discover(created, connecting=None, **options):
    connection = duckdb.connect()
    connection.execute(SHOP.format(created=created))
    wh = sqlfe.connect(connection, **(connecting or {}))
    stages = [sqlfe.Aggregates()]
    return sqlfe.discover(wh, table="labels", target="churned", cutoff="as_of", stages=stages, **options)


@pytest.mark.parametrize(("created", "connecting"), [(CREATED, None), ("", {"time_columns": {}})])
def test_it_is_left_out_but_one_taken_at_the_cutoff_is_not(created, connecting):
    found = discover(created, connecting)
    assert "last_order_at" not in found.reads().get("users", [])
    assert "last_visit_on" in found.reads()["labels"]
    assert "users.last_order_at" in [remark.subject for remark in found.findings.suspected]


def test_it_can_be_trusted():
    found = discover(CREATED, trust=["users.last_order_at"], exclude=["last_visit_on"])
    assert "last_order_at" in found.reads()["users"]


def test_it_is_not_taken_for_the_tables_time():
    with pytest.raises(sqlfe.SchemaError, match="last_order_at seems to be overwritten"):
        discover("")
