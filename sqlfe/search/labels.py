"""Reading the labelled root rows, in a random order that does not depend on how they are stored."""

from dataclasses import dataclass

import numpy as np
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
from sqlfe.search.values import Values
from sqlfe.warehouse import Warehouse
from sqlfe.warehouse.names import is_key_like

# Whole numbers with at most this many values are taken for classes.
MAX_INFERRED_CLASSES = 10
_FINGERPRINTED_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class Labelled:
    """Examples with their targets: numbers, or codes into `classes`. `times` are cutoffs in days, and
    `entities` number what the rows are about, where that repeats."""

    examples: Examples
    y: np.ndarray
    classes: tuple[str, ...]
    times: np.ndarray | None
    entities: np.ndarray | None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        times, entities = (None if part is None else part[rows] for part in (self.times, self.entities))
        return Labelled(self.examples.take(rows), self.y[rows], self.classes, times, entities)


def read_labels(
    wh: Warehouse, context: Context, target: Sql, where: Sql | None, task: str | None, most: int, seed: int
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
    keys = _entity_keys(context)
    extra = {
        "__sqlfe_y": label,
        "__sqlfe_mark": mark,
        **{f"__sqlfe_entity{n}": fingerprint(key) for n, key in enumerate(keys)},
    }
    extra[POSITION] = form("position", engine.dialect)
    if engine.is_distributed:
        # If the rows are lost and computed again, each must get the number that it had.
        extra[POSITION] = _row_number([mark, label, *map(column, usable)], within=[])
    stored = engine.store(syntax.select(extra, source, where=conditions, first=[syntax.star()]))
    rows = engine.fetch(syntax.select({name: column(name) for name in extra}, stored))
    y, classes = _encoded(Values.of(rows["__sqlfe_y"]), context, task)
    order = _shuffled(rows["__sqlfe_mark"].to_numpy(), y)
    examples = Examples(
        wh, Compiler(context, wh.source, engine.dialect), stored, rows[POSITION].to_numpy()[order]
    )
    times = None
    if context.cutoff:
        dated = engine.fetch(examples.query({"days": call("Days", Cutoff())}))
        times = dated["days"].to_numpy()[np.argsort(dated[ROW].to_numpy())]
    entities = _entities([rows[f"__sqlfe_entity{n}"].to_numpy()[order] for n in range(len(keys))])
    return Labelled(examples, y[order], classes, times, entities), total


def _row_number(order: list[Sql], within: list[Sql]) -> Sql:
    keys = exp.Order(expressions=[exp.Ordered(this=key) for key in order])
    return exp.Window(this=exp.RowNumber(), partition_by=within, order=keys)


def _encoded(target: Values, context: Context, task: str | None) -> tuple[np.ndarray, tuple[str, ...]]:
    distinct, codes = np.unique(target.data, return_inverse=True)
    if len(distinct) < 2:
        raise TaskError(f"The target {context.target!r} has only one value, so there is nothing to predict.")
    if target.labels is None:
        few = len(distinct) <= min(MAX_INFERRED_CLASSES, len(codes) // 2) and np.all(distinct % 1 == 0)
        if task == "regression" or (task is None and len(distinct) > 2 and not few):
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


def _entity_keys(context: Context) -> list[list[str]]:
    root = context.schema.table(context.root)
    links = context.schema.relationships
    keys = [r.child_key for r in links if r.child == root.name] + [
        r.parent_key for r in links if r.parent == root.name
    ]
    named = (
        f
        for f in root.fields
        if f.role is Role.IDENTIFIER or (f.role is Role.CATEGORY and is_key_like(f.name))
    )
    return [*map(list, keys), *([f.name] for f in named if f.name != context.target)][:16]


def _entities(candidates: list[np.ndarray]) -> np.ndarray | None:
    """The finest of the keys that repeat, as numbers from 0."""
    numbered = [np.unique(key, return_inverse=True)[1] for key in candidates]
    repeating = [codes for codes in numbered if 20 <= codes.max() + 1 <= 0.8 * len(codes)]
    return max(repeating, key=np.max, default=None)
