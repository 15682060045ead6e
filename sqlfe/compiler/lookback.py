"""Joining only the rows within a link's `days` before the cutoff."""

from collections.abc import Callable

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.reading import REQUESTS
from sqlfe.compiler.syntax import Sql, fill, literal
from sqlfe.errors import FormulaError
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Column, Cutoff, Link, Node, call
from sqlfe.formula.operator import Kind

_PERIOD = "__period"
_THIS_AND_LAST = "SELECT 0 AS __back UNION ALL SELECT 1"


def looking_back(
    context: Context, link: Link, requests: Sql, read: Callable[[Node], Sql]
) -> tuple[exp.Select, list[Sql]]:
    """The `requests` to join in place of these, and the conditions to add. `read` gives a value's SQL.

    Time is cut into periods a little longer than the window, and each request asks for the two that its
    window touches. Without that key, a join would try all of an entity's rows at every cutoff.
    """
    if link.days is None or not (time := context.time_of(link.table)):
        raise FormulaError(f"Only the latest rows of {link.table!r} are wanted, but they have no time.")
    clock, length = Column(time, Kind.TIME), literal(round(1.01 * link.days, 9))

    def period(moment: Node) -> Sql:
        return fill("FLOOR($days / $length)", days=read(call("Days", moment)), length=length)

    twice = syntax.select(
        {_PERIOD: fill("$period - __back", period=period(Cutoff()))},
        syntax.aliased(requests, REQUESTS),
        joins=[exp.Join(this=syntax.aliased(fill(_THIS_AND_LAST), "periods"), kind="CROSS")],
        first=[syntax.star(REQUESTS)],
    )
    in_period = exp.EQ(this=period(clock), expression=syntax.column(_PERIOD, REQUESTS))
    return twice, [in_period, read(call("Within", call("Age", clock, Cutoff()), link.days))]
