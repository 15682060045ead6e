"""The thresholds of the prior, the pool, the judge, and the stages that draw formulas blindly."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import sqlfe
from sqlfe.formula.nodes import Aggregate, Weights, call, constant
from sqlfe.formula.printing import notation
from sqlfe.search import options
from sqlfe.search.candidates import judge, parts, prior, stability
from sqlfe.search.candidates import pool as pools
from sqlfe.search.stages import aggregates, trees
from tests.bench import formulas_of
from tests.switching import needs
from tests.thresholds.probes import (
    NEVER,
    Offering,
    calls,
    categories,
    crowded,
    inside,
    normal,
    numbers,
    related,
    searched,
)


def drawn(stage, people=200, **columns):
    rows = related(people, 5, **columns)
    return list(inside(stage.draw, normal(people), tables={"rows": rows}, days=None))


@needs(prior, MAX_TESTS=9)
def test_a_selection_names_at_most_three_tests():
    formulas = drawn(sqlfe.Aggregates(500, ["Count", "Selection"]), **categories(4, 1_000, values=2))
    assert max(len(formula.where) for formula in formulas) == 3


@needs(prior, _MODE_VALUES=NEVER)
def test_a_category_of_hundreds_of_values_has_no_mode():
    columns = categories(1, 10_000) | {"shade": categories(1, 10_000, values=700)["c0"]}
    assert list(map(notation, drawn(sqlfe.Aggregates(9, ["Mode"]), 2_000, **columns))) == ["Mode(rows, c0)"]


@needs(prior, _MAX_GAP=500)
def test_drawing_ends_soon_after_the_last_formula(monkeypatch):
    passes = calls(monkeypatch, prior.Prior, "_at_root")
    assert len(drawn(sqlfe.Aggregates(9, ["Count"]))) == 1 and len(passes) < 100


@needs(parts, FEW_ENTITIES=0)
def test_a_value_that_five_people_have_is_not_written_into_a_formula():
    def kept(pool):
        (name,) = pool.task.root().looked_up
        tests = (call("Flag", call("Equals", name, value)) for value in ("rare", "usual"))
        return [notation(e.formula) for e in pool.scored(dict.fromkeys(tests, 1), "", informative_only=False)]

    names = ["rare"] * 5 + ["usual"] * 200 + ["other"] * 200
    assert ["usual" in formula for formula in inside(kept, normal(405), facts={"kind": names})] == [True]


@needs(pools, _THOROUGH_CELLS=NEVER, _GRID_COST=1)
def test_many_formulas_get_the_quick_optimiser_and_for_numbers_sooner(monkeypatch):
    def is_quick(y):
        seen, partition = [], pools.partition_numbers
        monkeypatch.setattr(pools, "partition_numbers", lambda *a, quick: seen.append(quick) or partition(*a))
        searched(y, facts=numbers(6, 1_000), stages=[Offering()], max_features=0)
        monkeypatch.setattr(pools, "partition_numbers", partition)
        return set(seen)

    assert (is_quick(normal(1_000) > 0), is_quick(normal(1_000))) == ({False}, {True})


@needs(judge, MIN_ROWS=0)
def test_a_dozen_rows_are_not_judged():
    y = np.arange(12.0) + 0.5
    found = searched(y, facts={"x": y + normal(12)}, stages=[Offering()])
    assert len(found) == 1 and found.findings.selection == ()


@needs(judge, _JUDGED=NEVER)
def test_a_fuller_pool_makes_the_judge_no_wider():
    def widths(pool):
        return [len(judge.judged_entries(crowded(crowded(pool, n, "native"), n, "built"))) for n in (50, 90)]

    assert len(set(inside(widths, normal(50), numbers(1, 50)))) == 1


@needs(judge, _SELECTION_ROWS=NEVER, _MANY_ROWS=NEVER)
def test_many_rows_cost_the_selection_fewer_fits_and_no_more_rows():
    few, many, more = (inside(judge.Judge.of_selection, normal(rows)).folds for rows in (500, 20_000, 30_000))
    assert len(many) == len(more) and len(set(many)) < len(set(few))


@needs(judge, _FEWEST_COLUMNS=0)
def test_noise_beside_the_only_cause_neither_helps_nor_harms():
    def losses(pool):
        entries = pools.best_first(pool.native)
        return [judge.Judge.of_first(pool, 4_000).fit(entries[:n]).losses.mean() for n in (1, 2, 3, 4)]

    own = numbers(4, 4_000)
    alone, *beside = inside(losses, np.sin(3 * own["x0"]) + normal(4_000) / 10, own)
    assert beside == pytest.approx([alone] * 3, rel=0.1)


@needs(stability, _LATEST_SHARE=1)
def test_a_category_lasts_if_its_values_stopped_being_new():
    days = np.arange(4_000) % 8
    shop = np.random.default_rng(0).integers(0, np.where(days, 20, 5)).astype(str)
    data = {"facts": {"shop": np.char.add("s", shop)}, "days": 30 * days, "after": [Offering()]}
    assert len(inside(lambda pool: stability.lasting(pool, pool.built), normal(4_000), **data)) == 1


@needs(stability, _learns=lambda formula: False)
def test_weights_that_sharpen_over_time_do_not_count_as_drifting():
    def steadiness(pool):
        (entry,) = pool.built
        weights = Weights("Weight", constant("a"), ("0:a",), (1.0,), 0.0, 0.0, "y", fold=constant(0))
        return stability.steadiness(pool.task, [entry, replace(entry, formula=weights)])

    days = np.arange(2_000) % 8 * 30
    plain, learned = inside(
        steadiness, normal(2_000), facts={"x": days * normal(2_000)}, days=days, after=[Offering()]
    )
    assert plain < 0.8 < learned


@needs(options, _FEW_RELATED_ROWS=NEVER, _FEW_ROOT_ROWS=NEVER)
def test_the_default_draws_fewer_formulas_from_larger_tables():
    def candidates(**rows):
        graph = SimpleNamespace(wh=SimpleNamespace(rows=rows.get), context=SimpleNamespace(cutoff=None))
        child = SimpleNamespace(scope=SimpleNamespace(table="related"))
        root = SimpleNamespace(graph=graph, table="root", children=[child])
        return options.default_stages(root, "trees")[0].candidates

    assert (
        candidates(root=999, related=9_999)
        > candidates(root=99_999, related=9_999)
        > candidates(root=99_999, related=10**7)
    )


@needs(aggregates, _sums_ages=lambda formula: False)
def test_ages_are_averaged_but_not_summed():
    rows = related(300, 5).sample(900, random_state=0)
    y = np.bincount(rows.id, (rows["at"].max() - rows["at"]).dt.days, 300) + 0.5
    stage = sqlfe.Aggregates(9, ["Sum", "Mean", "Age"])
    assert formulas_of(searched(y, tables={"rows": rows}, stages=[stage], max_features=None)) == [
        "Mean(rows, Age(at))"
    ]


def without_echoes(people, each=10):
    """Which counts are computed: of all rows, and of those that are usual, halved or rare."""

    def kept(pool):
        ((route, scope),) = pool.task.root().children
        x = scope.own_columns[-1]
        tests = {"all": (), "usual": (-2.5,), "half": (0,), "rare": (3.3,), "rare_too": (3.301,)}
        counts = {
            Aggregate("Count", (), route, tuple(call("Above", x, c) for c in tests[n])): n for n in tests
        }
        return [counts[formula] for formula in aggregates._without_echoes(pool, dict.fromkeys(counts, 1))]

    rows = related(people, each, x=normal(people * each)).sample(frac=0.8, random_state=0)
    return inside(kept, normal(people), tables={"rows": rows})


@needs(aggregates, _ECHO=9, _VARIED_ROWS=0)
def test_a_selection_that_echoes_a_cheaper_formula_is_not_computed_unless_too_rare_to_tell():
    assert without_echoes(8_000) == ["all", "half", "rare", "rare_too"]


@needs(aggregates, _GLANCE_SHARE=9, _GLANCE_ROWS=NEVER)
def test_echoes_are_looked_for_only_where_that_costs_a_small_part_of_computing_them():
    assert "usual" in without_echoes(2_500)
    assert "usual" not in without_echoes(2_500, each=150)


@needs(aggregates, _NOVELTY=0, _COSTLY_NOVELTY=0)
def test_the_more_a_selection_costs_the_more_it_must_differ():
    def limits(pool):
        ((route, scope),) = pool.task.root().children
        x = scope.own_columns[-1]
        return [
            aggregates._echo_limit(
                Aggregate(op, (x,), route, (call("Above", x, 0),)),
                SimpleNamespace(rows_each=lambda _, n=n: n),
            )
            for op, n in (("Mean", 1), ("Mean", 100), ("Median", 100))
        ]

    cheap, long, costly = inside(limits, normal(50), tables={"rows": related(50, 3, x=normal(150))})
    assert cheap > long > costly


@needs(trees, MAX_TREES=NEVER)
def test_a_million_trees_are_refused():
    with pytest.raises(sqlfe.TaskError, match="count"):
        sqlfe.Trees(10**6)


@pytest.fixture
def few_cells(monkeypatch):
    monkeypatch.setattr(trees, "_MAX_CELLS", 1_000)


@needs(trees, _MAX_CELLS=NEVER, _MIN_VARIABLES=0)
def test_trees_draw_from_the_variables_that_fit_but_from_some_dozens(monkeypatch, few_cells):
    grown = calls(monkeypatch, trees, "grow_trees")
    searched(normal(200) > 0, numbers(70, 200), stages=[sqlfe.Trees(1)], days=None)
    assert 20 < len(grown[0][0]) < 70


@needs(trees, _NAMED_VARIABLES=NEVER)
def test_a_large_tree_is_named_after_its_first_variables():
    own = {name: (x > 0) * 1.0 for name, x in numbers(5, 4_000).items()}
    found = searched(sum(own.values()) > 2, own, stages=[sqlfe.Trees()], days=None, max_features=None)
    assert max(formula.count("x") for formula in formulas_of(found)) == 3
