from datetime import timedelta

import pytest

import sqlfe
from sqlfe.formula.nodes import Aggregate, Applied, walk
from sqlfe.formula.printing import notation
from sqlfe.search.stages.guided import OPERATORS
from tests.bench import Bench, formulas_of, shop_bench

LINES = """
    CREATE OR REPLACE TABLE orders AS SELECT row_number() OVER (ORDER BY person, placed, amount) AS id, *
    FROM orders;
    CREATE TABLE lines AS SELECT id AS order_id, (kind = 'refund')::INT * 3 + hash(id, range) % 4 AS weight
    FROM orders, range(2);
"""
each_stage = pytest.mark.parametrize("stage", ["Aggregates", "Guided"])


@pytest.fixture(scope="module")
def bench():
    return shop_bench(LINES, "lines.order_id -> orders.id")


def operators_of(features):
    return {node.op for node in walk(features.formulas.values()) if isinstance(node, Applied)}


@each_stage
def test_only_the_named_operators_are_used(bench, stage):
    features = bench.discover(stages=[getattr(sqlfe, stage)(operators=["sum", "Max"])])
    assert features.names and operators_of(features) <= {"Sum", "Max"}


@pytest.mark.parametrize(
    "operators", [["Sum", "Max"], ["Sum", "Within"], ["Sum", "Selection"], ["Share", "Selection"]]
)
def test_guided_uses_no_other_operator_inside_its_own(bench, operators):
    """Nor does it take one over from a stage before it."""
    features = bench.discover(
        stages=[sqlfe.Aggregates(candidates=60), sqlfe.Guided(operators=operators)], max_features=None
    )
    guided = [feature.formula for feature in features.features if feature.stage == "guided"]
    used = {node.op for node in walk(guided) if isinstance(node, Applied)}
    implied = [inner for outer, inner in [("Within", "Age"), ("Share", "Count")] if outer in operators]
    assert guided and used & set(OPERATORS) <= {*operators, *implied}


def test_guided_keeps_its_depth_after_a_deeper_stage(bench):
    features = bench.discover(
        stages=[sqlfe.Aggregates(candidates=60), sqlfe.Guided(depth=1)], max_features=None
    )
    texts = {
        stage: [notation(f.formula) for f in features.features if f.stage == stage]
        for stage in ("aggregates", "guided")
    }
    assert any("lines" in text for text in texts["aggregates"])
    assert texts["guided"] and not any("lines" in text for text in texts["guided"])


@each_stage
def test_depth_bounds_the_nesting(bench, stage):
    features = bench.discover(stages=[getattr(sqlfe, stage)(depth=1)], max_features=30)
    assert features.names and not any("lines" in text for text in formulas_of(features))
    assert bench.discover(stages=[getattr(sqlfe, stage)(depth=0)]).names == []


def test_the_given_windows_are_the_only_ones():
    recent = """UPDATE people SET y = (
        SELECT sum(amount) > 150 FROM orders WHERE person = id AND placed BETWEEN '2024-02-01' AND as_of
    )"""
    bench = shop_bench(recent)
    features = bench.discover(stages=[sqlfe.Guided(windows=[timedelta(days=5), "1 month"])])
    tests = {
        test
        for node in walk(features.formulas.values())
        if isinstance(node, Aggregate)
        for test in node.where
    }
    windows = {(test.op, test.args[-1].value) for test in tests if test.op.startswith("Within")}
    assert ("WithinMonths", 1) in windows and windows <= {("Within", 5), ("WithinMonths", 1)}
    assert features.features[0].level > 0.5
    bench.applied(features)


@pytest.mark.parametrize(("excluded", "word"), [("orders.kind", "kind"), ("LINES", "lines"), ("age", "age")])
def test_what_is_excluded_is_never_read(bench, excluded, word):
    features = bench.discover(exclude=[excluded], max_features=30)
    assert features.names and not any(word in text for text in features.summary()["formula"].to_pylist())


def test_no_stages_only_scores_the_roots_columns(bench):
    assert bench.discover(stages=[]).summary().select(["name", "stage"]).to_pylist() == [
        {"name": "age", "stage": "native"}
    ]


def test_max_features_keeps_the_best(bench):
    few = bench.discover(max_features=3)
    assert len(few) == 3 and few.features[0].level > 0.3
    assert bench.discover(max_features=0).names == []


def test_an_excluded_parent_leaves_its_other_children_in_reach():
    bench = Bench(
        """CREATE TABLE people AS SELECT range AS id, range % 3 AS tier FROM range(300);
        CREATE TABLE labels AS SELECT id AS person, CAST(tier = 0 AS INT) AS y FROM people;
        CREATE TABLE orders AS SELECT id AS person, 10 * tier + range AS amount FROM people, range(2)""",
        "labels.person -> people.id",
        "orders.person -> people.id",
        root="labels",
    )
    assert set(bench.discover(exclude=["people"]).reads()) == {"labels", "orders"}


def test_an_excluded_cutoff_gives_no_calendar_parts():
    bench = shop_bench("""
        UPDATE people SET as_of = as_of - to_days(id % 60);
        UPDATE people SET y = (isodow(as_of) > 5)::INT;
    """)
    assert formulas_of(bench.discover())[0] == "WeekDay(cutoff)"
    assert not any("cutoff" in text for text in formulas_of(bench.discover(exclude=["as_of"])))
