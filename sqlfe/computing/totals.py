"""Many aggregates over one stored table of related rows, also when their groups outgrow memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TypeVar

import pyarrow as pa

from sqlfe.compiler import syntax
from sqlfe.compiler.expressions import expression
from sqlfe.compiler.grouping import Rows
from sqlfe.compiler.syntax import column, fill, literal
from sqlfe.computing.history import History
from sqlfe.computing.joined import JoinedRows, spread
from sqlfe.computing.requests import OWNER
from sqlfe.errors import OutOfRoomError
from sqlfe.formula.nodes import Aggregate, Node
from sqlfe.plan.batches import pack

Result = TypeVar("Result")

# A median holds every value of every group in memory, and is the one aggregate that cannot spill.
_MEDIAN = "Median"
_LARGE_ROWS = 300_000


def totals(
    joined: JoinedRows | History,
    aggregates: Sequence[Aggregate],
    work: Callable[[Node, pa.Array], Result],
    until: Callable[[], bool] = lambda: False,
) -> Iterator[Result]:
    """`work` on each aggregate's column, on several threads and in no set order, `until` time is up."""
    if isinstance(joined, History):
        yield from joined.totals(aggregates, work, until)
        return
    engine = joined.examples.wh.engine
    too_large: list[Aggregate] = []

    def run(batch: list[Aggregate]) -> list[Result]:
        try:
            found = joined.fetch(batch)
        except OutOfRoomError:
            too_large.extend(batch)
            return []
        return [work(*pair) for pair in spread(joined.owners, batch, found)]

    # A median over many rows fills the processor's cache by itself, and is fastest alone.
    is_large = joined.size >= _LARGE_ROWS and not engine.is_distributed
    alone = [a for a in aggregates if is_large and a.op == _MEDIAN and not a.where]
    batches = pack(
        [a for a in aggregates if a not in alone], own_scans=joined.is_stored and not engine.is_distributed
    )
    batches += [[median] for median in alone]
    # Only stored tables may be read from other threads.
    for results in (engine.map if joined.is_stored else map)(run, takewhile(lambda _: not until(), batches)):
        yield from results
    for batch in ([a for a in too_large if a.op != _MEDIAN], [a for a in too_large if a.op == _MEDIAN]):
        for fewer in takewhile(lambda _: not until(), _lighter(batch)):
            found = pa.concat_tables(_in_ranges(joined, fewer, 0, len(joined.owners)))
            yield from (work(*pair) for pair in spread(joined.owners, fewer, found))


def _lighter(aggregates: Sequence[Aggregate]) -> list[list[Aggregate]]:
    """Batches to run one at a time, with the engine's memory to themselves."""
    if aggregates and aggregates[0].op == _MEDIAN:
        return [[median] for median in aggregates]
    return pack(aggregates)


def _in_ranges(joined: JoinedRows, batch: list[Aggregate], start: int, end: int) -> Iterator[pa.Table]:
    """The batch for the owners from `start` to `end`, whose range is halved until it fits."""
    template = "SELECT * FROM $rows WHERE __owner >= $start AND __owner < $end"
    rows = fill(template, rows=joined.rows.source, start=literal(start), end=literal(end))
    some = replace(joined, rows=replace(joined.rows, source=syntax.as_table(rows)))
    if end - start == 1:
        yield _median_by_sorting(some, batch[0]) if batch[0].op == _MEDIAN else some.fetch(batch)
        return
    try:
        yield some.fetch(batch)
    except OutOfRoomError:
        middle = (start + end) // 2
        yield from _in_ranges(joined, batch, start, middle)
        yield from _in_ranges(joined, batch, middle, end)


def _median_by_sorting(joined: JoinedRows, median: Aggregate) -> pa.Table:
    """The median of a single owner is that of its middle one or two values, and a sort can spill."""
    engine, (operand,) = joined.examples.wh.engine, median.args
    value, *tests = (expression(node, joined.rows.known, engine.dialect) for node in (operand, *median.where))
    where = [fill("$x IS NOT NULL", x=value), *tests]
    rows = syntax.select(
        {OWNER: column(OWNER), "x": value}, syntax.aliased(joined.rows.source, "rows"), where=where
    )
    count = engine.count(rows)
    middle = fill(
        "SELECT * FROM $rows ORDER BY x LIMIT $limit OFFSET $offset",
        rows=rows,
        limit=literal(2 - count % 2),
        offset=literal(max(count - 1, 0) // 2),
    )
    known = Rows(syntax.as_table(middle), [OWNER], {operand: column("x")})
    return replace(joined, rows=known).fetch([Aggregate(_MEDIAN, (operand,), median.route)])
