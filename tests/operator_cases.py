"""The cases in fixtures/operators, ready to run on any engine."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import duckdb

import sqlfe
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from tests.formulas import close_to, parse

FOLDER = Path(__file__).parent.parent / "fixtures" / "operators"


class Case(NamedTuple):
    """`values` has one item for each customer, in the order of their `id`."""

    name: str
    formula: Node
    values: list

    @property
    def operator(self):
        return self.name.split()[0]

    @property
    def expected(self):
        return close_to(self.values)


@cache
def tables():
    """The Arrow tables `customers` (the root) and `orders`."""
    with duckdb.connect() as connection:
        connection.execute((FOLDER / "tables.sql").read_text())
        return {name: connection.table(name).to_arrow_table() for name in ("customers", "orders")}


@cache
def warehouse():
    link = sqlfe.Relationship("customers", "orders", ["id"], ["customer_id"])
    return sqlfe.connect(tables(), relationships=[link], time_columns={"orders": "placed"})


def context():
    return Context(warehouse().schema, "customers", cutoff="as_of")


@cache
def cases():
    return [
        Case(name, parse(case["formula"], context()), [v if v == v else None for v in case["values"]])
        for path in sorted(FOLDER.glob("*.toml"))
        for name, case in tomllib.loads(path.read_text()).items()
    ]
