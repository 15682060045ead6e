"""Formulas that tell a column's parts apart."""

from collections.abc import Sequence

from sqlfe.features.records import Division, Feature
from sqlfe.formula.nodes import Choice, Node, call, constant
from sqlfe.formula.operator import Kind
from sqlfe.formula.printing import notation
from sqlfe.formula.wording import words

# How the saved label of a part ends if it takes NULL too, or more values than it names.
OR_MISSING, AND_OTHERS = " or missing", "..."


def among(operand: Node, values: Sequence[str | None]) -> Node:
    """The test that a category is one of `values`, where None stands for NULL."""
    named = [value for value in values if value is not None]
    if len(named) < len(values):
        return call("NullOrIn", operand, *named) if named else call("IsNull", operand)
    return call("In" if len(named) > 1 else "Equals", operand, *named)


def by_part(feature: Feature, values: Sequence[float] | Sequence[str]) -> Node:
    """The item of `values` that belongs to the part which the feature's value falls in."""
    assert feature.division
    tests, rest = _tests(feature.formula, feature.division)
    return Choice(tuple(tests.values()), tuple(constant(values[p]) for p in tests), constant(values[rest]))


def part_number(feature: Feature) -> Node:
    """From 1."""
    numbers = by_part(feature, range(1, len(feature.parts) + 1))
    return titled(numbers, "Part", "the number of the part that holds", feature)


def titled(value: Node, title: str, phrase: str, subject: Feature, detail: str = "") -> Node:
    """`value`, written as `title(subject, detail)` and described as `phrase` followed by the subject."""
    operands = ", ".join(filter(None, [notation(subject.formula), detail]))
    return call("Named", value, f"{title}({operands})", f"{phrase} {words(subject.formula)}")


def _tests(x: Node, division: Division) -> tuple[dict[int, Node], int]:
    """Tests by part, in the order to try them, and the part of a value that passes none."""
    if x.kind is Kind.CATEGORY:
        listed = {part: among(x, group) for part, group in enumerate(division.groups) if group}
        return listed, division.groups.index(())
    tests: dict[int, Node] = {
        part: call("NotNull", x) if cut is None else call("Above", x, cut)
        for part, cut in enumerate(division.cuts, 1)
    }
    return dict(reversed(tests.items())), 0
