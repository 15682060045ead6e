"""Where the next cubes should look."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from sqlfe.formula.nodes import Aggregate, Node
from sqlfe.search.candidates.pool import Pool
from sqlfe.search.candidates.prior import MAX_TESTS
from sqlfe.search.stages.guided.cubes import CubeQuery
from sqlfe.search.stages.guided.proposals import Proposal
from sqlfe.search.stages.guided.related_tables import RelatedTable, Selection
from sqlfe.search.stages.guided.splits import RowSplit

_FULL_CUBES = 16
_MAX_CUBES = 100
_CUBES_UNDER = 8
_FEW_ARMS = 8
_SPLITS_UNDER = 5
_MEASURES = 3
_TIME_MEASURES = 6
# Recent rows are where to look if the best formula on them beats the best on all rows by this factor.
_RECENCY_EDGE = 1.05
_TIME_AWARE = frozenset({"Latest", "DecayedCount", "DecayedSum", "DecayedMean", "SinceLast"})


class Parent(NamedTuple):
    """A selection to look under, which about `share` of the table's rows pass."""

    related: RelatedTable
    where: Selection
    share: float


class Planner:
    """Remembers where cubes have looked, and how much each split has shown."""

    def __init__(self) -> None:
        self._probed: set[tuple[RowSplit, Selection]] = set()
        self._promise: dict[RowSplit, float] = {}

    def record(self, query: CubeQuery, merit: float) -> None:
        self._promise[query.split] = max(self._promise.get(query.split, 0.0), merit)

    def first(self, related_tables: Sequence[RelatedTable], pool: Pool) -> Iterator[CubeQuery]:
        """Every split once, the nearest columns first. Past the first few, cubes only count."""
        starts = {related: _start(related, pool) for related in related_tables}
        # Labels that hold little independent evidence cannot tell many tests apart.
        effort = pool.task.design_effect**-0.5
        turns = [(split.hops, n, s, split) for s in related_tables for n, split in enumerate(s.splits)]
        for position, (_, _, related, split) in enumerate(
            sorted(turns, key=lambda turn: turn[:2])[: round(effort * _MAX_CUBES)]
        ):
            where, share = ((), 1.0) if split.is_time else starts[related]
            query = self._probe(related, where, share, split)
            yield query if split.is_time or position < effort * _FULL_CUBES else replace(query, measures=())

    def under(
        self, leaders: Iterable[Proposal], related_tables: Sequence[RelatedTable]
    ) -> dict[Parent, list[CubeQuery]]:
        """Under the best selections: one more test, or one of their tests chosen anew. Any room that is
        left goes to common categories, since two tests can matter together though neither does alone."""
        proven = (Parent(n.related, n.where, n.share) for n in leaders if n.related)
        common = (
            Parent(related, (test,), 1.0)
            for related in related_tables
            for split in related.splits
            if len(split.arms) <= _FEW_ARMS and not split.is_time
            for test in split.single_tests
        )
        planned: dict[Parent, list[CubeQuery]] = {}
        for parent in chain(proven, common):
            if sum(map(len, planned.values())) >= _CUBES_UNDER:
                break
            if queries := self._under(parent):
                planned[parent] = queries
        return planned

    def _under(self, parent: Parent) -> list[CubeQuery]:
        related, where, share = parent
        timeless = without_time(related, where)
        wanted: list[tuple[RowSplit, Selection]] = []
        others = []
        for split in related.splits:
            rest = timeless if split.is_time else tuple(test for test in where if test not in split.tests)
            if len(rest) < len(where) or (split.is_time and len(where) < MAX_TESTS):
                wanted.append((split, rest))
            elif len(where) < MAX_TESTS:
                others.append(split)
        others.sort(key=lambda split: -self._promise.get(split, 0.0))
        wanted += [(split, where) for split in others[:_SPLITS_UNDER]]
        fresh = [(split, rest) for split, rest in wanted if (split, rest) not in self._probed]
        return [self._probe(related, rest, share, split) for split, rest in fresh]

    def _probe(self, related: RelatedTable, where: Selection, share: float, split: RowSplit) -> CubeQuery:
        self._probed.add((split, where))
        if split.is_time:
            return CubeQuery(
                related,
                related.joined,
                where,
                share,
                split,
                related.measures[: _MEASURES if where else _TIME_MEASURES],
            )
        measures: Sequence[Node] = [*related.measures[:_MEASURES], *filter(None, [related.age])]
        return CubeQuery(related, related.rows_for(share), where, share, split, measures)


def without_time(related: RelatedTable, where: Selection) -> Selection:
    timing = {test for split in related.splits if split.is_time for test in split.tests}
    return tuple(test for test in where if test not in timing)


def _start(related: RelatedTable, pool: Pool) -> tuple[Selection, float]:
    """Where rows are too many to read them all and the recent ones matter most, a window and its share."""
    recent = [pair for pair in related.window_shares.items() if pair[1] <= related.affordable_share]
    if recent and related.is_large and _recency_matters(related, pool):
        return recent[-1][:1], recent[-1][1]
    return (), 1.0


def _recency_matters(related: RelatedTable, pool: Pool) -> bool:
    best = {True: 0.0, False: 0.0}
    for entry in pool.built:
        if isinstance(formula := entry.formula, Aggregate) and (formula.route,) == related.scope.path:
            is_recent = formula.op in _TIME_AWARE or without_time(related, formula.where) != formula.where
            best[is_recent] = max(best[is_recent], entry.level)
    return best[True] > _RECENCY_EDGE * best[False]
