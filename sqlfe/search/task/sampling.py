"""How many of the labelled rows are learned from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sqlfe.computing.examples import Examples
from sqlfe.formula.nodes import Route
from sqlfe.formula.wording import route_name
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Child, Scope
from sqlfe.search.task import evidence
from sqlfe.search.task.costs import Costs
from sqlfe.search.task.fan_out import JOINED_ROWS, LIGHT_ROWS, USUAL_SAMPLE, FanOut, fan_outs, keys_of
from sqlfe.search.task.labels import Labelled
from sqlfe.search.task.profiler import Profiler

# The most examples by default: each candidate is a column of this many values in memory.
MAX_EXAMPLES = 100_000
# Learning takes more examples than it strictly needs while their related rows stay within this.
CHEAP_ROWS = 500_000
# It would like so many examples for the square root of all there are, and so many outside the largest class.
_PER_ROOT, _MINORITY = 40, 2_000
# It takes fewer than it would like rather than pass this.
MAX_ROWS = 6_000_000
# From fewer than this nothing can be learned, whatever their rows cost.
MIN_EXAMPLES = 200
# To reach this many examples, twice the rows may be joined.
_FAIR_SAMPLE = 1_000
# Along one route, nested tables included: the most rows to count one by one.
_COUNTED_ROWS = 50_000_000
# A shared table is profiled for this many examples, however many rows each sees.
_FEWEST_PROFILED = 5
# Merging the totals of one example costs as much as joining it to this many rows.
_MERGED_ROWS_EACH = 300
# Joining this many rows would take `transform` about an hour.
_HOUR_OF_ROWS = 2_000_000_000
# A route that leaves room for fewer examples than this starves the other routes.
_STARVED = 2_000
# What so few keys have in common is not worth millions of rows.
_FEW_KEYS = 100
# A route's rows count as shared if another route has this many times its keys.
_COARSER = 10
# Rows are thinned until so many of them are worth one independent row, but not below the second number.
_MOST_REPEATS = 4
_ENOUGH_REPEATED = 4_000

Weighed = Mapping[Route, FanOut]


class Sample(NamedTuple):
    """The rows to learn from and to hold out, and the graph without what is too heavy to follow for them."""

    learning: Labelled
    held: Labelled | None
    profiler: Profiler
    graph: JoinGraph
    costs: Costs
    design_effect: float
    notes: list[str]


def affordable(
    learning: Labelled, held: Labelled | None, root: Scope, population: int, wanted: int | None
) -> Sample:
    """As many of the first rows as their related rows allow, or the `wanted` number."""
    drawn = learning.take(slice(wanted or MAX_EXAMPLES))
    learning, weighed = _without_outsized(drawn, root.children)
    notes = []
    if left_out := len(drawn) - len(learning):
        notes.append(f"Rows with millions of related rows were not learned from ({left_out:,} of them).")
    if not wanted:
        learning, weighed = _of_fewer_keys(learning, weighed)
        root, weighed = _lightened(learning.examples, root, weighed, population, notes)
    once = {route: fan_out for route, fan_out in weighed.items() if fan_out.is_kept_once}
    profiled = {
        route: max(_FEWEST_PROFILED, LIGHT_ROWS // int(fan_out.rows.mean()))
        for route, fan_out in once.items()
    }
    profiler = Profiler(learning.examples, _within(weighed, _COUNTED_ROWS), profiled)
    costs = Costs.of(root.graph.context, weighed, profiler, population)
    effect = evidence.of_labels(learning).design_effect
    if root.children and not wanted:
        rows_each = sum(profiler.rows_each(route) for route, _ in root.children if route not in once)
        rows_each += _MERGED_ROWS_EACH * len(once)
        size = min(_worthwhile(learning, rows_each, population), _within(weighed, JOINED_ROWS))
        size = max(size, min(_FAIR_SAMPLE, _within(weighed, 2 * JOINED_ROWS)))
        learning = learning.take(slice(min(size, _without_repeats(len(learning), effect))))
    if held is not None and weighed:
        held, weighed = _without_outsized(held, root.children)
        held, weighed = _of_fewer_keys(held, weighed)
        held = held.take(slice(_within(weighed, JOINED_ROWS)))
    return Sample(learning, held, profiler, root.graph, costs, effect, notes + costs.notes())


def _lightened(
    examples: Examples, root: Scope, weighed: Weighed, population: int, notes: list[str]
) -> tuple[Scope, Weighed]:
    """`root` without the routes that are too heavy. Each adds a note."""
    too_heavy = _too_heavy(examples, root.children, weighed, population)
    for route in too_heavy:
        notes.append(
            f"Nothing was built from {route_name(route)}: a row sees up to {weighed[route].rows.max():,} "
            "rows there. Sum that table up first, use fewer different cutoffs, or set sample_rows to use it "
            "as it is."
        )
    weighed = {route: fan_out for route, fan_out in weighed.items() if route not in too_heavy}
    graph = replace(root.graph, too_heavy=frozenset(too_heavy))
    return Scope(graph, root.table, root.depth_left), weighed


def _worthwhile(labelled: Labelled, rows_each: float, population: int) -> int:
    needed = max(USUAL_SAMPLE, _PER_ROOT * math.sqrt(population))
    if labelled.classes:
        needed = max(needed, _MINORITY / (1 - np.bincount(labelled.y).max() / len(labelled)))
    return int(min(max(needed, CHEAP_ROWS / rows_each), max(MAX_ROWS / rows_each, MIN_EXAMPLES)))


def _without_repeats(rows: int, design_effect: float) -> int:
    """How many of the rows hold nearly all of their evidence."""
    if design_effect <= _MOST_REPEATS:
        return rows
    return max(_ENOUGH_REPEATED, round(rows * (_MOST_REPEATS - 1) / (design_effect - 1)))


def _without_outsized(labelled: Labelled, children: Sequence[Child]) -> tuple[Labelled, Weighed]:
    weighed = fan_outs(labelled.examples, children)
    outsized = np.any([fan_out.outsized() for fan_out in weighed.values()], axis=0)
    return _only(np.flatnonzero(~outsized) if outsized.any() else None, labelled, weighed)


def _of_fewer_keys(labelled: Labelled, weighed: Weighed) -> tuple[Labelled, Weighed]:
    """Many cutoffs of some keys, whose histories can be kept, in place of a few rows of all keys."""
    for route in sorted(weighed, key=lambda route: weighed[route].keys):
        labelled, weighed = _only(weighed[route].of_first_keys(), labelled, weighed)
    return labelled, weighed


def _only(kept: np.ndarray | None, labelled: Labelled, weighed: Weighed) -> tuple[Labelled, Weighed]:
    if kept is None or not np.ptp(labelled.y[kept]):
        return labelled, weighed
    return labelled.take(kept), {route: fan_out.take(kept) for route, fan_out in weighed.items()}


def _within(weighed: Weighed, rows: int) -> int:
    """How many of the first examples bring no more than `rows` along any route."""
    cuts = (size for fan_out in weighed.values() if (size := fan_out.within(rows)) < len(fan_out.rows))
    return max(MIN_EXAMPLES, min(cuts, default=MAX_EXAMPLES))


def _too_heavy(
    examples: Examples, children: Sequence[Child], weighed: Weighed, population: int
) -> list[Route]:
    """Routes where even the smallest sample is too large, and costly ones whose rows many examples share."""
    found = [route for route, fan_out in weighed.items() if fan_out.held[:MIN_EXAMPLES].sum() > _COUNTED_ROWS]
    costly = [
        route for route, fan_out in weighed.items() if route not in found and _is_costly(fan_out, population)
    ]
    if costly:
        # The route with the most keys is what the rows are about, and is worth a small sample.
        most = max(keys_of(examples, child.route) for child in children)
        found += [route for route in costly if _COARSER * weighed[route].keys <= most]
    return found


def _is_costly(fan_out: FanOut, population: int) -> bool:
    if fan_out.added.sum() <= LIGHT_ROWS or fan_out.is_kept_once:
        return False
    starves_the_sample = fan_out.within(JOINED_ROWS) < min(len(fan_out.rows), _STARVED)
    if fan_out.clock:
        return starves_the_sample
    return starves_the_sample or fan_out.keys <= _FEW_KEYS or fan_out.in_all(population) > _HOUR_OF_ROWS
