"""Tests that set a related row against the root row: the same merchant, a larger amount."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sqlfe.formula.nodes import Column, Node, RootValue, call
from sqlfe.formula.operator import Kind
from sqlfe.paths.scopes import Scope
from sqlfe.sources.names import words

if TYPE_CHECKING:
    from sqlfe.search.stages.guided.related_tables import RelatedTable

MAX_COMPARISONS = 6


def against_root(root: Scope, scope: Scope) -> Sequence[Node]:
    """A test for each pair of columns that name the same thing, one of the root and one in `scope`."""
    joined_on = scope.path[0][-1].own
    ours = [v for v in (*root.identifiers, *root.values) if isinstance(v, Column) and v.kind is not Kind.TIME]
    theirs = [v for v in (*scope.identifiers, *scope.values) if isinstance(v, Column)]
    return [
        call("Equals" if own.kind is Kind.CATEGORY else "Above", other, RootValue(own))
        for own in ours
        if own.via or own.name not in joined_on
        for other in theirs
        if other.kind is own.kind and _name_the_same(root, own, scope, other)
    ][:MAX_COMPARISONS]


def against_usual(root: Scope, related: "RelatedTable") -> Iterator[tuple[Node, float]]:
    """A number of the root row against the same column's earlier values: a payment among its merchant's.

    Either may say nothing alone, so no stage would combine them.
    """
    ours = [v for v in root.own_columns if v.kind is Kind.NUMBER]
    theirs = [v for v in related.measures if isinstance(v, Column)]
    pairs = [
        (own, other) for own in ours for other in theirs if _name_the_same(root, own, related.scope, other)
    ]
    for own, other in pairs[:MAX_COMPARISONS]:
        mean, deviation = (related.aggregate(op, (other,)) for op in ("Mean", "StdDev"))
        if mean and deviation:
            yield call("Ratio", own, mean), related.price(1)
            yield call("Ratio", call("Subtract", own, mean), deviation), related.price(1) + 1


def _name_the_same(root: Scope, own: Column, scope: Scope, other: Column) -> bool:
    is_same_column = (root.table_of(own), own.name) == (scope.table_of(other), other.name)
    if own.kind is Kind.NUMBER:
        return is_same_column and not own.via
    if own.via:
        return is_same_column or (own.name == other.name and own.name.lower() != "name")
    shorter, longer = sorted((words(own.name), words(other.name)), key=len)
    return is_same_column or (bool(shorter) and longer[-len(shorter) :] == shorter)
