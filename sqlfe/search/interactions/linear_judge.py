"""The fast judge for linear models: one refit a round, and a projection for each candidate."""

import math
from collections.abc import Sequence

import numpy as np

from sqlfe.scoring import linear
from sqlfe.scoring.linear_gain import Fitted
from sqlfe.search.interactions.judges import Habits, Judge, simplified_target
from sqlfe.search.interactions.operands import Operand, bounds
from sqlfe.search.interactions.recipes import LINEAR
from sqlfe.search.task import Task
from sqlfe.search.values import Values

_MAX_ROWS = 24_000
_BOUND_ROWS = 512
_TRIALS = 20


class LinearJudge(Judge):
    family = LINEAR
    habits = Habits(pairs=24, width=12, patience=6, rounds=24, sample=3_000, order=8)

    def __init__(self, task: Task, operands: Sequence[Operand]) -> None:
        self._y, self._classes = simplified_target(task, _MAX_ROWS)
        self.rows = len(self._y)
        x = np.vstack([np.ones((1, self.rows)), *map(self._inputs, operands)])
        self._model = Fitted(x, self._y, self._classes)
        self._trials = _TRIALS * max(len(operands), 15) ** 2
        self._taken = 0
        self.score = -self._model.loss

    def residuals(self, turn: int) -> np.ndarray:
        errors = self._model.errors
        return errors[turn % len(errors)]

    def look_at(self, rows: np.ndarray, turn: int) -> None:
        self._span = self._model.span(rows, np.float32)

    def merits(self, candidates: np.ndarray, parents: Sequence[Sequence[Operand]]) -> np.ndarray:
        # As a feature the candidate would be clipped, and the model would fill in its median.
        low, high, median = bounds(candidates[:, :_BOUND_ROWS])[:, :, None]
        scaled = candidates.clip(low, high)
        scaled -= median
        scaled *= 4 / np.where(high - low > 1e-9 * np.abs(high), high - low, np.inf)
        narrow = scaled.astype(np.float32)
        narrow[narrow != narrow] = 0
        return self._span.gains(narrow)

    def category_merit(self, candidate: Values, parents: Sequence[Operand]) -> float:
        return self._span.cell_gain(candidate.data) / 2

    def add(self, features: Sequence[Operand]) -> list[Operand]:
        groups = [self._inputs(feature) for feature in features]
        chosen = self._model.span().choose(groups, lambda taken: self._price(self._taken + taken))
        if not chosen:
            return []
        x = np.vstack([self._model.x, *(groups[group] for group in chosen)])
        model = Fitted(x, self._y, self._classes, self._model.weights)
        if model.loss >= self._model.loss:
            return []
        self.score += self._model.loss - model.loss
        self._model = model
        self._taken += len(chosen)
        return [features[group] for group in chosen]

    def _price(self, taken: int) -> float:
        """The more features have proved real, the likelier the next is too."""
        return math.log(self._trials / (1 + taken))

    def _inputs(self, operand: Operand) -> np.ndarray:
        return linear.inputs_of(operand.values.data[: self.rows], operand.is_category)
