"""The final choice among all that the stages returned."""

from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse, islice
from typing import Literal, NamedTuple

import numpy as np

from sqlfe.features.records import MOST_WITH_MARGIN, SHORTEST_CURVE, SelectionPoint, enough, fewest
from sqlfe.formula.plainness import intricacy, with_fewer_tests
from sqlfe.scoring.boosting import Fit
from sqlfe.scoring.forward import CLEAR, forward
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.grouping import Grouping
from sqlfe.scoring.linear import inputs_of
from sqlfe.scoring.shapes import NEAR_COPY, Candidate
from sqlfe.search.candidates.judge import MIN_ROWS, Judge
from sqlfe.search.candidates.pool import Entry, Pool, best_first
from sqlfe.search.candidates.redundancy import without_near_copies
from sqlfe.search.candidates.stability import lasting, steadiness
from sqlfe.search.stages.guided.trend import TREND

# Each unit of intricacy takes this much off a gain, so that the plainer of two near-equals wins.
PLAINNESS = 0.92
# Of a set this small each member shows, and must save so many standard errors beside the others.
_FEW, _NEEDED_ERRORS = 6, 0.5
# The first choice gives way only to a formula that saves so many standard errors more: beyond luck.
_OVERRULING_ERRORS = 2
# Many models take no category with more values than this, so a number that says as much comes first.
_MOST_LEVELS, _UNWIELDY_WORTH = 256, 0.1
# What is kept, best alone first, where rows or time are too short to choose.
_UNJUDGED = 25
# Every step weighs each contender, and every fit reads each of the root's columns.
_CONTENDERS, _NATIVE = 400, 100
# A cautious pace, by which a time budget says whether to choose at all.
_CELLS_PER_SECOND = 2_000_000


def select(pool: Pool, most: int | Literal["auto"] | None) -> tuple[list[Entry], tuple[SelectionPoint, ...]]:
    """The entries to keep, best first, and the curve of what each number of them saves. None keeps all."""
    task, vouched = pool.task, [entry for entry in pool.built if entry.vouched]
    ranked = [*vouched, *best_first(entry for entry in pool.built if not entry.vouched)]
    if most is None or not most or not ranked:
        return ranked[: None if most is None else 0], ()
    own, ranked = [*best_first(pool.native)[:_NATIVE], *pool.given], lasting(pool, ranked)
    kept: list[Entry] = []
    curve: tuple[SelectionPoint, ...] = ()
    contenders = sorted(ranked, key=lambda entry: not (entry.vouched or entry.adds))[:_CONTENDERS]
    seconds = len(task.y) * len(contenders) / _CELLS_PER_SECOND
    if contenders and len(task.y) >= MIN_ROWS and task.deadline.allows(seconds):
        kept, curve = _Selection(pool, own, contenders).chosen()
        if most == "auto":
            return kept[: enough(curve)], curve
    rest = [entry for entry in ranked if entry not in kept]
    distinct = set(without_near_copies([*own, *kept, *rest], NEAR_COPY))
    kept += [entry for entry in rest if entry.vouched or entry in distinct]
    return kept[: _UNJUDGED if most == "auto" else most], curve


class _Point(NamedTuple):
    """The entries chosen so far, their losses by row, and the curve up to them."""

    entries: list[Entry]
    losses: np.ndarray
    curve: tuple[SelectionPoint, ...]


