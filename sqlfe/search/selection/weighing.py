"""Weighing entries as the variables of a selective naive Bayes predictor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sqlfe.features.records import Model, Term
from sqlfe.formula.nodes import Node
from sqlfe.scoring.bayes import BayesModel, fit_bayes
from sqlfe.search.candidates.pool import FIXED, Entry, Pool, best_first
from sqlfe.search.candidates.stability import lasting
from sqlfe.search.task.values import Values

# Scores are written into SQL, where more digits would only add length.
_DECIMALS = 6


@dataclass(frozen=True)
class Weighing:
    """The entries in use, most important first and each with its term, and the rest of the model."""

    entries: list[Entry]
    model: Model

    @property
    def built(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.stage not in FIXED]


def weigh(pool: Pool, entries: Sequence[Entry], most: int | None = None) -> Weighing:
    """The best model on `entries` that uses at most `most` of them, besides the root's own columns."""
    entries = best_first(lasting(pool, (entry for entry in entries if entry.level)))
    partitions = {entry.formula: entry.partition for entry in entries}

    def parts_of(formula: Node, values: Values) -> tuple[Node, np.ndarray]:
        partition = partitions[formula]
        return formula, partition.parts_of(values.data).astype(np.min_scalar_type(len(partition.counts)))

    parts = dict(pool.evaluator.map(partitions, parts_of))
    while True:
        fitted = fit_bayes(
            [parts[e.formula] for e in entries], [e.partition for e in entries], pool.task.target
        )
        if (weights := pool.task.labelled.weights) is not None:
            totals = np.bincount(pool.task.y, weights).clip(1e-300)
            fitted = replace(fitted, log_prior=np.log(totals / totals.sum()))
        weighing = _weighing(fitted, [entries[position] for position in fitted.variables])
        if most is None or len(weighing.built) <= most:
            return weighing
        surplus = {entry.formula for entry in weighing.built[most:]}
        entries = [entry for entry in weighing.entries if entry.formula not in surplus]


def _weighing(fitted: BayesModel, entries: Sequence[Entry]) -> Weighing:
    """Each term is centred on the training rows, so that it reads as a departure from the baseline."""
    shares = np.exp(fitted.log_prior)
    # Only differences between scores matter. Of two classes, the second one's score becomes its log-odds.
    reference = np.array([1, 0]) if len(shares) == 2 else shares
    baseline, weighted = fitted.log_prior - fitted.log_prior @ reference, []
    for entry, weight, importance, table in zip(
        entries, fitted.weights, fitted.importances, fitted.log_probabilities, strict=True
    ):
        scores = weight * (table - (table @ reference)[:, None])
        mean = np.average(scores, axis=0, weights=entry.partition.counts.sum(axis=1))
        baseline = baseline + mean
        rows = tuple(map(tuple, (scores - mean).round(_DECIMALS).tolist()))
        term = Term(round(float(weight), _DECIMALS), round(float(importance), _DECIMALS), rows)
        weighted.append(replace(entry, term=term))
    means = () if fitted.class_means is None else tuple(fitted.class_means.tolist())
    return Weighing(
        weighted, Model(tuple(baseline.round(12).tolist()), fitted.smoothing, len(weighted), means)
    )
