"""How many related rows each example brings, counted before any are joined.

Only rows that some example sees are counted, so nothing after the cutoffs can change the sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sqlfe.computing.examples import Examples
from sqlfe.computing.requests import Requests, counts_along
from sqlfe.formula.nodes import Route
from sqlfe.paths.scopes import Child, Scope
from sqlfe.plan.availability import Clock

# A route with no more rows than this is no burden, however they are spread.
LIGHT_ROWS = 3_000_000
# Along one route, nested tables included: the most rows to hold for a sample.
JOINED_ROWS = 12_000_000
# The examples that a search would like, if their related rows allow.
USUAL_SAMPLE = 16_000
# Merging costs as much as a join that repeats each row this often.
_REPEATS = 4
# An entity is outsized if it brings this many times the rows of a typical one, and is not light.
_OUTSIZED = 100
# Where more of the examples than this share are outsized, they are no exception.
_EXCEPTIONAL = 0.05
# Below a route, as many tables are counted as a stage reads.
_MOST_SCOPES = 16
# The examples of fewer keys would be a poor sample for every other route.
_FEWEST_KEYS = 10


@dataclass(frozen=True, eq=False)
class FanOut:
    """For each example, at most how many `rows` it sees along a route and below it, and the first
    example with the same request (`owners`) and with the same key (`entities`).

    The tables hold `stored` rows in all. With a `clock`, most aggregates over them can be merged.
    """

    rows: np.ndarray
    owners: np.ndarray
    entities: np.ndarray
    stored: int
    clock: Clock | None

    def take(self, kept: np.ndarray | slice) -> "FanOut":
        return replace(self, rows=self.rows[kept], owners=self.owners[kept], entities=self.entities[kept])

    @property
    def added(self) -> np.ndarray:
        """The rows that each example adds to those of the examples before it."""
        return self._once_for_each(self.owners)

    @cached_property
    def is_kept_once(self) -> bool:
        """Whether a join would cut the sample short, while the rows themselves are few enough to keep."""
        joined, once = (
            rows[:USUAL_SAMPLE].sum() for rows in (self.added, self._once_for_each(self.entities))
        )
        return bool(self.clock) and joined > max(JOINED_ROWS, _REPEATS * once) and once <= JOINED_ROWS

    def of_first_keys(self) -> np.ndarray | None:
        """Where the rows are too many to keep even once: the examples of as many keys as can be kept."""
        if self.is_kept_once:
            return None
        fitting = np.cumsum(self._once_for_each(self.entities)) <= JOINED_ROWS
        keys = np.unique(self.entities[fitting])
        kept = np.flatnonzero(np.isin(self.entities, keys))
        return kept if len(keys) >= _FEWEST_KEYS and self.take(kept).is_kept_once else None

    @property
    def joinable_share(self) -> float:
        """The share of its rows that a sample can be joined to again and again."""
        return LIGHT_ROWS / self.added[:USUAL_SAMPLE].sum() if self.is_kept_once else 1

    @property
    def held(self) -> np.ndarray:
        """The rows that each example adds to those that the search holds."""
        return self._once_for_each(self.entities) if self.is_kept_once else self.added

    def _once_for_each(self, groups: np.ndarray) -> np.ndarray:
        rows, first = np.zeros_like(self.rows), np.unique(groups, return_index=True)[1]
        rows[first] = self.rows[first]
        return rows

    def in_all(self, population: int) -> float:
        """About how many rows a `population` brings, of which these examples are a sample."""
        # Requests that are mostly different in the sample stay so in the rest.
        added, examples = self.added, len(self.rows)
        return max(1, added.sum()) * (population / examples if 2 * np.count_nonzero(added) > examples else 1)

    @property
    def keys(self) -> int:
        return len(np.unique(self.entities))

    def within(self, rows: int) -> int:
        """How many of the first examples bring no more than `rows` together."""
        return int(np.searchsorted(np.cumsum(self.held), rows, side="right"))

    def outsized(self) -> np.ndarray:
        """Whether each example belongs to one of the rare entities that own most of the rows."""
        brought = np.bincount(self.entities, self.held)[self.entities]
        found = brought > max(LIGHT_ROWS, _OUTSIZED * np.median(brought))
        return found & (found.mean() <= _EXCEPTIONAL)


def fan_outs(examples: Examples, children: Sequence[Child]) -> dict[Route, FanOut]:
    """Of the routes to `children`, those that the sizes of the tables do not prove to be light."""
    found = {}
    for route, scope in children:
        paths = [below.path for below in _nearest(scope)]
        stored = sum(examples.wh.rows(path[-1][-1].table) for path in paths)
        if len(examples) * stored <= LIGHT_ROWS:
            continue
        requests = Requests.of(examples, [route], [count for path in paths for count in counts_along(path)])
        if requests.most_per_entity * stored > LIGHT_ROWS:
            rows = np.sum([requests.entity_rows(path) for path in paths], axis=0)
            found[route] = FanOut(
                rows, requests.owners, requests.entities, stored, Clock.of(examples.context, route[-1])
            )
        requests.release()
    return found


def keys_of(examples: Examples, route: Route) -> int:
    """How many different keys the examples bring to `route`."""
    requests = Requests.of(examples, [route], [])
    keys = requests.keys
    requests.release()
    return keys


def _nearest(scope: Scope) -> list[Scope]:
    scopes = [scope]
    for above in scopes:
        if len(scopes) < _MOST_SCOPES:
            scopes += [child.scope for child in above.children][: _MOST_SCOPES - len(scopes)]
    return scopes
