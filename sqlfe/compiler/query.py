"""Whole queries: a chain of named steps from the stored tables to one row for each root row."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlglot import exp

from sqlfe.compiler import syntax, timeline
from sqlfe.compiler.dialects import dialect_named
from sqlfe.compiler.expressions import Known, expression, is_joined, shared_layers
from sqlfe.compiler.grouping import Rows, grouped
from sqlfe.compiler.learned import look_up
from sqlfe.compiler.lookback import last_instants, looking_back
from sqlfe.compiler.merging import merging, slug
from sqlfe.compiler.reading import REQUESTS, Reader, Tables
from sqlfe.compiler.syntax import Sql, fill
from sqlfe.errors import FormulaError
from sqlfe.formula.context import Context
from sqlfe.formula.names import Namer, safe_stem
from sqlfe.formula.nodes import Aggregate, Column, Cutoff, Learned, Node, Recency, RootValue, Route
from sqlfe.formula.operator import Kind, Over
from sqlfe.formula.stems import stem
from sqlfe.plan import needs
from sqlfe.plan.availability import Clock, Instant
from sqlfe.plan.batches import common_tests, pack
from sqlfe.plan.steps import Join, Merging, shape_name, steps, tiled, values_read, whole
from sqlfe.schema import Storage

# An aggregate takes up to ten columns on its way, and PostgreSQL allows a step 1,664.
_WIDEST_MERGE = 150


@dataclass
class _Scope:
    """The rows of one table as a FROM clause. Below the root, `keys` say whose rows they are."""

    label: str
    reader: Reader
    source: Sql
    joins: list[exp.Join] = field(default_factory=list)
    where: list[Sql] = field(default_factory=list)
    keys: Sequence[str] = ()
    given: Mapping[Node, str] = field(default_factory=dict)


@dataclass
class _Values:
    """A step, the steps joined to it, and the formulas that can be read from them."""

    step: str
    known: dict[Node, Sql]
    joins: list[exp.Join] = field(default_factory=list)


class Compiler:
    """Builds one query. `source` gives the table behind each name, and `reserved` are columns of the
    root that the schema does not list."""

    def __init__(
        self,
        context: Context,
        source: Callable[[str], exp.Table] = syntax.table,
        dialect: str = "duckdb",
        reserved: Iterable[str] = (),
        *,
        own: Mapping[str, Storage] | None = None,
        blank: Container[tuple[str | None, str]] = (),
    ) -> None:
        self.context = context
        self.dialect = dialect
        self.tables = Tables(context, source, dialect, own or {}, blank)
        self.steps: dict[str, Sql] = {}
        self.learned_steps: dict[str, Learned] = {}
        names = [table.name for table in context.schema.tables]
        self._step_namer = Namer([REQUESTS, *names, *(source(name).name for name in names)])
        self._reserved = list(reserved)
        self._namer = Namer([*self._reserved, *(f.name for f in context.schema.table(context.root).fields)])
        self._helpers: list[str] = []
        self._root_values: set[str] = set()

    def another(
        self,
        instead: Mapping[str, exp.Table] | None = None,
        coded: Mapping[tuple[str, str], str] | None = None,
    ) -> "Compiler":
        """A compiler for another query, over the same tables but those that have one `instead`."""
        tables = self.tables
        source = (lambda name: instead.get(name) or tables.source(name)) if instead else tables.source
        other = Compiler(
            self.context, source, self.dialect, self._reserved, own=tables.own, blank=tables.blank
        )
        other.tables.coded = {**tables.coded, **(coded or {})}
        return other

    def features(
        self, features: Mapping[str, Node], *, root: Sql | None = None, keep: Sequence[str] | None = None
    ) -> exp.Select:
        """The root's columns (all, or those in `keep`) and then the features. `root` stands in for it."""
        name = self.context.root
        reader = Reader(self.tables, name)
        source = syntax.aliased(self.tables.source(name) if root is None else root, reader.alias)
        own = [syntax.star(reader.alias)] if keep is None else [syntax.column(c, reader.alias) for c in keep]
        packing = dialect_named(self.dialect).row_packing if keep is None else None
        own = [packing.packed(own[0])] if packing else own
        scope = _Scope(reader.alias, reader, source)
        values = self._compute(scope, list(features.values()), own)
        kept = [syntax.star(values.step, self._helpers)] if keep is None else [_of(values, c) for c in keep]
        kept = [packing.unpacked(values.step)] if packing else kept
        return self._finish(values, features, kept)

    def derived(
        self, features: Mapping[str, Node], source: exp.Table, known: Mapping[Node, str]
    ) -> exp.Select:
        """Formulas over a stored table that already holds their inputs, in the `known` columns."""
        step = self._step("inputs", syntax.select({}, source, first=[syntax.star()]))
        values = _Values(step, {node: syntax.column(name, step) for node, name in known.items()})
        return self._finish(self._share("inputs", values, list(features.values()), True), features, [])

    def related(
        self,
        route: Route,
        requests: Sql,
        key: str,
        given: Mapping[Node, str],
        values: Mapping[str, Node],
        last: int | None = None,
    ) -> exp.Select:
        """The visible rows at the end of `route` for each row of `requests`: its `key`, then `values`.

        With `last`, rows of a rank beyond that may be left out.
        """
        scope = self._related(route, requests, [key], given, last)
        computed = self._compute(scope, list(values.values()))
        return self._finish(computed, values, [_of(computed, key)])

    def times(self, clock: Clock, cutoff: Sql) -> dict[str, Sql]:
        """Where a request with this `cutoff` stands on the time line of a clock."""
        return timeline.times_of_request(
            Reader(self.tables, clock.table, lambda: cutoff), clock, self.dialect
        )

    def _finish(self, values: _Values, wanted: Mapping[str, Node], first: Sequence[Sql]) -> exp.Select:
        columns = {name: expression(node, values.known, self.dialect) for name, node in wanted.items()}
        query = syntax.select(columns, syntax.table(values.step), joins=values.joins, first=first)
        return syntax.with_steps(self.steps, query)

    def _compute(self, scope: _Scope, wanted: Sequence[Node], own: Sequence[Sql] = ()) -> _Values:
        """Read the scope's columns, join on its aggregates, then name what several formulas share."""
        inputs = needs.inputs(wanted)
        routes = needs.by_route(inputs)
        requests = {
            route: needs.request(self.context, route, needs.row_values(routes[route])) for route in routes
        }
        # A filter on the root's key does not cross a lookup, so that key goes along beside the one looked up.
        beside = {route: [] if scope.keys else needs.own_link_keys(route) for route in routes}
        names = dict(scope.given)
        columns: dict[str, Sql] = {
            name: syntax.column(name, REQUESTS) for name in (*scope.keys, *names.values())
        }
        for node in (*(node for route in routes for node in beside[route] + requests[route]), *inputs):
            if node not in names and not isinstance(node, Aggregate):
                value = self._read(scope, node)
                if _is_carried_key(node, value, own):
                    names[node] = value.name
                else:
                    names[node] = self._name(node, at_root=not scope.keys)
                    columns[names[node]] = value
        self._root_values |= {name for node, name in names.items() if isinstance(node, RootValue)}
        joins = [*scope.joins, *scope.reader.joins]
        rows = syntax.select(columns, scope.source, joins=joins, where=scope.where, first=own)
        step = self._step(f"{scope.label}_rows", rows)
        values = _Values(step, {node: syntax.column(name, step) for node, name in names.items()})
        for route, aggregates in routes.items():
            given = {node: names[node] for node in requests[route]}
            keys = [*scope.keys, *(names[node] for node in beside[route])]
            cutoffs = 1 if scope.keys else dict(self.context.cutoffs_each).get(shape_name(route), 1)
            for planned in steps(self.context, route, aggregates, cutoffs):
                if isinstance(planned, Join):
                    self._join_aggregates(values, keys, given, planned)
                else:
                    self._merge_aggregates(values, keys, given, planned)
        return self._share(scope.label, values, wanted, not scope.keys)

    def _read(self, scope: _Scope, node: Node) -> Sql:
        match node:
            case needs.NO_KEY:
                return syntax.literal(1)
            case Column():
                return scope.reader.value(node)
            case Cutoff():
                return scope.reader.cutoff()
            case RootValue(column=column):
                return scope.reader.value(column)
            case Instant():
                return timeline.instant(scope.reader, node, self.dialect)
            case Recency(time=time) if scope.keys:
                keys = [syntax.column(key, REQUESTS) for key in scope.keys]
                template = "RANK() OVER (PARTITION BY $keys ORDER BY $time DESC NULLS LAST)"
                return fill(template, keys=keys, time=scope.reader.value(time))
        known = {operand: self._read(scope, operand) for operand in node.operands}
        return expression(node, known, self.dialect)

    def _related(
        self,
        route: Route,
        requests: Sql,
        keys: Sequence[str],
        given: Mapping[Node, str],
        last: int | None = None,
    ) -> _Scope:
        link = route[-1]

        def cutoff() -> Sql:
            if Cutoff() not in given:
                raise FormulaError("This formula needs a cutoff, and the task has none.")
            return syntax.column(given[Cutoff()], REQUESTS)

        reader = Reader(self.tables, link.table, cutoff)
        own: list[Sql] = [syntax.column(given[key], REQUESTS) for key in needs.link_keys(route)]
        scope = _Scope(
            safe_stem("_".join(step.label for step in route)),
            reader,
            syntax.aliased(requests, REQUESTS),
            keys=keys,
            given={node: name for node, name in given.items() if not isinstance(node, Column)},
        )
        matches = reader.matches(link, (), own[: len(link.own)])
        if last and (clock := Clock.of(self.context, link)):
            requests, place = self._last_instants(route, clock, requests, keys, given, last)
            scope.source = syntax.aliased(requests, REQUESTS)
            matches.append(exp.EQ(this=self._read(scope, clock.place), expression=place))
        if link.days:
            twice, recent = looking_back(self.context, link, requests, partial(self._read, scope))
            scope.source, matches = syntax.aliased(twice, REQUESTS), matches + recent
        scope.joins = [syntax.join(syntax.aliased(self.tables.source(link.table), reader.alias), matches)]
        scope.where = reader.parents_known(link)
        return scope

    def _last_instants(
        self,
        route: Route,
        clock: Clock,
        requests: Sql,
        keys: Sequence[str],
        given: Mapping[Node, str],
        last: int,
    ) -> tuple[exp.Select, Sql]:
        link_keys = [given[key] for key in needs.link_keys(route)]
        scope = self._at_last_cutoff(route, requests, link_keys, given)
        instants = syntax.select(
            {key: syntax.column(key, REQUESTS) for key in link_keys}
            | {timeline.NOW: self._read(scope, clock.place)},
            scope.source,
            joins=[*scope.joins, *scope.reader.joins],
            where=scope.where,
            distinct=True,
        )
        now = self.times(clock, syntax.column(given[Cutoff()]))[timeline.NOW]
        own: dict[str, Sql] = {name: syntax.column(name) for name in (*keys, *given.values())}
        asked = syntax.select(own | {timeline.NOW: timeline.before(now, clock.delay or 0)}, requests)
        return last_instants(asked, instants, last, self._steps_of(route))

    def _at_last_cutoff(
        self, route: Route, requests: Sql, keys: Sequence[str], given: Mapping[Node, str]
    ) -> _Scope:
        """Each row that any of the `requests` with the same `keys` sees, once."""
        given = {node: given[node] for node in (*needs.link_keys(route), Cutoff())}
        return self._related(
            whole(route), timeline.last_cutoffs(requests, keys, given[Cutoff()]), keys, given
        )

    def _join_aggregates(
        self, values: _Values, outer_keys: Sequence[str], given: Mapping[Node, str], join: Join
    ) -> None:
        read = values_read(join)
        given = {node: given[node] for node in needs.request(self.context, join.route, read)}
        # Carrying the outer keys down lets a filter on one entity reach every scan.
        keys = list(dict.fromkeys([*outer_keys, *given.values()]))
        add_step = self._steps_of(join.route)
        asked = syntax.select(
            {key: syntax.column(key) for key in keys}, syntax.table(values.step), distinct=True
        )
        scope = self._related(join.route, syntax.table(add_step("keys", asked)), keys, given, join.last)
        rows = self._rows(scope, join.route, read)
        # An engine that does not keep a step's rows for all who read them would repeat its joins.
        for batch in pack(join.aggregates, own_scans=dialect_named(self.dialect).keeps_steps):
            named = {self._name(aggregate, at_root=False): aggregate for aggregate in batch}
            wish = _batch_name(safe_stem(join.route[-1].label), batch)
            self._join_back(values, keys, self._step(wish, grouped(rows, named, self.dialect)), named)

    def _merge_aggregates(
        self, values: _Values, outer_keys: Sequence[str], given: Mapping[Node, str], planned: Merging
    ) -> None:
        route = planned.route
        keys = list(dict.fromkeys([*outer_keys, *(given[key] for key in needs.link_keys(route))]))
        clock, cutoff, add_step = planned.clock, given[Cutoff()], self._steps_of(route)
        whose = list(dict.fromkeys([*keys, cutoff]))
        own = {key: syntax.column(key) for key in whose} | self.times(clock, syntax.column(cutoff))
        asked = syntax.table(add_step("keys", syntax.select(own, syntax.table(values.step), distinct=True)))
        rows = self._rows(self._at_last_cutoff(route, asked, keys, given), route, values_read(planned))
        line = timeline.Timeline(rows, asked, clock, self.dialect)
        for step in tiled(planned.merged, planned.cutoffs, _WIDEST_MERGE):
            names = {aggregate: self._name(aggregate, at_root=False) for aggregate in step.aggregates}
            totals = add_step("totals", merging(line, step, names, whose, add_step))
            self._join_back(values, whose, totals, {name: aggregate for aggregate, name in names.items()})

    def _rows(self, scope: _Scope, route: Route, wanted: Sequence[Node]) -> Rows:
        """A step that holds each of the `wanted` values as a column."""
        related = self._compute(scope, wanted)
        if pending := [node for node in wanted if node not in related.known or isinstance(node, Aggregate)]:
            related = self._layer(safe_stem(route[-1].label), related, pending, False)
        return Rows(syntax.table(related.step), scope.keys, _unqualified(related.known))

    def _join_back(
        self, values: _Values, keys: Sequence[str], step: str, named: Mapping[str, Aggregate]
    ) -> None:
        values.joins.append(syntax.join(syntax.table(step), self._same(keys, step, values), "LEFT"))
        for name, aggregate in named.items():
            value, empty = syntax.column(name, step), aggregate.operator.empty
            filled = value if empty is None else fill("COALESCE($x, $y)", x=value, y=syntax.literal(empty))
            values.known[aggregate] = filled

    def _steps_of(self, route: Route) -> timeline.AddStep:
        return lambda wish, query: self._step(f"{safe_stem(route[-1].label)[:48]}_{wish}", query)

    def _same(self, keys: Sequence[str], step: str, values: _Values) -> list[Sql]:
        """A NULL join key matches nothing, but a NULL value of the root row is a request like any other."""
        return [
            (exp.NullSafeEQ if key in self._root_values else exp.EQ)(
                this=syntax.column(key, step), expression=_of(values, key)
            )
            for key in keys
        ]

    def _share(self, label: str, values: _Values, wanted: Sequence[Node], at_root: bool) -> _Values:
        for layer in shared_layers(wanted, values.known):
            values = self._layer(label, values, layer, at_root)
        return values

    def _layer(self, label: str, values: _Values, nodes: Sequence[Node], at_root: bool) -> _Values:
        """A step that adds `nodes`, and whatever was still joined on, as columns."""
        joined = [node for node, sql in values.known.items() if getattr(sql, "table", None) != values.step]
        joins, columns, names = list(values.joins), {}, {}
        for node in dict.fromkeys([*joined, *nodes]):
            names[node] = self._name(node, at_root)
            if isinstance(node, Learned) and is_joined(node):
                source = syntax.table(values.step)
                found = look_up(node, values.known, source, values.joins, self._step, self.dialect)
                self.learned_steps[found.table] = node
                joins.append(found.join)
                columns[names[node]] = found.value
            else:
                columns[names[node]] = expression(node, values.known, self.dialect)
        query = syntax.select(
            columns, syntax.table(values.step), joins=joins, first=[syntax.star(values.step)]
        )
        step = self._step(f"{label}_values", query)
        names = {node: sql.name for node, sql in values.known.items()} | names
        return _Values(step, {node: syntax.column(name, step) for node, name in names.items()})

    def _step(self, wish: str, query: Sql) -> str:
        name = self._step_namer.fresh(wish)
        self.steps[name] = query
        return name

    def _name(self, node: Node, at_root: bool) -> str:
        """A column's name. At the root it starts with an underscore, and is left out of the result."""
        name = self._namer.fresh(("_" if at_root else "") + safe_stem(slug(node)[:80]))
        if at_root:
            self._helpers.append(name)
        return name


def _is_carried_key(node: Node, value: Sql, own: Sequence[Sql]) -> bool:
    """A filter on the result reaches the related tables only if they are joined on that very column."""
    is_key = isinstance(node, Cutoff) or (isinstance(node, Column) and node.kind is Kind.KEY)
    if not is_key or not isinstance(value, exp.Column) or value.name.startswith("__"):
        return False
    carried = (column for column in own if isinstance(column, exp.Column) and column.table == value.table)
    return any(column.is_star or column.name == value.name for column in carried)


def _batch_name(label: str, batch: Sequence[Aggregate]) -> str:
    """Such as orders_totals, orders_last_30d_totals or orders_channel_counts."""
    first, common = batch[0], common_tests(batch)
    is_tally = first.operator.over is Over.TALLY
    subject = "_".join([label, *(stem(node) for node in (first.args if is_tally else common))])
    return f"{safe_stem(subject[:48])}_{'counts' if is_tally else 'totals'}"


def _of(values: _Values, name: str) -> Sql:
    return syntax.column(name, values.step)


def _unqualified(known: Known) -> Known:
    return {node: syntax.column(sql.name) for node, sql in known.items()}
