"""A formula in plain English."""

from collections.abc import Sequence

from sqlfe.formula.nodes import (
    Aggregate,
    Applied,
    Call,
    Choice,
    Column,
    Constant,
    Cutoff,
    Learned,
    Node,
    Recency,
    RootValue,
    Route,
    Weights,
    walk,
)
from sqlfe.formula.phrasing import PEERS, Rows, digits, filled, from_the_leaves, labels
from sqlfe.formula.printing import length_of_time

_EXTREME_AGES = {
    "Min": "the days since the latest {x} of {rows}",
    "Max": "the days since the earliest {x} of {rows}",
}
# Inside another formula these read as nouns, which need no brackets to say what belongs together.
_NOUNS = {
    "Add": "the sum of {x} and {y}",
    "Subtract": "the excess of {x} over {y}",
    "Multiply": "the product of {x} and {y}",
    **dict.fromkeys(("Divide", "Ratio"), "the ratio of {x} to {y}"),
    "DampedDivide": "the ratio of {x} to one more than the size of {y}",
    "Modulo": "the remainder of {x} after division by {y}",
    "Flag": "whether {x}",
}
_CONTRASTS = {"Subtract": "minus", "Divide": "divided by", "Ratio": "divided by"}
_STATISTICS = {"Min": "lowest value", "Max": "highest value", "StdDev": "standard deviation"}
_ORDINALS = dict(enumerate(("latest", "second latest", "third latest", "fourth latest", "fifth latest"), 1))


def description(formula: Node) -> str:
    """One sentence."""
    text = " ".join(words(formula).split())
    return f"The column {text}." if isinstance(formula, Column) else f"{text[:1].upper()}{text[1:]}."


def route_name(route: Route) -> str:
    """Such as customers.orders."""
    return ".".join(link.label for link in route)


@from_the_leaves
def words(node: Node) -> str:
    match node:
        case Column(name=name, via=via):
            return ".".join([*labels(via), name])
        case Constant(value=value):
            return repr(value) if isinstance(value, str) else digits(value)
        case Cutoff():
            return "the cutoff"
        case RootValue(column=column):
            return f"this row's {words(column)}"
        case Recency(time=time):
            return f"the recency rank by {words(time)}"
        case Choice(tests=tests, values=values, otherwise=otherwise):
            arms = (f"{_enclosed(v)} if {words(t)}, else " for t, v in zip(tests, values, strict=True))
            return "".join(arms) + words(otherwise)
        case Weights(key=key, by_word=by_word):
            return f"the learned {'score of the words' if by_word else 'weight'} of {words(key)}"
        case Learned(statistic=statistic, key=key, of=of):
            name = _STATISTICS.get(statistic, statistic.lower())
            if not of:
                return f"the {name} of this {words(key)} in training"
            return f"the {name} of {of} on training rows with the same {words(key)}"
        case Aggregate():
            return _aggregate(Rows.of(node))
        case Call(op="Named", args=(_, _, Constant(value=title))):
            return str(title)
        case Call(args=(Aggregate() as first, Aggregate() as second)) if found := _pair(node, first, second):
            return found
        case Call(op=op, args=(one, other)) if op in _CONTRASTS and (table := _other_table(one, other)):
            return f"{words(one)}, {_CONTRASTS[op]} the same for {table}"
    assert isinstance(node, Applied)
    template = node.operator.words
    if (
        node.op in _NOUNS
        and isinstance(left := node.args[0], Call)
        and left.op in _NOUNS
        and left.op != node.op
    ):
        template = template.replace("{x} ", "{x}, ", 1)
    return _filled(template, node)


