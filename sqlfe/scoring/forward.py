"""Forward selection: add what explains most of a model's errors on other folds, and fit the model again."""

from collections.abc import Callable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

from sqlfe.scoring.boosting import Fit
from sqlfe.scoring.coarse import BINS, standardised, standardised_ranks
from sqlfe.scoring.gain import SHRINKAGE, Residuals
from sqlfe.scoring.grouping import Grouping

# In nats: a gain that luck seldom gives, and one that it gives as a rule.
CLEAR, FAINT = 6.0, 2.0
# Once nothing clear is left, this share of what the chosen columns explain counts as unexplained. That brings
# in second views of the strong causes, over which a model of many trees averages out their noise.
SECOND_VIEW = 1 / 3
# Columns whose ranks correlate this much are one column to a tree.
NEAR_COPY = 0.98
# The model is fitted again at these numbers of columns.
SIZES = (1, 2, 3, 4, 6, 9, 13, 20, 30, 45, 60)
# Between fits, a chosen column takes this share of its step: a clear one leaves little for others like it.
_CLEAR_STEP, _SECOND_STEP = 0.7, 0.3
# What a cut gains over a straight line, and a test over its absence, merely by having been picked.
_CUT_LUCK, _TEST_LUCK = 1.0, 3.0
# Twice what each bin gains by luck.
_BIN_LUCK = 1.0


class Candidate(NamedTuple):
    """`codes` are as in `coarse`. Its gain counts `worth` times, and must beat those of the `simpler`
    candidates. A linear model reads its `numbers`. One that is `vouched` for is tried even with no gain."""

    codes: np.ndarray
    is_category: bool
    worth: float = 1.0
    simpler: tuple[int, ...] = ()
    vouched: bool = False
    numbers: np.ndarray | None = None


def forward(
    candidates: Sequence[Candidate],
    fixed: int,
    fit: Callable[[list[int]], Fit],
    grouping: Grouping,
    leading: int = 0,
) -> Iterator[tuple[list[int], np.ndarray, bool]]:
    """Ever longer lists of chosen positions, from the empty one, each with the rows' out-of-fold losses
    and whether any of its latest choices was clear.

    The first `fixed` candidates are in every model, and in no list. The next `leading` ones open the lists.
    """
    chosen: list[int] = []
    is_spent, is_clear = False, True
    chooser = _Chooser(candidates, fixed, grouping)
    first = fitted = fit([*range(fixed)])
    while True:
        yield list(chosen), fitted.losses, is_clear
        if is_spent or len(chosen) == SIZES[-1]:
            return
        room = next(size for size in SIZES if size > len(chosen)) - len(chosen)
        if len(chosen) < leading:
            chosen.append(chooser.take(fixed + len(chosen)))
            fitted = fit([*range(fixed), *chosen])
            continue
        step = 1.0 if chooser.is_linear else _CLEAR_STEP
        is_clear = bool(batch := chooser.best(fitted.residuals, room, CLEAR, step))
        if len(batch) < room and chooser.is_linear:
            batch += chooser.best(fitted.residuals, room - len(batch), FAINT, step, batch)
        elif len(batch) < room:
            mixed = (1 - SECOND_VIEW) * fitted.residuals.pairs + SECOND_VIEW * first.residuals.pairs
            batch += chooser.best(Residuals(mixed), room - len(batch), FAINT, _SECOND_STEP, batch)
        batch += chooser.vouched(room - len(batch))
        if not batch:
            return
        is_clear |= any(candidates[position].vouched for position in batch)
        is_spent = 2 * len(batch) < room
        chosen += batch
        fitted = fit([*range(fixed), *chosen])


