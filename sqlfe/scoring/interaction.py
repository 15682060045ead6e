"""Interaction information from counts: what two columns say about a target beyond what each says alone.

Columns are coarse codes below `LEVELS`, stacked as columns x rows, and `pairs` is an array of index pairs.
"""

import numpy as np

from sqlfe.scoring.jit import kernel, read_only, subroutine

LEVELS = 16


def bins_for(rows: int) -> int:
    """How many bins an axis can have while a three-way table keeps a dozen rows in a cell."""
    return int(np.clip((rows / 12) ** (1 / 3), 2, 9))


def coarse(codes: np.ndarray, is_category: bool, bins: int) -> np.ndarray:
    """Merge one-byte codes into about `bins` equal shares, or keep the commonest categories. 0 is missing.

    >>> coarse(np.array([1, 2, 3, 4, 0], np.uint8), False, 2).tolist()
    [1, 1, 2, 2, 0]
    """
    if is_category:
        return np.minimum(codes, min(2 * bins, LEVELS - 1))
    counts = np.bincount(codes)[1:]
    if len(counts) <= bins:
        return codes
    middles = (counts.cumsum() - counts / 2) / counts.sum()
    return np.r_[0, 1 + (middles * bins).astype(int)].astype(np.uint8)[codes]


def information(columns: np.ndarray, pairs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """I(A; B | Y) - I(A; B) for each pair, in nats, with the Miller-Madow correction.

    >>> bits = np.array([[0, 0, 1, 1] * 500, [0, 1, 0, 1] * 500])
    >>> information(bits, np.array([[0, 1]]), bits[0] ^ bits[1]).round(2).tolist()
    [0.69]
    """
    rows = len(target)
    counts = np.arange(1.0, rows + 1)
    # Summed over the cells of a table, this is its entropy but for a constant that cancels out.
    terms = np.r_[0, (0.5 - counts * np.log(counts)) / rows]
    columns, target = read_only(columns, np.uint8), read_only(target, np.uint8)
    levels = int(target.max()) + 1
    alone = [
        np.bincount(column * np.uint16(levels) + target, minlength=LEVELS * levels) for column in columns
    ]
    tables = np.reshape(alone, (len(columns), LEVELS, levels))
    given = terms[tables].sum(axis=(1, 2)) - terms[tables.sum(axis=2)].sum(axis=1)
    both = _uncertainty(columns, read_only(pairs, np.int64), target, terms, np.zeros((levels, 256), np.int32))
    return given[pairs[:, 0]] + given[pairs[:, 1]] - both - terms[np.bincount(target)].sum() + terms[rows]


@subroutine
def _cross(first: np.ndarray, second: np.ndarray, cells: np.ndarray) -> None:
    for row in range(len(cells)):
        cells[row] = first[row] * LEVELS + second[row]


@kernel
def _uncertainty(
    columns: np.ndarray, pairs: np.ndarray, target: np.ndarray, terms: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """H(Y | A, B) for each pair."""
    found, cells = np.empty(len(pairs), np.float64), np.empty(len(target), np.uint8)
    for pair in range(len(pairs)):
        _cross(columns[pairs[pair, 0]], columns[pairs[pair, 1]], cells)
        for row in range(len(cells)):
            counts[target[row], cells[row]] += 1
        entropy = 0.0
        for cell in range(LEVELS * LEVELS):
            total = 0
            for level in range(len(counts)):
                total += counts[level, cell]
                entropy += terms[counts[level, cell]]
                counts[level, cell] = 0
            entropy -= terms[total]
        found[pair] = entropy
    return found


def explained(columns: np.ndarray, pairs: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """What each pair of columns says about the mean of `residuals`, in nats over all rows.

    This is mutual information to second order. Each cell is measured against its own spread, so noise
    gives about 0 whatever its shape. Pair a column with itself for what it says alone.
    """
    moments = residuals + 1j * residuals**2
    prior = 2 * float(moments.imag.mean()) + 1e-300
    return _explained(read_only(columns, np.uint8), read_only(pairs, np.int64), moments, prior)


@kernel
def _explained(columns: np.ndarray, pairs: np.ndarray, moments: np.ndarray, prior: float) -> np.ndarray:
    found, cells = np.empty(len(pairs), np.float64), np.empty(len(moments), np.uint8)
    # One complex addition adds a residual and its square.
    sums = np.empty(LEVELS * LEVELS, np.complex128)
    for pair in range(len(pairs)):
        _cross(columns[pairs[pair, 0]], columns[pairs[pair, 1]], cells)
        for cell in range(len(sums)):
            sums[cell] = 0
        for row in range(len(cells)):
            sums[cells[row]] += moments[row]
        gain = 0.0
        for cell in range(len(sums)):
            gain += (sums[cell].real ** 2 - sums[cell].imag) / (sums[cell].imag + prior)
        found[pair] = gain / 2
    return found
