"""What the stage finds, what it leaves alone, and its settings."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import sqlfe
from sqlfe.formula.nodes import Aggregate, walk
from sqlfe.search.stages.interactions import stage
from sqlfe.search.stages.interactions.operands import operations_in
from sqlfe.search.stages.interactions.stage import PAPER_OPERATORS
from tests.formulas import close_to, exported
from tests.interactions.tables import (
    columns_of,
    matrix,
    noise,
    numbers,
    operators_of,
    order_of,
    search,
    warehouse,
)
from tests.switching import needs

FAST = ["linear", "trees"]


def product_table(rows=800, seed=0, names="abcde"):
    columns = numbers(names, rows, seed)
    return columns | {"y": (columns["a"] - 2) * (columns["b"] - 2) + noise(rows, seed + 1) / 20}


def linear_score(features, train, test):
    def inputs(columns):
        return np.column_stack(
            [matrix(features, columns), *(v for name, v in columns.items() if name != "y")]
        )

    return LinearRegression().fit(inputs(train), train["y"]).score(inputs(test), test["y"])


@pytest.fixture(scope="module")
def deep():
    def table(seed):
        columns = numbers("abcde", 1500, seed)
        a, b, c, d, _ = (column - 2 for column in columns.values())
        return columns | {"y": a * b + 2 * a * b * c + d * d + noise(1500, seed + 1) / 20}

    return search(table(0), "linear"), table(0), table(10)


def test_features_are_built_on_features_and_hold_on_new_rows(deep):
    features, train, test = deep
    assert {"a", "b", "c"} in map(columns_of, features.formulas.values())
    assert linear_score(features, train, test) > 0.97


def test_no_feature_leaves_its_training_range(deep):
    features, train, _ = deep
    wild = dict(
        zip("abcde", np.random.default_rng(0).choice([0, -1e90, 1e-300, 1e30, 2], (5, 300)), strict=True)
    )
    seen, found = matrix(features, train), matrix(features, wild)
    margin = np.ptp(seen, axis=0) / 100
    assert not (found < seen.min(axis=0) - margin).any()
    assert not (found > seen.max(axis=0) + margin).any()


def test_the_export_agrees_and_writes_shared_parts_once(deep):
    features, _, test = deep
    table = features.transform(warehouse(test))
    result = exported(features, {"t": table.drop_columns(list(features.names))}).sort_by("a")
    for name in features.names:
        assert result[name].to_pylist() == close_to(table.sort_by("a")[name].to_pylist())
    assert len(features.to_sql()) < 400 * len(list(walk(features.formulas.values())))


@pytest.mark.parametrize("model", FAST)
@pytest.mark.parametrize("kind", [float, str])
def test_xor_is_found_though_each_column_alone_scores_zero(model, kind):
    bits = np.random.default_rng(0).integers(0, 2, (8, 800))
    columns = {f"x{n}": column.astype(kind) for n, column in enumerate(bits)} | {"y": bits[2] ^ bits[5]}
    features = search(columns | {"copy": columns["x2"]}, model)
    assert all(own.level == 0 for own in features.native)
    assert features.findings.interactions[0].information == pytest.approx(np.log(2), abs=0.02)
    best = features.features[0]
    assert best.level > 0.9
    assert columns_of(best.formula) in ({"x2", "x5"}, {"copy", "x5"})
    table = features.transform(warehouse(columns | {"copy": columns["x2"]}))
    assert len({tuple(table[name].to_pylist()) for name in features.names}) == len(features.names)


@pytest.mark.parametrize("model", FAST)
@pytest.mark.parametrize("classes", [0, 2, 5])
def test_noise_gives_next_to_nothing(model, classes):
    random = np.random.default_rng(classes)
    columns = numbers("abcdefgh", 600) | {"k": random.choice(list("uvwxyz"), 600)}
    y = random.integers(0, classes, 600) if classes else random.standard_t(3, 600)
    assert len(search(columns | {"y": y}, model).names) <= 1


@pytest.mark.parametrize("model", FAST)
def test_row_order_and_threads_change_nothing(model):
    columns = product_table()
    order = np.random.default_rng(5).permutation(800)
    shuffled = warehouse({name: values[order] for name, values in columns.items()}, threads=1)
    stages = [sqlfe.Interactions(rounds=3, sample=300)]
    again = sqlfe.discover(shuffled, table="t", target="y", model=model, stages=stages, holdout=0)
    assert again.names
    assert again.formulas == search(columns, model, rounds=3, sample=300).formulas


def test_the_published_loop_takes_any_estimator_and_metric():
    calls = []

    def metric(model, x, y):
        calls.append(x.shape[1])
        return model.score(x, y)

    train = product_table(200, names="abc")
    settings = {"pairs": 1, "patience": 2, "operators": PAPER_OPERATORS, "estimator": "neighbours"}
    features = search(train, LinearRegression(), metric=metric, **settings)
    assert linear_score(features, train, product_table(200, 7, "abc")) > 0.95
    assert columns_of(features.features[0].formula) == {"a", "b"}
    assert operators_of(features) <= {*PAPER_OPERATORS, "Clip"}
    # The starting score, 12 binary forms, the winner with its 5 unary forms and the new score, on 4 folds.
    assert calls.count(3) == 4
    assert calls.count(4) == 4 * (12 + 6 + 1)


def test_trailing_features_that_did_not_help_are_dropped():
    columns = numbers("abc", 200)
    columns["y"] = columns["a"] > columns["b"]
    stump = DecisionTreeClassifier(max_depth=1, random_state=0)
    features = search(columns, stump, patience=4, pairs=1, operators=["Subtract"], metric="f1_micro")
    assert features.names == ["a_minus_b"]


@pytest.mark.parametrize("model", FAST)
def test_order_and_operators_are_respected(deep, model):
    features = search(deep[1], model, order=2, operators=["multiply", "square"], rounds=3)
    assert max(map(order_of, features.formulas.values())) == 2
    assert operators_of(features) <= {"Multiply", "Square", "Clip"}


@pytest.mark.parametrize("model", FAST)
def test_expand_and_reduce_builds_only_the_best_pairs(model):
    columns = product_table(names="abcdef")
    pruned, whole = (search(columns, model, mode="expand", share=share) for share in (0.2, 1))
    # The 12 pairs that were pruned have at least 6 binary forms each.
    assert pruned.findings.candidates < whole.findings.candidates - 12 * 6
    best = [{pair.first, pair.second} for pair in pruned.findings.interactions[:3]]
    assert all(columns_of(f) in best for f in pruned.formulas.values() if order_of(f) == 2)
    assert max(map(order_of, pruned.formulas.values())) == 2
    assert columns_of(pruned.features[0].formula) == {"a", "b"}


def test_nothing_is_built_below_the_synergy_that_is_asked_for():
    columns = product_table()
    columns["y"] += noise(seed=5) / 2
    weak = search(columns, "linear", synergy=0.5, rounds=1)
    assert weak.names == [] and {
        weak.findings.interactions[0].first,
        weak.findings.interactions[0].second,
    } == {"a", "b"}
    assert search(columns, "linear", synergy=0.02, rounds=1).names


def test_a_wide_table_is_cut_to_its_best_columns():
    columns = numbers([f"x{n}" for n in range(120)], 1000)
    columns["y"] = columns["x70"] * columns["x101"] + noise(1000) / 20
    features = search(columns, "linear", columns=6, rounds=2)
    assert columns_of(features.features[0].formula) == {"x70", "x101"}
    assert len({name for pair in features.findings.interactions for name in (pair.first, pair.second)}) <= 6


@needs(stage, _SENTENCE=30)
def test_the_default_search_nests_no_more_than_reads_as_a_sentence():
    train = numbers("abcd", 1500)
    a, b, c, d = (column - 2 for column in train.values())
    train["y"] = np.abs(np.abs(a) - b * b) * np.abs(c + d) + a * b + noise(1500) / 50
    default = sqlfe.discover(warehouse(train), table="t", target="y", model="linear", holdout=0)
    assert 2 <= max(map(operations_in, default.formulas.values())) <= 4


def test_nothing_is_built_on_a_tree():
    columns = product_table()
    stages = [sqlfe.Trees(), sqlfe.Interactions(rounds=1)]
    columns["y"] = columns["y"] + columns["a"] > 2
    found = sqlfe.discover(
        warehouse(columns), table="t", target="y", stages=stages, max_features=None, holdout=0
    )
    trees = {feature.formula for feature in found.features if feature.stage == "trees"}
    assert trees and not trees & set(walk(f.formula for f in found.features if f.stage == "interactions"))


def test_the_default_search_divides_one_aggregate_by_another():
    random = np.random.default_rng(0)
    earned, spent = np.exp(random.normal(size=(2, 1500)))
    owner = np.arange(1500).repeat(2)
    tables = {
        "people": {"id": np.arange(1500), "y": spent / earned > 1.5},
        "wages": {"person": owner, "pay": earned[owner] / 2},
        "bills": {"person": owner, "cost": spent[owner] / 2},
    }
    links = [sqlfe.Relationship("people", child, ["id"], ["person"]) for child in ("wages", "bills")]
    wh = sqlfe.connect(
        {name: pa.table(t) for name, t in tables.items()}, relationships=links, time_columns={}
    )
    best = sqlfe.discover(wh, table="people", target="y", holdout=0).features[0]
    assert best.stage == "interactions"
    assert best.level > 0.9
    assert {node.route[0].table for node in walk([best.formula]) if isinstance(node, Aggregate)} == {
        "wages",
        "bills",
    }


@pytest.mark.parametrize("model", FAST)
@pytest.mark.parametrize("rows", [17, 300])
def test_awkward_columns_are_survived(model, rows):
    columns = product_table(rows)
    columns |= {
        "huge": columns["a"] * 1e99,
        "tiny": columns["b"] * 1e-300,
        "offset": columns["c"] + 1e15,
        "rare": np.arange(rows) == 3,
        "gaps": np.where(np.arange(rows) % 50, np.nan, columns["d"]),
        "kind": [None if n % 3 else "" for n in range(rows)],
    }
    features = search(columns, model, rounds=3)
    assert features.names or rows < 100
    assert features.transform(warehouse(columns)).num_rows == rows


def test_ranked_pairs_put_synergy_first_and_repetition_last():
    columns = numbers("abcd", 900)
    columns["y"] = np.sign((columns["a"] - 2) * (columns["b"] - 2)) + 2 * columns["c"]
    columns["echo"] = columns["c"] + noise(900) / 50
    columns["a"][::10] = np.nan
    for estimator in ("binned", "neighbours"):
        pairs = sqlfe.rank_pairs(warehouse(columns), table="t", target="y", estimator=estimator).to_pylist()
        assert len(pairs) == 10
        assert [{pair["first"], pair["second"]} for pair in (pairs[0], pairs[-1])] == [
            {"a", "b"},
            {"c", "echo"},
        ]
        assert pairs[0]["information"] > 0 > pairs[-1]["information"]


@pytest.mark.parametrize(
    "setting",
    [
        {"pairs": 0},
        {"patience": 1},
        {"operators": ["Sine"]},
        {"estimator": "knn"},
        {"metric": "f9"},
        {"share": 0},
        {"synergy": 2},
    ],
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(sqlfe.TaskError, match=next(iter(setting)).rstrip("s")):
        sqlfe.Interactions(**setting)


def test_a_metric_needs_an_estimator():
    with pytest.raises(sqlfe.TaskError, match="estimator"):
        search(product_table(50), "trees", metric="r2")


@pytest.mark.parametrize("model", FAST)
def test_one_column_and_a_class_of_one_row_are_survived(model):
    assert search(numbers("a", 400) | {"y": np.arange(400) == 7}, model, sample=16).names == []
