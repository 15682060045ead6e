"""What the rows of a route wait for before they are known, and which of their values wait for no more.

A value that is known with its row is the same at every cutoff that sees the row. Only such values can be
summed up once, for all cutoffs.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from sqlfe.formula import timing
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Aggregate, Column, Cutoff, Link, Node, Recency, RootValue, Route, call
from sqlfe.formula.operator import Kind
from sqlfe.schema import Field, Period, Storage

MICROSECONDS_A_DAY = 86_400_000_000

_LENGTHS = {
    Period.HOUR: MICROSECONDS_A_DAY // 24,
    Period.DAY: MICROSECONDS_A_DAY,
    Period.WEEK: 7 * MICROSECONDS_A_DAY,
}


class Instant(Node, frozen=True):
    """A row's `time` in microseconds. With `known`, its place on the line along which cutoffs move."""

    time: Column
    known: bool = False

    @property
    def kind(self) -> Kind:
        return Kind.NUMBER

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.time,)


class _Other(Enum):
    HORIZON = auto()
    # Anything that differs between the root rows that see a row.
    ASKER = auto()


class _Wait(NamedTuple):
    """For a time column, or something else, of the row at `via`."""

    via: Route
    until: str | _Other


_ASKER = frozenset({_Wait((), _Other.ASKER)})


@dataclass(frozen=True)
class Clock:
    """The one `time` that the rows of `table` wait for.

    A row is known once it is more than `delay` microseconds old. That is None where it varies, as for the
    rows of a month.
    """

    context: Context
    table: str
    time: Column
    delay: int | None

    @classmethod
    def of(cls, context: Context, link: Link) -> "Clock | None":
        waits = _of_row(context, link)
        if len(waits) != 1:
            return None
        ((via, name),) = waits
        if not isinstance(name, str):
            return None
        field = context.schema.table(via[-1].table if via else link.table).field(name)
        length = even_period(context, field)
        delay = length - 1 if length else None if field.period or field.storage is Storage.DATE else 0
        return cls(context, link.table, Column(name, Kind.TIME, via), delay)

    @property
    def age(self) -> Node:
        return call("Age", self.time, Cutoff())

    @property
    def place(self) -> Instant:
        return Instant(self.time, known=True)

    @property
    def instant(self) -> Instant:
        return Instant(self.time)

    def is_settled(self, value: Node, *, labelled: bool = False) -> bool:
        """Whether `value` is known with its row, or with the row's label if that is `labelled` already."""
        known = {_Wait(self.time.via, self.time.name)}
        if labelled:
            known.add(_Wait(self.time.via, _Other.HORIZON))
        return _of_value(self.context, self.table, value) <= known

    def is_label(self, value: Node) -> bool:
        """Whether `value` is an earlier label, which is NULL until a fixed time after this clock."""
        return (
            isinstance(value, Column)
            and self.delay is not None
            and self.time.name == self.context.cutoff
            and _Wait(value.via, _Other.HORIZON) in _of_value(self.context, self.table, value)
            and value.via == self.time.via
            and self.context.schema.table(self.context.root).field(value.name).first is None
        )


def even_period(context: Context, time: Field) -> int | None:
    """The microseconds that each value of a `time` stands for, if always as many. A zone's days vary."""
    is_day = time.storage is Storage.DATE and time.period in (None, Period.HOUR)
    period = Period.DAY if is_day else time.period
    return None if period is None or context.zone or time.zone else _LENGTHS.get(period)


def _of_row(context: Context, link: Link) -> frozenset[_Wait]:
    keys = (_of_column(context, link.table, (), name, joined_on=True) for name in link.other)
    parents = (_of_lookup(context, link.table, via) for via in link.dated_by)
    time = context.time_of(link.table)
    return _union([[_Wait((), time)] if time else [], *keys, *parents])


def _of_lookup(context: Context, table: str, via: Route) -> frozenset[_Wait]:
    if not via:
        return frozenset()
    above, link = via[:-1], via[-1]
    own = (_of_value(context, table, Column(name, Kind.KEY, above)) for name in link.own)
    other = (_of_column(context, link.table, via, name, joined_on=True) for name in link.other)
    time = context.time_of(link.table)
    return _union([[_Wait(via, time)] if time else [], _of_lookup(context, table, above), *own, *other])


def _of_column(context: Context, table: str, via: Route, name: str, *, joined_on: bool = False) -> set[_Wait]:
    wait = timing.resolve(context, table, name, joined_on=joined_on)
    label = {_Wait(via, _Other.HORIZON)} if wait.is_label else set()
    return {_Wait(via, time) for time in wait.times} | label


def _of_value(context: Context, table: str, node: Node, *, nested: bool = False) -> frozenset[_Wait]:
    match node:
        case Cutoff() | RootValue():
            return _ASKER
        case Recency() if not nested:
            return _ASKER
        case Column(name=name, via=via):
            own = _of_column(context, via[-1].table if via else table, via, name)
            return _of_lookup(context, table, via) | own
        case Aggregate():
            return _of_aggregate(context, table, node)
    return _union(_of_value(context, table, operand, nested=nested) for operand in node.operands)


def _of_aggregate(context: Context, table: str, aggregate: Aggregate) -> frozenset[_Wait]:
    """Rows that are dated by the row that sums them up, as an order's lines are, wait for what it does."""
    above, link = aggregate.route[:-1], aggregate.route[-1]
    back = (above[-1].table if above else table, link.other, link.own)
    values = (_of_value(context, link.table, child, nested=True) for child in aggregate.children)
    below = _union([_of_row(context, link), *values])
    if link.days or any(not via or (via[0].table, via[0].own, via[0].other) != back for via, _ in below):
        return _ASKER
    keys = (_of_value(context, table, Column(name, Kind.KEY, above)) for name in link.own)
    return _union([(_Wait((*above, *via[1:]), until) for via, until in below), *keys])


def _union(parts: Iterable[Iterable[_Wait]]) -> frozenset[_Wait]:
    return frozenset().union(*parts)
