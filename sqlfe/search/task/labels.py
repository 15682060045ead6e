"""Reading the labelled root rows, in a random order that does not depend on how they are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlfe import limits
from sqlfe.compiler import syntax
from sqlfe.compiler.forms import form
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.syntax import Sql, column, fill, literal
from sqlfe.computing.examples import POSITION, ROW, Examples
from sqlfe.errors import TaskError
from sqlfe.features.binding import require_cutoffs
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Cutoff, call
from sqlfe.schema import Role, Storage
from sqlfe.search.task import entity as entities
from sqlfe.search.task.kinds import are_classes
from sqlfe.search.task.values import Values
from sqlfe.warehouse import Warehouse

# Of a wide root, so many numbers are fetched to find the entity, and so many columns tell rows apart.
_COMPARED_COLUMNS = 16
_FINGERPRINTED_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class Labelled:
    """Examples with their targets: numbers, or codes into `classes`. `times` are cutoffs in days, and
    `entities` number what the rows are about, where that repeats, by the root's `entity` columns."""

    examples: Examples
    y: np.ndarray
    classes: tuple[str, ...]
    times: np.ndarray | None
    entities: np.ndarray | None
    weights: np.ndarray | None = None
    entity: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        by_row = self.times, self.entities, self.weights
        times, about, weights = (None if part is None else part[rows] for part in by_row)
        return Labelled(
            self.examples.take(rows), self.y[rows], self.classes, times, about, weights, self.entity
        )

    @property
    def groups(self) -> np.ndarray:
        """A number for each row, which rows share if they are not independent."""
        return np.arange(len(self)) if self.entities is None else self.entities

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights


def read_labels(
    wh: Warehouse,
    context: Context,
    target: Sql,
    where: Sql | None,
    task: str | None,
    most: int,
    seed: int,
    *,
    entity: Sequence[str] = (),
    weight: str | None = None,
) -> tuple[Labelled, int]:
    """About `most` of the labelled rows, or all if they are fewer, and how many there are in all."""
    engine, root = wh.engine, context.schema.table(context.root)
    source = syntax.aliased(wh.source(root.name), root.name)
    storage = engine.describe(syntax.select({"y": target}, source))["y"]
    if storage.is_time or storage is Storage.OTHER or (task == "regression" and not storage.is_number):
        raise TaskError(
            f"The target {context.target!r} holds {storage} values, "
            f"and cannot be used for {task or 'learning'}."
        )
    label = form(
        "number" if storage.is_number and storage is not Storage.BOOLEAN else "text", engine.dialect, x=target
    )
    if storage is Storage.BOOLEAN and task == "regression":
        label = form("boolean", engine.dialect, x=target)
    conditions = [fill("$y IS NOT NULL", y=label), *([] if where is None else [where])]
    weighing = {"__sqlfe_weight": _weighing(wh, source, conditions, weight)} if weight else {}
    conditions += [fill("$weight > 0", weight=number) for number in weighing.values()]
    total = engine.count(syntax.select({"y": label}, source, where=conditions))
    if total < 2:
        raise TaskError(
            f"{total} rows of {root.name!r} have a target and pass `where`: too few to learn from."
        )
    if context.cutoff:
        require_cutoffs(wh, context, syntax.select({}, source, where=conditions, first=[syntax.star()]))

    def fingerprint(names: list[str]) -> Sql:
        return form("fingerprint", engine.dialect, values=[literal(seed), *map(column, names)])

    usable = [f.name for f in root.fields if f.name != context.target and f.storage is not Storage.OTHER]
    keyed = [*root.key, *([context.cutoff] if context.cutoff else [])]
    mark = fingerprint(keyed if root.key else usable[:_FINGERPRINTED_COLUMNS])
    if total > most:
        # Rows that are alike in every column would all be drawn together, so number them first.
        rest = [label, *map(column, usable[_FINGERPRINTED_COLUMNS:])]
        copy = _row_number(rest, within=[mark])
        numbered = syntax.select(
            {"__sqlfe_copy": literal(1) if root.key else copy},
            source,
            where=conditions,
            first=[syntax.star()],
        )
        draw = form("fingerprint", engine.dialect, values=[mark, column("__sqlfe_copy")])
        source = syntax.aliased(numbered, root.name)
        conditions = [fill("$draw % 1000000 < $share", draw=draw, share=literal(round(1e6 * most / total)))]
    extra = {"__sqlfe_y": label, "__sqlfe_mark": mark, **weighing}
    extra[POSITION] = form("position", engine.dialect)
    if engine.is_distributed:
        # If the rows are lost and computed again, each must get the number that it had.
        extra[POSITION] = _row_number([mark, label, *map(column, usable)], within=[])
    stored = engine.store(syntax.select(extra, source, where=conditions, first=[syntax.star()]))
    rows = engine.fetch(syntax.select({name: column(name) for name in extra}, stored))
    labels = Values.of(rows["__sqlfe_y"])
    numbers = partial(_numbers, wh, context, stored, rows[POSITION].to_numpy())
    has_classes = (
        labels.is_category
        or task == "classification"
        or (task is None and are_classes(labels.data, context, numbers))
    )
    y, classes = _encoded(labels, context, has_classes)
    order = _shuffled(rows["__sqlfe_mark"].to_numpy(), y)
    examples = Examples(
        wh, Compiler(context, wh.source, engine.dialect), stored, rows[POSITION].to_numpy()[order]
    )
    times = None
    if context.cutoff:
        dated = engine.fetch(examples.query({"days": call("Days", Cutoff())}))
        times = dated["days"].to_numpy()[np.argsort(dated[ROW].to_numpy())]
    weights = rows["__sqlfe_weight"].to_numpy()[order] if weight else None
    # Equal weights are no weights, and their scale means nothing.
    weights = None if weights is None or not np.ptp(weights) else weights / weights.mean()
    labelled = Labelled(examples, y[order], classes, times, None, weights)
    return _with_entities(labelled, stored, entity, weight), total


