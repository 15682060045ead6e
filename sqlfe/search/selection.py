"""The final choice among all that the stages admitted."""

import numpy as np

from sqlfe.scoring.boosting import cross_fit
from sqlfe.search.pool import Entry, Pool, best_first
from sqlfe.search.redundancy import without_near_copies

NEAR_COPY = 0.98
_CONTENDERS = 400
_NATIVE = 100


def select(pool: Pool, most: int | None) -> list[Entry]:
    """At most `most` entries, best first. None keeps all."""
    vouched = [entry for entry in pool.built if entry.vouched]
    others = best_first(entry for entry in pool.built if not entry.vouched)
    if most is None or not others:
        return [*vouched, *others][:most]
    native = best_first(pool.native)[:_NATIVE]
    distinct = without_near_copies([*native, *others], NEAR_COPY)
    others = [entry for entry in distinct if entry.stage != "native"]
    others.sort(key=lambda entry: entry.formula not in pool.judged_by)
    contenders = [*vouched, *others][: max(_CONTENDERS, most)]
    if pool.task.clock.stopped_early or len(contenders) < 2 or len(pool.task.y) < 20:
        return best_first(contenders)[:most]
    task, entries = pool.task, [*contenders, *native]
    codes, is_category = [entry.codes for entry in entries], [entry.is_category for entry in entries]
    usage = cross_fit(
        codes, is_category, task.y, len(task.classes), task.folds, seed=task.seed, trees=50, column_share=0.2
    ).usage
    worth = np.sqrt(usage).mean(axis=0)
    order = sorted(range(len(contenders)), key=lambda n: (-worth[n].round(6), -contenders[n].level))
    return [contenders[n] for n in order if worth[n] or contenders[n].level or contenders[n].vouched][:most]
