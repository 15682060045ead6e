"""Every plan gives the interpreter's values. Set SQLFE_TEST_WORLDS to try more worlds."""

import os
from functools import cache

import pyarrow as pa
import pytest
from msgspec.structs import replace

import sqlfe
from sqlfe.computing.shapes import with_shapes
from sqlfe.formula.nodes import Aggregate, Column, Link
from sqlfe.formula.operator import Kind
from sqlfe.plan import needs, steps
from sqlfe.schema import Period, Storage
from tests.compiler.plans import DAY, PLANS, START, awkward, follow, planned, scanned, solved
from tests.formulas import close_to, exported, feature_set, parse
from tests.interpreter import interpret

SEEDS = range(int(os.environ.get("SQLFE_TEST_WORLDS", "6")))
AGE = "Age(at, cutoff)"
WEEK = f"where=[Within({AGE}, 7)]"
OF_NUMBERS = ("Sum", "Mean", "Min", "Max", "StdDev")


def columns(features, result):
    return [result[name].to_pylist() for name in features.names]


@pytest.mark.parametrize("seed", SEEDS)
def test_exports_and_runs(seed, monkeypatch):
    world, formulas, expected = solved(seed)
    plans = list(PLANS)[:: 1 if seed % 2 else -1]
    features = planned(world.context, formulas, plans[0])
    assert columns(features, exported(features, world.tables).sort_by("row")) == expected
    follow(plans[1], monkeypatch)
    assert columns(features, features.transform(world.warehouse)) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_the_search(seed):
    world, formulas, expected = solved(seed)
    assert scanned(world.warehouse, world.context, formulas) == expected


@cache
def awkward_formulas():
    _, context, tables = awkward()
    texts = [f"{op}(sales, x, {WEEK})" for op in OF_NUMBERS] + [f"Count(sales, {WEEK})", "StdDev(sales, x)"]
    texts += [f"Slope(sales, x, {AGE}, {WEEK})", f"MeanGap(sales, {AGE}, {WEEK})", f"Mean(sales, {AGE})"]
    texts += [f"DecayedMean(sales, x, HalfLife({AGE}, {days}))" for days in (0.1, 30)]
    texts += ["Latest(sales, x, Recency(at))", "Median(sales, x, where=[LastRows(Recency(at), 3)])"]
    formulas = [parse(text, context) for text in texts]
    week, label = formulas[0].where, Column("y", Kind.NUMBER)
    earlier, everyone = Link("labels", ("shop",), ("shop",), "earlier"), Link("sales", (), (), "all_sales")
    formulas += [Aggregate("Mean", (label,), (earlier,), where) for where in ((), week)]
    formulas += [Aggregate("Count", (), (everyone,), week), Aggregate("Count", (), (earlier,))]
    formulas.append(replace(formulas[1], route=(replace(formulas[1].route[0], days=14.0),), where=()))
    return formulas, list(map(close_to, interpret(formulas, context, tables)))


@pytest.mark.parametrize("plan", PLANS)
def test_ties_gaps_and_huge_values(plan, monkeypatch):
    (wh, context, tables), (formulas, expected) = awkward(), awkward_formulas()
    features = planned(context, formulas, plan)
    assert columns(features, exported(features, tables).sort_by("row")) == expected
    follow(plan, monkeypatch)
    assert columns(features, features.transform(wh)) == expected


def test_ties_gaps_and_huge_values_in_the_search():
    (wh, context, _), (formulas, expected) = awkward(), awkward_formulas()
    assert scanned(wh, context, formulas) == expected


@pytest.mark.parametrize(
    ("text", "few", "many"),
    [
        ("Count(sales)", "Tiles", "Tiles"),
        (f"Max(sales, x, {WEEK})", "Tiles", "Running"),
        (f"StdDev(sales, x, {WEEK})", "Running", "Running"),
        (f"DecayedCount(sales, HalfLife({AGE}, 7))", "Running", "Running"),
        ("Latest(sales, x, Recency(at))", "last 1", "last 1"),
        (f"Median(sales, x, {WEEK})", "7 days", "7 days"),
        ("Median(sales, x)", "all", "all"),
        ("Count(sales, where=[Above(x, this.y)])", "all", "all"),
    ],
)
def test_the_step_follows_the_operator_and_the_cutoffs(text, few, many):
    context = awkward()[1]
    formula = parse(text, context)

    def chosen(cutoffs):
        (step,) = steps.steps(context, formula.route, [formula], cutoffs)
        if not isinstance(step, steps.Join):
            return type(*steps.tiled(step.merged, step.cutoffs, 1)).__name__
        days = step.route[-1].days
        return f"last {step.last}" if step.last else f"{days:g} days" if days else "all"

    assert list(map(chosen, (1, 52, 5000))) == ["all", few, many]


