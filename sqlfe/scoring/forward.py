"""Forward selection: add what explains most of a model's errors on other folds, and fit the model again."""

from collections.abc import Callable, Iterator, Sequence
from heapq import heapify, heappop, heappush

import numpy as np

from sqlfe.scoring.boosting import Fit
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.grouping import Grouping
from sqlfe.scoring.shapes import Candidate, LinearShapes, TreeShapes

# In nats: a gain that luck seldom gives, and one that it gives as a rule.
CLEAR, FAINT = 6.0, 2.0
# Once nothing clear is left, this share of what the chosen columns explain counts as unexplained. That brings
# in second views of the strong causes, over which a model of many trees averages out their noise.
SECOND_VIEW = 1 / 3
# The model is fitted again at these numbers of columns.
SIZES = (1, 2, 3, 4, 6, 9, 13, 20, 30, 45, 60)
# Between fits, a chosen column takes this share of its step, as trees only creep up on an effect.
_TREE_STEP = 0.5
# What a test gains over its absence merely by having been picked.
_TEST_LUCK = 3.0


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
        step = 1.0 if chooser.is_linear else _TREE_STEP
        is_clear = bool(batch := chooser.best(fitted.residuals, room, CLEAR, step))
        if len(batch) < room and chooser.is_linear:
            batch += chooser.best(fitted.residuals, room - len(batch), FAINT, step, batch)
        elif len(batch) < room:
            mixed = (1 - SECOND_VIEW) * fitted.residuals.pairs + SECOND_VIEW * first.residuals.pairs
            batch += chooser.best(Residuals(mixed), room - len(batch), FAINT, step, batch)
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
        self._shapes = (LinearShapes if self.is_linear else TreeShapes)(candidates)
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
        self._open &= ~self._shapes.take(position) | self._is_vouched
        return position

    def _merit(self, position: int, views: list[Residuals], luck: float) -> float:
        return round(self._gain(position, views, luck) * self._candidates[position].worth, 3)

    def _gain(self, position: int, views: list[Residuals], luck: float) -> float:
        """Where the rows of a group err alike, gains come by chance that are so many times `luck`."""
        gains = []
        for number in self._views[position]:
            view = views[number]
            gain, steps = self._shapes.best(position, view)
            inflation = self._grouping.inflation(view, steps(), number) if luck else 1
            gains.append(view.less_luck(gain) - (inflation - 1) * luck)
        return max(gains)

    def _after(self, position: int, views: list[Residuals], share: float) -> list[Residuals]:
        return [
            view.stepped(share * self._shapes.best(position, view)[1]())
            if number in self._views[position]
            else view
            for number, view in enumerate(views)
        ]
