import math

import pytest

import sqlfe
from sqlfe.formula.names import feature_name
from sqlfe.formula.nodes import Aggregate, Call, Column, Link, call, constant
from sqlfe.formula.operator import Kind
from sqlfe.formula.printing import notation
from sqlfe.formula.wording import description

AMOUNT, KIND = Column("amount", Kind.NUMBER), Column("kind", Kind.CATEGORY)
ORDERS = (Link("orders", ("id",), ("person",), "orders"),)
LINES = (Link("lines", ("id",), ("order_id",), "lines"),)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Aggregate("Mean", (KIND,), ORDERS), "needs a number"),
        (lambda: Aggregate("Mean", (), ORDERS), "takes 1"),
        (lambda: Aggregate("Count", (), ()), "needs a table"),
        (lambda: Aggregate("Count", (), ORDERS, (AMOUNT,)), "needs a test"),
        (lambda: Aggregate("Above", (AMOUNT, AMOUNT), ORDERS), "cannot be used"),
        (lambda: Call("Mean", (AMOUNT,)), "cannot be used"),
        (lambda: call("Equals", KIND, 1), "needs a category"),
        (lambda: call("In", AMOUNT, 1, "a"), "needs a number"),
        (lambda: call("Meen", AMOUNT), "Did you mean 'Mean'"),
        (lambda: constant(math.nan), "finite"),
        (lambda: Link("orders", ("a", "b"), ("a",), "orders"), "key columns"),
    ],
)
def test_an_ill_typed_formula_cannot_be_built(build, message):
    with pytest.raises(sqlfe.FormulaError, match=message):
        build()


def test_equal_structure_is_one_formula():
    assert len({call("Above", AMOUNT, 1), call("Above", Column("amount", Kind.NUMBER), 1.0)}) == 1


def test_a_nested_formula_has_a_notation_a_stable_name_and_a_sentence():
    formula = Aggregate("Mean", (Aggregate("Max", (AMOUNT,), LINES),), ORDERS, (call("Equals", KIND, "web"),))
    assert notation(formula) == "Mean(orders where kind = 'web', Max(lines, amount))"
    assert feature_name(formula) == "mean_orders_kind_web_max_lines_amount"
    assert all(
        word in description(formula) for word in ("mean", "highest", "amount", "lines", "orders", "web")
    )
