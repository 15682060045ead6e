"""The sample under awkward shapes. The limits are scaled down with the data."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.formula.nodes import Aggregate
from sqlfe.plan import steps
from sqlfe.search.candidates.time_values import usable_values
from sqlfe.search.task import costs, fan_out, frequencies, profiler, sampling
from sqlfe.search.task.windows import Window
from tests.formulas import close_to
from tests.interpreter import interpret
from tests.switching import needs
from tests.thresholds.probes import NEVER, calls

CUTOFF, BEFORE, AFTER = datetime(2024, 6, 1), datetime(2024, 1, 1), datetime(2024, 9, 1)
SHOPS = 1_000


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(fan_out, "LIGHT_ROWS", 5_000)
    monkeypatch.setattr(sampling, "LIGHT_ROWS", 5_000)
    monkeypatch.setattr(fan_out, "JOINED_ROWS", 40_000)
    monkeypatch.setattr(sampling, "JOINED_ROWS", 40_000)
    monkeypatch.setattr(profiler, "MOST_ROWS", 2_000)


class Watcher:
    """A stage that only looks at the sample that it is given."""

    def run(self, pool):
        evaluator = pool.evaluator
        self.children = {child.scope.table: child.scope for child in pool.task.root().children}
        self.amounts = {
            table: next(iter(evaluator.profiler.sample(scope.path, scope.own_columns[-1:]).values())).data
            for table, scope in self.children.items()
        }
        self.positions = evaluator.examples.positions.tolist()


def sales(owners, times=BEFORE):
    count = len(owners)
    times = [times] * count if isinstance(times, datetime) else times
    return pa.table(
        {"sale": range(count), "shop": owners, "at": times, "amount": np.arange(count) % 10 + 0.5}
    )


def watched(tables, links=(), cutoffs=None, watcher=None, malls=(0,) * SHOPS, **options):
    shops = {"shop": range(SHOPS), "mall": malls, "as_of": cutoffs or [CUTOFF] * SHOPS}
    tables = {"shops": pa.table(shops | {"closed": np.arange(SHOPS) % 3 == 0}), **tables}
    links = [("shops", "sales", "shop"), *links]
    wh = sqlfe.connect(
        tables,
        relationships=[sqlfe.Relationship(parent, child, key, key) for parent, child, key in links],
        time_columns={name: "at" for name, rows in tables.items() if "at" in rows.column_names},
    )
    task = {"table": "shops", "target": "closed", "cutoff": "as_of", "holdout": 0}
    found = sqlfe.discover(wh, **task, stages=[watcher := watcher or Watcher()], **options)
    return watcher, found.findings


def test_a_parent_with_nine_in_ten_of_the_children_is_left_out_and_the_rest_are_kept():
    watcher, findings = watched({"sales": sales([7] * 27_000 + [*range(SHOPS)] * 3)})
    assert sorted(watcher.positions) == [row + 1 for row in range(SHOPS) if row != 7]
    assert "millions of related rows" in findings.notes[0]


def test_rows_after_the_cutoff_do_not_change_the_sample():
    past = [*range(SHOPS)] * 3
    plain, _ = watched({"sales": sales(past)})
    flooded, _ = watched({"sales": sales(past + [7] * 50_000, [BEFORE] * len(past) + [AFTER] * 50_000)})
    assert flooded.positions == plain.positions
    assert len(plain.positions) == SHOPS


@needs(sampling, _FAIR_SAMPLE=0)
@needs(fan_out, JOINED_ROWS=NEVER)
def test_nested_children_count_against_the_sample():
    lines = pa.table({"sale": np.arange(99_000) % SHOPS, "units": np.arange(99_000) % 7})
    _, findings = watched({"sales": sales(range(SHOPS)), "lines": lines}, [("sales", "lines", "sale")])
    assert findings.rows == 2 * 40_000 // 100


@needs(profiler, MOST_ROWS=NEVER, _WIDE=0)
def test_the_profiler_of_large_families_is_bounded_fair_and_blind_to_the_order_of_rows():
    rows = sales(np.arange(150_000) // 150)
    seen = [watched({"sales": order})[0].amounts["sales"] for order in (rows, rows[::-1])]
    assert len(seen[0]) == 2_000
    assert np.unique(seen[0], return_counts=True)[1] == pytest.approx([200] * 10, abs=50)
    assert sorted(seen[0]) == sorted(seen[1])


def test_the_profiler_fetches_counts_and_no_related_row(monkeypatch):
    fetch, sizes = DuckDBEngine.fetch, []

    class Counting(Watcher):
        def run(self, pool):
            monkeypatch.setattr(
                DuckDBEngine, "fetch", lambda *a: sizes.append(len(rows := fetch(*a))) or rows
            )
            super().run(pool)

    watcher, _ = watched({"sales": sales([*range(SHOPS)] * 2)}, watcher=Counting())
    assert watcher.amounts["sales"].tolist() == sorted(np.arange(2 * SHOPS) % 10 + 0.5)
    assert 0 < max(sizes) <= SHOPS


@needs(frequencies, _FOLLOWING=2)
def test_the_profiler_knows_copies_constants_and_calendars():
    n = np.arange(2 * SHOPS)
    amount, kind = n * 7 % 13 + 0.5, np.array(list("abc"))[n % 3]
    rows = {"shop": n % SHOPS, "at": np.datetime64(BEFORE) + n.astype("timedelta64[h]")}
    rows |= {
        "amount": amount,
        "debit": -100 * amount,
        "shuffled": np.roll(amount, 1) * (n > 0),
        "fee": n * 0 + 1.5,
    }
    rows |= {
        "kind": kind,
        "label": np.char.upper(kind),
        "other": kind[n // 2],
        "mileage": n * 3.5 + n % 5 * 9,
    }

    class Telling(Watcher):
        def run(self, pool):
            (child,) = pool.task.root().children
            self.names = [value.name for value in usable_values(pool.evaluator.profiler, child.scope, ())]

    assert watched({"sales": pa.table(rows)}, watcher=Telling())[0].names == [
        "amount",
        "shuffled",
        "kind",
        "other",
    ]


def with_visits(count, **options):
    """All shops are in one mall, and each sees its visits up to a cutoff of its own."""
    visits = pa.table({"mall": [0] * count, "at": [BEFORE] * count, "minutes": np.arange(count) / 7})
    tables = {"sales": sales(range(SHOPS)), "malls": pa.table({"mall": [0]}), "visits": visits}
    links = [("malls", "shops", "mall"), ("malls", "visits", "mall")]
    own = [CUTOFF.replace(minute=row // 60, second=row % 60) for row in range(SHOPS)]
    watcher, findings = watched(tables, links, own, **options)
    return {"sales", "visits"} & set(watcher.children), findings


def test_a_table_that_all_rows_share_is_kept_once_and_costs_the_sample_nothing():
    tables, findings = with_visits(2_000)
    assert (tables, findings.rows) == ({"sales", "visits"}, SHOPS)


@needs(sampling, _FEWEST_PROFILED=0, _MERGED_ROWS_EACH=0)
def test_a_table_that_is_kept_once_is_profiled_for_several_examples_and_charged_for_each(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_ROWS", 150_000)
    monkeypatch.setattr(sampling, "_FAIR_SAMPLE", 0)
    made = calls(monkeypatch, sampling, "Profiler")
    assert 300 < with_visits(4_000)[1].rows < SHOPS
    assert min(made[0][2].values()) > 2


def test_a_shared_table_that_is_too_large_to_keep_is_skipped_unless_the_sample_is_set():
    tables, findings = with_visits(41_000)
    assert (tables, findings.rows) == ({"sales"}, SHOPS)
    assert any("Nothing was built from visits" in note for note in findings.notes)
    assert with_visits(41_000, sample_rows=10)[0] == {"sales", "visits"}


@pytest.mark.parametrize(("malls", "is_read"), [(20, True), (10, False)])
def test_shared_rows_that_are_too_many_to_keep_are_read_for_some_of_their_keys(malls, is_read, monkeypatch):
    monkeypatch.setattr(sampling, "MIN_EXAMPLES", 20)
    mall, n = np.arange(SHOPS) % malls, np.arange(60_000)
    tables = {"sales": sales(range(SHOPS)), "malls": pa.table({"mall": range(malls)})}
    tables["visits"] = pa.table({"mall": n % malls, "at": [BEFORE] * len(n), "minutes": n / 7})
    links = [("malls", "shops", "mall"), ("malls", "visits", "mall")]
    own = [CUTOFF.replace(minute=row // 60, second=row % 60) for row in range(SHOPS)]
    watcher, _ = watched(tables, links, own, malls=mall)
    assert ("visits" in watcher.children) == is_read
    # 13 malls have 39,000 visits. Of ten malls only six would fit, which is too few to learn from.
    shops = np.bincount(mall[np.array(watcher.positions) - 1])
    assert shops[shops > 0].tolist() == [SHOPS // malls] * (13 if is_read else malls)


def snapshots(days=40):
    """25 shops with a sale every six hours, each labelled daily by its latest two days."""
    rng, n = np.random.default_rng(0), np.arange(25 * 400)
    at = np.datetime64(CUTOFF) - (6 * (n // 25) + 1).astype("timedelta64[h]")
    rows = {"sale": n, "shop": n % 25, "at": at, "amount": rng.normal(size=len(n))}
    day, shop = np.divmod(np.arange(25 * days), 25)
    recent = rows["amount"].reshape(-1, 25)[4 * day[:, None] + np.arange(8), shop[:, None]].sum(axis=1)
    labels = {"shop": shop, "as_of": np.datetime64(CUTOFF) - day.astype("timedelta64[D]"), "good": recent > 0}
    tables = {"shops": pa.table({"shop": range(25)}), "sales": pa.table(rows), "labels": pa.table(labels)}
    links = [sqlfe.Relationship("shops", child, "shop", "shop") for child in ("sales", "labels")]
    tables["lines"] = pa.table({"sale": n.repeat(2), "units": rng.normal(size=2 * len(n))})
    links.append(sqlfe.Relationship("sales", "lines", "sale", "sale"))
    return sqlfe.connect(tables, relationships=links, time_columns={"sales": "at"}), tables


SNAPSHOTS = {"table": "labels", "target": "good", "cutoff": "as_of"}


def test_many_cutoffs_read_the_whole_history_and_save_their_plan(monkeypatch, tmp_path):
    monkeypatch.setattr(costs, "MOST_JOINED", 0)
    monkeypatch.setattr(steps, "MANY_JOINED", 0)
    wh, tables = snapshots()
    features = sqlfe.discover(wh, **SNAPSHOTS, max_features=6)
    assert features.findings.holdout.with_features > 0.85
    assert dict(features.context.cutoffs_each)["sales"] == 40
    features.save(tmp_path / "features.json")
    assert "sales_tiles" in sqlfe.load(tmp_path / "features.json").to_sql()
    found = features.transform(wh).take(some := list(range(0, 1_000, 197)))
    expected = interpret(
        features.formulas.values(), features.context, tables | {"labels": tables["labels"].take(some)}
    )
    assert [found[name].to_pylist() for name in features.names] == list(map(close_to, expected))


@pytest.fixture
def no_large_joins(monkeypatch):
    monkeypatch.setattr(costs, "MOST_JOINED", 0)


@needs(costs, MOST_JOINED=NEVER)
def test_what_cannot_be_merged_is_tried_only_where_its_join_is_small(no_large_joins, monkeypatch):
    class Trying(Watcher):
        def run(self, pool):
            route, scope = next(child for child in pool.task.root().children if child.scope.table == "sales")
            amount, recent = scope.own_columns[-1], (Window(0.25).test(scope.clock),)
            tried = [
                Aggregate(op, (amount,), route, where) for op in ("Mean", "Median") for where in ((), recent)
            ]
            (lines,) = (child for child in scope.children if child.scope.table == "lines")
            units = Aggregate("Sum", (lines.scope.own_columns[-1],), lines.route)
            tried.append(Aggregate("Max", (units,), route))
            computed = set(pool.evaluator.map(tried, lambda formula, values: formula))
            self.computed = [formula in computed for formula in tried]

    # With room for all joined rows, the history is no longer kept once.
    for days, room, is_cheap in ((2, 40_000, True), (40, 40_000, False), (40, NEVER, False)):
        monkeypatch.setattr(fan_out, "JOINED_ROWS", room)
        found = sqlfe.discover(snapshots(days)[0], **SNAPSHOTS, holdout=0, stages=[watcher := Trying()])
        assert watcher.computed == [True, True, is_cheap, True, True]
        assert any("Of its medians" in note for note in found.findings.notes) != is_cheap
