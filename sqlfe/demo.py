"""The demo's warehouse: a simulated shop, and the question of which customers will stop ordering."""

from pathlib import Path
from typing import Any

import duckdb

from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.warehouse import Warehouse, connect

QUESTION: dict[str, Any] = {"table": "labels", "target": "churned", "cutoff": "as_of"}

# A wheel holds the script inside the package, and a checkout in sql/.
_SCRIPTS = (Path(__file__).with_name("demo.sql"), Path(__file__).parents[1] / "sql" / "demo.sql")


def build(path: Path) -> Warehouse:
    """Create the shop's tables in a new DuckDB file, and open it."""
    script = next(script for script in _SCRIPTS if script.exists())
    with duckdb.connect(path) as connection:
        DuckDBEngine(connection).run(script.read_text(encoding="utf-8"))
    return connect(path)
