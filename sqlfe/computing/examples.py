"""A chosen list of root rows, held by the engine."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.query import Compiler
from sqlfe.compiler.syntax import column, fill
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from sqlfe.warehouse import Warehouse

POSITION = "__sqlfe_position"
ROW = "__sqlfe_row"


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows of the `stored` copy of the root with these values of POSITION, numbered from 0 as ROW."""

    wh: Warehouse
    template: Compiler
    stored: exp.Table
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.wh, self.template, self.stored, self.positions[rows])

    @property
    def context(self) -> Context:
        return self.template.context

    def compiler(self) -> Compiler:
        return self.template.another()

    def query(self, formulas: Mapping[str, Node]) -> exp.Select:
        """ROW and `formulas` for each example, in any order."""
        return self.compiler().features(formulas, root=self._root, keep=[ROW])

    @cached_property
    def _root(self) -> exp.Select:
        numbering = pa.table({POSITION: self.positions, ROW: np.arange(len(self), dtype=np.int32)})
        return fill(
            "SELECT kept.*, $row FROM $kept JOIN $chosen ON $left = $right",
            row=column(ROW, "chosen"),
            left=column(POSITION, "kept"),
            right=column(POSITION, "chosen"),
            kept=self.stored,
            chosen=self.wh.engine.store(numbering),
        )


def in_order(table: pa.Table, by: str) -> pa.Table:
    """`table` sorted by a column of whole numbers, and without it. Arrow does this far faster than SQL."""
    positions, rest = table[by].to_numpy(), table.drop_columns(by)
    return rest if np.all(positions[:-1] < positions[1:]) else rest.take(np.argsort(positions))
