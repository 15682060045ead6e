"""Small random warehouses, each with a task. One seed always gives one world."""

import math
import random
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property

import pyarrow as pa

import sqlfe
from sqlfe.formula.context import Context
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Scope

START = datetime(2024, 2, 25)
TIME_TYPES = (pa.timestamp("us"), pa.timestamp("ns"), pa.timestamp("us", "Asia/Tokyo"), pa.date32())
TEXTS = ("a", "A", "b", "", "it's", "--;\n{{x}}", "é")
VALUES = {
    pa.float64(): (0.0, 1.0, 2.5, -3.0, 10.0, 1.0, math.nan, math.inf),
    pa.float32(): (0.5, 1.0, -2.0),
    pa.int16(): (0, 1, 1, 2, 30000),
    pa.decimal128(5, 2): (Decimal(1), Decimal("2.5"), Decimal(-3)),
    pa.bool_(): (True, False),
}
# Keywords, punctuation, and names that sqlfe's own queries use.
ODD_NAMES = (
    *("select", "a-b", "g/L", "a.b", "rowid", 'say "hi"', "it's", "数量", "Mixed Case", "$x", "{x}"),
    *("asked", "tally", "source", "inputs", "learned", "key", "value", "k0", "v0", "a0", "cutoff", "_cutoff"),
    *("__row", "__owner", "__value", "__n1", "__position", "__y", "__mark"),
)


@dataclass
class Draft:
    """A table under construction: the type and the values of each column."""

    name: str
    size: int
    columns: dict = field(default_factory=dict)
    key: tuple = ()
    time: str | None = None

    def keys(self):
        return list(zip(*(self.columns[name][1] for name in self.key), strict=True))


@dataclass(frozen=True)
class World:
    """Arrow `tables`, the arguments that `declared` them to `connect`, and the `task` for `discover`."""

    tables: dict
    declared: dict
    task: dict

    @cached_property
    def warehouse(self):
        return sqlfe.connect(self.tables, threads=1, **self.declared)

    @cached_property
    def context(self):
        table, target, cutoff, horizon = map(self.task.get, ("table", "target", "cutoff", "horizon"))
        return Context(self.warehouse.schema, table, cutoff, target, horizon and horizon.total_seconds())

    @cached_property
    def root(self):
        return Scope(JoinGraph(self.warehouse, self.context, frozenset()), self.context.root)

    def holding(self, tables):
        return replace(self, tables=tables)


def random_world(seed, *, rows=8, odd_names=True, repeated=False):
    """A root of `rows` rows, whose column `row` numbers them, and two to five related tables.

    If `repeated`, the root asks about a few entities at several cutoffs each.
    """
    return Builder(random.Random(seed), rows, odd_names).world(repeated)


