"""Formulas that are too long for a sentence, laid out as short lines, and what learned ones weigh most."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count
from statistics import fmean

from msgspec import Struct

from sqlfe.features.records import Feature
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Call, Choice, Column, Constant, Learned, Node, Weights, walk
from sqlfe.formula.operator import Kind
from sqlfe.formula.printing import notation
from sqlfe.formula.wording import words
from sqlfe.schema import Storage

# Past this many characters, a description or an operand is no longer taken in at a glance.
_LONG_SENTENCE, _LONG_OPERAND = 70, 24
_HEAVIEST = 8


class Line(Struct, frozen=True):
    """A line of a rule, indented by `depth`. A branch that ends has a `value`, which falls in a `part`."""

    text: str
    depth: int = 0
    value: str | None = None
    part: int | None = None


class Rule(Struct, frozen=True):
    """The `lines` use letters that `terms` spell out. A tree has a `title`, shorter than its description."""

    lines: list[Line]
    terms: dict[str, str]
    title: str | None = None


class Heaviest(Struct, frozen=True):
    """The values of `key` with the highest and the lowest learned numbers, out of `size`."""

    key: str
    by_word: bool
    size: int
    highest: tuple[tuple[str, float], ...]
    lowest: tuple[tuple[str, float], ...]


def rule_of(feature: Feature, context: Context) -> Rule | None:
    """None if the feature's description says it as well."""
    formula = feature.formula
    inner = formula.args[0] if isinstance(formula, Call) and formula.op == "Named" else formula
    is_long = len(words(formula)) > _LONG_SENTENCE
    writer = _Writer(feature, context)
    if isinstance(inner, Choice) and (is_long or inner is not formula):
        lines = list(writer.branches(inner, 0))
        leaves = sum(line.value is not None for line in lines)
        title = f"A decision tree with {leaves} leaves, on {', '.join(writer.columns)}."
        return Rule(lines, writer.terms, title if feature.stage == "trees" else None)
    if is_long and isinstance(formula, Call) and inner is formula:
        line = Line(writer.step(formula))
        return Rule([line], writer.terms) if writer.terms else None
    return None


def heaviest_of(formula: Node) -> list[Heaviest]:
    """One for each table of learned numbers in the formula. A weight is its mean over the folds."""
    found = []
    for node in (node for node in walk([formula]) if isinstance(node, Learned)):
        numbers = defaultdict(list)
        for key, value in zip(node.keys, node.values, strict=True):
            numbers[str(key).partition(":")[2] if isinstance(node, Weights) else key].append(value)
        folds = max(map(len, numbers.values()))
        # A fold that has no weight for a value gives it the default.
        means = {key: fmean(own + [node.default] * (folds - len(own))) for key, own in numbers.items()}
        ranked = [(notation(Constant(key)), means[key]) for key in sorted(means, key=lambda key: -means[key])]
        top = min(_HEAVIEST, (len(ranked) + 1) // 2)
        highest, lowest = ranked[:top], ranked[top:][::-1][:_HEAVIEST]
        by_word = isinstance(node, Weights) and node.by_word
        found.append(Heaviest(notation(node.key), by_word, len(ranked), tuple(highest), tuple(lowest)))
    return found


class _Writer:
    """Writes one operator to a line. A letter stands in for each long operand."""

    def __init__(self, feature: Feature, context: Context) -> None:
        self.columns = sorted({node.name for node in walk([feature.formula]) if isinstance(node, Column)})
        self.terms: dict[str, str] = {}
        self._groups = feature.division.groups if feature.division else ()
        self._flags = {
            f.name for f in context.schema.table(context.root).fields if f.storage is Storage.BOOLEAN
        }
        self._letters: dict[Node, Node] = {}
        names = (f"{letter}{lap or ''}" for lap in count() for letter in "ABCDEFGHJKMNPQRSTUVW")
        self._free = (name for name in names if name not in self.columns)

    def branches(self, node: Choice, depth: int) -> Iterator[Line]:
        tests = (f"{'else if' if arm else 'if'} {self.step(test)}" for arm, test in enumerate(node.tests))
        for text, value in zip(chain(tests, ["else"]), (*node.values, node.otherwise), strict=True):
            if isinstance(value, Choice):
                yield Line(text, depth)
                yield from self.branches(value, depth + 1)
            else:
                yield Line(text, depth, words(self._short(value)), self._part(value))

    def step(self, node: Node) -> str:
        match node:
            case Call(op="Clip", args=(inner, *_)):  # Its bounds are not put into words.
                return self.step(inner)
            case Call(op="Above", args=(Column(name=name, via=()), Constant(value=float(cut)))):
                if name in self._flags and 0 <= cut < 1:
                    return f"{name} is true"
            case Call(op=op, args=args) if op != "Named":
                node = Call(op, tuple(map(self._short, args)))
        return words(node)

    def _short(self, node: Node) -> Node:
        if isinstance(node, Column | Constant) or node.kind is Kind.TEST or len(words(node)) <= _LONG_OPERAND:
            return node
        if node not in self._letters:
            self._letters[node] = Column(letter := next(self._free), node.kind)
            self.terms[letter] = ""  # Its place in the list, before the letters that it uses.
            self.terms[letter] = self.step(node)
        return self._letters[node]

    def _part(self, value: Node) -> int | None:
        if not self._groups or not isinstance(value, Constant):
            return None
        listed = (part for part, group in enumerate(self._groups) if value.value in group)
        return next(listed, self._groups.index(()))
