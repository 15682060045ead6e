"""Reading a formula from its notation, and showing where a mistake is."""

from collections.abc import Mapping

from sqlfe import limits
from sqlfe.errors import FormulaError, LimitError
from sqlfe.formula import printing
from sqlfe.formula.nodes import Node
from sqlfe.notation.building import Builder, unknown_reference
from sqlfe.notation.grammar import terms
from sqlfe.notation.terms import NotationError, Span
from sqlfe.paths.scopes import Scope
from sqlfe.text import printable

# How much of a long formula is shown on either side of a mistake.
_CONTEXT = 45


def parse(text: str, root: Scope, known: Mapping[str, Node] | None = None) -> Node:
    """The formula that `text` spells on the rows of `root`. It may call the `known` ones by name."""
    limits.check(limits.FORMULA_CHARACTERS, len(text), "The formula")
    bare, stray = _without_titles(text)
    try:
        return Builder(root, known or {}).feature(terms(bare))
    except NotationError as found:
        mistake = stray or found
        raise FormulaError(f"{mistake}\n{_pointed_at(text, mistake.span)}") from None
    except RecursionError:
        depth = limits.FORMULA_DEPTH
        raise LimitError(
            f"The formula nests too deeply; the limit is {depth.most} {depth.of}. {depth.remedy}"
        ) from None


def _without_titles(text: str) -> tuple[str, NotationError | None]:
    """`text` with the title before each reference blanked, and the mistake if some title is not its own."""
    stray = None
    for found in printing.REFERENCE.finditer(text):
        node = printing.referred(found[0])
        printed = "" if node is None else printing.notation(node)
        if printed and text.endswith(printed, 0, found.end()):
            text = text[: found.end() - len(printed)] + found[0].rjust(len(printed)) + text[found.end() :]
        elif text.endswith(")", 0, found.start()):
            stray = stray or NotationError(unknown_reference(found[0]), Span(*found.span()))
    return text, stray


def _pointed_at(text: str, span: Span) -> str:
    """Two indented lines: the text around `span`, and carets under it."""
    start, end = span.start, min(span.end, span.start + 2 * _CONTEXT)
    before = "..." * (start > _CONTEXT) + text[max(start - _CONTEXT, 0) : start]
    after = text[end : end + _CONTEXT] + "..." * (len(text) > end + _CONTEXT)
    before, inside, after = (printable(part.replace("\n", " ")) for part in (before, text[start:end], after))
    return f"    {before}{inside}{after}\n    {' ' * len(before)}{'^' * max(len(inside), 1)}"