def _aggregate(rows: Rows) -> str:
    node, template, given = rows.aggregate, rows.aggregate.operator.words, {}
    if node.op == "Latest":
        template = "the {x} of the latest row of {rows}"
    if node.op == "NthLatest" and isinstance(rank := node.args[1], Constant) and rank.value in _ORDINALS:
        template = f"the {{x}} of the {_ORDINALS[int(rank.value)]} row of {{rows}}"
    match node.args[:1]:
        case [Call(op="Age", args=(time, _))] if node.op in _EXTREME_AGES:
            template, given = _EXTREME_AGES[node.op], {"x": words(time)}
        case [Call(op="Flag", args=(test,))] if node.op == "Mean":
            return _share(rows, [test])
        case [Applied() | Choice() | Learned()] if template.startswith("the {x} of "):
            template = f"for {template.removeprefix('the {x} of ')}, {{x}}"
        case [Applied() | Choice() | Learned()]:
            template = template.replace(" {x} of {rows}", ", over {rows}, of {x}")
            template = template.replace(" {x} values among {rows}", " values, among {rows}, of {x}")
            template = template.replace(" {x} among {rows}", " value, among {rows}, of {x}")
    return _filled(template, node, rows=_rows(rows), **given)


def _pair(node: Call, first: Aggregate, second: Aggregate) -> str | None:
    """Two aggregates that say one thing together."""
    part, whole = Rows.of(first), Rows.of(second)
    match node.op, part.aggregate:
        case "Pooled", Aggregate(args=(Weights(key=key, by_word=by_word),)):
            held = "words in" if by_word else "values of"
            return f"the learned score of the {held} {words(key)} among {_rows(part)}"
        case "Share", Aggregate(op="Count") if part.is_part_of(whole) and part.windows == whole.windows:
            return _share(whole, [test for test in part.tests if test not in whole.tests])
        case "Share" | "Ratio", _ if part.is_part_of(whole) and (part.tests, ()) == (
            whole.tests,
            whole.windows,
        ):
            relation = "as a share of" if node.op == "Share" else "divided by"
            return f"{words(first)}, {relation} the same over all time"
    return None


def _other_table(one: Node, other: Node) -> str | None:
    """The table of `other`, if nothing else sets it apart from `one`."""
    tables = [{_table(n.route) for n in walk([node]) if isinstance(n, Aggregate)} for node in (one, other)]
    ours, theirs = tables[0] - tables[1], tables[1] - tables[0]
    if len(ours) == len(theirs) == 1 and words(one).replace(min(ours), min(theirs)) == words(other):
        return min(theirs)
    return None


def _share(whole: Rows, tests: Sequence[Node]) -> str:
    subject = f"among {_rows(whole)}, the share" if whole.tests else f"the share of {_rows(whole)}"
    return f"{subject} where {_all_of(tests)}"


def _rows(rows: Rows) -> str:
    """A window follows its table as a phrase: "orders in the last 30 days where ..."."""
    phrases = [" of ".join(map(_table, rows.routes)), *map(words, rows.windows)]
    if rows.span:
        phrases.append("between {} and {} before the cutoff".format(*map(length_of_time, rows.span)))
    return " ".join([*phrases, *([f"where {_all_of(rows.tests)}"] if rows.tests else [])])


def _table(route: Route) -> str:
    if route[-1].label.startswith(PEERS):
        return f"{route[-1].table} with the same {' and '.join(route[-1].own)}"
    return ".".join(labels(route))


def _all_of(tests: Sequence[Node]) -> str:
    return " and ".join(map(words if len(tests) == 1 else _enclosed, tests))


def _filled(template: str, node: Applied, **given: str) -> str:
    def operand(value: Node) -> str:
        if isinstance(value, Call) and value.op == node.op and node.op in ("Add", "Multiply", "And", "Or"):
            return words(value)
        if isinstance(value, Call) and value.op in _NOUNS:
            return _noun(value)
        # A phrase that ends in a test would run on into the words after it.
        runs_on = isinstance(node, Call) and "{x}," not in template and " where " in words(value)
        return f"({words(value)})" if runs_on else _enclosed(value)

    return filled(template, node, lambda values: ", ".join(map(operand, values)), length_of_time, **given)


@from_the_leaves
def _noun(node: Node) -> str:
    return _filled(_NOUNS[node.op], node) if isinstance(node, Call) and node.op in _NOUNS else words(node)


def _enclosed(node: Node) -> str:
    is_compound = isinstance(node, Choice) or (isinstance(node, Call) and node.op in ("And", "Or"))
    return f"({words(node)})" if is_compound else words(node)
