"""The prior over formulas: what each costs to describe, in nats, and which are the cheapest.

A formula is a series of choices (rule, table, operand, tests), and pays ln n for a choice among n.
Formulas of one shape cost the same, so they are handled as families and built only when drawn.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from itertools import count, groupby
from typing import Any, NamedTuple

import numpy as np

from sqlfe.formula.catalogue import CATALOGUE
from sqlfe.formula.nodes import Aggregate, Column, Node, Route
from sqlfe.formula.operator import Kind
from sqlfe.paths.scopes import Scope
from sqlfe.scoring.codes import LN2, universal_code
from sqlfe.search.candidates.parts import Parts
from sqlfe.search.candidates.time_values import age_of, time_numbers, usable_values
from sqlfe.search.task.profiler import Profiler

AGGREGATES = ("Count", "CountDistinct", "Mode", "Mean", "StdDev", "Median", "Min", "Max", "Sum")
SELECTION = "Selection"
EITHER = (Kind.NUMBER, Kind.CATEGORY)
# A selection of more tests is neither readable nor likely to pay its price.
MAX_TESTS = 3
# The budget rises by this many nats at a time: few passes, and few formulas listed in vain.
_PRICE_STEP = 0.35
# Past this many values, the commonest is mostly a tie, and costly to find.
_MODE_VALUES = 500
# One more choice never costs this much, so past such a gap in prices there are no more formulas.
_MAX_GAP = 20.0

Kinds = tuple[Kind, ...]


class Family(NamedTuple):
    """`size` things that each cost `price`."""

    price: float
    size: int
    member: Callable[[int], Any]

    @classmethod
    def of(cls, price: float, members: Sequence[Any]) -> "Family":
        return cls(price, len(members), members.__getitem__)


def condition_price(test_prices: Sequence[float]) -> float:
    """A conjunction pays for its length and its tests, but not for their order."""
    return universal_code(len(test_prices)) - math.lgamma(len(test_prices) + 1) + sum(test_prices)


class Prior:
    """Constants and copies of other columns count in prices, but no formula is built on them."""

    def __init__(
        self,
        root: Scope,
        base_price: float,
        enabled: Collection[str],
        profiler: Profiler,
        rounded: bool = False,
    ) -> None:
        self._rounded = rounded
        self._root = root
        self._base_price = base_price
        self._enabled = enabled
        self._profiler = profiler
        self._parts: dict[tuple[Scope, Node], Parts] = {}
        self._priced_tests: dict[Scope, tuple[float, list[tuple[float, Node, Node]]]] = {}
        # Where formulas are few, the budget rises many times and each scope is asked again and again.
        self._rules = cache(self._applicable_rules)
        self._time_numbers = cache(lambda scope: time_numbers(scope, enabled))
        self._worth_reading = cache(lambda scope: set(usable_values(profiler, scope, enabled)))

    def cheapest(self, wanted: int, seed: int) -> dict[Node, float]:
        """The `wanted` cheapest formulas with their prices. Among the dearest of them, the seed decides."""
        budget = self._base_price
        families: list[Family] = []
        while sum(family.size for family in families) < wanted:
            if budget > (families[-1].price if families else self._base_price) + _MAX_GAP:
                break
            budget += _PRICE_STEP
            families = sorted((f for f in self._at_root(budget) if f.size), key=lambda family: family.price)
        drawn: dict[Node, float] = {}
        for _, group in groupby(families, key=lambda family: round(family.price, 9)):
            tied = list(group)
            starts = np.cumsum([0, *(family.size for family in tied)])
            size = min(int(starts[-1]), wanted - len(drawn))
            for index in np.sort(np.random.default_rng(seed).choice(starts[-1], size, replace=False)):
                position = np.searchsorted(starts, index, side="right") - 1
                drawn[tied[position].member(int(index - starts[position]))] = tied[position].price
        return drawn

    def _at_root(self, budget: float) -> Iterator[Family]:
        rules = self._rules(self._root, EITHER)
        looked_up = self._root.looked_up
        spent = self._base_price + math.log(max(len(rules) + bool(looked_up), 1))
        if looked_up and (price := spent + math.log(len(looked_up))) <= budget:
            yield Family.of(price, looked_up)
        for rule in rules:
            yield from self._applications(self._root, rule, spent, budget, SELECTION in self._enabled)

    def _applicable_rules(self, scope: Scope, kinds: Kinds) -> list[str]:
        """The enabled rules that give one of `kinds` in `scope`."""
        rules = [
            rule
            for rule in AGGREGATES
            if rule in self._enabled
            and CATALOGUE[rule].gives in kinds
            and any(all(self._offers(child.scope, kind) for kind in _takes(rule)) for child in scope.children)
        ]
        return rules + (list(self._time_numbers(scope)) if Kind.NUMBER in kinds else [])

    def _telling(self, scope: Scope, values: list[Node]) -> list[Node]:
        return [value for value in values if not scope.path or value in self._worth_reading(scope)]

    def _offers(self, scope: Scope, kind: Kind) -> bool:
        return bool(scope.of_kind(kind) or self._rules(scope, (kind,)))

    def _operands(
        self, scope: Scope, kinds: Kinds, spent: float, budget: float, select: bool
    ) -> Iterator[Family]:
        columns = [value for value in scope.values if value.kind in kinds]
        rules = self._rules(scope, kinds)
        spent += math.log(max(len(columns) + bool(rules), 1))
        if spent > budget:
            return
        if columns:
            yield Family.of(spent, self._telling(scope, columns))
        for rule in rules:
            yield from self._applications(scope, rule, spent + math.log(len(rules)), budget, select)

    def _applications(
        self, scope: Scope, rule: str, spent: float, budget: float, select: bool
    ) -> Iterator[Family]:
        if rule not in AGGREGATES:
            numbers = self._time_numbers(scope)[rule]
            if (price := spent + math.log(len(numbers))) <= budget:
                yield Family.of(price, self._telling(scope, numbers))
            return
        tables = len(scope.children)
        spent += math.log(tables + select)
        for route, child in scope.children if spent <= budget else ():
            for args in self._arguments(child, rule, spent, budget, select):
                yield _aggregates(rule, route, args, Family.of(0, [()]))
            # No selection may stand inside another.
            for args in (
                self._arguments(child, rule, spent + math.log(tables), budget, False) if select else ()
            ):
                for selections in self._selections(child, budget - args.price):
                    yield _aggregates(rule, route, args, selections)

    def _arguments(
        self, scope: Scope, rule: str, spent: float, budget: float, select: bool
    ) -> Iterator[Family]:
        if not _takes(rule) and spent <= budget:
            yield Family.of(spent, [None])
        for kind in _takes(rule):
            for family in self._operands(scope, (kind,), spent, budget, select):
                yield self._with_common_values(scope, family) if rule == "Mode" else family

    def _with_common_values(self, scope: Scope, family: Family) -> Family:
        if not family.size or not isinstance(family.member(0), Column):
            return family
        sample = self._profiler.sample(scope.path, [family.member(index) for index in range(family.size)])
        return Family.of(
            family.price, [v for v, column in sample.items() if column.data.max(initial=0) <= _MODE_VALUES]
        )

    def _selections(self, scope: Scope, budget: float) -> Iterator[Family]:
        if scope not in self._priced_tests or self._priced_tests[scope][0] < budget:
            self._priced_tests[scope] = budget, self._tests(scope, budget - condition_price([0]))
        tests = self._priced_tests[scope][1]
        by_price: dict[float, list[tuple[Node, ...]]] = {}

        def extend(chosen: list[tuple[float, Node, Node]], start: int) -> None:
            for position in range(start, len(tests)):
                more = [*chosen, tests[position]]
                price = condition_price([test[0] for test in more])
                if price > budget:
                    return
                if all(operand != tests[position][1] for _, operand, _ in chosen):
                    by_price.setdefault(round(price, 12), []).append(tuple(test[2] for test in more))
                    if len(more) < MAX_TESTS:
                        extend(more, position + 1)

        extend([], 0)
        return (Family.of(price, selections) for price, selections in by_price.items())

    def _tests(self, scope: Scope, budget: float) -> list[tuple[float, Node, Node]]:
        """Price, operand and test for each test within `budget`, cheapest first."""
        tests = self._windows(scope, budget)
        spent = LN2 if self._windows(scope, math.inf) else 0
        priced = [
            (family.price, family.member(index))
            for family in self._operands(scope, EITHER, spent, budget - _part_price(1), False)
            for index in range(family.size)
            if not spent or family.member(index) != age_of(scope)
        ]
        if new := [operand for _, operand in priced if (scope, operand) not in self._parts]:
            self._parts |= {
                (scope, o): Parts(o, values, self._rounded)
                for o, values in self._profiler.sample(scope.path, new).items()
            }
        for price, operand in priced:
            for exponent in count(1):
                if (total := price + _part_price(exponent)) > budget:
                    break
                tests += [(total, operand, test) for test in self._parts[scope, operand].first_at(exponent)]
        return sorted(tests, key=lambda test: test[0])

    def _windows(self, scope: Scope, budget: float) -> list[tuple[float, Node, Node]]:
        """With a cutoff, half of the prior on tests goes to windows before it."""
        if "Age" not in self._enabled or not (age := age_of(scope)) or not scope.clock:
            return []
        windows = self._profiler.windows(scope.path, age)
        price = LN2 + _part_price(1) + math.log(max(len(windows), 1))
        return [(price, age, window.test(scope.clock)) for window in windows if price <= budget]


def _part_price(exponent: int) -> float:
    return universal_code(exponent) + exponent * LN2


def _takes(rule: str) -> list[Kind]:
    return [kind for kind in CATALOGUE[rule].takes if kind]


def _aggregates(rule: str, route: Route, args: Family, selections: Family) -> Family:
    member = partial(_aggregate, rule, route, args, selections)
    return Family(args.price + selections.price, args.size * selections.size, member)


def _aggregate(rule: str, route: Route, args: Family, selections: Family, index: int) -> Aggregate:
    arg = args.member(index % args.size)
    return Aggregate(rule, () if arg is None else (arg,), route, selections.member(index // args.size))
