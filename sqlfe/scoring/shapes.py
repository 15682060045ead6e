"""The shapes that a column's effect can take in a linear model and in trees, and what each would gain."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sqlfe.scoring.coarse import BINS, standardised, standardised_ranks
from sqlfe.scoring.gain import SHRINKAGE, Residuals, steps_by_code
from sqlfe.scoring.jit import kernel

# Columns whose ranks correlate this much are one column to a tree.
NEAR_COPY = 0.98
# Twice what each bin gains by luck.
_BIN_LUCK = 1.0

# A gain in nats, and a way to get its rows x outputs steps.
Shape = tuple[float, Callable[[], np.ndarray]]


class Candidate(NamedTuple):
    """`codes` are as in `coarse`. Its gain counts `worth` times, and must beat those of the `simpler`
    candidates. A linear model reads its `numbers`. One that is `vouched` for is tried even with no gain."""

    codes: np.ndarray
    is_category: bool
    worth: float = 1.0
    simpler: tuple[int, ...] = ()
    vouched: bool = False
    numbers: np.ndarray | None = None


class LinearShapes:
    """A line for a number, and a step for each category that stands out."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates, blank = candidates, np.zeros(len(candidates[0].codes))
        lines = [blank if each.numbers is None else each.numbers for each in candidates]
        self._lines = standardised(np.array(lines, np.float32))

    def take(self, position: int) -> np.ndarray:
        """No other becomes a copy, but each now gains only from what this one cannot make up."""
        line = self._lines[position] / np.sqrt(np.float32(self._lines.shape[1]))
        self._lines = standardised(self._lines - np.outer(self._lines @ line, line))
        return np.zeros(len(self._lines), bool)

    def best(self, position: int, residuals: Residuals) -> Shape:
        candidate, line = self._candidates[position], self._lines[position]
        if candidate.is_category:
            return residuals.gain(candidate.codes, True), lambda: residuals.steps(candidate.codes, True)
        gradients, hessians = residuals.by_output
        along = gradients @ line
        slopes = along / (hessians @ (line * line) + SHRINKAGE)
        return float(slopes @ along) / 2, lambda: np.outer(line, slopes)


class TreeShapes:
    """A line through the bins, one cut, or a step for each bin."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates
        self._lines = np.array([_line_by_code(candidate) for candidate in candidates])
        self._ranks = standardised_ranks([candidate.codes for candidate in candidates])

    def take(self, position: int) -> np.ndarray:
        """Whether each candidate is a copy of this one."""
        return np.abs(self._ranks @ self._ranks[position]) >= NEAR_COPY * self._ranks.shape[1]

    def best(self, position: int, residuals: Residuals) -> Shape:
        (codes, is_category, *_), line = self._candidates[position], self._lines[position]
        cut, sides, sums = residuals.best_cut(codes, is_category)
        gain, by_code = _smooth(sums, line)
        if is_category or cut > gain:
            return cut, lambda: steps_by_code(sides, sums).take(codes, axis=0)
        return gain, lambda: by_code.take(codes, axis=0)


@kernel
def _smooth(sums: np.ndarray, line: np.ndarray) -> tuple[float, np.ndarray]:
    """The better of a multiple of `line` and a step for each bin: its gain, and codes x outputs steps."""
    codes, outputs = len(sums), sums.shape[1] // 2
    on_line, on_bins = np.zeros((codes, outputs)), np.zeros((codes, outputs))
    line_gain = bins_gain = 0.0
    for k in range(outputs):
        along, curvature = 0.0, SHRINKAGE
        for code in range(codes):
            gradient, hessian = sums[code, 2 * k], sums[code, 2 * k + 1]
            along += gradient * line[code]
            curvature += hessian * line[code] * line[code]
            on_bins[code, k] = gradient / (hessian + SHRINKAGE)
            bins_gain += gradient * on_bins[code, k] / 2 - _BIN_LUCK * (hessian != 0)
        line_gain += along * along / curvature / 2
        for code in range(codes):
            on_line[code, k] = line[code] * along / curvature
    return (bins_gain, on_bins) if bins_gain > line_gain else (line_gain, on_line)


def _line_by_code(candidate: Candidate) -> np.ndarray:
    """What a steady effect would follow: the bin, at mean 0 and variance 1 over the rows."""
    bins = np.arange(2 * BINS)
    shares = np.bincount(candidate.codes, minlength=len(bins)) / len(candidate.codes)
    if candidate.is_category or np.count_nonzero(shares[1:]) < 2:
        return np.zeros(len(bins))
    line = np.where(bins, bins - shares @ bins / shares[1:].sum(), 0)
    return line / np.sqrt(shares @ line**2)
