"""The graph of tables and links, with only those edges that a task may take."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from sqlfe.formula import timing
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Column, Link, Route
from sqlfe.formula.operator import Kind
from sqlfe.paths.dating import Dating
from sqlfe.paths.series import series_links
from sqlfe.schema import Relationship
from sqlfe.warehouse import Warehouse


class Edge(NamedTuple):
    """A relationship as seen from one of its ends. A history is a parent with versions."""

    relationship: Relationship
    link: Link
    upward: bool
    single: bool

    @property
    def is_history(self) -> bool:
        return self.upward and not self.single


@dataclass(frozen=True, eq=False)
class JoinGraph:
    """The edges that a task may take. `excluded` holds table names and (table, column) pairs.

    `too_heavy` are the routes from the root that bring too many rows.
    """

    wh: Warehouse
    context: Context
    excluded: frozenset[str | tuple[str, str]]
    too_heavy: frozenset[Route] = frozenset()
    _edges: dict[str, list[Edge]] = field(default_factory=dict, init=False)

    @cached_property
    def dating(self) -> Dating:
        return Dating(self.wh, self.context, self._parents)

    @cached_property
    def by_time(self) -> list[tuple[Link, bool]]:
        """The links from the root to series that no key leads to, and whether each is a history."""
        root = self.context.root
        keys = [f.name for f in self.context.schema.table(root).fields if self._may_join(root, f.name)]
        found = series_links(
            self.wh, self.context, [name for name in keys if not self._is_barred((root, name))]
        )
        return [each for each in found if self.may_enter(each[0].table) and self._may_take(root, each[0])]

    def edges(self, table: str) -> list[Edge]:
        if table not in self._edges:
            self._edges[table] = [
                Edge(r, link, upward, self._has_one_parent(r) if upward else self._is_one_to_one(r))
                for r, link, upward in self._links(table)
                if self._may_take(table, link)
            ]
        return self._edges[table]

    def dated_references(self, table: str) -> Iterator[tuple[str, Column]]:
        """Each column that refers to a dated row, with that row's key to read in its place.

        A reference to a later row, such as a refund, must not show before that row does.
        """
        for edge in self.edges(table):
            if edge.upward and edge.single and self.context.time_of(edge.link.table):
                for own, other in zip(edge.link.own, edge.link.other, strict=True):
                    yield own, Column(other, Kind.CATEGORY, (edge.link,))

    def _may_take(self, table: str, link: Link) -> bool:
        keys = [*((table, name) for name in link.own), *((link.table, name) for name in link.other)]
        return timing.may_follow(self.context, link) and not any(map(self._is_barred, keys))

    def _is_barred(self, place: tuple[str, str]) -> bool:
        return place in self.excluded or bool(self.context.schema.table(place[0]).field(place[1]).withheld)

    def _links(self, table: str) -> list[tuple[Relationship, Link, bool]]:
        found = []
        for r in self.context.schema.relationships:
            if r.child == table:
                found.append((r, Link(r.parent, tuple(r.child_key), tuple(r.parent_key), r.parent), True))
            if r.parent == table:
                found.append((r, Link(r.child, tuple(r.parent_key), tuple(r.child_key), r.child), False))
        links = told_apart([link for _, link, _ in found])
        return [(r, link, upward) for (r, _, upward), link in zip(found, links, strict=True)]

    def _parents(self, table: str) -> list[Link]:
        above = ((r, link) for r, link, upward in self._links(table) if upward and r.parent != table)
        fields = self.context.schema.table(table)
        return [
            link
            for r, link in above
            if self._has_one_parent(r) and not any(fields.field(name).withheld for name in link.own)
        ]

    def _has_one_parent(self, r: Relationship) -> bool:
        return self.wh.is_unique(r.parent, r.parent_key)

    def _is_one_to_one(self, r: Relationship) -> bool:
        # Whether dated rows repeat their key can depend on rows after the cutoff.
        if self.context.cutoff and (self.context.time_of(r.child) or self._has_other_parents(r)):
            return False
        return self.wh.rows(r.child) <= 2 * self.wh.rows(r.parent) and self.wh.is_unique(r.child, r.child_key)

    def _has_other_parents(self, r: Relationship) -> bool:
        firsts = (via[0] for via in self.dating.routes(r.child))
        return any((link.table, link.own) != (r.parent, tuple(r.child_key)) for link in firsts)

    def sharing(self, table: str) -> Iterator[Link]:
        """The links to the rows that share a key with `table`, where that key has no table of its own."""
        for key in self.wh.shared_keys:
            usable = [place for place in key if self._may_join(*place)]
            for (source, own), (target, other) in product(usable, repeat=2):
                is_itself = (source, own) == (target, other)
                if (
                    source == table
                    and self.may_enter(target)
                    and (not is_itself or self.context.time_of(table))
                ):
                    direct = Link(target, (own,), (other,), f"earlier_{target}" if is_itself else target)
                    if self._may_take(table, direct) and (link := self.dating.dated(direct, None)):
                        yield link

    def _may_join(self, table: str, name: str) -> bool:
        """Rows found by the target, or by a key that is filled in later, would give it away."""
        is_secret = (table, name) == (self.context.root, self.context.target)
        return not is_secret and not self.context.schema.table(table).field(name).known_at

    def may_enter(self, table: str) -> bool:
        """Other rows of the root are reachable only if it is dated."""
        return table not in self.excluded and (
            table != self.context.root or bool(self.context.time_of(table))
        )


def told_apart(links: Sequence[Link], vias: Sequence[Route] = ()) -> list[Link]:
    """`links`, where those that would share a label are told apart by their keys."""
    links, vias = list(links), list(vias) or [()] * len(links)
    for side in ("other", "own"):
        sharing = Counter((via, link.label) for via, link in zip(vias, links, strict=True))
        same_key = Counter(
            (via, link.label, getattr(link, side)) for via, link in zip(vias, links, strict=True)
        )
        for position, (via, link) in enumerate(zip(vias, links, strict=True)):
            key = getattr(link, side)
            if same_key[via, link.label, key] < sharing[via, link.label]:
                links[position] = replace(link, label=f"{link.label}_by_{'_'.join(key) or 'time'}")
    return links
