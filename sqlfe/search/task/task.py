"""What is being predicted, from which rows, and by when."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sqlfe.formula.context import Context
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import MAX_DEPTH, Scope
from sqlfe.schema import Role
from sqlfe.scoring.coarse import MAX_CLASSES, periods
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.modl import Target
from sqlfe.search.task import evidence
from sqlfe.search.task.deadline import Deadline
from sqlfe.search.task.labels import Labelled
from sqlfe.search.task.splitting import gap_of

# Each model then learns from three quarters of the rows, for the price of three whole fits.
FOLDS = 4
# Beside a fold with a larger share of the rows than this, the others have too few to teach it.
LOPSIDED = 0.6
# With more rows than this for each class, parts cost more than an even spread of classes can save.
_THIN_CLASS_ROWS = 32


@dataclass(frozen=True, eq=False)
class Task:
    """`model` is "trees", "linear" or a scikit-learn estimator. `families` counts the stages that build
    formulas, which share the prior with the root's own columns. `design_effect` is how many of the labelled
    rows, sampled or not, are worth one independent row."""

    labelled: Labelled
    graph: JoinGraph
    model: Any
    seed: int
    families: int
    deadline: Deadline = field(default_factory=Deadline)
    design_effect: float = 1.0

    @property
    def context(self) -> Context:
        return self.graph.context

    @property
    def y(self) -> np.ndarray:
        """Numbers, or class codes from 0. The rows are in random order, so any first few are a sample."""
        return self.labelled.y

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for regression."""
        return self.labelled.classes

    @property
    def may_read_cutoff(self) -> bool:
        """Whether the cutoff may be a feature's subject, beside dating the row."""
        return (self.context.root, self.context.cutoff) not in self.graph.excluded

    @cached_property
    def gap(self) -> float:
        """The days that a label takes to be known: the horizon, or else an estimate. 0 without a cutoff."""
        return gap_of(self.labelled)

    @cached_property
    def target(self) -> Target:
        return Target.of_classes(self.y) if self.classes else Target.of_numbers(self.y)

    @cached_property
    def prior_residuals(self) -> Residuals:
        """Of a model that knows no column."""
        return evidence.of_labels(self.labelled).residuals

    @cached_property
    def saved_by_noise(self) -> float:
        """The nats that MODL may credit to any column at all, when classes are many and thin.

        Its null model expects uneven classes. Cutting the rows anywhere makes up for that, at most
        as well as a null model that expects them to be as even as they are.
        """
        rows, classes = len(self.y), len(self.classes)
        if classes <= MAX_CLASSES or rows > _THIN_CLASS_ROWS * classes:
            return 0.0
        counts = self.target.totals.tolist()

        def cost(evenness: float) -> float:
            each = sum(math.lgamma(count + evenness) - math.lgamma(evenness) for count in counts)
            return math.lgamma(rows + len(counts) * evenness) - math.lgamma(len(counts) * evenness) - each

        return cost(1) - min(cost(2**power) for power in range(11))

    def root(self, depth: int | None = None) -> Scope:
        """The root, from which formulas may nest `depth` aggregates."""
        return Scope(self.graph, self.context.root, MAX_DEPTH if depth is None else depth)

    @cached_property
    def base_price(self) -> float:
        """The cost of naming one of the root's columns, or one family of formulas."""
        context = self.context
        inputs = [
            column
            for column in context.schema.table(context.root).fields
            if column.role in (Role.NUMBER, Role.CATEGORY, Role.IDENTIFIER)
            and column.name != context.target
            and (context.root, column.name) not in self.graph.excluded
        ]
        return math.log(max(len(inputs) + self.families, 1))

    @cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold: a stretch of time, or else a set of entities, so that no fold copies another."""
        if (times := self.labelled.times) is not None:
            folds = periods(times, FOLDS)
            if np.bincount(folds).max() <= LOPSIDED * len(times):
                return np.unique(folds, return_inverse=True)[1]
        return self.labelled.groups % FOLDS
