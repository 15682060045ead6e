"""The thresholds of the Interactions stage."""

from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pyarrow as pa
import pytest

from sqlfe.formula.nodes import Column
from sqlfe.formula.operator import Kind
from sqlfe.search.stages.interactions import (
    candidates,
    groups,
    linear_screen,
    loop,
    operands,
    pairs,
    recipes,
    screens,
    stage,
    tree_screen,
)
from sqlfe.search.task.values import Values
from tests.interactions.tables import search
from tests.switching import needs
from tests.thresholds.probes import NEVER, calls, categories, inside, normal, numbers, related


def operand(data, name="x"):
    values = Values.of(pa.array(data))
    return operands.Operand(Column(name, Kind.CATEGORY if values.is_category else Kind.NUMBER), values)


def with_products(rows, width=6):
    columns = numbers(width, rows)
    return columns | {"y": sum(a * b for a, b in pairwise(columns.values())) + normal(rows) / 2}


@needs(candidates, _MAX_CELLS=NEVER)
def test_categories_are_crossed_only_if_each_cell_can_hold_rows():
    couples = (tuple(map(operand, categories(2, 2_000, values).values())) for values in (5, 40))
    assert list(map(candidates._can_cross, couples)) == [True, False]


@needs(groups, MAX_KEYS=NEVER)
def test_a_learned_table_holds_only_the_commonest_keys():
    assert (
        500 < len(groups.frequency(operand([f"k{n % 2_000}" for n in range(30_000)])).formula().keys) < 2_000
    )


@needs(operands, _SHAPE_ROWS=NEVER)
@needs(linear_screen, _BOUND_ROWS=NEVER)
def test_the_first_rows_settle_bounds_and_scales():
    x = normal(5_000)
    longer = np.r_[x, 9 * x]
    assert operand(x).standard == operand(longer).standard
    assert np.array_equal(*(linear_screen._as_inputs([Values(data)])[0, :5_000] for data in (x, longer)))


@needs(pairs, _BINNED_ROWS=NEVER)
@needs(screens, _SAMPLES_HELD=NEVER)
def test_more_rows_cost_the_pairs_and_the_screens_no_more(monkeypatch):
    measured, fitted = (
        calls(monkeypatch, pairs.interaction, "information"),
        calls(monkeypatch, linear_screen, "Fitted"),
    )
    for rows in (9_000, 12_000):
        search(with_products(rows, 2), "linear", rounds=0, sample=100)
    assert len(measured[0][2]) == len(measured[1][2]) and len(fitted[0][1]) == len(fitted[1][1])


@pytest.fixture
def few_cells(monkeypatch):
    monkeypatch.setattr(loop, "_RANKED_CELLS", 8_000)
    monkeypatch.setattr(stage, "_FILTER_CELLS", 8_000)


@needs(loop, _RANKED_CELLS=NEVER)
@needs(stage, _FILTER_CELLS=NEVER)
def test_wide_tables_are_filtered_and_ranked_on_fewer_rows(monkeypatch, few_cells):
    filtered, ranked = calls(monkeypatch, stage, "usage"), calls(monkeypatch, pairs.interaction, "explained")
    search(with_products(1_000, 20), "linear", rounds=1, sample=200, columns=5)
    assert filtered[0][0].size <= 8_000 and 5 * ranked[0][0].size <= 8_000


@needs(loop, _REST=0)
def test_a_pair_that_gave_nothing_sits_out_the_next_round(monkeypatch):
    tried = calls(monkeypatch, candidates.Builder, "combined")
    search(numbers(12, 300) | {"y": normal(300)}, "linear", rounds=2, pairs=12)
    first, second = (set(args[1][3:]) for args in tried)
    assert first and not first & second


@needs(pairs, _MOST_USED=1)
def test_one_strong_column_does_not_take_every_pair():
    chosen = pairs.varied(combinations(range(30), 2), 24)
    assert len(chosen) == 24 and max(Counter(np.ravel(chosen)).values()) < 10


@needs(recipes, _DWARFING=NEVER, _UNLIKE=0)
def test_a_sum_is_tried_raw_standardised_or_both_as_the_spreads_call_for():
    def sums(scale):
        a, b = operand(normal(500)), operand(scale * normal(500)[::-1])
        usable = recipes.usable(2, recipes.TREES, {"Add", "Standard"})
        return [
            "standard" if recipe in recipes.RICHER_BINARY else "raw"
            for recipe in usable
            if recipe.suits(a, b)
        ]

    assert [sums(scale) for scale in (1, 5, 100)] == [["raw"], ["raw", "standard"], ["standard"]]


@needs(linear_screen, _TRIALS=0.01)
def test_the_best_of_hundreds_of_tries_is_no_feature_for_noise(monkeypatch):
    kept = calls(monkeypatch, linear_screen.LinearScreen, "kept")
    search(numbers(8, 500) | {"y": normal(500)}, "linear", rounds=3)
    assert kept[0][1] == ()


@needs(linear_screen, _WORTH_KEEPING=0)
def test_a_feature_that_a_later_one_makes_idle_is_dropped():
    def kept(pool):
        (x,) = stage.starting_operands(pool, 9)
        screen = linear_screen.LinearScreen(pool, [x], linear_screen.LinearScreen.settings)
        for name, data in (("rough", np.abs(x.values.data)), ("exact", x.values.data**2)):
            screen.offer([operand(data, name)])
        return len(screen.features), [feature.formula.name for feature in screen.kept(screen.features)]

    x = np.random.default_rng(1).uniform(-2, 2, 1_000)
    assert inside(kept, x**2 + normal(1_000) / 2, {"x": x}, model="linear") == (2, ["exact"])


@needs(tree_screen, _UNSEEN_MARGIN=-NEVER, _TRIAL_ROUNDS=0, _likest=lambda *_: [])
def test_trees_get_no_feature_that_only_repeats_the_one_cause():
    for seed in range(4, 7):
        columns = numbers(20, 300, seed)
        assert search(columns | {"y": columns["x0"] + normal(300, seed=99)}).names == []


@needs(tree_screen, _ROWS_EACH=1, _MOST_HELD=NEVER)
def test_trees_hold_more_features_for_more_rows_up_to_a_few_dozen():
    def room(pool):
        return tree_screen.TreeScreen(
            pool, stage.starting_operands(pool, 9), tree_screen.TreeScreen.settings
        )._most

    few, many, more = (inside(room, normal(rows), numbers(2, rows)) for rows in (400, 2_000, 4_000))
    assert few < many == more


@needs(stage, _REPORTED_PAIRS=NEVER)
def test_the_findings_list_only_the_best_pairs():
    assert 10 < len(search(with_products(4_000, 30), rounds=0).findings.interactions) <= 20


@needs(stage, _MIN_ROWS=0)
def test_nothing_is_tried_on_a_dozen_rows():
    assert search(with_products(12, 2), "linear").findings.candidates == 0


@needs(stage, _SYNERGY_FOR_TREES=0)
def test_beside_related_tables_only_a_linear_model_gets_weak_interactions_built():
    def tried(model):
        def run(pool):
            return sum(
                getattr(each, "tried", 0) for each in stage.default_stage(pool.task.root(), model).run(pool)
            )

        own = numbers(2, 2_000)
        y = own["x0"] * own["x1"] / 4 + normal(2_000) > 0
        return inside(run, y, own, tables={"rows": related(2_000, 1)}, model=model)

    assert tried("linear") and not tried("trees")
