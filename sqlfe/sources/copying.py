"""Tables that DuckDB cannot read where they lie. A column is copied when a query first needs it.

Until then the table is a view in which that column raises an error, so a missed one cannot read as NULL.
"""

import re
import uuid
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.dialects.rewriting import rewritten
from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql, column, fill, identifier, literal, select, table
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.errors import EngineError, OutOfRoomError, SourceError
from sqlfe.sources.statements import in_place_of, put

HEAD_ROWS = 1_000
# Explaining a longer query takes more time than a few spare columns do.
_LONGEST_EXPLAINED = 100_000
_WHOLE_TABLE = (
    *(exp.Where, exp.Join, exp.Group, exp.Order, exp.Distinct, exp.Offset, exp.TableSample),
    *(exp.AggFunc, exp.Anonymous, exp.Window, exp.SetOperation, exp.Explode, exp.CTE),
)

Batches = Generator[pa.Table, None, None]
# From the columns that are wanted, and perhaps a limit on the rows.
Read = Callable[[Sequence[str], int | None], Batches]


@dataclass
class _Copy:
    """The columns of its `head` and `body` are called by `marks`, which stand out in a query's plan."""

    name: str
    types: Mapping[str, str | None]
    read: Read
    order: Sequence[str]
    stem: str
    present: set[str] = field(default_factory=set)
    cost: int = 0

    def __post_init__(self) -> None:
        self.head, self.body = f"{self.stem}_head", f"{self.stem}_body"
        self.marks = {name: f"{self.stem}_{at}_" for at, name in enumerate(self.types)}

    def rows(self, stored: str) -> exp.Select:
        return select(
            {name: column(mark) for name, mark in self.marks.items()}, table("memory", "main", stored)
        )


