"""Where the next cubes should look."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from sqlfe.formula.nodes import Node
from sqlfe.search.candidates.prior import MAX_TESTS
from sqlfe.search.stages.guided.cubes import CubeQuery
from sqlfe.search.stages.guided.proposals import Proposal
from sqlfe.search.stages.guided.related_tables import RelatedTable, Selection
from sqlfe.search.stages.guided.splits import RowSplit

# The first round's budget in cubes, and how many of them hold totals of measures as well as counts.
_MAX_CUBES, _FULL_CUBES = 100, 16
# Repeated labels cannot tell many tests apart, so both budgets fall by this power of their design effect.
_THRIFT = 0.5
# A later round's budget, and how much of it may go to new tests under one selection.
_CUBES_UNDER, _SPLITS_UNDER = 8, 5
# Each value of a column with no more than this many holds enough rows to look under on the off chance.
_FEW_ARMS = 8
# A cube's cost grows with its measures, so it takes the leading ones.
_MEASURES = 3


class Planner:
    """Remembers where cubes have looked."""

    def __init__(self, tables: Sequence[RelatedTable]) -> None:
        turns = [(split.hops, n, table, split) for table in tables for n, split in enumerate(table.splits)]
        # The nearest columns come first, and the tables take turns.
        self._splits = [turn[2:] for turn in sorted(turns, key=lambda turn: turn[:2])]
        self._probed: set[tuple[RowSplit, Selection]] = set()

    def first(self, design_effect: float) -> list[CubeQuery]:
        """Every split once. Past the first few, cubes only count."""
        effort = design_effect**-_THRIFT
        queries = (
            self._probe(table, (), 1.0, split) for table, split in self._splits[: round(effort * _MAX_CUBES)]
        )
        return [
            query if query.split.is_time or position < effort * _FULL_CUBES else replace(query, measures=())
            for position, query in enumerate(queries)
        ]

    def under(self, leaders: Sequence[Proposal]) -> list[CubeQuery]:
        """Under the best selections: one more test, or one of their tests chosen anew. Any room that is
        left goes to common categories, since two tests can matter together though neither does alone."""
        proven = ((n.related, n.where, n.share) for n in leaders if n.related)
        common = (
            (related, (test,), 1.0)
            for related, split in self._splits
            if len(split.arms) <= _FEW_ARMS and not split.is_time
            for test in split.single_tests
        )
        leading = list(dict.fromkeys(test for leader in leaders for test in leader.where))
        queries: list[CubeQuery] = []
        for parent in chain(proven, common):
            queries += self._under(*parent, leading)
            if len(queries) >= _CUBES_UNDER:
                break
        return queries

    def _under(
        self, related: RelatedTable, where: Selection, share: float, leading: Sequence[Node]
    ) -> list[CubeQuery]:
        """`share` of the table's rows pass `where`. The splits that gave the `leading` tests come first."""
        timing = {test for split in related.splits if split.is_time for test in split.tests}
        wanted: list[tuple[RowSplit, Selection]] = []
        others: list[tuple[RowSplit, Selection]] = []
        for split in related.splits:
            rest = tuple(test for test in where if test not in (timing if split.is_time else split.tests))
            if len(rest) < MAX_TESTS:
                (wanted if split.is_time or rest != where else others).append((split, rest))
        others.sort(
            key=lambda pair: next((n for n, t in enumerate(leading) if t in pair[0].tests), len(leading))
        )
        fresh = [pair for pair in (*wanted, *others[:_SPLITS_UNDER]) if pair not in self._probed]
        return [self._probe(related, rest, share, split) for split, rest in fresh]

    def _probe(self, related: RelatedTable, where: Selection, share: float, split: RowSplit) -> CubeQuery:
        self._probed.add((split, where))
        measures = related.measures[:_MEASURES]
        if split.is_time:
            return CubeQuery(related, related.joined, where, share, split, measures)
        measures += filter(None, [related.age])
        return CubeQuery(related, related.rows_for(share), where, share, split, measures)
