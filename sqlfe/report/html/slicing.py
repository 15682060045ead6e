"""One query for all the features, cut up so that the page can put together the query of any few.

The pieces that can go are the steps, their columns and their LEFT JOINs, which in compiled SQL never add
rows. A piece stays if a chosen feature reads it, directly or through other pieces.
"""

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from sqlfe.compiler.dialects.rewriting import rewritten
from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql

# Lone surrogates, other than the one that `render` uses, mark the pieces: no name or value can hold one.
_START, _END, _END_AFTER_COMMA = "\udb00", "\udb01", "\udb02"
_OPENING = f"{_START}\\d+{_START}"
_ALWAYS = 0


class Slices(NamedTuple):
    """`fragments` are the query's text in order, each with its piece. `needs` lists each feature's pieces.

    The query of some features is the text of all the pieces that they need.
    """

    fragments: list[tuple[int, str]]
    needs: list[list[int]]


def sliced(query: exp.Select, features: int, dialect: str, sources: Container[str]) -> Slices:
    """The last columns of `query` are its `features`. Steps named in `sources` are the user's own SQL."""
    copy = rewritten(query, [])
    assert isinstance(copy, exp.Select)
    columns = copy.selects[len(copy.selects) - features :]
    pieces = _Pieces(copy, columns, sources)
    needs = [pieces.needed_by(column) for column in columns]
    pieces.mark()
    return Slices(list(_fragments(render(copy, dialect, pretty=True))), needs)


class _Pieces:
    """The numbered pieces of a query, and which others each one reads."""

    def __init__(self, query: exp.Select, features: Sequence[Sql], sources: Container[str]) -> None:
        self._query = query
        self._steps = {step.alias: step for step in query.ctes}
        self._last = self._steps[query.args["from_"].name]
        bodies = (step.this for step in query.ctes if step.alias not in sources)
        selects = [select for body in (query, *bodies) for select in _reducible(body)]
        self._columns = {id(s): {column.alias_or_name: column for column in s.selects} for s in selects}
        self._stars = {id(s): [column for column in s.selects if column.is_star] for s in selects}
        self._sources: dict[int, dict[str, Sql]] = {}
        # The first of each list stays, so that the others can take their commas with them.
        columns = [column for select in selects[1:] for column in select.selects[1:] if not column.is_star]
        joins = [join for select in selects for join in select.args.get("joins") or () if join.side == "LEFT"]
        self._names = {column.alias_or_name for column in columns}
        hidden = (name for star in self._stars[id(query)] for name in _hidden(star)[1:])
        helpers = {column.alias for column in columns}
        self._exclusions = {name.name: name for name in hidden if name.name in helpers}
        steps = (step for step in query.ctes if step is not self._last)
        self._nodes = [query, *features, *steps, *columns, *joins, *self._exclusions.values()]
        self._numbers = {id(node): number for number, node in enumerate(self._nodes)}
        self._reads = [set(map(self._piece, self._read_by(node))) for node in self._nodes]

    def needed_by(self, column: Sql) -> list[int]:
        found: set[int] = set()
        waiting = {_ALWAYS, self._piece(column)}
        while waiting:
            found |= waiting
            waiting = set().union(*(self._reads[piece] for piece in waiting)) - found
        return sorted(found)

    def mark(self) -> None:
        """Change the query, so that its text shows where the pieces are."""
        leading = {id(step) for step in self._query.ctes[: self._last.index]}
        for number, node in enumerate(self._nodes[1:], 1):
            end = _END_AFTER_COMMA if id(node) in leading else _END
            node.replace(tag := exp.Tag(prefix=f"{_START}{number}{_START}", postfix=end))
            tag.set("this", node)

    def _piece(self, node: Sql) -> int:
        while id(node) not in self._numbers:
            assert node.parent
            node = node.parent
        return self._numbers[id(node)]

    def _read_by(self, piece: Sql) -> Iterator[Sql]:
        def is_another(node: Sql) -> bool:
            return node is not piece and id(node) in self._numbers

        yield piece.parent or piece
        if isinstance(piece, exp.Alias) and piece.alias in self._exclusions:
            yield self._exclusions[piece.alias]
        for node in piece.walk(prune=is_another):
            if not is_another(node):
                yield from self._named_by(node)

    def _named_by(self, node: Sql) -> Iterator[Sql]:
        select = node.parent
        if isinstance(node, exp.Table) and not node.db and node.name in self._steps:
            yield self._steps[node.name]
        elif isinstance(node, exp.Column | exp.Star) and node.is_star and isinstance(select, exp.Select):
            yield from self._origins(node)
            if select is self._query or id(select) not in self._columns:
                for name in self._names - {name.name for name in _hidden(node)}:
                    yield from self._behind(node, name)
        elif isinstance(node.parent, exp.Star):
            yield from self._behind(node.find_ancestor(exp.Column) or node.parent, node.name)
        elif isinstance(node, exp.Column) or (isinstance(node, exp.Identifier) and node.arg_key == "using"):
            yield from self._behind(node, node.name)
            if not node.text("table") and node.name in (own := self._columns.get(id(node.parent_select), {})):
                yield own[node.name]

    def _origins(self, column: Sql) -> list[Sql]:
        """The items of FROM and JOIN that a column or a star may come from."""
        select, table = column.parent_select, column.text("table")
        if select is None:
            return []
        if id(select) not in self._sources:
            self._sources[id(select)] = {item.alias_or_name: item for item in _items(select)}
        items = self._sources[id(select)]
        return [items[table]] if table in items else list(items.values())

    def _behind(self, column: Sql, name: str) -> Iterator[Sql]:
        """What `column`, which may be a star, needs to give a value for `name`."""
        for item in self._origins(column):
            inner = self._steps[item.name].this if item.name in self._steps else _subquery(item)
            if id(inner) not in self._columns:
                yield item
            elif name in self._columns[id(inner)]:
                yield from (item, self._columns[id(inner)][name])
            elif found := [node for star in self._stars[id(inner)] for node in self._behind(star, name)]:
                yield from (item, *found)


def _reducible(query: Sql | None) -> Iterator[exp.Select]:
    """`query` and the subqueries in its FROM, as far as they give the same rows with fewer columns."""
    if isinstance(query, exp.Select) and not query.args.get("distinct"):
        group = query.args.get("group")
        if not group or not (group.args.get("all") or any(key.is_number for key in group.expressions)):
            yield query
            for item in _items(query):
                yield from _reducible(_subquery(item))


def _items(select: exp.Select) -> list[Sql]:
    clauses = (select.args.get("from_"), *(select.args.get("joins") or ()))
    return [clause.this for clause in clauses if clause]


def _subquery(item: Sql) -> Sql | None:
    wrapped = item.this if isinstance(item, exp.Table) else item
    return wrapped.this if isinstance(wrapped, exp.Subquery) else None


def _hidden(star: Sql) -> list[Sql]:
    return (star.this if isinstance(star, exp.Column) else star).args.get("except_") or []


def _fragments(marked: str) -> Iterator[tuple[int, str]]:
    """Each stretch of text with the innermost piece around it. A piece takes one comma beside it."""
    marked = re.sub(f"{_END_AFTER_COMMA}(,\\s*)", f"\\1{_END}", marked)
    marked = re.sub(f"(,\\s*)({_OPENING})", r"\2\1", marked)
    around = [_ALWAYS]
    for text in filter(None, re.split(f"({_OPENING}|{_END})", marked)):
        if text == _END:
            around.pop()
        elif text[0] == _START:
            around.append(int(text[1:-1]))
        else:
            yield around[-1], text
