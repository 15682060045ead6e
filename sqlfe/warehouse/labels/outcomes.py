"""The label that the user wrote, with the value that it has where nothing happened."""

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.syntax import Sql
from sqlfe.errors import TaskError

# SQL makes these NULL over no rows, which would leave just the quiet entities without a label.
_OVER_NO_ROWS = {exp.Sum: "0", exp.CountIf: "0", exp.LogicalOr: "FALSE"}
_HANDLE_NULL = (exp.Coalesce, exp.Is, exp.NullSafeEQ, exp.NullSafeNEQ)


def outcome(label: str) -> Sql:
    """A total of no events is 0.

    >>> outcome("sum(amount) > 50").sql()
    'COALESCE(SUM(amount), 0) > 50'
    """
    tree = exp.Paren(this=syntax.user_sql(label, "label"))
    if not tree.find(exp.AggFunc, exp.Anonymous):
        raise TaskError(
            f"The label {label!r} must aggregate the events, as in 'count(*) = 0' or 'sum(amount)'."
        )
    for found in list(tree.find_all(*_OVER_NO_ROWS)):
        whole = found.parent if isinstance(found.parent, exp.Filter) else found
        if not _stays_null(whole):
            nothing = syntax.fill(_OVER_NO_ROWS[type(found)]).copy()
            whole.replace(exp.Coalesce(this=whole.copy(), expressions=[nothing]))
    return tree.this.pop()


def _stays_null(node: Sql) -> bool:
    """If the label itself says what NULL means, or if 0 would be a divisor or have its logarithm taken."""
    while node.parent:
        node = node.parent
        divides = isinstance(node, exp.Div | exp.IntDiv | exp.Mod) and node.expression.find(exp.AggFunc)
        takes_log = isinstance(node, exp.Ln | exp.Log) and not _is_shifted(node)
        if divides or takes_log or isinstance(node, (*_HANDLE_NULL, exp.Query, exp.Window)):
            return True
    return False


def _is_shifted(node: Sql) -> bool:
    return any(not add.find_ancestor(exp.AggFunc) for add in node.find_all(exp.Add))
