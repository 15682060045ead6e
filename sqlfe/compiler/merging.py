"""The SQL of the steps that merge tiles: frames over them, or running totals within periods."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.expressions import expression
from sqlfe.compiler.grouping import Rows, only_if
from sqlfe.compiler.reading import REQUESTS
from sqlfe.compiler.syntax import Sql, column, fill, integer, literal
from sqlfe.compiler.timeline import CUTOFF, EDGE, NOW, AddStep, Timeline, before, period_start, tiles
from sqlfe.formula.names import Namer, safe_stem
from sqlfe.formula.nodes import Aggregate, Node
from sqlfe.formula.stems import stem
from sqlfe.plan.availability import MICROSECONDS_A_DAY, Instant
from sqlfe.plan.merging import FADED_AFTER, Merge, Merged, Span, Total
from sqlfe.plan.steps import Running, Tiles

_OF_TILE = {
    Merge.COUNT: "CAST(COUNT($x) AS DOUBLE)",
    Merge.SUM: "SUM($x)",
    Merge.MIN: "MIN($x)",
    Merge.MAX: "MAX($x)",
    Merge.PRODUCTS: "COUNT($x) * COVAR_POP($x, $y)",
}
_SQUARES_OF_TILE = "CASE WHEN MIN($x) < MAX($x) THEN COUNT($x) * VAR_POP($x) ELSE 0 END"
_OF_TILES: dict[Merge, type[exp.Func]] = {Merge.MIN: exp.Min, Merge.MAX: exp.Max}
_OF_TWO = {
    Merge.MIN: "CASE WHEN $a < $b OR $b IS NULL THEN $a ELSE $b END",
    Merge.MAX: "CASE WHEN $a > $b OR $b IS NULL THEN $a ELSE $b END",
}
_SUM_OF_TWO = "COALESCE($a + $b, $a, $b)"
# What the products of two sets of rows gain from the distance between their means (Chan, Golub and LeVeque).
_BETWEEN = (
    "CASE WHEN $n * $m > 0 THEN $n * $m / ($n + $m) * ($a / $n - $b / $m) * ($c / $n - $d / $m) ELSE 0 END"
)
_HALVED = "EXP(0.6931471805599453e0 * ($later - $earlier) / $half_life)"

_WINDOW = "X() OVER (PARTITION BY $keys ORDER BY {})"
_SO_FAR = "$edge ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_EARLIER = "$edge ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
_LATER = "$edge DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
_PERIOD = "__period"
_NEAR, _FAR = "near_edge", "far_edge"


def merging(
    line: Timeline, step: Tiles, names: Mapping[Aggregate, str], whose: Sequence[str], add_step: AddStep
) -> exp.Select:
    """For each request, its columns `whose` and the step's aggregates under their `names`."""
    scans = _Scans(line, add_step)
    method = _running(scans, step) if isinstance(step, Running) else _framed(scans, step)
    values = {names[each.aggregate]: finished(each, method.read) for each in step.merged}
    read = [before(column(NOW), offset) for offset in method.edges.values()]
    totals = syntax.table(scans.finish(step, read, method.cuts, method.period))
    joins = []
    for alias, offset in method.edges.items():
        ours = [*(column(key, REQUESTS) for key in line.rows.keys), before(column(NOW, REQUESTS), offset)]
        theirs = (column(name, alias) for name in (*line.rows.keys, EDGE))
        same = [exp.EQ(this=left, expression=right) for left, right in zip(theirs, ours, strict=True)]
        # Every request finds its edges. As inner joins, an engine may pair them with each other first.
        joins.append(syntax.join(syntax.aliased(totals, alias), same, "LEFT"))
    own: dict[str, Sql] = {name: column(name, REQUESTS) for name in whose}
    return syntax.select(own | values, syntax.aliased(line.asked, REQUESTS), joins=joins)


@dataclass
class _Layer:
    """The columns that one SELECT adds, and the windows that they name."""

    columns: dict[str, Sql] = field(default_factory=dict)
    windows: dict[str, exp.Window] = field(default_factory=dict)

    def over(self, function: Sql, name: str, window: exp.Window) -> Sql:
        self.windows[name] = exp.Window(**{**window.args, "this": syntax.identifier(name), "over": None})
        return exp.Window(this=function, alias=syntax.identifier(name))

    def query(self, source: str, first: Sequence[Sql]) -> exp.Select:
        query = syntax.select(self.columns, syntax.table(source), first=first)
        query.set("windows", list(self.windows.values()))
        return query


