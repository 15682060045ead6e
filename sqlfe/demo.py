"""The demo's warehouse: a simulated shop, and the question of which customers will stop ordering."""

from pathlib import Path
from typing import Any

import duckdb

from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.schema import Relationship
from sqlfe.warehouse import Warehouse, connect

QUESTION: dict[str, Any] = {"table": "labels", "target": "churned", "cutoff": "as_of"}

# A wheel holds the script inside the package, and a checkout in sql/.
_SCRIPTS = (Path(__file__).with_name("demo.sql"), Path(__file__).parents[1] / "sql" / "demo.sql")


def build(path: Path) -> Warehouse:
    """Create the shop's tables in a new DuckDB file, and open it."""
    script = next(script for script in _SCRIPTS if script.exists())
    with duckdb.connect(path) as connection:
        DuckDBEngine(connection).run(script.read_text(encoding="utf-8"))
    links = [
        *(("customers", child, "customer_id") for child in ("labels", "orders", "tickets", "sessions")),
        ("orders", "order_lines", "order_id"),
        ("products", "order_lines", "product_id"),
    ]
    return connect(
        path,
        relationships=[Relationship(parent, child, key, key) for parent, child, key in links],
        time_columns={"orders": "ordered_at", "sessions": "started_at", "tickets": "opened_at"},
        known_at={"orders.delivered_at": "delivered_at"},
    )
