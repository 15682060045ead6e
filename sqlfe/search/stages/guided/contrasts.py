"""Two links to one parent (home and away, buyer and seller): a formula through one against the other."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from msgspec.structs import replace

from sqlfe.formula.nodes import Aggregate, Call, Column, Link, Node, call
from sqlfe.formula.operator import Kind
from sqlfe.paths.scopes import Scope
from sqlfe.search.candidates.pool import Pool, best_first
from sqlfe.search.candidates.redundancy import ALIKE, without_near_copies
from sqlfe.search.candidates.time_values import CALENDAR
from sqlfe.search.stages.guided.summaries import Priced

# Each is one more aggregate to compute, through the other link.
_MIRRORED = 40


def contrasts(pool: Pool, root: Scope, on_root: Sequence[Priced] = ()) -> Iterator[Priced]:
    """Differences of the parent's numbers `on_root`. Of the best formulas so far, ratios too."""
    starts = [child.route[0] for child in root.children] + [lookup.via[0] for lookup in root.lookups[1:]]
    pairs = permutations(dict.fromkeys(starts), 2)
    twins = {a: b for a, b in pairs if (a.table, a.other) == (b.table, b.other) and a.own != b.own}
    if not twins:
        return

    def sides(formula: Node) -> list[Node]:
        links = _starts(formula)
        if formula.kind is not Kind.NUMBER or len(links) != 1 or (link := links.pop()) not in twins:
            return []
        both = [formula, _mirrored(formula, link, twins[link])]
        return both if link.own < twins[link].own else both[::-1]

    # These may say nothing alone, as the other side's is as likely to be the larger.
    for formula, price in on_root:
        if formula and (pair := sides(formula)) and getattr(formula, "op", None) not in CALENDAR:
            yield call("Subtract", *pair), price
    entries = [entry for entry in best_first(pool.built) if sides(entry.formula)]
    entries.sort(key=lambda entry: not entry.adds)
    for entry in without_near_copies(entries[: 5 * _MIRRORED], ALIKE)[:_MIRRORED]:
        yield call("Subtract", *sides(entry.formula)), entry.price + 1
        # Where amounts vary widely, twice as much means more than so many more.
        if entry.spread and entry.spread.least >= 0 and entry.spread.deviation > entry.spread.mean / 2:
            yield call("Ratio", *sides(entry.formula)), entry.price + 1


def _starts(formula: Node) -> set[Link]:
    """The links by which `formula` leaves the root's row."""
    if isinstance(formula, Aggregate | Column):
        return set((formula.route if isinstance(formula, Aggregate) else formula.via)[:1])
    return {link for operand in formula.operands for link in _starts(operand)}


def _mirrored(formula: Node, link: Link, twin: Link) -> Node:
    match formula:
        case Aggregate(route=(first, *rest)) if first == link:
            return replace(formula, route=(twin, *rest))
        case Column(via=(first, *rest)) if first == link:
            return replace(formula, via=(twin, *rest))
        case Call():
            return replace(formula, args=tuple(_mirrored(arg, link, twin) for arg in formula.args))
    return formula