class _Scans:
    """Window functions over one table of tiles, collected as they are asked for."""

    def __init__(self, line: Timeline, add_step: AddStep) -> None:
        self.line, self._add_step = line, add_step
        self._namer = Namer([*line.rows.keys, EDGE])
        self._window_namer = Namer()
        self._window_names: dict[object, str] = {}
        self._totals: dict[Total, str] = {}
        self._scanned: dict[tuple[Total, str], str] = {}
        self._gains, self._scans = _Layer(), _Layer()

    def window(self, wish: str, frame: str, *, period: bool = False) -> tuple[str, exp.Window]:
        if (frame, period) not in self._window_names:
            self._window_names[frame, period] = self._window_namer.fresh(wish)
        keys = self.line.keys + ([column(_PERIOD)] if period else [])
        return self._window_names[frame, period], fill(_WINDOW.format(frame), keys=keys, edge=column(EDGE))

    def scan(self, total: Total, window: tuple[str, exp.Window], passed: tuple[str, exp.Window]) -> str:
        """The column of `total` over a `window` that starts where the scan of the tiles `passed` does."""
        if (total, window[0]) not in self._scanned:
            kept: Sql = self._kept(total)
            name = self._namer.fresh(f"{self._totals[total][:44]}_{window[0]}")
            if total.merge is Merge.PRODUCTS:
                own = [self._kept(part) for part in total.moments]
                others = [self._gains.over(exp.Sum(this=part), *passed) for part in own]
                self._gains.columns[name] = fill("COALESCE($x, 0) + $y", x=kept, y=_between(own, others))
                kept = column(name)
                name = self._namer.fresh(name)
            function = _OF_TILES.get(total.merge, exp.Sum)(this=kept)
            self._scans.columns[name] = self._scans.over(function, *window)
            self._scanned[total, window[0]] = name
        return self._scanned[total, window[0]]

    def _kept(self, total: Total) -> Sql:
        if total not in self._totals:
            self._totals[total] = self._namer.fresh(_wish(total))
        return column(self._totals[total])

    def finish(self, step: Tiles, read: Sequence[Sql], cuts: Sequence[Sql], period: int) -> str:
        """Add all steps, and name the last. Fading sums are kept as of the start of their `period`."""

        def totals(rows: Rows, edge: Sql) -> dict[str, Sql]:
            found = {name: _of_tile(total, rows, self.line, period) for total, name in self._totals.items()}
            return {_PERIOD: _period_of_tile(edge, period), **found} if period else found

        values = list(dict.fromkeys(value for each in step.merged for value in each.values(self.line.clock)))
        source = self._add_step("tiles", tiles(self.line, values, read, cuts, totals, self._add_step))
        if self._gains.columns:
            source = self._add_step("deviations", self._gains.query(source, [syntax.star()]))
        return self._add_step(
            "running",
            self._scans.query(source, [*self.line.keys, column(EDGE), *[column(_PERIOD)] * bool(period)]),
        )


# Gives a total over the span of a merged aggregate, for one request.
_Read = Callable[[Merged, Total], Sql]


class _Method(NamedTuple):
    """Totals are `read` at `edges`, each so long before NOW and with an alias. Tiles also end at `cuts`."""

    read: _Read
    edges: Mapping[str, int]
    cuts: Sequence[Sql]
    period: int = 0


def _framed(scans: _Scans, step: Tiles) -> _Method:
    """Every frame ends at the nearest edge of any span, where all are read."""
    spans = {each.span for each in step.merged}
    nearest, *others = sorted({offset for span in spans for offset in span if offset is not None})

    def read(each: Merged, total: Total) -> Sql:
        near, far = each.span
        start = "UNBOUNDED" if far is None else far - nearest - 1
        end = "CURRENT ROW" if near == nearest else f"{near - nearest} PRECEDING"
        frame = (
            _SO_FAR if each.span == (nearest, None) else f"$edge RANGE BETWEEN {start} PRECEDING AND {end}"
        )
        window = scans.window(_span_name(each.span, nearest), frame)
        return column(scans.scan(total, window, scans.window("earlier", _EARLIER)), _NEAR)

    return _Method(read, {_NEAR: nearest}, [before(column(NOW), offset) for offset in others])


