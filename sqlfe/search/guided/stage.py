"""The rounds of the Guided stage."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile

from sqlfe import progress
from sqlfe.durations import Duration
from sqlfe.formula.nodes import Node
from sqlfe.search.guided import summaries
from sqlfe.search.guided.cubes import Probe
from sqlfe.search.guided.nominees import PRICE_SHARE, Nominee, choose, ranked
from sqlfe.search.guided.planning import Planner, without_time
from sqlfe.search.guided.subjects import Subject, subjects
from sqlfe.search.judge import prior_residuals, residuals_of
from sqlfe.search.places import MAX_DEPTH
from sqlfe.search.pool import Pool
from sqlfe.search.prior import AGGREGATES
from sqlfe.search.redundancy import originals
from sqlfe.search.rules import CALENDAR
from sqlfe.search.settings import check_whole, chosen_operators
from sqlfe.search.values import Values
from sqlfe.search.windows import given_windows

OPERATORS = (
    *AGGREGATES,
    *("Selection", "Share", "Ratio", "Within", "LastRows", "Latest", "SinceLast", "SinceFirst", "MeanGap"),
    *("Slope", "DecayedCount", "DecayedSum", "DecayedMean", "Age", "Days", *CALENDAR),
)
STAGE = "guided"

_SHORTLIST = 400
_BREADTH = 100
_VARIED = 0.8
_EVIDENCE_EACH = 20
_PER_ROUND = 30
# The best of a cube's many cuts gains this much more than its price by luck alone, at the very most.
_LUCK = 4.0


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

    def prepare(self, pool: Pool) -> list[Subject]:
        """Store the related rows with all that this stage reads, which covers what Aggregates does."""
        windows = None if self.windows is None else given_windows(self.windows)
        enabled = chosen_operators("Guided", self.operators, OPERATORS)
        return subjects(pool, pool.task.root(self.depth), enabled, windows)

    def run(self, pool: Pool) -> None:
        progress.advance("Guided", 0)
        task, tables = pool.task, self.prepare(pool)
        enabled = chosen_operators("Guided", self.operators, OPERATORS)
        search, planner = _Search(pool, enabled), Planner()
        priced = list(summaries.on_root(task, task.root(self.depth), enabled))
        for subject in tables:
            priced += [*summaries.overall(subject), *summaries.over_time(subject)]
        search.compute(priced)
        probes = list(planner.first(tables, pool))
        for done in takewhile(lambda _: not task.clock.is_up(), range(1, self.rounds + 1)):
            progress.advance("Guided", done / (self.rounds + 1))
            chosen, is_clear = search.round(probes, planner, done == 1)
            # A pair of tests can matter though neither does alone, so there is always a second round.
            if done == self.rounds or (done > 1 and not is_clear):
                break
            probes, priced = [], []
            for parent, fresh in planner.under([*chosen, *search.shortlist]):
                probes += fresh
                if where := without_time(fresh[0].subject, parent.where):
                    priced += summaries.decayed(fresh[0].subject, [], where)
                    priced += summaries.under(fresh[0].subject, parent.where)
            search.compute(priced)


class _Search:
    """Keeps the best nominees from round to round."""

    def __init__(self, pool: Pool, enabled: Container[str]) -> None:
        self._pool = pool
        self._enabled = enabled
        self.shortlist: list[Nominee] = []

    def compute(self, priced: Iterable[summaries.Priced]) -> None:
        """Put formulas forward. Those that are informative alone enter the pool at once."""
        pool = self._pool
        prices = {
            formula: price
            for formula, price in priced
            if formula and summaries.uses_only(formula, self._enabled)
        }

        def nominee(formula: Node, values: Values) -> Nominee:
            pool.evaluator.remember(formula, values)
            return Nominee(formula, prices[formula], values.binned(), values.is_category)

        found = {n.formula: n for n in pool.evaluator.map(prices, nominee, until=pool.task.clock.is_up)}
        pool.admit({formula: prices[formula] for formula in prices if formula in found}, STAGE)
        self.shortlist += [found[formula] for formula in prices if formula in found]

    def round(self, probes: Sequence[Probe], planner: Planner, is_first: bool) -> tuple[list[Nominee], bool]:
        """The nominees that were admitted, and whether the best of them is clearly more than luck."""
        pool = self._pool
        residuals = residuals_of(pool)
        nominees = {nominee.formula: nominee for nominee in self.shortlist}

        # The first cubes also offer what is strong alone: a model combines more than its residuals show.
        prior = [prior_residuals(pool.task)] if is_first else []
        strong: list[Nominee] = []
        in_time = takewhile(lambda _: not pool.task.clock.is_up(), probes)
        looks = pool.evaluator.engine.map(lambda p: p.nominate([residuals, *prior], self._enabled), in_time)
        for (found, *alone), probe in zip(looks, probes, strict=False):
            planner.record(probe, max((n.merit(residuals) for n in found[:1]), default=0))
            strong += chain(*alone)
            nominees |= {nominee.formula: nominee for nominee in chain(found, *alone)}
        if strong:
            best_alone = [n for _, n in ranked(strong, prior[0])]
            varied = [best_alone[n] for n in originals([n.codes for n in best_alone], _VARIED)][
                : min(_BREADTH, int(residuals.pairs[:, 1::2].sum() / _EVIDENCE_EACH))
            ]
            pool.admit({nominee.formula: nominee.price for nominee in varied}, STAGE)
        best = ranked((n for n in nominees.values() if n.formula not in pool.judged_by), residuals)[
            :_SHORTLIST
        ]
        self.shortlist = [nominee for _, nominee in best]
        # The best of thousands may be luck, unless some formula has paid its whole price.
        is_clear = any(merit > (1 - PRICE_SHARE) * nominee.price + _LUCK for merit, nominee in best)
        if not is_clear and not any(entry.level for entry in pool.built):
            return [], False
        chosen = choose(best, residuals, _PER_ROUND)
        pool.admit({nominee.formula: nominee.price for nominee in chosen}, STAGE, informative_only=False)
        pool.judged_by |= dict.fromkeys(nominee.formula for nominee in chosen)
        return chosen, is_clear