class _Selection:
    def __init__(self, pool: Pool, own: Sequence[Entry], contenders: Sequence[Entry]) -> None:
        self._pool, self._own, self._judge = pool, own, Judge.of_selection(pool)
        labelled = pool.task.labelled.take(self._judge.rows)
        self._grouping = Grouping(len(labelled), labelled.entities, labelled.times, labelled.weights)
        entries = [*own, *contenders]
        self._worth = dict(zip(entries, map(_worth, entries, steadiness(pool.task, entries)), strict=True))
        # Ties go to the earlier, so neither the order of the stages nor that of their threads decides one.
        contenders = sorted(
            contenders, key=lambda entry: 0 if entry.vouched else 1 + intricacy(entry.formula)
        )
        # What the user's own model has tried is not for another model to overrule.
        proven = [] if isinstance(pool.task.model, str) else [entry for entry in contenders if entry.vouched]
        seasonal = self._seasonal(contenders, Residuals.of_prior(labelled.y, len(labelled.classes)))
        self._settled = list(dict.fromkeys([*proven, *seasonal]))
        self._open = [entry for entry in contenders if entry not in self._settled and entry.formula != TREND]

    def chosen(self) -> tuple[list[Entry], tuple[SelectionPoint, ...]]:
        """Entries in the order of their choice, to somewhat past those that are enough, and their curve."""
        points = list(self._best_opened())
        (least,) = (point for point in points if len(point.entries) == fewest(points[-1].curve))
        added = least.entries[len(self._settled) :]
        is_few = enough(points[-1].curve) - len(self._settled) <= _FEW
        if is_few and len(needed := self._needed(added, least.losses)) < len(added):
            points = list(self._path([*needed, *(e for e in self._open if e not in added)], len(needed)))
        return points[-1].entries, points[-1].curve

    def _best_opened(self) -> Iterator[_Point]:
        """The path from the first choice, or from the formula of the best level if that clearly saves more.

        Gains see a formula's rough shape alone, in which a proxy can be as good as the cause itself.
        """
        path = self._path(self._open)
        opening = list(islice(path, 2))
        best = next(filterfalse(_is_unwieldy, best_first(self._open)), None)
        if best and len(opening) == 2 and best not in opening[1].entries:
            losses = self._judge.fit([*self._own, *self._settled, best]).losses
            saved, error = self._grouping.total(opening[1].losses - losses)
            if saved > _OVERRULING_ERRORS * error:
                return self._path([best, *(entry for entry in self._open if entry is not best)], 1)
        return chain(opening, path)

    def _needed(self, added: list[Entry], losses: np.ndarray) -> list[Entry]:
        """`added`, less those that the later ones make up for. A blend of two causes comes before either."""
        for entry in sorted(added[:-1], key=lambda entry: -intricacy(entry.formula)):
            others = [other for other in added if other is not entry]
            without = self._judge.fit([*self._own, *self._settled, *others]).losses
            excess, error = self._grouping.total(without - losses)
            added = others if excess <= _NEEDED_ERRORS * error else added
        return added

    def _path(self, contenders: Sequence[Entry], leading: int = 0) -> Iterator[_Point]:
        """The first `leading` contenders are chosen before any other."""
        fixed = [*self._own, *self._settled]
        entries, losses, clear = [*fixed, *contenders], {}, []

        def fit(taken: list[int]) -> Fit:
            return self._judge.fit([entries[position] for position in taken])

        for taken, loss, is_clear in forward(
            self._candidates(entries), len(fixed), fit, self._grouping, leading
        ):
            chosen = [*self._settled, *(entries[position] for position in taken)]
            losses[len(chosen)] = loss
            clear.append(is_clear)
            yield _Point(chosen, loss, curve := _curve(losses, clear, self._grouping))
            if _has_levelled(curve) or not self._pool.task.deadline.allows(0):
                return

    def _candidates(self, entries: Sequence[Entry]) -> list[Candidate]:
        position, rows = {entry.formula: n for n, entry in enumerate(entries)}, self._judge.rows
        numbers = {}
        if self._pool.task.model == "linear":
            values = self._pool.evaluator.values(entry.formula for entry in entries if not entry.is_category)
            numbers = {formula: inputs_of(column.data[rows], False)[0] for formula, column in values.items()}
        return [
            Candidate(
                entry.codes[rows],
                entry.is_category,
                self._worth[entry],
                tuple(position[f] for f in with_fewer_tests(entry.formula) if f in position),
                entry.vouched,
                numbers.get(entry.formula),
            )
            for entry in entries
        ]

    def _seasonal(self, contenders: Sequence[Entry], prior: Residuals) -> list[Entry]:
        """The entries that clearly explain why periods differ, on the evidence of so many periods."""
        if (between := self._grouping.between_periods(prior)) is None:
            return []
        codes = {entry: entry.codes[self._judge.rows] for entry in (*self._own, *contenders)}
        left = [entry for entry in codes if self._grouping.follows_periods(codes[entry])]
        found = []
        while left:
            merits = [between.less_luck(between.gain(codes[e], e.is_category)) * self._worth[e] for e in left]
            if max(merits) < CLEAR:
                break
            found.append(best := left.pop(int(np.argmax(np.round(merits, 3)))))
            between = between.after(codes[best], best.is_category)
        return [entry for entry in found if entry not in self._own]


def _worth(entry: Entry, steady: float) -> float:
    """A column that drifts follows any trend, and will soon have values that no model has seen."""
    if entry.formula == TREND:
        return 1
    worth = steady**2 * PLAINNESS ** max(intricacy(entry.formula) - 1, 0)
    return worth * (_UNWIELDY_WORTH if _is_unwieldy(entry) else 1)


def _is_unwieldy(entry: Entry) -> bool:
    return entry.labels is not None and len(entry.labels) > _MOST_LEVELS


def _has_levelled(curve: Sequence[SelectionPoint]) -> bool:
    last = curve[-1]
    if last.features >= MOST_WITH_MARGIN:
        return fewest(curve) < last.features
    is_past_best = last.saved < max(step.saved for step in curve)
    return last.features >= SHORTEST_CURVE and enough(curve) < last.features and is_past_best


def _curve(
    losses: dict[int, np.ndarray], clear: Sequence[bool], grouping: Grouping
) -> tuple[SelectionPoint, ...]:
    whole, steps = grouping.total(losses[min(losses)])[0] or 1, []
    for (size, loss), is_clear in zip(losses.items(), clear, strict=True):
        beyond = np.mean([other for larger, other in losses.items() if larger > size] or [loss], axis=0)
        saved, error = 1 - grouping.total(loss)[0] / whole, grouping.total(loss - beyond)[1] / whole
        steps.append(SelectionPoint(size, round(saved, 6), round(error, 6), is_clear))
    return tuple(steps)
