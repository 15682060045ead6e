"""The thresholds of the Guided stage's summaries, contrasts, cohorts and learned weights."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import sqlfe
from sqlfe.formula.nodes import Aggregate, Column, walk
from sqlfe.formula.operator import Kind
from sqlfe.formula.printing import notation
from sqlfe.search.candidates import redundancy
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.stages.guided import (
    bags,
    cohorts,
    comparisons,
    contrasts,
    cross_fitting,
    summaries,
    weights,
)
from tests.switching import needs
from tests.thresholds.probes import NEVER, Offering, calls, categories, inside, normal, numbers, related


def offered(family, **columns):
    def listed(pool):
        return [notation(formula) for formula, _ in family(sqlfe.Guided().prepare(pool)[0])]

    return inside(listed, normal(100), tables={"rows": related(100, 5, **columns)})


def amounts(count):
    return {name: x + 10 for name, x in numbers(count, 500).items()}


@needs(summaries, MAX_MEASURES=NEVER, MAX_CATEGORIES=NEVER)
def test_a_wider_table_gets_no_more_summaries():
    wide, wider = (offered(summaries.overall, **amounts(n), **categories(n, 500)) for n in (13, 16))
    assert len(wide) == len(wider)


@needs(summaries, _PAIRED_MEASURES=NEVER, _LEADING=NEVER)
def test_products_and_slopes_are_for_the_first_few_numbers():
    products = [formula for formula in offered(summaries.overall, **amounts(8)) if " * " in formula]
    slopes = [formula for formula in offered(summaries.over_time, **amounts(8)) if "Slope" in formula]
    assert "x0" in products[0] and "x7" not in str(products) and 1 < len(slopes) < 5


@needs(summaries, _SAME_UNIT=-NEVER)
def test_only_numbers_of_one_range_are_subtracted():
    formulas = offered(summaries.overall, **amounts(2), grams=5_000 + 900 * normal(500, seed=7))
    assert [formula for formula in formulas if formula.startswith("Mean") and " - " in formula] == [
        "Mean(rows, x0 - x1)"
    ]


@needs(summaries, _FEW_CATEGORIES=NEVER)
def test_only_a_category_with_few_values_has_a_value_before_the_latest():
    formulas = str(offered(summaries.lagged, **categories(1, 500), shade=categories(1, 500, values=50)["c0"]))
    assert "c0" in formulas and "shade" not in formulas


@needs(summaries, _ON_TIME=0, _UNEVEN=NEVER)
def test_a_series_is_regular_if_each_step_has_one_row_on_time():
    daily = 24.0 * np.repeat(np.arange(30), 100)
    late = daily + np.random.default_rng(0).uniform(0, 11, len(daily))
    assert [summaries._step_of(ages, 100) for ages in (daily, late, daily[::5])] == [24, None, None]


@needs(summaries, _MIN_CUTOFFS=0)
def test_the_month_of_a_few_cutoffs_is_no_feature():
    def on_root(cutoffs):
        days = np.arange(400) % cutoffs * 900 // cutoffs
        return inside(
            lambda pool: list(summaries.on_root(pool.task, pool.task.root(), ["Month"])),
            normal(400),
            days=days,
        )

    assert on_root(40) and not on_root(4)


@needs(comparisons, MAX_COMPARISONS=NEVER)
def test_only_some_of_many_shared_columns_are_compared_with_the_roots():
    def tests(pool):
        return comparisons.against_root(root := pool.task.root(), root.children[0].scope)

    rows = related(100, 3, **categories(15, 300))
    assert 2 < len(inside(tests, normal(100), categories(15, 100), tables={"rows": rows})) < 10


def differences(columns):
    """How many of the means of the `columns` of a team's games are set against the other team's."""
    found = []

    def run(pool):
        route, scope = next(child for child in pool.task.root().children if child.scope.table == "games")
        means = dict.fromkeys((Aggregate("Mean", (column,), route) for column in scope.own_columns), 1)
        found.extend(
            contrasts.contrasts(pool.plus(pool.scored(means, "", informative_only=False)), pool.task.root())
        )

    home, away = np.random.default_rng(0).integers(0, 200, (2, 400))
    tables = {"matches": pd.DataFrame({"home": home, "away": away, "y": normal(400) > 0})}
    tables |= {
        "teams": pd.DataFrame({"team": range(200)}),
        "games": pd.DataFrame({"team": np.arange(400) % 200, **columns}),
    }
    links = [
        sqlfe.Relationship("teams", *link)
        for link in (("matches", "team", "home"), ("matches", "team", "away"), ("games", "team", "team"))
    ]
    sqlfe.discover(
        sqlfe.connect(tables, relationships=links),
        table="matches",
        target="y",
        stages=[SimpleNamespace(run=run)],
        holdout=0,
    )
    return len(found)


@needs(contrasts, _MIRRORED=NEVER)
@needs(redundancy, ALIKE=2)
def test_only_so_many_formulas_are_mirrored_and_no_near_copy():
    assert 20 < differences(numbers(60, 400)) < 60
    assert differences({name: normal(400) + x / 10 for name, x in numbers(5, 400).items()}) == 1


def against_cohorts(width, *, spread=3):
    """For so many measures and keys. The first key sets the level of every measure, by this `spread`."""
    keys, own = categories(width, 2_000, values=20), normal(2_000)
    level = spread * normal(20, seed=4)[np.unique(keys["c0"], return_inverse=True)[1]]
    rows = related(2_000, 1, **{name: x / 2 + own + level for name, x in numbers(width, 2_000).items()})

    def proposed(pool):
        return list(cohorts.against_cohorts(pool, pool.task.root(), pool.task.prior_residuals))

    return inside(
        proposed,
        own + normal(2_000, seed=6) > 0,
        keys,
        tables={"rows": rows},
        after=[sqlfe.Aggregates(99, ["Mean"])],
    )


@needs(cohorts, _LEADING=NEVER, _KEYS=NEVER, _PROPOSED=NEVER)
def test_more_measures_and_keys_cost_no_more_cohorts(monkeypatch):
    tried = calls(monkeypatch, cohorts, "_relative")
    assert 0 < len(against_cohorts(14)) < 4
    before = len(tried)
    against_cohorts(16)
    assert len(tried) == 2 * before


@needs(cohorts, _LEAST_GAIN=-NEVER)
def test_cohorts_that_do_not_differ_are_not_proposed():
    assert against_cohorts(2, spread=0) == []


@needs(cohorts, _JOINED_ROWS=NEVER)
def test_earlier_labels_are_not_set_against_a_mean_that_joins_billions_of_rows():
    def contrasted(rows):
        label = Column("y", Kind.NUMBER)
        scope = SimpleNamespace(table="ratings", path=[()])
        history = SimpleNamespace(scope=scope, sample=[label], aggregate=lambda *_: label, price=abs)
        task = SimpleNamespace(context=SimpleNamespace(root="ratings", target="y"))
        task.graph = SimpleNamespace(wh=SimpleNamespace(rows=lambda _: rows))
        pool = SimpleNamespace(
            task=task, evaluator=SimpleNamespace(profiler=SimpleNamespace(rows_each=lambda _: 50))
        )
        return list(cohorts.against_other_parents(pool, [history, history]))

    assert contrasted(1_000) and not contrasted(1_000_000)


@needs(cross_fitting, _REFITS=(1.0,))
def test_weights_are_learned_anew_so_that_most_rows_have_earlier_teachers():
    found = inside(lambda pool: cross_fitting.by_time(pool.task), normal(400), days=np.arange(400))
    assert found and found.folds.teaching.any(axis=0)[found.folds.of].mean() > 0.8


@needs(cross_fitting, _HASHED_COLUMNS=NEVER, _FOLDS=1)
def test_a_few_columns_part_the_rows_into_folds():
    found = inside(
        lambda pool: cross_fitting.by_entity(pool, pool.task.root(), []),
        normal(400),
        numbers(9, 400),
        days=None,
    )
    assert found and found.folds.teaching.mean() > 0.7
    assert sum(isinstance(node, Column) for node in walk([found.fold])) < 5


def sources(columns, people=500):
    def listed(pool):
        tables, root = sqlfe.Guided().prepare(pool), pool.task.root()
        return [source.values for source in weights._sources(pool, root, tables)]

    return inside(listed, normal(people), tables={"rows": related(people, 4, **columns)})


@needs(weights, _MANY_VALUES=0, _MOST_SOURCES=NEVER)
def test_weights_are_for_some_of_the_categories_with_many_values():
    assert sources(categories(2, 2_000, values=5)) == []
    assert 5 < len(sources(categories(16, 2_000, values=20))) < 16


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(weights, "_SCANNED_ROWS", 5_000)
    monkeypatch.setattr(weights, "_FITTED_CELLS", 1_000)
    monkeypatch.setattr(bags, "_JOINED_ROWS", 3_000)


def learned(pool):
    return [formula for formula, _ in weights.learned(pool, pool.task.root(), sqlfe.Guided().prepare(pool))]


def notes(people):
    """Three notes each, of which some speak of a refund, and the `rows` and `roles` that hold them."""
    random = np.random.default_rng(0)
    words = np.array(["Refund", *(f"word{n}" for n in range(15))])[random.integers(0, 16, (3 * people, 3))]
    y = (words == "Refund").any(axis=1).reshape(people, 3).sum(axis=1) + normal(people) / 2
    rows = related(people, 3, note=[" ".join(row) for row in words])
    return {"y": y, "tables": {"rows": rows}, "roles": {"rows.note": "text"}}


@needs(weights, _SCANNED_ROWS=NEVER, _FITTED_CELLS=NEVER)
@needs(bags, _JOINED_ROWS=NEVER)
def test_weights_read_only_so_many_rows_and_counts(monkeypatch, small_limits):
    assert len(sources(categories(6, 2_000, values=20))) == 3
    fits, counted = (
        calls(monkeypatch, weights.ridge, "cross_fit"),
        calls(monkeypatch, weights, "_shared_values"),
    )
    inside(learned, **notes(2_000))
    assert 500 < len(counted[0][0].owners) < 1_100 and 500 < fits[0][0].nnz <= 1_000


@needs(weights, _TELLING_WORDS=0)
def test_a_telling_word_is_counted_alone_as_its_sql_would():
    def counts(pool):
        formulas = [formula for formula in learned(pool) if formula.op == "Count"]
        believed, computed = (
            each.values(formulas) for each in (pool.evaluator, Evaluator(pool.evaluator.examples))
        )
        return {notation(f): believed[f].data.tolist() == computed[f].data.tolist() for f in formulas}

    agree = inside(counts, **notes(600))
    assert agree and "'refund'" in next(iter(agree)) and all(agree.values())


@needs(weights, _BULK=(0, 1))
def test_one_huge_label_sets_no_weight():
    def score(pool):
        values = pool.evaluator.values(learned(pool)[:1]).values()
        return [np.corrcoef(column.data, pool.task.y.clip(-9, 9))[0, 1] for column in values]

    data = notes(1_000)
    data["y"][0] = 1e6
    assert inside(score, **data) > [0.7]


@needs(weights, _MOST_CLASSES=NEVER)
def test_only_the_commonest_classes_get_weights():
    def outputs(pool):
        return weights._targets(pool.task, slice(None), SimpleNamespace(teaching=np.ones((600, 1), bool)))[0]

    names = inside(outputs, [f"k{min(n % 40, 29)}" for n in range(600)])
    assert "k29" in names and len(names) < 20


@needs(weights, _MOST_JOINT=NEVER)
def test_one_score_joins_no_more_categories_than_its_title_can_list():
    def joined(pool):
        pool = replace(
            pool, entries={f: replace(e, partition=SimpleNamespace(level=1)) for f, e in pool.entries.items()}
        )
        return [len(source.values) for source in weights._sources(pool, pool.task.root(), [])]

    (count,) = inside(joined, normal(300), facts=categories(15, 300), after=[Offering()])
    assert 5 < count < 15
