"""The thresholds of the Guided stage's cubes, plans and rounds."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.formula.nodes import Aggregate, Column, call
from sqlfe.formula.operator import Kind
from sqlfe.formula.printing import notation
from sqlfe.scoring.coarse import bin_numbers
from sqlfe.scoring.gain import Residuals
from sqlfe.search.stages.guided import cubes, planning, proposals, related_tables, rounds, splits, trend
from sqlfe.search.task.values import Values
from tests.switching import needs
from tests.thresholds.probes import NEVER, NOW, categories, inside, normal, numbers, related

N = 2_000
X = Column("x", Kind.NUMBER)


def first_cubes(pool):
    return planning.Planner(sqlfe.Guided(operators=["Selection", "Within"]).prepare(pool)).first(1)


def proposed(rows, truth):
    """What each cube of the first round proposes for a target that follows the rows' `truth`."""

    def propose(pool):
        found = (query.propose([pool.task.prior_residuals], frozenset())[0] for query in first_cubes(pool))
        return [[proposal.formula for proposal in each] for each in found]

    totals = np.bincount(rows.id, truth, N)
    return inside(propose, totals + totals.std() * normal(N, seed=9) / 3, tables={"rows": rows})


@needs(cubes, _EDGE=0)
def test_no_test_is_proposed_where_all_rows_count_alike():
    rows = related(N, 30, **categories(1, 30 * N))
    rows = rows[np.arange(30 * N) % 30 <= rows.id % 30]
    assert not any(proposed(rows, np.ones(len(rows))))


def counts_among(formulas):
    return [formula for formula in formulas if formula.op == "Count"]


@needs(cubes, _NEIGHBOURS=NEVER)
def test_a_count_is_proposed_with_its_best_threshold_from_each_side_only():
    rows = related(N, 10, x=normal(10 * N))
    counts = counts_among(proposed(rows, rows.x > 0)[-1])
    assert Counter(count.where[0].op for count in counts) == {"Above": 1, "AtMost": 1}


@needs(cubes, _NEIGHBOURING_WINDOWS=NEVER)
def test_a_count_is_proposed_over_its_two_best_windows():
    rows = related(N, 20)
    counts = counts_among(proposed(rows, (NOW - rows["at"]).dt.days < 90)[0])
    assert len(counts) == 2 and notation(counts[0]) == "Count(rows where last 90 days)"


def effects_of(columns):
    """Each category's values push the target up or down by turns."""
    return sum(np.unique(column, return_inverse=True)[1] % 2 * 2 - 1 for column in columns.values())


@needs(cubes, PROPOSALS_PER_CUBE=NEVER)
def test_a_cube_proposes_only_its_best():
    columns = categories(1, 20 * N, values=24)
    assert 5 < max(map(len, proposed(related(N, 20, **columns), effects_of(columns)))) < 20


def played(y, own=None, **data):
    def play(pool):
        game = rounds.Rounds(pool, frozenset())
        game.play(first_cubes(pool))
        return game.pool.built

    return inside(play, y, own, **data)


@needs(rounds, _PER_ROUND=NEVER)
def test_a_round_takes_only_so_many_before_the_judge_looks_again():
    columns = categories(5, 60_000, values=16)
    rows = related(6_000, 10, **columns)
    built = played(np.bincount(rows.id, effects_of(columns)) + 0.5, tables={"rows": rows})
    assert 20 < sum(entry.adds for entry in built) <= 30


@needs(rounds, _BEST_ALONE=0)
def test_the_cause_is_found_though_a_proxy_leaves_nothing_to_explain():
    rows = related(N, 10, **categories(1, 10 * N))
    cause = np.bincount(rows.id, rows.c0 == "v1")
    built = played(cause + 2 * normal(N), {"proxy": 3 * cause + 0.5}, tables={"rows": rows})
    assert "Count(rows where c0 = 'v1')" in [notation(entry.formula) for entry in built]


@needs(rounds, _has_paid=lambda *_: True)
def test_the_best_of_thousands_is_not_taken_from_noise():
    rows = related(N, 10, **numbers(6, 10 * N), **categories(6, 10 * N, values=12))
    assert played(normal(N, seed=5), tables={"rows": rows}) == []


@needs(rounds, _LUCK=0)
def test_a_proposal_that_barely_pays_its_price_may_be_luck():
    x = normal(N)
    residuals, codes = Residuals.of_prior(x / 5 + normal(N, seed=1), 0), bin_numbers(x)
    prices = (residuals.sure_gain(codes, False) - margin for margin in (1, 10))
    paid = [
        rounds._has_paid(SimpleNamespace(built=[]), [proposals.Proposal(X, p, codes)], residuals)
        for p in prices
    ]
    assert paid == [False, True]


@needs(proposals, PRICE_SHARE=0)
def test_a_dearer_proposal_must_gain_more():
    x, noise = normal(2, N)
    y = x / 5 + noise
    cheap, dear = (proposals.Proposal(X, p, bin_numbers(x + share * y)) for p, share in ((5, 0), (25, 0.01)))
    residuals = Residuals.of_prior(y, 0)
    assert residuals.gain(dear.codes, False) > residuals.gain(cheap.codes, False)
    assert proposals.ranked([dear, cheap], residuals)[0][1] is cheap


