"""How often each example has each value or word of a column, counted by the engine."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.expressions import expression
from sqlfe.compiler.forms import form
from sqlfe.compiler.learned import each_word
from sqlfe.compiler.syntax import Sql, column, fill
from sqlfe.computing.examples import ROW
from sqlfe.computing.joined import JoinedRows
from sqlfe.computing.requests import OWNER, Path, Requests
from sqlfe.engines.base import Engine
from sqlfe.formula.nodes import Node
from sqlfe.plan import needs
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.task.values import Values

_COUNTS = "SELECT $owner AS part, $x AS x, COUNT(*) AS n FROM $rows GROUP BY 1, 2"
# No more related rows than about this many are joined for one bag.
_JOINED_ROWS = 300_000


@dataclass(frozen=True, eq=False)
class Bag:
    """`counts` is owners x `labels`, and `rows` says how many rows each owner has. `owners` gives the
    owner for each of the first examples. A word counts for one over the root of its text's length, and in
    `holders` for one in each row that has it."""

    counts: sparse.csr_array
    holders: sparse.csr_array
    labels: pa.Array
    rows: np.ndarray
    owners: np.ndarray


def bag_of(evaluator: Evaluator, path: Path, value: Node, *, by_word: bool) -> Bag:
    """`value` on the rows at the end of `path`, or on the root's row if that is empty."""
    engine, examples = evaluator.engine, evaluator.examples
    joined, owner = evaluator.branches.get(path), column(OWNER)
    x: Sql = column("x")
    if not path:
        rows: Sql = examples.query({"x": value})
        owner, owners = column(ROW), np.arange(len(examples))
    elif isinstance(joined, JoinedRows) and joined.holds(needs.inputs([value], joined.rows.known)):
        rows, x, owners = (
            joined.rows.source,
            expression(value, joined.rows.known, engine.dialect),
            joined.owners,
        )
    else:
        some = examples.take(slice(int(1 + _JOINED_ROWS / evaluator.profiler.rows_each(path[0]))))
        requests = Requests.of(some, path, [value])
        rows, owners = requests.related(path, {"x": value}), requests.owners
    counted = fill(_COUNTS, owner=owner, x=x, rows=rows)
    found, words = _with_words(engine, counted) if by_word else (engine.fetch(counted), None)
    parts, counts = found["part"].to_numpy(), found["n"].to_numpy()
    if words is None:
        matrix, labels = _matrix(parts, found, len(owners))
        holders = matrix
    else:
        marks, texts = np.unique(found["x"].to_numpy(), return_inverse=True)
        in_texts, labels = _matrix(np.searchsorted(marks, words["part"].to_numpy()), words, len(marks))
        held = sparse.csr_array((counts, (parts, texts)), (len(owners), len(marks)))
        matrix = held @ sparse.diags_array(in_texts.sum(axis=1).clip(1) ** -0.5) @ in_texts
        holders = held @ in_texts.sign()
    return Bag(sparse.csr_array(matrix), holders, labels, np.bincount(parts, counts, len(owners)), owners)


def _with_words(engine: Engine, counted: exp.Select) -> tuple[pa.Table, pa.Table]:
    """The counts with each text's fingerprint in its place, and the counts of words for each fingerprint."""
    stored, mark = engine.store(counted), form("fingerprint", engine.dialect, values=[column("x")])
    found = engine.fetch(syntax.select({"part": column("part"), "x": mark, "n": column("n")}, stored))
    texts = syntax.as_table(syntax.select({"mark": mark, "x": column("x")}, stored, distinct=True))
    split = each_word(texts, "mark", "x", engine.dialect)
    words = engine.fetch(fill(_COUNTS, owner=column("mark"), x=column("word"), rows=split))
    engine.release(stored)
    return found, words


def _matrix(rows: np.ndarray, found: pa.Table, height: int) -> tuple[sparse.csr_array, pa.Array]:
    """The counts of `found` as rows x values without NULL, and those values in order."""
    values = Values.of(found["x"].cast(pa.string()))
    assert values.labels is not None
    counts = found["n"].to_numpy().astype(np.float64)
    matrix = sparse.csr_array((counts, (rows, values.data)), (height, len(values.labels)))
    return matrix[:, 1:], values.labels[1:]
