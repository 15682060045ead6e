"""Statistics learned for categories: their values, and what happens to them on other rows."""

import statistics

import numpy as np
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Column, Learned, call, walk
from sqlfe.formula.operator import Kind
from sqlfe.search.stages.interactions import groups
from sqlfe.search.stages.interactions.local_evaluator import LocalEvaluator
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.task.values import Values
from tests.formulas import close_to, exported, feature_set
from tests.interactions.tables import noise, operators_of, search, warehouse

KINDS = ["a", "a", "a", "b", "b", "", "other", None, "empty"]
AMOUNTS = [1, 2, 6, 10, None, 20, 30, 40, None]


def operand(name, values):
    column = Values.of(pa.chunked_array([values]))
    return Operand(Column(name, Kind.CATEGORY if column.is_category else Kind.NUMBER), column)


def applied(formulas, **columns):
    """What `transform` and the export agree on."""
    table = pa.table(columns).append_column("n", [range(len(next(iter(columns.values()))))])
    wh = sqlfe.connect({"t": table}, roles={f"t.{name}": "category" for name in columns})
    features = feature_set(Context(wh.schema, "t", None, "n", None), formulas)
    found = features.transform(wh).select(features.names).to_pydict()
    assert exported(features, {"t": table}).sort_by("n").select(features.names).to_pydict() == found
    return list(found.values())


def test_each_statistic_and_its_fallback():
    tables = groups.statistics(operand("kind", KINDS), operand("amount", AMOUNTS), groups.STATISTICS)
    found = applied(
        [table.formula() for table in tables], kind=["a", "b", "", "other", None, "empty", "unseen"]
    )
    everyone = [1, 2, 6, 10, 20, 30, 40]
    members = [[1, 2, 6], [10], [20], [30], [40], everyone, everyone]
    references = statistics.mean, statistics.median, min, max, statistics.pstdev
    assert found == [close_to([reference(group) for group in members]) for reference in references]


def test_frequencies_and_codes_do_not_depend_on_the_batch():
    key = operand("kind", KINDS)
    formulas = [groups.frequency(key).formula(), groups.ordinal(key).formula]
    assert applied(formulas, kind=["b"]) == [[2 / 9], [2]]
    crowd = applied(formulas, kind=["b", None, "unseen", *["a"] * 1000])
    assert [column[:3] for column in crowd] == [[2 / 9, 1 / 9, 0], [2, -1, -1]]


def test_codes_that_spell_numbers_keep_their_order():
    assert groups.ordinal(operand("kind", ["10", "-2", "9", "-1"])).values.data.tolist() == [3, 0, 2, 1]


def test_only_the_commonest_categories_are_stored_and_training_rows_agree():
    kinds = [f"k{n}" for n in range(groups.MAX_KEYS + 50)] * 10 + ["k999"] * 5
    key = operand("kind", kinds)
    table = groups.frequency(key)
    assert len(table.formula().keys) == groups.MAX_KEYS
    assert "k999" in table.formula().keys
    assert applied([table.formula()], kind=kinds) == [table.by_code[key.values.data].tolist()]


def test_a_cross_keeps_every_pair_apart():
    first = ["a", "ab", "a", "a", None, "null", 'a" & "b', "a"]
    second = ["bc", "c", None, "", "a", "a", "c", 'b" & "c']
    cross = call("Cross", Column("x", Kind.CATEGORY), Column("z", Kind.CATEGORY))
    [found] = applied([cross], x=first, z=second)
    assert len(set(found) - {None}) == len(first)


@pytest.fixture(scope="module")
def shops():
    random = np.random.default_rng(0)
    shop = random.integers(0, 150, 2000)
    usual = random.normal(size=150)[shop] * 3
    price = usual + noise(2000, 2)
    return {"shop": [f"s{n}" for n in shop], "price": price, "y": price - usual + noise(2000) / 5}


def test_a_group_statistic_is_found_and_travels_with_the_features(shops, tmp_path):
    features = search(shops, "linear", rounds=2)
    assert operators_of(features) & {"Mean", "Median"}
    assert all(node.of != "y" for node in walk(features.formulas.values()) if isinstance(node, Learned))
    features.save(tmp_path / "features.json")
    alone = warehouse({"price": shops["price"][:1], "extra": [1], "shop": shops["shop"][:1]})
    found = sqlfe.load(tmp_path / "features.json").transform(alone).select(features.names)
    assert found == features.transform(warehouse(shops)).select(features.names).slice(0, 1)
    with pytest.raises(sqlfe.SqlfeError, match="shop"):
        features.transform(warehouse({"price": [1.0]}))


def test_with_a_cutoff_no_statistic_pools_earlier_and_later_rows(shops):
    dated = warehouse(shops | {"day": np.datetime64("2024-01-01") + np.arange(2000) % 300})
    stages = [sqlfe.Interactions(rounds=2)]
    features = sqlfe.discover(
        dated, table="t", target="y", cutoff="day", model="linear", stages=stages, holdout=0
    )
    assert not operators_of(features) & {"Mean", "Median", "Min", "Max", "StdDev", "Frequency"}


def test_a_cross_is_found_where_only_the_pair_matters():
    random = np.random.default_rng(0)
    first, second = random.integers(0, 5, (2, 1500))
    y = random.normal(size=(5, 5))[first, second] + noise(1500) / 5
    assert "Cross" in operators_of(
        search({"p": first.astype(str), "q": second.astype(str), "y": y}, "linear")
    )


def test_a_joined_table_of_statistics_keeps_the_rows_in_order():
    kinds = [None if n % 7 == 0 else f"k{n * n % 101}" for n in range(3000)]
    key = operand("kind", kinds)
    table = groups.frequency(key)
    context = Context(warehouse({"kind": kinds}).schema, "t", None, "kind", None)
    [found] = LocalEvaluator(context).compute([table.formula()], {key.formula: key.values})
    assert found.data.tolist() == [kinds.count(kind) / 3000 for kind in kinds]


def test_a_category_of_a_few_rows_is_not_stored():
    kinds = ["common"] * 200 + ["rare"] * 9
    assert groups.frequency(operand("kind", kinds)).formula().keys == ("common",)
