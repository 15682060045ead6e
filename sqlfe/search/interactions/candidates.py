"""One round's candidates: the best way to combine each pair, then the best way to bend each result."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from sqlfe.formula.nodes import Node, call, constant
from sqlfe.search.interactions import groups, recipes
from sqlfe.search.interactions.judges import Judge
from sqlfe.search.interactions.operands import Operand, rounded
from sqlfe.search.interactions.pairs import Couple
from sqlfe.search.interactions.recipes import Recipe, Term
from sqlfe.search.interactions.workbench import Workbench
from sqlfe.search.task import Clock
from sqlfe.search.values import Values

# One query stacks about this many rows.
_STACK_ROWS = 100_000
# A cross of more cells than this leaves too few rows in each.
_MAX_CELLS = 256

Parents = tuple[Operand, ...]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A formula with its values on the round's sample."""

    formula: Node
    values: Values
    merit: float
    parents: Parents


class Builder:
    """`tried` counts the candidates that the judge has seen."""

    def __init__(self, bench: Workbench, judge: Judge, allowed: Collection[str], clock: Clock) -> None:
        self.tried = 0
        self._bench = bench
        self._judge = judge
        self._allowed = allowed
        self._clock = clock
        self._binary = recipes.usable(2, judge.family, allowed)
        self._unary = recipes.usable(1, judge.family, allowed)

    def combined(self, couples: Sequence[Couple], rows: np.ndarray) -> list[Candidate]:
        """The best candidate of each pair, best first."""
        sampled = {operand: _sampled(operand, rows) for couple in couples for operand in couple}
        fillings: list[tuple[Parents, Parents]] = []
        found: list[Candidate] = []
        for couple in takewhile(lambda _: not self._clock.is_up(), couples):
            numbers = [self._as_number(operand) for operand in couple]
            if numbers[0] and numbers[1]:
                views = (sampled[n] if n in sampled else _sampled(n, rows) for n in numbers if n)
                fillings.append((couple, tuple(views)))
            for key, number in ((couple[0], numbers[1]), (couple[1], numbers[0])):
                if key.is_category and number:
                    found += self._learned(groups.statistics(key, number, self._allowed), key, couple, rows)
            found += self._crossed(couple, [sampled[operand] for operand in couple])
        return _best_of_each([*self._stacked(self._binary, fillings), *found])

    def reshaped(
        self, winners: Sequence[Candidate], singles: Sequence[Operand], rows: np.ndarray
    ) -> list[Candidate]:
        """Each winner or its best unary form, and the best form of each single operand, best first."""
        fillings = [(w.parents, (Operand(w.formula, w.values),)) for w in winners if not w.values.is_category]
        fillings += [((single,), (_sampled(single, rows),)) for single in singles if not single.is_category]
        found = list(winners)
        for single in singles:
            if single.is_category and "Frequency" in self._allowed and not single.values.missing.all():
                found += self._learned([groups.frequency(single)], single, (single,), rows)
        return _best_of_each([*found, *self._stacked(self._unary, fillings)])

    def finished(self, candidates: Sequence[Candidate]) -> list[Operand]:
        """The candidates as features: clipped, and computed on every training row."""
        formulas = [_clipped(Operand(c.formula, c.values)) for c in candidates]
        known = {parent.formula: parent.values for c in candidates for parent in c.parents}
        choice = math.log(len(self._binary) + len(self._unary) + 1)
        return [
            Operand(
                formula,
                values,
                choice + sum(parent.price for parent in candidate.parents),
                sum(parent.order for parent in candidate.parents),
                1 + max(parent.steps for parent in candidate.parents),
            )
            for candidate, formula, values in zip(
                candidates, formulas, self._bench.compute(formulas, known), strict=True
            )
        ]

    def _as_number(self, operand: Operand) -> Operand | None:
        if not operand.is_category:
            return operand
        if "Code" not in self._allowed:
            return None
        table = groups.ordinal(operand)
        return Operand(table.formula, Values(table.by_code[operand.values.data]))

    def _learned(
        self, tables: Sequence[groups.Table], key: Operand, parents: Parents, rows: np.ndarray
    ) -> list[Candidate]:
        if not tables:
            return []
        block = np.array([table.by_code for table in tables]).take(key.values.data[rows], axis=1)
        merits = self._judge.merits(block, [parents] * len(tables))
        self.tried += len(tables)
        return [
            Candidate(table.formula, Values(data), merit, parents)
            for table, data, merit in zip(tables, block, merits, strict=True)
        ]

    def _crossed(self, couple: Couple, sampled: Sequence[Operand]) -> list[Candidate]:
        if "Cross" not in self._allowed or not all(o.is_category and not o.steps for o in couple):
            return []
        if math.prod(len(np.unique(operand.values.data)) for operand in sampled) > _MAX_CELLS:
            return []
        formula = call("Cross", couple[0].formula, couple[1].formula)
        [values] = self._bench.compute([formula], {operand.formula: operand.values for operand in sampled})
        self.tried += 1
        return [Candidate(formula, values, self._judge.category_merit(values, couple), couple)]

    def _stacked(
        self, usable: Sequence[Recipe], fillings: Sequence[tuple[Parents, Parents]]
    ) -> Iterator[Candidate]:
        """For each (parents, operands) filling, the recipe that the judge likes best."""
        if not usable or not fillings:
            return
        size = max(1, _STACK_ROWS // len(fillings[0][1][0].values.data))
        for start in takewhile(lambda _: not self._clock.is_up(), range(0, len(fillings), size)):
            parents, operands = zip(*fillings[start : start + size], strict=True)
            blocks = list(self._bench.stacked(usable, operands))
            merits = np.array([self._judge.merits(block, parents) for block in blocks])
            self.tried += merits.size
            for position, best in enumerate(merits.argmax(axis=0)):
                terms = (Term(o.formula, *map(constant, o.standard)) for o in operands[position])
                values = Values(blocks[best][position].copy())
                yield Candidate(usable[best].build(*terms), values, merits[best, position], parents[position])


def _sampled(operand: Operand, rows: np.ndarray) -> Operand:
    return replace(operand, values=operand.values.take(rows))


def _best_of_each(candidates: Sequence[Candidate]) -> list[Candidate]:
    best: dict[Parents, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.merit):
        if candidate.merit > -math.inf:
            best.setdefault(candidate.parents, candidate)
    return list(best.values())


def _clipped(operand: Operand) -> Node:
    if operand.is_category:
        return operand.formula
    low, high = (rounded(bound, operand.standard[1]) for bound in operand.bounds)
    return call("Clip", operand.formula, low, high)
