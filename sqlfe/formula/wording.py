"""Three ways to write a formula: in notation, in plain English, and as the stem of a SQL name."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from sqlfe.formula.nodes import (
    Aggregate,
    Applied,
    Choice,
    Column,
    Constant,
    Cutoff,
    Learned,
    Node,
    Recency,
    RootValue,
    Route,
    call,
)
from sqlfe.formula.operators.conditions import WINDOWS

Style = Literal["notation", "words", "slug"]

_EXTREME_AGES = {
    "Min": "the days since the latest {x} of {rows}",
    "Max": "the days since the earliest {x} of {rows}",
}
_UNITS = ((1, "day"), (24, "hour"), (1440, "minute"), (86400, "second"))


def notation(formula: Node) -> str:
    """The formula as a reader would write it, such as `Mean(vehicles, Max(users, birth_year))`."""
    return written(formula, "notation")


def description(formula: Node) -> str:
    """One sentence of plain English."""
    words = " ".join(written(formula, "words").split())
    if isinstance(formula, Column):
        return f"The column {words}."
    return f"{words[0].upper()}{words[1:]}."


def written(node: Node, style: Style) -> str:
    match node:
        case Applied(op="Named", args=(_, short, words)):
            title = words if style == "words" else short
            return str(title.value) if isinstance(title, Constant) else written(title, style)
    return _spelt_out(node, style)


@lru_cache(maxsize=1 << 15)
def _spelt_out(node: Node, style: Style) -> str:
    def pick(notation: str, words: str, slug: str) -> str:
        return {"notation": notation, "words": words, "slug": slug}[style]

    match node:
        case Column(name=name, via=via):
            return pick(".", ".", "_").join([*(link.label for link in via), name])
        case Constant(value=str(text)):
            return text if style == "slug" else repr(text)
        case Constant(value=value):
            digits = f"{value:.10g}" if abs(float(value)) < 1e9 else f"{value:.15g}"
            return digits.replace("-", "m").replace(".", "p") if style == "slug" else digits
        case Cutoff():
            return pick("cutoff", "the cutoff", "cutoff")
        case RootValue(column=column):
            return pick("this.", "this row's ", "this_") + written(column, style)
        case Recency(time=time):
            return pick("Recency({})", "recency rank by {}", "recency_{}").format(written(time, style))
        case Choice(tests=tests, values=values, otherwise=otherwise):
            arm = pick("if {} then {} else ", "{1} if {0}, else ", "if_{}_{}_else_")
            arms = (
                arm.format(written(t, style), written(v, style)) for t, v in zip(tests, values, strict=True)
            )
            return pick("({}{})", "{}{}", "{}{}").format("".join(arms), written(otherwise, style))
        case Learned(statistic=statistic, key=key, of=of):
            subject = pick(f"{of} by ", f" of {of}", f"{of}_by_") if of else ""
            form = pick("{}({}{})", "the {}{} on training rows with the same {}", "{}_{}{}")
            return form.format(
                pick(statistic, statistic.lower(), statistic.lower()), subject, written(key, style)
            )
    assert isinstance(node, Applied)
    operator = node.operator
    fixed = len(operator.slots) - operator.variadic
    slots = {
        slot: _Operand([arg], style) for slot, arg in zip(operator.slots[:fixed], node.args, strict=False)
    }
    if operator.variadic:
        slots["rest"] = _Operand(node.args[fixed:], style)
    fields = [f"{{{slot}}}" for slot in (["rows"] if isinstance(node, Aggregate) else []) + list(slots)]
    template = pick(
        operator.notation or f"{operator.name}({', '.join(fields)})",
        operator.words,
        operator.slug or "_".join([operator.name.lower(), *fields]),
    )
    if not isinstance(node, Aggregate):
        return template.format(**slots)
    if style == "words" and node.args and isinstance(inner := node.args[0], Applied):
        if inner.op == "Age" and node.op in _EXTREME_AGES:
            template, slots["x"] = _EXTREME_AGES[node.op], _Operand(inner.args[:1], style)
        elif isinstance(inner, Aggregate) and node.op == "Latest":
            template = "for the latest of {rows}, {x}"
        elif isinstance(inner, Aggregate):
            template = template.replace(" {x} of {rows}", ", over {rows}, of {x}")
    return template.format(rows=_rows(node, style), **slots)


def route_name(route: Route) -> str:
    """Such as customers.orders."""
    return ".".join(link.label for link in route)


def _rows(node: Aggregate, style: Style) -> str:
    """The related rows that an aggregate selects."""
    where = (*_lookback(node), *node.where)
    if style == "slug":
        return "_".join([*(link.label for link in node.route), *(written(t, style) for t in where)])
    # In words, a window follows its table as a phrase: "orders in the last 30 days where ...".
    windows = [t for t in where if style == "words" and isinstance(t, Applied) and t.op in WINDOWS]
    rows = " ".join([route_name(node.route), *(written(t, style) for t in windows)])
    tests = " and ".join(written(test, style) for test in where if test not in windows)
    return f"{rows} where {tests}" if tests else rows


def _lookback(node: Aggregate) -> list[Node]:
    """A test that reads as the route's own window does, unless the aggregate has a narrower one."""
    days = node.route[-1].days
    lengths = (t.args[1] for t in node.where if isinstance(t, Applied) and t.op == "Within")
    if days is None or any(
        isinstance(length, Constant) and float(length.value) <= days for length in lengths
    ):
        return []
    return [call("Within", 0, days)]


class _Operand:
    """Fills a slot of a template. `{y:days}` writes a constant number of days as a duration."""

    def __init__(self, nodes: Sequence[Node], style: Style) -> None:
        self.nodes = nodes
        self.style: Style = style

    def __format__(self, spec: str) -> str:
        first = self.nodes[0]
        if spec == "days" and isinstance(first, Constant):
            return _duration(float(first.value), self.style)
        texts = [written(node, self.style) for node in self.nodes]
        if self.style == "words" and isinstance(first, Aggregate):
            return f"({texts[0]})"
        return ("_" if self.style == "slug" else ", ").join(texts)


def _duration(days: float, style: Style) -> str:
    whole = (unit for unit in _UNITS if abs(days * unit[0] - round(days * unit[0])) < 1e-9)
    per_day, unit = next(whole, _UNITS[-1])
    count = f"{days * per_day:.10g}"
    return f"{count}{unit[0]}" if style == "slug" else f"{count} {unit}{'' if count == '1' else 's'}"
