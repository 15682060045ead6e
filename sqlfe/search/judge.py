"""What a model on the pool so far gets wrong."""

from sqlfe.scoring.boosting import cross_fit
from sqlfe.scoring.gain import Residuals
from sqlfe.search.pool import Pool, best_first
from sqlfe.search.redundancy import without_near_copies

_BEST_ALONE = 40
_NATIVE = 40


def residuals_of(pool: Pool) -> Residuals:
    """Out-of-fold residuals of a small model on the root's columns, the formulas that are best alone,
    and those already chosen for what they add."""
    task = pool.task
    if not pool.judged_by:
        alone = without_near_copies(best_first(pool.built)[: 10 * _BEST_ALONE], 0.9)[:_BEST_ALONE]
        pool.judged_by |= dict.fromkeys(
            entry.formula for entry in (*best_first(pool.native)[:_NATIVE], *alone)
        )
    entries = [pool.entries[formula] for formula in pool.judged_by if formula in pool.entries]
    if not entries or len(task.y) < 20:
        return Residuals.of_prior(task.y, len(task.classes))
    codes, is_category = [entry.codes for entry in entries], [entry.is_category for entry in entries]
    return cross_fit(
        codes, is_category, task.y, len(task.classes), task.folds, seed=task.seed, trees=30, column_share=0.3
    ).residuals
