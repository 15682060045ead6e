"""Which labelled rows are held out, and which are learned from."""

import math
from collections.abc import Sequence

import numpy as np

from sqlfe.formula.nodes import Route
from sqlfe.search.labels import Labelled
from sqlfe.search.survey import Survey, related_counts

MAX_EXAMPLES = 100_000
# Learning takes more examples than it strictly needs while their related rows stay within this.
CHEAP_ROWS = 500_000
# It takes fewer than it would like rather than pass this.
MAX_ROWS = 6_000_000
# Above this correlation between an entity's labels, its rows are one example told many times.
_SAME_LABEL = 0.75


def one_per_entity(labelled: Labelled) -> Labelled | None:
    """One row for each entity, if the label belongs to the entity rather than to the row."""
    if labelled.entities is None:
        return None
    _, first, entities = np.unique(labelled.entities, return_index=True, return_inverse=True)
    y = (
        (labelled.y == np.bincount(labelled.y).argmax())
        if labelled.classes
        else labelled.y.argsort().argsort()
    )
    means = np.bincount(entities, y) / np.bincount(entities)
    within = np.sum((y - means[entities]) ** 2) / (len(y) - len(first))
    if within > (1 - _SAME_LABEL) * np.var(y):
        return None
    kept = labelled.take(np.sort(first))
    return Labelled(kept.examples, kept.y, kept.classes, kept.times, None) if np.ptp(kept.y) else None


def split(labelled: Labelled, share: float) -> tuple[Labelled, Labelled | None, str]:
    """The rows to learn from, those held out, and how they were told apart."""
    rank, rule = np.arange(len(labelled)), "random"
    if labelled.times is not None and np.ptp(labelled.times):
        rank, rule = labelled.times, "time"
    elif labelled.entities is not None:
        rank, rule = labelled.entities, "entity"
    bounds, rows_before = np.unique(np.sort(rank), return_index=True)
    held = rank >= bounds[1 + np.abs(rows_before[1:] - (1 - share) * len(rank)).argmin()]
    if not share or min(held.sum(), (~held).sum()) < 5 or not np.ptp(labelled.y[~held]):
        return labelled, None, rule
    return labelled.take(np.flatnonzero(~held)), labelled.take(np.flatnonzero(held)), rule


def affordable(
    labelled: Labelled, survey: Survey, routes: Sequence[Route], population: int, wanted: int | None
) -> Labelled:
    """As many of the first rows as their related rows allow, or the `wanted` number."""
    if wanted is not None or not routes:
        return labelled.take(slice(wanted or MAX_EXAMPLES))
    rows_each = sum(map(survey.rows_each, routes))
    needed = max(16_000, 40 * math.sqrt(population))
    if labelled.classes:
        needed = max(needed, 2_000 / (1 - np.bincount(labelled.y).max() / len(labelled)))
    size = min(max(needed, CHEAP_ROWS / rows_each), max(MAX_ROWS / rows_each, 200), MAX_EXAMPLES)
    kept = labelled.take(slice(int(size)))
    if sum(labelled.examples.wh.rows(route[-1].table) for route in routes) > MAX_ROWS / 2:
        # A few examples may own most of the rows, and the probe is too small to meet them.
        counts = np.sum([related_counts(kept.examples, route) for route in routes], axis=0)
        kept = kept.take(np.flatnonzero(counts <= max(MAX_ROWS / 4, 100 * np.median(counts))))
    return kept
