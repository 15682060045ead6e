"""Random MODL decision trees, whose leaves make categorical features.

A tree on K_T of K variables, with J classes, costs

    ln(K + 1) + ln C(K + K_T - 1, K_T - 1)
    + for each numerical split of N_s rows:      ln(2 K_T (N_s + 1))
    + for each categorical split of V_s values:  ln(2 K_T B(V_s, 2))
    + for each leaf:                             ln 2 + its mix + its labels

and grows for as long as a split lowers that. Its structure cost is all of this but the mixes and labels.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from sqlfe.scoring.codes import LN2
from sqlfe.scoring.splits import MIN_LEAF_ROWS, BinnedCategories, BinnedNumbers, best_splits
from sqlfe.scoring.target import Target

# These two keep a tree's SQL within what engines and readers can take.
MAX_DEPTH = 24
MAX_LEAVES = 256
_TARGET_CLASSES = 4
_DRAWS_PER_TREE = 2

Binned = BinnedNumbers | BinnedCategories


@dataclass(frozen=True, eq=False)
class Variable:
    """A column trees may test: numbers with NaN for missing, or codes from 0. `level` is its MODL level."""

    values: np.ndarray
    categorical: bool
    level: float


@dataclass(frozen=True)
class Split:
    """A test on the variable at this index. Rows that pass go `left`. A child that is an int is a leaf.

    A number passes if it is missing or at most `cut`, so only missing ones pass a NaN cut. When `cut` is
    None the variable is categorical, and a code passes if it is among `codes`; unseen codes go right.
    """

    variable: int
    cut: float | None
    codes: tuple[int, ...]
    left: "Split | int"
    right: "Split | int"


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree with leaves numbered from 0, left to right, and the int32 leaf of each training row.

    As a feature, judge it by `partition_categories(tree.leaf_of_row, target, c0 + tree.structure_cost)`,
    c0 being the price of a native variable.
    """

    root: Split
    leaves: int
    leaf_of_row: np.ndarray
    structure_cost: float


def grow_trees(
    variables: Sequence[Variable],
    target: Target,
    *,
    count: int = 10,
    seed: int = 0,
    until: Callable[[], bool] = lambda: False,
) -> list[Tree]:
    """Up to `count` different trees of at least two splits; none if no variable has a positive level.

    No tree is started once `until` is true.

    >>> a, b = np.indices((20, 20)).reshape(2, -1)
    >>> variables = [Variable(a * 1.0, False, 0.2), Variable(b * 1.0, False, 0.2)]
    >>> tree = grow_trees(variables, Target.of_classes((a > 9) & (b > 4)), count=1)[0]
    >>> tree.leaves, sorted([tree.root.cut, tree.root.right.cut])
    (3, [4.5, 9.5])
    """
    if any(np.shape(variable.values) != (target.rows,) for variable in variables):
        raise ValueError(f"Every variable needs {target.rows} rows, as the target has.")
    levels = np.array([variable.level for variable in variables])
    if not (levels > 0).any():
        return []

    @cache
    def binned(index: int) -> Binned:
        variable = variables[index]
        return BinnedCategories(variable.values) if variable.categorical else BinnedNumbers(variable.values)

    random = np.random.default_rng(seed)
    trees: dict[bytes, Tree] = {}
    for _ in range(count * _DRAWS_PER_TREE):
        columns = {index: binned(index) for index in _draw_variables(levels, random)}
        growth = _Growth(columns, len(variables), _draw_classes(target, random), target.log_factorial)
        tree = growth.grow(random)
        if tree is not None:
            trees.setdefault(_fingerprint(tree), tree)
        if len(trees) == count or until():
            break
    return list(trees.values())


def _fingerprint(tree: Tree) -> bytes:
    """Equal for trees that part the rows alike, whatever the order of their tests."""
    first_row = np.full(tree.leaves, len(tree.leaf_of_row))
    np.minimum.at(first_row, tree.leaf_of_row, np.arange(len(tree.leaf_of_row)))
    return first_row[tree.leaf_of_row].tobytes()


def _draw_variables(levels: np.ndarray, random: np.random.Generator) -> list[int]:
    """About sqrt(K log2 K) variables: mostly among the best, and a few that say nothing on their own."""
    total = len(levels)
    wanted = min(total, int(random.integers(25, 101)), math.isqrt(int(total * math.log2(total + 58))))
    ranked, informative = np.argsort(-levels, kind="stable"), int(np.count_nonzero(levels > 0))
    strong = min(informative, max(round(wanted * random.uniform(0.8, 1)), wanted - (total - informative)))
    best = ranked[: random.integers(strong, informative + 1)]
    drawn = random.permutation(best)[:strong], random.permutation(ranked[informative:])[: wanted - strong]
    return sorted(np.concatenate(drawn).tolist())


def _draw_classes(target: Target, random: np.random.Generator) -> np.ndarray:
    """The target's classes or, if it is numerical, a few intervals of it at random ranks."""
    if not target.is_numerical:
        return target.labels
    cuts = _TARGET_CLASSES - 1
    ranks = (np.arange(cuts) + random.uniform(0.1, 0.9, cuts)) * target.rows / cuts
    return np.searchsorted(target.starts_near(ranks), target.labels, side="right").astype(np.int32)


