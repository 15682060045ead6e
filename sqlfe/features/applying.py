"""Computing features on a warehouse."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.syntax import Sql, fill
from sqlfe.errors import SchemaError, TaskError
from sqlfe.features import requirements
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from sqlfe.warehouse import Warehouse

POSITION = "__position"


def transform(
    wh: Warehouse, context: Context, features: Mapping[str, Node], where: str | None, rows: Any
) -> pa.Table:
    with feature_query(wh, context, features, where, rows) as query:
        result = wh.engine.fetch(query)
    # Arrow reorders a wide table much faster than SQL sorts it.
    order = pc.sort_indices(result[POSITION])
    return result.drop_columns(POSITION).take(order)


@contextmanager
def feature_query(
    wh: Warehouse, context: Context, features: Mapping[str, Node], where: str | None, rows: Any
) -> Iterator[exp.Select]:
    """The checked query for the root's columns, each row's POSITION, and the features."""
    with wh.engine.scratch():
        root = wh.source(context.root) if rows is None else wh.engine.store(_as_arrow(rows))
        own = wh.engine.describe(root)
        found = {
            table.name: {field.name: field.storage for field in table.fields} for table in wh.schema.tables
        }
        needed = requirements.reads(context, features.values())
        found[context.root] = found.get(context.root, {}) | own
        requirements.require(requirements.mismatches(context, needed.columns_read, found))
        if clash := sorted(features.keys() & {name.lower() for name in own}):
            raise SchemaError(f"The rows already have a column {clash[0]!r}. Drop it, or rename the feature.")
        for link in needed.lookups:
            wh.check_parent(link.table, link.other)
        chosen = syntax.select(
            {POSITION: fill("ROW_NUMBER() OVER ()")},
            syntax.aliased(root, context.root),
            where=[] if where is None else [syntax.user_sql(where, "condition")],
            first=[exp.Star()],
        )
        if context.cutoff in own:
            require_cutoffs(wh, context, chosen)
        compiler = Compiler(requirements.rebound(context, found), wh.source, wh.engine.dialect, reserved=own)
        yield compiler.features(features, root=chosen)


def require_cutoffs(wh: Warehouse, context: Context, rows: Sql) -> None:
    query = fill(
        "SELECT COUNT(*) AS n FROM $rows WHERE $x IS NULL", rows=rows, x=syntax.column(str(context.cutoff))
    )
    if missing := wh.engine.fetch(query)["n"][0].as_py():
        raise TaskError(
            f"{context.root}.{context.cutoff} is NULL in {missing:,} rows, and each row needs a cutoff. "
            "Fill them in, or leave them out with `where`."
        )


def _as_arrow(rows: Any) -> pa.Table:
    try:
        return pa.table(rows)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise TaskError(f"`rows` must be an Arrow, pandas or Polars table: {error}") from error
