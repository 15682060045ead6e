"""Every operator and random feature sets, exported and run on each engine against `transform`."""

import math
import os
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

import sqlfe
from sqlfe.compiler.dialects import DIALECTS
from sqlfe.formula.catalogue import CATALOGUE
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Choice, Column, Learned, Weights, call, constant, walk
from sqlfe.formula.operator import Kind, Over
from sqlfe.formula.operators import scores
from tests import operator_cases
from tests.compiler.plans import PLANS, planned, solved
from tests.exports.hostile import TEXTS
from tests.formulas import feature_set
from tests.random_formulas import random_formulas
from tests.worlds import random_world

NUMBERS = [None, 0.0, 1.0, -1.0, 0.1, -7.5, 2.0, 1e-9, 1e-200, -1e-120, 1e15, 7e49, -3e99, 1e200, math.nan]
# These take several times as long for a query, and get fewer.
SEED_STEPS = {"spark": 4, "trino": 4, "bigquery": 8, "snowflake": 8}
QUICK_SEEDS = 12


def agree(features, wh, engine):
    outcome = engine.verify(features, wh)
    assert outcome.ok, str(outcome)
    assert (outcome.dialect, outcome.rows) == (engine.dialect, wh.rows(features.context.root))


def single(columns, formulas, **roles):
    wh = sqlfe.connect(
        {"t": pa.table(columns)}, time_columns={}, roles={f"t.{name}": role for name, role in roles.items()}
    )
    return feature_set(Context(wh.schema, "t"), formulas), wh


def parents_and_children(children, formulas, cutoff=datetime(2024, 11, 3, 6)):
    ids = sorted(set(children["id"]))
    tables = {"p": pa.table({"id": ids, "as_of": [cutoff] * len(ids)}), "c": pa.table(children)}
    wh = sqlfe.connect(
        tables,
        relationships=[sqlfe.Relationship("p", "c", "id", "id")],
        time_columns={"c": "at"},
        roles={"c.x": "number"} if "x" in children else {"c.kind": "category"},
    )
    return feature_set(Context(wh.schema, "p", "as_of"), formulas), wh


def test_every_operator_agrees_or_is_refused_by_name(engine):
    context, cases = operator_cases.context(), operator_cases.cases()
    refused = {name for name, template in DIALECTS[engine.dialect].operators.items() if template is None}
    formulas = []
    for case in cases:
        if names := refused & {getattr(node, "op", None) for node in walk([case.formula])}:
            with pytest.raises(sqlfe.FormulaError, match="|".join(names)):
                feature_set(context, [case.formula]).to_sql(dialect=engine.dialect)
        else:
            formulas.append(case.formula)
    assert {getattr(node, "op", None) for node in walk(formulas)} >= CATALOGUE.keys() - refused
    agree(feature_set(context, formulas), operator_cases.warehouse(), engine)


def test_row_operators_agree_on_extreme_numbers(engine):
    pairs = [(x, y) for x in NUMBERS for y in NUMBERS]
    x, y = Column("x", Kind.NUMBER), Column("y", Kind.NUMBER)
    formulas = [
        call(name, *operands[: len(operator.takes)])
        for name, operator in CATALOGUE.items()
        if operator.over is Over.ROW and {*operator.takes, operator.gives} == {Kind.NUMBER}
        # These take counts, ages or scores, which have a narrower range.
        if name not in ("Share", "HalfLife") and operator not in scores.OPERATORS
        for operands in ((x, y, 3), (x, 2, y), (7, y, x))
        if operands[0] is x or len(operator.takes) > 1
    ]
    columns = {"n": range(len(pairs)), "x": [p[0] for p in pairs], "y": [p[1] for p in pairs]}
    agree(*single(columns, formulas, x="number", y="number"), engine)


@pytest.mark.parametrize(
    ("engine", "seed"),
    [
        pytest.param(dialect, seed, marks=() if seed < QUICK_SEEDS else pytest.mark.long)
        for dialect in DIALECTS
        for seed in range(0, 32, SEED_STEPS.get(dialect, 1))
    ],
    indirect=["engine"],
)
def test_random_feature_sets_agree(engine, seed):
    world = random_world(seed)
    agree(feature_set(world.context, random_formulas(world, seed)), world.warehouse, engine)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("seed", range(int(os.environ.get("SQLFE_TEST_WORLDS", "1"))))
def test_the_plans_for_many_cutoffs_agree(engine, seed, plan):
    world, formulas, _ = solved(seed)
    agree(planned(world.context, formulas, plan), world.warehouse, engine)


