"""Formulas computed row by row in plain Python, as docs/semantics.md describes them."""

import calendar
import math
import statistics
from collections import Counter
from datetime import datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

import pyarrow as pa

from sqlfe.formula.nodes import Aggregate, Choice, Column, Constant, Cutoff, Learned, Recency, RootValue
from sqlfe.formula.operator import Kind
from sqlfe.schema import Storage

DAY = timedelta(days=1)


def interpret(formulas, context, tables):
    """For each formula, its value on each root row of the Arrow `tables`."""
    rows = {name: plain_rows(table) for name, table in tables.items()}
    views = [View(context, rows, root) for root in rows[context.root]]
    return [[view.value(formula, view.root) for view in views] for formula in formulas]


def plain_rows(table):
    """Rows as dicts, with every date and time as a zoneless UTC datetime."""
    columns = [c.cast(pa.timestamp("us")) if pa.types.is_temporal(c.type) else c for c in table.columns]
    return pa.table(columns, table.column_names).to_pylist()


def has_happened(time, storage, cutoff):
    if time is None:
        return False
    return time + DAY <= cutoff if storage is Storage.DATE else time < cutoff


class Row(NamedTuple):
    table: str
    cells: dict


class View:
    """The warehouse as one root row may see it."""

    def __init__(self, context, rows, root):
        self.context, self.rows = context, rows
        self.root = Row(context.root, root)
        self.cutoff = root[context.cutoff] if context.cutoff else None

    def value(self, node, row, peers=()):
        match node:
            case Constant():
                return node.value
            case Cutoff():
                return self.cutoff
            case RootValue():
                return self.value(node.column, self.root)
            case Column():
                found = self.follow(row, node.via)
                assert len(found) <= 1
                return as_kind(self.read(found[0], node.name), node.kind) if found else None
            case Recency():
                own, *times = (self.value(node.time, other) or datetime.min for other in (row, *peers))
                return 1 + sum(time > own for time in times)
            case Choice():
                passed = (
                    v for t, v in zip(node.tests, node.values, strict=True) if self.value(t, row, peers)
                )
                return self.value(next(passed, node.otherwise), row, peers)
            case Learned():
                key, known = self.value(node.key, row, peers), dict(zip(node.keys, node.values, strict=True))
                return node.missing if key is None else known.get(key, node.default)
            case Aggregate():
                related = self.follow(row, node.route)
                chosen = [r for r in related if all(self.value(test, r, related) for test in node.where)]
                args = [tuple(self.value(arg, r, related) for arg in node.args) for r in chosen]
                complete = [values for values in args if None not in values]
                if node.op == "Count":
                    return len(chosen)
                return OVER_ROWS[node.op](*zip(*complete, strict=True)) if complete else EMPTY.get(node.op)
        args = [self.value(arg, row, peers) for arg in node.args]
        if node.op in ("IsNull", "NotNull"):
            return (args[0] is None) == (node.op == "IsNull")
        return None if None in args else ON_ROW[node.op](*args)

    def follow(self, row, route):
        rows = [row]
        for link in route:
            rows = [reached for source in rows for reached in self.step(source, link)]
        return rows

    def step(self, row, link):
        key = [self.read(row, name) for name in link.own]
        named = (Row(link.table, c) for c in self.rows[link.table] if [c[name] for name in link.other] == key)
        time = self.cutoff and self.context.schema.table(link.table).time
        return [
            other
            for other in (() if None in key else named)
            if (not time or self.happened(other, time))
            and (not link.days or self.cutoff - other.cells[time] <= timedelta(days=link.days))
            and key == [self.read(other, name) for name in link.other]
            and all(self.follow(other, parent) for parent in link.dated_by)
        ]

    def read(self, row, name):
        context, value = self.context, row.cells[name]
        field = context.schema.table(row.table).field(name)
        if (row.table, name) == (context.root, context.target):
            assert row is not self.root
            if row.cells[context.cutoff] + timedelta(seconds=context.horizon_seconds) > self.cutoff:
                return None
        if self.cutoff is None or (row is self.root and name == context.cutoff):
            return value
        waits_for = [field.known_at] * bool(field.known_at) + [name] * field.storage.is_time
        return value if all(self.happened(row, time) for time in waits_for) else None

    def happened(self, row, name):
        storage = self.context.schema.table(row.table).field(name).storage
        return has_happened(row.cells[name], storage, self.cutoff)


def as_kind(value, kind):
    if value is None or kind is Kind.TIME:
        return value
    if kind is Kind.NUMBER:
        return float(value) if abs(float(value)) < 1e100 else None
    return str(value).lower() if isinstance(value, bool) else str(value)


def months_before(time, months):
    year, month = divmod(time.year * 12 + time.month - 1 - int(months), 12)
    return time.replace(year, month + 1, min(time.day, calendar.monthrange(year, month + 1)[1]))


def slope(values, ages):
    if len(set(ages)) < 2:
        return None
    centre = sum(map(Fraction, ages)) / len(ages)
    days = [centre - Fraction(age) for age in ages]
    return float(sum(d * Fraction(v) for d, v in zip(days, values, strict=True)) / sum(d * d for d in days))


def weighted(values, weights):
    return math.fsum(value * weight for value, weight in zip(values, weights, strict=True))


EMPTY = dict.fromkeys(("CountDistinct", "Sum", "DecayedCount", "DecayedSum"), 0)
OVER_ROWS = {
    "CountDistinct": lambda x: len(set(x)),
    "Mode": lambda x: min(Counter(x).items(), key=lambda item: (-item[1], item[0].encode()))[0],
    "Mean": statistics.fmean,
    "StdDev": statistics.pstdev,
    "Median": statistics.median,
    "Min": min,
    "Max": max,
    "Sum": math.fsum,
    "Latest": lambda x, ranks: max((v for v, rank in zip(x, ranks, strict=True) if rank == 1), default=None),
    "SinceLast": min,
    "SinceFirst": max,
    "MeanGap": lambda ages: (max(ages) - min(ages)) / (len(ages) - 1) if len(ages) > 1 else None,
    "Slope": slope,
    "DecayedCount": math.fsum,
    "DecayedSum": weighted,
    "DecayedMean": lambda x, weights: weighted(x, weights) / math.fsum(weights),
}
ON_ROW = {
    "AtMost": lambda x, y: x <= y,
    "Above": lambda x, y: x > y,
    "Between": lambda x, low, high: low < x <= high,
    "Equals": lambda x, y: x == y,
    "In": lambda x, *rest: x in rest,
    "NotIn": lambda x, *rest: x not in rest,
    "Within": lambda age, days: age <= days,
    "WithinMonths": lambda time, cutoff, months: time >= months_before(cutoff, months),
    "LastRows": lambda rank, rows: rank <= rows,
    "Age": lambda time, cutoff: (cutoff - time) / DAY,
    "Days": lambda time: (time - datetime(1970, 1, 1)) / DAY,
    "YearDay": lambda time: time.timetuple().tm_yday,
    "WeekDay": datetime.isoweekday,
    "MonthDay": lambda time: time.day,
    "Month": lambda time: time.month,
    "DecimalTime": lambda time: (time.hour * 3600 + time.minute * 60 + time.second) / 3600,
    "HalfLife": lambda age, days: 0.5 ** min(age / days, 200),
    "Share": lambda part, whole: part / whole if whole else None,
}
