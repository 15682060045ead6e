"""Small builders of sqlglot trees. Users' names and values enter SQL only through these.

Trees share nodes instead of copying them, which is several times faster. So treat a tree as
immutable: build a new one around it rather than calling sqlglot's editing methods.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from sqlfe.errors import TaskError

Sql = exp.Expr


@lru_cache(maxsize=4096)
def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


@lru_cache(maxsize=4096)
def column(name: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=identifier(name), table=None if table is None else identifier(table))


def star(table: str | None = None, without: Sequence[str] = ()) -> Sql:
    every = exp.Star(except_=[column(name) for name in without] or None)
    return every if table is None else exp.Column(this=every, table=identifier(table))


def table(*parts: str) -> exp.Table:
    """A table from its name, or its schema and name, or its catalogue, schema and name."""
    return exp.Table(**dict(zip(("this", "db", "catalog"), map(identifier, reversed(parts)), strict=False)))


def aliased(source: Sql, alias: str) -> Sql:
    """A table or a query as an item of FROM or JOIN."""
    label = exp.TableAlias(this=identifier(alias))
    if isinstance(source, exp.Table):
        return exp.Table(**{**source.args, "alias": label})
    return exp.Subquery(this=source, alias=label)


def as_table(query: Sql) -> exp.Table:
    """A query, to stand wherever a table's name may."""
    return exp.Table(this=exp.Subquery(this=query))


def literal(value: float | str | None) -> Sql:
    """A constant. Fractions take the exponent form, which every engine reads as the same double."""
    if value is None:
        return exp.Null()
    if isinstance(value, str):
        return exp.Literal(this=value, is_string=True)
    digits = str(int(abs(value))) if value == int(value) and abs(value) < 2**31 else repr(abs(float(value)))
    if "." in digits and "e" not in digits:
        digits += "e0"
    number = exp.Literal(this=digits, is_string=False)
    return exp.Neg(this=number) if value < 0 else number


def integer(value: int) -> Sql:
    """A whole number of up to 64 bits."""
    return exp.Literal.number(value)


def all_of(conditions: Iterable[Sql]) -> Sql | None:
    """The conjunction of `conditions`, or None if there are none."""
    result = None
    for condition in conditions:
        condition = exp.Paren(this=condition) if isinstance(condition, exp.Or) else condition
        result = condition if result is None else exp.And(this=result, expression=condition)
    return result


def join(source: Sql, on: Iterable[Sql], side: str | None = None) -> exp.Join:
    return exp.Join(this=source, on=all_of(on) or exp.true(), side=side)


def counting(name: str, count: int) -> exp.Join:
    """Joins each row to the numbers below `count`, in a column of that `name`."""
    rows = [exp.Tuple(expressions=[integer(number)]) for number in range(count)]
    alias = exp.TableAlias(this=identifier("numbers"), columns=[identifier(name)])
    return exp.Join(this=exp.Values(expressions=rows, alias=alias), kind="CROSS")


def union_all(first: Sql, second: Sql) -> Sql:
    return exp.Union(this=first, expression=second, distinct=False)


def select(
    values: Mapping[str, Sql],
    source: Sql,
    *,
    joins: Sequence[exp.Join] = (),
    where: Iterable[Sql] = (),
    group: Sequence[Sql] = (),
    order: Sequence[Sql] = (),
    limit: int | None = None,
    distinct: bool = False,
    first: Sequence[Sql] = (),
) -> exp.Select:
    """SELECT `first` (such as a star), then each of `values` under its name."""
    named = [
        value
        if isinstance(value, exp.Column) and value.name == name
        else exp.Alias(this=value, alias=identifier(name))
        for name, value in values.items()
    ]
    condition = all_of(where)
    return exp.Select(
        expressions=[*first, *named],
        distinct=exp.Distinct() if distinct else None,
        from_=exp.From(this=aliased(source, "source") if isinstance(source, exp.Select) else source),
        joins=list(joins),
        where=None if condition is None else exp.Where(this=condition),
        group=exp.Group(expressions=list(group)) if group else None,
        order=exp.Order(expressions=[exp.Ordered(this=key) for key in order]) if order else None,
        limit=None if limit is None else exp.Limit(expression=literal(limit)),
    )


def with_steps(steps: Mapping[str, Sql], query: exp.Select) -> exp.Select:
    """`query` after a chain of named CTEs."""
    ctes = [exp.CTE(this=step, alias=exp.TableAlias(this=identifier(name))) for name, step in steps.items()]
    return exp.Select(**{**query.args, "with_": exp.With(expressions=ctes)}) if ctes else query


def fill(template: str, dialect: str = "duckdb", /, **slots: Sql | Sequence[Sql]) -> Any:
    """The tree of a constant SQL `template`, with each `$slot` replaced by a tree or a list of them.

    >>> fill("2 * $x", x=fill("$a + 1", a=column("a b"))).sql()
    '2 * ("a b" + 1)'
    """
    return _instantiate(_parsed(template, dialect), slots)


@cache
def _parsed(template: str, dialect: str) -> Sql:
    return sqlglot.parse_one(template, read=dialect)


def _instantiate(node: Any, slots: Mapping[str, Sql | Sequence[Sql]]) -> Any:
    if isinstance(node, list):
        items = (_instantiate(item, slots) for item in node)
        return [part for item in items for part in (item if isinstance(item, list | tuple) else [item])]
    if isinstance(node, exp.Placeholder | exp.Parameter):
        value = slots[node.name]
        return exp.Paren(this=value) if _needs_parentheses(value, node.parent) else value
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Placeholder | exp.Parameter):
        source: Any = slots[node.this.name]
        return aliased(source, node.alias or node.this.name)
    if not isinstance(node, exp.Expr) or isinstance(node, exp.DataType):
        return node
    return type(node)(**{key: _instantiate(value, slots) for key, value in node.args.items()})


def _needs_parentheses(value: object, parent: Sql | None) -> bool:
    return _is_operator(value) and _is_operator(parent)


def _is_operator(node: object) -> bool:
    if isinstance(node, exp.Connector | exp.AtTimeZone):
        return True
    operators = exp.Binary | exp.Unary | exp.Predicate
    return isinstance(node, operators) and not isinstance(node, exp.Paren | exp.Func)


def user_sql(text: str, what: str) -> Sql:
    """One expression that the user wrote in SQL, such as a `where` condition."""
    if not isinstance(text, str):
        raise TaskError(f"The {what} must be SQL text, not {text!r}.")
    try:
        trees = sqlglot.parse(text, read="duckdb")
    except (SqlglotError, RecursionError) as error:
        raise TaskError(f"The {what} {text!r} is not valid SQL.") from error
    if len(trees) != 1 or not isinstance(trees[0], exp.Condition):
        raise TaskError(f"The {what} {text!r} must be one SQL expression.")
    return trees[0]