def test_weights_of_words_and_values_agree(engine):
    said = ["Mot é, Слово: mot!", "λέξη शब्द 数字 😀", "", "unknown", None]
    keys = tuple(
        f"{fold}:{word}" for fold in "01" for word in ("mot", "слово", "λέξη", "数", "😀", "unknown")
    )
    kind, values = Column("kind", Kind.CATEGORY), tuple(n / 7 for n in range(len(keys)))
    formulas = [
        Weights("Weight", kind, keys, values, 0.0, 0.0, fold=call("Fold", kind, 2), by_word=by_word)
        for by_word in (False, True)
    ]
    features, wh = single({"n": range(len(said)), "kind": said}, formulas, kind="category")
    assert len(set(features.transform(wh)["f1"].to_pylist())) == 4
    agree(features, wh, engine)


def test_a_long_list_is_picked_from(engine):
    formula = call("Pick", Column("x", Kind.NUMBER), *(n / 3 for n in range(600)))
    agree(*single({"n": [1, 2, 3], "x": [2.0, 600.0, None]}, [formula], x="number"), engine)


def test_hostile_values_stay_text(engine):
    kind = Column("kind", Kind.CATEGORY)
    texts = [*TEXTS, *(f"filler {n}" for n in range(40))]
    formulas = [
        *(Choice((call("Equals", kind, text),), (constant(text),), constant("no")) for text in TEXTS),
        Learned("Mean", kind, tuple(texts), tuple(n / 7 for n in range(len(texts))), -1.0, -2.0),
    ]
    features, wh = single({"n": range(len(TEXTS) + 1), "kind": [*TEXTS, None]}, formulas, kind="category")
    result = features.transform(wh)
    assert [result[f"f{n}"][n].as_py() for n in range(len(TEXTS))] == list(TEXTS)
    agree(features, wh, engine)


def test_numbers_read_as_categories_are_spelt_alike(engine):
    numbers = [0.0, -3.0, 0.1, 1e-4, 1.5e-5, 1e-5, 1234567.5, 12345678.5, 1e15, 1e16, -2.5e30, math.inf, None]
    columns = {
        "n": range(len(numbers)),
        "wide": numbers,
        "narrow": pa.array([0.1, 1234567.5, 1e-5, 7.0, *[None] * 9], pa.float32()),
        "exact": pa.array(range(len(numbers)), pa.int8()).cast(pa.decimal128(6, 2)),
        "flag": [n % 2 == 0 for n in range(len(numbers))],
    }
    # Neither service has 32-bit floats, and BigQuery's decimals have no scale of their own.
    lacking = {"bigquery": ("narrow", "exact"), "snowflake": ("narrow",)}.get(engine.dialect, ())
    names = [name for name in list(columns)[1:] if name not in lacking]
    agree(*single(columns, names, **dict.fromkeys(names, "category")), engine)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_ignore_the_session_zone(engine, zone):
    # The servers run in New York, where clocks changed on both of these days.
    days = (datetime(2024, 3, 10), datetime(2024, 11, 3))
    times = [day + timedelta(minutes=30 * step, microseconds=step) for day in days for step in range(16)]
    children = {
        "id": list(range(len(times))),
        "at": pa.array(times).cast(pa.timestamp("us", zone)),
        "x": [1] * 32,
    }
    parts = ("Age(at, cutoff)", "Days(at)", "DecimalTime(at)", "WeekDay(at)", "YearDay(at)")
    agree(*parents_and_children(children, [f"Max(c, {part})" for part in parts]), engine)


def test_constants_have_no_spread_and_no_trend(engine):
    children = {"id": [1] * 7, "at": [datetime(2024, 1, 1 + n * 3, n) for n in range(7)], "x": [5.4] * 7}
    spreads = ("StdDev(c, x)", "Slope(c, x, Age(at, cutoff))")
    features, wh = parents_and_children(children, [f"Equals({spread}, 0)" for spread in spreads])
    assert features.transform(wh).select(["f0", "f1"]).to_pylist() == [{"f0": 1, "f1": 1}]
    agree(features, wh, engine)


def test_a_long_chain_of_shared_steps_is_planned_at_once(engine):
    formula = Column("x", Kind.NUMBER)
    for _ in range(13):
        formula = call("Add", call("Root", formula), call("Logistic", formula))
    features, wh = single({"n": [1, 2], "x": [0.5, None]}, [formula], x="number")
    agree(features, wh, engine)
