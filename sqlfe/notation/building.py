"""From terms to formulas, in the scopes that the root can reach."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from sqlfe.errors import FormulaError, suggest
from sqlfe.formula import printing
from sqlfe.formula.catalogue import CATALOGUE
from sqlfe.formula.extent import Extents
from sqlfe.formula.nodes import (
    Aggregate,
    Column,
    Cutoff,
    Node,
    Recency,
    RootValue,
    call,
    constant,
    walk,
)
from sqlfe.formula.operator import Operator, Over
from sqlfe.formula.phrasing import PASSED_ON
from sqlfe.notation import functions, names
from sqlfe.notation.functions import ALIASES, SQL_FUNCTIONS, Shifted
from sqlfe.notation.kinds import CATEGORY, NULL, NUMBER, TEST, TIME, Kinds
from sqlfe.notation.terms import Apply, Literal, Name, NotationError, Reference, Term, at
from sqlfe.paths.scopes import Child, Scope


def _age(scope: Scope) -> Node:
    return call("Age", names.clock(scope), names.cutoff(scope))


def _recency(scope: Scope) -> Node:
    return Recency(names.clock(scope))


_BY_RECENCY = ("Latest", "NthLatest", "LastRows")
# The operands that an operator's notation leaves out, in their order.
IMPLIED: dict[str, tuple[Callable[[Scope], Node], ...]] = {
    **dict.fromkeys(_BY_RECENCY, (_recency,)),
    **dict.fromkeys(("SinceLast", "SinceFirst", "MeanGap", "Slope", "Within", "HalfLife"), (_age,)),
    "WithinMonths": (names.clock, names.cutoff),
    "Age": (names.cutoff,),
}
_INSTEAD = {
    **dict.fromkeys(("now", "today", "getdate"), "Write `cutoff` for the time of the row."),
    **dict.fromkeys(("date_diff", "datediff"), "Subtract one time from another, which gives days."),
    **dict.fromkeys(("date_add", "dateadd", "date_sub"), "Add or subtract days, as in ordered_at + 3."),
    "upper": "Engines disagree on capitals. Use Lower.",
}


class Builder:
    """`known` are formulas of the root row that may be called by their names."""

    def __init__(self, root: Scope, known: Mapping[str, Node]) -> None:
        self._root = root
        self._known = known
        self._extents = Extents("The formula")

    def feature(self, term: Term) -> Node:
        """A number or a category. A test gives 1 or 0."""
        formula = self._node(term, self._root)
        with at(term.span):
            if formula.kind in (TEST, TIME):
                formula = self._kinds(self._root).require(formula, NUMBER)
            nodes = list(walk([formula]))
            if any(isinstance(node, Shifted) for node in nodes):
                raise FormulaError("A time plus a length can only be compared with a time, or subtracted.")
            ranked = (n for n in nodes if any(isinstance(child, Recency) for child in n.children))
            if any(n.kind is not TEST and getattr(n, "op", None) not in _BY_RECENCY for n in ranked):
                raise FormulaError("Recency can only be compared, as in Recency(shipped_at) = 1.")
            if _is_constant(formula):
                raise FormulaError("This reads no column, so it is the same for every row.")
        return formula

    def _node(self, term: Term, scope: Scope) -> Node:
        node: Node
        with at(term.span):
            match term:
                case Literal(value=value):
                    node = NULL if value is None else constant(value)
                case Name():
                    node = self._named(term, scope)
                case Reference(text=text):
                    node = self._referred(text)
                case Apply():
                    node = self._applied(term, scope)
        self._extents.check(node)
        return node

    def _named(self, term: Name, scope: Scope) -> Node:
        is_plain = len(term.parts) == 1 and not scope.path
        if is_plain and term.parts[0] in self._known:
            return self._known[term.parts[0]]
        if not term.on_root and (found := names.value(scope, term.parts)):
            return found
        # As in a SQL subquery, a name that the related rows lack is sought on the row outside.
        found = names.value(self._root, term.parts)
        if found is None:
            raise names.unknown(
                self._root if term.on_root else scope, term.parts, self._known if is_plain else ()
            )
        if not scope.path or isinstance(found, Cutoff):
            return found
        if not isinstance(found, Column):
            raise FormulaError("Inside an aggregate, only columns of the root and its lookups can be read.")
        return RootValue(found)

    def _referred(self, reference: str) -> Node:
        if (node := printing.referred(reference)) is None:
            raise FormulaError(unknown_reference(reference))
        return node

    def _applied(self, term: Apply, scope: Scope) -> Node:
        name = _function(term.name)
        entry = CATALOGUE.get(name)
        if entry and entry.over is not Over.ROW:
            return self._aggregate(entry, term, scope)
        if term.where or term.within:
            raise FormulaError(f"{name} is not an aggregate, so it has no rows to select.")
        terms = list(term.args)
        if name == "Extract" and terms and isinstance(part := terms[0], Name):
            terms[0] = Literal(part.span, part.parts[0])
        args = [self._node(arg, scope) for arg in terms]
        kinds = self._kinds(scope)
        if name in SQL_FUNCTIONS:
            build, least, most = SQL_FUNCTIONS[name]
            _check_count(name, len(args), least, most)
            return build(kinds, *args)
        if name == "Cutoff":
            _check_count(name, len(args), 0, 0)
            return names.cutoff(scope)
        if name == "Recency":
            _check_count(name, len(args), 1, 1)
            if not scope.path or not isinstance(time := kinds.require(args[0], TIME), Column):
                raise FormulaError("Recency ranks related rows by a time column, inside an aggregate.")
            return Recency(time)
        assert entry
        is_whole = name == "Age" and len(args) == len(entry.takes)
        return functions.applied(kinds, name, *(args if is_whole else _with_implied(entry, args, scope)))

    def _aggregate(self, entry: Operator, term: Apply, scope: Scope) -> Node:
        table, *terms = term.args or (None,)
        if not isinstance(table, Name):
            raise FormulaError(f"{entry.name} starts with a related table: {_usage(entry)}.")
        parts = table.parts
        if len(parts) > 1 and len(terms) == len(_written_slots(entry)) - 1:  # Such as Sum(orders.amount).
            parts, terms = parts[:-1], [Name(table.span, parts[-1:]), *terms]
        with at(table.span):
            path = names.rows(scope, parts)
        inner, kinds = path[-1].scope, self._kinds(path[-1].scope)
        args = [self._node(arg, inner) for arg in terms if arg]
        selections = self._selections(term.where, path)
        if entry.name == "Count" and len(args) == 1:
            selections[-1].append(functions.applied(kinds, "NotNull", args.pop()))
        if args and _is_constant(args[0]):
            raise FormulaError(f"{entry.name} of a constant says nothing. To count rows, write Count(...).")
        if entry.name == "CountDistinct" and args and args[0].kind is TIME:
            args[0] = _countable(args[0])
        operands = functions.typed(kinds, entry, _with_implied(entry, args, inner))
        if entry.name == "NthLatest":
            functions.require_count(operands[1], whole=True)
        if any(operand.kind is TIME for operand in operands):
            kinds.require(operands[0], NUMBER)
        if term.within:
            names.clock(inner)
            route = path[-1].route
            path = (*path[:-1], Child((*route[:-1], replace(route[-1], days=term.within)), inner))
        return _nested(entry.name, operands, path, selections)

    def _selections(self, tests: Sequence[Term], path: Sequence[Child]) -> list[list[Node]]:
        """The tests for each step of `path`. Each goes to the last table that has its columns."""
        selections: list[list[Node]] = [[] for _ in path]
        for test in tests:
            found: dict[int, Node] = {}
            mistakes = []
            for step in reversed(range(len(path))):
                try:
                    with at(test.span):
                        found[step] = self._kinds(path[step].scope).require(
                            self._node(test, path[step].scope), TEST
                        )
                except NotationError as mistake:
                    mistakes.append(mistake)
            if not found:
                raise mistakes[0]
            step = min(found, key=lambda step: sum(isinstance(n, RootValue) for n in walk([found[step]])))
            selections[step].append(found[step])
        return selections

    def _kinds(self, scope: Scope) -> Kinds:
        return Kinds(scope.graph.context.schema, self._root.table, scope.table)


def unknown_reference(reference: str) -> str:
    return (
        f"{reference} refers to numbers that a search learned, and they are not at hand. Add the formula "
        "to the feature set that holds them, and leave the title before the reference as it was printed."
    )


def _is_constant(node: Node) -> bool:
    return not any(isinstance(part, Column | RootValue | Aggregate | Cutoff) for part in walk([node]))


def _countable(time: Node) -> Node:
    """A value that tells times apart, as a category or a whole number."""
    if isinstance(time, Column):
        return replace(time, type=CATEGORY)
    days = call("Days", time)
    return call("Round", days if getattr(time, "op", None) == "Date" else call("Multiply", days, 86_400_000))


def _nested(op: str, args: tuple[Node, ...], path: Sequence[Child], selections: list[list[Node]]) -> Node:
    """`op` over all the rows at the end of `path`."""
    if len(path) > 1 and op == "Mean":
        known = [*selections[:-1], [*selections[-1], call("NotNull", *args)]]
        return call("Share", _nested("Sum", args, path, selections), _nested("Count", (), path, known))
    if len(path) > 1 and op not in PASSED_ON:
        above, below = (printing.route_notation(child.route) for child in path[-2:])
        raise FormulaError(
            f"{op} cannot run over {below} across all {above}. Take it for each of them, and sum those up: "
            f"Mean({above}, {op}({below}, ...))."
        )
    for child, tests in reversed(list(zip(path, selections, strict=True))):
        args = (Aggregate(op, args, child.route, tuple(tests)),)
        op = PASSED_ON.get(op, op)
    return args[0]


@cache
def _functions() -> dict[str, str]:
    own = [*(name for name in CATALOGUE if name != "Named"), *SQL_FUNCTIONS, "Recency", "Cutoff"]
    return {name: name for name in own} | ALIASES


def _function(written: str) -> str:
    known = _functions()
    if name := known.get(written) or {key.lower(): name for key, name in known.items()}.get(written.lower()):
        return name
    raise FormulaError(
        f"There is no function {written!r}. {_INSTEAD.get(written.lower()) or suggest(written, known)}"
    )


def _written_slots(entry: Operator) -> list[str]:
    return [slot for slot in entry.slots if f"{{{slot}" in printing.template(entry)]


def _with_implied(entry: Operator, args: Sequence[Node], scope: Scope) -> list[Node]:
    written = _written_slots(entry)
    if len(args) < len(written) or (len(args) > len(written) and not entry.variadic):
        raise FormulaError(f"{entry.name} is written {_usage(entry)}.")
    given, implied = iter(args), iter(IMPLIED.get(entry.name, ()))
    return [*(next(given) if slot in written else next(implied)(scope) for slot in entry.slots), *given]


def _usage(entry: Operator) -> str:
    kinds = {slot: str(kind or "value") for slot, kind in zip(entry.slots, entry.takes, strict=True)}
    operands = ["table"] * (entry.over is not Over.ROW) + [kinds[slot] for slot in _written_slots(entry)]
    return f"{entry.name}({', '.join(operands + ['...'] * entry.variadic)})"


def _check_count(name: str, count: int, least: int, most: float) -> None:
    if not least <= count <= most:
        raise FormulaError(f"{name} takes {'at least ' * (least < most)}{least} operands, not {count}.")
