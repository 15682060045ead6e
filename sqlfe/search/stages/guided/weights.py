"""One feature for a signal that is spread thinly over many words, codes or categories: a weight for each."""

import math
from collections.abc import Container, Iterator, Sequence
from functools import reduce
from itertools import chain, takewhile
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from sqlfe.formula.nodes import Call, Column, Node, Weights, call, walk
from sqlfe.formula.operator import Kind
from sqlfe.formula.wording import route_name, words
from sqlfe.paths.scopes import Scope
from sqlfe.scoring import ridge
from sqlfe.scoring.coarse import BINS
from sqlfe.search.candidates.parts import FEW_ENTITIES, too_few
from sqlfe.search.candidates.pool import Pool
from sqlfe.search.stages.guided.bags import Bag, bag_of
from sqlfe.search.stages.guided.cross_fitting import CrossFit, by_entity, by_time
from sqlfe.search.stages.guided.related_tables import RelatedTable
from sqlfe.search.stages.guided.summaries import Priced
from sqlfe.search.task.task import Task
from sqlfe.search.task.values import Values

# With fewer values than this, a test on each says as much and reads better. A model tells apart more
# values of the root's own row.
_MANY_VALUES = 12
# From so many telling categories of one row, and up to so many, they also get one score together.
_LEAST_JOINT, _MOST_JOINT = 3, 10
# Each class and each source is one more fit, and one more table in the SQL.
_MOST_CLASSES = _MOST_SOURCES = 12
# The counts that one fit may read, and the related rows that all counting may scan.
_FITTED_CELLS = 1_000_000
_SCANNED_ROWS = 3_000_000
# One word reads better than a table, so this many are also tried alone.
_TELLING_WORDS = 3
# A numerical target is pulled in to these quantiles, or one outlier would set the weights of its values.
_BULK = (0.005, 0.995)


class Source(NamedTuple):
    """Columns of the `related` rows, or of the root's row if that is None."""

    related: RelatedTable | None
    values: Sequence[Node]
    by_word: bool = False


def learned(pool: Pool, root: Scope, related_tables: Sequence[RelatedTable]) -> Iterator[Priced]:
    """The scores whose weights hold on unseen rows. The evaluator is told their values."""

    def scores(source: Source) -> list[Priced]:
        scope = source.related.scope if source.related else root
        cross_fit = by_time(pool.task) or by_entity(pool, scope, source.values)
        return list(_scores(pool, source, cross_fit)) if cross_fit else []

    in_time = takewhile(lambda _: not pool.task.deadline.is_up(), _sources(pool, root, related_tables))
    return chain.from_iterable(pool.evaluator.engine.side_by_side(scores, in_time))


def _sources(pool: Pool, root: Scope, related_tables: Sequence[RelatedTable]) -> list[Source]:
    """Texts first, and then what is cheapest to count."""
    telling = set(walk(entry.formula for entry in pool.built if entry.level))
    texts = [Source(None, [text], True) for text in root.texts]
    own = pool.evaluator.values([*root.identifiers, *root.of_kind(Kind.CATEGORY)])
    found = [Source(None, [value]) for value, values in own.items() if _repeated(values) >= BINS]
    found += [Source(None, values) for values in _together(root.looked_up, telling)]
    scanned = 0
    # A weight depends on the root row's fold, so it needs the plain join.
    related_tables = [
        related for related in related_tables if related.scope.path[0] not in pool.evaluator.costs.longest
    ]
    for related in sorted(related_tables, key=lambda related: related.joined.size):
        texts += [Source(related, [text], True) for text in related.scope.texts]
        for values in _counted(related, telling):
            if scanned + related.joined.size * (len(values) - 1) < _SCANNED_ROWS:
                scanned += related.joined.size * len(values)
                found.append(Source(related, values))
    return [*texts, *found][:_MOST_SOURCES]


def _counted(related: RelatedTable, telling: Container[Node]) -> Iterator[Sequence[Node]]:
    yield from ([value] for value in related.categories if _repeated(related.sample[value]) >= _MANY_VALUES)
    # The hours of a day go round, so that no mean and no threshold sums them up.
    hours = [v for v in related.sample if v in telling and isinstance(v, Call) and v.op == "DecimalTime"]
    yield from ([call("Digits", hour)] for hour in hours[:1])
    yield from _together([v for v in related.categories if v not in related.scope.identifiers], telling)


def _together(values: Sequence[Node], telling: Container[Node]) -> list[Sequence[Node]]:
    chosen = [v for v in values if isinstance(v, Column) and v.kind is Kind.CATEGORY and v in telling]
    return [chosen[:_MOST_JOINT]] if len(chosen) >= _LEAST_JOINT else []


def _repeated(values: Values) -> int:
    return int(np.count_nonzero(np.bincount(values.data)[1:] > 1))


