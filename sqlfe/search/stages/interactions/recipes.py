"""The shapes of the candidates: each is a formula with holes for one or two numbers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from sqlfe.formula.nodes import Call, Column, Node, call, walk
from sqlfe.formula.operator import Kind
from sqlfe.search.stages.interactions.operands import Operand, operations_in


class Term(NamedTuple):
    """A number, with the mean and the deviation that standardise it."""

    x: Node
    centre: Node
    scale: Node

    @property
    def z(self) -> Node:
        return call("Standard", *self)


HOLES = tuple(Term(*(Column(f"{part}{n}", Kind.NUMBER) for part in Term._fields)) for n in (0, 1))


LINEAR, TREES = "linear", "trees"
BOTH = (LINEAR, TREES)
# If one spread is this many times another, their sum is nearly a copy of the wider one.
_DWARFING = 20
# Below this ratio of spreads, standardising changes next to nothing in a sum.
_UNLIKE = 1.15


@dataclass(frozen=True)
class Recipe:
    """A fast screen tries it only if it is among `screens`, and on operands that it `suits`.

    A tree, for one, sees nothing new in a column that is only bent. Of candidates that help about equally,
    it prefers a `plain` one, which is easier to read and to build on.
    """

    build: Callable[..., Node]
    screens: tuple[str, ...] = ()
    suits: Callable[..., bool] = lambda *operands: True
    plain: bool = False

    def size(self, arity: int) -> int:
        return operations_in(self.build(*HOLES[:arity]))


def _raw(op: str) -> Callable[..., Node]:
    return lambda *terms: call(op, *(term.x for term in terms))


def _reversed(op: str) -> Callable[..., Node]:
    return lambda a, b: call(op, b.x, a.x)


def _standard(op: str) -> Callable[..., Node]:
    return lambda *terms: call(op, *(term.z for term in terms))


def _spread_ratio(a: Operand, b: Operand) -> float:
    return max(a.standard[1] / b.standard[1], b.standard[1] / a.standard[1])


def _comparable(a: Operand, b: Operand) -> bool:
    return _spread_ratio(a, b) < _DWARFING


def _unlike(a: Operand, b: Operand) -> bool:
    return _spread_ratio(a, b) > _UNLIKE


def _overlapping(a: Operand, b: Operand) -> bool:
    """Otherwise the same one is nearly always the larger."""
    return _comparable(a, b) and abs(a.standard[0] - b.standard[0]) < a.standard[1] + b.standard[1]


def _apart(a: Operand, b: Operand) -> bool:
    return _unlike(a, b) or abs(a.standard[0] - b.standard[0]) > a.standard[1] / 4


def _signed(a: Operand) -> bool:
    return a.bounds[0] < 0 < a.bounds[1]


def _positive(a: Operand) -> bool:
    return a.bounds[0] > 0


BINARY = (
    Recipe(_raw("Add"), (TREES,), _comparable, plain=True),
    Recipe(_raw("Subtract"), (TREES,), _comparable, plain=True),
    Recipe(_reversed("Subtract")),
    Recipe(_raw("Multiply"), BOTH),
    Recipe(_raw("Smaller"), BOTH, _overlapping),
    Recipe(_raw("Larger"), (TREES,), _overlapping),
    Recipe(_raw("Divide"), BOTH, lambda a, b: _positive(b), plain=True),
    Recipe(_reversed("Divide"), (LINEAR,), lambda a, b: _positive(a), plain=True),
    Recipe(_raw("DampedDivide"), BOTH, lambda a, b: not _positive(b)),
    Recipe(_reversed("DampedDivide"), BOTH, lambda a, b: not _positive(a)),
    Recipe(_raw("Modulo")),
    Recipe(_reversed("Modulo")),
)
UNARY = (
    Recipe(_raw("Square"), (LINEAR,)),
    Recipe(_raw("Abs"), BOTH, _signed),
    Recipe(_raw("Root"), (LINEAR,)),
    Recipe(_raw("Logistic")),
    Recipe(_raw("Reciprocal"), (LINEAR,), _positive),
)
# These go beyond the published method. They are tried only while Standard is allowed.
RICHER_BINARY = (
    Recipe(lambda a, b: call("Abs", call("Subtract", a.x, b.x)), (TREES,), _overlapping, plain=True),
    Recipe(_standard("Add"), (TREES,), _unlike),
    Recipe(_standard("Subtract"), (TREES,), _unlike),
    Recipe(_standard("Multiply"), BOTH),
    Recipe(_standard("Smaller"), BOTH, _apart),
    Recipe(_standard("Larger"), (TREES,), _apart),
    Recipe(lambda a, b: call("Abs", call("Add", a.z, b.z)), BOTH),
    Recipe(lambda a, b: call("Add", call("Abs", a.z), call("Abs", b.z)), (TREES,)),
    Recipe(lambda a, b: call("Multiply", a.x, b.z), (LINEAR,)),
    Recipe(lambda a, b: call("Multiply", a.z, b.x), (LINEAR,)),
    Recipe(lambda a, b: call("DampedDivide", a.z, b.z), (LINEAR,)),
    Recipe(lambda a, b: call("DampedDivide", b.z, a.z), (LINEAR,)),
)
RICHER_UNARY = (
    Recipe(_raw("Log"), (LINEAR,), _positive),
    Recipe(_standard("Square"), (LINEAR,)),
    Recipe(_standard("Abs"), BOTH),
    Recipe(lambda a: call("Logistic", call("Multiply", a.z, 3)), (LINEAR,)),
    Recipe(lambda a: call("Larger", a.z, 1), (LINEAR,)),
    Recipe(lambda a: call("Smaller", a.z, -1), (LINEAR,)),
)


def usable(arity: int, screen: str | None, allowed: Collection[str]) -> list[Recipe]:
    """The recipes that a fast `screen`, or any other model if None, tries with the `allowed` operators."""
    published, richer = (UNARY, RICHER_UNARY) if arity == 1 else (BINARY, RICHER_BINARY)
    return [
        recipe
        for recipe in published + (richer if "Standard" in allowed else ())
        if (screen is None or screen in recipe.screens)
        and all(node.op in allowed for node in walk([recipe.build(*HOLES[:arity])]) if isinstance(node, Call))
    ]
