"""The cutoff itself as a feature, where the target climbs or sinks in a way that no other explains."""

import numpy as np

from sqlfe.formula.nodes import Column, Cutoff, call, walk
from sqlfe.formula.operator import Kind
from sqlfe.search.candidates.judge import Judge, judged_entries
from sqlfe.search.candidates.pool import Pool
from sqlfe.search.candidates.stability import steadiness

TREND = call("Days", Cutoff())

# With fewer cutoffs or rows than these, a line through time is as likely to be luck.
_MIN_CUTOFFS, _MIN_ROWS = 8, 1_000
# The share of the model's errors that a straight line through time must explain.
_EXPLAINED = 0.02
# Features that drift would stand in for time, and the final selection is wary of those.
_STEADY = 0.8


def has_trend(pool: Pool) -> bool:
    task, times = pool.task, pool.task.labelled.times
    if times is None or len(times) < _MIN_ROWS or len(np.unique(times)) < _MIN_CUTOFFS:
        return False
    entries = judged_entries(pool)
    # Earlier labels may drift too, but they tell the next level better than the date does.
    label = Column(str(task.context.target), Kind.NUMBER)
    are_steady = zip(entries, steadiness(task, entries), strict=True)
    entries = [entry for entry, steady in are_steady if steady >= _STEADY or label in walk([entry.formula])]
    if not entries:
        return False
    rows = np.arange(len(times))
    errors = Judge(pool, rows, rows % 2).fit(entries).residuals.pairs[:, ::2]
    line = (times - times.mean()) / np.linalg.norm(times - times.mean())
    return bool(np.sum((line @ errors) ** 2) > _EXPLAINED * np.sum(errors**2))
