"""What the leak tests look at, and what they answer."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from msgspec import structs

from sqlfe.compiler.syntax import Sql
from sqlfe.formula.context import Context
from sqlfe.remarks import Remark
from sqlfe.schema import Field, Relationship, Role, Table
from sqlfe.traces import siblings
from sqlfe.traces.measures import MIN_ROWS, is_steady, latest
from sqlfe.warehouse import Warehouse
from sqlfe.warehouse.samples import Sample

Places = frozenset[str | tuple[str, str]]
Answer = TypeVar("Answer")


class Verdict(NamedTuple):
    """The `changes` to a column's `Field` or, without a column, to the `Table`."""

    table: str
    column: str | None
    changes: Mapping[str, Any]
    remark: Remark | None = None

    @property
    def place(self) -> str | tuple[str, str]:
        return self.table if self.column is None else (self.table, self.column)


def withheld(table: str, column: str | None, reason: str, remedy: str | None = None) -> Verdict:
    subject = table if column is None else f"{table}.{column}"
    remark = Remark.left_out(subject, reason, remedy or trusting(subject))
    return Verdict(table, column, {"withheld": reason}, remark)


def noted(
    table: str,
    column: str | None,
    reason: str,
    remedy: str = "",
    when: str = "it was known sooner",
    **changes: Any,
) -> Verdict:
    subject = table if column is None else f"{table}.{column}"
    return Verdict(table, column, changes, Remark(subject, reason, remedy, when if remedy else ""))


def trusting(subject: str) -> str:
    return f"trust={[subject]!r}"


def traced(sample: Sample, column: Field) -> np.ndarray:
    """A key can only be seen to come and go."""
    return sample[column.name] * (column.role is not Role.IDENTIFIER)


def _having(sample: Sample, name: str) -> Sample:
    is_missing = np.isnan(sample[name])
    return sample.take(np.flatnonzero(~is_missing)) if is_missing.any() else sample


@dataclass(frozen=True)
class Case:
    """A question, with the verdicts so far applied to its `context`.

    `names` are the tables within its reach. Its cutoffs lie in `span`, in days. What is `believed` has been
    declared, trusted or shown to be fixed, and is not tested.
    """

    wh: Warehouse
    context: Context
    names: tuple[str, ...]
    target: Sql | None
    where: Sql | None
    excluded: Places
    believed: Places
    span: tuple[float, float] = (np.inf, np.inf)
    verdicts: tuple[Verdict, ...] = ()
    answers: dict[Hashable, object] = field(default_factory=dict)

    def once(self, question: Hashable, answer: Callable[[], Answer]) -> Answer:
        """What tests share. The `question` must name every verdict that the answer rests on."""
        if question not in self.answers:
            self.answers[question] = answer()
        return cast(Answer, self.answers[question])

    def after(self, verdicts: Iterable[Verdict]) -> "Case":
        """The first verdict that withholds something is the last word on it."""
        tables = {table.name: table for table in self.context.schema.tables}
        kept: list[Verdict] = []
        for verdict in verdicts:
            table = tables[verdict.table]
            subject = table if verdict.column is None else table.field(verdict.column)
            if subject.withheld or (verdict.remark and verdict.place in self.believed | self.excluded):
                continue
            kept.append(verdict)
            changed = structs.replace(subject, **verdict.changes)
            if isinstance(changed, Field):
                changed = structs.replace(
                    table, fields=tuple(changed if f is subject else f for f in table.fields)
                )
            tables[table.name] = changed
        if not kept:
            return self
        schema = structs.replace(self.context.schema, tables=tuple(tables.values()))
        return replace(
            self, context=structs.replace(self.context, schema=schema), verdicts=(*self.verdicts, *kept)
        )

    @cached_property
    def tables(self) -> list[Table]:
        return [self.context.schema.table(name) for name in self.names]

    @cached_property
    def end(self) -> float:
        """The day of the latest row: the export is no older than that. Scheduled cutoffs may be later."""
        dated = [table for table in self.tables if self.clock(table)]
        root = self.context.schema.table(self.context.root)
        if len(dated) > 1 and not is_steady(self.wh.sample(root.name)[str(self.context.cutoff)]):
            dated.remove(root)
        ends = (latest(self.wh.sample(table.name)[str(self.clock(table))]) for table in dated)
        return max((end for end in ends if np.isfinite(end)), default=0.0)

    def clock(self, table: Table) -> str | None:
        """The time as of which a row's values are read."""
        return self.context.cutoff if table.name == self.context.root else table.time

    def made_with(self, table: Table) -> Relationship | None:
        """For undated rows, the link to the dated parent with the most rows, as an order is to its lines."""
        links = [
            r
            for r in self.context.schema.relationships
            if r.child == table.name
            and r.parent in self.names
            and self.clock(self.context.schema.table(r.parent))
        ]
        return None if self.clock(table) else max(links, key=lambda r: self.wh.rows(r.parent), default=None)

    def born(self, table: Table) -> str | None:
        """The time at which a row came to exist. A root row may be much older than its cutoff."""
        own = self.wh.schema.table(table.name).time
        return (
            own
            if table.name == self.context.root and own and self._is_older(table, own)
            else self.clock(table)
        )

    def _is_older(self, root: Table, name: str) -> bool:
        sample = self.wh.sample(root.name)
        return self.context.cutoff is not None and bool(np.all(sample[name] <= sample[self.context.cutoff]))

    def dated_rows(self, table: Table) -> tuple[Sample, np.ndarray | None]:
        """The sampled rows that have a time of birth, and those times, if the table has any."""
        sample, born = self.wh.sample(table.name), self.born(table)
        if born is None or born not in sample:
            return sample, None
        dated = self.once(("dated", table.name, born), lambda: _having(sample, born))
        return dated, dated[born] if len(dated) else None

    def codes(self, table: Table, key: tuple[str, ...]) -> np.ndarray:
        """Each sampled row's value of the key."""
        return self.once(("codes", table.name, key), lambda: self.wh.sample(table.name).keys(key))

    def is_shared(self, table: Table, key: tuple[str, ...], column: Field) -> bool:
        """Whether rows that share the key share the column's value too."""
        paired = self.once(("pairs", table.name, key), lambda: siblings.pairs(self.codes(table, key)))
        return siblings.is_shared(self.wh.sample(table.name)[column.name], paired)

    def is_asked(self, table: Table, name: str) -> bool:
        return table.name == self.context.root and name in (self.context.target, self.context.cutoff)

    def is_open(self, table: Table, column: Field) -> bool:
        """Whether the column could be read, and nothing yet says when it is known."""
        place = (table.name, column.name)
        is_settled = column.withheld or column.known_at or column.in_advance or column.role is Role.UNUSABLE
        return not (
            self.is_asked(table, column.name)
            or is_settled
            or place in self.believed
            or place in self.excluded
        )

    def values(self, table: Table, *, with_keys: bool = False) -> Iterator[Field]:
        """The open columns that are no times, in a table that is large enough to test."""
        if len(self.wh.sample(table.name)) >= MIN_ROWS:
            for column in table.fields:
                is_key = column.role is Role.IDENTIFIER and (not with_keys or column.name in table.key)
                if self.is_open(table, column) and not is_key and not column.storage.is_time:
                    yield column

    def stamps(self, table: Table) -> list[Field]:
        """The times that a row holds besides its own."""
        own = (self.clock(table), self.born(table))
        return [
            column
            for column in table.fields
            if column.storage.is_time and column.name not in own and not column.in_advance
        ]
