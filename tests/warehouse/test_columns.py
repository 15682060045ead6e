"""The kinds of column that people have, and their roles."""

import random
from datetime import time

import numpy as np
import pandas as pd
import pytest

import sqlfe
from sqlfe.formula.nodes import Aggregate
from sqlfe.formula.operator import Kind
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Scope
from sqlfe.question import ask
from tests.formulas import feature_set
from tests.warehouse.support import read, roles


def opened(**columns):
    return sqlfe.connect({"t": pd.DataFrame(columns)})


@pytest.mark.parametrize(
    ("stored", "role", "expected"),
    [
        (pd.to_timedelta([1.5, None], unit="min"), "number", [90, None]),
        ([time(9, 30), None], "number", [9.5, None]),
        (["9:30", "23:00:36"], "number", [9.5, 23.01]),
        (pd.to_timedelta([1500.5, -1], unit="min").astype(str), "number", [90030, -60]),
        ([n / 4 for n in range(60)] + ["unknown"], "number", [n / 4 for n in range(60)] + [None]),
        (["250.01", "401.9"], "category", ["250.01", "401.9"]),
        (pd.arrays.SparseArray([0.0, 2.5], fill_value=0), "number", [0, 2.5]),
        (pd.Series([7, "B", None], dtype=object), "category", ["7", "B", None]),
        (pd.Categorical([7, "B"]), "category", ["7", "B"]),
        (pd.Categorical([7, None]), "number", [7, None]),
        (pd.cut([1, 7, 99], [0, 5, 10]), "category", ["(0, 5]", "(5, 10]", None]),
        (pd.arrays.IntervalArray.from_breaks([0, 5, 10]), "category", ["(0, 5]", "(5, 10]"]),
        ([["new", "sale"], None], "category", ["new, sale", None]),
        ([b"a", b"b"], "unusable", [b"a", b"b"]),
    ],
)
def test_a_column_of_a_data_frame(stored, role, expected):
    wh = opened(x=stored)
    assert (roles(wh, "t")["x"], read(wh, "t")["x"]) == (role, expected)


def test_a_duration_in_parquet_is_in_seconds_too(tmp_path):
    pd.DataFrame({"x": pd.to_timedelta([1.5], unit="min").as_unit("ms")}).to_parquet(tmp_path / "t.parquet")
    assert read(sqlfe.connect(tmp_path), "t") == {"x": [90]}


def test_row_numbers_are_not_learned_from_under_any_name():
    rng = np.random.default_rng(0)
    numbers = {
        "c1": np.arange(500, 0, -1),
        "c2": np.sort(rng.choice(2000, 500, replace=False)),
        "index": rng.choice(10**6, 500, replace=False),
        "Unnamed: 0": np.tile(range(250), 2),
    }
    quantities = {
        "rank": rng.permutation(500),
        "cents": rng.choice(10**6, 500, replace=False),
        "age": rng.integers(0, 500, 500),
    }
    found = roles(opened(**numbers, **quantities), "t")
    assert found == dict.fromkeys(numbers, "unusable") | dict.fromkeys(quantities, "number")
    shuffled = pd.DataFrame({"rank": quantities["rank"]}, index=pd.Index(rng.permutation(500), name="n"))
    assert roles(sqlfe.connect({"t": shuffled}), "t") == {"n": "unusable", "rank": "number"}
    assert roles(opened(c1=range(10)), "t") == {"c1": "number"}
    assert roles(sqlfe.connect({"t": pd.DataFrame(numbers)}, roles={"t.c1": "number"}), "t")["c1"] == "number"


def test_sentences_titles_and_tag_lists_are_text_and_labels_are_not():
    rng, words = random.Random(0), [f"w{n}x" for n in range(40)]

    def phrases(length, joiner=" ", different=500):
        return rng.choices([joiner.join(rng.sample(words, length)) for _ in range(different)], k=500)

    texts = {"a": phrases(9, different=50), "b": phrases(4), "c": phrases(3, "|"), "d": phrases(2, "><")}
    labels = {"e": phrases(9, different=10), "f": phrases(3, different=50), "g": phrases(3, "-")}
    found = roles(opened(**texts, **labels), "t")
    assert found == dict.fromkeys(texts, "text") | dict.fromkeys(labels, "category")


@pytest.mark.parametrize(
    "grades",
    [pd.Categorical(["low", "fair", "high"], ["low", "fair", "high"], ordered=True), ["<5", "5-10", "10+"]],
)
def test_the_order_of_a_category_can_be_averaged(grades):
    marks = pd.DataFrame({"user_id": [1, 1, 2, 2], "grade": pd.Series(grades)[[2, 1, 0, 1]].array})
    wh = sqlfe.connect({"users": pd.DataFrame({"id": [1, 2]}), "marks": marks})
    question = ask(wh, "users", None, False)
    ((route, scope),) = Scope(JoinGraph(wh, question.context, question.excluded), "users").children
    mean = Aggregate("Mean", tuple(scope.of_kind(Kind.NUMBER)), route)
    assert feature_set(question.context, [mean]).transform(wh)["f0"].to_pylist() == [2.5, 1.5]