class Copies:
    """The copies on one engine."""

    def __init__(self, engine: DuckDBEngine) -> None:
        self._engine, self._partial = engine, dict[str, _Copy]()
        self._stems: dict[str, str] = {}
        engine.prepare = self.prepare

    def add(self, name: str, types: Mapping[str, str | None], read: Read, order: Sequence[str]) -> None:
        self._partial.pop(name.lower(), None)
        stem = self._stems.setdefault(name, f"sqlfe_{uuid.uuid4().hex[:12]}")
        copy = _Copy(name, types, read, order, stem)
        if self._fill(copy.head, copy, list(types), HEAD_ROWS) < HEAD_ROWS:
            put(self._engine, name, copy.rows(copy.head), as_view=False)
        else:
            self._show(copy)
            self._partial[name.lower()] = copy

    def prepare(self, query: Sql) -> Sql:
        """Copy what `query` reads. If the first rows are all that it wants, point it at those instead."""
        if not self._partial:
            return query
        with self._engine.statement_lock:
            nodes = [node for node in query.find_all(exp.Table) if isinstance(node.this, exp.Identifier)]
            names = {node.name.lower() for node in nodes} & self._partial.keys()
            if not names:
                return query
            on_heads = rewritten(query, [{exp.Table: self._to_head}])
            if (
                len(nodes) == 1
                and _wants_first_rows(query)
                and not any(self._partial[name].present for name in names)
            ):
                return on_heads
            plan = (
                None
                if any(step.alias.lower() in names for step in query.find_all(exp.CTE))
                else self._plan(on_heads)
            )
            for name in sorted(names):
                copy = self._partial[name]
                marked = set(re.findall(rf"{copy.stem}_\d+_", plan or ""))
                self._ensure(
                    name, copy, {n for n, mark in copy.marks.items() if plan is None or mark in marked}
                )
        return query

    def _to_head(self, node: exp.Table) -> Sql:
        if (copy := self._partial.get(node.name.lower())) is None:
            return node
        return in_place_of(node, copy.rows(copy.head))

    def _plan(self, query: Sql) -> str | None:
        """It names the columns that are scanned, once DuckDB may conclude nothing from the head's values."""
        if len(text := render(query, "duckdb")) > _LONGEST_EXPLAINED:
            return None
        self._engine.run("SET disabled_optimizers = 'statistics_propagation,filter_pushdown'")
        try:
            return str(self._engine.run(f"EXPLAIN (FORMAT json) {text}"))
        except EngineError:
            return None
        finally:
            self._engine.run("RESET disabled_optimizers")

    def _ensure(self, name: str, copy: _Copy, needed: set[str]) -> None:
        if copy.present and needed <= copy.present:
            return
        wanted = (needed | copy.present | set(copy.order)) or set(list(copy.types)[:1])
        # Rows are only sure to line up within one read, so more columns mean reading all of them again.
        # Once that has cost as much as the whole table, the whole table is read.
        if copy.cost + len(wanted) > len(copy.types):
            wanted = set(copy.types)
        self._fill(copy.body, copy, [n for n in copy.types if n in wanted], None)
        copy.present, copy.cost = wanted, copy.cost + len(wanted)
        self._show(copy)
        if len(wanted) == len(copy.types):
            del self._partial[name]

    def _show(self, copy: _Copy) -> None:
        name = copy.name
        types = self._engine.types(table("memory", "main", copy.head))
        absent = render(
            fill("ERROR($why)", why=literal(f"Table {name!r} has not been copied yet.")), "duckdb"
        )
        values = [
            (mark if n in copy.present else f"CAST({absent} AS {types[mark]})")
            + f" AS {identifier(n).sql('duckdb')}"
            for n, mark in copy.marks.items()
        ]
        rows = f"memory.main.{copy.body}" if copy.present else f"range(1) WHERE {absent}"
        put(self._engine, name, exp.Var(this=f"SELECT {', '.join(values)} FROM {rows}"), as_view=True)

    def _fill(self, stored: str, copy: _Copy, columns: Sequence[str], limit: int | None) -> int:
        """One batch is in Python's memory at a time, and the table is replaced only once it is whole."""
        engine, draft, count = self._engine, f"memory.main.{copy.stem}_draft", 0
        values = ", ".join(
            f"{f'CAST(c{at} AS {copy.types[n]})' if copy.types[n] else f'c{at}'} AS {copy.marks[n]}"
            for at, n in enumerate(columns)
        )
        try:
            with closing(copy.read(columns, limit)) as batches:
                for number, batch in enumerate(batches):
                    start = f"INSERT INTO {draft}" if number else f"CREATE OR REPLACE TABLE {draft} AS"
                    rows = batch.slice(0, limit and limit - count)
                    with engine.lent(
                        rows.rename_columns([f"c{at}" for at in range(len(columns))]), "sqlfe_batch"
                    ):
                        engine.run(f"{start} SELECT {values} FROM sqlfe_batch")
                    if (count := count + len(rows)) == limit:
                        break
        except OutOfRoomError:
            raise
        except EngineError as error:
            said = str(error)
            for at, n in enumerate(columns):
                said = re.sub(rf"column c{at}\b", lambda _: f"column {n!r}", said)  # noqa: B023
            raise SourceError(f"A value cannot be copied. {said}") from error
        if copy.order:
            keys = ", ".join(copy.marks[n] for n in copy.order)
            engine.run(f"CREATE OR REPLACE TABLE {draft} AS FROM {draft} ORDER BY {keys}")
        engine.run(
            f"BEGIN; DROP TABLE IF EXISTS memory.main.{stored}; "
            f"ALTER TABLE {draft} RENAME TO {stored}; COMMIT"
        )
        return count


def _wants_first_rows(query: Sql) -> bool:
    limit = query.args.get("limit")
    if not isinstance(query, exp.Select) or limit is None or query.find(*_WHOLE_TABLE):
        return False
    return limit.expression.is_int and int(limit.expression.name) <= HEAD_ROWS
