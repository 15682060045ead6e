"""An aggregate as totals over a span of time, which can be kept for short stretches and merged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from sqlfe.formula.nodes import Aggregate, Call, Constant, Node, call
from sqlfe.plan import needs
from sqlfe.plan.availability import MICROSECONDS_A_DAY, Clock

# The operator HalfLife gives all rows of more than this many half-lives the same weight.
FADED_AFTER = 200
# Up to this many days, microseconds are whole numbers as doubles.
_MOST_DAYS = 100_000
_LONGEST_SPAN = 2**60
# A row passes none of these if its first operand is NULL.
_STRICT_TESTS = (
    "AtMost",
    "Above",
    "AtLeast",
    "Below",
    "Between",
    "Equals",
    "Differs",
    "In",
    "NotIn",
    "NotNull",
)


class Span(NamedTuple):
    """The rows that are more than `near` microseconds old, and at most `far`."""

    near: int = 0
    far: int | None = None

    def __and__(self, other: "Span") -> "Span":
        fars = [far for far in (self.far, other.far) if far is not None]
        return Span(max(self.near, other.near), min(fars, default=None))


class Merge(StrEnum):
    """What is kept of a stretch of rows."""

    COUNT = "count"
    SUM = "sum"
    MIN = "min"
    MAX = "max"
    PRODUCTS = "products"  # of two values' deviations from their means


class Total(NamedTuple):
    """Of `x`, or of the rows themselves, among those that pass `where`. Sums may fade by `half_life` days."""

    merge: Merge
    x: Node | None
    where: tuple[Node, ...]
    y: Node | None = None
    half_life: float | None = None

    @property
    def moments(self) -> tuple["Total", "Total", "Total"]:
        """The count and the two sums that it takes to merge PRODUCTS."""
        assert self.x and self.y
        return (
            Total(Merge.COUNT, self.x, self.where),
            Total(Merge.SUM, self.x, self.where),
            Total(Merge.SUM, self.y, self.where if self.x == self.y else _with_known(self.where, self.x)),
        )

    @property
    def unfaded(self) -> "Total":
        return Total(Merge.SUM if self.x else Merge.COUNT, self.x, self.where)


@dataclass(frozen=True, eq=False)
class Merged:
    """`totals` over the `span` fill the slots of the operator's `merged` template.

    Totals of an age are kept of the rows' instants. If the span `has_faded` rows before it, those count too.
    """

    aggregate: Aggregate
    span: Span
    totals: Mapping[str, Total]
    has_faded: bool = False

    def values(self, clock: Clock) -> list[Node]:
        """What is read of each row."""
        totals = self.totals.values()
        summed = [value for total in totals for value in (total.x, total.y) if value]
        tested = needs.tested_values(test for total in totals for test in total.where)
        values = dict.fromkeys([clock.place, *([clock.instant] if self.fades else []), *summed, *tested])
        return [value for value in values if not isinstance(value, Constant)]

    @property
    def fades(self) -> bool:
        return any(total.half_life for total in self.totals.values())

    @property
    def has_products(self) -> bool:
        return any(total.merge is Merge.PRODUCTS for total in self.totals.values())


def merged(aggregate: Aggregate, clock: Clock) -> Merged | None:
    """None if its operator cannot be merged, or if what it reads of a row changes with the cutoff."""
    if aggregate.operator.merged is None:
        return None
    span, tests = ages(aggregate, clock)
    if clock.delay is None and span != Span():
        return None
    span &= Span(clock.delay or 0)
    strict = [test.args[0] for test in tests if isinstance(test, Call) and test.op in _STRICT_TESTS]
    if labelled := any(map(clock.is_label, (*aggregate.args, *strict))):
        if clock.context.horizon_months:
            return None
        span &= Span(max(1, round((clock.context.horizon_seconds or 0) * 1e6)) - 1)
    operands, half_life = _weighted(aggregate, clock)
    has_faded = False
    if half_life:
        faded = round(FADED_AFTER * half_life * MICROSECONDS_A_DAY)
        if clock.delay is None or faded > _LONGEST_SPAN or (span.far or 0) > faded:
            return None
        span, has_faded = span & Span(0, faded), span.far is None
    values = [value for value in operands if value is not None and value != clock.age]
    if not all(clock.is_settled(value, labelled=labelled) for value in (*values, *tests)):
        return None
    totals = {slot: _total(slot, operands, tests, half_life, clock) for slot in aggregate.operator.totals}
    found = {slot: total for slot, total in totals.items() if total}
    if len(found) < len(totals) or (span.far is not None and span.far <= span.near):
        return None
    return Merged(aggregate, span, found, has_faded)


def ages(aggregate: Aggregate, clock: Clock) -> tuple[Span, tuple[Node, ...]]:
    """How old the aggregate's rows may be, and its other tests."""
    days = aggregate.route[-1].days
    span, others = Span(0, None if days is None else _at_most(days)), []
    for test in aggregate.where:
        if (allowed := _allowed(test, clock)) is None:
            others.append(test)
        else:
            span &= allowed
    return span, tuple(others)


