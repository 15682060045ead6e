"""Telling which columns say the same thing."""

import zlib
from collections.abc import Sequence

import numpy as np

from sqlfe.formula.nodes import Aggregate, Node, walk
from sqlfe.scoring.coarse import COMPARED_ROWS, standardised
from sqlfe.search.candidates.pool import Entry
from sqlfe.search.task.values import Values

COSTLY = ("Median", "Mode", "CountDistinct")
# What is built on one of two columns that correlate this much is much the same on the other.
ALIKE = 0.9


def without_near_copies(entries: Sequence[Entry], limit: float) -> list[Entry]:
    """`entries` in order, less each whose rank correlation with an earlier one reaches `limit`."""
    return [entries[position] for position in originals([entry.codes for entry in entries], limit)]


def is_costly(formula: Node) -> bool:
    """Whether it holds an aggregate that takes about as long as ten sums."""
    return any(isinstance(node, Aggregate) and node.op in COSTLY for node in walk([formula]))


def comparable(values: Values) -> np.ndarray:
    """Codes that correlate when two columns rank rows alike, or name the same categories."""
    if values.labels is None:
        return values.binned()
    marks = [zlib.crc32(label.encode()) % 256 for label in values.labels[1:].to_pylist()]
    return np.array([0, *marks], np.uint8)[values.data]


def originals(columns: Sequence[np.ndarray], limit: float | Sequence[float]) -> list[int]:
    """The positions of the columns that correlate with no earlier one by the limit, or by their own."""
    if not columns:
        return []
    # By ranks more columns would count as copies, which costs score.
    x = standardised(np.array([codes[:COMPARED_ROWS] for codes in columns], np.float32))
    x /= np.sqrt(np.float32(x.shape[1]))
    kept: list[int] = []
    limits = np.broadcast_to(limit, len(x))
    for start in range(0, len(x), 256):
        block, bounds = x[start : start + 256], limits[start : start + 256]
        is_copy = (np.abs(block @ x[kept].T) >= bounds[:, None]).any(axis=1)
        alike = np.abs(block @ block.T) >= bounds
        for position in range(len(block)):
            if not is_copy[position]:
                kept.append(start + position)
                is_copy |= alike[position]
    return kept
