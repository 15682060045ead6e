"""Choosing the pool's variables for a selective naive Bayes predictor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from sqlfe import progress
from sqlfe.features.records import Holdout
from sqlfe.formula.basis import basis
from sqlfe.paths.scopes import Scope
from sqlfe.search.candidates.pool import Entry, Pool
from sqlfe.search.selection.weighing import Weighing, weigh
from sqlfe.search.stages.aggregates import Aggregates
from sqlfe.search.stages.guided.stage import Guided
from sqlfe.search.stages.stage import Stage
from sqlfe.search.stages.trees import Trees
from sqlfe.search.task.labels import Labelled
from sqlfe.search.task.splitting import HoldoutSplit

BAYES = "bayes"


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
