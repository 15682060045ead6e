import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import duckdb
import pytest

import sqlfe
from sqlfe.search.task import deadline
from tests.bench import PLAIN, Bench, formulas_of, link, shop, shop_bench, uniform
from tests.formulas import close_to, feature_set


@pytest.mark.parametrize("label", ["{} < 0.5", "floor(4 * {})", "{}"], ids=["binary", "classes", "number"])
@pytest.mark.parametrize("stages", [None, [sqlfe.Aggregates(1000)]], ids=["default", "aggregates"])
def test_noise_gives_next_to_nothing_and_a_valid_view(stages, label):
    shuffle = (
        f"ALTER TABLE people ALTER y TYPE DOUBLE; UPDATE people SET y = {label.format(uniform('id', 11))}"
    )
    bench = shop_bench(shuffle)
    features = bench.discover(stages=stages)
    assert len(features) <= 2
    assert features.names or any("No feature was kept" in note for note in features.findings.notes)
    assert bench.fresh().execute(features.to_sql(view="v")).table("v").shape[0] == 300


def test_a_unique_code_scores_zero():
    features = shop_bench(
        "ALTER TABLE people ADD name TEXT; UPDATE people SET name = y || '-' || id"
    ).discover(stages=[])
    assert not any(column.level for column in features.native if column.name == "name")


def snapshots(times, label):
    """Fifty customers with a trait and some orders each, asked about a hundred times."""
    script = f"""
        CREATE TABLE customers AS SELECT range AS id, {uniform("id", 1)} AS trait FROM range(50);
        CREATE TABLE orders AS SELECT id AS customer,
            DATE '2023-01-01' + (400 * {uniform("id", "range", 2)})::INT AS t,
            {uniform("id", "range", 3)} AS amount FROM customers, range(8);
        CREATE TABLE people AS SELECT id AS customer, DATE '2024-01-01' + range::INT AS as_of,
            {uniform("id", 4)} AS score, ({label})::INT AS y FROM customers, range(100);
    """
    links = "people.customer -> customers.id", "orders.customer -> customers.id"
    return Bench(script, *links, times={"orders": "t"}, cutoff="as_of" if times else False)


@pytest.mark.parametrize("times", [True, False])
def test_one_random_label_for_each_entity_gives_no_confident_feature(times):
    features = snapshots(times, f"{uniform('id', 5)} < 0.5").discover(holdout=0.2)
    assert features.names == [] and not any(column.level for column in features.native)


@pytest.mark.parametrize(("times", "split"), [(True, "time"), (False, "entity")])
def test_the_holdout_is_split_by_time_or_entity(times, split):
    features = snapshots(times, f"{uniform('id', 'range')} < trait").discover(holdout=0.2, stages=[])
    assert (features.findings.holdout.split, features.findings.holdout.rows) == (split, 1000)


def test_the_search_never_sees_the_held_out_rows():
    stagger = "UPDATE people SET as_of = as_of + to_minutes(id);"
    flip = "UPDATE people SET y = 1 - y WHERE id >= 240"
    plain, flipped = (shop_bench(stagger + change).discover(holdout=0.2) for change in ("", flip))
    assert plain.features == flipped.features
    assert plain.findings.holdout.with_features > 0.75 > plain.findings.holdout.without_features
    assert flipped.findings.holdout.with_features == pytest.approx(
        1 - plain.findings.holdout.with_features, abs=1e-5
    )


SEARCH = """
import sys, sqlfe
from tests.bench import link
links = [link("orders.person -> people.id")]
wh = sqlfe.connect(sys.argv[1], relationships=links, time_columns={"orders": "placed"}, threads=4)
sqlfe.discover(wh, table="people", target="y", cutoff="as_of", holdout=0.2).save(sys.argv[2])
"""


def test_row_order_file_split_threads_and_hash_seed_change_nothing(tmp_path, pytestconfig):
    bench = shop_bench(script=shop(600))
    bench.fresh().execute(f"""
        COPY (FROM people ORDER BY hash(id)) TO '{tmp_path}/people.parquet';
        COPY (FROM orders ORDER BY hash(placed, amount)) TO '{tmp_path}/orders'
            (FORMAT parquet, ROW_GROUP_SIZE 2048, ROW_GROUPS_PER_FILE 1);
    """)
    command = [sys.executable, "-c", SEARCH, tmp_path, tmp_path / "features.json"]
    subprocess.run(command, check=True, cwd=pytestconfig.rootpath, env=os.environ | {"PYTHONHASHSEED": "7"})
    here, there = bench.discover(holdout=0.2), sqlfe.load(tmp_path / "features.json")
    assert list(here.formulas.items()) == list(there.formulas.items())
    assert [f.level for f in here.features] == close_to([f.level for f in there.features])
    assert here.findings.holdout == there.findings.holdout


def test_a_sample_of_rows_is_drawn_by_key_not_by_position():
    reverse = "CREATE OR REPLACE TABLE people AS FROM people ORDER BY id DESC"
    settings = {"sample_rows": 150, "stages": [sqlfe.Aggregates(100)]}
    first, second = (shop_bench(change).discover(**settings) for change in ("", reverse))
    assert first.features == second.features and first.names and first.findings.rows <= 150


