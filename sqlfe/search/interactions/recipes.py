"""The shapes of the candidates: each is a formula with holes for one or two numbers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from sqlfe.formula.nodes import Call, Column, Node, call, walk
from sqlfe.formula.operator import Kind


class Term(NamedTuple):
    """A number, with the mean and the deviation that standardise it."""

    x: Node
    centre: Node
    scale: Node

    @property
    def z(self) -> Node:
        return call("Standard", *self)


HOLES = tuple(Term(*(Column(f"{part}{n}", Kind.NUMBER) for part in Term._fields)) for n in (0, 1))


@dataclass(frozen=True)
class Recipe:
    """`judges` says which fast judges try it: a tree sees nothing new in a column that is only bent."""

    build: Callable[..., Node]
    judges: tuple[str, ...] = ("linear", "trees")


def _plain(op: str, *judges: str) -> Recipe:
    return Recipe(lambda *terms: call(op, *(term.x for term in terms)), judges)


def _reversed(op: str, *judges: str) -> Recipe:
    return Recipe(lambda a, b: call(op, b.x, a.x), judges)


def _standard(op: str, *judges: str) -> Recipe:
    return Recipe(lambda *terms: call(op, *(term.z for term in terms)), judges)


def _hinge(op: str, at: float) -> Recipe:
    return Recipe(lambda a: call(op, a.z, at), ("linear",))


LINEAR, TREES = "linear", "trees"

# The first of equals wins, so the simpler come first.
BINARY = (
    _plain("Add", TREES),
    _plain("Subtract", TREES),
    _reversed("Subtract"),
    _plain("Multiply", LINEAR, TREES),
    _plain("Smaller", LINEAR, TREES),
    _plain("Larger", TREES),
    _plain("Divide", LINEAR, TREES),
    _reversed("Divide", LINEAR),
    _plain("DampedDivide", LINEAR, TREES),
    _reversed("DampedDivide", LINEAR, TREES),
    _plain("Modulo"),
    _reversed("Modulo"),
)
# These go beyond the published method, and all need the Standard operator to be allowed.
RICHER_BINARY = (
    Recipe(lambda a, b: call("Abs", call("Subtract", a.x, b.x))),
    _standard("Add", TREES),
    _standard("Subtract", TREES),
    _standard("Multiply", LINEAR, TREES),
    _standard("Smaller", LINEAR, TREES),
    _standard("Larger", LINEAR, TREES),
    Recipe(lambda a, b: call("Abs", call("Add", a.z, b.z))),
    Recipe(lambda a, b: call("Multiply", a.x, b.z), (LINEAR,)),
    Recipe(lambda a, b: call("Multiply", a.z, b.x), (LINEAR,)),
    Recipe(lambda a, b: call("Add", call("Abs", a.z), call("Abs", b.z)), (TREES,)),
    Recipe(lambda a, b: call("DampedDivide", a.z, b.z), (LINEAR,)),
    Recipe(lambda a, b: call("DampedDivide", b.z, a.z), (LINEAR,)),
)
UNARY = (
    _plain("Square", LINEAR),
    _plain("Abs", LINEAR, TREES),
    _plain("Root", LINEAR),
    _plain("Logistic"),
    _plain("Reciprocal", LINEAR),
)
RICHER_UNARY = (
    _plain("Log", LINEAR),
    _standard("Square", LINEAR),
    _standard("Abs", LINEAR, TREES),
    Recipe(lambda a: call("Logistic", call("Multiply", a.z, 3)), (LINEAR,)),
    _hinge("Larger", 1),
    _hinge("Smaller", -1),
)


def usable(arity: int, judge: str | None, allowed: Collection[str]) -> list[Recipe]:
    """The recipes that a fast `judge`, or any other model if None, tries with the `allowed` operators."""
    published, richer = (UNARY, RICHER_UNARY) if arity == 1 else (BINARY, RICHER_BINARY)
    return [
        recipe
        for recipe in published + (richer if "Standard" in allowed else ())
        if (judge is None or judge in recipe.judges)
        and all(node.op in allowed for node in walk([recipe.build(*HOLES[:arity])]) if isinstance(node, Call))
    ]
