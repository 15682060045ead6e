"""Writes docs/operators.md from the catalogue: `python -m tests.operator_page`."""

from pathlib import Path

from sqlfe.formula.catalogue import FAMILIES
from sqlfe.formula.operator import Kind, Over
from sqlfe.formula.printing import template

PAGE = Path(__file__).parent.parent / "docs" / "operators.md"
INTRODUCTION = """\
# Operators

Every formula is built from these operators, and [the notation](notation.md) has shorter spellings for many.
`rows` stands for the visible rows of a related table, and `rest` for one or more operands. Operands and
results are numbers unless a type is given, and `any` is a number or a category, the same throughout.

`WeekDay` is 1 on Monday, `DecimalTime` is in hours, and `Standard` is `(x - y) / z`. `Ratio` is NULL where
`y` is no more than a rounding error. [What a feature means](semantics.md) has the rules for time, NULLs and
ties. `python -m tests.operator_page` writes this page from the catalogue.
"""


class Slot(str):
    def __format__(self, spec):
        return f"`{self!s}` days" if spec == "days" else f"`{self!s}`"


def page():
    lines = [INTRODUCTION]
    for family, operators in FAMILIES.items():
        lines += [f"## {family}\n", "| Operator | Meaning |", "|---|---|"]
        lines += [*map(_line, operators), ""]
    return "\n".join(lines)


def _line(operator):
    kinds = dict(zip(operator.slots, operator.takes, strict=True))
    # The operands that come from a row's time or the cutoff are not written.
    operands = [_typed(slot, kind) for slot, kind in kinds.items() if f"{{{slot}" in template(operator)]
    signature = ", ".join(operands if operator.over is Over.ROW else ["rows", *operands])
    meaning = operator.words.format(**{name: Slot(name) for name in ("rows", *operator.slots)})
    if meaning == "`x`":  # A description passes over this operator, so its SQL says more.
        meaning = f"`{operator.sql.replace('$', '')}`"
    if operator.empty is not None:
        meaning += f"; {operator.empty:g} over no rows"
    return f"| `{_typed(f'{operator.name}({signature})', operator.gives)}` | {meaning} |"


def _typed(name, kind):
    return name if kind is Kind.NUMBER else f"{name}: {kind or 'any'}"


if __name__ == "__main__":
    PAGE.write_text(page())
