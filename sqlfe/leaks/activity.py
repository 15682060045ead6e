"""The rows that belong to each sampled row of a table, summed up in the engine."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlfe.compiler.forms import form
from sqlfe.compiler.syntax import Sql, aliased, column, fill, join, literal, select
from sqlfe.leaks.case import Answer, Case
from sqlfe.schema import Field, Relationship, Storage, Table
from sqlfe.traces.lives import MONTH, Life
from sqlfe.warehouse.checks import family
from sqlfe.warehouse.samples import Sample, as_arrow, in_days, plain

# Enough owners to see a loose fit, and fewer where each has very many rows.
_OWNERS = 2_500
_LEAST_OWNERS = 200
_JOINED_ROWS = 40_000
# In a densely linked schema the grandchildren grow with the square of the tables.
_FAR_BRANCHES = 4

DAY = column("day", "activity")
_EDGE, _PLACE = column("edge", "owners"), column("place", "owners")


class Branch(NamedTuple):
    """The rows of `table` whose `other` columns equal the owner's `own`, or else their children `below`."""

    own: tuple[str, ...]
    table: Table
    other: tuple[str, ...]
    below: Relationship | None = None


def branches(case: Case, owner: Table) -> Iterator[Branch]:
    """A row may hold totals of its children or of the rows like it. A root row, and one that extends its
    parent, may hold any of the parent's totals.
    """
    links = [r for r in case.context.schema.relationships if r.child in case.names]
    found = [(r.parent_key, r.child, r.child_key) for r in links if r.parent == owner.name]
    for up in (r for r in links if r.child == owner.name != r.parent):
        is_whole = owner.name == case.context.root or set(up.child_key) == set(owner.key)
        siblings = (r for r in links if (r.parent, r.parent_key) == (up.parent, up.parent_key))
        found += [(up.child_key, r.child, r.child_key) for r in siblings if is_whole or r == up]
    for key in case.wh.shared_keys:
        for own in (name for table, name in key if table == owner.name):
            is_whole = owner.name == case.context.root or (own,) == owner.key
            found += [
                ([own], t, [other]) for t, other in key if t == owner.name or (is_whole and t in case.names)
            ]
    near = [
        Branch(own, case.context.schema.table(name), other)
        for own, name, other in dict.fromkeys((tuple(a), b, tuple(c)) for a, b, c in found)
        if _can_meet(owner, own, case.context.schema.table(name), other)
    ]
    far = [
        branch._replace(below=r)
        for branch in near
        for r in links
        if r.parent == branch.table.name != owner.name and r.child not in (r.parent, owner.name)
    ]
    # Lines that come with their order are what a total is most often made of.
    far.sort(key=lambda branch: bool(branch.below and case.context.time_of(branch.below.child)))
    yield from near + far[:_FAR_BRANCHES]


def _can_meet(owner: Table, own: Sequence[str], table: Table, other: Sequence[str]) -> bool:
    pairs = ((owner.field(a).storage, table.field(b).storage) for a, b in zip(own, other, strict=True))
    return all(family(a) == family(b) and a is not Storage.OTHER for a, b in pairs)


