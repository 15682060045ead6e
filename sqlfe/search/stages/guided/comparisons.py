"""Tests that set a related row against the root row: the same merchant, a larger amount."""

from collections.abc import Sequence

from sqlfe.formula.nodes import Column, Node, RootValue, call
from sqlfe.formula.operator import Kind
from sqlfe.paths.scopes import Scope
from sqlfe.sources.names import words

# Each puts one more of the root's columns into the join.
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
        if other.kind is own.kind and name_the_same(root, own, scope, other)
    ][:MAX_COMPARISONS]


def name_the_same(root: Scope, own: Column, scope: Scope, other: Column) -> bool:
    is_same_column = (root.table_of(own), own.name) == (scope.table_of(other), other.name)
    if own.kind is Kind.NUMBER:
        return is_same_column and not own.via
    if own.via:
        return is_same_column or (own.name == other.name and own.name.lower() != "name")
    shorter, longer = sorted((words(own.name), words(other.name)), key=len)
    return is_same_column or (bool(shorter) and longer[-len(shorter) :] == shorter)
