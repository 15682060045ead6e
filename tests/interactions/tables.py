"""Single tables made of arrays, and searches on them."""

import numpy as np
import pyarrow as pa

import sqlfe
from sqlfe.formula.nodes import Call, Column, Learned, walk


def warehouse(columns, **settings):
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    return sqlfe.connect({"t": table}, relationships=[], time_columns={}, **settings)


def search(columns, /, model="trees", seed=0, **stage):
    stages = [sqlfe.Interactions(**stage)]
    return sqlfe.discover(
        warehouse(columns), table="t", target="y", model=model, stages=stages, holdout=0, seed=seed
    )


def numbers(names, rows=800, seed=0):
    random = np.random.default_rng(seed)
    return {name: random.uniform(1, 3, rows) for name in names}


def noise(rows=800, seed=1):
    return np.random.default_rng(seed).normal(size=rows)


def matrix(features, columns):
    result = features.transform(warehouse(columns))
    return np.column_stack([result[name].to_numpy() for name in features.names])


def columns_of(formula):
    return {node.name for node in walk([formula]) if isinstance(node, Column)}


def order_of(formula):
    return 1 if isinstance(formula, Column) else sum(map(order_of, formula.operands))


def operators_of(features):
    nodes = list(walk(features.formulas.values()))
    return {n.op for n in nodes if isinstance(n, Call)} | {
        n.statistic for n in nodes if isinstance(n, Learned)
    }
