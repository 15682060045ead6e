"""How often each value occurs in some related rows. The engine counts, so that the rows stay with it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlfe.compiler.forms import form
from sqlfe.compiler.syntax import Sql, column, fill, literal, select, star
from sqlfe.engines.base import Engine
from sqlfe.formula.nodes import Node
from sqlfe.formula.operator import Kind
from sqlfe.search.task.values import Values, summed

CALENDAR = "calendar"

# A number follows the calendar from this correlation on. Over fewer rows than these, that can be chance.
_FOLLOWING, _FOLLOWED_ROWS = 0.99, 100
_MARK = "row_mark"
# Columns to a query. Its cost grows with the square of their number.
_WIDTH = 48
_COUNTS = """
    SELECT place, x, COUNT(*) AS n, CAST(SUM(mark) AS DOUBLE) AS marks, SUM(day) AS days
    FROM $cells GROUP BY place, x
"""


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """A column's distinct `values` in order. For each: its rows, the sum of their `marks`, which tells
    one set of rows from another, and the sum of their `days` on a calendar."""

    values: Values
    counts: np.ndarray
    marks: np.ndarray
    days: np.ndarray

    @classmethod
    def of(cls, found: pa.Table) -> "ValueCounts":
        values = summed(found["x"])
        distinct, codes = np.unique(values.data, return_inverse=True)
        counts, marks, days = (np.bincount(codes, found[name].to_numpy()) for name in ("n", "marks", "days"))
        return cls(Values(distinct, values.labels), counts.astype(np.int64), marks, days)

    def repeated(self) -> Values:
        """Each value as often as it occurs."""
        return Values(self.values.data.repeat(self.counts), self.values.labels)

    def patterns(self) -> list[bytes]:
        """What stays the same when categories are renamed, or numbers rescaled either way up."""
        if self.values.is_category or len(self.counts) < 3:
            return [np.sort(self.marks).tobytes() + bytes([self.values.is_category])]
        return [self.marks.tobytes(), self.marks[::-1].tobytes()]

    def follows(self, calendar: "ValueCounts") -> bool:
        """Whether this is a number without gaps that rises or falls with the calendar."""
        if self.values.is_category or self.counts.sum() < _FOLLOWED_ROWS or len(calendar.counts) < 2:
            return False
        x, t = (v.values.data - np.average(v.values.data, weights=v.counts) for v in (self, calendar))
        with np.errstate(all="ignore"):
            spreads = np.sqrt((x**2 @ self.counts) * (t**2 @ calendar.counts))
            return bool(abs(x @ self.days) > _FOLLOWING * spreads)


def value_counts(engine: Engine, rows: Sql, named: Mapping[str, Node]) -> dict[str, ValueCounts]:
    """For each of the `named` columns of `rows`, among which one may be the CALENDAR. It stores a table."""
    mark = fill("$x % 1000000007", x=form("fingerprint", engine.dialect, values=[*map(column, named)]))
    stored = engine.store(select({_MARK: mark}, rows, first=[star()]))
    day = column(CALENDAR) if CALENDAR in named else fill("CAST(0 AS DOUBLE)")
    found: dict[str, ValueCounts] = {}
    for kind in (Kind.NUMBER, Kind.CATEGORY):
        alike = [name for name, value in named.items() if value.kind is kind]
        for names in (alike[start : start + _WIDTH] for start in range(0, len(alike), _WIDTH)):
            values, count = [*map(column, names)], literal(len(names))
            cells = form(
                "cells", engine.dialect, values=values, count=count, mark=column(_MARK), day=day, rows=stored
            )
            counts = engine.fetch(fill(_COUNTS, cells=cells))
            places = counts["place"].to_numpy()
            parts = np.split(places.argsort(), np.bincount(places, minlength=len(names)).cumsum()[:-1])
            found |= {
                name: ValueCounts.of(counts.take(part)) for name, part in zip(names, parts, strict=True)
            }
    return found