class Builder:
    def __init__(self, rng, rows, odd_names):
        self.rng, self.rows, self.odd_names = rng, rows, odd_names
        self.drafts, self.links, self.late, self.roles = [], [], {}, {}

    def world(self, repeated=False):
        rng = self.rng
        root = self.table(self.rows, dated=False)
        root.columns["row"] = pa.int32(), list(range(root.size))
        root.columns["label"] = pa.int8(), [n % 2 for n in range(root.size)]
        task = {"table": root.name, "target": "label"}
        if rng.random() < 0.85:
            task["cutoff"] = self.times(root, "as_of", blank=0, first_day=3)
            if rng.random() < 0.4:
                root.time = task["cutoff"]
                task["horizon"] = rng.choice([None, timedelta(days=1), timedelta(days=2)])
        if repeated:
            entities = self.table(3, dated=False)
            self.refer(root, entities, blank=0.1)
            self.refer(self.table(5 * self.rows, dated=True), entities, blank=0.05)
        for _ in range(rng.randint(2, 5)):
            rng.choice([self.child, self.child, self.child, self.parent, self.parent])(
                rng.choice(self.drafts)
            )
        for _ in range(rng.randint(0, 2)):
            self.refer(*rng.choices(self.drafts, k=2), blank=rng.choice([0, 0.1, 0.7]))
        declared = {
            "relationships": self.links,
            "time_columns": {draft.name: draft.time for draft in self.drafts if draft.time},
            "known_at": self.late,
            "roles": {f"{root.name}.row": "identifier", **self.roles},
        }
        return World({draft.name: arrow(draft.columns) for draft in self.drafts}, declared, task)

    def table(self, size, dated):
        rng = self.rng
        draft = Draft(self.name(f"t{len(self.drafts)}", [d.name for d in self.drafts], ODD_NAMES[:-7]), size)
        self.drafts.append(draft)
        types = rng.choice([[pa.int64()], [pa.string()], [pa.string(), pa.int32()]])
        for position, kind in enumerate(types):
            parts = [divmod(n, 2)[position] if len(types) > 1 else n for n in range(size)]
            draft.key += (self.add(draft, "id", kind, [str(p) if kind == pa.string() else p for p in parts]),)
        kind = rng.choice(list(VALUES))
        plain = [
            self.add(draft, "x", kind, self.some(VALUES[kind], size)),
            self.add(draft, "kind", pa.string(), self.some(rng.sample(TEXTS, 3), size)),
        ]
        self.roles |= {
            f"{draft.name}.{name}": role for name, role in zip(plain, ("number", "category"), strict=True)
        }
        if dated:
            draft.time = self.times(draft, "at", blank=0.05)
        if rng.random() < 0.3:
            self.late[f"{draft.name}.{rng.choice(plain)}"] = self.times(draft, "closed", blank=0.2)
        return draft

    def child(self, parent):
        shape = self.rng.random()
        if shape < 0.2:
            draft = self.table(len(set(parent.keys())), dated=shape < 0.05)
            self.refer(draft, parent, blank=0.1, keys=list(dict.fromkeys(parent.keys())))
        else:
            size = 0 if shape > 0.96 else min(3 * parent.size, 4 * self.rows)
            self.refer(self.table(size, dated=self.rng.random() < 0.6), parent, blank=0.1)

    def parent(self, child):
        shape = self.rng.choice(["fixed", "fixed", "dated", "history"])
        draft = self.table(8 if shape == "history" else 4, dated=shape != "fixed")
        if shape == "history":
            for name in draft.key:
                kind, values = draft.columns[name]
                draft.columns[name] = kind, [values[n % 3] for n in range(draft.size)]
        self.refer(child, draft, blank=0.1)

    def refer(self, child, parent, blank, keys=None):
        """Add the columns by which `child` names rows of `parent`, a few of them NULL or orphans."""
        stray = tuple("99" if parent.columns[name][0] == pa.string() else 99 for name in parent.key)
        keys = keys or self.rng.choices([*parent.keys() * 4, stray], k=child.size)
        names = []
        for position, name in enumerate(parent.key):
            values = [None if self.rng.random() < blank else key[position] for key in keys]
            names.append(self.add(child, "ref", parent.columns[name][0], values))
        self.links.append(sqlfe.Relationship(parent.name, child.name, parent.key, names))

    def times(self, draft, wish, blank, first_day=0):
        """A coarse grid makes times tie with each other, with cutoffs and with the edges of windows."""
        grid = [START + timedelta(hours=hours) for hours in range(24 * first_day, 24 * 8, 12)]
        return self.add(draft, wish, self.rng.choice(TIME_TYPES), self.some(grid, draft.size, blank))

    def some(self, choices, size, blank=0.15):
        return [None if self.rng.random() < blank else self.rng.choice(choices) for _ in range(size)]

    def add(self, draft, wish, kind, values):
        name = self.name(f"{wish}{len(draft.columns)}", draft.columns, ODD_NAMES)
        draft.columns[name] = kind, values
        return name

    def name(self, plain, taken, odd_names):
        odd, is_odd = self.rng.choice(odd_names), self.rng.random() < 0.25
        return odd if self.odd_names and is_odd and odd not in taken else plain


def arrow(columns):
    """A table from each column's type and plain values. Times are zoneless UTC datetimes."""

    def array(kind, values):
        if pa.types.is_temporal(kind):
            return pa.array(values, pa.timestamp("us")).cast(kind, safe=False)
        return pa.array(values, kind)

    return pa.table({name: array(*column) for name, column in columns.items()})
