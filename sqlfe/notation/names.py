"""The tables and columns that names stand for. A route may be left out where there is only one."""

from collections.abc import Iterable, Sequence

from sqlfe.errors import FormulaError, suggest
from sqlfe.formula import timing
from sqlfe.formula.nodes import Aggregate, Column, Cutoff, Link, Node, Recency, Route
from sqlfe.formula.phrasing import PEERS
from sqlfe.formula.printing import notation, route_notation
from sqlfe.paths.graph import Edge
from sqlfe.paths.scopes import Child, Scope
from sqlfe.schema import Role, Storage

# How far to look for a table below those that are linked to this one, such as the lines of orders.
_MOST_HOPS = 3
_MOST_LISTED = 12

Parts = Sequence[str]


def rows(scope: Scope, parts: Parts) -> tuple[Child, ...]:
    """The steps from `scope` to the related rows that `parts` name: one, or one for each table between."""
    paths: list[tuple[Child, ...]] = [(child,) for child in _children(scope)]
    for path in paths:
        if _labels(path[0].route) == list(parts):
            return path
    if child := _among_peers(scope, parts) or _as_from_root(scope, parts):
        return (child,)
    for _ in range(_MOST_HOPS):
        if found := [path for path in paths if _leads_along(parts, _joined(path))]:
            if len(found) > 1:
                raise _ambiguous(parts, (route_notation(_joined(path)) for path in found))
            return found[0]
        tables = scope.graph.context.schema.tables
        if not any(table.name.casefold().endswith(parts[-1].casefold()) for table in tables):
            break
        paths = [(*path, child) for path in paths for child in path[-1].scope.children]
    raise _no_rows(scope, parts)


def value(scope: Scope, parts: Parts) -> Node | None:
    """The column that `parts` name on a row of `scope`, on its lookups, or on their current versions."""
    *path, name = parts
    exact = _followed(scope, path)
    if exact is None and ".".join(path).casefold() == scope.table.casefold():
        exact = ()
    if exact is not None and (column := _column(scope, exact, name)):
        return _readable(scope, column)
    found: list[tuple[Child | None, Column]] = [
        (None, column)
        for lookup in scope.lookups
        if _leads_along(path, lookup.via) and (column := _column(scope, lookup.via, name))
    ]
    found += [
        (history, column)
        for history in scope.histories
        if _leads_along(path, history.route) and (column := _column(history.scope, (), name))
    ]
    if len(found) > 1:
        raise _ambiguous(
            parts, (f"{route_notation(h.route)}.{notation(c)}" if h else notation(c) for h, c in found)
        )
    if not found:
        return None
    history, column = found[0]
    if history is None:
        return _readable(scope, column)
    current = (_readable(history.scope, column), Recency(clock(history.scope)))
    return Aggregate("Latest", current, history.route)


def clock(scope: Scope) -> Column:
    """The time of the related rows in `scope`."""
    if not scope.path:
        raise FormulaError("This belongs inside an aggregate, as in Count(orders where last 30 days).")
    if scope.clock is None:
        raise FormulaError(
            f"The rows of {scope.table!r} have no time. "
            f"Declare one with time_columns={{{scope.table!r}: ...}}, infer=True."
        )
    return scope.clock


def cutoff(scope: Scope) -> Node:
    if scope.graph.context.cutoff is None:
        raise FormulaError("This needs a cutoff: name the root's column that says when each row is scored.")
    return Cutoff()


def unknown(scope: Scope, parts: Parts, others: Iterable[str]) -> FormulaError:
    """Why `parts` name no value in `scope`. `others` are further names that may have been meant."""
    *path, name = parts
    written, schema = ".".join(parts), scope.graph.context.schema
    if name.casefold() in ("current_date", "current_timestamp"):
        return FormulaError("A feature never reads the clock. Write `cutoff` for the time of its row.")
    for child in scope.children:
        table = route_notation(child.route)
        if _leads_along(parts, child.route):
            return FormulaError(f"{written!r} is a table with many rows. Sum them up, as in Count({table}).")
        if _leads_along(path, child.route) and (column := _column(child.scope, (), name)):
            return FormulaError(
                f"{written!r} is a column of {child.scope.table!r}, which has many rows for each of "
                f"{scope.table!r}. Sum them up, as in Latest({table}, {notation(column)})."
            )
    lookups = [lookup for lookup in scope.lookups if _leads_along(path, lookup.via)]
    if not lookups:
        linked = [".".join(_labels(lookup.via)) for lookup in scope.lookups if lookup.via]
        return FormulaError(
            f"A row of {scope.table!r} looks up no {'.'.join(path)!r}. {suggest('.'.join(path), linked)}"
        )
    known = [field.name for lookup in lookups for field in schema.table(lookup.table).fields]
    known += () if path else others
    return FormulaError(f"Table {lookups[0].table!r} has no column {name!r}. {suggest(name, known)}")


def _children(scope: Scope) -> list[Child]:
    return list({child.route: child for child in (*scope.children, *scope.histories)}.values())


