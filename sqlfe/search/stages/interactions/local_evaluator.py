"""Computing candidates in a DuckDB of the stage's own, from columns that are already at hand."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from sqlfe.compiler import syntax
from sqlfe.compiler.query import Compiler
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Column, Node
from sqlfe.formula.operator import Kind
from sqlfe.plan import needs
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.stages.interactions.recipes import HOLES, Recipe
from sqlfe.search.task.values import Values

_INPUTS = "operands"
_ROW = Column("row", Kind.KEY)


class LocalEvaluator:
    def __init__(self, context: Context) -> None:
        self._context = context
        # One thread keeps the rows in order.
        self._engine = DuckDBEngine.in_memory(threads=1)

    def compute(self, formulas: Sequence[Node], known: Mapping[Node, Values]) -> list[Values]:
        """`formulas` that read only `known` columns."""
        inputs = {node: known[node].arrow() for node in needs.inputs(formulas, known)}
        # A long learned table is joined on, and a join may reorder the rows.
        numbers = pa.array(np.arange(len(next(iter(inputs.values())))))
        rows, *columns = self._run([_ROW, *formulas], {_ROW: numbers, **inputs})
        order = np.argsort(rows, kind="stable")
        return [_values(column).take(order) for column in columns]

    def stacked(
        self, recipes: Sequence[Recipe], fillings: Sequence[tuple[Sequence[Operand], np.ndarray | slice]]
    ) -> Iterator[np.ndarray]:
        """For each recipe, its values with each filling's operands in its holes, as fillings x their rows.

        The fillings are stacked into one long table, so the SQL does not grow with their number.
        """
        holes = HOLES[: len(fillings[0][0])]
        inputs: dict[Node, pa.Array] = {}
        for position, hole in enumerate(holes):
            stack = np.array([operands[position].values.data[rows] for operands, rows in fillings])
            centres, scales = np.transpose([operands[position].standard for operands, _ in fillings])
            inputs[hole.x] = Values(stack.ravel()).arrow()
            inputs[hole.centre] = pa.array(centres.repeat(stack.shape[1]))
            inputs[hole.scale] = pa.array(scales.repeat(stack.shape[1]))
        for column in self._run([recipe.build(*holes) for recipe in recipes], inputs):
            yield _values(column).data.reshape(len(fillings), -1)

    def _run(self, formulas: Sequence[Node], inputs: Mapping[Node, pa.Array]) -> list[np.ndarray]:
        names = {node: f"v{position}" for position, node in enumerate(inputs)}
        wanted = {f"f{position}": formula for position, formula in enumerate(formulas)}
        query = Compiler(self._context).derived(wanted, syntax.table(_INPUTS), names)
        rows = pa.table({names[node]: column for node, column in inputs.items()})
        return self._engine.fetch_over(_INPUTS, rows, query)


def _values(column: np.ndarray) -> Values:
    if column.dtype == object:
        return Values.of(pa.array(column, pa.string()))
    return Values(np.ma.filled(column, np.nan))
