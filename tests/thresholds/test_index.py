"""No threshold of the search is without its test."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

import sqlfe
from sqlfe.features import records
from sqlfe.scoring import boosting, forward, grouping, ridge
from sqlfe.search.candidates import evaluator, pool, prior
from sqlfe.search.stages.guided import cells, splits
from sqlfe.search.stages.interactions import candidates, linear_screen
from sqlfe.search.task import frequencies
from tests.bench import formulas_of
from tests.guided.shops import planted, search
from tests.switching import NEEDED

# These only trade time against memory. Each has a value far from its own.
PACE = [
    (evaluator, "_CACHE_BYTES", 200_000),
    (evaluator, "_THREADED_CELLS", 0),
    (pool, "_REMEMBERED", 0),
    (prior, "_PRICE_STEP", 1.5),
    (cells, "_ROWS_AT_HAND", 0),
    (splits, "_TRIED_IN_TURN", 1),
    (candidates, "_BATCH", 1),
    (linear_screen, "_CHUNK", 1),
    (frequencies, "_WIDTH", 1),
]
# These lie outside the search's folder, but decide what it keeps.
CHOOSING = [boosting, forward, grouping, records, ridge]
NUMERICAL = (ast.Constant, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Load)


def thresholds_in(path):
    """The names that a module gives to numbers."""
    for statement in ast.parse(path.read_text()).body:
        parts = list(ast.walk(statement.value)) if isinstance(statement, ast.Assign) else [None]
        if all(
            isinstance(part, NUMERICAL) and not isinstance(getattr(part, "value", 0), str) for part in parts
        ):
            names = (node for target in statement.targets for node in ast.walk(target))
            yield from (node.id for node in names if isinstance(node, ast.Name))


def modules(folder):
    return {
        ".".join(p.relative_to(Path(__file__).parents[2]).with_suffix("").parts): p
        for p in folder.rglob("*.py")
    }


def test_each_threshold_is_needed_by_a_test_or_only_sets_the_pace():
    for name, path in modules(Path(__file__).parents[1]).items():
        if "@needs(" in path.read_text():
            import_module(name)
    search_code = modules(Path(__file__).parents[2] / "sqlfe" / "search")
    search_code |= {module.__name__: Path(module.__file__) for module in CHOOSING}
    named = {(module, name) for module, path in search_code.items() for name in thresholds_in(path)}
    assert len(named) > 100
    assert sorted(named - NEEDED - {(module.__name__, name) for module, name, _ in PACE}) == []


@pytest.mark.parametrize("model", ["trees", "linear"])
def test_the_pace_changes_no_feature(model, monkeypatch):
    wh, _ = planted("sum(amount) FILTER (kind = 'order')", task="number", customers=800, each=12)
    stages = [sqlfe.Aggregates(100), sqlfe.Guided(rounds=2), sqlfe.Interactions(rounds=1, columns=8)]
    usual = formulas_of(search(wh, stages=stages, model=model, max_features=8))
    for setting in PACE:
        monkeypatch.setattr(*setting)
    assert len(usual) == 8 and formulas_of(search(wh, stages=stages, model=model, max_features=8)) == usual
