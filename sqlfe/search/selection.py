"""The final choice among all that the stages admitted."""

import numpy as np

from sqlfe.search.judge import MIN_ROWS, boosted, prior_residuals
from sqlfe.search.pool import Entry, Pool, best_first
from sqlfe.search.redundancy import without_near_copies

NEAR_COPY = 0.96
_HOLDS = 0.4
_CONTENDERS = 400
_NATIVE = 100
_RECENT_WEIGHT = 0.8
_TREES = 50
_COLUMN_SHARE = 0.2


def select(pool: Pool, most: int | None) -> list[Entry]:
    """At most `most` entries, best first. None keeps all."""
    vouched = [entry for entry in pool.built if entry.vouched]
    others = best_first(entry for entry in pool.built if not entry.vouched)
    if most is None or not others:
        return [*vouched, *others][:most]
    native = best_first(pool.native)[:_NATIVE]
    prior = prior_residuals(pool.task)
    others = [
        e for e in others if not e.is_category or prior.share_that_holds(e.codes, pool.task.folds) > _HOLDS
    ]
    distinct = without_near_copies([*native, *others], NEAR_COPY)
    others = [entry for entry in distinct if entry.stage != "native"]
    others.sort(key=lambda entry: entry.formula not in pool.judged_by)
    contenders = [*vouched, *others][: max(_CONTENDERS, most)]
    if pool.task.clock.stopped_early or len(contenders) < 2 or len(pool.task.y) < MIN_ROWS:
        return best_first(contenders)[:most]
    task = pool.task
    halves, weights = np.arange(len(task.y)) % 2, (0.5, 0.5)
    if (times := task.labelled.times) is not None and _RECENT_WEIGHT:
        # Leaving the earlier half out shows what has mattered lately, which is the best guide to what will.
        halves, weights = (
            times.argsort(kind="stable").argsort() * 2 // len(times),
            (_RECENT_WEIGHT, 1 - _RECENT_WEIGHT),
        )
    worth = weights @ np.sqrt(boosted(task, [*contenders, *native], halves, _TREES, _COLUMN_SHARE).usage)
    order = sorted(range(len(contenders)), key=lambda n: (-worth[n].round(6), -contenders[n].level))
    return [contenders[n] for n in order if worth[n] or contenders[n].level or contenders[n].vouched][:most]
