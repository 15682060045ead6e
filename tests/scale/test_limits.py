"""Real memory limits and full disks."""

from pathlib import Path

import duckdb
import numpy as np
import pytest

import sqlfe
from benchmarks.scale_data import Shape, write
from sqlfe.computing import totals
from sqlfe.errors import OutOfRoomError
from sqlfe.formula.context import Context
from tests.formulas import feature_set

DECLARED = {
    "relationships": [
        sqlfe.Relationship("customers", child, "customer_id", "customer_id") for child in ("labels", "events")
    ],
    "time_columns": {"events": "happened_at"},
}
FORMULAS = [
    "Median(customers.events, amount)",
    "Median(customers.events, quantity)",
    "CountDistinct(customers.events, product)",
    "Mode(customers.events, kind)",
]
BY_HAND = """
    SELECT median(amount), median(quantity), count(DISTINCT product), mode(kind ORDER BY kind)
    FROM '{0}/labels.parquet' l LEFT JOIN '{0}/events.parquet' e
        ON e.customer_id = l.customer_id AND happened_at < as_of
    GROUP BY l.customer_id ORDER BY l.customer_id
"""


@pytest.fixture(scope="module")
def whale(tmp_path_factory):
    """One customer has nine in ten of three million events, and there are 100,000 products."""
    shape = Shape(customers=2_000, events=3_000_000, whale_share=0.9, products=100_000)
    data = write(shape, tmp_path_factory.mktemp("whale"))
    context = Context(sqlfe.connect(data, **DECLARED).schema, "labels", "as_of", "churned")
    return data, feature_set(context, FORMULAS)


def test_medians_modes_and_distinct_counts_of_one_huge_group_come_out_right(whale, tmp_path, monkeypatch):
    data, features = whale
    by_sorting, sorted_medians = totals._median_by_sorting, []
    monkeypatch.setattr(totals, "_median_by_sorting", lambda *a: sorted_medians.append(a) or by_sorting(*a))
    with sqlfe.connect(data, **DECLARED, memory_limit="60MB", threads=1, temp_directory=tmp_path) as wh:
        found = features.transform(wh).select(features.names)
    expected = duckdb.connect().sql(BY_HAND.format(data)).to_arrow_table()
    assert sorted_medians
    np.testing.assert_allclose(np.array(found.columns[:3]), np.array(expected.columns[:3]), rtol=1e-12)
    assert found["f3"].to_pylist() == expected.columns[3].to_pylist()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("limit", ["1MB", "10MB"])
def test_too_low_a_limit_is_named_and_leaves_nothing(whale, tmp_path, limit):
    data, features = whale
    with (
        pytest.raises(OutOfRoomError, match="Raise memory_limit"),
        sqlfe.connect(data, **DECLARED, memory_limit=limit, threads=1, temp_directory=tmp_path) as wh,
    ):
        features.to_parquet(wh, tmp_path / "features.parquet")
    assert not list(tmp_path.iterdir())


def test_no_room_to_spill_is_named_and_the_warehouse_lives_on(whale, tmp_path):
    data, features = whale
    with sqlfe.connect(data, **DECLARED, memory_limit="60MB", threads=1, temp_directory=tmp_path) as wh:
        wh.engine.run("SET max_temp_directory_size = '1MB'")
        with pytest.raises(OutOfRoomError, match="Free some disk"):
            features.to_parquet(wh, tmp_path / "features.parquet")
        assert len(features.transform(wh, where="customer_id = 5")) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_under_a_stream_is_named(whale, monkeypatch):
    data, features = whale
    with Path("/dev/full").open("w+b", buffering=0) as full:
        monkeypatch.setattr("sqlfe.engines.base.TemporaryFile", lambda dir: full)
        with pytest.raises(OutOfRoomError, match="Free some disk"):
            features.stream(sqlfe.connect(data, **DECLARED), where="customer_id = 5")
