"""Prices, values and levels of constructed formulas, against those that Khiops 11 gave."""

import json
import math
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlfe
from sqlfe.formula.context import Context
from tests.formulas import feature_set, parse

FOLDER = Path(__file__).parents[2] / "fixtures" / "oracle"
CASE = json.loads((FOLDER / "expected.json").read_text())["cases"]["customers"]
RULES = "Count CountDistinct Mode Mean StdDev Median Min Max Sum Selection YearDay WeekDay".split()  # noqa: SIM905
each_formula = pytest.mark.parametrize("name", CASE["formulas"])


class Drawing:
    """A stage that only notes what Aggregates would try."""

    def run(self, pool):
        self.prices = sqlfe.Aggregates(1000, RULES).draw(pool)


@pytest.fixture(scope="module")
def tables():
    return {name: pq.read_table(FOLDER / f"{name}.parquet") for name in ("customers", "usages")}


def connected(tables):
    link = sqlfe.Relationship("customers", "usages", ["customer_id"], ["customer_id"])
    return sqlfe.connect(tables, relationships=[link], time_columns={})


def discovered(tables, stage):
    settings = {"holdout": 0, "max_features": None}
    return sqlfe.discover(connected(tables), table="customers", target="churn", stages=[stage], **settings)


@pytest.fixture(scope="module")
def context(tables):
    return Context(connected(tables).schema, "customers")


@pytest.fixture(scope="module")
def prices(tables):
    discovered(tables, stage := Drawing())
    return {unordered(formula): price for formula, price in stage.prices.items()}


def unordered(formula):
    return formula.op, formula.args, frozenset(formula.where)


def formula_of(name, context, tested_amount="amount"):
    entry = CASE["formulas"][name]
    args = ["usages", *([operand(entry["operand"])] if entry["operand"] else [])]
    tests = ", ".join(map(condition, entry["where"])).replace("amount", tested_amount)
    return parse(f"{entry['rule']}({', '.join(args)}, where=[{tests}])", context)


def operand(text):
    column, _, rule = text.partition(".")
    return f"{rule}({column})" if rule else column


def condition(test):
    x = operand(test["operand"])
    if "equals" in test:
        return f"Equals({x}, {test['equals']!r})"
    if "not_in" in test:
        return f"NotIn({x}, {', '.join(map(repr, sorted(test['not_in'])))})"
    low, high = test["above"], test["up_to"]
    if low is None:
        return f"AtMost({x}, {high})"
    return f"Above({x}, {low})" if high is None else f"Between({x}, {low}, {high})"


@each_formula
def test_price(name, context, prices):
    expected = CASE["formulas"][name]["variable_cost"]
    assert prices[unordered(formula_of(name, context))] == pytest.approx(expected, abs=1e-6)


def test_the_thousand_cheapest_formulas_have_the_same_prices(prices):
    found = sorted(Counter(round(price, 7) for price in prices.values()).items())
    assert [count for _, count in found] == [count for _, count in CASE["price_histogram"]]
    assert [price for price, _ in found] == pytest.approx([c for c, _ in CASE["price_histogram"]], abs=1e-6)


@pytest.fixture(scope="module")
def sample_values(tables):
    """Khiops takes a missing category for empty text, and lets a missing number pass `x <= cut`.
    Here NULL passes no test, so the tables get those values spelled out."""
    usages = tables["usages"].to_pydict()
    usages["product"] = [product or "" for product in usages["product"]]
    usages["low_amount"] = [-1 if amount is None else amount for amount in usages["amount"]]
    spelled_out = connected({**tables, "usages": pa.table(usages)})
    context = Context(spelled_out.schema, "customers")
    formulas = [formula_of(name, context, "low_amount") for name in CASE["formulas"]]
    rows = {
        row["customer_id"]: row for row in feature_set(context, formulas).transform(spelled_out).to_pylist()
    }
    return {
        name: [rows[key][f"f{n}"] for key in CASE["sample_ids"]] for n, name in enumerate(CASE["formulas"])
    }


@each_formula
def test_values(name, sample_values):
    entry = CASE["formulas"][name]
    # Over no values a sum is 0 here and missing there, and a mode is NULL here and empty text there.
    empty = {"Sum": 0, "Mode": ""}.get(entry["rule"])
    expected, found = (
        [empty if v is None else v for v in each] for each in (entry["sample_values"], sample_values[name])
    )
    assert found == (
        expected if entry["rule"] == "Mode" else [v and pytest.approx(v, rel=1e-8) for v in expected]
    )


def test_the_summary_has_khiops_costs_and_levels(tables, context):
    """Only plain numeric aggregates are compared: the others differ in how they treat missing values."""
    features = discovered(tables, sqlfe.Aggregates(27, RULES))
    entries = {formula_of(name, context): entry for name, entry in CASE["formulas"].items()}
    expected = CASE["variables"] | {
        name: entries[formula]
        for name, formula in features.formulas.items()
        if formula in entries and formula.op not in ("Mode", "Sum")
    }
    rows = [row for row in features.summary().to_pylist() if row["name"] in expected]
    assert len(rows) >= 5
    for row in rows:
        entry = expected[row["name"]]
        assert row["construction_cost"] == pytest.approx(math.log(2) + entry["variable_cost"], abs=1e-6)
        assert row["level"] == pytest.approx(entry["level"], abs=1e-6)
