"""Tables whose text columns read as small codes, which are several times faster to join, test and count."""

from collections.abc import Iterable, Iterator, Sequence

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.query import Compiler
from sqlfe.computing.examples import Examples
from sqlfe.formula.nodes import Aggregate, Column, Node, Route
from sqlfe.formula.operator import Kind
from sqlfe.schema import Storage

# Listing a column's values takes a scan, which only so many joined rows repay.
_LEAST_JOINED = 50_000
_SCANNED_PER_JOINED = 4


def with_codes(examples: Examples, route: Route, values: Sequence[Node], joined: int) -> Compiler:
    """A compiler for `values` on about so many `joined` rows at the end of `route`."""
    wh, tables = examples.wh, examples.template.tables
    schema = examples.context.schema
    keys = {(r.child, name) for r in schema.relationships for name in r.child_key}
    keys |= {(r.parent, name) for r in schema.relationships for name in r.parent_key}
    casts: dict[str, list[exp.Alias]] = {}
    for table, name in dict.fromkeys(_categories(route[-1].table, values)) if joined >= _LEAST_JOINED else ():
        if (
            schema.table(table).field(name).storage is Storage.TEXT
            and (table, name) not in keys
            and (table, name) not in tables.blank
            and wh.rows(table) <= _SCANNED_PER_JOINED * joined
            and (kind := wh.engine.code_type(tables.source(table), name))
        ):
            cast = exp.Cast(this=syntax.column(name), to=kind)
            casts.setdefault(table, []).append(exp.Alias(this=cast, alias=syntax.identifier(name)))
    return examples.template.another(
        {
            table: syntax.as_table(
                syntax.select({}, syntax.aliased(tables.source(table), table), first=[exp.Star(replace=each)])
            )
            for table, each in casts.items()
        }
    )


def _categories(table: str, values: Iterable[Node]) -> Iterator[tuple[str, str]]:
    for value in values:
        if isinstance(value, Column) and value.kind is Kind.CATEGORY:
            yield value.via[-1].table if value.via else table, value.name
        yield from _categories(
            value.route[-1].table if isinstance(value, Aggregate) else table, value.children
        )