@dataclass(frozen=True)
class Activity:
    """Along one branch. `owners` are sampled rows with distinct keys, each with the first cutoff it meets."""

    case: Case
    owner: Table
    branch: Branch

    @property
    def table(self) -> Table:
        """The table whose rows are summed up."""
        below = self.branch.below
        return self.case.context.schema.table(below.child) if below else self.branch.table

    @property
    def is_timed(self) -> bool:
        """Whether some rows can be told to come after others. Withheld ones may all be from the last day."""
        tables = self.table, self.branch.table
        return any(self.case.clock(table) or table.withheld for table in tables) or bool(self._above)

    @property
    def _above(self) -> Relationship | None:
        """The link along which undated rows take their time, as a product's order lines do their order's."""
        link = self.case.made_with(self.branch.table)
        return link if link and tuple(link.child_key) != self.branch.other else None

    def _once(self, what: Hashable, answer: Callable[[], Answer]) -> Answer:
        """All the branches with this key share their owners."""
        return self.case.once((what, self.owner.name, self.case.born(self.owner), self.branch.own), answer)

    @property
    def _candidates(self) -> Sample:
        """The owners along any branch with this key are the first of these."""
        return self._once("keys", lambda: self.case.dated_rows(self.owner)[0].one_for_each(self.branch.own))

    def _first(self, count: int) -> Sample:
        return self._once(("owners", count), lambda: Sample(self._candidates.rows.slice(0, count)))

    @cached_property
    def owners(self) -> Sample:
        wh, found = self.case.wh, len(self._candidates)
        keys = found * wh.rows(self.owner.name) / max(len(wh.sample(self.owner.name)), 1)
        most = _JOINED_ROWS * keys / max(wh.rows(self.table.name), 1)
        return self._first(min(found, int(np.clip(most, _LEAST_OWNERS, _OWNERS))))

    @property
    def edges(self) -> np.ndarray:
        return self._edges(self.owners)

    @cached_property
    def life(self) -> Life:
        aggregates = {
            "rows": fill("COUNT(*)"),
            "first": fill("MIN($day)", day=DAY),
            "last": fill("MAX($day)", day=DAY),
            "month": self.recent(MONTH, before=False),
            "months": self.recent(2 * MONTH, before=False),
        }
        found = self.totals(aggregates, (), before=False)
        rows, month, months = (np.nan_to_num(found[name]) for name in ("rows", "month", "months"))
        return Life(rows, found["first"], found["last"], month, months - month)

    @cached_property
    def idle(self) -> np.ndarray:
        """The days from each owner's last row before its edge to that edge."""
        last = self.totals({"last": fill("MAX($day)", day=DAY)}, (), before=True)["last"]
        return np.asarray(self.edges - last)

    def recent(self, days: int, *, before: bool) -> Sql:
        """The number of rows in so many days up to the edge, or else up to the export."""
        now = _EDGE if before else literal(float(self.case.end))
        return fill("COUNT(CASE WHEN $day >= $now - $days THEN 1 END)", day=DAY, now=now, days=literal(days))

    def totals(self, aggregates: Mapping[str, Sql], read: Sequence[Field], *, before: bool) -> Sample:
        """A row for each owner, over all its rows or those `before` its edge.

        The aggregates name DAY, and `activity.x0` and so on for the columns in `read`.
        """
        keys = [f"k{position}" for position in range(len(self.branch.own))]
        same = [fill("$a = $b", a=column(key, "activity"), b=column(key, "owners")) for key in keys]
        conditions = [fill("$place < $owners", place=_PLACE, owners=literal(len(self.owners)))]
        query = select(
            {"place": _PLACE, **aggregates},
            aliased(self.rows(read), "activity"),
            joins=[join(aliased(self._once("stored", self._store), "owners"), same)],
            where=conditions + [fill("$day < $edge", day=DAY, edge=_EDGE)] * before,
            group=[_PLACE],
        )
        found = self.case.wh.engine.fetch(query)
        return Sample(found.take(pc.index_in(as_arrow(np.arange(len(self.owners))), found["place"])))

    def _edges(self, owners: Sample) -> np.ndarray:
        context = self.case.context
        if self.owner.name == context.root and context.cutoff:
            return np.where(np.isnan(owners[context.cutoff]), np.inf, owners[context.cutoff])
        return np.full(len(owners), float(self.case.span[0]))

    def _store(self) -> Sql:
        owners = self._first(min(len(self._candidates), _OWNERS))
        columns = {"place": as_arrow(np.arange(len(owners))), "edge": as_arrow(self._edges(owners))}
        columns |= {f"k{position}": owners.rows[name] for position, name in enumerate(self.branch.own)}
        return self.case.wh.engine.store(pa.table(columns))

    def rows(self, read: Sequence[Field]) -> Sql:
        """All the related rows: their key as `k0` and so on, the columns in `read`, and their `day`."""
        case, (_, near, other, below) = self.case, self.branch
        dialect, far = case.wh.engine.dialect, "far" if below else "near"
        values = {
            f"k{n}": plain(name, near.field(name).storage, dialect, "near") for n, name in enumerate(other)
        }
        for position, field in enumerate(read):
            stored = plain(field.name, field.storage, dialect, far)
            kind = "boolean" if field.storage is Storage.BOOLEAN else "number"
            values[f"x{position}"] = form(kind, dialect, x=stored) if field.storage.is_number else stored
        joins = (
            [join(aliased(case.wh.source(below.child), far), linked(case, below, "near", far))]
            if below
            else []
        )
        if case.clock(self.table):
            day = day_of(case, self.table, far)
        elif self.table.withheld or near.withheld:
            day = literal(float(case.end))
        elif above := self._above:
            day = day_of(case, case.context.schema.table(above.parent), "above")
            joins.append(
                join(aliased(case.wh.source(above.parent), "above"), linked(case, above, "above", "near"))
            )
        else:
            day = day_of(case, near, "near") if case.clock(near) else literal(0)
        return select(values | {"day": day}, aliased(case.wh.source(near.name), "near"), joins=joins)


def day_of(case: Case, table: Table, alias: str) -> Sql:
    clock = table.field(str(case.clock(table)))
    return in_days(column(clock.name, alias), clock.storage, case.wh.engine.dialect)


def linked(case: Case, link: Relationship, parent: str, child: str) -> list[Sql]:
    """The conditions that join the link's tables under these aliases."""

    def keys(table: str, names: Sequence[str], alias: str) -> list[Sql]:
        return [plain(name, case.wh.columns(table)[name], case.wh.engine.dialect, alias) for name in names]

    pairs = zip(
        keys(link.parent, link.parent_key, parent), keys(link.child, link.child_key, child), strict=True
    )
    return [fill("$a = $b", a=a, b=b) for a, b in pairs]
