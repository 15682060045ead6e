"""From the pool's entries to the records that a feature set keeps."""

import math
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from sqlfe.features import requirements
from sqlfe.features.records import Division, Feature, Part, Remark
from sqlfe.formula.context import Context
from sqlfe.formula.names import Namer
from sqlfe.formula.nodes import Column
from sqlfe.schema import Role, Schema
from sqlfe.scoring.codes import LN2
from sqlfe.search.leaks import is_near_perfect
from sqlfe.search.pool import NATIVE, Entry, Pool
from sqlfe.search.task import Task

_NAMED_VALUES = 4


def described(entries: Sequence[Entry], context: Context) -> tuple[Feature, ...]:
    namer = Namer(field.name for field in context.schema.table(context.root).fields)
    return tuple(
        Feature(
            e.formula.name
            if e.stage == NATIVE and isinstance(e.formula, Column)
            else namer.feature(e.formula),
            e.formula,
            e.stage,
            float(e.level),
            float(LN2 + e.price),
            _parts(e) if e.level else (),
            _division(e) if e.level else None,
            e.spread,
            e.term,
        )
        for e in entries
    )


def narrowed(context: Context, entries: Sequence[Entry]) -> Context:
    """`context` without the tables that no entry reads. The root's parents stay, as they can be scored."""
    names = {context.root, *requirements.reads(context, (entry.formula for entry in entries)).columns_read}
    names |= {link.parent for link in context.schema.relationships if link.child == context.root}
    tables = tuple(table for table in context.schema.tables if table.name in names)
    links = tuple(link for link in context.schema.relationships if {link.parent, link.child} <= names)
    return replace(context, schema=Schema(tables, links))


def suspects(task: Task, entries: Sequence[Entry], features: Sequence[Feature]) -> list[Remark]:
    remarks = []
    for entry, feature in zip(entries, features, strict=True):
        if is_near_perfect(entry, task):
            read = requirements.reads(task.context, [entry.formula]).columns_read
            columns = ", ".join(f"{table}.{name}" for table, names in read.items() for name in sorted(names))
            reason = f"predicts the target almost perfectly; check when these become known: {columns}"
            remarks.append(Remark(feature.name, reason))
    return remarks


def skipped(pool: Pool) -> list[Remark]:
    context = pool.task.context
    remarks = [
        Remark(f"{table.name}.{field.name}", "neither a number, a category nor a time")
        for table in context.schema.tables
        for field in table.fields
        if field.role is Role.UNUSABLE
    ]
    if not pool.task.clock.stopped_early:
        unscored = (column for column in pool.task.root().own_columns if column not in pool.entries)
        remarks += [Remark(f"{context.root}.{column.name}", "constant or always NULL") for column in unscored]
    return remarks


def _parts(entry: Entry) -> tuple[Part, ...]:
    counts = entry.partition.counts
    rows = counts.sum(axis=1)
    targets = [[mean] for mean in entry.part_means] or (counts / rows[:, None]).tolist()
    return tuple(
        Part(label, int(size), tuple(float(f"{value:.6g}") for value in target))
        for label, size, target in zip(part_labels(entry), rows, targets, strict=True)
    )


def _division(entry: Entry) -> Division:
    partition, groups = entry.partition, []
    if entry.labels is not None:
        groups = [
            tuple(entry.labels.take(list(group)).to_pylist()) if group else () for group in partition.groups
        ]
        groups[partition.default_group] = ()
    cuts = tuple(None if math.isnan(cut) else cut for cut in partition.cuts)
    return Division(tuple(map(tuple, partition.counts.tolist())), cuts, tuple(groups), partition.target_cuts)


def part_labels(entry: Entry) -> list[str]:
    """Each interval or group of an informative entry, as text."""
    partition = entry.partition
    if entry.labels is not None:
        labels = []
        for position, group in enumerate(partition.groups):
            named = entry.labels.take(list(group[:_NAMED_VALUES])).to_pylist() if group else []
            more = len(group) > _NAMED_VALUES or position == partition.default_group
            labels.append(", ".join(["missing" if v is None else repr(v) for v in named] + ["..."] * more))
        return labels
    labels = [_interval(low, high) for low, high in pairwise((None, *partition.cuts, None))]
    if not entry.codes.all() and not math.isnan(partition.cuts[0]):
        labels[0] += " or missing"
    return labels


def _interval(low: float | None, high: float | None) -> str:
    if high is not None and math.isnan(high):
        return "missing"
    if low is None or math.isnan(low):
        return "not missing" if high is None else f"<= {high:.15g}"
    return f"> {low:.15g}" if high is None else f"({low:.15g}, {high:.15g}]"
