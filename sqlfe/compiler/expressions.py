"""Formulas on one row, as SQL expressions over the values already at hand."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from sqlfe.compiler.forms import applied, form
from sqlfe.compiler.syntax import Sql, fill, literal
from sqlfe.errors import FormulaError
from sqlfe.formula.nodes import Call, Choice, Constant, Learned, Node, Weights
from sqlfe.formula.operator import Kind, Operator
from sqlfe.formula.operators.conditions import ORDERINGS
from sqlfe.formula.printing import notation

Known = Mapping[Node, Sql]

# A longer list of learned values is joined as a table rather than spelt out in a CASE.
MAX_CASE_ARMS = 32
# Deeper expressions are split into steps, to stay within the parsers' limits.
MAX_NESTING = 12
# These hold of a category's codes as of its text.
_ON_CODES = ("Equals", "In", "NotIn", "NullOrIn", "IsNull", "NotNull", "Named")


def expression(node: Node, known: Known, dialect: str) -> Sql:
    if node in known:
        return known[node]
    parts = [_operand(node, operand, known, dialect) for operand in node.operands]
    match node:
        case Constant(value=value):
            return literal(value)
        case Call():
            return applied(node.operator, dialect, **slots(node.operator, parts))
        case Choice(tests=tests):
            return _typed(
                _case(zip(parts[: len(tests)], parts[len(tests) : -1], strict=True), parts[-1]), node
            )
        case Learned(keys=keys, values=values) if not isinstance(node, Weights):
            arms = ((literal(key), literal(value)) for key, value in zip(keys, values, strict=True))
            return learned_value(node, parts[0], _case(arms, None, of=parts[0]))
    raise FormulaError(f"{notation(node)} has no meaning at this place in a formula.")


def _operand(user: Node, operand: Node, known: Known, dialect: str) -> Sql:
    value = expression(operand, known, dialect)
    op = user.op if isinstance(user, Call) else None
    if operand.kind is not Kind.CATEGORY or op in _ON_CODES or isinstance(user, Learned):
        return value
    if not isinstance(operand, Constant):
        value = form("text", dialect, x=value)
    return form("sortable_text", dialect, x=value) if op in ORDERINGS else value


def slots(operator: Operator, parts: Sequence[Sql]) -> dict[str, Sql | Sequence[Sql]]:
    filled: dict[str, Sql | Sequence[Sql]] = dict(zip(operator.slots, parts, strict=False))
    if operator.variadic:
        filled["rest"] = parts[len(operator.slots) - 1 :]
    return filled


def learned_value(node: Learned, key: Sql, found: Sql) -> Sql:
    value = fill("COALESCE($found, $default)", found=found, default=literal(node.default))
    if node.missing != node.default:
        value = _case([(fill("$x IS NULL", x=key), literal(node.missing))], value)
    return _typed(value, node)


def is_joined(node: Node) -> bool:
    return isinstance(node, Weights) or (isinstance(node, Learned) and len(node.keys) > MAX_CASE_ARMS)


def shared_layers(formulas: Sequence[Node], known: Known) -> list[list[Node]]:
    """The subformulas to compute as columns of their own, so that no SQL is written twice.

    Each layer reads only `known` values and earlier layers.
    """
    uses: Counter[Node] = Counter()
    order: list[Node] = []

    def count(node: Node, times: int) -> None:
        if node in known or isinstance(node, Constant):
            return
        if node not in uses:
            for position, operand in enumerate(node.operands):
                count(operand, _mentions(node, position))
            order.append(node)
        uses[node] += times

    for formula in formulas:
        count(formula, 1)
    layers: list[list[Node]] = []
    ready_after: dict[Node, int] = {}
    nesting: dict[Node, int] = {}
    for node in order:
        ready_after[node] = max((ready_after.get(operand, 0) for operand in node.operands), default=0)
        nesting[node] = 1 + max((nesting.get(operand, 0) for operand in node.operands), default=0)
        is_plain_test = node.kind is Kind.TEST and nesting[node] == 1
        if (uses[node] > 1 and not is_plain_test) or is_joined(node) or nesting[node] >= MAX_NESTING:
            if ready_after[node] == len(layers):
                layers.append([])
            layers[ready_after[node]].append(node)
            ready_after[node] += 1
            nesting[node] = 0
    return layers


def _mentions(node: Node, position: int) -> int:
    """How many times the SQL of `node` spells out its operand."""
    if isinstance(node, Call):
        operator = node.operator
        return operator.sql.count(f"${operator.slots[min(position, len(operator.slots) - 1)]}")
    return 2 if isinstance(node, Learned) else 1


def _case(arms: Iterable[tuple[Sql, Sql]], otherwise: Sql | None, of: Sql | None = None) -> Sql:
    return exp.Case(this=of, ifs=[exp.If(this=test, true=value) for test, value in arms], default=otherwise)


def _typed(value: Sql, node: Node) -> Sql:
    """Constants alone would make an integer or a decimal."""
    return fill("CAST($x AS DOUBLE)", x=value) if node.kind is Kind.NUMBER else value
