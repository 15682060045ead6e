"""The related rows along one route, kept once for each key however many cutoffs see them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TypeVar

import numpy as np
import pyarrow as pa

from sqlfe.compiler import syntax, timeline
from sqlfe.compiler.merging import merging
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.syntax import Sql, column
from sqlfe.compiler.timeline import Timeline
from sqlfe.computing.arrays import Arrays
from sqlfe.computing.codes import with_codes
from sqlfe.computing.examples import Examples
from sqlfe.computing.joined import spread, stored_rows
from sqlfe.computing.requests import ENTITY, OWNER, Requests
from sqlfe.computing.scans import Scans
from sqlfe.formula.names import Namer
from sqlfe.formula.nodes import Aggregate, Cutoff, Node
from sqlfe.plan import needs, steps
from sqlfe.plan.availability import Clock
from sqlfe.plan.batches import MAX_GROUP_WIDTH
from sqlfe.plan.merging import merged
from sqlfe.plan.steps import Tiles

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class History:
    """A stored `line` of `size` rows, whose key is ENTITY and whose requests each have an OWNER.

    `owners` gives that for every example, and an entity has about so many `cutoffs`. It is merged by its
    `scans`, but in SQL if it stays with a cluster or is too large for memory.
    """

    examples: Examples
    line: Timeline
    size: int
    owners: np.ndarray
    cutoffs: int
    scans: Scans | None

    @classmethod
    def prepare(cls, requests: Requests, values: Sequence[Node]) -> "History":
        """Store those of `values` that do not change with the cutoff. That uses up the `requests`."""
        examples, route = requests.examples, requests.route
        clock = Clock.of(examples.context, route[-1])
        assert clock
        values = list(dict.fromkeys([clock.place, *_settled(clock, values)]))
        compiler = with_codes(examples, route, values, examples.wh.rows(route[-1].table))
        history = cls.of(requests, compiler, requests.once, values, requests.owners)
        requests.release()
        return history

    @classmethod
    def of(
        cls,
        requests: Requests,
        compiler: Compiler,
        asking: Sql,
        values: Sequence[Node],
        owners: np.ndarray,
        *,
        fits: bool = True,
    ) -> "History":
        """For those of the `requests` that are `asking`, each once."""
        examples, route, given = requests.examples, steps.whole(requests.route), requests.given
        engine, clock, cutoff = examples.wh.engine, Clock.of(examples.context, route[-1]), given[Cutoff()]
        assert clock
        keys: dict[Node, str] = {key: given[key] for key in needs.link_keys(route)}
        names = {f"v{position}": value for position, value in enumerate(values)}
        latest = timeline.last_cutoffs(asking, [ENTITY, *keys.values()], cutoff)
        query = compiler.related(route, latest, ENTITY, {**keys, Cutoff(): cutoff}, names)
        if is_local := fits and not engine.is_distributed:
            order = [column(ENTITY), column(f"v{values.index(clock.place)}")]
            query = syntax.select({}, query, first=[syntax.star()], order=order)
        rows = stored_rows(engine, query, ENTITY, names)
        own = {OWNER: column(OWNER), ENTITY: column(ENTITY), **compiler.times(clock, column(cutoff))}
        line = Timeline(rows, engine.store(syntax.select(own, asking)), clock, engine.dialect)
        size = engine.count(rows.source)
        scans = Scans(line, Arrays(engine, rows, size)) if is_local else None
        return cls(examples, line, size, owners, requests.cutoffs_each, scans)

    def holds(self, values: Sequence[Node]) -> bool:
        return all(value in self.line.rows.known for value in _settled(self.line.clock, values))

    def thinned(self, size: int) -> "History":
        """About `size` of the rows, if they are at hand. Aggregates over them are only a hint."""
        return replace(self, size=size, scans=self.scans.thinned(size)) if self.scans else self

    def serves(self, aggregate: Aggregate) -> bool:
        """Whether it can be merged from the values that are stored."""
        found, known = merged(aggregate, self.line.clock), self.line.rows.known
        values = found.values(self.line.clock) if found else []
        return bool(found) and all(value in known for value in needs.inputs(values, known))

    def release(self) -> None:
        self.examples.wh.engine.release(self.line.rows.source)
        self.examples.wh.engine.release(self.line.asked)

    def totals(
        self,
        aggregates: Sequence[Aggregate],
        work: Callable[[Node, pa.Array], Result],
        until: Callable[[], bool] = lambda: False,
    ) -> Iterator[Result]:
        """`work` on each aggregate's column, in no set order, `until` time is up."""
        planned = list(filter(None, (merged(each, self.line.clock) for each in aggregates)))
        queries = steps.tiled(planned, self.cutoffs, MAX_GROUP_WIDTH)
        engine = self.examples.wh.engine
        run = engine.map if engine.is_distributed else map
        for columns in run(self._columns, takewhile(lambda _: not until(), queries)):
            yield from engine.map(lambda pair: work(*pair), columns)

    def _columns(self, tiles: Tiles) -> Iterator[tuple[Aggregate, pa.Array]]:
        found = self.scans.fetch(tiles.merged) if self.scans else self._in_sql(tiles)
        return spread(self.owners, tiles.aggregates, found)

    def _in_sql(self, tiles: Tiles) -> pa.Table:
        chain: dict[str, Sql] = {}
        namer = Namer()

        def add_step(wish: str, query: Sql) -> str:
            chain[name := namer.fresh(wish)] = query
            return name

        names = {each: f"a{n}" for n, each in enumerate(tiles.aggregates)}
        query = merging(self.line, tiles, names, [OWNER], add_step)
        return self.examples.wh.engine.fetch(syntax.with_steps(chain, query))


def _settled(clock: Clock, values: Sequence[Node]) -> list[Node]:
    """The `values` that can be kept once for all cutoffs. An age is kept as its instant."""
    values = [clock.instant if value == clock.age else value for value in values]
    return [value for value in values if clock.is_settled(value, labelled=True)]
