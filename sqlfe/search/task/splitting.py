"""Which labelled rows are held out, so that their score is a promise about new rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from sqlfe.scoring.coarse import periods
from sqlfe.search.task.labels import Labelled

# Above this correlation between an entity's labels, its rows are one example told many times.
_SAME_LABEL = 0.75
# Fewer rows than this give no score.
_FEWEST_ROWS = 5
# A split by time must leave this share of the rows that it should to learn from, and to hold out.
_FAIR_SHARE = 1 / 3
# Labels have stopped persisting where this share of their extra likeness is left.
_FADED = 0.1
_STANDARD_ERRORS = 4
# An estimated gap takes at most this share of the time, or it would cost most of the rows.
_LONGEST_GAP = 1 / 3
# Rows are paired at so many distances, averaged in so many bins, and centred in so many periods.
_LAGS = 48
_LAG_BINS = 24
_PERIODS = 32


class HoldoutSplit(NamedTuple):
    """`rule` is "time", "entity" or "random". The rows of `gap` days before those `held` are in neither."""

    learning: Labelled
    held: Labelled | None
    rule: str
    gap: float = 0.0


def split(labelled: Labelled, share: float) -> HoldoutSplit:
    """Holds out the latest rows. Where cutoffs are too few or uneven for that, entities or random rows."""
    times, held = labelled.times, _last(labelled.groups, share)
    learning, rule, gap = ~held, "random" if labelled.entities is None else "entity", 0.0
    if share and times is not None and np.ptp(times):
        late, wait = _last(times, share), gap_of(labelled)
        early = ~late & (times <= times[late].min() - wait + 1e-6)
        if early.mean() >= _FAIR_SHARE * (1 - share) and late.mean() >= _FAIR_SHARE * share / 2:
            learning, held, rule, gap = early, late, "time", wait
    if not share or min(held.sum(), learning.sum()) < _FEWEST_ROWS or not np.ptp(labelled.y[learning]):
        return HoldoutSplit(labelled, None, rule)
    return HoldoutSplit(
        labelled.take(np.flatnonzero(learning)), labelled.take(np.flatnonzero(held)), rule, gap
    )


def _last(rank: np.ndarray, share: float) -> np.ndarray:
    """The rows of the highest ranks that come nearest to this share of all."""
    bounds, rows_before = np.unique(np.sort(rank), return_index=True)
    if len(bounds) < 2:
        return np.zeros(len(rank), bool)
    return rank >= bounds[1 + np.abs(rows_before[1:] - (1 - share) * len(rank)).argmin()]


def gap_of(labelled: Labelled) -> float:
    """The days that a label takes to be known: the horizon, or else how long an entity's labels persist.

    Labels whose windows overlap are alike, and the less so the further apart, up to one horizon.
    """
    if seconds := labelled.examples.context.horizon_seconds:
        return seconds / 86_400
    if labelled.times is None or labelled.entities is None:
        return 0.0
    lags, products = _pairs(labelled.times, labelled.entities, _scores(labelled))
    if not len(lags):
        return 0.0
    bins = np.unique(periods(lags, _LAG_BINS), return_inverse=True)[1]
    sizes = np.bincount(bins)
    likeness = np.bincount(bins, products) / sizes
    # What is left far apart belongs to the entity for good, and no gap would remove it.
    extra = likeness - products[lags >= np.median(np.unique(lags))].mean()
    if extra[0] <= _STANDARD_ERRORS * products.std() / np.sqrt(sizes[0]):
        return 0.0
    faded = float(lags[bins == np.argmax(extra <= _FADED * extra[0])].max(initial=0))
    return min(faded, _LONGEST_GAP * float(np.ptp(labelled.times)))


def _pairs(times: np.ndarray, entities: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For pairs of an entity's rows, the days between them and the product of their scores."""
    period = periods(times, _PERIODS)
    scores = scores - (np.bincount(period, scores) / np.bincount(period).clip(1))[period]
    order = np.lexsort((times, entities))
    times, entities, scores = times[order], entities[order], scores[order]
    lags, products = [], []
    for step in np.unique(np.geomspace(1, np.bincount(entities).max(), _LAGS).astype(int)):
        paired = (entities[step:] == entities[:-step]) & (times[step:] > times[:-step])
        lags.append((times[step:] - times[:-step])[paired])
        products.append((scores[step:] * scores[:-step])[paired])
    return np.concatenate(lags), np.concatenate(products)


def one_per_entity(labelled: Labelled) -> Labelled | None:
    """One row for each entity, if the label belongs to the entity rather than to the row."""
    if labelled.entities is None:
        return None
    _, first, entities = np.unique(labelled.entities, return_index=True, return_inverse=True)
    if len(first) == len(labelled) or np.mean(labelled.y == labelled.y[first][entities]) < _SAME_LABEL:
        return None
    scores = _scores(labelled)
    means = np.bincount(entities, scores) / np.bincount(entities)
    within = np.sum((scores - means[entities]) ** 2) / (len(scores) - len(first))
    if within > (1 - _SAME_LABEL) * np.var(scores):
        return None
    kept = labelled.take(np.sort(first))
    return replace(kept, entities=None) if np.ptp(kept.y) else None


def _scores(labelled: Labelled) -> np.ndarray:
    """One number for each label: its rank, or whether it is the commonest class."""
    y = labelled.y
    return (y == np.bincount(y).argmax()).astype(np.float64) if labelled.classes else rankdata(y) / len(y)
