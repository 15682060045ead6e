"""The formulas that no cube holds, and that are few enough to compute one by one."""

from collections.abc import Container, Iterator, Sequence
from itertools import combinations, product

import numpy as np

from sqlfe.formula.nodes import Column, Cutoff, Node, call, constant
from sqlfe.formula.operator import Kind
from sqlfe.paths.scopes import Scope
from sqlfe.search.candidates.time_values import durations, in_zone, time_numbers
from sqlfe.search.stages.guided.related_tables import RelatedTable
from sqlfe.search.task.task import Task

Priced = tuple[Node | None, float]

# Of a table's numbers and categories, best first, so many get the plain aggregates.
MAX_MEASURES, MAX_CATEGORIES = 8, 12
# Pairs grow with the square of their numbers. Windows, lags and distinct counts multiply the leading ones.
_PAIRED_MEASURES, _LEADING = 6, 3
# Two numbers are in one unit if they share this much of their ranges.
_SAME_UNIT = 0.5
# The hours that a regular series may have between rows, and the days in which it may repeat itself.
_STEPS = (1, 24, 24 * 7, 730)
_SEASONS = (1, 7, 14, 28, 364)
# A series is regular if this share of rows is on time, and each step holds one row, give or take this.
_ON_TIME, _UNEVEN = 0.95, 0.4
# The value at one place is a useful category only in a column with few.
_FEW_CATEGORIES = 32
# Each calendar part with its period in days. It needs a few full periods to be more than a date.
_PERIODS = {"DecimalTime": 1, "WeekDay": 7, "MonthDay": 30, "Month": 365, "YearDay": 365}
# With fewer cutoffs than this, a calendar part only tells one of them from another.
_MIN_CUTOFFS = 24


def on_root(task: Task, root: Scope, enabled: Container[str]) -> Iterator[Priced]:
    """Columns of lookups, parts of the root's times, and calendar parts of the cutoff."""
    found = list(root.looked_up)
    found += [number for numbers in time_numbers(root, enabled).values() for number in numbers]
    found += durations(root) if "DaysBetween" in enabled else []
    times = task.labelled.times
    if times is not None and task.may_read_cutoff and len(np.unique(times)) >= _MIN_CUTOFFS:
        parts = (part for part, days in _PERIODS.items() if part in enabled and np.ptp(times) >= 1.5 * days)
        cutoff = in_zone(Cutoff(), task.context.schema.table(root.table).field(str(task.context.cutoff)))
        found += [call(part, cutoff) for part in parts]
    return ((formula, task.base_price + np.log(10 * len(found))) for formula in found)


def screened(related: RelatedTable) -> Iterator[Priced]:
    """In a wide table, the mean of every number, to show which of them deserve a closer look."""
    numbers = [
        v for v in (*related.measures, *related.unread) if isinstance(v, Column) and v.kind is Kind.NUMBER
    ]
    for value in numbers if len(numbers) > MAX_MEASURES else ():
        yield related.aggregate("Mean", (value,)), related.price(1)


