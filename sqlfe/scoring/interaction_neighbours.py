"""Interaction information by the nearest-neighbour estimator of Mesner and Shalizi.

It takes numbers, categories and missing values together. The work is quadratic in the rows.
"""

import numpy as np
from scipy.special import digamma

from sqlfe.scoring.jit import kernel, read_only, subroutine

NEIGHBOURS = 3
MAX_ROWS = 3_000


def positions(column: np.ndarray, is_category: bool) -> np.ndarray:
    """Places on a line, where any gap of as many steps as there are rows counts as distance 1.

    A number sits at its rank, which leaves its information as it was and tames its outliers. Categories
    and missing values are at distance 1 from all but their equals.

    >>> positions(np.array([7.0, np.nan, 1e9, 7.0]), False).tolist()
    [0, -4, 2, 0]
    """
    rows = len(column)
    if is_category:
        return np.unique(column, return_inverse=True)[1] * rows
    return np.where(np.isnan(column), -rows, np.searchsorted(np.sort(column), column))


def information(columns: np.ndarray, pairs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """I(A; B | Y) - I(A; B) in nats, for each pair of indices into `columns`, which hold `positions`."""
    nothing = np.zeros_like(target)
    return np.array(
        [
            conditional(columns[a], columns[b], target) - conditional(columns[a], columns[b], nothing)
            for a, b in pairs
        ]
    )


def conditional(a: np.ndarray, b: np.ndarray, given: np.ndarray) -> float:
    """I(A; B | Z), from `positions`."""
    counts = np.empty((4, len(a)), np.int32)
    a, b, given = (read_only(part, np.int32) for part in (a, b, given))
    _count(a, b, given, min(NEIGHBOURS, len(a) - 1), np.empty((4, len(a)), np.int32), counts)
    joint, with_a, with_b, alone = digamma(counts).mean(axis=1)
    return max(float(joint - with_a - with_b + alone), 0.0)


@subroutine
def _within(distances: np.ndarray, radius: int) -> int:
    """The other rows at most `radius` away."""
    count = -1
    for row in range(len(distances)):
        count += distances[row] <= radius
    return count


@kernel
def _count(
    a: np.ndarray, b: np.ndarray, z: np.ndarray, k: int, distances: np.ndarray, counts: np.ndarray
) -> None:
    """For each row, its neighbours in the spaces ABZ, AZ, BZ and Z, out to its k-th in the first."""
    rows = len(a)
    joint, with_a, with_b, alone = distances[0], distances[1], distances[2], distances[3]
    for row in range(rows):
        own_a, own_b, own_z = a[row], b[row], z[row]
        for other in range(rows):
            alone[other] = min(abs(z[other] - own_z), rows)
        for other in range(rows):
            with_a[other] = max(min(abs(a[other] - own_a), rows), alone[other])
        for other in range(rows):
            with_b[other] = max(min(abs(b[other] - own_b), rows), alone[other])
        for other in range(rows):
            joint[other] = max(with_a[other], with_b[other])
        # Distances are whole numbers, and a dozen vectorised counts beat one pass that branches.
        low, radius = 0, rows
        while low < radius:
            middle = (low + radius) // 2
            if _within(joint, middle) >= k:
                radius = middle
            else:
                low = middle + 1
        for space in range(4):
            counts[space, row] = _within(distances[space], radius)
