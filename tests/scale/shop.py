"""The benchmark's shop at a small size, and checks that hold for it on any engine."""

import sqlfe
from sqlfe.features.verification import differences

TASK = {"table": "labels", "target": "churned", "cutoff": "as_of"}
NARROW = [sqlfe.Aggregates(candidates=12, operators=["Count", "Mean", "Mode", "Median"])]


def assert_same_values(features, expected, found):
    assert found.column_names == expected.column_names
    expected, found = (rows.sort_by("customer_id") for rows in (expected, found.cast(expected.schema)))
    assert not list(differences(expected, found, ["customer_id", *features.names], []))


def cached_and_views(session):
    """What a classic session holds: the number of its cached tables, and its temporary views."""
    views = {
        row.tableName for row in session.sql("SHOW VIEWS").toDF("db", "tableName", "temporary").collect()
    }
    return session.sparkContext._jsc.getPersistentRDDs().size(), views
