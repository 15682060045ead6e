"""The merging of a history on arrays in this process, which is many times faster than window functions.

The plan's totals and the catalogue's templates are those of the exported SQL.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sqlfe.compiler import syntax
from sqlfe.compiler.merging import finished
from sqlfe.compiler.reading import REQUESTS
from sqlfe.compiler.syntax import Sql, column
from sqlfe.compiler.timeline import CUTOFF, NOW, Timeline
from sqlfe.computing.arrays import Arrays
from sqlfe.computing.ranges import Ranges
from sqlfe.computing.requests import ENTITY, OWNER
from sqlfe.plan.availability import MICROSECONDS_A_DAY
from sqlfe.plan.merging import FADED_AFTER, Merge, Merged, Span, Total

_BYTES_PER_RANGE = 128
# A double holds whole numbers of this many bits exactly.
_EXACT_BITS = 52


@dataclass(frozen=True, eq=False)
class Scans:
    """The `line` is stored by entity and time. Its `arrays` may hold only some rows."""

    line: Timeline
    arrays: Arrays

    def thinned(self, size: int) -> "Scans":
        """About `size` of the rows, chosen by their time."""
        mark = (self._places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)
        kept = np.flatnonzero(mark < (size << 24) / self.arrays.size)
        return Scans(self.line, replace(self.arrays, kept=kept, size=len(kept)))

    @cached_property
    def requests(self) -> dict[str, np.ndarray]:
        """OWNER, ENTITY, NOW and CUTOFF, in the order of the rows."""
        asked = self.arrays.engine.fetch(syntax.select({}, self.line.asked, first=[syntax.star()]))
        asked = asked.sort_by([(ENTITY, "ascending"), (CUTOFF, "ascending")])
        return {name: asked[name].to_numpy() for name in asked.column_names}

    def fetch(self, planned: Sequence[Merged]) -> pa.Table:
        """OWNER, and then the aggregates."""
        columns = {name: pa.array(self.requests[name]) for name in (OWNER, CUTOFF)}
        names: dict[tuple[Span, bool, Total], str] = {}

        def read(each: Merged, total: Total) -> Sql:
            if (key := (each.span, each.has_faded, total)) not in names:
                names[key] = f"t{len(names)}"
                with np.errstate(over="ignore", invalid="ignore"):
                    values = self._faded(each, total) if total.half_life else self._totals(each.span, total)
                columns[names[key]] = pa.array(values, mask=~np.isfinite(values))
            return column(names[key])

        values = {f"a{position}": finished(each, read) for position, each in enumerate(planned)}
        stored = self.arrays.engine.store(pa.table(columns))
        query = syntax.select({OWNER: column(OWNER)} | values, syntax.aliased(stored, REQUESTS))
        result = self.arrays.engine.fetch(query)
        self.arrays.engine.release(stored)
        return result

    def ranges(self, span: Span) -> Ranges:
        """For each request, its rows in the span."""

        def found() -> Ranges:
            ends = self._older_than(span.near)
            return Ranges(np.minimum(self._older_than(span.far), ends), ends)

        return self.arrays.remembered("ranges", span, _BYTES_PER_RANGE * len(self.requests[NOW]), found)

    def _passing(self, total: Total) -> np.ndarray:
        x = self.arrays.numbers(total.x)
        for test in total.where:
            x = x + np.array([0, np.nan]).take(self.arrays.failing(test))
        return x

    def _totals(self, span: Span, total: Total) -> np.ndarray:
        y = None if total.y is None else self.arrays.numbers(total.y)
        return self.ranges(span).totals(total.merge, self._passing(total), y)

    def _faded(self, each: Merged, total: Total) -> np.ndarray:
        """As in SQL, rows are weighed as of the start of a period, of which a span touches two."""
        (near, far), x, cutoffs = each.span, self._passing(total), self.requests[CUTOFF]
        assert far is not None
        assert total.half_life
        period, half_life = far - near, total.half_life * MICROSECONDS_A_DAY
        weighed = x * np.exp2(self._places % period / half_life)
        start = (cutoffs - near - 1) // period * period
        halves = zip(self._parted(each.span, start), (start - period, start), strict=True)
        found = sum(
            half.totals(Merge.SUM, weighed) * np.exp2((since - cutoffs) / half_life) for half, since in halves
        )
        if each.has_faded:
            found += self.ranges(Span(far)).totals(Merge.SUM, x) * 2.0**-FADED_AFTER
        return np.asarray(found)

    def _parted(self, span: Span, start: np.ndarray) -> tuple[Ranges, Ranges]:
        """The rows of a span before and from the `start` of its latest period, which all its totals share."""

        def found() -> tuple[Ranges, Ranges]:
            rows, middle = self.ranges(span), self._before(start)
            return Ranges(rows.starts, middle), Ranges(middle, rows.ends)

        return self.arrays.remembered("ranges", (span, "parted"), 2 * _BYTES_PER_RANGE * len(start), found)

    def _older_than(self, age: int | None) -> np.ndarray:
        now = self.requests[NOW]
        edges = np.full(len(now), np.iinfo(np.int64).min) if age is None else now - age
        return self.arrays.remembered("edges", age, _BYTES_PER_RANGE * len(now), lambda: self._before(edges))

    def _before(self, edges: np.ndarray) -> np.ndarray:
        """For each request, the first row of its entity that is not before its edge."""
        return self._order.searchsorted(_sort_keys(self.requests[ENTITY], edges))

    @cached_property
    def _order(self) -> np.ndarray:
        return _sort_keys(self.arrays.stored(column(ENTITY)), self._places)

    @property
    def _places(self) -> np.ndarray:
        return self.arrays.stored(self.line.rows.known[self.line.clock.place])


def _sort_keys(entities: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Numbers that sort by entity and then by place. The two need 96 bits, which a complex number has."""
    keys = np.empty(len(places), complex)
    keys.real = (entities.astype(np.int64) << (64 - _EXACT_BITS)) + (places >> _EXACT_BITS)
    keys.imag = places & ((1 << _EXACT_BITS) - 1)
    return keys