@pytest.fixture(scope="module")
def table():
    """A related table with six measures, which outlives its rows."""
    data = {"tables": {"rows": related(50, 4, **numbers(6, 200))}}
    return inside(lambda pool: sqlfe.Guided().prepare(pool)[0], normal(50), **data)


def planner(table, count):
    """For so many splits, each of one test. Gives their table too."""
    table = replace(table, splits=[splits.choices([call("Above", X, n)]) for n in range(count)])
    return planning.Planner([table]), table


@needs(planning, _MAX_CUBES=NEVER, _FULL_CUBES=NEVER, _MEASURES=NEVER)
def test_the_first_round_counts_under_many_splits_and_sums_a_few_measures_under_some(table):
    wide, wider = (planner(table, count)[0].first(1) for count in (150, 300))
    assert len(wide) == len(wider) > 2 * sum(bool(query.measures) for query in wide)
    assert 1 < len(wide[0].measures) < len(table.measures)


@needs(planning, _THRIFT=0)
def test_labels_that_repeat_each_other_get_fewer_cubes(table):
    assert len(planner(table, 150)[0].first(16)) < len(planner(table, 150)[0].first(1)) / 2


@needs(planning, _CUBES_UNDER=NEVER, _SPLITS_UNDER=NEVER)
def test_a_later_round_shares_a_few_cubes_among_its_leaders(table):
    plan, table = planner(table, 40)
    tests = [split.arms for split in table.splits[:20]]
    queries = plan.under([proposals.Proposal(X, 0, None, False, table, where) for where in tests])
    assert len(queries) < 20 and {tests[0], tests[1]} <= {query.where for query in queries}


@needs(related_tables, CUBE_ROWS=NEVER, CUBE_ROWS_EACH=0)
def test_a_cube_reads_a_part_of_a_large_table_but_some_rows_for_each_example(table):
    def share(examples):
        return replace(table, joined=SimpleNamespace(owners=range(examples), size=1_000_000)).affordable_share

    assert share(1_000) < 0.2 and share(100_000) >= 1


@needs(related_tables, MAX_TABLES=NEVER)
def test_only_the_nearest_of_very_many_nested_tables_are_stored(monkeypatch):
    def stored(count):
        child = SimpleNamespace(scope=SimpleNamespace(children=[]))
        root = SimpleNamespace(children=[SimpleNamespace(scope=SimpleNamespace(children=[child] * count))])
        return inside(lambda pool: len(related_tables.related_tables(pool, root, (), None)), normal(50))

    table = SimpleNamespace(joined=SimpleNamespace(size=1))
    monkeypatch.setattr(related_tables, "_related_table", lambda *_: table)
    assert stored(30) == stored(60)


@needs(related_tables, MAX_NESTED=NEVER)
def test_only_the_best_nested_aggregates_are_stored():
    def stored(pool):
        ((route, scope),), (entry,) = pool.task.root().children, pool.native
        inner = (Aggregate("Count", (), route, (call("Above", X, n),)) for n in range(20))
        built = [replace(entry, formula=Aggregate("Max", (f,), route), stage="built") for f in inner]
        return related_tables._most_promising(SimpleNamespace(built=built), scope, [], frozenset())

    assert 2 < len(inside(stored, normal(50), numbers(1, 50), tables={"rows": related(50, 2)})) < 10


@needs(related_tables, _RANKED_ROWS_EACH=NEVER)
def test_hundreds_of_rows_each_are_not_ranked():
    def recency(each):
        data = {"tables": {"rows": related(40, each)}}
        return inside(lambda pool: sqlfe.Guided().prepare(pool)[0].recency, normal(40), **data)

    assert recency(30) and not recency(300)


@needs(splits, MAX_VALUES=NEVER, _QUANTILES=64)
def test_a_split_tests_common_values_and_round_thresholds_only():
    codes = Values.of(pa.array(categories(1, N, values=100)["c0"]))
    assert 10 < len(splits.by_values(Column("c", Kind.CATEGORY), codes).arms) < 30
    cuts = [arm.args[1].value for arm in splits.by_values(X, Values(np.arange(N) / 20)).arms]
    assert len(cuts) > 4 and not any(cut % 5 for cut in cuts)


def has_trend(rise, *, rows=N, cutoffs=100, drift=0):
    time, (size, noise, blur) = np.arange(rows) % cutoffs / cutoffs, normal(3, rows)
    own = {"size": size, "tenure": drift * time + blur}
    return inside(trend.has_trend, size + rise * time + noise, own, days=400 * time)


@needs(trend, _MIN_CUTOFFS=0, _MIN_ROWS=0, _EXPLAINED=0)
def test_a_trend_needs_some_slope_some_cutoffs_and_some_rows():
    assert has_trend(3)
    assert not (has_trend(0.2) or has_trend(3, cutoffs=4) or has_trend(3, rows=900))


@needs(trend, _STEADY=0)
def test_a_drifting_column_does_not_hide_a_trend():
    assert has_trend(3, drift=100)