def _among_peers(scope: Scope, parts: Parts) -> Child | None:
    """`customers.same_region`: the customers in this row's customer's region, that one included."""
    *path, last = parts
    if not last.startswith(PEERS) or (via := _followed(scope, path)) is None:
        return None
    found = _column(scope, via, last.removeprefix(PEERS))
    if found is None or not scope.graph.may_enter(table := scope.table_of(found)):
        return None
    _readable(scope, found)
    link = scope.graph.dating.dated(Link(table, (found.name,), (found.name,), PEERS + found.name), None)
    return _below(scope, (*found.via, link)) if link else None


def _as_from_root(scope: Scope, parts: Parts) -> Child | None:
    """An earlier row of the root has the same routes as the root's own."""
    if not scope.path or scope.table != scope.graph.context.root:
        return None
    routes = (child.route for child in Scope(scope.graph, scope.table).children)
    return next((_below(scope, route) for route in routes if _labels(route) == list(parts)), None)


def _below(scope: Scope, route: Route) -> Child | None:
    below = Scope(scope.graph, route[-1].table, scope.depth_left - 1, (*scope.path, route))
    return Child(route, below) if scope.depth_left > 0 else None


def _parents(scope: Scope, table: str) -> list[Edge]:
    return [
        step for step in scope.graph.edges(table) if step.single and scope.graph.may_enter(step.link.table)
    ]


def _followed(scope: Scope, labels: Parts) -> Route | None:
    """The lookups with exactly these labels. Unlike a search, they may lead back the way the rows came."""
    for lookup in scope.lookups:
        if _labels(lookup.via) == labels:
            return lookup.via
    via: Route = ()
    for label in labels:
        steps = _parents(scope, via[-1].table if via else scope.table)
        if not (link := next((step.link for step in steps if step.link.label == label), None)):
            return None
        via = (*via, link)
    return via


def _joined(path: Sequence[Child]) -> Route:
    return tuple(link for child in path for link in child.route)


def _labels(route: Route) -> list[str]:
    return [link.label for link in route]


def _leads_along(parts: Parts, route: Route) -> bool:
    """Whether `parts` name the end of `route`, and perhaps some tables on the way, in any letter case."""
    wanted = ".".join(parts).casefold().split(".") if parts else []
    for position, link in enumerate(reversed(route)):
        left = len(wanted)
        for name in (link.label, link.table):
            pieces = name.casefold().split(".")
            while wanted and pieces and wanted[-1] == pieces.pop():
                wanted.pop()
            if len(wanted) < left:
                break
        if not position and wanted and len(wanted) == left:
            return False
    return not wanted


def _column(scope: Scope, via: Route, name: str) -> Column | None:
    names = [
        field.name for field in scope.graph.context.schema.table(via[-1].table if via else scope.table).fields
    ]
    found = [name] if name in names else [other for other in names if other.casefold() == name.casefold()]
    return scope.column(via, found[0]) if found else None


def _readable(scope: Scope, column: Column) -> Node:
    context, is_root_row = scope.graph.context, not scope.path and not column.via
    if is_root_row and column.name == context.cutoff:
        return Cutoff()
    timing.resolve(context, scope.table_of(column), column.name, is_root_row=is_root_row)
    table = context.schema.table(scope.table_of(column))
    field = table.field(column.name)
    if field.role is Role.UNUSABLE or field.storage is Storage.OTHER:
        raise FormulaError(
            f"{table.name}.{field.name} is unusable: it was declared so, or holds neither numbers, text nor "
            "times. Declare another role for it, or cast it in a view."
        )
    joined_on = (column.via or (scope.path[-1] if scope.path else ()))[-1:]
    is_settled = (column.name,) == table.key or any(column.name in link.other for link in joined_on)
    if field.role is Role.IDENTIFIER and not is_settled:
        for name, key in scope.graph.dated_references(table.name):
            if name == column.name and scope.graph.may_enter(scope.table_of(key)):
                return Column(key.name, column.type, (*column.via, *key.via))
    return column


def _ambiguous(parts: Parts, choices: Iterable[str]) -> FormulaError:
    listed = list(choices)
    return FormulaError(
        f"{'.'.join(parts)!r} can be reached in {len(listed)} ways. Write one of: "
        f"{', '.join(listed[:_MOST_LISTED])}{', ...' if len(listed) > _MOST_LISTED else '.'}"
    )


def _no_rows(scope: Scope, parts: Parts) -> FormulaError:
    written = ".".join(parts)
    for lookup in scope.lookups:
        if lookup.via and _leads_along(parts, lookup.via):
            return FormulaError(
                f"A row of {scope.table!r} has only one of {written!r}. Read its columns without an "
                f"aggregate, as {route_notation(lookup.via)}.column."
            )
    routes = [".".join(_labels(child.route)) for child in _children(scope)]
    if any(table.name.casefold() == written.casefold() for table in scope.graph.context.schema.tables):
        return FormulaError(
            f"No link leads from {scope.table!r} to rows of {written!r} that are known in time. Declare one "
            f"with relationships=[...], infer=True, or use one of these: {', '.join(routes) or 'none'}."
        )
    return FormulaError(f"{scope.table!r} has no related table {written!r}. {suggest(written, routes)}")
