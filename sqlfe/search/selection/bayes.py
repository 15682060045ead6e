"""Choosing and weighing the pool's variables for a selective naive Bayes predictor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from sqlfe import progress
from sqlfe.features.records import Holdout, Model, Term
from sqlfe.formula.basis import basis
from sqlfe.formula.nodes import Node
from sqlfe.paths.scopes import Scope
from sqlfe.scoring.bayes import BayesModel, fit_bayes
from sqlfe.search.candidates.pool import FIXED, Entry, Pool, Stage, best_first
from sqlfe.search.candidates.stability import lasting
from sqlfe.search.stages.aggregates import Aggregates
from sqlfe.search.stages.guided.stage import Guided
from sqlfe.search.stages.trees import Trees
from sqlfe.search.task.labels import Labelled
from sqlfe.search.task.splitting import HoldoutSplit
from sqlfe.search.task.values import Values

BAYES = "bayes"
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


def default_bayes_stages(root: Scope) -> list[Stage]:
    if not root.children:
        return [Aggregates(), Trees(count=20)]
    return [Aggregates(), Guided(rounds=2), Trees()]


def resampled(labelled: Labelled) -> Labelled:
    """Rows that stand for the weighted ones, as a predictor counts whole rows.

    Each class is drawn in proportion to its rows' weights, as many times as they are worth. The weight
    that is left is one for each class, and goes into the baseline.
    """
    if (weights := labelled.weights) is None:
        return labelled
    classes = labelled.y if labelled.classes else np.zeros(len(labelled), int)
    drawn, each = [], np.ones(classes.max() + 1)
    for label in np.unique(classes):
        rows = np.flatnonzero(classes == label)
        totals = np.cumsum(weights[rows])
        count = round(totals[-1] ** 2 / np.sum(weights[rows] ** 2))
        each[label] = totals[-1] / count
        drawn.append(rows[np.searchsorted(totals, (np.arange(count) + 0.5) * each[label])])
    rows = np.sort(np.concatenate(drawn))
    return replace(labelled.take(rows), weights=each[classes[rows]] if labelled.classes else None)


def predictor_of(pool: Pool, most: int | None, parts: HoldoutSplit) -> tuple[Weighing, Holdout | None]:
    """The predictor, and its held-out score."""
    entries = list(pool.entries.values())
    weighing = weigh(pool, entries, most)
    if parts.held is None or not np.ptp(parts.held.y):
        return weighing, None
    from sqlfe.search.selection.bayes_holdout import held_out_predictions

    def with_only(kept: Sequence[Entry]) -> Weighing:
        is_same = {entry.formula for entry in weighing.entries} <= {entry.formula for entry in kept}
        return weighing if is_same else weigh(pool, kept)

    progress.advance("Scoring held-out rows", 0)
    rivals, context = [with_only(pool.native)], pool.task.context
    if context.cutoff:
        rivals.append(with_only([e for e in weighing.entries if basis(context, e.formula) == "dated"]))
    scores, curves = held_out_predictions([weighing, *rivals], parts)
    return replace(weighing, model=structs.replace(weighing.model, curves=curves)), scores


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