def _allowed(test: Node, clock: Clock) -> Span | None:
    if not isinstance(test, Call) or test.args[:1] != (clock.age,):
        return None
    days = [float(arg.value) for arg in test.args[1:] if isinstance(arg, Constant)]
    if len(days) < len(test.args) - 1 or any(abs(bound) > _MOST_DAYS for bound in days):
        return None
    match test.op, days:
        case "Within" | "AtMost", [most]:
            return Span(0, _at_most(most))
        case "Below", [most]:
            return Span(0, _at_most(math.nextafter(most, -math.inf)))
        case "Above", [least]:
            return Span(_at_most(least))
        case "AtLeast", [least]:
            return Span(_at_most(math.nextafter(least, -math.inf)))
        case "Between", [least, most]:
            return Span(_at_most(least), _at_most(most))
    return None


def _at_most(days: float) -> int:
    """The most microseconds whose age, as SQL rounds it, is within `days`.

    >>> _at_most(1 / 1440), _at_most(math.nextafter(1, 0))
    (60000000, 86399999999)
    """
    near = round(days * MICROSECONDS_A_DAY)
    return max((n for n in range(near - 3, near + 4) if n / MICROSECONDS_A_DAY <= days), default=near)


def _weighted(aggregate: Aggregate, clock: Clock) -> tuple[Sequence[Node | None], float | None]:
    """The operands with None for a last one that is a fading weight, and that weight's half-life."""
    match aggregate.args:
        case (*others, Call(op="HalfLife", args=(age, Constant(value=float(days))))) if (
            age == clock.age and days > 0
        ):
            return [*others, None], days
    return aggregate.args, None


def _total(
    slot: str, operands: Sequence[Node | None], where: tuple[Node, ...], half_life: float | None, clock: Clock
) -> Total | None:
    x, y = (*(clock.instant if value == clock.age else value for value in operands), None, None)[:2]
    if slot == "rows":
        return Total(Merge.COUNT, None, where)
    if half_life:
        if x == clock.instant or slot not in ("sum", "weighted", "weights"):
            return None
        if slot == "weights":
            x, where = None, _with_known(where, x)
        return Total(Merge.SUM, x, where, half_life=half_life)
    if slot in ("products", "y_squares"):
        if x is None or x == clock.instant or y != clock.instant:
            return None
        if slot == "y_squares":
            x, where = y, _with_known(where, x)
        return Total(Merge.PRODUCTS, x, where, y)
    if slot == "squares":
        return Total(Merge.PRODUCTS, x, where, x)
    if x == clock.instant:
        # The latest instant has the least age.
        slot = {"min": "max", "max": "min"}.get(slot, slot)
    return Total(Merge(slot), x, where) if slot in tuple(Merge) else None


def _with_known(where: tuple[Node, ...], value: Node | None) -> tuple[Node, ...]:
    return where if value is None else tuple(dict.fromkeys([*where, call("NotNull", value)]))
