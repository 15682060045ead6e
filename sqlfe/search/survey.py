"""A first look at related tables: how many rows an example has there, and what those rows hold.

It sees only rows that the examples see, so nothing after their cutoffs can steer the search.
"""

from collections.abc import Sequence

import numpy as np

from sqlfe.compiler.syntax import fill
from sqlfe.computing.branch import OWNER, related_rows
from sqlfe.computing.examples import Examples
from sqlfe.formula.nodes import Node, Route
from sqlfe.search.values import Values, summed

Path = tuple[Route, ...]

SAMPLE_ROWS = 20_000
_COUNTED_EXAMPLES = 1_000
_MIN_EXAMPLES = 50


class Survey:
    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._counted = examples.take(slice(_COUNTED_EXAMPLES))
        self._rows_each: dict[Route, float] = {}
        self._samples: dict[tuple[Path, Node], Values] = {}
        self._redundant: set[tuple[Path, Node]] = set()

    def rows_each(self, route: Route) -> float:
        """About how many rows an example has along `route`."""
        if route not in self._rows_each:
            self._rows_each[route] = max(float(related_counts(self._counted, route).mean()), 1e-9)
        return self._rows_each[route]

    def examples_sampled(self, path: Path) -> int:
        return min(len(self._examples), max(_MIN_EXAMPLES, round(SAMPLE_ROWS / self.rows_each(path[0]))))

    def sample(self, path: Path, values: Sequence[Node], calendar: Node | None = None) -> dict[Node, Values]:
        """`values` on the first examples' rows at the end of `path`. The rows are in no set order.

        A number that rises or falls with the `calendar` counts as a copy of it.
        """
        if new := [value for value in dict.fromkeys(values) if (path, value) not in self._samples]:
            examples = self._examples.take(slice(self.examples_sampled(path)))
            named = {
                f"v{position}": value for position, value in enumerate([*new, *filter(None, [calendar])])
            }
            columns = list(
                map(summed, examples.wh.engine.fetch(related_rows(examples, path, named)).columns[1:])
            )
            seen: set[bytes] = set()
            for value, column in zip(new, columns, strict=False):
                self._samples[path, value] = column
                patterns = _patterns(column)
                if (
                    patterns[0] in seen
                    or not any(patterns[0])
                    or (calendar and _follows(column, columns[-1]))
                ):
                    self._redundant.add((path, value))
                seen.update(patterns)
        return {value: self._samples[path, value] for value in values}

    def telling(self, path: Path, values: Sequence[Node]) -> list[Node]:
        """`values` without those that only rename or rescale an earlier one, or say nothing at all."""
        self.sample(path, values)
        return [value for value in values if (path, value) not in self._redundant]


def related_counts(examples: Examples, route: Route) -> np.ndarray:
    """The visible rows that each example adds to those of the examples before it."""
    query = fill(
        "SELECT __owner, COUNT(*) AS n FROM $rows GROUP BY 1", rows=related_rows(examples, [route], {})
    )
    found = examples.wh.engine.fetch(query)
    return np.bincount(found[OWNER].to_numpy(), found["n"].to_numpy(), len(examples))


def _patterns(column: Values) -> list[bytes]:
    """What stays the same when categories are renamed, or numbers rescaled either way up."""
    _, first, codes = np.unique(column.data, return_index=True, return_inverse=True)
    if column.is_category or len(first) < 3:
        return [first[codes].tobytes() + bytes([column.is_category and len(first) > 1])]
    return [codes.tobytes(), (len(first) - 1 - codes).tobytes()]


def _follows(column: Values, days: Values) -> bool:
    if column.is_category or len(days.data) < 100 or column.missing.any():
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(column.data, days.data)[0, 1]) > 0.99)
