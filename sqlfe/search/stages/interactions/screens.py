"""How a round's many candidates come down to the few that join the model, and the published way to do it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sqlfe.search.candidates.judge import Judge
from sqlfe.search.candidates.pool import Pool
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.stages.interactions.pairs import Limits
from sqlfe.search.task.task import Task
from sqlfe.search.task.values import Values

# A fast screen fits its model on this many times the rows of a round's sample.
_SAMPLES_HELD = 6


class LoopSettings(NamedTuple):
    """How the loop runs for a screen, unless the user says otherwise.

    A round combines `pairs` pairs on `sample` rows. The best `breadth` candidates, at most `per_pair` from
    one pair, go on to the unary step, and the screen is offered the best `width` of the results.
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


class Screen(ABC):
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
    def merits(self, candidates: Sequence[Values]) -> np.ndarray:
        """How much each candidate would help. -inf rules one out."""

    @abstractmethod
    def offer(self, features: Sequence[Operand]) -> None:
        """Take those of `features` that help into the model, and update the score."""

    def kept(self, features: Sequence[Operand]) -> list[Operand]:
        """Of the `features` that it had at its best score, those worth having, best first."""
        return list(features)


def rows_held(task: Task, sample: int) -> int:
    """How many of the first rows a fast screen looks at."""
    y = task.y[: _SAMPLES_HELD * sample]
    return len(y if np.ptp(y) else task.y)


class EstimatorScreen(Screen):
    """Has the judge cross-validate the user's estimator, by any metric, for each candidate."""

    settings = LoopSettings(
        pairs=3, mixes=((1, 0),), per_pair=1, breadth=1, width=1, patience=20, rounds=200, sample=10_000
    )

    def __init__(self, pool: Pool, operands: Sequence[Operand], settings: LoopSettings, metric: Any) -> None:
        self.rows = len(pool.task.y)
        self._pool, self._metric, self._starting = pool, metric, operands
        self._sample = self._fixed = np.arange(min(self.rows, settings.sample))
        self.score = self._validated(self._fixed)

    def look_at(self, rows: np.ndarray, turn: int) -> None:
        self._sample = rows

    def merits(self, candidates: Sequence[Values]) -> np.ndarray:
        merits = np.full(len(candidates), -np.inf)
        for position, candidate in enumerate(candidates):
            if not self._pool.task.deadline.is_up() and not candidate.missing.all():
                merits[position] = self._validated(self._sample, candidate)
        return merits

    def offer(self, features: Sequence[Operand]) -> None:
        self.features += tuple(features)
        self.score = self._validated(self._fixed)

    def _validated(self, rows: np.ndarray, *extra: Values) -> float:
        columns = [operand.values.take(rows) for operand in (*self._starting, *self.features)]
        return Judge(self._pool, rows, self._pool.task.folds[rows]).score([*columns, *extra], self._metric)