@dataclass(eq=False)
class _Node:
    """A node of a growing tree. A leaf has `offers`: by variable, a split's net saving and its sides."""

    rows: np.ndarray
    depth: int
    offers: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    test: tuple[int, float | None, tuple[int, ...]] | None = None
    children: tuple["_Node", ...] = ()


class _Growth:
    """The growing of one tree on the drawn `columns`, out of `total` variables."""

    def __init__(
        self, columns: dict[int, Binned], total: int, labels: np.ndarray, log_factorial: np.ndarray
    ) -> None:
        self._columns, self._total = list(columns.items()), total
        self._labels, self._classes, self._log_factorial = labels, int(labels.max()) + 1, log_factorial
        self._bins = np.stack([column.bins for column in columns.values()])
        self._categorical = np.array([isinstance(column, BinnedCategories) for column in columns.values()])
        self._used = np.zeros(len(columns), bool)
        self._splits = self._used_count = 0
        self._test_costs = 0.0

    def grow(self, random: np.random.Generator) -> Tree | None:
        root = _Node(np.arange(len(self._labels)), 0)
        waiting, refused = deque([root]), list[_Node]()
        while waiting and self._splits + 1 < MAX_LEAVES:
            leaf, known = waiting.popleft(), self._used_count
            if leaf.depth < MAX_DEPTH and len(leaf.rows) >= 2 * MIN_LEAF_ROWS:
                self._try_split(leaf, random)
                waiting.extend(leaf.children)
                if not leaf.children:
                    refused.append(leaf)
            if self._used_count > known:  # A variable is cheaper once the tree has paid for it.
                waiting.extend(refused)
                refused.clear()
        if self._splits < 2:
            return None
        leaves: list[np.ndarray] = []
        frozen = _freeze(root, leaves)
        assert isinstance(frozen, Split)
        leaf_of_row = np.empty(len(self._labels), np.int32)
        for number, rows in enumerate(leaves):
            leaf_of_row[rows] = number
        cost = self._shape_cost(self._used_count, self._splits) + self._test_costs
        return Tree(frozen, len(leaves), leaf_of_row, cost)

    def _shape_cost(self, used: int, splits: int) -> float:
        """The structure cost, less the cuts and groupings."""
        cost = math.log(self._total + 1) + (splits + 1) * LN2
        if splits:
            cost += math.log(math.comb(self._total + used - 1, used - 1)) + splits * math.log(2 * used)
        return cost

    def _try_split(self, leaf: _Node, random: np.random.Generator) -> None:
        """Apply one of the splits that lower the tree's cost, drawn in proportion to what it saves."""
        leaf.offers = leaf.offers or self._offers(leaf.rows)
        savings, test_costs, sides = leaf.offers
        used, splits = self._used_count, self._splits
        with_known, with_new = (self._shape_cost(max(n, 1), splits + 1) for n in (used, used + 1))
        shape_costs = np.where(self._used, with_known, with_new) - self._shape_cost(used, splits)
        chances = np.maximum(savings - test_costs - shape_costs, 0).cumsum()
        if chances[-1] == 0:
            return
        choice = int(chances.searchsorted(random.random() * chances[-1], side="right"))
        index, column = self._columns[choice]
        side, bins = sides[choice], self._bins[choice][leaf.rows]
        if isinstance(column, BinnedNumbers):
            below = _bins_below(side, column)
            leaf.test, passes = (index, column.cut_after(below), ()), bins < below
        else:
            # The listed side is the one without the rare codes, or else the one with fewer rows.
            other = side[len(column.values)] or np.sign(side[bins].sum()) or 1
            listed = side == -other
            leaf.test = index, None, tuple(sorted(column.values[listed[: len(column.values)]].tolist()))
            passes = listed[bins]
        leaf.children = tuple(_Node(leaf.rows.compress(mask), leaf.depth + 1) for mask in (passes, ~passes))
        leaf.offers = None
        self._used_count += not self._used[choice]
        self._used[choice] = True
        self._splits += 1
        self._test_costs += float(test_costs[choice])

    def _offers(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels = self._labels[rows]
        commonest = np.argsort(-np.bincount(labels, minlength=self._classes), kind="stable")
        savings, sides = best_splits(
            self._bins, self._categorical, rows, labels, commonest, self._log_factorial
        )
        groupings = (np.count_nonzero(sides, axis=1) - 1) * LN2
        return savings, np.where(self._categorical, groupings, math.log(len(rows) + 1)), sides


def _bins_below(side: np.ndarray, column: BinnedNumbers) -> int:
    """Where to cut: halfway through the bins that are empty in this leaf, unless only missing values pass."""
    lowest, highest = int(np.flatnonzero(side < 0)[-1]) + 1, int(side.argmax())
    return 1 if lowest == 1 and math.isnan(column.cut_after(1)) else (lowest + highest) // 2


def _freeze(node: _Node, leaves: list[np.ndarray]) -> Split | int:
    if node.test is None:
        leaves.append(node.rows)
        return len(leaves) - 1
    left, right = (_freeze(child, leaves) for child in node.children)
    return Split(*node.test, left, right)
