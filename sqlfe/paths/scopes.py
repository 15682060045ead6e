"""Where formulas can go from the root: each reachable table, with what can be read there."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sqlfe.formula import timing
from sqlfe.formula.nodes import Aggregate, Column, Link, Node, Recency, Route, call
from sqlfe.formula.operator import Kind
from sqlfe.paths.graph import Edge, JoinGraph, told_apart
from sqlfe.schema import Field, Relationship, Role, Storage, Table

MAX_DEPTH = 8
# A densely linked schema has more chains of lookups than are worth joining. The shortest are kept.
MAX_LOOKUPS = 40
# With more chains than this to tables that a shorter chain reaches, all of those are left out.
MAX_DETOURS = 12

_KINDS = {Role.NUMBER: Kind.NUMBER, Role.CATEGORY: Kind.CATEGORY, Role.TIME: Kind.TIME}

_LEVEL_ORDER = " | "

Used = tuple[Relationship, ...]


class Child(NamedTuple):
    route: Route
    scope: "Scope"


class Lookup(NamedTuple):
    via: Route
    table: str
    used: Used
    last: Edge | None
    fans_out: bool


@dataclass(frozen=True, eq=False)
class Scope:
    """A table at the end of `path`, a series of one-to-many routes from the root, with its lookups.

    A path takes each relationship once. Below the root, a parent leads only to further parents:
    its other children would multiply the rows.
    """

    graph: JoinGraph
    table: str
    depth_left: int = MAX_DEPTH
    path: tuple[Route, ...] = ()
    used: Used = ()

    @cached_property
    def values(self) -> list[Node]:
        """The numbers, categories and times on one row: its own columns first, then those looked up."""
        found: list[Node] = [
            Column(field.name, kind, lookup.via)
            for lookup in self.lookups
            for field in self._fields(lookup)
            if (kind := self._kind(field, lookup))
        ]
        found += [place for value in found if isinstance(value, Column) and (place := self._ordinal(value))]
        for history in self.histories:
            if (clock := history.scope.clock) is not None:
                current = (value for value in history.scope.values if value.kind is not Kind.TIME)
                found += [Aggregate("Latest", (value, Recency(clock)), history.route) for value in current]
        return found

    def _ordinal(self, column: Column) -> Node | None:
        """An ordered category's place in its order, which can be averaged and compared."""
        levels = (
            self.graph.wh.levels(self.table_of(column)).get(column.name)
            if column.kind is Kind.CATEGORY
            else None
        )
        if not levels or any(_LEVEL_ORDER.strip() in level.split() for level in levels):
            return None
        return call("Level", column, _LEVEL_ORDER.join(levels))

    @property
    def own_columns(self) -> list[Column]:
        """The numbers and categories of this table that a model can take as they are stored."""
        later = () if self.path else self.graph.context.later
        stored = (value for value in self.values if isinstance(value, Column) and not value.via)
        return [column for column in stored if column.kind is not Kind.TIME and column.name not in later]

    @cached_property
    def looked_up(self) -> list[Node]:
        """The numbers and categories that come from other tables."""
        own = set(self.own_columns)
        return [value for value in self.values if value.kind is not Kind.TIME and value not in own]

    @cached_property
    def texts(self) -> list[Column]:
        """The free text on one row, which is read by its words."""
        return [
            Column(field.name, Kind.CATEGORY, lookup.via)
            for lookup in self.lookups
            for field in self._fields(lookup)
            if field.role is Role.TEXT
        ]

    def of_kind(self, kind: Kind) -> list[Node]:
        return [value for value in self.values if value.kind is kind]

    @cached_property
    def identifiers(self) -> list[Column]:
        """This table's references to other things, which can be counted and compared as categories."""
        ours = set(self.path[-1][-1].other) if self.path else set()
        key = self.graph.context.schema.table(self.table).key
        found = {
            field.name: Column(field.name, Kind.CATEGORY)
            for field in self._fields(self.lookups[0])
            if field.role is Role.IDENTIFIER
            and not field.storage.is_time
            and field.name not in ours
            and (field.name,) != key
            and (self.table, field.name) != (self.graph.context.root, self.graph.context.target)
        }
        for name, key_there in self.graph.dated_references(self.table):
            if found.pop(name, None) and self.graph.may_enter(self.table_of(key_there)):
                found[name] = key_there
        return list(found.values())

    @cached_property
    def clock(self) -> Column | None:
        """When a row became known, if its table or a parent says."""
        schema = self.graph.context.schema
        for via in ((), *(self.path[-1][-1].dated_by if self.path else ())):
            table = schema.table(via[-1].table if via else self.table)
            if table.time and (table.name, table.time) not in self.graph.excluded:
                return Column(table.time, Kind.TIME, via)
        return None

    def column(self, via: Route, name: str) -> Column:
        """A column of this row or of a lookup, of the kind that a search would give it."""
        table = self.graph.context.schema.table(via[-1].table if via else self.table)
        field = table.field(name)
        return Column(name, self._kind_of(table, field) or Kind.CATEGORY, via)

    def field(self, column: Column) -> Field:
        return self.graph.context.schema.table(self.table_of(column)).field(column.name)

    def table_of(self, column: Column) -> str:
        return column.via[-1].table if column.via else self.table

    @cached_property
    def children(self) -> list[Child]:
        if self.depth_left < 1:
            return []
        found: dict[Route, Used] = {}
        for lookup in self.lookups:
            if lookup.fans_out:
                for route, used in self._routes_from(lookup):
                    found.setdefault(route, used)
        if not self.path:
            by_time = ((link,) for link, is_history in self.graph.by_time if not is_history)
            found |= {route: () for route in by_time if route not in found}
        # A history keeps its label, and the routes beside it make way.
        every = [*found, *(history.route for history in self.histories if history.route not in found)]
        ends = told_apart([route[-1] for route in every], [route[:-1] for route in every])
        routes = [(*route[:-1], end) for route, end in zip(found, ends, strict=False)]
        children = [self._child(route, used) for route, used in zip(routes, found.values(), strict=True)]
        if self.path:
            return children
        return [child for child in children + self.histories if child.route not in self.graph.too_heavy]

    def _routes_from(self, lookup: Lookup) -> Iterator[tuple[Route, Used]]:
        for edge in self.graph.edges(lookup.table):
            # An excluded parent is never joined, but its children still share this row's key.
            is_left_out = edge.upward and edge.link.table in self.graph.excluded
            is_versioned = edge.is_history and self._is_open(edge, lookup.used)
            if not self.path and (is_versioned or (is_left_out and edge.relationship not in lookup.used)):
                yield from self._siblings(lookup.via, edge, (*lookup.used, edge.relationship))
            if not edge.upward and not edge.single and self._is_open(edge, lookup.used):
                above = lookup.last if lookup.last and lookup.last.upward else None
                shortcut = above and set(edge.link.own) == set(above.link.other)
                source = None if above else lookup.table
                if not shortcut and (link := self.graph.dating.dated(edge.link, source)):
                    yield (*lookup.via, link), (*lookup.used, edge.relationship)
        if lookup.last and lookup.last.upward:
            yield from self._siblings(lookup.via[:-1], lookup.last, lookup.used)
        if not self.path:
            yield from (((*lookup.via, link), lookup.used) for link in self.graph.sharing(lookup.table))

    def _siblings(self, via: Route, up: Edge, used: Used) -> Iterator[tuple[Route, Used]]:
        """The children of the parent that `up` leads to, joined without it on the key they share."""
        ours = dict(zip(up.link.other, up.link.own, strict=True))
        for edge in self.graph.edges(up.link.table):
            is_own_history = edge.relationship == up.relationship and not via and not self.path
            is_open = self._is_open(edge, () if is_own_history else used)
            if is_open and not edge.upward and not edge.single and set(edge.link.own) == ours.keys():
                label = f"earlier_{edge.link.table}" if is_own_history else edge.link.table
                direct = Link(
                    edge.link.table, tuple(ours[key] for key in edge.link.own), edge.link.other, label
                )
                if link := self.graph.dating.dated(direct, None):
                    yield (*via, link), (*used, edge.relationship)

    @cached_property
    def histories(self) -> list[Child]:
        """The tables whose latest row before the cutoff is the current one."""
        versions = [
            self._child((*lookup.via, edge.link), (*lookup.used, edge.relationship))
            for lookup in self.lookups
            for edge in self.graph.edges(lookup.table)
            if edge.is_history and self._is_open(edge, lookup.used) and len(self.path) < MAX_DEPTH
        ]
        by_time = () if self.path else self.graph.by_time
        return versions + [self._child((link,), ()) for link, is_history in by_time if is_history]

    def _child(self, route: Route, used: Used) -> Child:
        return Child(
            route, Scope(self.graph, route[-1].table, self.depth_left - 1, (*self.path, route), used)
        )

    @cached_property
    def lookups(self) -> list[Lookup]:
        found = [Lookup((), self.table, self.used, None, True)]
        for lookup in found:
            for edge in self.graph.edges(lookup.table):
                if edge.single and self._is_open(edge, lookup.used) and len(found) <= MAX_LOOKUPS:
                    fans_out = lookup.fans_out and not (edge.upward and self.path)
                    used = (*lookup.used, edge.relationship)
                    found.append(Lookup((*lookup.via, edge.link), edge.link.table, used, edge, fans_out))
        nearest = {lookup.table: len(lookup.via) for lookup in reversed(found[1:])}
        shortest = [lookup for lookup in found if len(lookup.via) <= nearest.get(lookup.table, 0)]
        return shortest if len(found) - len(shortest) > MAX_DETOURS else found

    def _is_open(self, edge: Edge, used: Used) -> bool:
        r = edge.relationship
        if r.parent == r.child:
            # Without a cutoff, rows that the root itself names are no more secret than any other table's.
            may_enter = self.graph.may_enter(r.child) or not (
                self.graph.context.cutoff or r.child in self.graph.excluded
            )
            return used.count(r) < 2 and may_enter
        return r not in used and self.graph.may_enter(edge.link.table)

    def _fields(self, lookup: Lookup) -> list[Field]:
        context, is_root_row = self.graph.context, not self.path and not lookup.via
        return [
            field
            for field in context.schema.table(lookup.table).fields
            if (lookup.table, field.name) not in self.graph.excluded
            and timing.may_read(context, lookup.table, field.name, is_root_row=is_root_row)
        ]

    def _kind(self, field: Field, lookup: Lookup) -> Kind | None:
        context = self.graph.context
        if not lookup.via and not self.path and field.name == context.cutoff:
            return None
        is_join_key = self.path and not lookup.via and field.name in self.path[-1][-1].other
        if is_join_key and field.role is Role.CATEGORY:
            return None
        return self._kind_of(context.schema.table(lookup.table), field)

    def _kind_of(self, table: Table, field: Field) -> Kind | None:
        if (table.name, field.name) == (self.graph.context.root, self.graph.context.target):
            return Kind.NUMBER if field.storage.is_number else Kind.CATEGORY
        if field.storage is not Storage.OTHER and field.name == table.time:
            return Kind.TIME
        return _KINDS.get(field.role)
