from datetime import datetime, timedelta

import duckdb

import sqlfe
from sqlfe import demo


def test_the_demo_finds_churn_creates_its_view_and_can_run_again(command, folder):
    printed = command("demo").out
    features = sqlfe.load("sqlfe-demo/features.json")
    holdout = features.findings.holdout
    assert holdout.without_features < 0.6 and 0.75 < holdout.with_features < 0.95
    leaks = {"customers.lifetime_value", "customers.last_order_at"}
    assert {remark.subject for remark in features.findings.suspected} == leaks
    assert all(f"To let it in: --trust {leak}" in printed for leak in leaks)
    assert "Let in only what you know" in printed
    assert "Only if it is a plan, fixed when its row is made: --known-at orders.delivered_at=" in printed
    assert features.names[0] in printed and f"{holdout.with_features:.3f} with them" in printed
    with duckdb.connect("sqlfe-demo/shop.duckdb") as connection:
        view, labels = connection.table("churn_features"), connection.table("labels")
        assert view.columns == labels.columns + features.names
        assert len(view.fetchall()) == len(labels)
    with sqlfe.connect("sqlfe-demo/shop.duckdb") as wh:
        assert features.check(wh, rows="customers", as_of="now") == []
        assert "churn_features" not in wh.tables
    assert [feature["name"] for feature in command("demo --json").json["features"]] == features.names


def test_the_demo_leaves_another_folder_s_files_alone(command, folder):
    before = (folder / "features.json").read_bytes()
    assert "already exists" in command("demo --out .", status=1).err
    assert (folder / "features.json").read_bytes() == before


def test_the_shop_is_the_same_every_time(folder):
    demo.build(folder / "again.duckdb").close()
    with duckdb.connect("shop.duckdb") as one, duckdb.connect("again.duckdb") as other:
        for (name,) in one.sql("SHOW TABLES").fetchall():
            assert one.table(name).fetchall() == other.table(name).fetchall() != []


def test_a_label_says_what_the_customer_did_next(folder):
    with duckdb.connect("shop.duckdb") as connection:
        orders = dict(
            connection.sql("SELECT customer_id, list(ordered_at) FROM orders GROUP BY ALL").fetchall()
        )
        labels = connection.sql("SELECT customer_id, as_of::TIMESTAMP, churned FROM labels").fetchall()
    assert max(as_of for _, as_of, _ in labels) + timedelta(60) < datetime(2025, 7, 1)
    for customer, as_of, churned in labels:
        days = [(moment - as_of) / timedelta(1) for moment in orders[customer]]
        assert any(-45 <= day < 0 for day in days)
        assert churned != any(0 <= day < 60 for day in days)
