"""One round's candidates: the best way to combine each pair, then the best way to bend each result."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from sqlfe.formula.nodes import Node, call, constant
from sqlfe.search.stages.interactions import groups, recipes
from sqlfe.search.stages.interactions.local_evaluator import LocalEvaluator
from sqlfe.search.stages.interactions.operands import Operand, rounded
from sqlfe.search.stages.interactions.pairs import Couple
from sqlfe.search.stages.interactions.recipes import Recipe, Term
from sqlfe.search.stages.interactions.screens import Screen
from sqlfe.search.task.task import Deadline
from sqlfe.search.task.values import Values

# One query stacks this many pairs.
_BATCH = 32
# A cross of more cells than this leaves too few rows in each, and so many codes are in no useful order.
_MAX_CELLS = 256

Parents = tuple[Operand, ...]


class Candidate(NamedTuple):
    """A formula, to be built on demand, with its values on the round's sample.

    Candidates of one `source` compete with each other.
    """

    formula: Callable[[], Node]
    values: Values
    parents: Parents
    source: object
    plain: bool = False


class Builder:
    """`tried` counts the candidates that the screen has seen. None has more than `size` operations."""

    def __init__(
        self,
        evaluator: LocalEvaluator,
        screen: Screen,
        allowed: Collection[str],
        size: int,
        deadline: Deadline,
    ) -> None:
        self.tried = 0
        self._evaluator = evaluator
        self._screen = screen
        self._allowed = allowed
        self._size = size
        self._deadline = deadline
        self._ordinals: dict[Operand, Operand] = {}
        self._binary = recipes.usable(2, screen.family, allowed)
        self._unary = recipes.usable(1, screen.family, allowed)

    def combined(self, couples: Sequence[Couple], rows: np.ndarray, per_pair: int) -> list[Candidate]:
        """The best candidates of each pair, best first."""
        screened: list[tuple[float, Candidate]] = []
        for start in takewhile(lambda _: not self._deadline.is_up(), range(0, len(couples), _BATCH)):
            screened += self._screened(self._binary_forms(couples[start : start + _BATCH], rows), per_pair)
        return [candidate for _, candidate in sorted(screened, key=lambda pair: -pair[0])]

    def reshaped(
        self, winners: Sequence[Candidate], singles: Sequence[Operand], rows: np.ndarray, per_winner: int
    ) -> list[Candidate]:
        """The best of each winner and its unary forms, and of each single operand's, best first."""
        found = [winner._replace(source=position, plain=True) for position, winner in enumerate(winners)]
        fillings = [
            _Filling((Operand(winner.formula(), winner.values),), slice(None), winner.parents, winner.source)
            for winner in found
            if not winner.values.is_category
        ]
        for single in singles:
            if not single.is_category:
                fillings.append(_Filling((single,), rows, (single,), single))
            elif "Frequency" in self._allowed:
                found.append(_looked_up(groups.frequency(single), single, rows, (single,)))
        return [
            candidate
            for _, candidate in self._screened([*found, *self._stacked(self._unary, fillings)], per_winner)
        ]

    def finished(self, candidates: Sequence[Candidate]) -> list[Operand]:
        """The candidates as features, computed on every training row. Only a tree needs no clipping."""
        formulas = [c.formula() for c in candidates]
        if self._screen.family != recipes.TREES:
            formulas = [_clipped(Operand(f, c.values)) for f, c in zip(formulas, candidates, strict=True)]
        known = {parent.formula: parent.values for c in candidates for parent in c.parents}
        known |= {ordinal.formula: ordinal.values for ordinal in self._ordinals.values()}
        choice = math.log(len(self._binary) + len(self._unary) + 1)
        return [
            Operand(
                formula,
                values,
                choice + sum(parent.price for parent in candidate.parents),
                sum(parent.order for parent in candidate.parents),
                is_built=True,
            )
            for candidate, formula, values in zip(
                candidates, formulas, self._evaluator.compute(formulas, known), strict=True
            )
        ]

    def _screened(self, candidates: Sequence[Candidate], per_source: int) -> list[tuple[float, Candidate]]:
        """The best of each source with their merits, best first. The first of equals wins."""
        if not candidates or self._deadline.is_up():
            return []
        self.tried += len(candidates)
        merits = self._screen.merits([candidate.values for candidate in candidates])
        merits[[candidate.plain for candidate in candidates]] *= self._screen.settings.favour
        taken: Counter[object] = Counter()
        best = []
        for position in np.argsort(-merits, kind="stable"):
            candidate = candidates[position]
            taken[candidate.source] += 1
            if merits[position] > -np.inf and taken[candidate.source] <= per_source:
                best.append((merits[position], candidate))
        return best

    def _binary_forms(self, couples: Sequence[Couple], rows: np.ndarray) -> list[Candidate]:
        fillings, learned = [], []
        for couple in couples:
            first, second = map(self._as_number, couple)
            if first and second:
                fillings.append(_Filling((first, second), rows, couple, couple))
            for key, number in ((couple[0], second), (couple[1], first)):
                if key.is_category and number:
                    tables = groups.statistics(key, number, self._allowed)
                    learned += [_looked_up(table, key, rows, couple) for table in tables]
        return [*self._stacked(self._binary, fillings), *learned, *self._crosses(couples, rows)]

    def _as_number(self, operand: Operand) -> Operand | None:
        if not operand.is_category:
            return operand
        has_few = len(operand.values.labels or ()) <= _MAX_CELLS
        if "Code" in self._allowed and has_few and operand not in self._ordinals:
            self._ordinals[operand] = groups.ordinal(operand)
        return self._ordinals.get(operand)

    def _crosses(self, couples: Sequence[Couple], rows: np.ndarray) -> list[Candidate]:
        crossed = [couple for couple in couples if "Cross" in self._allowed and _can_cross(couple)]
        if not crossed:
            return []
        formulas = [call("Cross", first.formula, second.formula) for first, second in crossed]
        known = {operand.formula: operand.values.take(rows) for couple in crossed for operand in couple}
        return [
            Candidate(partial(_itself, formula), values, couple, couple)
            for formula, values, couple in zip(
                formulas, self._evaluator.compute(formulas, known), crossed, strict=True
            )
        ]

    def _stacked(self, usable: Sequence[Recipe], fillings: Sequence["_Filling"]) -> Iterator[Candidate]:
        if not usable or not fillings:
            return
        blocks = self._evaluator.stacked(usable, [(filling.operands, filling.rows) for filling in fillings])
        for recipe, block in zip(usable, blocks, strict=True):
            room = self._size - recipe.size(len(fillings[0].operands))
            for filling, data in zip(fillings, block, strict=True):
                fits = sum(operand.size for operand in filling.operands) <= room
                if fits and (self._screen.family is None or recipe.suits(*filling.operands)):
                    formula = partial(_filled, recipe, filling.operands)
                    yield Candidate(formula, Values(data), filling.parents, filling.source, recipe.plain)


class _Filling(NamedTuple):
    """The operands for a recipe's holes, and which of their rows are the sample."""

    operands: Parents
    rows: np.ndarray | slice
    parents: Parents
    source: object


def _filled(recipe: Recipe, operands: Parents) -> Node:
    return recipe.build(*(Term(operand.formula, *map(constant, operand.standard)) for operand in operands))


def _itself(formula: Node) -> Node:
    return formula


def _looked_up(table: groups.Table, key: Operand, rows: np.ndarray, parents: Parents) -> Candidate:
    return Candidate(table.formula, Values(table.by_code[key.values.data[rows]]), parents, parents)


def _can_cross(couple: Couple) -> bool:
    sizes = [len(o.values.labels) for o in couple if o.values.labels is not None and not o.is_built]
    return len(sizes) == 2 and math.prod(size - 1 for size in sizes) <= _MAX_CELLS


def _clipped(operand: Operand) -> Node:
    if operand.is_category:
        return operand.formula
    low, high = (rounded(bound, operand.standard[1]) for bound in operand.bounds)
    return call("Clip", operand.formula, low, high)
