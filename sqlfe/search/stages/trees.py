"""The Trees stage: the leaves of random MODL decision trees, as categorical features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sqlfe import progress
from sqlfe.features.divisions import among
from sqlfe.formula.nodes import Choice, Column, Node, call, constant
from sqlfe.formula.printing import notation
from sqlfe.formula.wording import words
from sqlfe.scoring.trees import Split, Tree, Variable, grow_trees
from sqlfe.search.candidates.pool import Entry, Pool, best_first
from sqlfe.search.candidates.stability import lasting
from sqlfe.search.task.settings import check_whole

STAGE = "trees"
MAX_TREES = 1000
# Trees draw from the best variables that fit in this many cells.
_MAX_CELLS = 25_000_000
_MIN_VARIABLES = 50
# With more than this a tree's name would not read as a sentence.
_NAMED_VARIABLES = 3


@dataclass(frozen=True)
class Trees:
    """Grows up to `count` trees on the root's columns and the formulas of earlier stages.

    A tree is kept if its leaves tell enough about the target to pay for its structure.
    """

    count: int = 10

    def __post_init__(self) -> None:
        check_whole("count", self.count, 0, MAX_TREES)

    def run(self, pool: Pool) -> list[Entry]:
        progress.advance("Trees", 0)
        task = pool.task
        entries = best_first(
            lasting(pool, (entry for entry in pool.entries.values() if entry.stage != STAGE))
        )
        entries = entries[: max(_MIN_VARIABLES, _MAX_CELLS // len(task.y))]
        values = pool.evaluator.values(entry.formula for entry in entries)
        variables = [Variable(values[e.formula].data, e.is_category, e.level) for e in entries]
        trees = grow_trees(
            variables, task.target, count=self.count, seed=task.seed, until=task.deadline.is_up
        )
        progress.advance("Trees", 0.5)
        return pool.scored({_formula(t, entries): task.base_price + t.structure_cost for t in trees}, STAGE)


def _formula(tree: Tree, entries: Sequence[Entry]) -> Node:
    """The name of the leaf that a row reaches, from 'L1' on."""
    splits = [tree.root]
    for split in splits:
        splits += [child for child in (split.left, split.right) if isinstance(child, Split)]
    tested = list(dict.fromkeys(entries[split.variable].formula for split in splits))
    named, others = tested[:_NAMED_VARIABLES], len(tested[_NAMED_VARIABLES:])
    operands = [*map(notation, named), *["..."] * bool(others), f"{tree.leaves} leaves"]
    phrases = [notation(f) if isinstance(f, Column) else f"({words(f)})" for f in named]
    *first, last = [*phrases, *[f"{others} more"] * bool(others)]
    subjects = f"{', '.join(first)} and {last}" if first else last
    return call(
        "Named",
        _branch(tree.root, entries),
        f"Tree({', '.join(operands)})",
        f"the leaf, out of {tree.leaves}, of a decision tree on {subjects}",
    )


def _branch(split: Split | int, entries: Sequence[Entry]) -> Node:
    if isinstance(split, int):
        return constant(f"L{split + 1}")
    entry = entries[split.variable]
    left, right = _branch(split.left, entries), _branch(split.right, entries)
    if split.cut is None:
        assert entry.labels is not None
        test, then, otherwise = (
            among(entry.formula, entry.labels.take(list(split.codes)).to_pylist()),
            left,
            right,
        )
    elif math.isnan(split.cut):
        test, then, otherwise = call("IsNull", entry.formula), left, right
    else:
        test, then, otherwise = call("Above", entry.formula, split.cut), right, left
    if isinstance(otherwise, Choice):  # One CASE with several arms nests less deeply.
        return Choice((test, *otherwise.tests), (then, *otherwise.values), otherwise.otherwise)
    return Choice((test,), (then,), otherwise)
