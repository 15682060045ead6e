"""Tables whose categories read as small codes, which are several times faster to join, test and count."""

from collections.abc import Iterable, Iterator, Sequence

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.reading import as_text
from sqlfe.compiler.syntax import Sql
from sqlfe.computing.examples import Examples
from sqlfe.formula.nodes import Aggregate, Column, Node, Route
from sqlfe.formula.operator import Kind
from sqlfe.schema import Storage

# Listing a column's values takes a scan, which only so many joined rows repay.
_LEAST_JOINED = 50_000
_SCANNED_PER_JOINED = 4.0
# A number must be spelt out to be coded, which pays only if it is then joined several times.
_SPELT_PER_JOINED = 0.25


def with_codes(examples: Examples, route: Route, values: Sequence[Node], joined: int) -> Compiler:
    """A compiler for `values` on about so many `joined` rows at the end of `route`."""
    wh, tables = examples.wh, examples.template.tables
    added: dict[str, dict[str, Sql]] = {}
    coded: dict[tuple[str, str], str] = {}
    for table, name in dict.fromkeys(_categories(route[-1].table, values)) if joined >= _LEAST_JOINED else ():
        storage = examples.context.schema.table(table).field(name).storage
        most = (_SCANNED_PER_JOINED if storage is Storage.TEXT else _SPELT_PER_JOINED) * joined
        if (table, name) in tables.blank or wh.rows(table) > most:
            continue
        text = as_text(syntax.column(name), storage, tables.dialect)
        if kind := wh.engine.code_type(tables.source(table), name, text):
            coded[table, name] = code = f"__sqlfe_code{len(coded)}"
            added.setdefault(table, {})[code] = exp.Cast(this=text, to=kind)
    sources = {
        table: syntax.as_table(
            syntax.select(codes, syntax.aliased(tables.source(table), table), first=[syntax.star()])
        )
        for table, codes in added.items()
    }
    return examples.template.another(sources, coded)


def _categories(table: str, values: Iterable[Node]) -> Iterator[tuple[str, str]]:
    for value in values:
        if isinstance(value, Column) and value.kind is Kind.CATEGORY:
            yield value.via[-1].table if value.via else table, value.name
        below = value.route[-1].table if isinstance(value, Aggregate) else table
        yield from _categories(below, value.children)
