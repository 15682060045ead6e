"""Work that is cut into parts gives the values of the plain interpreter."""

import gc
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqlfe.computing.history import History
from sqlfe.computing.joined import JoinedRows
from sqlfe.errors import OutOfRoomError
from sqlfe.plan import needs
from tests import operator_cases
from tests.compiler import plans
from tests.formulas import close_to, feature_set
from tests.interpreter import interpret
from tests.scale.solved import solved


@pytest.mark.parametrize("seed", range(int(os.environ.get("SQLFE_TEST_WORLDS", "6"))))
def test_parts_and_slices_change_no_value(seed, cramped):
    world, features, expected = solved(seed)
    result = features.transform(world.warehouse)
    assert bool(cramped) == bool(needs.by_route(needs.inputs(features.formulas.values())))
    assert result["row"].to_pylist() == world.tables[world.context.root]["row"].to_pylist()
    assert result.select(features.names).to_pydict() == expected


def test_every_way_out_keeps_the_order(cramped, tmp_path):
    world, features, expected = solved(1)
    features.to_parquet(world.warehouse, tmp_path / "out.parquet")
    assert any(cramped)
    for result in (pq.read_table(tmp_path / "out.parquet"), features.stream(world.warehouse).read_all()):
        assert result.column_names == world.tables[world.context.root].column_names + features.names
        assert result.select(features.names).to_pydict() == expected


@pytest.mark.parametrize("seed", range(3))
def test_finished_runs_are_freed_without_the_cycle_collector(seed, cramped, tmp_path):
    world, features, _ = solved(seed)
    wh = world.warehouse
    gc.collect()
    gc.disable()
    try:
        before = pa.total_allocated_bytes()
        features.to_parquet(wh, tmp_path / "out.parquet")
        assert pa.total_allocated_bytes() <= before
    finally:
        gc.enable()


def test_groups_that_outgrow_memory_are_taken_in_ranges_and_medians_by_sorting(monkeypatch):
    fetch, refused = JoinedRows.fetch, []

    def without_room_for_medians(joined, aggregates, by=None):
        if any(a.op == "Median" for a in aggregates) and "OFFSET" not in joined.rows.source.sql():
            refused.append(aggregates)
            raise OutOfRoomError("no room")
        return fetch(joined, aggregates, by)

    monkeypatch.setattr(JoinedRows, "fetch", without_room_for_medians)
    context = operator_cases.context()
    formulas = ["Median(orders, amount)", "Median(orders, amount, where=[Above(amount, 5)])", "Count(orders)"]
    features = feature_set(context, formulas)
    expected = interpret(features.formulas.values(), context, operator_cases.tables())
    result = features.transform(operator_cases.warehouse())
    assert len(refused) > 2
    assert [result[name].to_pylist() for name in features.names] == list(map(close_to, expected))
    assert result["f0"].type == pa.float64()


@pytest.mark.parametrize(("seed", "plan"), list(enumerate(plans.PLANS)))
def test_histories_are_merged_in_parts(seed, plan, cramped, monkeypatch):
    world, formulas, expected = plans.solved(seed)
    plans.follow(plan, monkeypatch)
    features = feature_set(world.context, formulas[:8])
    result = features.transform(world.warehouse)
    assert any(cramped)
    assert [result[name].to_pylist() for name in features.names] == expected[:8]


@pytest.mark.parametrize("plan", plans.PLANS)
def test_a_history_that_no_part_can_hold_is_merged_in_sql(plan, cramped, monkeypatch):
    wh, context, tables = plans.awkward()
    plans.follow(plan, monkeypatch)
    monkeypatch.setattr("sqlfe.computing.parts._MOST_CELLS", 100)
    in_sql, queries = History._in_sql, []
    monkeypatch.setattr(History, "_in_sql", lambda *args: queries.append(args) or in_sql(*args))
    features = feature_set(context, ["Sum(sales, x, where=[Within(Age(at, cutoff), 7)])", "Max(sales, x)"])
    result, expected = features.transform(wh), interpret(features.formulas.values(), context, tables)
    assert queries
    assert [result[name].to_pylist() for name in features.names] == list(map(close_to, expected))
