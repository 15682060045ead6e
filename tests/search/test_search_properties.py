"""The search on random warehouses. Set SQLFE_TEST_WORLDS to try more of them."""

import os

import numpy as np
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.formula.nodes import Applied, walk
from sqlfe.formula.operator import Kind
from tests.formulas import close_to, exported
from tests.interpreter import ON_ROW, OVER_ROWS, interpret
from tests.random_formulas import random_formulas
from tests.worlds import random_world

WORLDS = int(os.environ.get("SQLFE_TEST_WORLDS", "12"))
INTERPRETED = {*ON_ROW, *OVER_ROWS, "Count", "IsNull", "NotNull"}


class Evaluating:
    """A stage that only computes `formulas`, as the other stages would."""

    def __init__(self, formulas):
        self.formulas = formulas

    def run(self, pool):
        order = np.argsort(pool.evaluator.examples.positions)
        found = pool.evaluator.values(self.formulas)
        self.columns = [values.take(order).arrow().to_pylist() for values in found.values()]


@pytest.mark.parametrize("seed", range(100, 100 + WORLDS))
def test_the_search_computes_what_the_interpreter_does(seed):
    world = random_world(seed)
    stage = Evaluating(random_formulas(world, seed))
    sqlfe.discover(world.warehouse, **world.task, stages=[stage], holdout=0)
    assert stage.columns == list(map(close_to, interpret(stage.formulas, world.context, world.tables)))


def with_a_signal(world, seed):
    """The world with a label that follows two random formulas: two classes, three, or a number."""
    formulas = [formula for formula in random_formulas(world, seed) if formula.kind is Kind.NUMBER][:2]
    columns = np.array(interpret(formulas, world.context, world.tables), float)
    score = sum(np.unique(column, return_inverse=True)[1] for column in columns)
    score = score + np.random.default_rng(seed).normal(0, 0.2 * score.std() + 0.01, len(score))
    label = np.digitize(score, np.quantile(score, [[0.5], [0.3, 0.6]][seed % 3])) if seed % 3 < 2 else score
    root = world.tables[world.context.root]
    root = root.set_column(root.column_names.index("label"), "label", pa.array(label))
    return world.holding({**world.tables, world.context.root: root})


@pytest.mark.parametrize("seed", range(200, 200 + WORLDS // 3))
def test_what_the_default_search_finds_is_the_same_on_every_path(seed, tmp_path):
    world = with_a_signal(random_world(seed, rows=80), seed)
    features = sqlfe.discover(world.warehouse, **world.task, max_features=12)
    result = features.transform(world.warehouse).select(features.names).to_pydict()
    expected = {name: close_to(column) for name, column in result.items()}
    assert exported(features, world.tables).sort_by("row").select(features.names).to_pydict() == expected
    for name, formula in features.formulas.items():
        if all(node.op in INTERPRETED for node in walk([formula]) if isinstance(node, Applied)):
            assert interpret([formula], world.context, world.tables) == [expected[name]]
    features.save(tmp_path / "features.json")
    assert sqlfe.load(tmp_path / "features.json") == features
