"""The tables and columns that a search cannot reach, each with the reason and the remedy."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from sqlfe.compiler.reading import Reader, Tables
from sqlfe.compiler.syntax import aliased, fill, literal, select
from sqlfe.formula.nodes import Link
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Scope
from sqlfe.remarks import Remark
from sqlfe.schema import Field, Role, Storage, Table
from sqlfe.sources.names import is_key_like


def out_of_reach(graph: JoinGraph) -> list[Remark]:
    """A table that is listed stands for all its columns."""
    wh, context = graph.wh, graph.context
    scopes = _scopes(graph)
    reached = _tables(scopes)
    unbounded = _tables(_scopes(replace(graph, too_heavy=frozenset()))) if graph.too_heavy else reached
    counted = {(scope.table_of(key), key.name) for scope in scopes for key in scope.identifiers}
    last_cutoff = _last_cutoff(graph)
    notes = [note for note in wh.left_out if note.topic == "skipped"]
    reasons = {(note.table, *note.columns): note.text for note in notes}
    remarks = [Remark(note.table, note.text) for note in notes if not note.columns]
    for table in context.schema.tables:
        if table.name not in reached:
            remarks.append(_unreached(graph, table, reached, is_heavy=table.name in unbounded))
        elif table.name != context.root and (unseen := _unseen(graph, table, last_cutoff)):
            remarks.append(unseen)
        else:
            remarks += _columns(graph, table, counted, reasons)
    return remarks


def _scopes(graph: JoinGraph) -> list[Scope]:
    """A scope for each table that rows are aggregated over, by the shortest route."""
    scopes = [Scope(graph, graph.context.root)]
    seen: set[tuple[str, Link]] = set()
    for scope in scopes:
        for route, below in (*scope.children, *scope.histories):
            if (scope.table, route[-1]) not in seen:
                seen.add((scope.table, route[-1]))
                scopes.append(below)
    return scopes


def _tables(scopes: list[Scope]) -> set[str]:
    return {lookup.table for scope in scopes for lookup in scope.lookups}


def _unreached(graph: JoinGraph, table: Table, reached: set[str], *, is_heavy: bool) -> Remark:
    context, name = graph.context, table.name
    links = [link for link in context.schema.relationships if name in (link.parent, link.child)]
    neighbours = {link.parent for link in links} | {link.child for link in links}
    neighbours |= {other for key in graph.wh.shared_keys if name in dict(key) for other, _ in key}
    joined = f"join it to {context.root} with with_table"
    if name in graph.excluded:
        return Remark(name, "it is excluded", "take it out of `exclude`")
    if table.withheld:
        return Remark(name, table.withheld, f"trust={[name]!r}")
    if is_heavy:
        return Remark(
            name,
            f"it has too many rows for each row of {context.root}",
            "set sample_rows, or sum it up with with_table",
        )
    if near := sorted(neighbours & reached):
        if context.cutoff and not table.time and not any(link.parent == name for link in links):
            reason = f"it has no time, and no route from {near[0]} gives its rows one"
            return Remark(name, reason, f"time_columns={ {name: '...'} }, infer=True, or {joined}")
        reason = (
            f"it is linked to {near[0]} by a key that may not be read, or by a route that would multiply rows"
        )
        return Remark(name, reason, joined)
    if others := sorted(neighbours - {name}):
        return Remark(
            name,
            f"it is linked only to {', '.join(others[:3])}, which is out of reach",
            f"let {others[0]} in",
        )
    near_miss = next((n for n in graph.wh.left_out if n.parent and name in (n.table, n.parent)), None)
    reason = f"no link leads to it from {context.root}"
    key = next((field.name for field in table.fields if is_key_like(field.name)), "...")
    link = {"parent": context.root, "child": name, "parent_key": "...", "child_key": key}
    if near_miss:
        reason += f". {near_miss.table}.{near_miss.columns[0]}: {near_miss.text.rstrip('.')}"
        link |= {"parent": str(near_miss.parent), "child": near_miss.table, "child_key": near_miss.columns[0]}
    elif table.time and not context.cutoff:
        reason += ", and without a cutoff it cannot be looked up by time"
    return Remark(name, reason, f"relationships={[link]!r}, infer=True")


def _last_cutoff(graph: JoinGraph) -> datetime | None:
    wh, context = graph.wh, graph.context
    if not context.cutoff:
        return None
    reader = Reader(Tables(context, wh.source, wh.engine.dialect), context.root)
    last = select(
        {"last": fill("MAX($x)", x=reader.cutoff())}, aliased(wh.source(context.root), reader.alias)
    )
    return wh.engine.fetch(last)[0].cast(pa.timestamp("us"), safe=False)[0].as_py()


def _unseen(graph: JoinGraph, table: Table, last_cutoff: datetime | None) -> Remark | None:
    """A table of which no row is ever read, such as a snapshot that was taken after the last cutoff."""
    wh, name = graph.wh, table.name
    if not wh.rows(name):
        return Remark(name, "it has no rows", "export its rows")
    if not last_cutoff or not table.time:
        return None
    cutoff = fill("CAST($x AS TIMESTAMP)", x=literal(str(last_cutoff)))
    reader = Reader(Tables(graph.context, wh.source, wh.engine.dialect), name, lambda: cutoff)
    known = fill("$x < $limit", x=reader.moment((), table.time), limit=reader.limit((), table.time))
    if wh.engine.count(
        select({"one": fill("1")}, aliased(wh.source(name), reader.alias), where=[known], limit=1)
    ):
        return None
    return Remark(
        name,
        f"by its {table.time}, none of its rows is known before the last cutoff, {last_cutoff}",
        f"export it as of an earlier time; if it was known, time_columns={ {name: None} }, infer=True",
    )


def _columns(
    graph: JoinGraph, table: Table, counted: set[tuple[str, str]], reasons: Mapping[tuple, str]
) -> Iterator[Remark]:
    context = graph.context
    keys = {*table.key, *(name for key in graph.wh.shared_keys for owner, name in key if owner == table.name)}
    for link in context.schema.relationships:
        keys.update(link.parent_key if link.parent == table.name else ())
        keys.update(link.child_key if link.child == table.name else ())
    for field in table.fields:
        qualified, path = (table.name, field.name), f"{table.name}.{field.name}"
        if qualified == (context.root, context.target):
            continue
        if qualified in graph.excluded:
            yield Remark(
                path, "it is excluded, or the target reads it", "take it out of `exclude` or the target"
            )
        elif field.withheld:
            yield Remark(path, field.withheld, f"trust={[path]!r}")
        elif field.role is Role.UNUSABLE:
            yield Remark(path, reasons.get(qualified, "Its type cannot be used."), _remedy(path, field))
        elif field.role is Role.IDENTIFIER and field.name not in keys and qualified not in counted:
            yield Remark(path, "it names things, and no link uses it", f"roles={ {path: 'category'} }")


def _remedy(path: str, field: Field) -> str:
    if field.storage in (Storage.OTHER, Storage.BINARY):
        return "turn it into numbers or text with with_table"
    return f"roles={ {path: 'number' if field.storage.is_number else 'category'} }"
