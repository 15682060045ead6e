"""The cells of a cube: totals for each example and bin, from joined rows or from a history."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sqlfe.compiler.syntax import column
from sqlfe.compiler.timeline import CUTOFF
from sqlfe.computing.arrays import Arrays
from sqlfe.computing.history import History
from sqlfe.computing.joined import JoinedRows
from sqlfe.computing.requests import OWNER
from sqlfe.computing.scans import Scans
from sqlfe.formula.nodes import Aggregate, Call, Node
from sqlfe.plan.availability import MICROSECONDS_A_DAY
from sqlfe.plan.merging import Span, ages, merged
from sqlfe.scoring.ranges import MAX, MIN, ROWS, SUM, cell_totals, occupied_cells, range_totals
from sqlfe.search.stages.guided.splits import RowSplit

# For each measure, the aggregate that gives each of its totals. The first measure counts rows.
Wanted = Sequence[Mapping[int, Aggregate]]
# Up to this many joined rows are fetched once for all cubes, which is faster than a query for each.
_ROWS_AT_HAND = 600_000


class Cells(NamedTuple):
    owners: np.ndarray
    bins: np.ndarray
    totals: Sequence[Mapping[int, np.ndarray]]


def cells(rows: JoinedRows | History, wanted: Wanted, split: RowSplit) -> Cells | None:
    """None if the rows are a history from which they cannot be merged, or one that is held by a cluster."""
    if isinstance(rows, JoinedRows):
        is_at_hand = rows.size <= _ROWS_AT_HAND and not rows.examples.wh.engine.is_distributed
        return (_summed if is_at_hand else _grouped)(rows, wanted, split)
    return _scanned(rows, rows.scans, wanted, split) if rows.scans else None


def _grouped(rows: JoinedRows, wanted: Wanted, split: RowSplit) -> Cells:
    aggregates = list(dict.fromkeys(aggregate for parts in wanted for aggregate in parts.values()))
    owners, bins, *found = (column.to_numpy() for column in rows.fetch(aggregates, by=split.bin).columns)
    columns = dict(zip(aggregates, found, strict=True))
    totals = [{slot: columns[aggregate] for slot, aggregate in parts.items()} for parts in wanted]
    return Cells(owners.astype(np.int32), bins.astype(np.uint8), totals)


def _summed(rows: JoinedRows, wanted: Wanted, split: RowSplit) -> Cells:
    arrays, count = rows.arrays, len(split.arms) + 1
    bins = _bins(arrays, split.bin, wanted[0][ROWS].where, count)
    cell_of, owners, bins = occupied_cells(arrays.stored(column(OWNER)), bins, len(rows.owners), count)
    totals = []
    for parts in wanted:
        found = cell_totals(
            cell_of, arrays.numbers(parts[MIN].args[0] if MIN in parts else None), len(owners)
        )
        totals.append({slot: found[:, slot] for slot in parts})
    return Cells(owners, bins, totals)


def _scanned(rows: History, scans: Scans, wanted: Wanted, split: RowSplit) -> Cells | None:
    clock, count = rows.line.clock, wanted[0][ROWS]
    arms = [replace(count, where=(arm,)) for arm in split.arms]
    if not all(map(rows.serves, (count, arms[0]))):
        return None
    measured = [count, *(parts[MIN] for parts in wanted[1:])]
    if split.is_time:
        # A row moves from window to window as it ages, so each of those bins is a span of its own.
        fars = [ages(arm, clock)[0].far or 0 for arm in arms]
        spans = list(map(Span, [0, *fars], [*fars, None]))
        found = [np.hstack([_by_bins(scans, aggregate, span) for span in spans]) for aggregate in measured]
    elif clock.is_settled(split.bin):
        found = [_by_bins(scans, aggregate, Span(), split.bin, len(arms) + 1) for aggregate in measured]
    elif isinstance(arm := split.arms[0], Call) and clock.is_label(label := arm.args[0]):
        labelled = (replace(each, where=(*each.where, Call("NotNull", (label,)))) for each in measured)
        found = [_by_bins(scans, aggregate, Span(), split.bin, len(arms) + 1) for aggregate in labelled]
    else:
        return None
    requests, bins = np.nonzero(found[0][:, :, ROWS])
    totals = []
    for parts, aggregate, each in zip(wanted, measured, found, strict=True):
        each = each[requests, bins]
        each[each[:, ROWS] == 0, MIN:] = np.nan
        if aggregate.args == (clock.age,):
            each[:, MIN] = (scans.requests[CUTOFF][requests] - each[:, MAX]) / MICROSECONDS_A_DAY
        totals.append({slot: each[:, slot] for slot in (ROWS, SUM, MIN, MAX) if slot in parts})
    return Cells(scans.requests[OWNER][requests].astype(np.int32), bins.astype(np.uint8), totals)


def _by_bins(
    scans: Scans, aggregate: Aggregate, span: Span, by: Node | None = None, count: int = 1
) -> np.ndarray:
    """Requests x bins x totals of the aggregate's operand within `span`, for the rows whose bin is `by`."""
    planned = merged(aggregate, scans.line.clock)
    assert planned
    total, rows = next(iter(planned.totals.values())), scans.ranges(planned.span & span)
    x, bins = scans.arrays.numbers(total.x), _bins(scans.arrays, by, total.where, count)
    return range_totals(rows.starts, rows.ends, x, bins, count + bool(total.where))[:, :count]


def _bins(arrays: Arrays, by: Node | None, where: Sequence[Node], count: int) -> np.ndarray:
    """Rows that fail a test go to the bin after the `count` others, which costs less than to skip them."""
    bins = np.zeros(arrays.size, np.uint8) if by is None else arrays.bins(by)
    for test in where:
        bins = np.maximum(bins, arrays.failing(test) * np.uint8(count))
    return bins