def test_only_large_tables_with_many_cutoffs_save_a_shape(monkeypatch):
    wh, context, _ = awkward()
    formulas = [parse("Count(sales)", context)]
    assert with_shapes(wh, context, formulas) == context
    monkeypatch.setattr(steps, "MANY_JOINED", 100)
    assert with_shapes(wh, context, formulas).cutoffs_each == (("sales", 8),)
    monkeypatch.setattr(steps, "MANY_CUTOFFS", 9)
    assert with_shapes(wh, context, formulas) == context


def test_ten_tiled_features_stay_short():
    context = awkward()[1]
    texts = [f"{op}(sales, x, where=[Within({AGE}, {days})])" for op in OF_NUMBERS[:4] for days in (7, 30)]
    formulas = [parse(text, context) for text in (*texts, "Count(sales)", f"SinceLast(sales, {AGE})")]
    assert len(needs.inputs(formulas)) == 10
    sql = planned(context, formulas, "tiles").to_sql()
    assert "sales_tiles" in sql
    assert sql.count("\n") < 150


def test_one_key_with_very_many_cutoffs_among_many_with_one_is_seen(monkeypatch):
    _, context, tables = awkward()
    shops = [1] * 100 + list(range(2, 200))
    labels = pa.table({"shop": shops, "at": [START + row * DAY for row in range(len(shops))]})
    wh = sqlfe.connect({"labels": labels, "sales": tables["sales"]}, relationships=[], threads=1)
    monkeypatch.setattr(steps, "MANY_JOINED", 100)
    assert with_shapes(wh, context, [parse("Count(sales)", context)]).cutoffs_each == (("sales", 34),)


@pytest.mark.parametrize(
    ("storage", "period", "zone"),
    [
        (Storage.TIMESTAMP, Period.DAY, None),
        (Storage.TIMESTAMP, Period.HOUR, None),
        (Storage.TIMESTAMP, Period.MONTH, "Asia/Tokyo"),
        (Storage.DATE, Period.WEEK, None),
        (Storage.DATE, None, "America/New_York"),
    ],
)
def test_rows_that_stand_for_periods_merge_as_they_join(storage, period, zone):
    _, context, tables = awkward()
    changes = {"sales": {"storage": storage, "period": period}, "labels": {"zone": zone}}

    def changed(table):
        fields = (replace(f, **changes[table.name]) if f.name == "at" else f for f in table.fields)
        return replace(table, fields=tuple(fields))

    context = replace(
        context, schema=replace(context.schema, tables=tuple(map(changed, context.schema.tables)))
    )
    if storage is Storage.DATE:
        days = tables["sales"]["at"].cast(pa.date32(), safe=False)
        tables = tables | {"sales": tables["sales"].set_column(1, "at", days)}
    texts = ["Count(sales)", f"Max(sales, x, where=[Within({AGE}, 14)])", f"SinceLast(sales, {AGE})"]
    texts += ["Latest(sales, x, Recency(at))", f"DecayedCount(sales, HalfLife({AGE}, 3))"]
    formulas = [parse(text, context) for text in texts]
    joined, merged = (
        columns(features, exported(features, tables).sort_by("row"))
        for features in (feature_set(context, formulas), planned(context, formulas, "tiles"))
    )
    assert merged == list(map(close_to, joined))


def test_hundreds_of_merged_features_stay_within_the_columns_of_postgres():
    context = awkward()[1]
    texts = (f"Slope(sales, x, {AGE}, where=[Above(x, {least})])" for least in range(260))
    sql = planned(context, [parse(text, context) for text in texts], "tiles").to_sql(dialect="postgres")
    assert "sales_tiles_2" in sql