def overall(related: RelatedTable) -> Iterator[Priced]:
    """Plain aggregates, one sum divided by another, and arithmetic within a row."""
    measures = related.measures[:MAX_MEASURES]
    yield related.aggregate("Count"), related.price(0)
    for value in measures:
        yield from (
            (related.aggregate(op, (value,)), related.price(1))
            for op in ("Mean", "Sum", "Min", "Max", "StdDev")
        )
    for value in measures[:1]:
        yield related.aggregate("Median", (value,)), related.price(1)
    for value in related.categories[: MAX_CATEGORIES // 2 if related.is_large else MAX_CATEGORIES]:
        yield related.aggregate("CountDistinct", (value,)), related.price(1)
    columns = [value for value in measures if isinstance(value, Column)][:_PAIRED_MEASURES]
    for pair in combinations(columns, 2):
        # The one that is seldom zero makes the better divisor.
        a, b = sorted(pair, key=lambda value: np.count_nonzero(np.nan_to_num(related.sample[value].data)))
        if are_leading := pair[1] in columns[:_LEADING]:
            yield _ratio(*(related.aggregate("Sum", (value,)) for value in (a, b))), related.price(2)
        for value, ops in _within_row(related, a, b, are_leading=are_leading):
            yield from ((related.aggregate(op, (value,)), related.price(2)) for op in ops)


def _within_row(
    related: RelatedTable, a: Node, b: Node, *, are_leading: bool
) -> Iterator[tuple[Node, Sequence[str]]]:
    """What two numbers of one row make together, and the aggregates to try on it."""
    (low_a, high_a), (low_b, high_b) = (np.nanquantile(related.sample[v].data, (0.1, 0.9)) for v in (a, b))
    first, second = sorted((a, b), key=related.scope.values.index)
    if min(low_a, low_b) >= 0:
        yield call("Multiply", first, second), ("Sum", "Mean") if are_leading else ("Sum",)
    # Numbers in one unit, such as a planned and an actual one, cover much the same range.
    shared, spanned = min(high_a, high_b) - max(low_a, low_b), max(high_a, high_b) - min(low_a, low_b)
    if shared > _SAME_UNIT * spanned:
        yield call("Subtract", first, second), ("Mean", "Min", "Max")
    if are_leading:
        yield call("Ratio", a, b), ("Mean", "Min", "Max")


def _pivot_of(related: RelatedTable) -> Node | None:
    """A column with about one row for each example and value: a question, a position, a sensor."""
    for key, sample in related.sample.items():
        counts = np.unique(sample.data[~sample.missing], return_counts=True)[1]
        if len(counts) > 2 and counts.max() <= related.examples_sampled <= 1.5 * np.median(counts):
            return key
    return None


def pivoted(related: RelatedTable) -> Iterator[Priced]:
    """The category that an example holds for each value of its pivot."""
    key = _pivot_of(related)
    tests = (test for split in related.splits for test in split.single_tests if test.operands[0] == key)
    held = [value for value in _with_few_values(related) if value != key]
    for test, value in product(tests, held[:2]):
        yield related.aggregate("Mode", (value,), (test,)), related.price(1, (test,))


def lagged(related: RelatedTable) -> Iterator[Priced]:
    """The values before the latest. In a regular series, those a few steps, a week and a year ago."""
    measures, age = related.measures[:_LEADING], related.age
    if age and (step := _step_of(ages := 24 * related.sample[age].data, related.examples_sampled)):
        # A year is 52 weeks in a series of days or weeks, and up to 366 days in one of months.
        seasons = (24 * days for days in (_SEASONS if step <= 24 * 7 else (366,)))
        for hours in (step, 2 * step, 3 * step, *(hours for hours in seasons if hours > 3 * step)):
            where = (call("Within", age, hours / 24), call("Above", age, (hours - step) / 24))
            for value in measures if hours - step < ages.max() else ():
                yield related.aggregate("Mean", (value,), where[: 1 + (hours > step)]), related.price(1) + 2
    elif related.recency:
        categories = _with_few_values(related)
        for value, n in product((*measures[:2], *categories[:2]), (2, 3)):
            yield related.aggregate("NthLatest", (value, constant(n), related.recency)), related.price(1) + n


def _step_of(ages: np.ndarray, examples: int) -> int | None:
    """The hours between rows, if examples have about one for each hour, day, week or month."""
    for step in _STEPS if len(ages) else ():
        steps = (ages - ages.min()) / step
        held = np.bincount(steps[steps < 3.5].round().astype(int), minlength=4)
        is_on_time = np.mean(abs(steps - steps.round()) < 0.2) > _ON_TIME
        if is_on_time and np.all(abs(held / examples - 1) <= _UNEVEN):
            return step if step <= 24 * 7 else 24 * 31
    return None


def over_time(related: RelatedTable) -> Iterator[Priced]:
    """Latest values, recency, rhythm, trends, decayed totals, and each window against a longer one."""
    measures = related.measures[:MAX_MEASURES]
    if related.recency:
        for value in (*measures, *related.categories[:MAX_CATEGORIES]):
            if value not in related.scope.identifiers:
                yield related.aggregate("Latest", (value, related.recency)), related.price(1)
    if not (age := related.age):
        return
    yield from (
        (related.aggregate(op, (age,)), related.price(0)) for op in ("SinceLast", "SinceFirst", "MeanGap")
    )
    for value in measures[:_LEADING]:
        yield related.aggregate("Slope", (value, age)), related.price(1)
    for window in _spread(related.windows, 3):
        weight = call("HalfLife", age, round(window.days) if window.months else window.days)
        yield related.aggregate("DecayedCount", (weight,)), related.price(0) + 1
        for op, values in (("DecayedMean", measures), ("DecayedSum", measures[:_LEADING])):
            yield from ((related.aggregate(op, (value, weight)), related.price(1) + 1) for value in values)
    windows = [(test,) for test in related.window_tests]
    # What an analyst writes first must be on offer, though a stranger formula may tell the same.
    for where in windows:
        yield related.aggregate("Count", (), where), related.price(0, where)
        for value, op in product(measures[:2], ("Sum", "Mean")):
            yield related.aggregate(op, (value,), where), related.price(1, where)
    for short, long in zip(windows, [*windows[2:], (), ()], strict=False):
        yield _ratio(*(related.aggregate("Count", (), w) for w in (short, long))), related.price(1, short)
    for where in _spread(windows, 2):
        for value in related.categories[:_LEADING]:
            yield related.aggregate("CountDistinct", (value,), where), related.price(1, where)


FAMILIES = (overall, pivoted, over_time, lagged)


def _with_few_values(related: RelatedTable) -> list[Node]:
    return [value for value in related.categories if related.sample[value].data.max() <= _FEW_CATEGORIES]


def _ratio(top: Node | None, bottom: Node | None) -> Node | None:
    return call("Ratio", top, bottom) if top and bottom else None


def _spread(items: Sequence, most: int) -> list:
    """Up to `most` items, evenly spaced and away from the ends."""
    positions = (int((n + 0.5) * len(items) / most) for n in range(most))
    return list(dict.fromkeys(items[position] for position in positions)) if items else []
