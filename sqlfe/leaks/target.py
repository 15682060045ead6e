"""Columns of the root and its lookups that give the target away."""

from collections.abc import Iterator

import numpy as np

from sqlfe.compiler.reading import Reader, Tables
from sqlfe.compiler.syntax import Sql, aliased, column, fill, select
from sqlfe.formula.nodes import Column
from sqlfe.formula.operator import Kind
from sqlfe.leaks.case import Case, Verdict, withheld
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Scope
from sqlfe.schema import Role, Storage
from sqlfe.traces import copies
from sqlfe.warehouse.samples import HASHED_COLUMNS, Sample, drawn

# A rate shows only where most of the rows that it was computed from are at hand.
_ROWS = 200_000
_CELLS = 4_000_000
_LEAST_ROWS = 5_000
# A copy shows in any rows, and a rate of many classes in the commonest few.
_COPY_ROWS = 20_000
_RATED_CLASSES = 3
_TARGET = "__sqlfe_target"


def made_of_target(case: Case) -> Iterator[Verdict]:
    if case.target is None:
        return
    root = Scope(JoinGraph(case.wh, case.context, case.excluded), case.context.root)
    columns = [
        v for v in root.values if isinstance(v, Column) and (root.table_of(v), v.name) not in case.believed
    ]
    if not columns:
        return
    fields = [root.field(value) for value in columns]
    fractions = [f.role is Role.NUMBER and f.storage in (Storage.FLOAT, Storage.DECIMAL) for f in fields]
    sample = _labelled(case, case.target, columns, _ROWS if any(fractions) else _COPY_ROWS)
    known = ~np.isnan(sample[_TARGET])
    y = sample[_TARGET][known]
    if len(y) < copies.MIN_LABELS or not np.ptp(y):
        return
    is_number = isinstance(sample.value(_TARGET, y[0]), float)
    classes, rows = np.unique(y, return_counts=True)
    is_flag = not is_number or len(classes) == 2
    rated = classes[np.argsort(-rows, kind="stable")[: _RATED_CLASSES if len(classes) > 2 else 1]]
    outcomes = [(y == each).astype(float) for each in rated] if is_flag else [y]
    head, is_known = Sample(sample.rows.slice(0, _COPY_ROWS)), known[:_COPY_ROWS]
    for position, (value, is_fraction) in enumerate(zip(columns, fractions, strict=True)):
        name, ordered = f"x{position}", is_number and value.kind is not Kind.CATEGORY
        if copies.is_copy(head[name][is_known], y[: is_known.sum()], ordered=ordered):
            yield withheld(root.table_of(value), value.name, "it is a copy or recoding of the target")
        elif is_fraction and any(copies.is_rate(sample[name][known], o, is_flag=is_flag) for o in outcomes):
            reason = "it is a mean of the target over rows that include the one it describes"
            yield withheld(root.table_of(value), value.name, reason)


def _labelled(case: Case, target: Sql, columns: list[Column], most: int) -> Sample:
    wh, root = case.wh, case.context.root
    conditions = [fill("$y IS NOT NULL", y=target), *filter(None, [case.where])]
    rows = select({_TARGET: target}, aliased(wh.source(root), root), where=conditions, first=[fill("*")])
    reader = Reader(Tables(case.context, wh.source, wh.engine.dialect), root)
    values = {f"x{position}": reader.value(value) for position, value in enumerate(columns)}
    marks = [name for name, kind in wh.columns(root).items() if kind is not Storage.OTHER][:HASHED_COLUMNS]
    # The rows of one parent are drawn together, since that is what a rate is most often taken over.
    links = [
        r for r in case.context.schema.relationships if r.child == root and wh.rows(r.parent) > _LEAST_ROWS
    ]
    most = min(most, max(_LEAST_ROWS, _CELLS // len(columns)))
    if links and wh.rows(root) > most:
        marks = list(max(links, key=lambda link: wh.rows(link.parent)).child_key)
    values |= {f"k{position}": column(name, reader.alias) for position, name in enumerate(marks)}
    values[_TARGET] = column(_TARGET, reader.alias)
    query = select(values, aliased(rows, reader.alias), joins=reader.joins)
    return drawn(wh.engine, query, [f"k{position}" for position in range(len(marks))], wh.rows(root), most)
