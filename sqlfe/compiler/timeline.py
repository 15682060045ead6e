"""Rows and requests on one line of time, in whole microseconds, and the tiles between the edges of spans."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.dialects import dialect_named
from sqlfe.compiler.forms import form
from sqlfe.compiler.grouping import Rows
from sqlfe.compiler.reading import Reader
from sqlfe.compiler.syntax import Sql, column, fill, integer
from sqlfe.formula.nodes import Node
from sqlfe.plan.availability import Clock, Instant

# A request sees the rows that are placed before its NOW. Ages are counted up to its CUTOFF.
NOW, CUTOFF = "__now", "__cutoff"
# A tile holds the rows before its EDGE, from the edge before it.
EDGE = "__edge"

_NUMBER, _TILE = "__number", "__tile"
_SEEN, _EDGES = "seen", "edges"
# Near the origin even an engine that counts in doubles is exact.
_MICROSECONDS = "DATE_DIFF('microsecond', TIMESTAMP '2020-01-01', $x)"
_MINUS_INFINITY = -(2**61)

# Takes a wish for a step's name, and returns the name.
AddStep = Callable[[str, Sql], str]


@dataclass(frozen=True)
class Timeline:
    """The `rows` of some keys, each once, and the requests `asked` of them: those keys, NOW and CUTOFF."""

    rows: Rows
    asked: exp.Table
    clock: Clock
    dialect: str

    @property
    def keys(self) -> list[Sql]:
        return [column(key) for key in self.rows.keys]


def instant(reader: Reader, node: Instant, dialect: str) -> Sql:
    if not node.known:
        return fill("CAST($x AS DOUBLE)", x=fill(_MICROSECONDS, x=reader.value(node.time)))
    moment = reader.moment(node.time.via, node.time.name)
    moment = form("timestamp", dialect, x=moment) if reader.counts_periods(node.time) else moment
    return fill("COALESCE($x, $least)", x=_microseconds(moment), least=integer(_MINUS_INFINITY))


def times_of_request(reader: Reader, clock: Clock, dialect: str) -> dict[str, Sql]:
    """NOW and CUTOFF, from the `reader` of a related row. They read nothing of that row."""
    now = cutoff = _microseconds(reader.cutoff())
    if clock.delay is None:
        now = _microseconds(form("timestamp", dialect, x=reader.limit(clock.time.via, clock.time.name)))
    return {NOW: now, CUTOFF: cutoff}


def last_cutoffs(requests: Sql, keys: Sequence[str], cutoff: str) -> exp.Select:
    """The one request for each value of the `keys` that sees the most."""
    group: dict[str, Sql] = {key: column(key) for key in keys}
    latest = {cutoff: fill("MAX($x)", x=column(cutoff))}
    return syntax.select(group | latest, requests, group=list(group.values()))


def before(time: Sql, microseconds: int) -> Sql:
    return fill("$x - $y", x=time, y=integer(microseconds)) if microseconds else time


def period_start(time: Sql, length: int) -> Sql:
    """The last multiple of `length` up to `time`."""
    return fill("$x - ($x % $n + $n) % $n", x=time, n=integer(length))


def tiles(
    line: Timeline,
    values: Sequence[Node],
    read: Sequence[Sql],
    cuts: Sequence[Sql],
    totals: Callable[[Rows, Sql], Mapping[str, Sql]],
    add_step: AddStep,
) -> exp.Select:
    """The keys, EDGE and the `totals` of each tile, given its rows with `values` and its edge.

    Edges are expressions of NOW. Those that are `read` get a row even if their tile is empty.
    """
    edges = syntax.table(add_step("edges", _edges(line, [*read, *cuts])))
    known = {node: column(sql.name, _SEEN) for node, sql in line.rows.known.items()}
    place, keys = known[line.clock.place], line.rows.keys
    if dialect_named(line.dialect).has_asof_join:
        same = [exp.EQ(this=column(key, _SEEN), expression=column(key, _EDGES)) for key in keys]
        on = syntax.all_of([*same, exp.LT(this=place, expression=column(EDGE, _EDGES))])
        joins = [exp.Join(this=syntax.aliased(edges, _EDGES), on=on, method="ASOF", side="RIGHT")]
        source, edge, side, where = line.rows.source, column(EDGE, _EDGES), _EDGES, []
    else:
        source = syntax.table(add_step("timeline", _with_next_edge(line, values, edges)))
        joins, edge, side = [], column(_TILE, _SEEN), _SEEN
        where = [fill("$x IS NOT NULL", x=edge)]
    group: dict[str, Sql] = {key: column(key, side) for key in keys} | {EDGE: edge}
    query = syntax.select(
        group | dict(totals(replace(line.rows, known=known), edge)),
        syntax.aliased(source, _SEEN),
        joins=joins,
        where=where,
        group=list(group.values()),
    )
    if cuts:
        slots = {"place": place, "number": column(_NUMBER, side), "read": integer(len(read))}
        query.set("having", exp.Having(this=fill("COUNT($place) > 0 OR MIN($number) < $read", **slots)))
    return query


def _edges(line: Timeline, edges: Sequence[Sql]) -> exp.Select:
    keys: dict[str, Sql] = {key: column(key) for key in line.rows.keys}
    if len(edges) == 1:
        return syntax.select(keys | {EDGE: edges[0], _NUMBER: integer(0)}, line.asked, distinct=True)
    arms = [exp.If(this=integer(number), true=edge) for number, edge in enumerate(edges)]
    return syntax.select(
        keys | {EDGE: exp.Case(this=column(_NUMBER), ifs=arms), _NUMBER: fill("MIN($x)", x=column(_NUMBER))},
        line.asked,
        joins=[syntax.counting(_NUMBER, len(edges))],
        group=[integer(position + 1) for position in range(len(keys) + 1)],
    )


def _with_next_edge(line: Timeline, values: Sequence[Node], edges: exp.Table) -> exp.Select:
    """Without ASOF: rows and edges together, each with the first edge after it. An edge is its own."""
    keys: dict[str, Sql] = {key: column(key) for key in line.rows.keys}
    held = [line.rows.known[value].name for value in values]
    blank = dict.fromkeys([*held, EDGE, _NUMBER], exp.Null())
    both = syntax.union_all(
        syntax.select(keys | blank | {name: column(name) for name in held}, line.rows.source),
        syntax.select(keys | blank | {name: column(name) for name in (EDGE, _NUMBER)}, edges),
    )
    tile = fill(
        "MIN($edge) OVER (PARTITION BY $keys ORDER BY COALESCE(2 * $place, 2 * $edge - 1) DESC"
        " ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)",
        edge=column(EDGE),
        keys=line.keys,
        place=line.rows.known[line.clock.place],
    )
    return syntax.select({_TILE: tile}, syntax.aliased(both, "mixed"), first=[syntax.star()])


def _microseconds(time: Sql) -> Sql:
    return fill("CAST($x AS BIGINT)", x=fill(_MICROSECONDS, x=time))
