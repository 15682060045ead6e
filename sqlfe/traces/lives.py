"""Values that are written when an owner's related rows begin, go on or stop. Arrays hold one owner a row."""

from typing import NamedTuple

import numpy as np

from sqlfe.traces import stamps
from sqlfe.traces.measures import (
    EVIDENCE,
    FEW_ROWS,
    MIN_ROWS,
    NEARLY_ALL,
    bins,
    commonest,
    correlation,
    equals,
    explained,
    is_steady,
    ranks,
)

MONTH = 30

# The share of owners, by their latest row, that count as still active.
_ACTIVE = 0.15
# Some of those have only just left: up to this share of what the others would lead one to expect.
_JUST_LEFT = 0.08
# This share of the active may have left just now, and have the scores of those who are gone.
_BEYOND = 0.02
# Some of the gone began later than this share of the active did, of whom a few may be very old.
_AS_YOUNG = 0.25
# A time of change is seen both at the start and at the end of a life, in at least this share of them.
_SOME = 0.05
# Owners with at most so many rows might as well have had none.
_SPARSE = 2
# What a value must explain of the change between two months, and how much better it must fit the last.
_TELLING, _SHARPER = 0.04, 1.5
# How closely a count must follow the length of a life, for its rows to have come during that life.
_LIFELONG = 0.4


class Life(NamedTuple):
    """The number of an owner's `rows`, their `first` and `last` day, and its rows in the last months."""

    rows: np.ndarray
    first: np.ndarray
    last: np.ndarray
    last_month: np.ndarray
    month_before: np.ndarray


def _long_lived(x: np.ndarray, life: Life) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    known = (life.last - life.first > 1) & ~np.isnan(x)
    return x[known], life.first[known], life.last[known]


def is_last(x: np.ndarray, life: Life) -> bool:
    """Whether the time is that of the last row."""
    x, _, last = _long_lived(x, life)
    return len(x) >= MIN_ROWS and bool(np.mean(np.abs(x - last) <= 1) >= NEARLY_ALL)


def moves_on(x: np.ndarray, life: Life) -> bool:
    """Whether a time that seems to date its owner is that of its last change."""
    x, first, last = _long_lived(x, life)
    if len(x) < MIN_ROWS:
        return False
    early, late = np.mean(x <= first + 1), np.mean(x >= last - 1)
    if late >= NEARLY_ALL:
        # A row that is written when its children end, as a match is after its bets, is dated by that.
        return stamps.piles_up(first, x)
    # A time of change is either still the row's first, or comes after all else.
    return bool(min(early, late) > _SOME and late > 1 - early - late)


def waits_for_rows(x: np.ndarray, life: Life, edges: np.ndarray, born: np.ndarray | None) -> bool:
    """Whether owners hold one value just until their first row, even past their `edges`, as aggregates do.

    If the value decided who can have rows, some who can would have none yet, since others have but a few.
    """
    childless, late = life.rows == 0, life.first >= edges
    if born is not None:
        late &= life.first > born + 1
    if min(childless.sum(), late.sum()) < FEW_ROWS or np.median(life.rows[~childless]) <= _SPARSE:
        return False
    is_filled = ~equals(x, commonest(x[childless]))
    sparse = ~childless & (life.rows <= _SPARSE)
    filled = np.sum(is_filled & sparse)
    # Neither group may be this pure by chance: the childless, and the filled among those with few rows.
    evidence = min(filled, childless.sum() * np.log((sparse.sum() + 1) / (sparse.sum() - filled + 1)))
    is_pure = np.sum(is_filled & childless) <= filled // MIN_ROWS
    return bool(is_pure and evidence > EVIDENCE and is_filled[late].mean() > 0.5)


def knows_last_month(x: np.ndarray, life: Life, start: np.ndarray, end: float, *, ordered: bool) -> bool:
    """Whether `x` tells who had rows in the last month, as a balance does. What is fixed tells any month."""
    old = start < end - 2 * MONTH
    now, then = life.last_month[old] > 0, life.month_before[old] > 0
    if min(now.sum(), (~now).sum()) < MIN_ROWS or not then.sum() / 2 < now.sum() < 2 * then.sum():
        return False
    codes = bins(x[old], ordered=ordered)
    share = explained(codes, now.astype(float) - then)
    is_sure = share * len(now) > 2 * EVIDENCE and share > _TELLING
    return is_sure and explained(codes, now) > _SHARPER * explained(codes, then) and is_steady(life.last)


def marks_the_gone(x: np.ndarray, life: Life, start: np.ndarray, *, ordered: bool) -> np.ndarray:
    """The owners with a value, or a range of them, that none has which is active at the export."""
    known, gone = ~np.isnan(life.last + start), np.zeros(len(x), bool)
    x, start, last = x[known], start[known], life.last[known]
    if len(x) < MIN_ROWS or not is_steady(start):
        return gone
    is_idle = ranks(last) < 1 - _ACTIVE
    # Values that are each too rare to tell may tell together, as reasons for leaving do.
    views = [x, equals(x, commonest(x))]
    # So do those of a noisy score that lie beyond what the active have.
    if ordered and len(active := x[~is_idle & ~np.isnan(x)]) >= MIN_ROWS:
        low, high = np.quantile(active, [_BEYOND, 1 - _BEYOND])
        # Where lives are short the active are just the newest, and any trend would set them apart.
        as_young = is_idle & (start > np.quantile(start[~is_idle], _AS_YOUNG))
        views += [view for view in (x < low, x > high) if np.sum(view & as_young) >= FEW_ROWS]
    for view in (view.astype(float) for view in views):
        marked = stamps.contrast(view, is_idle, start, ordered=ordered, absent=_JUST_LEFT).only_stamped
        # Those who leave do so one by one. A course or a season ends for all at once.
        if is_steady(last[marked]):
            gone[known] = marked
            break
    return gone


def were_active(gone: np.ndarray, idle: np.ndarray) -> bool:
    """Whether some of them had been `idle` only briefly at the cutoff. If not, they were never active."""
    known = ~np.isnan(idle)
    if known.sum() < MIN_ROWS:
        return True
    was_active = idle <= np.quantile(idle[known], 2 * _ACTIVE)
    return bool(gone[was_active].mean() > _ACTIVE * gone[known].mean())


def grows_while_active(counts: np.ndarray, life: Life) -> bool:
    """Whether owners have more of some undated rows, the longer their dated ones went on."""
    lived = life.last - life.first
    found, known = correlation(counts, lived), np.sum(~np.isnan(lived))
    return bool(found > _LIFELONG and known * found**2 > 2 * EVIDENCE)
