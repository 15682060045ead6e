"""Selective naive Bayes on MODL parts: a few weighted variables, and tables that SQL can reproduce."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlfe.scoring.bayes_weights import best_weights
from sqlfe.scoring.codes import LN2
from sqlfe.scoring.partition import Partition
from sqlfe.scoring.target import Target

# A numerical target is predicted through at most this many intervals, each a score column in SQL.
MAX_TARGET_CLASSES = 32


@dataclass(frozen=True, eq=False)
class BayesModel:
    """A fitted predictor with J classes: the target's, or intervals of a numerical target.

    `variables` are the indices of the selected variables, most important first; `weights`, `importances`
    (which sum to 1) and the two tuples of tables, each parts x J, follow that order. For a row whose k-th
    selected variable is in part i_k:

        score[j] = log_prior[j] + sum_k weights[k] * log_probabilities[k][i_k, j]
        p = softmax(score)
        probability[j] = (p[j] + smoothing / J) / (1 + smoothing)
        prediction of a numerical target = sum_j p[j] * class_means[j]
    """

    variables: tuple[int, ...]
    weights: np.ndarray
    importances: np.ndarray
    log_prior: np.ndarray
    log_probabilities: tuple[np.ndarray, ...]
    smoothing: float
    class_means: np.ndarray | None

    def probabilities(self, parts: Sequence[np.ndarray], rows: int) -> np.ndarray:
        """Class probabilities, rows x J. `parts[k]` holds each row's part of the k-th selected variable."""
        return (self._posterior(parts, rows) + self.smoothing / len(self.log_prior)) / (1 + self.smoothing)

    def means(self, parts: Sequence[np.ndarray], rows: int) -> np.ndarray:
        """Each row's expected value of a numerical target, from the same arguments."""
        if self.class_means is None:
            raise ValueError("A class target has no mean: ask for its probabilities.")
        return self._posterior(parts, rows) @ self.class_means

    def _posterior(self, parts: Sequence[np.ndarray], rows: int) -> np.ndarray:
        scores = np.tile(self.log_prior, (rows, 1))
        for weight, table, part_of in zip(self.weights, self.log_probabilities, parts, strict=True):
            scores += (weight * table).take(part_of, axis=0)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def fit_bayes(parts: Sequence[np.ndarray], partitions: Sequence[Partition], target: Target) -> BayesModel:
    """Select and weigh variables. `parts[k]` is `partitions[k].parts_of(column k)` on the training rows.

    Variables of level 0 are never selected. With none selected, the model predicts the prior.

    >>> from sqlfe.scoring.modl import partition_numbers
    >>> x, target = np.arange(100.0), Target.of_classes(np.repeat([0, 1], 50))
    >>> partition = partition_numbers(x, target, price=1.0)
    >>> model = fit_bayes([partition.parts_of(x)], [partition], target)
    >>> model.variables, model.probabilities([partition.parts_of([3.0, 80.0])], 2).round(2).tolist()
    ((0,), [[1.0, 0.0], [0.0, 1.0]])
    """
    informative = [k for k, partition in enumerate(partitions) if partition.level > 0]
    weights = np.zeros(len(partitions))
    if informative:
        weights[informative] = _weights(
            [parts[k] for k in informative], [partitions[k] for k in informative], target
        )
    selected = np.flatnonzero(weights).tolist()
    classes = _Classes([partitions[k] for k in selected], target)
    tables = {k: classes.conditionals(partitions[k]) for k in selected}
    shapley = {k: weights[k] * _shapley(table, classes.shares) for k, table in tables.items()}
    sizes = {k: (table @ classes.shares) @ np.abs(shapley[k]) @ classes.shares for k, table in tables.items()}
    order = sorted(tables, key=lambda k: -sizes[k])
    means = None
    if target.values is not None:
        means = np.bincount(classes.labels, target.values) / np.bincount(classes.labels)
    return BayesModel(
        variables=tuple(order),
        weights=weights[order],
        importances=np.array([sizes[k] / sum(sizes.values()) for k in order]),
        log_prior=np.log(classes.shares),
        log_probabilities=tuple(np.log(tables[k]) for k in order),
        smoothing=0.5 / (target.rows + 1),
        class_means=means,
    )


def conditional_probabilities(counts: np.ndarray) -> np.ndarray:
    """P(part | class), parts x classes, with 1 / (N + 1) added to every count.

    >>> conditional_probabilities(np.array([[9, 0], [0, 10]])).round(3).tolist()
    [[0.995, 0.005], [0.005, 0.995]]
    """
    smoothed = counts + 1 / (counts.sum() + 1)
    return smoothed / smoothed.sum(axis=0)


def _weights(parts: Sequence[np.ndarray], partitions: Sequence[Partition], target: Target) -> np.ndarray:
    matrix = np.empty((len(parts), target.rows), np.uint16)
    for row, part_of, partition in zip(matrix, parts, partitions, strict=True):
        row[:] = part_of
        if row.max() >= len(partition.counts):  # Kernels do not check their indices.
            raise ValueError("A row's part is not one of its variable's partition.")
    classes = _Classes(partitions, target)
    tables = [np.log(classes.conditionals(partition)) for partition in partitions]
    costs = np.array([each.construction_cost - LN2 + each.preparation_cost for each in partitions])
    log_prior = np.log(classes.shares)
    return best_weights(matrix, tables, costs, classes.labels, log_prior, target.null_preparation_cost)


class _Classes:
    """What the predictor tells apart: the target's classes, or the overlay of the variables' target cuts."""

    def __init__(self, partitions: Sequence[Partition], target: Target) -> None:
        self._ends = _overlay(partitions, target.rows) if target.is_numerical else None
        self.labels, totals = target.labels, target.totals
        if self._ends is not None:
            self.labels = self._ends[1:].searchsorted(target.ends[1:])[target.labels]
            totals = np.diff(self._ends)
        # A class with no row keeps a finite score, which SQL can spell.
        self.shares = np.maximum(totals, 1e-200) / target.rows

    def conditionals(self, partition: Partition) -> np.ndarray:
        """P(part | class). A class that straddles the variable's target cuts mixes them by their rows."""
        table = conditional_probabilities(partition.counts)
        if self._ends is None:
            return table
        sizes = partition.counts.sum(axis=0)
        below = (self._ends - (sizes.cumsum() - sizes)[:, None]).clip(0, sizes[:, None])
        return table @ (np.diff(below) / np.diff(self._ends))


def _overlay(partitions: Sequence[Partition], rows: int) -> np.ndarray:
    """The ranks that bound the classes. Of too many cuts, it keeps an even sample by what they save."""
    worth: dict[int, float] = {}
    for partition in partitions:
        ranks = partition.counts.sum(axis=0).cumsum()[:-1].tolist()
        for rank in ranks:
            worth[rank] = worth.get(rank, 0) + partition.saving / len(ranks)
    cuts = np.array(sorted(worth), np.int64)
    if len(cuts) >= MAX_TARGET_CLASSES:
        running = np.sqrt([worth[rank] for rank in cuts.tolist()]).cumsum()
        places = (np.arange(MAX_TARGET_CLASSES - 1) + 0.5) / (MAX_TARGET_CLASSES - 1)
        cuts = np.unique(cuts[running.searchsorted(places * running[-1])])
    return np.concatenate([[0], cuts, [rows]])


def _shapley(conditionals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """By part and class, ln P(part | class) / P(part | any other class), less its mean over the rows."""
    others = 1 - np.eye(len(shares))
    evidence = np.log(conditionals * (shares @ others) / ((conditionals * shares) @ others))
    return evidence - (conditionals @ shares) @ evidence
