import duckdb
import pytest

import sqlfe
from sqlfe import demo


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The demo's warehouse, and a connection of its own to a copy. Its labels get a number to compute with."""
    path = tmp_path_factory.mktemp("shop") / "shop.duckdb"
    demo.build(path).close()
    with duckdb.connect(path) as connection:
        connection.execute("""
            CREATE OR REPLACE TABLE labels AS
            SELECT customer_id, as_of, date_diff('month', signed_up_at, as_of)::INT AS tenure_months, churned
            FROM labels JOIN customers USING (customer_id) ORDER BY as_of, customer_id""")
    copy = path.with_name("copy.duckdb")
    copy.write_bytes(path.read_bytes())
    with sqlfe.connect(path) as wh, duckdb.connect(copy, read_only=True) as connection:
        yield wh, connection
