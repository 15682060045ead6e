"""The cells of a cube over overlapping ranges of rows, in two passes over the rows."""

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
