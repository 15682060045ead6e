"""A related table as the Guided stage sees it: what can be summed there, and what can be tested."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sqlfe.computing.history import History
from sqlfe.computing.jobs import joined_width
from sqlfe.computing.joined import JoinedRows
from sqlfe.formula.nodes import Aggregate, Call, Node, Recency, call
from sqlfe.formula.operator import Kind
from sqlfe.paths.scopes import Scope
from sqlfe.plan import needs
from sqlfe.search.candidates.pool import Pool, best_first
from sqlfe.search.candidates.prior import condition_price
from sqlfe.search.candidates.time_values import CALENDAR, age_of, durations, usable_values
from sqlfe.search.stages.guided import splits
from sqlfe.search.stages.guided.comparisons import against_root
from sqlfe.search.stages.guided.operators import avoids, left_out
from sqlfe.search.stages.guided.splits import RowSplit
from sqlfe.search.task.values import Values
from sqlfe.search.task.windows import Window

# Each related table is joined and stored, so a densely linked schema is read for its nearest ones.
MAX_TABLES = 16
# Each nested aggregate is one more column to store.
MAX_NESTED = 6
# A cube reads about this many rows at most, or this many for each example.
CUBE_ROWS = 120_000
CUBE_ROWS_EACH = 16
# Ranking rows costs a sort, and the last few of very many say little.
_RANKED_ROWS_EACH = 200
# The round numbers of latest rows that a selection may name.
_LAST_ROWS = (1, 2, 3, 5, 10, 20, 50)
# How the tables between pass an aggregate up to the root.
_OVER_PARTS = {"Count": "Sum", "Sum": "Sum", "Mean": "Mean", "Min": "Min", "Max": "Max"}

Selection = tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class RelatedTable:
    """`sample` holds each usable value on the rows of the first `examples_sampled`. `base_price` names
    the table and an operator. A very wide table leaves some values `unread`."""

    scope: Scope
    joined: JoinedRows | History
    sample: dict[Node, Values]
    examples_sampled: int
    age: Node | None
    recency: Node | None
    windows: Sequence[Window]
    splits: Sequence[RowSplit]
    base_price: float
    unread: Sequence[Node] = ()

    @cached_property
    def measures(self) -> list[Node]:
        """The numbers that make sense to add up: not the parts of a time."""
        numbers = (value for value in self.sample if value.kind is Kind.NUMBER)
        return [v for v in numbers if not (isinstance(v, Call) and v.op in ("Age", "Days", *CALENDAR))]

    @cached_property
    def categories(self) -> list[Node]:
        return [value for value in self.sample if value.kind is Kind.CATEGORY]

    @cached_property
    def window_tests(self) -> list[Node]:
        """Of the windows that may be used, shortest first."""
        offered, clock = {test for split in self.splits for test in split.tests}, self.scope.clock
        return [test for window in self.windows if clock and (test := window.test(clock)) in offered]

    def aggregate(self, op: str, args: tuple[Node, ...] = (), where: Selection = ()) -> Node | None:
        """`op` over this table's rows, as seen from the root. None if it cannot pass the tables between."""
        *outer, route = self.scope.path
        if outer and op not in _OVER_PARTS:
            return None
        formula = Aggregate(op, args, route, where)
        for route in reversed(outer):
            formula = Aggregate(_OVER_PARTS[op], (formula,), route)
        return formula

    def price(self, operands: int, where: Selection = ()) -> float:
        tests = condition_price([self._test_prices[test] for test in where]) if where else 0
        return self.base_price + operands * math.log(len(self.sample) + 1) + tests

    @cached_property
    def _test_prices(self) -> dict[Node, float]:
        return {test: math.log(len(self.splits) * len(s.tests)) for s in self.splits for test in s.tests}

    @property
    def affordable_share(self) -> float:
        """The share of the rows that one cube may read."""
        return max(CUBE_ROWS, CUBE_ROWS_EACH * len(self.joined.owners)) / self.joined.size

    @property
    def is_large(self) -> bool:
        return self.affordable_share < 0.5

    def rows_for(self, share: float) -> JoinedRows | History:
        """The rows to read for a cube that selects this `share` of them. It may store a table."""
        return self._thinned if share > 2 * self.affordable_share else self.joined

    @cached_property
    def _thinned(self) -> JoinedRows | History:
        return self.joined.thinned(round(self.affordable_share * self.joined.size))


