"""Totals of many overlapping ranges of an array. Nothing is subtracted, so no total loses a digit to another.

Rows are summed up into tiles between the ends of all ranges. A range is then a run of 1, 2, 4... tiles for
each binary digit of its length.
"""

from collections.abc import Callable

import numpy as np

from sqlfe.plan.merging import Merge

# How two totals merge, and the total of no rows.
_MERGES = {
    Merge.COUNT: (np.add, 0.0),
    Merge.SUM: (np.add, 0.0),
    Merge.MIN: (np.fmin, np.nan),
    Merge.MAX: (np.fmax, np.nan),
}


class Ranges:
    """The rows from each of `starts` up to its end. Rows whose x is NaN are left out.

    >>> Ranges(np.array([0, 1]), np.array([2, 4])).totals(Merge.SUM, np.array([1e30, 1, np.nan, 2])).tolist()
    [1e+30, 3.0]
    """

    def __init__(self, starts: np.ndarray, ends: np.ndarray) -> None:
        self.starts, self.ends = starts, ends
        is_edge = np.zeros(ends.max(initial=0) + 1, bool)
        is_edge[0] = is_edge[starts] = is_edge[ends] = True
        self._edges = np.flatnonzero(is_edge)
        tile = self._edges.searchsorted(starts)
        length = self._edges.searchsorted(ends) - tile
        # For each digit, the tile at which a range's run starts, or else the empty one after the last.
        self._runs = []
        for digit in range(max(1, int(length.max(initial=0)).bit_length())):
            taken = length & (1 << digit)
            self._runs.append(np.where(taken, tile, len(self._edges) - 1))
            tile += taken

    def totals(self, merge: Merge, x: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        """Extremes of no rows are NaN."""
        if merge is Merge.PRODUCTS:
            assert y is not None
            return self._merged(self._moments(x, y), _merge_moments)[-1]
        function, empty = _MERGES[merge]
        if function is np.add:
            known = x == x
            x = known if merge is Merge.COUNT else x if known.all() else np.where(known, x, 0)
        return self._merged(self._tiles(function, x, empty), function)

    def _tiles(self, function: np.ufunc, x: np.ndarray, empty: float = 0.0) -> np.ndarray:
        tiles = np.full(len(self._edges), empty)
        function.reduceat(x[: self._edges[-1]], self._edges[:-1], dtype=float, out=tiles[:-1])
        return tiles

    def _moments(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of each tile: the count, the means of x and y, and the products of their deviations."""
        known = (x == x)[: self._edges[-1]]
        count, means, products = self._tiles(np.add, known), [], 1.0 * known
        for values in (x, y):
            values = np.where(known, values[: len(known)], 0)
            means.append(self._tiles(np.add, values) / np.maximum(count, 1))
            products *= values - means[-1][:-1].repeat(np.diff(self._edges))
        return np.stack([count, *means, self._tiles(np.add, products)])

    def _merged(self, tiles: np.ndarray, merge: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        found = tiles.take(self._runs[0], axis=-1)
        for digit, runs in enumerate(self._runs[1:]):
            half = 1 << digit
            tiles[..., :-half] = merge(tiles[..., :-half], tiles[..., half:])
            found = merge(found, tiles.take(runs, axis=-1))
        return found


def _merge_moments(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """By the formula of Chan, Golub and LeVeque."""
    count, apart = ours[0] + theirs[0], theirs[1:3] - ours[1:3]
    share = theirs[0] / np.maximum(count, 1)
    between = ours[0] * share * apart[0] * apart[1]
    return np.stack([count, *(ours[1:3] + share * apart), ours[3] + theirs[3] + between])
