import sqlfe
from tests.cli.conftest import listing

LINKS = {
    *(("customers", child) for child in ("labels", "orders", "tickets", "sessions")),
    ("orders", "order_lines"),
    ("products", "order_lines"),
}


def test_it_shows_tables_links_and_their_evidence(command, folder):
    found = command("inspect shop.duckdb --json").json
    assert {(link["parent"], link["child"]) for link in found["relationships"]} == LINKS
    (orders,) = (table for table in found["tables"] if table["name"] == "orders")
    assert (orders["key"], orders["time"]) == (["order_id"], "ordered_at")
    assert {column["name"]: column["role"] for column in orders["columns"]}["channel"] == "category"
    printed = command("inspect shop.duckdb --columns").out
    assert "order_lines.product_id = products.product_id" in printed
    evidence = [
        orders["time_evidence"],
        orders["columns"][-1]["evidence"],
        found["relationships"][0]["evidence"],
    ]
    assert all(sentence and sentence in printed for sentence in evidence)
    assert listing(folder) == ["features.json", "shop.duckdb"]


def test_its_toml_keeps_the_corrections_and_is_not_overwritten(command, folder):
    line = "inspect shop.duckdb --role order_lines.discount=category --out notes/shop.toml"
    command(line)
    with sqlfe.connect("notes/shop.toml") as wh:
        assert wh.schema.table("order_lines").field("discount").role == "category"
        assert {(link.parent, link.child) for link in wh.relationships} == LINKS
    assert "already exists" in command(line, status=1).err
