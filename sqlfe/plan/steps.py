"""How the aggregates of one route are computed, given how many cutoffs each of its keys has.

A plain join repeats a row for every cutoff that sees it. Where that is many times, the other steps read each
row once, or a bounded number of times.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Aggregate, Call, Constant, Node, Recency, Route
from sqlfe.plan import needs
from sqlfe.plan.availability import MICROSECONDS_A_DAY, Clock
from sqlfe.plan.merging import Merged, Span, ages, merged

# With fewer cutoffs for a key, or fewer joined rows in all, the plain join is as fast and its SQL shorter.
MANY_CUTOFFS = 8
MANY_JOINED = 3_000_000
# Most engines add up a sliding frame afresh for each row, so the tiles in one must be few.
MOST_FRAMED = 400
_LONGEST_MONTH = 31


@dataclass(frozen=True)
class Join:
    """Each request is joined to the rows it sees: all, those within the route's days, or its `last` few."""

    route: Route
    aggregates: Sequence[Aggregate]
    last: int | None = None

    @property
    def reads(self) -> dict[Aggregate, list[Node]]:
        """What each aggregate reads of a row."""
        return {aggregate: needs.row_values([aggregate]) for aggregate in self.aggregates}


@dataclass(frozen=True)
class Merging:
    """Each row is read once however many `cutoffs` see it, and totals of stretches of time are merged."""

    route: Route
    clock: Clock
    merged: Sequence[Merged]
    cutoffs: int
    last = None

    @property
    def reads(self) -> dict[Aggregate, list[Node]]:
        return {each.aggregate: each.values(self.clock) for each in self.merged}


Step = Join | Merging


@dataclass(frozen=True)
class Tiles:
    """Rows are summed up between the edges of all spans, and each span is a frame over those tiles."""

    merged: Sequence[Merged]

    @property
    def aggregates(self) -> list[Aggregate]:
        return [each.aggregate for each in self.merged]


@dataclass(frozen=True)
class Running(Tiles):
    """Running totals over tiles, for one bounded span. They start afresh in periods of the span's length.

    A span is then the end of one period and the start of the next. Nothing is subtracted, so a value outside
    the span cannot cost the result a digit, and extremes merge like sums.
    """

    @property
    def span(self) -> Span:
        return self.merged[0].span


def tiled(wanted: Sequence[Merged], cutoffs: int, width: int) -> list[Tiles]:
    """The queries of a merging step, each for at most `width` aggregates and with like spans together."""
    framed: list[Merged] = []
    running: dict[Span, list[Merged]] = {}
    for each in sorted(wanted, key=lambda each: (each.span.far or 0, each.span.near)):
        if each.span.far is None or not (cutoffs > MOST_FRAMED or each.fades or each.has_products):
            framed.append(each)
        else:
            running.setdefault(each.span, []).append(each)
    kinds = [(Tiles, framed), *((Running, some) for some in running.values())]
    return [kind(some[n : n + width]) for kind, some in kinds for n in range(0, len(some), width)]


def values_read(step: Step) -> list[Node]:
    return list(dict.fromkeys(chain(*step.reads.values())))


def worth_merging(cutoffs: int, rows: int) -> int:
    """The `cutoffs` of a typical request's key, or 1 where a join to a table of so many `rows` will do.

    It is requests that are typical and not keys, or a few keys with very many cutoffs would go unseen.
    """
    return cutoffs if cutoffs >= MANY_CUTOFFS and cutoffs * rows >= 2 * MANY_JOINED else 1


def shape_name(route: Route) -> str:
    """The name under which a context keeps a route's cutoffs."""
    return ".".join(link.label for link in route)


def whole(route: Route) -> Route:
    return (*route[:-1], replace(route[-1], days=None))


def steps(context: Context, route: Route, aggregates: Sequence[Aggregate], cutoffs: int) -> list[Step]:
    """For the `aggregates` of a `route` from the root, whose keys have so many `cutoffs` each."""
    if cutoffs <= 1 or (clock := Clock.of(context, route[-1])) is None:
        return [Join(route, aggregates)]
    found = {aggregate: merged(aggregate, clock) for aggregate in aggregates}
    rest = [aggregate for aggregate, each in found.items() if each is None]
    mergeable = list(filter(None, found.values()))
    merging = [Merging(whole(route), clock, mergeable, cutoffs)] if mergeable else []
    return [*merging, *_joins(clock, route, rest)]


def _joins(clock: Clock, route: Route, aggregates: Sequence[Aggregate]) -> list[Join]:
    ranks = {node for node in needs.on_one_row(needs.row_values(aggregates)) if isinstance(node, Recency)}
    # Leaving out old rows changes no rank by their own clock, but may change one by another time.
    if clock.time.via or ranks - {Recency(clock.time)}:
        return [Join(route, aggregates)] if aggregates else []
    last = {aggregate: rows for aggregate in aggregates if (rows := _last_rows(aggregate, clock))}
    days = {aggregate: last_days(aggregate, clock) for aggregate in aggregates if aggregate not in last}
    joins = [Join(route, list(last), max(last.values()))] if last else []
    if days:
        longest = max(filter(None, days.values())) if all(days.values()) else None
        joins.append(Join((*route[:-1], replace(route[-1], days=longest or route[-1].days)), list(days)))
    return joins


def last_days(aggregate: Aggregate, clock: Clock) -> float | None:
    """A bound on the age of the rows that count."""
    far = ages(aggregate, clock)[0].far
    bounds = [] if far is None else [far / MICROSECONDS_A_DAY]
    for test in aggregate.where:
        match test:
            case Call(op="WithinMonths", args=(clock.time, cutoff, Constant(value=float(months)))):
                bounds += [_LONGEST_MONTH * (months + 0.5)] if cutoff == clock.age.operands[1] else []
    days = aggregate.route[-1].days
    return days or (min(max(min(bounds), 1e-6), 1e6) if bounds else None)


def _last_rows(aggregate: Aggregate, clock: Clock) -> int | None:
    """A bound on the rank of the rows that count."""
    rank, bounds = Recency(clock.time), []
    match aggregate.op, aggregate.args:
        case "Latest", (_, recency) if recency == rank:
            bounds.append(1.0)
        case "NthLatest", (_, Constant(value=float(number)), recency) if recency == rank:
            bounds.append(number)
    for test in aggregate.where:
        match test:
            case Call(op="LastRows" | "Equals", args=(recency, Constant(value=float(number)))) if (
                recency == rank
            ):
                bounds.append(number)
    return max(1, int(min(*bounds, 1e9))) if bounds else None
