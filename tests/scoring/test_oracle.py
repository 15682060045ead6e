"""Against what Khiops 11.0.1 found on the tables in fixtures/oracle."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import load_iris

from sqlfe.scoring.codes import bounded_code, universal_code
from sqlfe.scoring.modl import Partition, Target, partition_categories, partition_numbers
from tests.scoring import reference

FOLDER = Path(__file__).parents[2] / "fixtures" / "oracle"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
VARIABLES = [(case, name) for case, content in EXPECTED["cases"].items() for name in content["variables"]]


@cache
def table_of(file):
    if file != "iris.parquet":
        return pq.read_table(FOLDER / file)
    iris, names = load_iris(), ["sepal_length", "sepal_width", "petal_length", "petal_width"]
    return pa.table({**dict(zip(names, iris.data.T, strict=True)), "species": iris.target})


def load(case, name):
    case = EXPECTED["cases"][case]
    table, expected = table_of(case["file"]), case["variables"][name]
    kinds = {"categorical": expected["type"] == "categorical", "regression": case["task"] == "regression"}
    y, values = table[case["target"]].to_numpy(), []
    if not kinds["regression"]:
        y = np.unique(y, return_inverse=True)[1]
    if kinds["categorical"]:
        values, column = np.unique(table[name].fill_null("").to_numpy(), return_inverse=True)
    else:
        column = table[name].to_numpy().astype(float)
    return expected, column, list(values), y, kinds


def test_integer_codes():
    for n, cost in EXPECTED["blocks"]["U"]:
        assert universal_code(n) == pytest.approx(cost, abs=1e-9)
    for n, largest, cost in EXPECTED["blocks"]["U_bounded"]:
        assert bounded_code(n, largest) == pytest.approx(cost, abs=1e-9)


@pytest.mark.parametrize(
    ("case", "name"),
    [pair for pair in VARIABLES if EXPECTED["cases"][pair[0]]["variables"][pair[1]]["level"]],
)
def test_khiops_partitions_give_its_counts_and_costs(case, name):
    expected, column, values, y, kinds = load(case, name)
    partition = Partition(
        *(expected[f"{term}_cost"] for term in ("construction", "preparation", "data")),
        null_cost=EXPECTED["cases"][case]["null"]["cost"],
        counts=np.array(expected["counts"]),
        cuts=tuple(math.nan if cut is None else cut for cut in expected.get("cuts", ())),
        groups=tuple(tuple(map(values.index, group)) for group in expected.get("groups", ())),
        default_group=expected.get("default_group", 0),
    )
    classes = reference.intervals(y, expected["target_cuts"]) if kinds["regression"] else y
    assert reference.crosstab(partition.parts_of(column), classes).tolist() == expected["counts"]
    prior = expected["granularity"], expected["slots"], expected.get("garbage_slots")
    assert reference.costs(expected["counts"], *prior, **kinds) == pytest.approx(
        (expected["preparation_cost"], expected["data_cost"]), abs=1e-6
    )
    assert partition.level == pytest.approx(expected["level"], abs=1e-9)


@pytest.mark.parametrize(("case", "name"), VARIABLES)
def test_our_partition_is_no_dearer(case, name):
    expected, column, _, y, kinds = load(case, name)
    target = Target.of_numbers(y) if kinds["regression"] else Target.of_classes(y)
    assert target.null_cost == pytest.approx(EXPECTED["cases"][case]["null"]["cost"], abs=1e-6)
    search, price = (
        partition_categories if kinds["categorical"] else partition_numbers,
        expected["variable_cost"],
    )
    full, quick = search(column, target, price), search(column, target, price, quick=True)
    slack = 0.01 * (target.null_cost - expected["cost"]) if kinds["regression"] else 0
    assert full.cost <= expected["cost"] + slack + 1e-6
    for partition in (full, quick):
        reference.assert_sound(partition, column, y, price, **kinds)
        assert (partition.level > 0) == (expected["level"] > 0)
