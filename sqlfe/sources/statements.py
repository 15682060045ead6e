"""The DuckDB statements that sources share: reading files, and putting tables in place."""

from sqlglot import exp

from sqlfe.compiler.syntax import Sql, aliased, fill, identifier, literal, table
from sqlfe.engines.duckdb import DuckDBEngine

_IS_VIEW = """SELECT table_type = 'VIEW' FROM information_schema.tables
    WHERE table_catalog = 'memory' AND table_schema = 'main' AND table_name = $name"""


def put(engine: DuckDBEngine, name: str, query: Sql, *, as_view: bool) -> exp.Table:
    """Create or replace a table or a view in the engine's own database."""
    place, kind = table("memory", "main", name), "VIEW" if as_view else "TABLE"
    if engine.run(fill(_IS_VIEW, name=literal(name))) == [(not as_view,)]:
        engine.run(f"DROP {'TABLE' if as_view else 'VIEW'} {place.sql('duckdb')}")
    engine.run(exp.Create(this=place, kind=kind, expression=query, replace=True).sql("duckdb", copy=False))
    return table(name)


def reader(function: str, paths: list[str], **options: Sql | str | int | dict[str, str]) -> exp.Table:
    """A call of one of DuckDB's functions that read files.

    >>> print(reader("read_csv", ["a.csv"], header=True, columns={"n": "BIGINT"}).sql("duckdb"))
    READ_CSV('a.csv', header = TRUE, columns = {'n': 'BIGINT'})
    """
    files = literal(paths[0]) if len(paths) == 1 else exp.Array(expressions=[literal(p) for p in paths])
    named = [exp.EQ(this=exp.var(option), expression=_constant(value)) for option, value in options.items()]
    return exp.Table(this=exp.Anonymous(this=function, expressions=[files, *named]))


def _constant(value: Sql | str | int | dict[str, str]) -> Sql:
    if isinstance(value, dict):
        pairs = [
            exp.PropertyEQ(this=identifier(key), expression=literal(text)) for key, text in value.items()
        ]
        return exp.Struct(expressions=pairs)
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    return value if isinstance(value, exp.Expr) else literal(value)


def in_place_of(reference: exp.Table, source: Sql) -> Sql:
    """`source`, with the name, the joins and the other clauses that a query gave `reference`."""
    stand_in = aliased(source, reference.name)
    for part in ("alias", "joins", "pivots", "sample"):
        if reference.args.get(part):
            stand_in.set(part, reference.args[part])
    return stand_in
