"""What the ways of writing a formula share: how an aggregate's rows are told, and how templates fill."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import NamedTuple, Self

from sqlfe.formula.nodes import Aggregate, Applied, Call, Constant, Node, Route, call
from sqlfe.formula.operators.conditions import WINDOWS

# The aggregate that carries each of these up through a table between, so that it holds for all rows below.
PASSED_ON = {"Count": "Sum", "Sum": "Sum", "Min": "Min", "Max": "Max"}
PEERS = "same_"

SLOT = re.compile(r"\{(\w+)(:days)?\}")


class Rows(NamedTuple):
    """An aggregate as it is spoken of: a sum of counts is one count, of the rows below.

    `routes` run from those rows outwards. `span` holds the least and most days of a window that stops short
    of the cutoff.
    """

    aggregate: Aggregate
    routes: tuple[Route, ...]
    tests: tuple[Node, ...]
    windows: tuple[Node, ...]
    span: tuple[float, float] | None

    @classmethod
    def of(cls, node: Aggregate) -> Self:
        steps = [node]
        while steps[0].args and isinstance(inner := steps[0].args[0], Aggregate):
            if PASSED_ON.get(inner.op) != steps[0].op:
                break
            steps.insert(0, inner)
        where, span = [test for step in steps for test in (*_lookback(step), *step.where)], None
        match where:
            case [
                Call(op="Within", args=(age, Constant(value=most))),
                Call(op="Above", args=(same, Constant(value=least))),
                *rest,
            ] if same == age:
                where, span = rest, (float(least), float(most))
        windows = tuple(test for test in where if isinstance(test, Call) and test.op in WINDOWS)
        tests = tuple(test for test in where if test not in windows)
        return cls(steps[0], tuple(step.route for step in steps), tests, windows, span)

    def is_part_of(self, whole: "Rows") -> bool:
        """Whether this is the same aggregate under more tests."""
        ours, theirs = (
            (rows.aggregate.op, rows.aggregate.args, rows.routes, rows.span) for rows in (self, whole)
        )
        return ours == theirs and {*whole.tests, *whole.windows} < {*self.tests, *self.windows}


def from_the_leaves(write: Callable[[Node], str]) -> Callable[[Node], str]:
    """`write`, remembered and run on a formula's parts first, so that a deep one takes little stack."""

    @lru_cache(maxsize=1 << 15)
    @wraps(write)
    def written(node: Node) -> str:
        if not (isinstance(node, Call) and node.op == "Named"):  # Only its titles are ever written out.
            for child in node.children:
                written(child)
        return write(node)

    return written


def labels(route: Route) -> list[str]:
    """The table at the end, and those on the way that tell one of several links apart."""
    return [link.label for n, link in enumerate(route, 1) if link.label != link.table or n == len(route)]


def digits(value: float) -> str:
    """Zero has no sign, since formulas that are equal must read alike.

    >>> digits(-0.0), digits(-0.25)
    ('0', '-0.25')
    """
    return f"{value:z.10g}" if abs(value) < 1e9 else f"{value:.15g}"


def filled(
    template: str,
    node: Applied,
    operands: Callable[[Sequence[Node]], str],
    length: Callable[[float], str],
    **given: str,
) -> str:
    """`template` with the slots that are not `given` taken from `node`. `{y:days}` is a length of time."""

    def text(slot: re.Match[str]) -> str:
        if slot[1] in given:
            return given[slot[1]]
        position = node.operator.slots.index(slot[1])
        if slot[2] and isinstance(days := node.args[position], Constant):
            return length(float(days.value))
        return operands(node.args[position : None if slot[1] == "rest" else position + 1])

    return SLOT.sub(text, template)


def _lookback(node: Aggregate) -> list[Node]:
    """A test that reads as the route's own window does, unless the aggregate has a narrower one."""
    days = node.route[-1].days
    lengths = (t.args[1] for t in node.where if isinstance(t, Applied) and t.op == "Within")
    if days is None or any(isinstance(n, Constant) and float(n.value) <= days for n in lengths):
        return []
    return [call("Within", 0, days)]