def _scores(pool: Pool, source: Source, cross_fit: CrossFit) -> Iterator[Priced]:
    task, (related, values, by_word) = pool.task, source
    path = related.scope.path if related else ()
    bags = [bag_of(pool.evaluator, path, value, by_word=by_word) for value in values]
    shared = [_shared_values(bag, task.labelled.entities) for bag in bags]
    labels = [bag.labels.take(kept).to_pylist() for bag, kept in zip(bags, shared, strict=True)]
    if sum(map(len, labels)) < (1 if by_word or len(values) > 1 else _MANY_VALUES):
        return
    owners, sizes = bags[0].owners, bags[0].rows
    counts = sparse.hstack([bag.counts[:, kept] for bag, kept in zip(bags, shared, strict=True)])
    x = sparse.csr_array(sparse.diags_array(sizes.clip(1) ** -0.5) @ counts)
    rows = slice(max(1, np.searchsorted(np.diff(x.indptr)[owners].cumsum(), _FITTED_CELLS, "right")))
    folds = ridge.Folds(*(part[rows] for part in cross_fit.folds))
    names, targets = _targets(task, rows, folds)
    if (weights := ridge.cross_fit(x[owners[rows]], targets, folds)) is None:
        return
    price = (related.price(1) if related else task.base_price) + math.log(len(names))
    for name, table in zip(names, weights.transpose(2, 0, 1), strict=True):
        formula = _formula(source, cross_fit.fold, labels, table, name)
        if formula and len(owners) == len(task.y):
            scores = (x @ table)[owners, cross_fit.folds.of]
            pool.evaluator.remember(formula, Values(np.where(sizes[owners] > 0, scores, np.nan)))
        yield formula, price
    if by_word:
        sway = np.abs(weights[:, -1]).max(axis=1) * np.sqrt(np.bincount(x.indices, minlength=len(weights)))
        for position in np.argsort(-sway, kind="stable")[:_TELLING_WORDS]:
            test = call("HasWord", values[0], labels[0][position])
            formula = related.aggregate("Count", (), (test,)) if related else call("Flag", test)
            if related and formula and len(owners) == len(task.y):
                rows_with_word = bags[0].holders[:, shared[0][[position]]].toarray()[owners, 0]
                pool.evaluator.remember(formula, Values(rows_with_word))
            yield formula, price + math.log(len(weights))


def _formula(
    source: Source, fold: Node, labels: Sequence[Sequence[str]], table: np.ndarray, of: str
) -> Node | None:
    """`table` is values x folds, for the `labels` of each of the source's columns in turn."""
    related, values, by_word = source
    terms: list[Weights] = []
    parts = np.split(table, np.cumsum([len(each) for each in labels]))
    for value, known, part in zip(values, labels, parts, strict=False):
        if held := {f"{n}:{known[row]}": float(part[row, n]) for n, row in np.argwhere(part.T)}:
            statistic, keys = "WordScore" if by_word else "Weight", tuple(held)
            terms.append(
                Weights(statistic, value, keys, (*held.values(),), 0.0, 0.0, of, fold=fold, by_word=by_word)
            )
    if not terms:
        return None
    formula = reduce(lambda a, b: call("Plus", a, b), terms[1:], cast(Node, terms[0]))
    if related:
        total, count = related.aggregate("Sum", (formula,)), related.aggregate("Count")
        formula = call("Pooled", cast(Node, total), cast(Node, count))
    if len(terms) == 1:
        return formula
    *first, last = (words(term.key) for term in terms)
    rows = route_name(related.scope.path[-1] if related else cast(Column, terms[0].key).via) or "row"
    title = f"the learned score for {of} of {', '.join(first)} and {last}{f' over {rows}' if related else ''}"
    return call("Named", formula, f"Score({rows})", title)


def _shared_values(bag: Bag, entities: np.ndarray | None) -> np.ndarray:
    """The values that enough examples have to learn from, and enough entities to be written into SQL."""
    sharing = np.bincount(bag.owners, minlength=len(bag.rows))
    is_shared = sharing @ (bag.counts > 0) > FEW_ENTITIES
    if entities is not None:
        distinct, numbers = np.unique(entities[: len(bag.owners)], return_inverse=True)
        members = sparse.csr_array(
            (np.ones(len(numbers)), (numbers, bag.owners)), (len(distinct), len(sharing))
        )
        held = np.bincount((members @ bag.counts).indices, minlength=len(is_shared))
        is_shared &= held > too_few(len(distinct))
    return np.flatnonzero(is_shared)


def _targets(task: Task, rows: slice, folds: ridge.Folds) -> tuple[list[str], np.ndarray]:
    """What each output predicts, and rows x folds x outputs, centred on the rows that teach each fold."""
    names, y = [str(task.context.target)], task.y[rows, None]
    if len(task.classes) > 2:
        common = np.sort(np.argsort(-np.bincount(task.y), kind="stable")[:_MOST_CLASSES])
        names, y = [task.classes[code] for code in common], y == common

    def centred(teaching: np.ndarray) -> np.ndarray:
        if not teaching.any():
            return np.zeros(y.shape)
        bounded = y if task.classes else y.clip(*np.quantile(y[teaching], _BULK))
        return bounded - bounded[teaching].mean(axis=0)

    return names, np.stack([centred(teaching) for teaching in folds.teaching.T], axis=1)
