"""The search itself: rounds of features built on features, or one wide round."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sqlfe import progress
from sqlfe.search.stages.interactions.candidates import Builder, Candidate
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.stages.interactions.pairs import Couple, PairTable, ResidualRanking, varied
from sqlfe.search.stages.interactions.screens import LoopSettings, Screen
from sqlfe.search.task.task import Task

TITLE = "Interactions"
# Pairs times rows that one round may rank.
_RANKED_CELLS = 20_000_000
# A pair that was tried sits out this many rounds.
_REST = 3


def has_stalled(scores: Sequence[float], patience: int) -> bool:
    """Whether the later half of the last `patience` scores is no better than the earlier half.

    >>> has_stalled([1, 2, 3, 3], 4), has_stalled([1, 3, 3, 3, 3], 4)
    (False, True)
    """
    half = patience // 2
    return len(scores) >= patience and sum(scores[-half:]) <= sum(scores[-2 * half : -half])


class Search:
    def __init__(
        self, task: Task, table: PairTable, builder: Builder, screen: Screen, settings: LoopSettings
    ) -> None:
        self._deadline = task.deadline
        self._random = np.random.default_rng(task.seed)
        self._table = table
        self._builder = builder
        self._screen = screen
        self._settings = settings
        self._starting = list(table.operands)
        self._tried: list[list[Couple]] = []
        self._scores: list[float] = []
        self._best = screen.score, screen.features

    def iterate(self) -> list[Operand]:
        """Rounds in which each new feature joins the operands. Returns the features at the best score."""
        settings, screen, table = self._settings, self._screen, self._table
        for turn in self._turns(settings.rounds):
            rows = self._fresh_sample(turn)
            screen.look_at(rows, turn)
            residuals = screen.residuals(turn)
            singles: list[Operand] = []
            if residuals is None:
                couples = list(table.best(settings.pairs))
            else:
                couples, singles = self._guided_by(residuals, turn)
            winners = self._builder.combined(couples, rows, settings.per_pair)[: settings.breadth]
            winners = self._builder.reshaped(winners, singles, rows, settings.per_pair)[: settings.width]
            before = screen.features
            self._offer(winners)
            if residuals is None:
                table.remove(winner.parents for winner in winners)
            table.retire([feature for feature in before if feature not in screen.features])
            table.extend(feature for feature in screen.features if feature not in before)
        return screen.kept(self._best[1])

    def expand_and_reduce(self, share: float) -> list[Operand]:
        """Build every candidate of the top `share` of pairs at once, then keep the best while they help."""
        settings, rows = self._settings, self._fresh_sample(0)
        self._screen.look_at(rows, 0)
        couples = list(self._table.best(math.ceil(share * len(self._table))))
        winners = self._builder.combined(couples, rows, settings.per_pair)[: settings.rounds * settings.width]
        # What a column gains by being bent is no interaction, so pruning the pairs must not lose it.
        winners = self._builder.reshaped(winners, self._starting, rows, settings.per_pair)
        for turn in self._turns(min(settings.rounds, math.ceil(len(winners) / settings.width))):
            self._offer(winners[turn * settings.width : (turn + 1) * settings.width])
        return self._screen.kept(self._best[1])

    def _turns(self, most: int) -> Iterator[int]:
        for turn in range(most):
            if (
                self._deadline.is_up()
                or self._screen.gave_up
                or has_stalled(self._scores, self._settings.patience)
            ):
                return
            progress.advance(TITLE, turn / most)
            yield turn

    def _fresh_sample(self, turn: int) -> np.ndarray:
        weights = self._screen.emphasis(turn)
        rows = np.flatnonzero(weights)
        arrivals = self._random.exponential(size=len(rows)) / weights[rows]
        return np.sort(rows[np.argsort(arrivals)[: self._settings.sample]])

    def _ranked_rows(self, operands: int) -> slice:
        """A fresh stretch of as many rows as the number of pairs allows."""
        size = max(_RANKED_CELLS // operands**2, self._settings.sample)
        start = self._random.integers(max(self._screen.rows - size, 0) + 1)
        return slice(start, min(start + size, self._screen.rows))

    def _guided_by(self, residuals: np.ndarray, turn: int) -> tuple[list[Couple], list[Operand]]:
        """Untried pairs that interact on the target, and then the pairs that explain what is left of it."""
        settings = self._settings
        on_target, simple = settings.mixes[turn % len(settings.mixes)]
        couples = list(self._table.best(math.ceil(settings.pairs * on_target)))
        self._table.remove(couples)
        operands = [*self._starting, *self._screen.features]
        rows = self._ranked_rows(len(operands))
        ranking = ResidualRanking(operands, residuals, rows, settings.limits)
        plain = (c for c in ranking.couples if not (c[0].is_built or c[1].is_built) and c not in couples)
        couples += varied(plain, int(settings.pairs * simple))
        resting = {couple for earlier in (couples, *self._tried[::-1][:_REST]) for couple in earlier}
        couples += varied((c for c in ranking.couples if c not in resting), settings.pairs - len(couples))
        self._tried.append(couples)
        return couples, ranking.singles[: settings.width]

    def _offer(self, winners: Sequence[Candidate]) -> None:
        screen = self._screen
        if winners and not self._deadline.is_up():
            finished = {feature.formula: feature for feature in self._builder.finished(winners)}
            known = {feature.formula for feature in screen.features}
            if new := [feature for formula, feature in finished.items() if formula not in known]:
                screen.offer(new)
        self._scores.append(screen.score)
        if screen.score > self._best[0]:
            self._best = screen.score, screen.features
