"""A plan's steps as jobs for one machine: each reads one table of related rows, whole or in parts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from sqlfe.computing.examples import Examples
from sqlfe.computing.history import History
from sqlfe.computing.joined import JoinedRows
from sqlfe.computing.requests import Path, Requests, widths_below
from sqlfe.computing.shapes import may_merge
from sqlfe.formula.nodes import Aggregate, Node, Recency, Route
from sqlfe.plan import needs
from sqlfe.plan.batches import MAX_GROUP_WIDTH
from sqlfe.plan.steps import Merging, steps, worth_merging
from sqlfe.warehouse import Warehouse

# What a cell, one value of one related row, may take up with the joins, sorts and groups around it.
_BYTES_PER_CELL = 48
_KEY_CELLS = 2
# With room for fewer it is better to fail than to crawl.
_LEAST_CELLS = 200_000
# A request costs as much as this many rows, even if it finds none.
_ROWS_PER_REQUEST = 8
# Merging holds about this many copies of each total for a request: in tiles, in sorts and in the result.
_TILES_PER_REQUEST = 2
# More aggregates than this are faster in several scans of stored rows, if those fit.
_FEW_AGGREGATES = 16
# A job is light if so many fit at once. The engine spreads a heavier one over its threads by itself.
_LIGHT_JOBS = 8
_JOINED_CELLS = 60_000_000
_WIDEST_JOIN = 200


class AggregateJob(NamedTuple):
    """`aggregates` over one table of related rows, which holds `values`. It is a History if they `merge`."""

    requests: Requests
    values: Sequence[Node]
    aggregates: Sequence[Aggregate]
    merge: bool

    def prepare(self) -> JoinedRows | History:
        """All of the rows at once."""
        if self.merge:
            return History.prepare(self.requests, self.values)
        return JoinedRows.prepare(self.requests, [self.requests.route], self.values, store=not self._streams)

    @property
    def is_one_part(self) -> bool:
        result_fits = self._result_cells <= room(self.requests.examples.wh)
        return result_fits and (self._streams or self._surely_fits)

    @property
    def is_light(self) -> bool:
        """Whether memory holds it beside the jobs of all other threads."""
        return _LIGHT_JOBS * max(self._result_cells, self._most_cells) <= room(self.requests.examples.wh)

    @property
    def _result_cells(self) -> int:
        return len(self.requests.examples) * (len(self.aggregates) + _KEY_CELLS)

    @property
    def reads_once(self) -> bool:
        """Whether an entity's rows cost the same however many requests it has."""
        return self.merge or bool(self.requests.last)

    @property
    def request_cells(self) -> int:
        """What a request costs beyond the rows of its entity, or even if it finds none."""
        if self.merge:
            return _TILES_PER_REQUEST * (min(len(self.aggregates), MAX_GROUP_WIDTH) + _KEY_CELLS)
        return (_ROWS_PER_REQUEST + (self.requests.last or 0)) * (len(self.values) + _KEY_CELLS)

    @property
    def _streams(self) -> bool:
        """Whether one GROUP BY of small states can take any number of rows as they are joined."""
        holds_rows = any(isinstance(node, Aggregate | Recency) for node in needs.on_one_row(self.values))
        if self.merge or holds_rows or not all(aggregate.operator.merged for aggregate in self.aggregates):
            return False
        return len(self.aggregates) <= (_FEW_AGGREGATES if self._surely_fits else MAX_GROUP_WIDTH)

    @property
    def _surely_fits(self) -> bool:
        return self._most_cells <= room(self.requests.examples.wh)

    @property
    def _most_cells(self) -> int:
        """Of the related rows when stored at once, as far as the sizes of the tables tell."""
        requests = self.requests
        cells = _cells(requests.examples.wh, requests.route, self.values)
        if self.reads_once:
            return cells + len(requests.distinct) * self.request_cells
        return cells * requests.most_per_entity


def jobs(
    examples: Examples,
    route: Route,
    aggregates: Sequence[Aggregate],
    until: Callable[[], bool] = lambda: False,
) -> Iterator[AggregateJob]:
    """For the `aggregates` of a route from the root, planned for these examples, `until` time is up."""
    if not aggregates:
        return
    wh, context, cutoffs, counted = examples.wh, examples.context, 1, None
    if may_merge(wh, context, route, len(examples)):
        counted = Requests.of(examples, [route], [])
        cutoffs = worth_merging(counted.cutoffs_each, wh.rows(route[-1].table))
    for step in steps(context, route, aggregates, cutoffs):
        for values, batch in takewhile(lambda _: not until(), _narrow(examples, route, step.reads)):
            if counted and list(counted.given) == needs.request(context, route, values):
                requests, counted = counted.along(step.route, step.last), None
            else:
                requests = Requests.of(examples, [step.route], values, step.last)
            yield AggregateJob(requests, values, batch, isinstance(step, Merging))
    if counted:
        counted.release()


def joined_width(examples: Examples, route: Route) -> int:
    """The most values that one stored table of related rows should hold."""
    rows = max(examples.wh.rows(route[-1].table), 10 * len(examples), 1)
    return max(40, min(_WIDEST_JOIN, _JOINED_CELLS // rows))


def room(wh: Warehouse) -> int:
    """The cells that fit in memory."""
    return max(_LEAST_CELLS, wh.engine.memory() // _BYTES_PER_CELL)


def widths_of(route: Route, values: Sequence[Node]) -> dict[Path, int]:
    return {path: width + _KEY_CELLS for path, width in widths_below((route,), values).items()}


def _cells(wh: Warehouse, route: Route, values: Sequence[Node]) -> int:
    """Of `values` for every row of the tables along `route`."""
    return sum(wh.rows(path[-1][-1].table) * width for path, width in widths_of(route, values).items())


def _narrow(
    examples: Examples, route: Route, values: Mapping[Aggregate, Sequence[Node]]
) -> list[tuple[list[Node], list[Aggregate]]]:
    """Batches of aggregates whose values fit one table of related rows."""
    # Parts are sized to their width, and every further batch would sort the tables again.
    fits = _cells(examples.wh, route, list(dict.fromkeys(chain(*values.values())))) <= room(examples.wh)
    width = joined_width(examples, route) if fits else _WIDEST_JOIN
    batches: list[tuple[dict[Node, None], list[Aggregate]]] = []
    for aggregate, own in values.items():
        home = next((batch for batch in batches if len(batch[0].keys() | own) <= width), None)
        if home is None:
            batches.append(home := ({}, []))
        home[0].update(dict.fromkeys(own))
        home[1].append(aggregate)
    return [(list(needed), batch) for needed, batch in batches]
