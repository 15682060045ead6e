"""The operators that turn a row's times into numbers."""

from collections.abc import Container, Sequence
from itertools import combinations, islice

from sqlfe.formula.nodes import Column, Cutoff, Node, call
from sqlfe.formula.operator import Kind
from sqlfe.paths.scopes import Scope
from sqlfe.schema import Field, Storage
from sqlfe.search.task.profiler import Profiler

CALENDAR = ("YearDay", "WeekDay", "MonthDay", "Month", "DecimalTime")
# All the pairs of four times. They grow with the square of their number.
_DURATIONS = 6


def time_numbers(scope: Scope, enabled: Container[str]) -> dict[str, list[Node]]:
    """For each enabled operator that applies in `scope`, its value on each time there."""
    has_cutoff = scope.graph.context.cutoff is not None
    times = [time for time in scope.of_kind(Kind.TIME) if isinstance(time, Column)]
    found: dict[str, list[Node]] = {
        name: [call(name, in_zone(time, scope.field(time))) for time in times] for name in CALENDAR
    }
    found["DecimalTime"] = [
        part
        for part, t in zip(found["DecimalTime"], times, strict=True)
        if scope.field(t).storage is not Storage.DATE
    ]
    found["Days"] = [call("Days", time) for time in times]
    if has_cutoff:
        del found["Days"]
        found["Age"] = [call("Age", time, Cutoff()) for time in times]
    return {name: numbers for name, numbers in found.items() if numbers and name in enabled}


def in_zone(time: Node, field: Field) -> Node:
    """`time` on the clock of the zone in which `field` was written."""
    is_local = field.zone not in (None, "UTC") and field.storage is not Storage.DATE
    return call("Local", time, str(field.zone)) if is_local else time


def durations(scope: Scope) -> list[Node]:
    """The days between two times of one row, such as from an order to its shipping."""
    times = [time for time in scope.of_kind(Kind.TIME) if isinstance(time, Column)]
    times.sort(key=lambda time: time != scope.clock)
    # Of two looked-up times, the span belongs to their own table.
    pairs = ((a, b) for a, b in combinations(times, 2) if not (a.via and b.via))
    return [call("DaysBetween", *((b, a) if b.via else (a, b))) for a, b in islice(pairs, _DURATIONS)]


def age_of(scope: Scope) -> Node | None:
    """How many days before the cutoff a related row became known."""
    return (
        call("Age", scope.clock, Cutoff())
        if scope.clock and scope.path and scope.graph.context.cutoff
        else None
    )


def plain_values(scope: Scope, enabled: Container[str]) -> list[Node]:
    """The numbers and categories on a row that need no search: columns, and parts of times."""
    timed = [number for numbers in time_numbers(scope, enabled).values() for number in numbers]
    return [*scope.of_kind(Kind.NUMBER), *timed, *scope.of_kind(Kind.CATEGORY)]


def usable_values(
    profiler: Profiler, scope: Scope, enabled: Container[str], more: Sequence[Node] = ()
) -> list[Node]:
    """The plain values of related rows, and `more`, without constants and copies.

    With a cutoff, a number that only grows with time (a year, a serial number) is left out too: what is
    learned from its past values does not hold for those to come.
    """
    values = [*plain_values(scope, enabled), *more]
    if not (age := age_of(scope)) or not scope.clock:
        return profiler.telling(scope.path, values)
    profiler.sample(scope.path, [age, *values], calendar=call("Days", scope.clock))
    return [value for value in values if value == age or profiler.telling(scope.path, [value])]