def _running(scans: _Scans, step: Running) -> _Method:
    near, far = step.span
    assert far is not None
    period = far - near
    forward = scans.window("so_far", _SO_FAR, period=True), scans.window("earlier", _EARLIER, period=True)
    backward = scans.window("to_come", _LATER, period=True)

    def halves(total: Total) -> tuple[Sql, Sql]:
        return column(scans.scan(total, *forward), _NEAR), column(scans.scan(total, backward, backward), _FAR)

    def read(each: Merged, total: Total) -> Sql:
        new, old = halves(total)
        if total.half_life:
            return faded(each, total, new, old)
        value = fill(_OF_TWO.get(total.merge, _SUM_OF_TWO), a=new, b=old)
        if total.merge is Merge.PRODUCTS:
            value = fill("$x + $y", x=value, y=_between(*zip(*map(halves, total.moments), strict=True)))
        return value

    def faded(each: Merged, total: Total, new: Sql, old: Sql) -> Sql:
        assert total.half_life
        value = fill(
            "(COALESCE($new, 0) + COALESCE($old, 0) * $earlier) * $since",
            new=new,
            old=old,
            earlier=literal(0.5 ** (period / MICROSECONDS_A_DAY / total.half_life)),
            since=_doubled(column(_PERIOD, _NEAR), column(CUTOFF, REQUESTS), total.half_life),
        )
        if not each.has_faded:
            return value
        window = scans.window("faded", _SO_FAR)
        rest = column(scans.scan(total.unfaded, window, window), _FAR)
        return fill("$x + COALESCE($rest, 0) * $least", x=value, rest=rest, least=literal(0.5**FADED_AFTER))

    return _Method(
        read, {_NEAR: near, _FAR: far}, [_period_of_tile(before(column(NOW), near), period)], period
    )


def finished(each: Merged, read: _Read) -> Sql:
    """The aggregate, from the totals that are `read` and the CUTOFF of REQUESTS."""
    slots = {slot: _in_days(each, total, read) for slot, total in each.totals.items()}
    return fill(str(each.aggregate.operator.merged), **slots)


def _in_days(each: Merged, total: Total, read: _Read) -> Sql:
    """A total of instants as one of ages. Others stay as they are."""
    value, day, cutoff = read(each, total), integer(MICROSECONDS_A_DAY), column(CUTOFF, REQUESTS)
    if total.merge is Merge.PRODUCTS:
        for _ in filter(lambda operand: isinstance(operand, Instant), (total.x, total.y)):
            value = fill("-$x / $day", x=value, day=day)
    elif isinstance(total.x, Instant) and total.merge is Merge.SUM:
        count = read(each, total._replace(merge=Merge.COUNT))
        value = fill("($n * $cutoff - $x) / $day", n=count, cutoff=cutoff, x=value, day=day)
    elif isinstance(total.x, Instant) and total.merge is not Merge.COUNT:
        value = fill("($cutoff - $x) / $day", cutoff=cutoff, x=value, day=day)
    return value


def _of_tile(total: Total, rows: Rows, line: Timeline, period: int) -> Sql:
    def sql(node: Node) -> Sql:
        return expression(node, rows.known, line.dialect)

    x = place = sql(line.clock.place)
    if total.x is not None:
        x = sql(total.x) if total.x in rows.known else fill("CAST($x AS DOUBLE)", x=sql(total.x))
        # A row that stands for an edge has NULL in every column, of which a formula can make a value.
        x = x if total.x in rows.known else only_if(fill("$x IS NOT NULL", x=place), x)
    if total.half_life:
        weight = _doubled(sql(line.clock.instant), period_start(place, period), total.half_life)
        x = weight if total.x is None else fill("$x * $y", x=x, y=weight)
    x = only_if(syntax.all_of(map(sql, total.where)), x)
    if total.y is None or total.y == total.x:
        return fill(_OF_TILE[total.merge] if total.y is None else _SQUARES_OF_TILE, x=x)
    return fill(_OF_TILE[total.merge], x=x, y=sql(total.y))


def _between(ours: Iterable[Sql], theirs: Iterable[Sql]) -> Sql:
    (n, a, c), (m, b, d) = ours, theirs
    return fill(_BETWEEN, n=n, m=m, a=a, b=b, c=c, d=d)


def _doubled(later: Sql, earlier: Sql, half_life: float) -> Sql:
    return fill(_HALVED, later=later, earlier=earlier, half_life=literal(half_life * MICROSECONDS_A_DAY))


def _period_of_tile(edge: Sql, period: int) -> Sql:
    return period_start(before(edge, 1), period)


def _wish(total: Total) -> str:
    subjects = dict.fromkeys(node for node in (total.x, total.y, *total.where) if node)
    kind = "faded" if total.half_life else total.merge.value
    return safe_stem("_".join([kind, *map(slug, subjects)])[:80] if subjects else f"{kind}_rows")


def slug(node: Node) -> str:
    """A column's name for a value on a row."""
    if isinstance(node, Instant):
        return f"{stem(node.time)}_{'place' if node.known else 'us'}"
    return stem(node)


def _span_name(span: Span, nearest: int) -> str:
    near, far = (f"{(offset or 0) / MICROSECONDS_A_DAY:.3g}d".replace(".", "p") for offset in span)
    name = "so_far" if span.far is None else f"last_{far}"
    return safe_stem(name if span.near == nearest else f"{name}_before_{near}")
