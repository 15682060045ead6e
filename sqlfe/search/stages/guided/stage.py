"""The Guided stage's settings, and the order of its work."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from sqlfe import progress
from sqlfe.durations import Duration
from sqlfe.paths.scopes import MAX_DEPTH
from sqlfe.search.candidates.pool import Entry, Pool
from sqlfe.search.stages.guided import cohorts, contrasts, summaries, weights
from sqlfe.search.stages.guided.operators import OPERATORS, left_out
from sqlfe.search.stages.guided.planning import Planner
from sqlfe.search.stages.guided.related_tables import (
    RelatedTable,
    related_tables,
    with_products,
)
from sqlfe.search.stages.guided.rounds import STAGE, Rounds
from sqlfe.search.stages.guided.trend import TREND, has_trend
from sqlfe.search.stages.stage import Report
from sqlfe.search.task.settings import check_whole, chosen_operators
from sqlfe.search.task.windows import given_windows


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

    def run(self, pool: Pool) -> Iterator[Entry | Report]:
        enabled = chosen_operators("Guided", self.operators, OPERATORS)
        rounds = Rounds(pool, left_out(enabled))
        for done in self._steps(rounds, enabled):
            yield from rounds.pool.built
            yield Report(len(rounds.tried))
            progress.advance("Guided", done)
            if pool.task.deadline.is_up():
                return
        if "Days" in enabled and pool.task.may_read_cutoff and has_trend(rounds.pool):
            yield from pool.scored({TREND: pool.task.base_price}, STAGE, informative_only=False, vouched=True)

    def _steps(self, rounds: Rounds, enabled: Collection[str]) -> Iterator[float]:
        """The work in order. After each step it gives the share that is done."""
        yield 0
        task, tables = rounds.pool.task, self.prepare(rounds.pool)
        if means := [priced for related in tables for priced in summaries.screened(related)]:
            rounds.compute(means)
            tables = self.prepare(rounds.pool)
        root = task.root(self.depth)
        on_root = list(summaries.on_root(task, root, enabled))
        families = (*summaries.FAMILIES, partial(cohorts.against_usual, root))
        rounds.compute(chain(on_root, *(family(related) for related in tables for family in families)))
        yield 0
        tables = [with_products(related, rounds.pool) for related in tables]
        rounds.compute(contrasts.contrasts(rounds.pool, root, on_root))
        planner = Planner(tables)
        queries = planner.first(task.design_effect)
        for done in range(1, self.rounds + 1) if tables else ():
            has_found = rounds.play(queries)
            yield done / (self.rounds + 1)
            # A pair of tests can matter though neither does alone, so there is always a second round.
            if not (has_found or done == 1) or done == self.rounds:
                break
            queries = planner.under(rounds.leaders)
        priced = list(contrasts.contrasts(rounds.pool, root))
        if "Weights" in enabled:
            priced += weights.learned(rounds.pool, root, tables)
        if "Cohort" in enabled:
            priced += cohorts.against_cohorts(rounds.pool, root, rounds.residuals)
            priced += cohorts.against_other_parents(rounds.pool, tables)
        rounds.compute(priced)
        yield 1
