"""A first look at related tables: how many rows an example has there, and what those rows hold.

It sees only rows that the examples see, so nothing after their cutoffs can steer the search.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.forms import form
from sqlfe.compiler.syntax import column, fill, literal
from sqlfe.computing.examples import Examples
from sqlfe.computing.requests import OWNER, Path, Requests
from sqlfe.formula.nodes import Aggregate, Cutoff, Node, Route, call, walk
from sqlfe.search.task.frequencies import CALENDAR, ValueCounts, value_counts
from sqlfe.search.task.values import Values
from sqlfe.search.task.windows import ROUND_DAYS, ROUND_WEEKS, Window, fitting_windows

# So many rows place a quantile to within a percent.
SAMPLE_ROWS = 10_000
# However many rows the first examples have, no more are counted.
MOST_ROWS = 100_000
# The rows for each example are counted on so many, and sampled from no fewer than so many.
_COUNTED_EXAMPLES = 1_000
_MIN_EXAMPLES = 50
# Rows of more columns than this are seldom copies of each other.
_WIDE = 8
# So many gaps between cutoffs are not all whole weeks by chance.
_SCHEDULED_GAPS = 3


class Profiler:
    def __init__(
        self, examples: Examples, countable: int = _COUNTED_EXAMPLES, fewer: Mapping[Route, int] | None = None
    ) -> None:
        """The rows of `countable` examples may be counted. Along some routes, only `fewer` may be read."""
        self._fewer = fewer or {}
        self._examples = examples
        self._counted = examples.take(slice(min(countable, _COUNTED_EXAMPLES)))
        self._share_drawn: dict[Path, float] = {}
        self._rows_each: dict[Route, float] = {}
        self._samples: dict[tuple[Path, Node], Values] = {}
        self._redundant: set[tuple[Path, Node]] = set()

    def rows_each(self, route: Route) -> float:
        """About how many rows an example has along `route`."""
        if route not in self._rows_each:
            requests = Requests.of(self._counted.take(slice(self._fewer.get(route))), [route], [])
            counts = requests.rows((route,))
            requests.release()
            usual = counts[counts <= max(MOST_ROWS, 100 * np.median(counts))]
            self._rows_each[route] = max(float(usual.mean()), 1e-9)
        return self._rows_each[route]

    def examples_sampled(self, path: Path) -> int:
        """How many examples' worth of rows the sample of `path` holds."""
        return max(1, round(self._examples_read(path) * self._share_drawn.get(path, 1)))

    def windows(self, path: Path, age: Node) -> list[Window]:
        """Those that suit the ages of the rows at the end of `path`, and the schedule of the cutoffs."""
        ages = self.sample(path, [age])[age].data
        return fitting_windows(
            ages, self.examples_sampled(path), ROUND_WEEKS if self._is_weekly else ROUND_DAYS
        )

    @cached_property
    def _is_weekly(self) -> bool:
        days = self._examples.wh.engine.fetch(self._counted.query({"days": call("Days", Cutoff())}))["days"]
        gaps = np.diff(np.unique(days.to_numpy().round()))
        return len(gaps) >= _SCHEDULED_GAPS and not np.any(gaps % 7) and gaps.min() < 28

    def _examples_read(self, path: Path) -> int:
        most = min(len(self._examples), self._fewer.get(path[0], len(self._examples)))
        return min(most, max(_MIN_EXAMPLES, round(SAMPLE_ROWS / self.rows_each(path[0]))))

    def sample(self, path: Path, values: Sequence[Node], calendar: Node | None = None) -> dict[Node, Values]:
        """`values` on the first examples' rows at the end of `path`, each sorted on its own.

        A number that rises or falls with the `calendar` counts as a copy of it.
        """
        if new := [value for value in dict.fromkeys(values) if (path, value) not in self._samples]:
            named = {f"v{position}": value for position, value in enumerate(new)}
            found = self._counted_values(path, named | ({CALENDAR: calendar} if calendar else {}))
            seen: set[bytes] = set()
            for name, value in named.items():
                counted = found[name]
                self._samples[path, value], patterns = counted.repeated(), counted.patterns()
                if (
                    patterns[0] in seen
                    or len(counted.counts) < 2
                    or (calendar and counted.follows(found[CALENDAR]))
                ):
                    self._redundant.add((path, value))
                seen.update(patterns)
        return {value: self._samples[path, value] for value in values}

    def telling(self, path: Path, values: Sequence[Node]) -> list[Node]:
        """`values` without those that only rename or rescale an earlier one, or say nothing at all."""
        self.sample(path, values)
        return [value for value in values if (path, value) not in self._redundant]

    def _counted_values(self, path: Path, named: Mapping[str, Node]) -> dict[str, ValueCounts]:
        examples = self._examples.take(slice(self._examples_read(path)))
        engine = examples.wh.engine
        with engine.scratch():
            rows = Requests.of(examples, path, named.values()).related(path, named)
            if path not in self._share_drawn:
                first = syntax.select({n: column(n) for n in named}, rows, limit=MOST_ROWS + 1)
                found = value_counts(engine, first, named)
                if found["v0"].counts.sum() <= MOST_ROWS:
                    return found
                self._share_drawn[path] = MOST_ROWS / engine.count(rows)
            return value_counts(engine, _drawn(rows, named, self._share_drawn[path], engine.dialect), named)


def _drawn(rows: exp.Select, named: Mapping[str, Node], share: float, dialect: str) -> exp.Select:
    """At most MOST_ROWS of `rows`, which is this `share` of them, chosen by their content."""
    # The last bits of a nested sum depend on the order of its rows.
    exact = [column(OWNER), *(column(n) for n, v in named.items() if not _holds_aggregate(v))]
    if len(exact) > _WIDE:
        # Numbering the copies of wide rows is costly, and they have few.
        draw = fill(
            "$x % 1000000 <= $y", x=form("fingerprint", dialect, values=exact), y=literal(int(1e6 * share))
        )
        rows = syntax.select({}, rows, where=[draw], first=[syntax.star()])
    order = exp.Order(expressions=[exp.Ordered(this=column(name)) for name in named])
    copy = exp.Window(this=exp.RowNumber(), partition_by=exact, order=order)
    mark = form("fingerprint", dialect, values=[*exact, copy])
    marked = syntax.select({"mark": mark}, rows, first=[syntax.star()])
    kept = {name: column(name) for name in named}
    return syntax.select(kept, marked, order=[column("mark")], limit=MOST_ROWS)


def _holds_aggregate(value: Node) -> bool:
    return any(isinstance(node, Aggregate) for node in walk([value]))
