"""Matching what a feature set needs with the tables at hand."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa
from msgspec.structs import replace
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.reading import Tables
from sqlfe.compiler.syntax import Sql, fill
from sqlfe.errors import SchemaError, TaskError, suggest
from sqlfe.features import requirements
from sqlfe.features.root_rows import RootRows
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from sqlfe.schema import Field, Relationship, Role, Schema, Storage
from sqlfe.warehouse import Warehouse


@dataclass
class Binding:
    """The types that the needed columns have now. A `blank` column is all NULL, so its type is moot.

    In `blank`, as in `needs.read`, the table None stands for the rows being scored.
    """

    context: Context
    own: dict[str, Storage] = field(default_factory=dict)
    blank: set[tuple[str | None, str]] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, needs: Tables, root_rows: RootRows, wh: Warehouse | None) -> Self:
        """Without a warehouse, the tables are taken to be as they were in training."""
        context = needs.context
        binding, tables = cls(context), {}
        for table in [None, *related_tables(needs)]:
            saved = context.schema.table(table or context.root)
            wanted = [saved.field(name) for name in sorted(n for t, n in needs.read if t == table)]
            if table is None and root_rows.columns is not None:
                binding.own = binding._matched(
                    None, root_rows.label, wanted, root_rows.columns, root_rows, wh
                )
            elif table is None:
                binding.own = dict(root_rows.added)
            elif wh is not None and table not in wh.tables:
                binding.problems.append(f"The features need a table {table!r}. {suggest(table, wh.tables)}")
            elif wh is not None:
                now = binding._matched(table, table, wanted, wh.columns(table), root_rows, wh)
                fields = tuple(replace(f, storage=now.get(f.name, f.storage)) for f in saved.fields)
                tables[table] = replace(saved, fields=fields)
        schema = Schema(
            tuple(tables.get(t.name, t) for t in context.schema.tables), context.schema.relationships
        )
        binding.context = replace(context, schema=schema)
        binding.own = {f.name: f.storage for f in context.schema.table(context.root).fields} | binding.own
        return binding

    def compiler(self, source: Callable[[str], exp.Table], dialect: str, root_rows: RootRows) -> Compiler:
        require(self.problems)
        return Compiler(
            self.context, source, dialect, root_rows.columns or (), own=self.own, blank=self.blank
        )

    def _matched(
        self,
        table: str | None,
        label: str,
        wanted: Iterable[Field],
        found: Mapping[str, Storage],
        root_rows: RootRows,
        wh: Warehouse | None,
    ) -> dict[str, Storage]:
        def is_blank(name: str) -> bool:
            if wh is None or table is not None:
                return wh is not None and wh.is_blank(label, name)
            return not _scalar(wh, "COUNT($x)", root_rows.query, name).as_py()

        usable = {}
        for saved in wanted:
            name = saved.name
            if name not in found:
                self.problems.append(f"The features need the column {label}.{name}. {suggest(name, found)}")
            elif _can_stand_in(found[name], saved):
                usable[name] = found[name]
            elif is_blank(name):
                self.blank.add((table, name))
            else:
                self.problems.append(
                    f"Column {label}.{name} held {saved.storage} and now holds {found[name]}. Cast it back."
                )
        return usable


def related_tables(needs: Tables) -> list[str]:
    """The tables that are read besides the rows being scored."""
    return sorted({table for table, _ in needs.read if table is not None})


def key_problems(
    wh: Warehouse, formulas: Iterable[Node], needs: Tables, root_rows: RootRows, binding: Binding
) -> Iterator[str]:
    """A sentence for each join that would repeat rows, or match the wrong ones."""
    for table, link in requirements.joins(formulas):
        try:
            if link in needs.lookups:
                wh.check_parent(link.table, link.other, history=False)
            if table is not None:
                wh.check_link(Relationship(link.table, table, link.other, link.own), history=True)
        except SchemaError as error:
            yield str(error)
        for own, other in zip(link.own, link.other, strict=True):
            if table is None and not {(None, own), (link.table, other)} & binding.blank:
                yield from _rounding_problems(wh, root_rows, own, link.table, other)


def require(problems: Iterable[str]) -> None:
    if problems := list(dict.fromkeys(problems)):
        raise SchemaError(" ".join(problems[:5]))


def require_cutoffs(wh: Warehouse, context: Context, rows: Sql) -> None:
    if missing := _scalar(wh, "COUNT(*) - COUNT($x)", rows, str(context.cutoff)).as_py():
        raise TaskError(
            f"{context.root}.{context.cutoff} is NULL in {missing:,} rows, and each row needs a cutoff. "
            "Fill them in, or leave them out with `where`."
        )


def _rounding_problems(
    wh: Warehouse, root_rows: RootRows, name: str, table: str, other: str
) -> Iterator[str]:
    """Whole numbers are compared with floats as floats, and large ones then run together."""
    own, theirs = (root_rows.columns or {})[name], wh.columns(table)[other]
    if own is theirs or Storage.FLOAT not in (own, theirs):
        return
    floating = (root_rows.query, name) if own is Storage.FLOAT else (wh.source(table), other)
    exact_below = 2**24 if _scalar(wh, "MAX($x)", *floating).type == pa.float32() else 2**53
    largest = _scalar(wh, "MAX(ABS(CAST($x AS DOUBLE))) FILTER (WHERE NOT ISNAN($x))", root_rows.query, name)
    if (largest.as_py() or 0) >= exact_below:
        yield (
            f"The keys {root_rows.label}.{name} ({own}) and {table}.{other} ({theirs}) are too large for "
            "floating point to tell apart. Give both the same type."
        )


def _scalar(wh: Warehouse, template: str, rows: Sql, name: str) -> pa.Scalar:
    value = fill(template, x=syntax.column(name))
    return wh.engine.fetch(syntax.select({"value": value}, syntax.aliased(rows, "rows")))["value"][0]


def _can_stand_in(storage: Storage, saved: Field) -> bool:
    was = saved.storage
    # As a category, 1 is spelt otherwise than true or 1.00.
    spelt_apart = {Storage.BOOLEAN, Storage.DECIMAL} if saved.role is Role.CATEGORY else {Storage.BOOLEAN}
    if storage is Storage.OTHER or (saved.role is not Role.NUMBER and spelt_apart & {was, storage}):
        return was is storage
    return (storage.is_number, storage.is_time) == (was.is_number, was.is_time)
