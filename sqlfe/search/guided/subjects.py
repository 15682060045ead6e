"""A related table as the Guided stage sees it: what can be summed there, and what can be tested."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqlfe.compiler import needs
from sqlfe.computing.branch import Branch
from sqlfe.computing.columns import branch_width
from sqlfe.formula.nodes import Aggregate, Column, Cutoff, Node, Recency, RootValue, call
from sqlfe.formula.operator import Kind
from sqlfe.search.guided import splits
from sqlfe.search.guided.splits import Split
from sqlfe.search.guided.windows import Window, fitting_windows
from sqlfe.search.places import Place
from sqlfe.search.pool import Pool, best_first
from sqlfe.search.prior import condition_price
from sqlfe.search.rules import plain_values
from sqlfe.search.values import Values
from sqlfe.warehouse.names import words

MAX_SUBJECTS = 16
MAX_NESTED = 6
_LAST_ROWS = (1, 2, 3, 5, 10, 20, 50)
_OVER_PARTS = {"Count": "Sum", "Sum": "Sum", "Min": "Min", "Max": "Max"}
# A cube over more rows than this reads about _THINNED_ROWS of them.
_THIN_FROM = 800_000
_THINNED_ROWS = 300_000

Selection = tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Subject:
    """`sample` holds each usable value on some of the `branch`'s rows. `base_price` names the table
    and an operator."""

    place: Place
    branch: Branch
    sample: dict[Node, Values]
    age: Node | None
    ages: np.ndarray
    recency: Node | None
    windows: Sequence[Window]
    splits: Sequence[Split]
    base_price: float

    @cached_property
    def measures(self) -> list[Node]:
        """The numbers that make sense to add up: not the parts of a time."""
        return [v for v in self.sample if v.kind is Kind.NUMBER and isinstance(v, Column | Aggregate)]

    @cached_property
    def categories(self) -> list[Node]:
        return [value for value in self.sample if value.kind is Kind.CATEGORY]

    def aggregate(self, op: str, args: tuple[Node, ...] = (), where: Selection = ()) -> Node | None:
        """`op` over this table's rows, as seen from the root. None if it cannot pass the tables between."""
        *outer, route = self.place.path
        if outer and op not in _OVER_PARTS:
            if op != "Mean":
                return None
            total = self.aggregate("Sum", args, where)
            rows = self.aggregate("Count", (), (*where, call("NotNull", *args)))
            return call("Ratio", total, rows) if total and rows else None
        formula = Aggregate(op, args, route, where)
        for route in reversed(outer):
            formula = Aggregate(_OVER_PARTS[op], (formula,), route)
        return formula

    def price(self, operands: int, where: Selection = ()) -> float:
        tests = [self._test_prices[test] for test in where]
        return (
            self.base_price
            + operands * math.log(len(self.sample) + 1)
            + (condition_price(tests) if tests else 0)
        )

    @cached_property
    def _test_prices(self) -> dict[Node, float]:
        return {
            test: math.log(len(self.splits) * len(split.tests))
            for split in self.splits
            for test in split.tests
        }

    def rows_for(self, share: float) -> Branch:
        """The rows to read for a cube that selects this `share` of them. It may store a table."""
        return self._thinned if share * self.branch.size > _THIN_FROM else self.branch

    @cached_property
    def _thinned(self) -> Branch:
        return self.branch.thinned(_THINNED_ROWS)


def subjects(
    pool: Pool, root: Place, enabled: Container[str], windows: Sequence[Window] | None
) -> Iterator[Subject]:
    """The nearest related tables that have rows."""
    places = [child.place for child in root.children]
    for place in places:
        if len(places) < MAX_SUBJECTS:
            places += [child.place for child in place.children][: MAX_SUBJECTS - len(places)]
    base_price = pool.task.base_price + math.log(max(len(places), 1) * 10)
    for place in places:
        if not pool.task.clock.is_up() and (
            subject := _subject(pool, root, place, enabled, windows, base_price)
        ):
            yield subject


