"""Which of a table's several times says when its rows arrived, by what the data shows."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from sqlfe.traces import stamps
from sqlfe.traces.measures import MIN_ROWS, STRAYS
from sqlfe.warehouse.samples import Sample
from sqlfe.warehouse.times.names import Phase, names_a_plan, names_a_snapshot

# A load that began this far into the events, with this share of the rows on one day, is a copy made later.
_BULK = 0.25
_LONG_BEFORE = 365
# Two times come in no one order if more than this share of the rows have them the other way round.
_OUT_OF_ORDER = 0.03
# A thing whose later time lies this share of the whole data after its first was in use in between.
_LONG_LIFE = 0.1
# A column that differs this much where a stamp has moved was rewritten then. Late rows are like any others.
_REWRITTEN = 0.5


def arrival(
    sample: Sample, phases: Mapping[str, Phase], is_inherited: Callable[[str], bool], is_thing: bool
) -> tuple[str, str] | None:
    """The latest time that every row has and that stays as it was written, and why. No row was there sooner.

    A time `is_inherited` if all the rows of one key share it. Others refer to the rows of a thing.
    None if the times come in no one order.
    """
    filled = {name: np.sum(~np.isnan(sample[name])) for name in phases}
    names = [name for name in phases if filled[name] >= max((1 - STRAYS) * max(filled.values()), MIN_ROWS)]
    names.sort(key=lambda name: (np.nanmean(sample[name]), -phases[name]))
    while len(names) > 1:
        name, before = names.pop(), names[-1]
        if names_a_plan(name):
            continue
        if _share_before(sample[name], sample[before]) > _OUT_OF_ORDER:
            if phases[name] is Phase.UPDATED:
                continue
            if not names_a_plan(before):
                return None
            names[-1] = name
        elif names_a_plan(before):
            names[-1] = name
        elif not _is_something_else(sample, name, before, phases, is_thing) or _only_own(
            sample, name, before, is_inherited
        ):
            return name, f"every row has it, after its {before}, so no row was known sooner"
    return (names[0], "the one time that every row has and that does not move") if names else None


def _share_before(times: np.ndarray, others: np.ndarray) -> float:
    """A day is not before a moment within it."""
    if not np.any(times % 1 > 0):
        others = np.floor(others)
    return float(np.mean(times < others - stamps.SECOND))


def _only_own(sample: Sample, name: str, before: str, is_inherited: Callable[[str], bool]) -> bool:
    """Each version of a thing repeats when the thing began, and has a time of its own."""
    is_complete = stamps.shape(*_both(sample, before, name)) is not stamps.Shape.OPTIONAL
    return is_complete and is_inherited(before) and not is_inherited(name)


def _both(sample: Sample, before: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    dated = ~np.isnan(sample[before])
    return sample[before][dated], sample[name][dated]


def _is_something_else(
    sample: Sample, name: str, before: str, phases: Mapping[str, Phase], is_thing: bool
) -> bool:
    """Whether the time is that of a later event, of the last change or of a copy, and not of the arrival."""
    start, stamp = _both(sample, before, name)
    shape, span = stamps.shape(start, stamp), np.ptp(start)
    if shape is stamps.Shape.OPTIONAL or phases[name] is Phase.UPDATED:
        return True
    is_loaded_at_once = np.unique(np.floor(stamp), return_counts=True)[1].max() > _BULK * len(stamp)
    if (is_loaded_at_once or phases[name] is Phase.LOADED) and np.nanmin(stamp) > start.min() + _BULK * span:
        return not names_a_snapshot(name)
    # A birth or a build year lies long before any row, and says nothing of how the row's own time behaves.
    if phases[name] < phases[before] or start.max() < np.nanmin(stamp) - _LONG_BEFORE:
        return False
    if stamps.piles_up(start, stamp):
        return True
    if shape is not stamps.Shape.UPDATED:
        return is_thing and bool(np.nanmedian(stamp - start) > _LONG_LIFE * span)
    moved, dated = stamp - start > stamps.tolerance(start), ~np.isnan(sample[before])
    others = (sample[f.name][dated] for f in sample.rows.schema if not pa.types.is_temporal(f.type))
    return is_thing or any(
        stamps.contrast(x, moved, start, ordered=False).distance > _REWRITTEN for x in others
    )