def _row_number(order: list[Sql], within: list[Sql]) -> Sql:
    keys = exp.Order(expressions=[exp.Ordered(this=key) for key in order])
    return exp.Window(this=exp.RowNumber(), partition_by=within, order=keys)


def _encoded(target: Values, context: Context, has_classes: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    distinct, codes = np.unique(target.data, return_inverse=True)
    if len(distinct) < 2:
        raise TaskError(f"The target {context.target!r} has only one value, so there is nothing to predict.")
    if not has_classes:
        return target.data, ()
    limits.check(limits.CLASSES, len(distinct), f"The target {context.target!r}")
    names = (
        [f"{value:.15g}" for value in distinct] if target.labels is None else target.labels[1:].to_pylist()
    )
    return codes.astype(np.int32), tuple(names)


def _shuffled(marks: np.ndarray, y: np.ndarray) -> np.ndarray:
    """An order that follows from the rows' fingerprints. The target only tells copies apart."""
    order = np.lexsort((y, marks))
    ordered = marks[order]
    copy = (np.arange(len(marks)) - np.searchsorted(ordered, ordered)).astype(np.uint64)
    mixed = ordered.astype(np.uint64) + copy * np.uint64(0x9E3779B97F4A7C15)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(multiplier)
    return order[np.argsort(mixed, kind="stable")]


def _with_entities(labelled: Labelled, stored: Sql, given: Sequence[str], weight: str | None) -> Labelled:
    """`labelled` with the entities of the `given` columns, or else of those that the data points to."""
    engine, context = labelled.examples.wh.engine, labelled.examples.context
    storage = {field.name: field.storage for field in context.schema.table(context.root).fields}
    keys = entities.Candidates([tuple(given)], []) if given else entities.candidates(context)
    listed = [key for key in (*keys.marked, *keys.unmarked) if key != (weight,)]
    if not listed:
        return labelled

    def number(key: entities.Key) -> Sql:
        first = column(key[0])
        if len(key) == 1 and key in keys.unmarked and storage[key[0]] is Storage.INTEGER:
            return form("integer", engine.dialect, x=first)
        mark = form("fingerprint", engine.dialect, values=[*map(column, key)])
        return fill("CASE WHEN $first IS NOT NULL THEN $mark END", first=first, mark=mark)

    wh, positions = labelled.examples.wh, labelled.examples.positions
    fetched = _fetched(wh, stored, {f"key{n}": number(key) for n, key in enumerate(listed)}, positions)
    numbers = cache(partial(_numbers, wh, context, stored, positions))
    columns = dict(zip(listed, fetched, strict=True))
    key = tuple(given) or entities.found(
        keys, columns, numbers, labelled.y, bool(labelled.classes), bool(context.cutoff)
    )
    return replace(labelled, entities=entities.numbered(columns[key]), entity=key) if key else labelled


def _numbers(wh: Warehouse, context: Context, stored: Sql, positions: np.ndarray) -> list[np.ndarray]:
    """The first few of the root's numbers, the target aside."""
    fields = context.schema.table(context.root).fields
    names = [f.name for f in fields if f.role is Role.NUMBER and f.name != context.target][:_COMPARED_COLUMNS]
    wanted = {f"x{n}": form("number", wh.engine.dialect, x=column(name)) for n, name in enumerate(names)}
    return [Values.of(x).data for x in _fetched(wh, stored, wanted, positions)]


def _fetched(
    wh: Warehouse, stored: Sql, values: dict[str, Sql], positions: np.ndarray
) -> list[pa.ChunkedArray]:
    """The `values` of the `stored` rows at these `positions`, in that order."""
    rows = wh.engine.fetch(syntax.select({**values, POSITION: column(POSITION)}, stored))
    found = rows[POSITION].to_numpy()
    order = np.argsort(found)
    return rows.take(order[np.searchsorted(found[order], positions)]).columns[:-1]


def _weighing(wh: Warehouse, source: Sql, conditions: list[Sql], weight: str) -> Sql:
    """The rows' weight as a number, once every labelled row is seen to have one."""
    number = form("number", wh.engine.dialect, x=column(weight))
    bad = fill("($weight IS NULL OR $weight < 0)", weight=number)
    if count := wh.engine.count(syntax.select({"weight": number}, source, where=[*conditions, bad])):
        raise TaskError(
            f"The weight {weight!r} is missing, negative or infinite in {count:,} labelled rows. "
            "Give each a weight of 0 or more, or leave those rows out with `where`."
        )
    return number
