"""Which formulas move as time passes, though nothing about the data has changed."""

from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Aggregate, Call, Column, Cutoff, Node, Recency, walk
from sqlfe.formula.operator import Kind

_TOTALS = ("Count", "CountDistinct", "Sum")
_AGES = ("Age", "DaysBetween")
_QUOTIENTS = ("Divide", "DampedDivide", "Ratio", "Share")


def grows(context: Context, formula: Node) -> bool:
    """Whether it is a total over all time, or the age of something that happens once."""
    match formula:
        case Aggregate(op=op, args=args, route=(*_, link), where=where) if op in (*_TOTALS, "SinceFirst"):
            read = walk((*where, *args) if op in _TOTALS else where)
            has_window = link.days or any(isinstance(node, Cutoff | Recency) for node in read)
            return bool(context.time_of(link.table) or link.dated_by) and not has_window
        case Call(op=op, args=(Column(name=name, via=(*_, link)), Cutoff())) if op in _AGES:
            return name == context.time_of(link.table)
    return False


def moves(context: Context, formula: Node) -> bool:
    """Whether it is computed from the calendar or from what grows. Growth cancels in a quotient, and the
    other time in an age keeps up with the cutoff."""
    moving: set[Node] = set()
    for node in walk([formula]):
        if isinstance(node, Cutoff) or grows(context, node):
            moving.add(node)
        elif isinstance(node, Call) and node.kind in (Kind.NUMBER, Kind.TIME) and node.op not in _AGES:
            operands = [operand in moving for operand in node.args]
            if any(operands) and not (node.op in _QUOTIENTS and all(operands)):
                moving.add(node)
    return formula in moving
