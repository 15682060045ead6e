"""Random formulas on random warehouses. Set SQLFE_TEST_WORLDS to try more of them."""

import os
from functools import cache

import pytest

import sqlfe
from tests.compiler.past import Past
from tests.formulas import close_to, exported, feature_set
from tests.interpreter import interpret
from tests.random_formulas import random_formulas
from tests.worlds import random_world

SEEDS = range(int(os.environ.get("SQLFE_TEST_WORLDS", "30")))


@pytest.fixture(scope="module", params=SEEDS)
def seed(request):
    return request.param


@cache
def solved(seed):
    """A world, random features on it, and the interpreter's values for them."""
    world = random_world(seed)
    features = feature_set(world.context, random_formulas(world, seed))
    columns = interpret(features.formulas.values(), world.context, world.tables)
    return world, features, dict(zip(features.names, map(close_to, columns), strict=True))


def test_transform_equals_the_interpreter(seed):
    world, features, expected = solved(seed)
    result = features.transform(world.warehouse)
    assert result.column_names == world.tables[world.context.root].column_names + features.names
    assert result.select(features.names).to_pydict() == expected


def test_exported_sql_on_a_fresh_connection_equals_the_interpreter(seed):
    world, features, expected = solved(seed)
    result = exported(features, world.tables).sort_by("row")
    assert result.column_names == world.tables[world.context.root].column_names + features.names
    assert result.select(features.names).to_pydict() == expected


def test_saved_features_load_unchanged(seed, tmp_path):
    _, features, _ = solved(seed)
    features.save(tmp_path / "features.json")
    assert sqlfe.load(tmp_path / "features.json") == features


@pytest.mark.parametrize("seed", [s for s in SEEDS if "cutoff" in random_world(s).task])
def test_nothing_after_the_cutoff_changes_a_value(seed):
    world, features, expected = solved(seed)
    position = seed % 8
    past = Past(world, position)
    for changed in (past.snapshot(), past.with_another_future(seed)):
        result = features.transform(changed.warehouse, where=f'"row" = {position}')
        assert result.select(features.names).to_pylist() == [{n: v[position] for n, v in expected.items()}]
