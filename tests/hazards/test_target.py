import pyarrow.compute as pc
import pytest

import sqlfe
from sqlfe.formula.nodes import Aggregate, Column
from sqlfe.formula.operator import Kind
from tests.bench import PLAIN, Bench, formulas_of, shop_bench, uniform
from tests.formulas import close_to

LOANS = """
    CREATE TABLE customers AS SELECT 1 AS id;
    CREATE TABLE loans AS FROM (VALUES
        (1, TIMESTAMP '2024-01-01', 1), (1, '2024-01-20', 10), (1, '2024-01-31', 100), (1, '2024-06-01', 1000)
    ) v(customer, granted, y);
"""
LABEL = Column("y", Kind.NUMBER)


def loans(script=LOANS, times=True, **settings):
    times = {"loans": "granted"} if times else {}
    return Bench(
        script, "loans.customer -> customers.id", times=times, root="loans", cutoff="granted", **settings
    )


def many_loans(label):
    return f"""
        CREATE TABLE customers AS SELECT range AS id FROM range(100);
        CREATE TABLE loans AS SELECT
            c AS customer, TIMESTAMP '2024-01-01' + to_days((10 * n + c % 7)::INT) AS granted,
            ({label})::INT AS y
        FROM range(100) a(c), range(12) b(n);
    """


def test_earlier_labels_are_read_only_once_their_horizon_has_passed():
    bench = loans(horizon=30)
    route, earlier = bench.child("earlier_loans")
    assert LABEL in earlier.values
    found = bench.values(Aggregate("Count", (), route), Aggregate("Sum", (LABEL,), route))
    assert found == [[0, 1, 2, 3], [0, 0, 1, 111]]


def test_without_a_horizon_no_label_is_readable():
    bench = loans()
    route, earlier = bench.child("earlier_loans")
    assert LABEL not in earlier.values + bench.scope.values
    for formula in (Aggregate("Sum", (LABEL,), route), LABEL):
        with pytest.raises(sqlfe.FormulaError, match="target"):
            bench.values(formula)


def test_other_root_rows_are_out_of_reach_unless_the_root_is_dated():
    assert loans(times=False, horizon=30).scope.children == []


def test_a_row_that_is_older_than_its_cutoff_never_reads_its_own_label():
    script = LOANS + "ALTER TABLE loans ADD opened DATE DEFAULT '2020-01-01'"
    arguments = {"times": {"loans": "opened"}, "root": "loans", "cutoff": "granted", "horizon": 1}
    bench = Bench(script, "loans.customer -> customers.id", **arguments)
    assert bench.values(Aggregate("Sum", (LABEL,), bench.child("earlier_loans").route)) == [[0, 1, 11, 111]]


def test_the_search_finds_earlier_labels_but_not_open_ones():
    habit = many_loans(f"{uniform('c', 'n')} < 0.2 + 0.6 * (c % 2)")
    known, still_open = (loans(habit, horizon=days).discover() for days in (5, 500))
    assert "y" in known.reads(known.names[0])["loans"]
    assert "y" not in still_open.reads().get("loans", ())
    assert len(loans(many_loans(f"{uniform('c', 'n')} < 0.5"), horizon=5).discover()) <= 2


def test_where_picks_the_rows_to_answer_for_and_leaves_their_history_whole():
    bench = loans(many_loans(f"{uniform('c', 'n')} < 0.2 + 0.6 * (c % 2)"), horizon=5)
    late = "granted >= '2024-03-01'"
    features = bench.discover(where=late)
    everything = features.transform(bench.warehouse)
    chosen = everything.filter(pc.month(everything["granted"]).to_numpy() >= 3)
    expected = {name: close_to(chosen[name].to_pylist()) for name in features.names}
    assert features.findings.labelled_rows == len(chosen) and expected
    for picked in ({"where": late}, {"rows": chosen.select(["customer", "granted"])}):
        assert features.transform(bench.warehouse, **picked).select(features.names).to_pydict() == expected


@pytest.mark.parametrize(
    "copy",
    [
        "y",
        "1 - y",
        "CASE y WHEN 1 THEN 'gone' ELSE 'here' END",
        "CASE y WHEN 1 THEN id END",
        "CASE y WHEN 1 THEN DATE '2023-01-01' + id END",
    ],
)
def test_a_recoding_of_the_target_is_left_out_and_named(copy):
    bench = shop_bench(f"CREATE OR REPLACE TABLE people AS SELECT *, {copy} AS outcome FROM people")
    features = bench.discover(stages=PLAIN)
    assert [remark.subject for remark in features.findings.suspected] == ["people.outcome"]
    assert not any("outcome" in text for text in features.summary()["formula"].to_pylist())


