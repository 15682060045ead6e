"""The Guided stage's settings, and the order of its work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile

from sqlfe import progress
from sqlfe.durations import Duration
from sqlfe.paths.scopes import MAX_DEPTH
from sqlfe.search.candidates.pool import Entry, Pool
from sqlfe.search.stages.guided import cohorts, contrasts, summaries, weights
from sqlfe.search.stages.guided.operators import OPERATORS, left_out
from sqlfe.search.stages.guided.planning import Planner, without_time
from sqlfe.search.stages.guided.related_tables import (
    RelatedTable,
    related_tables,
    with_design_effects,
    with_products,
)
from sqlfe.search.stages.guided.rounds import STAGE, Rounds
from sqlfe.search.stages.guided.trend import TREND, has_trend
from sqlfe.search.task.settings import check_whole, chosen_operators
from sqlfe.search.task.windows import given_windows

# Under this many of the best selections, the formulas that no cube holds are tried too.
_SUMMARISED = 3


@dataclass(frozen=True)
class Guided:
    """Adds, over a few `rounds`, the formulas that best explain what the model still gets wrong.

    `windows` are lengths before the cutoff, such as "90d" or "3 months"; by default they follow the data.
    `operators` narrows what may be built, and `depth` bounds how many aggregates may nest.
    """

    rounds: int = 4
    windows: Sequence[Duration] | None = None
    operators: Sequence[str] | None = None
    depth: int | None = None

    def __post_init__(self) -> None:
        check_whole("rounds", self.rounds, 1, 100)
        check_whole("depth", self.depth, 0, MAX_DEPTH, optional=True)
        chosen_operators("Guided", self.operators, OPERATORS)
        given_windows(self.windows or ())

    def prepare(self, pool: Pool) -> list[RelatedTable]:
        """Store the related rows with all that this stage reads, which covers what Aggregates does."""
        windows = None if self.windows is None else given_windows(self.windows)
        enabled = chosen_operators("Guided", self.operators, OPERATORS)
        return related_tables(pool, pool.task.root(self.depth), enabled, windows)

    def run(self, pool: Pool) -> Iterator[Entry]:
        progress.advance("Guided", 0)
        task, tables = pool.task, self.prepare(pool)
        enabled = chosen_operators("Guided", self.operators, OPERATORS)
        planner = Planner()
        rounds = Rounds(pool, planner, left_out(enabled))
        if means := [priced for related in tables for priced in summaries.screened(related)]:
            rounds.compute(means)
            tables = self.prepare(rounds.pool)
        root = task.root(self.depth)
        on_root = list(summaries.on_root(task, root, enabled))
        priced = list(on_root)
        for related in tables:
            priced += [
                *summaries.overall(related),
                *summaries.pivoted(related),
                *summaries.over_time(related),
                *summaries.lagged(related),
                *cohorts.against_usual(root, related),
            ]
        rounds.compute(priced)
        yield from rounds.pool.built
        tables = [with_products(related, rounds.pool) for related in tables]
        rounds.compute(contrasts.contrasts(rounds.pool, root, on_root))
        yield from rounds.pool.built
        tables = with_design_effects(tables, rounds.pool)
        queries = list(planner.first(tables, rounds.pool))
        for done in takewhile(lambda _: tables and not task.deadline.is_up(), range(1, self.rounds + 1)):
            progress.advance("Guided", done / (self.rounds + 1))
            # A pair of tests can matter though neither does alone, so there is always a second round.
            has_found = rounds.play(queries)
            yield from rounds.pool.built
            if not (has_found or done == 1) or done == self.rounds:
                break
            planned = planner.under(rounds.leaders, tables)
            queries, priced = list(chain(*planned.values())), []
            for related, where, _ in list(planned)[:_SUMMARISED]:
                if timeless := without_time(related, where):
                    priced += [*summaries.decayed(related, [], timeless), *summaries.under(related, where)]
            rounds.compute(priced)
            yield from rounds.pool.built
        if not task.deadline.is_up():
            priced = list(contrasts.contrasts(rounds.pool, root))
            if "Weights" in enabled:
                priced += weights.learned(rounds.pool, root, tables)
            if "Cohort" in enabled:
                priced += cohorts.against_cohorts(rounds.pool, root, rounds.residuals)
                priced += cohorts.against_other_parents(rounds.pool, tables)
            rounds.compute(priced)
            yield from rounds.pool.built
        if (
            "Days" in enabled
            and task.may_read_cutoff
            and not task.deadline.is_up()
            and has_trend(rounds.pool)
        ):
            yield from pool.scored({TREND: task.base_price}, STAGE, informative_only=False, vouched=True)
