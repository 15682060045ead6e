"""A value against its mean among peers: a student's clicks in a course, a user's rating of a film."""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np
from msgspec.structs import replace

from sqlfe.formula.nodes import Aggregate, Column, Link, Node, RootValue, call, walk
from sqlfe.formula.operator import Kind
from sqlfe.paths.scopes import Scope
from sqlfe.scoring.coarse import bin_numbers
from sqlfe.scoring.gain import Residuals
from sqlfe.search.candidates.judge import judged_entries
from sqlfe.search.candidates.parts import FEW_ENTITIES
from sqlfe.search.candidates.pool import Entry, Pool, best_first
from sqlfe.search.stages.guided.comparisons import MAX_COMPARISONS, name_the_same
from sqlfe.search.stages.guided.related_tables import RelatedTable
from sqlfe.search.stages.guided.summaries import Priced
from sqlfe.search.stages.interactions.groups import statistics
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.task.values import Values

# So many aggregates are tried against so many keys on the sample. Only the best few get their costly means.
_LEADING = 12
_KEYS = 12
_PROPOSED = 2
# In nats: what a contrast must show on the sample before its means are computed over all rows.
_LEAST_GAIN = 10.0
# The rows that those means may join, for the whole root.
_JOINED_ROWS = 30_000_000


def against_cohorts(pool: Pool, root: Scope, residuals: Residuals) -> Iterator[Priced]:
    """The leading aggregates, each against the rows that share a parent or category at the same cutoff."""
    times = pool.task.labelled.times
    moments = np.zeros(len(pool.task.y), int) if times is None else np.unique(times, return_inverse=True)[1]
    entries = [e for e in best_first(judged_entries(pool)) if _is_plain(e.formula)][:_LEADING]
    keys = [key for key in (*root.identifiers, *root.of_kind(Kind.CATEGORY)) if isinstance(key, Column)]
    if not entries or (moments.max() + 1) * FEW_ENTITIES > len(moments):
        return
    columns = pool.evaluator.values([*(entry.formula for entry in entries), *keys[:_KEYS]])
    gains: dict[tuple[Entry, Column], float] = {}
    for key in keys[:_KEYS]:
        cohorts = np.unique(columns[key].data * (moments.max() + 1) + moments, return_inverse=True)[1]
        for entry in entries if (cohorts.max() + 1) * FEW_ENTITIES < len(cohorts) else ():
            codes = bin_numbers(_relative(entry, columns[entry.formula].data, cohorts))
            gains[entry, key] = residuals.gain(codes, False) - residuals.gain(entry.codes, False)
    means = (
        (entry, _cohort_mean(pool, entry, key, columns, moments.max() + 1))
        for entry, key in sorted(gains, key=lambda pair: -round(gains[pair], 6))
        if gains[entry, key] > _LEAST_GAIN
    )
    for (entry, mean), _ in zip(((e, m) for e, m in means if m), range(_PROPOSED), strict=False):
        op = "Ratio" if _is_amount(entry) else "Subtract"
        yield call(op, entry.formula, mean), entry.price + math.log(2 * len(keys))


def _is_plain(formula: Node) -> bool:
    """Whether it is a number that depends on nothing of the root's row but one key and the cutoff."""
    nodes = list(walk([formula]))
    is_alone = sum(isinstance(node, Aggregate | RootValue) for node in nodes) == 1
    return (
        isinstance(formula, Aggregate)
        and formula.kind is Kind.NUMBER
        and len(formula.route) == 1
        and is_alone
    )


def _is_amount(entry: Entry) -> bool:
    return bool(entry.spread and entry.spread.least >= 0)


def _relative(entry: Entry, x: np.ndarray, cohorts: np.ndarray) -> np.ndarray:
    known = ~np.isnan(x)
    with np.errstate(all="ignore"):
        means = (np.bincount(cohorts, np.where(known, x, 0)) / np.bincount(cohorts, known))[cohorts]
        return np.where(means > 0, x / means, np.nan) if _is_amount(entry) else x - means


def _cohort_mean(
    pool: Pool, entry: Entry, key: Column, columns: dict[Node, Values], cutoffs: int
) -> Node | None:
    formula = entry.formula
    assert isinstance(formula, Aggregate)
    if cutoffs == 1:
        groups, numbers = (Operand(node, columns[node]) for node in (key, formula))
        return statistics(groups, numbers, ["GroupMean"])[0].formula()
    # Under several cutoffs the peers are the rows of the table that the root's rows are about.
    (link,), wh = formula.route, pool.task.graph.wh
    if len(key.via) != 1 or key.via[0].own != link.own or cutoffs * wh.rows(link.table) > _JOINED_ROWS:
        return None
    entity = key.via[0]
    peers = Link(entity.table, (key.name,), (key.name,), f"same_{key.name}")
    theirs = replace(formula, route=(replace(link, own=entity.other),))
    # A peer without rows may be one that has yet to arrive.
    active = () if formula.operator.empty is None else (call("Differs", theirs, 0),)
    return Aggregate("Mean", (theirs,), (entity, peers), active)


def against_other_parents(pool: Pool, related_tables: Sequence[RelatedTable]) -> Iterator[Priced]:
    """How far earlier labels lay from the mean label of their other parent."""
    context, rows_each = pool.task.context, pool.evaluator.profiler.rows_each
    label = Column(str(context.target), Kind.NUMBER)
    histories = [s for s in related_tables if s.scope.table == context.root and label in s.sample]
    for ours, theirs in permutations([s for s in histories if len(s.scope.path) == 1], 2):
        (first,), (second,) = ours.scope.path, theirs.scope.path
        joined = pool.task.graph.wh.rows(context.root) * rows_each(first) * rows_each(second)
        if joined <= _JOINED_ROWS and (mean := theirs.aggregate("Mean", (label,))):
            yield ours.aggregate("Mean", (call("Subtract", label, mean),)), ours.price(2)


def against_usual(root: Scope, related: RelatedTable) -> Iterator[tuple[Node, float]]:
    """A number of the root row against the same column's earlier values: a payment among its merchant's.

    Either may say nothing alone, so no stage would combine them.
    """
    ours = [v for v in root.own_columns if v.kind is Kind.NUMBER]
    theirs = [v for v in related.measures if isinstance(v, Column)]
    pairs = [
        (own, other) for own in ours for other in theirs if name_the_same(root, own, related.scope, other)
    ]
    for own, other in pairs[:MAX_COMPARISONS]:
        mean, deviation = (related.aggregate(op, (other,)) for op in ("Mean", "StdDev"))
        if mean and deviation:
            yield call("Ratio", own, mean), related.price(1)
            yield call("Ratio", call("Subtract", own, mean), deviation), related.price(1) + 1