def _subject(
    pool: Pool,
    root: Place,
    place: Place,
    enabled: Container[str],
    windows: Sequence[Window] | None,
    price: float,
) -> Subject | None:
    evaluator, clock, is_child = pool.evaluator, place.clock, len(place.path) == 1
    age = call("Age", clock, Cutoff()) if clock and pool.task.context.cutoff else None
    recency = (
        Recency(clock) if clock and is_child and ("Latest" in enabled or "LastRows" in enabled) else None
    )
    comparisons = _against_root(pool, root, place) if "Selection" in enabled else []
    monthly = [window.test(clock) for window in windows or () if window.months and clock and age]
    fixed = [*filter(None, (age, recency)), *monthly, *(test.operands[1] for test in comparisons)]
    values = _most_promising(pool, place, [*plain_values(place, enabled), *place.identifiers])
    values = values[: branch_width(evaluator.examples, place.path[-1]) - len(fixed)]
    stored = list(dict.fromkeys([*fixed, *values, *(test.operands[0] for test in comparisons)]))
    branch = evaluator.prepare(place.path, stored)
    if not branch.size:
        return None
    sampled = evaluator.sample(place.path, [value for value in stored if value.kind is not Kind.TEST])
    sample = _distinct({value: sampled[value] for value in values if value != age}, sampled.get(age))
    found: list[Split | None] = []
    if age and clock:
        examples = min(branch.examples_with(len(sampled[age].data)), len(branch.owners))
        windows = fitting_windows(sampled[age].data, examples) if windows is None else windows
        found += (
            [splits.ladder([window.test(clock) for window in windows])]
            if windows and "Within" in enabled
            else []
        )
    if recency and "LastRows" in enabled:
        counts = [rows for rows in _LAST_ROWS if 0 < np.mean(sampled[recency].data <= rows) < 0.9]
        found += [splits.ladder([call("LastRows", recency, rows) for rows in counts])] if counts else []
    if "Selection" in enabled:
        found += [splits.choices([test]) for test in comparisons]
        found += [splits.by_values(value, column) for value, column in sample.items()]
    return Subject(
        place,
        branch,
        sample,
        age,
        sampled[age].data if age else np.empty(0),
        recency,
        windows or () if age else (),
        [*filter(None, found)],
        price,
    )


def _most_promising(pool: Pool, place: Place, plain: Sequence[Node]) -> list[Node]:
    """`plain` and a few nested aggregates, first those that the best formulas so far read."""
    proven: dict[Node, None] = {}
    for entry in best_first(pool.built):
        if isinstance(entry.formula, Aggregate) and (entry.formula.route,) == place.path:
            proven |= dict.fromkeys(needs.row_values([entry.formula]))
    nested = [value for value in proven if isinstance(value, Aggregate) and value not in plain][:MAX_NESTED]
    usable = {*plain, *nested}
    return list(dict.fromkeys([*(value for value in proven if value in usable), *plain]))


def _distinct(sample: dict[Node, Values], age: Values | None) -> dict[Node, Values]:
    """`sample` without constants, nor columns that only rename or rescale an earlier one."""
    seen = {_pattern(age)} if age else set()
    kept = {}
    for value, column in sample.items():
        pattern = _pattern(column)
        if pattern not in seen and any(pattern):
            kept[value] = column
        seen.add(pattern)
    return kept


def _pattern(column: Values) -> bytes:
    """For each row, the first row with the same value."""
    _, first, codes = np.unique(column.data, return_index=True, return_inverse=True)
    if column.is_category:
        return first[codes].tobytes()
    return (codes if codes[0] <= codes.max() / 2 else codes.max() - codes).tobytes()


def _against_root(pool: Pool, root: Place, place: Place) -> list[Node]:
    """Tests that set a related row against the root row, on columns that name the same thing."""
    ours = {name for route in place.path[:1] for name in route[-1].own}
    theirs = [value for value in (*place.values, *place.identifiers) if isinstance(value, Column)]
    tests: list[Node] = []
    for own in (*root.values, *root.identifiers):
        if not isinstance(own, Column) or own.kind is Kind.TIME or (not own.via and own.name in ours):
            continue
        for other in theirs:
            if other.kind is own.kind and _same_subject(root, own, place, other):
                tests.append(call("Equals" if own.kind is Kind.CATEGORY else "Above", other, RootValue(own)))
    return tests[:6]


def _same_subject(root: Place, own: Column, place: Place, other: Column) -> bool:
    if own.via and root.table_of(own) != place.table_of(other):
        return False
    if own.kind is Kind.NUMBER:
        return own.name == other.name and not own.via and place.table_of(other) == root.table
    shorter, longer = sorted((words(own.name), words(other.name)), key=len)
    return longer[-len(shorter) :] == shorter if not own.via else own.name == other.name
