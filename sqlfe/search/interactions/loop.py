"""The search itself: rounds of features built on features, or one wide round."""

import math
from collections.abc import Sequence

import numpy as np

from sqlfe import progress
from sqlfe.search.interactions.candidates import Builder, Candidate
from sqlfe.search.interactions.judges import Habits, Judge
from sqlfe.search.interactions.operands import Operand
from sqlfe.search.interactions.pairs import Couple, PairTable
from sqlfe.search.task import Task

TITLE = "Interactions"
# Residuals change every round, so only this many operands are paired against them.
_WATCHED = 60
_REST = 3
_YSHARE = 4


def has_stalled(scores: Sequence[float], patience: int) -> bool:
    """Whether the later half of the last `patience` scores is no better than the earlier half.

    >>> has_stalled([1, 2, 3, 3], 4), has_stalled([1, 3, 3, 3, 3], 4)
    (False, True)
    """
    half = patience // 2
    return len(scores) >= patience and sum(scores[-half:]) <= sum(scores[-2 * half : -half])


def iterate(task: Task, table: PairTable, builder: Builder, judge: Judge, habits: Habits) -> list[Operand]:
    """The features that were added up to the best score."""
    random = np.random.default_rng(task.seed)
    starting = len(table.operands)
    features: list[Operand] = []
    scores: list[float] = []
    best_score, best_count = judge.score, 0
    tried: list[list[Couple]] = []
    for turn in range(habits.rounds):
        if task.clock.is_up() or has_stalled(scores, habits.patience):
            break
        progress.advance(TITLE, turn / habits.rounds)
        rows = _fresh_sample(random, judge.rows, habits.sample)
        judge.look_at(rows, turn)
        singles: list[Operand] = []
        if (residuals := judge.residuals(turn)) is None:
            couples = list(table.best(habits.pairs))
        else:
            couples = list(
                table.best(habits.pairs // (_YSHARE if judge.family == "linear" or turn % 2 else 1))
            )
            table.remove(couples)
            built = starting + random.permutation(len(features))[: max(_WATCHED - starting, _WATCHED // 2)]
            among = np.r_[:starting, np.sort(built)]
            rested = {couple for earlier in [*tried[-_REST:], couples] for couple in earlier}
            more, singles = table.explaining(residuals[rows], rows, among, habits.pairs, rested)
            couples += more[: habits.pairs - len(couples)]
            tried.append(couples)
        winners = builder.combined(couples, rows)[: habits.width]
        winners = builder.reshaped(winners, singles[: habits.width], rows)[: habits.width]
        added = _offer(winners, builder, judge, table.operands)
        if residuals is None:
            table.remove(winner.parents for winner in winners)
        table.extend(added)
        features += added
        scores.append(judge.score)
        if judge.score > best_score:
            best_score, best_count = judge.score, len(features)
    return judge.kept(features[:best_count])


def expand_and_reduce(
    task: Task, table: PairTable, builder: Builder, judge: Judge, habits: Habits, share: float
) -> list[Operand]:
    """Build every candidate of the top `share` of pairs at once, then keep the best while they help."""
    rows = np.arange(min(judge.rows, habits.sample))
    judge.look_at(rows, 1)
    couples = list(table.best(math.ceil(share * len(table))))
    winners = builder.combined(couples, rows)
    features: list[Operand] = []
    best_score, best_count = judge.score, 0
    scores: list[float] = []
    for start in range(0, len(winners), habits.width)[: habits.rounds]:
        if task.clock.is_up() or has_stalled(scores, habits.patience):
            break
        progress.advance(TITLE, start / len(winners))
        features += _offer(winners[start : start + habits.width], builder, judge, table.operands)
        scores.append(judge.score)
        if judge.score > best_score:
            best_score, best_count = judge.score, len(features)
    return judge.kept(features[:best_count])


def _fresh_sample(random: np.random.Generator, rows: int, size: int) -> np.ndarray:
    return np.arange(rows) if rows <= size else np.sort(random.choice(rows, size, replace=False))


def _offer(
    winners: Sequence[Candidate], builder: Builder, judge: Judge, known: Sequence[Operand]
) -> list[Operand]:
    formulas = {operand.formula for operand in known}
    new = [
        feature
        for feature in (builder.finished(winners) if winners else [])
        if feature.formula not in formulas
    ]
    return judge.add(new) if new else []
