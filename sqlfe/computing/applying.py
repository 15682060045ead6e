"""Features for every row of a root, a run of rows at a time, so that memory need not hold them all."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.query import Compiler
from sqlfe.compiler.syntax import column, fill, literal
from sqlfe.computing.columns import Array, BatchRunner
from sqlfe.computing.examples import POSITION, ROW, Examples, in_order
from sqlfe.formula.nodes import Aggregate, Node
from sqlfe.plan import needs
from sqlfe.warehouse import Warehouse

# A run's values are held by Python and, for a moment, by the engine too.
_MEMORY_PER_CELL = 128
_LEAST_CELLS = 200_000
_MOST_CELLS = 50_000_000


def feature_runs(
    wh: Warehouse, compiler: Compiler, root: exp.Table, features: Mapping[str, Node]
) -> Generator[pa.Table, None, None]:
    """The features of a stored `root` whose POSITION counts from 1: a table or more, with that as ROW."""
    count = wh.engine.count(root)
    examples, formulas = Examples(wh, compiler, root, np.arange(1, count + 1)), list(features.values())
    cells = min(_MOST_CELLS, max(_LEAST_CELLS, wh.engine.memory() // _MEMORY_PER_CELL))
    length = max(1, cells // (len({*formulas, *needs.inputs(formulas)}) + 1))
    runs = [BatchRunner(examples).columns(formulas)] if count <= length else _runs(examples, formulas, length)
    for start, found in zip(range(0, count or 1, length), runs, strict=True):
        columns = {name: found[formula] for name, formula in features.items()}
        yield pa.table({ROW: examples.positions[start : start + length], **columns})


def with_own_columns(wh: Warehouse, root: exp.Table, runs: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The `runs` of features, each after the root's columns."""
    start = 1
    for run in runs:
        own = _rows_between(wh, root, POSITION, start, start + len(run))
        yield pa.table([*own.columns, *run.columns[1:]], [*own.column_names, *run.column_names[1:]])
        start += len(run)


def _runs(examples: Examples, formulas: Sequence[Node], length: int) -> Iterator[dict[Node, Array]]:
    wh, inputs = examples.wh, needs.inputs(formulas)
    read = {f"v{n}": node for n, node in enumerate(inputs) if not isinstance(node, Aggregate)}
    with ExitStack() as stack:
        results = [stack.enter_context(closing(each)) for each in BatchRunner(examples).on_disk(inputs)]
        stored = wh.engine.store(examples.query(read), grouped_by=ROW)
        for start in range(0, len(examples), length):
            run = slice(start, start + length)
            found = dict(
                zip(read.values(), _rows_between(wh, stored, ROW, start, run.stop).columns, strict=True)
            )
            for each in results:
                found |= each.take(run, each.aggregates)
            yield BatchRunner(examples.take(run)).columns(formulas, found)


def _rows_between(wh: Warehouse, rows: exp.Table, by: str, start: int, end: int) -> pa.Table:
    template = "SELECT * FROM $rows WHERE $by >= $start AND $by < $end"
    query = fill(template, rows=rows, by=column(by), start=literal(start), end=literal(end))
    return in_order(wh.engine.fetch(query), by)
