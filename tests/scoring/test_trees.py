import math

import numpy as np
import pytest

from sqlfe.scoring.modl import Target, partition_categories, partition_numbers
from sqlfe.scoring.trees import MAX_DEPTH, Split, Variable, grow_trees
from tests.scoring import reference


def variables_of(columns, target):
    categorical = [column.dtype.kind == "i" for column in columns]
    return [
        Variable(column, kind, (partition_categories if kind else partition_numbers)(column, target, 1).level)
        for column, kind in zip(columns, categorical, strict=True)
    ]


def walk(node, columns, rows, depth=0):
    """Every node with the rows that reach it and its depth."""
    yield node, rows, depth
    if isinstance(node, Split):
        values = columns[node.variable][rows]
        passes = np.isin(values, node.codes) if node.cut is None else np.isnan(values) | (values <= node.cut)
        yield from walk(node.left, columns, rows[passes], depth + 1)
        yield from walk(node.right, columns, rows[~passes], depth + 1)


def structure_cost(splits, columns):
    """The published cost of the splits, each a variable and its rows, with ln 2 for each leaf."""
    total, used = len(columns), len({variable for variable, _ in splits})
    cost = math.log((total + 1) * math.comb(total + used - 1, used - 1)) + (len(splits) + 1) * math.log(2)
    for variable, rows in splits:
        if columns[variable].dtype.kind == "i":
            cost += math.log(2 * used) + reference.ln_groupings(len(set(columns[variable][rows])), 2)
        else:
            cost += math.log(2 * used * (len(rows) + 1))
    return cost


def leaf_cost(labels, classes):
    counts = np.bincount(labels, minlength=classes)
    return reference.mix(counts) + reference.labels(counts)


def interacting(rows, seed):
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, rows)).round(1)
    kind = random.integers(6, size=rows) * 3
    b[random.random(rows) < 0.2] = np.nan
    y = np.where(kind % 2, 2.0 * (a > 0.3), -2.0 * np.isnan(b) + (b > 0)) + random.normal(size=rows) / 2
    return [a, b, kind, noise], y


@pytest.mark.parametrize("classes", [2, 5, None])
def test_tests_lead_to_the_stated_leaves_at_the_published_cost(classes):
    columns, y = interacting(3000, 0)
    target = Target.of_classes(y.argsort().argsort() * classes // len(y)) if classes else Target.of_numbers(y)
    variables = variables_of(columns, target)
    trees = grow_trees(variables, target, count=5)
    assert 2 <= len(trees) <= 5 and len({tree.root for tree in trees}) == len(trees)
    for tree in trees:
        nodes = list(walk(tree.root, columns, np.arange(len(y))))
        leaves = [(node, rows) for node, rows, _ in nodes if not isinstance(node, Split)]
        assert [leaf for leaf, _ in leaves] == list(range(tree.leaves))
        assert all(len(rows) >= 8 and (tree.leaf_of_row[rows] == leaf).all() for leaf, rows in leaves)
        splits = [(node.variable, rows) for node, rows, _ in nodes if isinstance(node, Split)]
        assert tree.structure_cost == pytest.approx(structure_cost(splits, columns))
        level = partition_categories(tree.leaf_of_row, target, 1 + tree.structure_cost).level
        assert level > max(variable.level for variable in variables)
    for tree, again in zip(trees, grow_trees(variables, target, count=5), strict=True):
        np.testing.assert_array_equal(tree.leaf_of_row, again.leaf_of_row)


def test_each_cut_is_its_variables_best_and_growth_stops_when_none_pays():
    columns, y = interacting(1200, 1)
    columns, y = [np.nan_to_num(column * 1.0, nan=-9) for column in columns], (y > 0.5).astype(int)
    target = Target.of_classes(y)
    tree = grow_trees(variables_of(columns, target), target, count=1)[0]
    nodes = list(walk(tree.root, columns, np.arange(len(y))))
    splits = [(node.variable, rows) for node, rows, _ in nodes if isinstance(node, Split)]

    def savings(variable, rows, cuts):
        masks = [columns[variable][rows] <= cut for cut in cuts]
        return [
            leaf_cost(y[rows], 2) - leaf_cost(y[rows][mask], 2) - leaf_cost(y[rows][~mask], 2)
            for mask in masks
            if 8 <= mask.sum() <= len(rows) - 8
        ]

    for node, rows, _ in nodes:
        for variable, column in enumerate(columns):
            best = max(savings(variable, rows, np.unique(column)), default=-math.inf)
            if not isinstance(node, Split):
                assert best <= structure_cost([*splits, (variable, rows)], columns) - tree.structure_cost
            elif node.variable == variable:
                assert savings(variable, rows, [node.cut]) == pytest.approx([best])


def test_rare_and_unseen_codes_go_right():
    random = np.random.default_rng(2)
    codes = np.where(random.random(2000) < 0.2, np.arange(10, 2010), random.integers(4, size=2000))
    x = random.random(2000).round(1)
    target = Target.of_classes((codes != 1) & (x > 0.5))
    for tree in grow_trees(variables_of([codes, x], target), target):
        nodes = list(walk(tree.root, [codes, x], np.arange(2000)))
        assert [node.codes for node, _, _ in nodes if isinstance(node, Split) and node.cut is None] == [(1,)]
        assert tree.leaves == 3


def test_depth_is_bounded():
    x = np.arange(20_000.0)
    target = Target.of_classes(np.arange(20_000) // 200 % 2)
    (tree,) = grow_trees(variables_of([x], target), target, count=1)
    assert max(depth for _, _, depth in walk(tree.root, [x], np.arange(len(x)))) == MAX_DEPTH


@pytest.mark.parametrize("numerical", [False, True])
def test_noise_gives_no_tree(numerical):
    (columns, _), (_, y) = interacting(3000, 3), interacting(3000, 4)
    target = Target.of_numbers(y) if numerical else Target.of_classes(y > 0)
    variables = variables_of(columns, target)
    assert grow_trees(variables, target) == grow_trees([], target) == []
    assert grow_trees([Variable(each.values, each.categorical, 0.1) for each in variables], target) == []
