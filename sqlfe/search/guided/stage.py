"""The rounds of the Guided stage."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from sqlfe import progress
from sqlfe.durations import Duration
from sqlfe.formula.nodes import Node
from sqlfe.search.guided import summaries
from sqlfe.search.guided.cubes import Probe
from sqlfe.search.guided.nominees import PRICE_SHARE, Nominee, choose, ranked
from sqlfe.search.guided.splits import Split
from sqlfe.search.guided.subjects import Selection, Subject, subjects
from sqlfe.search.guided.windows import given_windows
from sqlfe.search.judge import residuals_of
from sqlfe.search.places import MAX_DEPTH
from sqlfe.search.pool import Pool
from sqlfe.search.prior import MAX_TESTS
from sqlfe.search.rules import CALENDAR
from sqlfe.search.settings import check_whole, chosen_operators
from sqlfe.search.values import Values

OPERATORS = (
    *("Count", "CountDistinct", "Sum", "Mean", "Min", "Max", "StdDev", "Share", "Ratio", "Selection"),
    *("Within", "LastRows", "Latest", "SinceLast", "SinceFirst", "MeanGap", "Slope"),
    *("DecayedCount", "DecayedSum", "DecayedMean", "Age", "Days", *CALENDAR),
)
STAGE = "guided"

_SHORTLIST = 400
_PER_ROUND = 30
_PARENTS = 5
_SPLITS_UNDER = 8
_MEASURES = 4
_TIME_MEASURES = 12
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

    def run(self, pool: Pool) -> None:
        progress.advance("Guided", 0)
        task, root = pool.task, pool.task.root(self.depth)
        enabled = chosen_operators("Guided", self.operators, OPERATORS)
        windows = None if self.windows is None else given_windows(self.windows)
        tables = list(subjects(pool, root, enabled, windows))
        search = _Search(pool, enabled)
        search.compute(summaries.on_root(task, root, enabled), admit=True)
        for subject in tables:
            search.compute([*summaries.overall(subject), *summaries.over_time(subject)], admit=True)
        probes = [search.probe(subject, (), 1.0, split) for subject in tables for split in subject.splits]
        for done in takewhile(lambda _: not task.clock.is_up(), range(self.rounds)):
            progress.advance("Guided", (done + 1) / (self.rounds + 1))
            chosen = search.round(probes)
            if not chosen or done + 1 == self.rounds:
                break
            probes = list(search.refinements(chosen))


class _Search:
    """What the rounds remember: the best nominees so far, and where they have looked."""

    def __init__(self, pool: Pool, enabled: Container[str]) -> None:
        self._pool = pool
        self._enabled = enabled
        self._shortlist: list[Nominee] = []
        self._probed: set[tuple[Split, Selection]] = set()
        self._promise: dict[Split, float] = {}

    def compute(self, priced: Iterable[summaries.Priced], admit: bool) -> None:
        """Put formulas forward. With `admit`, those that are informative alone enter the pool at once."""
        pool = self._pool
        prices = {
            f: price
            for f, price in priced
            if f and f not in pool.entries and summaries.uses_only(f, self._enabled)
        }

        def nominee(formula: Node, values: Values) -> Nominee:
            pool.evaluator.remember(formula, values)
            return Nominee(formula, prices[formula], values.binned(), values.is_category)

        found = {n.formula: n for n in pool.evaluator.map(prices, nominee, until=pool.task.clock.is_up)}
        if admit:
            pool.admit({formula: prices[formula] for formula in prices if formula in found}, STAGE)
        self._shortlist += [found[formula] for formula in prices if formula in found]

    def probe(self, subject: Subject, where: Selection, share: float, split: Split) -> Probe:
        self._probed.add((split, where))
        measures = subject.measures[: _TIME_MEASURES if split.is_time else _MEASURES]
        timed = [subject.age] if subject.age and not split.is_time else []
        rows = subject.branch if split.is_time and not where else subject.rows_for(share)
        return Probe(subject, rows, where, share, split, [*measures, *timed])

    def round(self, probes: Sequence[Probe]) -> list[Nominee]:
        pool = self._pool
        residuals = residuals_of(pool)
        in_time = takewhile(lambda _: not pool.task.clock.is_up(), probes)
        nominees = {nominee.formula: nominee for nominee in self._shortlist}

        def look(probe: Probe) -> tuple[list[Nominee], float]:
            found = probe.nominate(residuals, self._enabled)
            return found, found[0].merit(residuals) if found else 0.0

        for probe, (found, merit) in zip(probes, pool.evaluator.engine.map(look, in_time), strict=False):
            self._promise[probe.split] = max(self._promise.get(probe.split, 0.0), merit)
            nominees |= {nominee.formula: nominee for nominee in found}
        best = ranked((n for n in nominees.values() if n.formula not in pool.judged_by), residuals)[
            :_SHORTLIST
        ]
        self._shortlist = [nominee for _, nominee in best]
        if not self._has_signal(best):
            return []
        chosen = choose(best, residuals, _PER_ROUND)
        pool.admit({nominee.formula: nominee.price for nominee in chosen}, STAGE, informative_only=False)
        pool.judged_by |= dict.fromkeys(nominee.formula for nominee in chosen)
        return chosen

    def _has_signal(self, best: Sequence[tuple[float, Nominee]]) -> bool:
        """Until some formula has paid its whole price, the best of thousands may be luck."""
        if any(entry.level for entry in self._pool.built):
            return True
        return any(merit > (1 - PRICE_SHARE) * nominee.price + _LUCK for merit, nominee in best)

    def refinements(self, chosen: Sequence[Nominee]) -> Iterator[Probe]:
        """Cubes under the best selections: with one more test, or with one of their tests chosen anew."""
        parents: dict[tuple[Subject, Selection], float] = {}
        for nominee in (*chosen, *self._shortlist):
            if (
                nominee.subject
                and len(parents) < _PARENTS
                and (nominee.subject, nominee.where) not in parents
            ):
                if fresh := self._under(nominee.subject, nominee.where, nominee.share):
                    parents[nominee.subject, nominee.where] = nominee.share
                    yield from fresh
        for subject, where in parents:
            if not any(split.is_time and split.tests.intersection(where) for split in subject.splits):
                self.compute(summaries.decayed(subject, [], where), admit=False)

    def _under(self, subject: Subject, where: Selection, share: float) -> list[Probe]:
        wanted: list[tuple[Split, Selection]] = []
        others = []
        for split in subject.splits:
            rest = tuple(test for test in where if test not in split.tests)
            if len(rest) < len(where):
                wanted.append((split, rest))
            elif len(where) < MAX_TESTS:
                others.append(split)
        others.sort(key=lambda split: (not split.is_time, -self._promise.get(split, 0.0)))
        wanted += [(split, where) for split in others[:_SPLITS_UNDER]]
        return [
            self.probe(subject, rest, share, split)
            for split, rest in wanted
            if (split, rest) not in self._probed
        ]
