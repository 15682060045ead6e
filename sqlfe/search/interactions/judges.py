"""What the loop asks of a judge, and the published one: cross-validation of the user's own model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from sqlfe.scoring.gain import lumped, tamed
from sqlfe.search import models
from sqlfe.search.interactions.operands import Operand
from sqlfe.search.task import Task
from sqlfe.search.values import Values


class Habits(NamedTuple):
    """How the loop runs for a judge, unless the user says otherwise.

    A round combines `pairs` pairs on `sample` rows, and offers the judge its `width` best results.
    """

    pairs: int
    width: int
    patience: int
    rounds: int
    sample: int
    order: int | None = None


class Judge(ABC):
    """Knows a model of the operands so far. Its `score` rises when the model gets better.

    `family` names the recipes that suit it, and it looks at the first `rows` rows only.
    """

    family: str | None = None
    habits: Habits
    rows: int
    score: float

    def residuals(self, turn: int) -> np.ndarray | None:
        """What the model gets wrong on each row, if pairs should be sought for that on this turn."""
        return None

    @abstractmethod
    def look_at(self, rows: np.ndarray, turn: int) -> None:
        """Set the rows on which the next candidates are given."""

    @abstractmethod
    def merits(self, candidates: np.ndarray, parents: Sequence[Sequence[Operand]]) -> np.ndarray:
        """How much each of candidates x rows would help. -inf rules one out."""

    @abstractmethod
    def category_merit(self, candidate: Values, parents: Sequence[Operand]) -> float:
        """The same for a category."""

    @abstractmethod
    def add(self, features: Sequence[Operand]) -> list[Operand]:
        """Take those of `features` that help into the model, and update the score."""

    def kept(self, features: Sequence[Operand]) -> list[Operand]:
        """Of the first features that it took, those that are still worth having, best first."""
        return list(features)


def simplified_target(task: Task, rows: int) -> tuple[np.ndarray, int]:
    """The first labels as the fast judges take them, and the number of classes or 0."""
    y = task.y[:rows]
    return lumped(y) if task.classes else (tamed(y), 0)


class ModelJudge(Judge):
    """One cross-validation of any estimator, by any metric, for each candidate."""

    # Past this many rows, a round reads a fresh twentieth of them, or this many if that is more.
    _LONG = 10_000

    def __init__(self, task: Task, operands: Sequence[Operand], metric: Any) -> None:
        self.rows = len(task.y)
        self.habits = Habits(
            pairs=3, width=1, patience=20, rounds=200, sample=max(self._LONG, self.rows // 20)
        )
        self._task = task
        self._scorer = get_scorer(metric or ("accuracy" if task.classes else "r2"))
        self._columns = [operand.values for operand in operands]
        self._sample = self._fixed = np.arange(min(self.rows, self.habits.sample))
        self.score = self._validated(self._fixed)

    def look_at(self, rows: np.ndarray, turn: int) -> None:
        self._sample = rows

    def merits(self, candidates: np.ndarray, parents: Sequence[Sequence[Operand]]) -> np.ndarray:
        return np.array([self.category_merit(Values(candidate), ()) for candidate in candidates])

    def category_merit(self, candidate: Values, parents: Sequence[Operand]) -> float:
        if self._task.clock.is_up() or candidate.missing.all():
            return -np.inf
        return self._validated(self._sample, candidate)

    def add(self, features: Sequence[Operand]) -> list[Operand]:
        self._columns += [feature.values for feature in features]
        self.score = self._validated(self._fixed)
        return list(features)

    def _validated(self, rows: np.ndarray, *extra: Values) -> float:
        task = self._task
        columns = [*(column.take(rows) for column in self._columns), *extra]
        x, y, folds = models.matrix(columns), task.y[rows], task.folds[rows]
        is_category = [column.is_category for column in columns]
        scores = []
        for fold in np.unique(folds):
            held = folds == fold
            if not held.all() and np.ptp(y[~held]):
                model = models.fitted(
                    task.model, x[~held], is_category, y[~held], bool(task.classes), task.seed
                )
                scores.append(self._scorer(model, x[held], y[held]))
        return float(np.nan_to_num(np.mean(scores), nan=-np.inf)) if scores else -np.inf
