"""Tiny warehouses written in SQL, and features computed on them along every path."""

from datetime import timedelta

import duckdb
import pyarrow as pa

import sqlfe
from sqlfe.formula.context import Context
from sqlfe.formula.printing import notation
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Scope
from tests.formulas import close_to, feature_set

# For tests that need some features, and not the best.
PLAIN = (sqlfe.Aggregates(candidates=30),)


class Bench:
    """`script` makes the tables. A link reads "child.a,b -> parent.c,d"; `declared` goes to `connect`."""

    def __init__(self, script, *links, times=None, root="people", cutoff=None, horizon=None, **declared):
        self.script = script
        self.warehouse = sqlfe.connect(
            self.fresh("America/New_York"),
            relationships=[link(given) if isinstance(given, str) else given for given in links],
            time_columns=times or {},
            **declared,
        )
        wait = horizon and timedelta(days=horizon)
        self.task = {"table": root, "target": "y", "cutoff": cutoff, "horizon": wait}
        self.context = Context(self.warehouse.schema, root, cutoff, "y", wait and wait.total_seconds())

    def fresh(self, zone="Asia/Tokyo"):
        return duckdb.connect(config={"threads": 1}).execute(f"SET TimeZone = '{zone}'; {self.script}")

    @property
    def scope(self):
        return Scope(JoinGraph(self.warehouse, self.context, frozenset()), self.context.root)

    def child(self, label):
        """The route and the scope that a search would take to the related rows named `label`."""
        (found,) = (c for c in self.scope.children if ".".join(step.label for step in c.route) == label)
        return found

    def offered(self, text):
        """The value on the root row that a search is offered under this notation."""
        (found,) = (value for value in self.scope.values if notation(value) == text)
        return found

    def values(self, *formulas):
        """Each formula's values in the root's order."""
        return list(self.applied(feature_set(self.context, formulas)).values())

    def applied(self, features):
        """The features' columns, which `transform` and the exported SQL on a fresh connection agree on."""
        result = features.transform(self.warehouse)
        with self.fresh() as connection:
            assert_same_rows(connection.sql(features.to_sql()).to_arrow_table(), result, features.names)
        return {name: result[name].to_pylist() for name in features.names}

    def discover(self, **settings):
        return sqlfe.discover(self.warehouse, **{**self.task, "holdout": 0, **settings})


def link(text):
    (child, child_key), (parent, parent_key) = (side.split(".") for side in text.split(" -> "))
    return sqlfe.Relationship(parent, child, parent_key.split(","), child_key.split(","))


def assert_same_rows(found, expected, names):
    assert found.column_names == expected.column_names
    own = (f for f in expected.schema if f.name not in names and not pa.types.is_nested(f.type))
    order = [(field.name, "ascending") for field in own if not pa.types.is_dictionary(field.type)]
    found, expected = (table.sort_by(order).select(names).to_pydict() for table in (found, expected))
    assert found == {name: close_to(column) for name, column in expected.items()}


def formulas_of(features):
    return [notation(formula) for formula in features.formulas.values()]


def uniform(*seeds):
    """SQL for a repeatable number in [0, 1) that follows from `seeds`."""
    return f"(md5_number_lower(concat_ws('/', {', '.join(map(str, seeds))})) % 100000 / 100000)"


def shop(people=300, label="refunds >= 2"):
    """People with ten orders before their cutoff and two after. `y` is a noisy reading of `label`."""
    return f"""
        CREATE TABLE orders AS SELECT
            p::INT AS person,
            TIMESTAMP '2024-03-01' + to_hours(((n - 10 + {uniform("p", "n", 1)}) * 240)::INT + 1) AS placed,
            round(100 * {uniform("p", "n", 2)}) AS amount,
            ['refund', 'web', 'web', 'shop', 'shop', 'phone']
                [1 + floor(6 * {uniform("p", "n", 3)})::INT] AS kind
        FROM range({people}) a(p), range(12) b(n);
        CREATE TABLE people AS SELECT
            id, TIMESTAMP '2024-03-01' AS as_of, round(18 + 60 * {uniform("id", 4)}) AS age,
            (({label}) <> ({uniform("id", 5)} < 0.1))::INT AS y
        FROM (
            SELECT person AS id, count(*) FILTER (kind = 'refund') AS refunds
            FROM orders WHERE placed < '2024-03-01' GROUP BY 1
        ) ORDER BY id;
    """


def shop_bench(more="", *links, script=None, times=None, **settings):
    times = {"orders": "placed", **(times or {})}
    script = (script or shop()) + more
    return Bench(script, "orders.person -> people.id", *links, times=times, cutoff="as_of", **settings)
