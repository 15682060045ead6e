"""Which formulas move as time passes, though nothing about the data has changed."""

from collections.abc import Iterable

from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Aggregate, Call, Column, Cutoff, Node, Recency, walk
from sqlfe.formula.operator import Kind

_TOTALS = ("Count", "CountDistinct", "Sum")
_AGES = ("Age", "DaysBetween")
_QUOTIENTS = ("Divide", "DampedDivide", "Ratio", "Share")


def grows(context: Context, formula: Node) -> bool:
    """Whether it is a total over all time, or the age of something that happens once."""
    match formula:
        case Aggregate(op=op, args=args) if op in _TOTALS:
            return _is_all_time(context, formula) and not _looks_back(args)
        case Aggregate(op="SinceFirst"):
            return _is_all_time(context, formula)
        case Call(op=op, args=(Column(name=name, via=(*_, link)), Cutoff())) if op in _AGES:
            return name == context.time_of(link.table)
    return False


def moves(context: Context, formula: Node) -> bool:
    """Whether it is computed from the calendar or from what grows. Growth cancels in a quotient, and the
    other time in an age keeps up with the cutoff."""
    moving: set[Node] = set()
    for node in walk([formula]):
        if isinstance(node, Cutoff) or grows(context, node) or _is_typical_age(context, node):
            moving.add(node)
        elif isinstance(node, Call) and node.kind in (Kind.NUMBER, Kind.TIME) and node.op not in _AGES:
            operands = [operand in moving for operand in node.args]
            if any(operands) and not (node.op in _QUOTIENTS and all(operands)):
                moving.add(node)
    return formula in moving


def _is_typical_age(context: Context, node: Node) -> bool:
    match node:
        case Aggregate(op="Mean" | "Median" | "Max" | "StdDev", args=(Call(op=op, args=(_, Cutoff())),)):
            return op in _AGES and _is_all_time(context, node)
    return False


def _is_all_time(context: Context, aggregate: Aggregate) -> bool:
    link = aggregate.route[-1]
    return bool(context.time_of(link.table) or link.dated_by) and not (
        link.days or _looks_back(aggregate.where)
    )


def _looks_back(formulas: Iterable[Node]) -> bool:
    return any(isinstance(node, Cutoff | Recency) for node in walk(formulas))
