"""The demo's shop, with a number among the root's own columns."""

import duckdb

import sqlfe
from sqlfe import demo


def build(path):
    demo.build(path).close()
    with duckdb.connect(path) as connection:
        connection.execute("""
            CREATE OR REPLACE TABLE labels AS
            SELECT customer_id, as_of, date_diff('month', signed_up_at, as_of)::INT AS tenure_months, churned
            FROM labels JOIN customers USING (customer_id) ORDER BY as_of, customer_id""")
    return sqlfe.connect(path)
