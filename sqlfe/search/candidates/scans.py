"""A history that the search scans again and again, for thousands of totals and few examples.

The plan's totals and the catalogue's templates are those of any run. Only the merging is done on arrays in
this process, because a window function takes thirty times as long.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import takewhile

import numpy as np
import pyarrow as pa

from sqlfe.compiler import syntax
from sqlfe.compiler.expressions import expression
from sqlfe.compiler.merging import finished
from sqlfe.compiler.reading import REQUESTS
from sqlfe.compiler.syntax import Sql, column, fill
from sqlfe.compiler.timeline import CUTOFF, NOW
from sqlfe.computing.columns import in_order
from sqlfe.computing.history import History, Result
from sqlfe.computing.joined import spread
from sqlfe.computing.requests import ENTITY, OWNER
from sqlfe.formula.nodes import Aggregate, Node
from sqlfe.plan.availability import MICROSECONDS_A_DAY
from sqlfe.plan.merging import FADED_AFTER, Merge, Merged, Span, Total, merged
from sqlfe.scoring import ranges
from sqlfe.scoring.ranges import range_totals

_POSITION = "__position"
_CACHE_BYTES = 200 << 20
_FEWEST_CACHED = 6
_BATCH = 128
_SLOTS = {
    Merge.COUNT: ranges.ROWS,
    Merge.SUM: ranges.SUM,
    Merge.MIN: ranges.MIN,
    Merge.MAX: ranges.MAX,
    Merge.PRODUCTS: ranges.PRODUCTS,
}


@dataclass(frozen=True, eq=False)
class Scans(History):
    """The stored rows are numbered by entity and time. If only some are `kept`, totals are only a hint."""

    kept: np.ndarray | None = None

    @classmethod
    def over(cls, history: History) -> "Scans":
        """That uses up the `history`."""
        engine, line = history.examples.wh.engine, history.line
        order = {"entity": column(ENTITY), "place": line.rows.known[line.clock.place]}
        position = {_POSITION: fill("ROW_NUMBER() OVER (ORDER BY $entity, $place)", **order)}
        stored = engine.store(
            syntax.select(position, line.rows.source, first=[syntax.star()]), grouped_by=_POSITION
        )
        engine.release(line.rows.source)
        line = replace(line, rows=replace(line.rows, source=stored))
        return cls(history.examples, line, history.size, history.owners, history.cutoffs)

    def thinned(self, size: int) -> "Scans":
        """About `size` of the rows, chosen by their time."""
        mark = (self._places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)
        return replace(self, kept=np.flatnonzero(mark < (size << 24) / self.size), size=size)

    def totals(
        self,
        aggregates: Sequence[Aggregate],
        work: Callable[[Node, pa.Array], Result],
        until: Callable[[], bool] = lambda: False,
    ) -> Iterator[Result]:
        engine = self.examples.wh.engine
        for start in takewhile(lambda _: not until(), range(0, len(aggregates), _BATCH)):
            batch = aggregates[start : start + _BATCH]
            columns = spread(self.owners, batch, self._finished(batch))
            yield from engine.map(lambda pair: work(*pair), columns)

    def by_bins(self, aggregate: Aggregate, by: Node, count: int) -> np.ndarray:
        """Requests x bins x `range_totals` of the aggregate's operand, for the rows whose bin is `by`."""
        span, total = self._plain(aggregate)
        return self._scanned(span, total, self._column(by).astype(np.uint8), count)

    def by_spans(self, aggregate: Aggregate, fars: Sequence[int]) -> np.ndarray:
        """The same, with a bin up to each of the ages `fars`, and one beyond them."""
        span, total = self._plain(aggregate)
        spans = (span & Span(near, far) for near, far in zip([0, *fars], [*fars, None], strict=True))
        return np.concatenate([self._scanned(each, total) for each in spans], axis=1)

    @cached_property
    def requests(self) -> dict[str, np.ndarray]:
        """OWNER, ENTITY, NOW and CUTOFF, in the order of the rows."""
        asked = self.examples.wh.engine.fetch(syntax.select({}, self.line.asked, first=[syntax.star()]))
        asked = asked.sort_by([(ENTITY, "ascending"), (CUTOFF, "ascending")])
        return {name: asked[name].to_numpy() for name in asked.column_names}

    def _plain(self, aggregate: Aggregate) -> tuple[Span, Total]:
        found = merged(aggregate, self.line.clock)
        assert found
        return found.span, next(iter(found.totals.values()))

    def _finished(self, aggregates: Sequence[Aggregate]) -> pa.Table:
        engine, scanned = self.examples.wh.engine, lru_cache(maxsize=32)(self._scanned)
        names: dict[tuple[Span, bool, Total], str] = {}
        columns = {name: pa.array(self.requests[name]) for name in (OWNER, CUTOFF)}

        def read(each: Merged, total: Total) -> Sql:
            if (key := (each.span, each.has_faded, total)) not in names:
                names[key] = f"t{len(names)}"
                if total.half_life:
                    values = self._faded(each, total)
                else:
                    values = scanned(each.span, total._replace(merge=Merge.SUM))[:, 0, _SLOTS[total.merge]]
                columns[names[key]] = pa.array(values, mask=np.isinf(values))
            return column(names[key])

        planned = filter(None, (merged(aggregate, self.line.clock) for aggregate in aggregates))
        values = {f"a{position}": finished(each, read) for position, each in enumerate(planned)}
        stored = engine.store(pa.table(columns))
        result = engine.fetch(
            syntax.select({OWNER: column(OWNER)} | values, syntax.aliased(stored, REQUESTS))
        )
        engine.release(stored)
        return result

    def _scanned(
        self, span: Span, total: Total, bins: np.ndarray | None = None, count: int = 1
    ) -> np.ndarray:
        y = None if total.y is None else self._column(total.y)
        return self._among(total.where, self._ranges(span), self._column(total.x), y, bins, count)

    def _among(
        self,
        where: Sequence[Node],
        rows: tuple[np.ndarray, np.ndarray],
        x: np.ndarray,
        y: np.ndarray | None = None,
        bins: np.ndarray | None = None,
        count: int = 1,
    ) -> np.ndarray:
        """Rows that fail a test go to a bin of their own, which costs less than to skip them."""
        for test in where:
            failed = self._failing(test) * np.uint8(count)
            bins = failed if bins is None else np.maximum(bins, failed)
        return range_totals(*rows, x, y, bins, count + bool(where))[:, :count]

    def _faded(self, each: Merged, total: Total) -> np.ndarray:
        """As in SQL, rows are weighed as of the start of a period, of which a span touches two."""
        (near, far), x, cutoffs = each.span, self._column(total.x), self.requests[CUTOFF]
        assert far is not None
        assert total.half_life
        period, half_life = far - near, total.half_life * MICROSECONDS_A_DAY
        weighed = x * np.exp2(self._places % period / half_life)
        start = (cutoffs - near - 1) // period * period
        (oldest, end), middle = self._ranges(each.span), self._before(start)
        found = sum(
            self._among(total.where, rows, weighed)[:, 0, ranges.SUM] * np.exp2((since - cutoffs) / half_life)
            for rows, since in (((oldest, middle), start - period), ((middle, end), start))
        )
        if each.has_faded:
            found += (
                self._among(total.where, self._ranges(Span(far)), x)[:, 0, ranges.SUM] * 2.0**-FADED_AFTER
            )
        return np.asarray(found)

    @cached_property
    def _ranges(self) -> Callable[[Span], tuple[np.ndarray, np.ndarray]]:
        """For each request, the first row of a span and the one after its last."""

        def found(span: Span) -> tuple[np.ndarray, np.ndarray]:
            now = self.requests[NOW]
            ends = self._before(now - span.near)
            starts = self._before(
                np.full(len(now), np.iinfo(np.int64).min) if span.far is None else now - span.far
            )
            return np.minimum(starts, ends), ends

        return lru_cache(maxsize=64)(found)

    def _before(self, edges: np.ndarray) -> np.ndarray:
        """For each request, the first row of its entity that is not before its edge."""
        instants, keys = self._order
        return np.searchsorted(
            keys, self.requests[ENTITY] * np.int64(len(instants) + 1) + instants.searchsorted(edges)
        )

    @cached_property
    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct places, and a number for each row that rises with its entity and its place."""
        instants, ranks = np.unique(self._places, return_inverse=True)
        return instants, self._fetched(column(ENTITY)).astype(np.int64) * (len(instants) + 1) + ranks

    @cached_property
    def _places(self) -> np.ndarray:
        return self._fetched(self.line.rows.known[self.line.clock.place])

    @cached_property
    def _column(self) -> Callable[[Node | None], np.ndarray]:
        """A number on each row. The row itself is worth 1."""

        def found(node: Node | None) -> np.ndarray:
            return np.ones(len(self._places)) if node is None else self._computed("CAST($x AS DOUBLE)", node)

        return lru_cache(maxsize=max(_FEWEST_CACHED, _CACHE_BYTES // (8 * self.size + 1)))(found)

    @cached_property
    def _failing(self) -> Callable[[Node], np.ndarray]:
        found = partial(self._computed, "CAST(CASE WHEN $x THEN 0 ELSE 1 END AS UTINYINT)")
        return lru_cache(maxsize=max(_FEWEST_CACHED, _CACHE_BYTES // (4 * self.size + 1)))(found)

    def _computed(self, template: str, node: Node) -> np.ndarray:
        return self._fetched(fill(template, x=expression(node, self.line.rows.known, self.line.dialect)))

    def _fetched(self, value: Sql) -> np.ndarray:
        query = syntax.select({_POSITION: column(_POSITION), "x": value}, self.line.rows.source)
        found = in_order(self.examples.wh.engine.fetch(query), _POSITION)["x"].to_numpy()
        return np.require(found if self.kept is None else found[self.kept], requirements="W")
