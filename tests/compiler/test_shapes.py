"""Formulas whose SQL takes a path of its own."""

import pytest

from sqlfe.formula.nodes import Column, Learned, call
from sqlfe.formula.operator import Kind
from tests.bench import Bench
from tests.formulas import feature_set

X = Column("x", Kind.NUMBER)


def test_a_null_root_value_in_one_formula_does_not_blank_a_deep_one():
    script = "CREATE TABLE people AS SELECT 1 AS id, NULL::DOUBLE AS x;"
    script += "".join(f"CREATE TABLE {name} AS SELECT 1 AS id, 1 AS up, 5.0 AS x;" for name in "abc")
    bench = Bench(script, "a.up -> people.id", "b.up -> a.id", "c.up -> b.id")
    assert bench.values("Count(a, where=[Above(x, this.x)])", "Sum(a, Sum(b, Sum(c, x)))") == [[0], [5]]


@pytest.mark.parametrize("size", [2, 500])
def test_learned_values_are_found_in_a_short_or_a_long_list(size):
    bench = Bench("CREATE TABLE people AS SELECT unnest([0, 0.5, 0.3, NULL]) AS x")
    keys = tuple(n / 2 for n in range(size))
    learned = Learned("Rank", X, keys, tuple(key + 10 for key in keys), default=-1.0, missing=-2.0)
    assert bench.values(learned) == [[10, 10.5, -1, -2]]


def test_sql_grows_linearly_with_a_formula_that_reuses_its_parts():
    bench = Bench("CREATE TABLE people AS SELECT 1 AS x")
    doubled = [X]
    for _ in range(12):
        doubled.append(call("Add", doubled[-1], doubled[-1]))
    assert bench.values(doubled[-1]) == [[2**12]]
    assert feature_set(bench.context, doubled[-1:]).to_sql().count(" + ") <= 2 * 12
