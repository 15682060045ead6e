"""The Interactions stage: its settings, the columns that it starts from, and the choice of a screen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import get_scorer_names

from sqlfe import progress
from sqlfe.errors import TaskError
from sqlfe.features.records import Pair
from sqlfe.formula.operators import arithmetic
from sqlfe.formula.plainness import intricacy
from sqlfe.formula.printing import notation
from sqlfe.paths.scopes import Scope
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.interaction_usage import gradients_of, usage
from sqlfe.search.candidates.judge import judged_entries
from sqlfe.search.candidates.pool import Entry, Pool, best_first
from sqlfe.search.candidates.redundancy import ALIKE, without_near_copies
from sqlfe.search.stages import trees
from sqlfe.search.stages.interactions import groups, loop
from sqlfe.search.stages.interactions.candidates import Builder
from sqlfe.search.stages.interactions.linear_screen import LinearScreen
from sqlfe.search.stages.interactions.local_evaluator import LocalEvaluator
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.stages.interactions.pairs import ESTIMATORS, PairTable
from sqlfe.search.stages.interactions.screens import EstimatorScreen, LoopSettings, Screen
from sqlfe.search.stages.interactions.tree_screen import TreeScreen
from sqlfe.search.stages.stage import Report
from sqlfe.search.task.settings import check_choice, check_number, check_whole, chosen_operators
from sqlfe.search.task.task import Task

_LEARNED = (*groups.STATISTICS, "Code", "Frequency")
OPERATORS = (*(operator.name for operator in arithmetic.OPERATORS if operator.name != "Clip"), *_LEARNED)
PAPER_OPERATORS = tuple(name for name in OPERATORS if name not in ("Standard", "Log", "Cross", "Frequency"))
MODES = ("iterate", "expand")

# The findings list as many as a person would read.
_REPORTED_PAIRS = 20
# The forest that picks the starting columns reads at most this many cells.
_FILTER_CELLS = 10_000_000
# Trees piece a weaker interaction together by themselves.
_SYNERGY_FOR_TREES = 0.05
# With fewer rows than this, no fold can tell a pattern from luck.
_MIN_ROWS = 16
# A feature of more operations than this no longer reads as a sentence.
_SENTENCE = 4


@dataclass(frozen=True)
class Interactions:
    """Combines the pairs of columns that say more about the target together than apart.

    Each round tries the `operators` on the best `pairs`, by the "binned" or the "neighbours" `estimator`,
    and keeps what helps the model on a fresh `sample` of rows. The search ends after `rounds`, or when
    the last `patience` scores stop rising. A feature reads at most `order` of the starting columns, which
    are the best `columns` of the pool, in at most `size` operations.
    None picks what suits the model. `metric` is a scikit-learn scorer
    or its name, for a model that is an estimator. With mode="expand" the best `share` of all pairs is
    built at once, and nothing is built on the results. Nothing is built at all unless the interaction
    information of some pair is this share of the target's entropy: `synergy`.
    """

    pairs: int | None = None
    patience: int | None = None
    rounds: int | None = None
    order: int | None = None
    sample: int | None = None
    columns: int = 50
    operators: Sequence[str] | None = None
    estimator: str = "binned"
    metric: str | Callable[..., float] | None = None
    mode: str = "iterate"
    share: float = 0.2
    size: int | None = None
    synergy: float = 0.0

    def __post_init__(self) -> None:
        check_whole("pairs", self.pairs, 1, optional=True)
        check_whole("patience", self.patience, 2, optional=True)
        check_whole("rounds", self.rounds, 0, optional=True)
        check_whole("order", self.order, 1, optional=True)
        check_whole("size", self.size, 1, 30, optional=True)
        check_whole("sample", self.sample, _MIN_ROWS, optional=True)
        check_whole("columns", self.columns, 2, 1_000)
        chosen_operators("Interactions", self.operators, OPERATORS)
        check_choice("estimator", self.estimator, ESTIMATORS)
        check_choice("mode", self.mode, MODES)
        if self.metric is not None and not callable(self.metric):
            check_choice("metric", self.metric, get_scorer_names())
        check_number("synergy", self.synergy, 0, 1)
        check_number("share", self.share, 0)
        if not 0 < self.share <= 1:
            raise TaskError(f"share must be above 0 and at most 1, not {self.share!r}.")

    def run(self, pool: Pool) -> Iterator[Entry | Report]:
        task = pool.task
        if self.metric is not None and isinstance(task.model, str):
            raise TaskError(f"A metric needs a scikit-learn estimator as the model, not {task.model!r}.")
        progress.advance(loop.TITLE, 0)
        if len(task.y) < _MIN_ROWS or not (operands := starting_operands(pool, self.columns)):
            return
        kind, settings = self._screening(task)
        table = PairTable(task, self.estimator, settings.limits)
        table.extend(operands)
        pairs = [pair for pair in ranked(table, _REPORTED_PAIRS) if pair.information > 0]
        if self.synergy and not (pairs and pairs[0].information >= self.synergy * table.entropy):
            yield Report(pairs=pairs)
            return
        screen = kind(pool, operands, settings)
        builder = Builder(
            LocalEvaluator(task.context), screen, self._allowed(pool), settings.size, task.deadline
        )
        search = loop.Search(task, table, builder, screen, settings)
        features = search.expand_and_reduce(self.share) if self.mode == "expand" else search.iterate()
        yield Report(builder.tried, pairs)
        for feature in features:
            pool.evaluator.remember(feature.formula, feature.values)
        prices = {feature.formula: feature.price for feature in features}
        yield from pool.scored(prices, "interactions", informative_only=False, vouched=True)

    def _screening(self, task: Task) -> tuple[Callable[..., Screen], LoopSettings]:
        stated = {
            name: getattr(self, name) for name in ("pairs", "patience", "rounds", "order", "size", "sample")
        }
        given = {name: value for name, value in stated.items() if value is not None}
        if not isinstance(task.model, str):
            return partial(EstimatorScreen, metric=self.metric), EstimatorScreen.settings._replace(**given)
        fast = LinearScreen if task.model == "linear" else TreeScreen
        return fast, fast.settings._replace(**given)

    def _allowed(self, pool: Pool) -> set[str]:
        allowed = set(chosen_operators("Interactions", self.operators, OPERATORS))
        if pool.task.context.cutoff:
            # A statistic over all training rows would show the earlier of them their future.
            allowed -= {*groups.STATISTICS, "Frequency"}
        return allowed


def default_stage(root: Scope, model: object) -> Interactions:
    """Beside related tables most of the signal is in aggregates, so this stage takes one brief look."""
    if root.children:
        synergy = _SYNERGY_FOR_TREES if model == "trees" else 0
        return Interactions(pairs=8, rounds=1, sample=1_500, columns=16, size=2, synergy=synergy)
    return Interactions(size=_SENTENCE)


def starting_operands(pool: Pool, most: int) -> list[Operand]:
    """The pool's columns, or the `most` of them that a forest leans on."""
    task = pool.task
    # A decision tree was fitted to these very rows, and would fool any judge.
    entries = [e for e in pool.entries.values() if e.stage != trees.STAGE and e.codes.any()]
    if len(entries) > most and pool.built:
        # Of formulas that tell the same, the plainest is the one to build on.
        judged, built = set(judged_entries(pool)), set(pool.built)
        plain = sorted(best_first(built.intersection(entries)), key=lambda entry: intricacy(entry.formula))
        kept = without_near_copies([e for e in plain if e in judged or intricacy(e.formula) <= 1], ALIKE)
        entries = [*(entry for entry in entries if entry not in built), *kept]
    if len(entries) > most and not task.deadline.is_up():
        rows = slice(min(_FILTER_CELLS // len(entries), 300 * most))
        codes = np.array([entry.codes[rows] for entry in entries], np.float32)
        targets = gradients_of(Residuals.of_prior(task.y[rows], len(task.classes)))
        gains = usage(
            codes, [entry.is_category for entry in entries], targets, task.seed, trees=min(most, 50)
        )
        entries = [entries[position] for position in np.sort(np.argsort(-gains, kind="stable")[:most])]
    if task.deadline.is_up():
        return []
    values = pool.evaluator.values(entry.formula for entry in entries)
    return [Operand(entry.formula, values[entry.formula], entry.price) for entry in entries]


def ranked(table: PairTable, count: int) -> list[Pair]:
    return [Pair(notation(a.formula), notation(b.formula), tau) for (a, b), tau in table.best(count).items()]
