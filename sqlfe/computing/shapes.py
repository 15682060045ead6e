"""How many cutoffs the keys of each route have, which is all that a plan needs to know of the data."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.syntax import Sql, column, fill
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Cutoff, Node, Route
from sqlfe.plan import needs, steps
from sqlfe.plan.availability import Clock
from sqlfe.warehouse import Warehouse


def with_shapes(wh: Warehouse, context: Context, formulas: Iterable[Node]) -> Context:
    """`context`, with what it takes to plan `formulas` well when there is no warehouse to ask."""
    compiler = Compiler(context, sources(wh), wh.engine.dialect)
    return shaped(wh, compiler, wh.source(context.root), formulas)


def sources(wh: Warehouse) -> Callable[[str], exp.Table]:
    """A compiler asks after every table it knows of, also those that no feature reads."""
    present = set(wh.tables)
    return lambda name: wh.source(name) if name in present else syntax.table(name)


def shaped(wh: Warehouse, compiler: Compiler, root: Sql, formulas: Iterable[Node]) -> Context:
    """The compiler's context, with the shapes of the rows of `root`."""
    routes = needs.by_route(needs.inputs(formulas))
    count = wh.engine.count(root) if routes and compiler.context.cutoff else 0
    found = {steps.shape_name(route): _cutoffs_each(wh, compiler, root, count, route) for route in routes}
    return replace(
        compiler.context, cutoffs_each=tuple(pair for pair in sorted(found.items()) if pair[1] > 1)
    )


def may_merge(wh: Warehouse, context: Context, route: Route, requests: int) -> bool:
    """Whether so many `requests` would be worth merging for, if they all had one key."""
    is_large = steps.worth_merging(requests, wh.rows(route[-1].table)) > 1
    return is_large and Clock.of(context, route[-1]) is not None


def _cutoffs_each(wh: Warehouse, compiler: Compiler, root: Sql, count: int, route: Route) -> int:
    if not may_merge(wh, compiler.context, route, count):
        return 1
    keys = {f"k{position}": key for position, key in enumerate(needs.link_keys(route))}
    asking = compiler.another().features({**keys, "cutoff": Cutoff()}, root=root, keep=[])
    each = syntax.select({"n": fill("COUNT(DISTINCT cutoff)")}, asking, group=[*map(column, keys)])
    typical = fill("SELECT SUM(CAST(n AS DOUBLE) * n) / NULLIF(SUM(n), 0) AS n FROM $counts", counts=each)
    return steps.worth_merging(round(wh.engine.fetch(typical)["n"][0].as_py() or 0), wh.rows(route[-1].table))
