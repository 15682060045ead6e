"""Which labels may shape a row's learned weights. Its own never does.

Under several cutoffs they are the labels that were known by then. Otherwise they are other entities'.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import reduce
from typing import NamedTuple

import numpy as np

from sqlfe.formula.nodes import Choice, Column, Cutoff, Node, RootValue, call, constant
from sqlfe.formula.operator import Kind
from sqlfe.paths.scopes import Scope
from sqlfe.schema import Storage
from sqlfe.scoring.ridge import Folds
from sqlfe.search.candidates.pool import Pool
from sqlfe.search.task.task import LOPSIDED, Task

# Each fold is one more copy of the weights in the SQL.
_FOLDS = 4
# The shares of the training rows after which weights are learned anew.
_REFITS = (0.15, 0.35, 0.65, 1.0)
# Without a key, so many of the most varied columns tell nearly all rows apart.
_HASHED_COLUMNS = 3
_EPOCH = datetime(1970, 1, 1)


class CrossFit(NamedTuple):
    """`fold` is the formula for `folds.of`, which holds its values on the training rows."""

    fold: Node
    folds: Folds


def by_time(task: Task) -> CrossFit | None:
    """Stretches of time. None if most rows come before any label is known."""
    if (times := task.labelled.times) is None:
        return None
    ends = np.unique(np.quantile(times, _REFITS, method="lower"))
    starts = np.ceil(((ends + task.gap) * 86_400).round(4)) + (0 if task.gap else 1)
    of = np.searchsorted(starts, (times * 86_400).round(4), side="right")
    if np.mean(of == 0) > LOPSIDED or starts[-1] > (datetime.max - _EPOCH).total_seconds() - 1:
        return None
    moments = (str(_EPOCH + timedelta(seconds=second)) for second in starts)
    tests = tuple(call("Below", Cutoff(), call("Moment", moment)) for moment in moments)
    fold = Choice(tests, tuple(map(constant, range(len(tests)))), constant(len(tests)))
    return CrossFit(fold, Folds(of, times[:, None] <= np.r_[-np.inf, ends]))


def by_entity(pool: Pool, scope: Scope, values: Sequence[Node]) -> CrossFit | None:
    """A hash of the first columns that part the rows evenly, for weights over `values` in `scope`."""
    for names in _keys(pool, scope, values):
        if columns := [Column(name, Kind.CATEGORY) for name in names if _may_hash(pool.task, name)]:
            (found,) = pool.evaluator.values([_hashed(columns)]).values()
            of = found.data.astype(np.intp)
            if np.bincount(of).max() < LOPSIDED * len(of):
                fold = _hashed([*map(RootValue, columns)] if scope.path else columns)
                return CrossFit(fold, Folds(of, of[:, None] != np.arange(_FOLDS)))
    return None


def _keys(pool: Pool, scope: Scope, values: Sequence[Node]) -> Iterator[Sequence[str]]:
    """The root's key comes last, as the rows to be scored may not have one."""
    task, root = pool.task, pool.task.root()
    if task.labelled.entity:
        yield task.labelled.entity
        return
    yield scope.path[0][0].own if scope.path else ()
    yield [text.name for text in root.texts if not text.via][:1]
    own = pool.evaluator.values(column for column in root.own_columns if scope.path or column not in values)
    distinct = {column: len(np.unique(found.data)) for column, found in own.items()}
    varied = sorted(distinct, key=lambda column: -distinct[column])[:_HASHED_COLUMNS]
    key = task.context.schema.table(root.table).key
    if not key or np.prod([float(distinct[column]) for column in varied]) >= len(task.y):
        yield [column.name for column in varied if isinstance(column, Column)]
    yield key


def _may_hash(task: Task, name: str) -> bool:
    """Engines spell times and bytes in different ways."""
    root = task.context.root
    storage = task.context.schema.table(root).field(name).storage
    return (root, name) not in task.graph.excluded and not storage.is_time and storage is not Storage.BINARY


def _hashed(parts: Sequence[Node]) -> Node:
    return call("Fold", reduce(lambda a, b: call("Cross", a, b), parts), _FOLDS)