@pytest.mark.parametrize("cutoffs", [1, 1000])
def test_skewed_data_under_a_low_memory_limit_is_right_or_fails_clearly(cutoffs, tmp_path):
    children = 300_000 // cutoffs
    path = str(tmp_path / "skewed.duckdb")
    bench = Bench(
        f"""
        CREATE TABLE accounts AS SELECT range AS id FROM range(2);
        CREATE TABLE people AS SELECT id AS account, DATE '2024-01-01' + range::INT AS as_of
        FROM accounts, range({cutoffs});
        CREATE TABLE orders AS SELECT (range >= {children * 9 // 10})::INT AS account, DATE '2023-01-01' AS t,
            range::DOUBLE AS x, 'k' || greatest(range, 1) AS kind FROM range({children});
    """,
        "people.account -> accounts.id",
        "orders.account -> accounts.id",
        times={"orders": "t"},
        cutoff="as_of",
    )
    bench.fresh().execute(f"ATTACH '{path}' AS file; COPY FROM DATABASE memory TO file; DETACH file")
    formulas = (
        "Median(accounts.orders, x)",
        "Mode(accounts.orders, kind)",
        "CountDistinct(accounts.orders, kind)",
    )
    features = feature_set(bench.context, formulas)
    with sqlfe.connect(path, memory_limit="40MB", threads=1) as wh:
        try:
            result = features.transform(wh, where="account = 0").select(features.names)
        except sqlfe.EngineError as error:
            assert "memory_limit" in str(error)
        else:
            most = children * 9 // 10
            assert result.to_pylist() == [{"f0": (most - 1) / 2, "f1": "k1", "f2": most - 1}] * cutoffs


@pytest.fixture
def ticks(monkeypatch):
    """A clock that moves on by a second each time the search looks at it."""
    seen = []
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: seen.append(None) or len(seen)))
    return seen


def test_a_time_budget_gives_the_best_so_far_wherever_it_runs_out(ticks):
    bench = shop_bench()
    whole = bench.discover(time_budget=1e9)
    needed = len(ticks)
    assert not whole.findings.stopped_early
    for share in (0, 0.03, 0.1, 0.25, 0.5, 0.9):
        features = bench.discover(time_budget=share * needed, holdout=0.2)
        assert features.findings.stopped_early
        assert any("stopped early" in note for note in features.findings.notes)
        assert list(bench.applied(features)) == features.names
    assert "refund" in formulas_of(features)[0]


def test_a_selection_cut_short_for_time_says_so(ticks, monkeypatch):
    monkeypatch.setattr("sqlfe.search.selection.forward._CELLS_PER_SECOND", 1e-9)
    features = shop_bench().discover(time_budget=1e9)
    assert features.names and features.findings.stopped_early


def test_a_spent_budget_never_lets_a_copy_of_the_target_through(ticks):
    bench = shop_bench("ALTER TABLE people ADD outcome INT; UPDATE people SET outcome = y")
    for budget in range(8):
        assert "outcome" not in bench.discover(time_budget=budget).summary()["name"].to_pylist()


def test_a_wide_table_stops_at_its_budget_with_what_it_has(ticks):
    noise = ", ".join(f"hash(person, placed, {n}) % 100 AS x{n}" for n in range(500))
    bench = shop_bench(f"CREATE OR REPLACE TABLE orders AS SELECT *, {noise} FROM orders")
    features = bench.discover(time_budget=40)
    assert features.findings.stopped_early and "kind" in formulas_of(features)[0]


def test_a_query_that_outlasts_the_budget_is_abandoned(monkeypatch):
    began = threading.Event()

    class Endless:
        def run(self, pool):
            began.set()
            pool.evaluator.engine.run("SELECT sum(hash(range)) FROM range(10_000_000_000_000)")

    class Held(threading.Event):
        def wait(self, timeout):
            began.wait(120)
            return super().wait(timeout)

    # The budget runs only from that query on, however slow the machine is with the stages before it.
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: 2.6 if began.is_set() else 0))
    monkeypatch.setattr(deadline, "threading", SimpleNamespace(**vars(threading) | {"Event": Held}))
    bench = shop_bench()
    features = bench.discover(stages=[*PLAIN, Endless()], time_budget=3, holdout=0)
    assert features.findings.stopped_early
    assert features.names and list(bench.applied(features)) == features.names


def test_an_interrupted_search_leaves_the_connection_as_it_was():
    class Interrupted:
        def run(self, pool):
            raise KeyboardInterrupt

    connection = duckdb.connect().execute(shop())
    wh = sqlfe.connect(connection, relationships=[link("orders.person -> people.id")])
    catalogues = "duckdb_databases()", "duckdb_tables()", "duckdb_views()", "duckdb_settings()"
    before = [connection.execute(f"FROM {name}").fetchall() for name in catalogues]
    with pytest.raises(KeyboardInterrupt):
        sqlfe.discover(wh, table="people", target="y", cutoff="as_of", stages=[*PLAIN, Interrupted()])
    assert [connection.execute(f"FROM {name}").fetchall() for name in catalogues] == before
    assert sqlfe.discover(wh, table="people", target="y", cutoff="as_of", stages=PLAIN).names