def related_tables(
    pool: Pool, root: Scope, enabled: Collection[str], windows: Sequence[Window] | None
) -> list[RelatedTable]:
    """The nearest related tables that have rows."""
    scopes = [child.scope for child in root.children]
    for scope in scopes:
        if len(scopes) < MAX_TABLES:
            scopes += [child.scope for child in scope.children][: MAX_TABLES - len(scopes)]
    price = pool.task.base_price + math.log(max(len(scopes), 1) * 10)
    in_time = (scope for scope in scopes if not pool.task.deadline.is_up())
    found = pool.evaluator.engine.side_by_side(
        lambda scope: _related_table(pool, root, scope, enabled, windows, price), in_time
    )
    return [related for related in found if related.joined.size]


def _related_table(
    pool: Pool,
    root: Scope,
    scope: Scope,
    enabled: Collection[str],
    given: Sequence[Window] | None,
    price: float,
) -> RelatedTable:
    profiler, path, clock, age = pool.evaluator.profiler, scope.path, scope.clock, age_of(scope)
    timed = [age] if age else []
    spans = durations(scope) if "DaysBetween" in enabled else []
    # A test on the date of an event mostly stands for its age, and would not hold at the next cutoff.
    dates = ("YearDay", "MonthDay", "Month") if age else ("YearDay", "MonthDay")
    plain = usable_values(profiler, scope, set(enabled).difference(dates), [*spans, *scope.identifiers])
    promising = _most_promising(pool, scope, plain, left_out(enabled))
    width = joined_width(pool.evaluator.examples, path[-1])
    values = [*timed, *promising[:width]]
    sample = profiler.sample(path, values)
    found: list[RowSplit] = []
    windows: Sequence[Window] = ()
    if age and clock:
        windows = profiler.windows(path, age) if given is None else given
        if windows and "Within" in enabled:
            found.append(splits.ladder([window.test(clock) for window in windows]))
    recency = None
    if clock and len(path) == 1 and (rows_each := profiler.rows_each(path[0])) <= _RANKED_ROWS_EACH:
        recency = Recency(clock)
        if "LastRows" in enabled:
            counts = (rows for rows in _LAST_ROWS if rows <= max(1, rows_each))
            found.append(splits.ladder([call("LastRows", recency, rows) for rows in counts]))
    if "Selection" in enabled:
        found += [splits.choices([test]) for test in against_root(root, scope)]
        found += filter(None, (splits.by_values(value, sample[value]) for value in sample if value != age))
    tested = needs.inputs(split.arms[0] for split in found if not split.is_time)
    timing = needs.inputs([*filter(None, [recency]), *(arm for s in found if s.is_time for arm in s.arms)])
    joined = pool.evaluator.prepare(path, list(dict.fromkeys([*sample, *timing, *tested])))
    sampled = profiler.examples_sampled(path)
    return RelatedTable(
        scope, joined, sample, sampled, age, recency, windows, found, price, promising[width:]
    )


def with_products(related: RelatedTable, pool: Pool) -> RelatedTable:
    """`related` with a product or difference of two columns as its first measure, if that tells more than
    any one column does. Windows and tests are then tried on it."""
    totals = (
        entry.formula.args[0]
        for entry in best_first(pool.built)
        if isinstance(entry.formula, Aggregate)
        and (entry.formula.route,) == related.scope.path
        and entry.formula.op in ("Sum", "Mean")
        and not entry.formula.where
    )
    best = next(totals, None)
    if not (isinstance(best, Call) and best.op in ("Multiply", "Subtract")):
        return related
    return replace(
        related, sample=pool.evaluator.profiler.sample(related.scope.path, [best]) | related.sample
    )


def _most_promising(pool: Pool, scope: Scope, plain: Sequence[Node], banned: frozenset[str]) -> list[Node]:
    """`plain` and a few nested aggregates, first those that the best formulas so far read."""
    proven: dict[Node, None] = {}
    for entry in best_first(pool.built):
        if isinstance(entry.formula, Aggregate) and (entry.formula.route,) == scope.path:
            proven |= dict.fromkeys(needs.row_values([entry.formula]))
    nested = [
        value
        for value in proven
        if isinstance(value, Aggregate)
        and value not in plain
        and _depth(value) <= scope.depth_left
        and avoids(value, banned)
    ]
    usable = {*plain, *nested[:MAX_NESTED]}
    return list(dict.fromkeys([*(value for value in proven if value in usable), *plain]))


def _depth(formula: Node) -> int:
    return isinstance(formula, Aggregate) + max(map(_depth, formula.children), default=0)