def test_a_copy_of_the_target_can_be_forced_back_in():
    bench = shop_bench("CREATE OR REPLACE TABLE people AS SELECT *, y AS outcome FROM people")
    features = bench.discover(trust=["people.outcome"], stages=[])
    assert features.native[0].name == "outcome" and features.native[0].level > 0.8


def test_a_rescaled_numeric_target_is_left_out():
    script = f"""
        CREATE TABLE people AS SELECT {uniform("range")} AS y, -exp(y) AS scaled,
            y + {uniform("range", 1)} AS hint
        FROM range(200)
    """
    features = Bench(script).discover()
    assert [remark.subject for remark in features.findings.suspected] == ["people.scaled"]
    assert [column.name for column in features.native] == ["hint"]


def test_a_copy_of_the_target_in_a_lookup_is_left_out():
    bench = shop_bench("CREATE TABLE files AS SELECT id, y AS closed FROM people", "files.id -> people.id")
    features = bench.discover()
    assert [remark.subject for remark in features.findings.suspected] == ["files.closed"]
    assert not any("closed" in text for text in formulas_of(features))


def test_an_almost_perfect_feature_is_kept_and_flagged_with_its_columns():
    letters = "CREATE TABLE letters AS SELECT id AS person, 9 * y + range AS tone FROM people, range(3)"
    features = shop_bench(letters, "letters.person -> people.id").discover()
    flagged = {remark.subject: remark.reason for remark in features.findings.suspected}
    assert "letters.tone" in flagged[features.names[0]]


def test_the_columns_of_a_target_expression_are_not_features():
    spend = (
        f"ALTER TABLE people ADD spend DOUBLE; UPDATE people SET spend = 100 * y + 150 * {uniform('id', 9)}"
    )
    bench = shop_bench(spend)
    features = bench.discover(target="spend > 120", exclude=["y"])
    assert features.findings.classes == ("false", "true") and features.names
    assert not any("spend" in text for text in features.summary()["formula"].to_pylist())
    assert bench.applied(features).keys() == set(features.names)


@pytest.mark.parametrize("target", ["plan", "plan >= 3"])
def test_nothing_is_looked_up_by_the_target(target):
    plans = """
        CREATE TABLE plans AS SELECT range AS id, 10 * range + 5 AS fee FROM range(6);
        CREATE OR REPLACE TABLE people AS SELECT * EXCLUDE (y), 3 * y + id % 3 AS plan FROM people;
    """
    features = shop_bench(plans, "people.plan -> plans.id").discover(target=target)
    assert features.names and not any("plan" in text for text in formulas_of(features))


def test_a_target_may_hold_a_subquery():
    target = "(SELECT count(*) FROM orders WHERE person = id AND kind = 'refund') >= 2"
    assert "refund" in formulas_of(shop_bench().discover(target=target, exclude=["y"]))[0]


def test_one_class_is_an_error():
    with pytest.raises(sqlfe.TaskError, match="only one value"):
        shop_bench("UPDATE people SET y = 1").discover()


def test_rows_without_a_label_are_not_learned_from_but_get_features():
    unlabelled = shop_bench("UPDATE people SET y = NULL WHERE id >= 250")
    features = unlabelled.discover(stages=PLAIN)
    assert features.findings.labelled_rows == 250
    assert features.formulas == shop_bench().discover(where="id < 250", stages=PLAIN).formulas
    assert len(unlabelled.applied(features)[features.names[0]]) == 300


@pytest.mark.parametrize(
    ("change", "classes"),
    [
        ("UPDATE people SET y = 2 WHERE id = 0", ("0", "1", "2")),
        ("ALTER TABLE people ALTER y TYPE BOOLEAN", ("false", "true")),
        ("ALTER TABLE people ALTER y TYPE ENUM('0', '1', 'unused') USING y::TEXT", ("0", "1")),
    ],
)
def test_a_lone_class_or_a_boolean_or_enum_label_works(change, classes):
    features = shop_bench(change).discover(holdout=0.2)
    assert features.findings.classes == classes
    assert "refund" in formulas_of(features)[0] and features.findings.holdout.with_features > 0.6