class _Chooser:
    """Picks among the candidates that are still open."""

    def __init__(self, candidates: Sequence[Candidate], fixed: int, grouping: Grouping) -> None:
        self._candidates, self._grouping = candidates, grouping
        self.is_linear = any(candidate.numbers is not None for candidate in candidates)
        if self.is_linear:
            blank = np.zeros(len(candidates[0].codes))
            lines = [blank if each.numbers is None else each.numbers for each in candidates]
            self._lines = standardised(np.array(lines, np.float32))
        else:
            self._lines = np.array([_line_by_code(candidate) for candidate in candidates])
            self._ranks = standardised_ranks([candidate.codes for candidate in candidates])
        self._open = np.ones(len(candidates), bool)
        self._is_vouched = np.array([candidate.vouched for candidate in candidates])
        self._views = [grouping.views_of(candidate.codes) for candidate in candidates]
        for position in range(fixed):
            self.take(position)

    def best(
        self, residuals: Residuals, room: int, bar: float, share: float, taken: Sequence[int] = ()
    ) -> list[int]:
        """Up to `room` candidates that reach the `bar`. Each takes this `share` of its step, like `taken`."""
        views = self._grouping.views(residuals)
        for position in taken:
            views = self._after(position, views, share)
        # Gains seldom rise, and allowing for groups only lowers them, so only the leader needs a sure one.
        waiting = [(-self._merit(n, views, 0), n, -1) for n in np.flatnonzero(self._open).tolist()]
        heapify(waiting)
        batch: list[int] = []
        while waiting and len(batch) < room and -waiting[0][0] >= bar:
            _, position, known_at = heappop(waiting)
            if not self._open[position]:
                continue
            if known_at < len(batch):
                heappush(waiting, (-self._merit(position, views, bar), position, len(batch)))
                continue
            position = self._simplest(position, views, bar)
            views = self._after(position, views, share)
            batch.append(self.take(position))
        return batch

    def vouched(self, room: int) -> list[int]:
        return [self.take(n) for n in np.flatnonzero(self._open & self._is_vouched)[:room].tolist()]

    def _simplest(self, position: int, views: list[Residuals], bar: float) -> int:
        gains = {n: self._gain(n, views, bar) for n in self._candidates[position].simpler if self._open[n]}
        if gains and max(gains.values()) > max(self._gain(position, views, bar) - _TEST_LUCK, FAINT):
            return self._simplest(max(gains, key=gains.__getitem__), views, bar)
        return position

    def take(self, position: int) -> int:
        self._open[position] = False
        if self.is_linear:
            # A linear model gains only from the part of a column that its others cannot make up.
            line = self._lines[position] / np.sqrt(np.float32(self._lines.shape[1]))
            self._lines = standardised(self._lines - np.outer(self._lines @ line, line))
        else:
            alike = np.abs(self._ranks @ self._ranks[position]) >= NEAR_COPY * self._ranks.shape[1]
            self._open &= ~alike | self._is_vouched
        return position

    def _merit(self, position: int, views: list[Residuals], luck: float) -> float:
        return round(self._gain(position, views, luck) * self._candidates[position].worth, 3)

    def _gain(self, position: int, views: list[Residuals], luck: float) -> float:
        """Where the rows of a group err alike, gains come by chance that are so many times `luck`."""
        gains = []
        for number in self._views[position]:
            view = views[number]
            gain, steps = self._shape(position, view)
            inflation = self._grouping.inflation(view, steps(), number) if luck else 1
            gains.append(view.less_luck(gain) - (inflation - 1) * luck)
        return max(gains)

    def _after(self, position: int, views: list[Residuals], share: float) -> list[Residuals]:
        return [
            view.stepped(share * self._shape(position, view)[1]())
            if number in self._views[position]
            else view
            for number, view in enumerate(views)
        ]

    def _shape(self, position: int, residuals: Residuals) -> tuple[float, Callable[[], np.ndarray]]:
        """The best gain of a line, a cut or a step for each bin, and a way to get rows x outputs steps."""
        candidate, line = self._candidates[position], self._lines[position]
        codes, is_category = candidate.codes, candidate.is_category
        if self.is_linear:
            cut = residuals.gain(codes, True) if is_category else 0.0
            gradients, hessians = residuals.by_output
        else:
            cut, sums = residuals.gain_and_sums(codes, is_category)
            gradients, hessians = sums.T[::2], sums.T[1::2]
        along = gradients @ line
        slopes = along / (hessians @ (line * line) + SHRINKAGE)
        gain = float(slopes @ along) / 2
        if not (self.is_linear or is_category):
            means = gradients / (hessians + SHRINKAGE)
            curve = float(np.vdot(means, gradients)) / 2 - _BIN_LUCK * np.count_nonzero(hessians)
            if curve > max(gain, cut):
                return curve, lambda: means.T.take(codes, axis=0)
        if cut - _CUT_LUCK > gain:
            return cut - _CUT_LUCK, lambda: residuals.steps(codes, is_category)
        return gain, lambda: np.outer(line if self.is_linear else line.take(codes), slopes)


def _line_by_code(candidate: Candidate) -> np.ndarray:
    """What a steady effect would follow in a tree model: the bin, at mean 0 and variance 1 over the rows."""
    shares, bins = (
        np.bincount(candidate.codes, minlength=2 * BINS) / len(candidate.codes),
        np.arange(2 * BINS),
    )
    if candidate.is_category or np.count_nonzero(shares[1:]) < 2:
        return np.zeros(2 * BINS)
    line = np.where(bins, bins - shares @ bins / shares[1:].sum(), 0)
    return line / np.sqrt(shares @ line**2)
