"""Values on the rows of a stored table, as arrays in this process."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from sqlfe.compiler import syntax
from sqlfe.compiler.expressions import expression
from sqlfe.compiler.grouping import Rows
from sqlfe.compiler.syntax import Sql, column, fill
from sqlfe.computing.examples import in_order
from sqlfe.computing.recent import Recent
from sqlfe.engines.base import Engine
from sqlfe.formula.nodes import Node

Kept = TypeVar("Kept")

_POSITION = "__position"
# Each kind of array is remembered up to this size, and at least a few are.
_CACHE_BYTES = 200 << 20
_FEWEST_CACHED = 4


@dataclass(frozen=True, eq=False)
class Arrays:
    """Of `size` rows, in the order in which they are stored: all of them, or those that are `kept`."""

    engine: Engine
    rows: Rows
    size: int
    kept: np.ndarray | None = None
    _caches: dict[str, Recent[Any]] = field(default_factory=dict, init=False)

    def numbers(self, node: Node | None) -> np.ndarray:
        """A number on each row, or NaN. The row itself is worth 1."""

        def found() -> np.ndarray:
            return np.ones(self.size) if node is None else self._computed("CAST($x AS DOUBLE)", node)

        return self.remembered("numbers", node, 8 * self.size, found)

    def bins(self, node: Node) -> np.ndarray:
        """A whole number below 256 on each row."""
        return self._bytes("CAST($x AS UTINYINT)", node)

    def failing(self, test: Node) -> np.ndarray:
        """1 on each row that fails the test, and 0 on the others."""
        return self._bytes("CAST(CASE WHEN $x THEN 0 ELSE 1 END AS UTINYINT)", test)

    def stored(self, value: Sql) -> np.ndarray:
        """One of the table's own columns, which has no NULL."""
        return self.remembered("stored", value.name, 8 * self.size, lambda: self._fetched(value))

    def remembered(self, kind: str, key: Hashable, size: int, make: Callable[[], Kept]) -> Kept:
        """What `make` gives, which takes `size` bytes. It pushes out what has gone unused for longest."""
        if (kept := self._caches.get(kind)) is None:
            kept = self._caches.setdefault(kind, Recent(max(_FEWEST_CACHED, _CACHE_BYTES // (size + 1))))
        return kept.put(key, make()) if (found := kept.get(key)) is None else found

    def _bytes(self, template: str, node: Node) -> np.ndarray:
        return self.remembered(
            "bytes", (template, node), 4 * self.size, lambda: self._computed(template, node)
        )

    def _computed(self, template: str, node: Node) -> np.ndarray:
        return self._fetched(fill(template, x=expression(node, self.rows.known, self.engine.dialect)))

    def _fetched(self, value: Sql) -> np.ndarray:
        query = syntax.select({_POSITION: column("rowid"), "x": value}, self.rows.source)
        found = in_order(self.engine.fetch(query), _POSITION)["x"].to_numpy()
        return np.require(found if self.kept is None else found[self.kept], requirements="W")
