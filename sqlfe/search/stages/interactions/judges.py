"""What the loop asks of a judge, and the published one: cross-validation of the user's own model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from sqlfe.scoring.coarse import lumped, tamed
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.stages.interactions.pairs import Limits
from sqlfe.search.task import models
from sqlfe.search.task.task import Task

# A fast judge fits its model on this many times the rows of a round's sample.
_SAMPLES_HELD = 6


class LoopSettings(NamedTuple):
    """How the loop runs for a judge, unless the user says otherwise.

    A round combines `pairs` pairs on `sample` rows. The best `breadth` candidates, at most `per_pair` from
    one pair, go on to the unary step, and the judge is offered the best `width` of the results.
    The merit of a plain candidate counts `favour` times.

    Rounds take turns through the `mixes`. Each gives the share of pairs to pick for their interaction on
    the target, and the share to pick among the starting columns for what they say about the residuals.
    The rest are picked for that too, among all operands.
    """

    pairs: int
    mixes: tuple[tuple[float, float], ...]
    per_pair: int
    breadth: int
    width: int
    patience: int
    rounds: int
    sample: int
    order: int | None = None
    favour: float = 1
    # So many operations, each with its rescaling, are about as deep as a formula may be.
    size: int = 30

    @property
    def limits(self) -> Limits:
        return Limits(self.order or math.inf, self.size)


class InteractionJudge(ABC):
    """Knows a model of the starting columns and its `features`. Its `score` rises as that gets better.

    `family` names the recipes that suit it, and it looks at the first `rows` rows only.
    """

    family: str | None = None
    settings: LoopSettings
    rows: int
    score: float
    features: tuple[Operand, ...] = ()
    gave_up = False

    def residuals(self, turn: int) -> np.ndarray | None:
        """One output of what the model gets wrong on each row, if it knows."""
        return None

    def emphasis(self, turn: int) -> np.ndarray:
        """Each row's weight in the draw of a round's sample."""
        return np.ones(self.rows)

    @abstractmethod
    def look_at(self, rows: np.ndarray, turn: int) -> None:
        """Set the rows on which the next candidates are given."""

    @abstractmethod
    def merits(self, candidates: np.ndarray, is_category: Sequence[bool]) -> np.ndarray:
        """How much each of candidates x rows would help, as numbers or codes. -inf rules one out."""

    @abstractmethod
    def offer(self, features: Sequence[Operand]) -> None:
        """Take those of `features` that help into the model, and update the score."""

    def kept(self, features: Sequence[Operand]) -> list[Operand]:
        """Of the `features` that it had at its best score, those worth having, best first."""
        return list(features)


def simplified_target(task: Task, sample: int) -> tuple[np.ndarray, int]:
    """The labels of the first rows as the fast judges take them, and the number of classes or 0."""
    y = task.y[: _SAMPLES_HELD * sample]
    y = y if np.ptp(y) else task.y
    return lumped(y) if task.classes else (tamed(y), 0)


class ModelJudge(InteractionJudge):
    """One cross-validation of any estimator, by any metric, for each candidate."""

    settings = LoopSettings(
        pairs=3, mixes=((1, 0),), per_pair=1, breadth=1, width=1, patience=20, rounds=200, sample=10_000
    )

    def __init__(self, task: Task, operands: Sequence[Operand], settings: LoopSettings, metric: Any) -> None:
        self.rows = len(task.y)
        self._task = task
        self._scorer = get_scorer(metric or ("accuracy" if task.classes else "r2"))
        self._starting = operands
        self._sample = self._fixed = np.arange(min(self.rows, settings.sample))
        self.score = self._validated(self._fixed)

    def look_at(self, rows: np.ndarray, turn: int) -> None:
        self._sample = rows

    def merits(self, candidates: np.ndarray, is_category: Sequence[bool]) -> np.ndarray:
        merits = np.full(len(candidates), -np.inf)
        for position, candidate in enumerate(candidates):
            if not self._task.deadline.is_up() and not np.isnan(candidate).all():
                merits[position] = self._validated(self._sample, [candidate], [is_category[position]])
        return merits

    def offer(self, features: Sequence[Operand]) -> None:
        self.features += tuple(features)
        self.score = self._validated(self._fixed)

    def _validated(
        self, rows: np.ndarray, extra: Sequence[np.ndarray] = (), extra_is_category: Sequence[bool] = ()
    ) -> float:
        task, operands = self._task, (*self._starting, *self.features)
        x = np.column_stack([models.matrix([operand.values.take(rows) for operand in operands]), *extra])
        is_category = [*(operand.is_category for operand in operands), *extra_is_category]
        y, folds = task.y[rows], task.folds[rows]
        scores = []
        for fold in np.unique(folds):
            held = folds == fold
            if not held.all() and np.ptp(y[~held]):
                model = models.fitted(
                    task.model, x[~held], is_category, y[~held], bool(task.classes), task.seed
                )
                scores.append(self._scorer(model, x[held], y[held]))
        return float(np.nan_to_num(np.mean(scores), nan=-np.inf)) if scores else -np.inf
