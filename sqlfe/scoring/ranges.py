"""The cells of a cube: totals by bin of each owner's rows, or of overlapping ranges of rows."""

import numpy as np

from sqlfe.scoring.jit import kernel, subroutine

ROWS, SUM, MIN, MAX = range(4)


def range_totals(
    starts: np.ndarray, ends: np.ndarray, x: np.ndarray, bins: np.ndarray, count: int
) -> np.ndarray:
    """Ranges x bins x totals, of the rows from each of `starts` up to its end. Neither may ever fall.

    Each row is in one of `count` bins. Those whose x is NaN are left out. Extremes of no rows are infinite.
    """
    totals = np.empty((len(starts), count, MAX + 1))
    # Read-only and writable arrays would each be compiled for.
    starts, ends, x, bins = (np.require(array, requirements=["C", "W"]) for array in (starts, ends, x, bins))
    _range_totals(starts, ends, x, bins, totals)
    return totals


@subroutine
def _clear(state: np.ndarray) -> None:
    for bin in range(len(state)):
        for total in range(state.shape[1]):
            state[bin, total] = 0
        state[bin, MIN], state[bin, MAX] = np.inf, -np.inf


@subroutine
def _add(state: np.ndarray, x: np.ndarray, bins: np.ndarray, start: int, end: int) -> None:
    for row in range(start, end):
        value, bin = x[row], bins[row]
        if value == value:
            state[bin, ROWS] += 1
            state[bin, SUM] += value
            state[bin, MIN] = min(state[bin, MIN], value)
            state[bin, MAX] = max(state[bin, MAX], value)


@subroutine
def _merge(into: np.ndarray, state: np.ndarray) -> None:
    for bin in range(len(state)):
        into[bin, ROWS] += state[bin, ROWS]
        into[bin, SUM] += state[bin, SUM]
        into[bin, MIN] = min(into[bin, MIN], state[bin, MIN])
        into[bin, MAX] = max(into[bin, MAX], state[bin, MAX])


@kernel
def _range_totals(
    starts: np.ndarray, ends: np.ndarray, x: np.ndarray, bins: np.ndarray, totals: np.ndarray
) -> None:
    """Ranges that reach over one pivot are a run of rows before it and a run after it."""
    state = np.empty(totals.shape[1:])
    first = 0
    while first < len(starts):
        pivot, after = ends[first], first + 1
        while after < len(starts) and starts[after] <= pivot:
            after += 1
        _clear(state)
        reached = pivot
        for each in range(after - 1, first - 1, -1):
            _add(state, x, bins, starts[each], reached)
            reached = starts[each]
            _clear(totals[each])
            _merge(totals[each], state)
        _clear(state)
        reached = pivot
        for each in range(first, after):
            _add(state, x, bins, reached, ends[each])
            reached = ends[each]
            _merge(totals[each], state)
        first = after


@kernel
def occupied_cells(
    owners: np.ndarray, bins: np.ndarray, size: int, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's cell, or -1 if its bin is `count`. Then the owner and the bin of each cell that has rows."""
    number = np.full((size, count + 1), -1, np.int32)
    for row in range(len(owners)):
        number[owners[row], bins[row]] = 0
    cell_owners, cell_bins, cells = np.empty(len(owners), np.int32), np.empty(len(owners), np.uint8), 0
    for owner in range(size):
        number[owner, count] = -1
        for bin in range(count):
            if number[owner, bin] == 0:
                number[owner, bin], cell_owners[cells], cell_bins[cells] = cells, owner, bin
                cells += 1
    cell_of = np.empty(len(owners), np.int32)
    for row in range(len(owners)):
        cell_of[row] = number[owners[row], bins[row]]
    return cell_of, cell_owners[:cells], cell_bins[:cells]


@kernel
def cell_totals(cell_of: np.ndarray, x: np.ndarray, cells: int) -> np.ndarray:
    """Cells x totals. Rows whose x is NaN are left out, and extremes of no rows are NaN."""
    totals = np.empty((cells + 1, MAX + 1))
    _clear(totals)
    _add(totals, x, cell_of, 0, len(x))
    for cell in range(cells):
        if totals[cell, ROWS] == 0:
            totals[cell, MIN] = totals[cell, MAX] = np.nan
    return totals[:cells]
