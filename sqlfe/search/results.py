"""From the pool's entries to the records that a feature set keeps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from msgspec import structs

from sqlfe.features import requirements
from sqlfe.features.distribution import distribution_of
from sqlfe.features.divisions import AND_OTHERS, OR_MISSING
from sqlfe.features.records import Division, Feature, Part, Remark
from sqlfe.formula.context import Context
from sqlfe.formula.names import Namer
from sqlfe.formula.nodes import Column
from sqlfe.scoring.codes import LN2
from sqlfe.search.candidates.pool import NATIVE, Entry, Pool
from sqlfe.search.skipped import out_of_reach
from sqlfe.search.task.kinds import MAX_INFERRED_CLASSES, may_be_codes
from sqlfe.search.task.labels import Labelled
from sqlfe.search.task.task import Task
from sqlfe.text import counted

# A column that explains this share of the target alone is more often a leak than a cause.
_NEAR_PERFECT = 0.97
# So many values of a group fit in its label.
_NAMED_VALUES = 4


def described(entries: Sequence[Entry], context: Context, taken: Sequence[str] = ()) -> tuple[Feature, ...]:
    namer = Namer([*(field.name for field in context.schema.table(context.root).fields), *taken])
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


def with_distributions(pool: Pool, features: Sequence[Feature]) -> tuple[Feature, ...]:
    """`features` with what later rows are compared against for drift, unless time runs out."""
    found = {}
    with pool.task.deadline.enforced(pool.evaluator.engine, searching=False):
        formulas = (feature.formula for feature in features)
        found = dict(pool.evaluator.map(formulas, lambda f, values: (f, distribution_of(values.arrow()))))
    return tuple(structs.replace(f, distribution=found.get(f.formula, f.distribution)) for f in features)


def features_of(pool: Pool, given: Sequence[Feature], chosen: Sequence[Entry]) -> tuple[Feature, ...]:
    """The `given` features under their names, with what these rows say of them, and then those `chosen`."""
    context = pool.task.context

    def measured(feature: Feature) -> Feature:
        if (entry := pool.entries.get(feature.formula)) is None:
            return Feature(feature.name, feature.formula, feature.stage, distribution=feature.distribution)
        (fresh,) = described([replace(entry, term=None) if entry.stage == NATIVE else entry], context)
        return structs.replace(
            fresh, name=feature.name, stage=feature.stage, distribution=feature.distribution
        )

    added = [pool.entries[entry.formula] for entry in chosen]
    return (*map(measured, given), *described(added, context, [feature.name for feature in given]))


def suspects(pool: Pool, features: Sequence[Feature]) -> list[Remark]:
    remarks = []
    for feature in features:
        if (entry := pool.entries.get(feature.formula)) and _is_near_perfect(entry, pool.task):
            read = requirements.reads(pool.task.context, [entry.formula]).columns_read
            columns = ", ".join(f"{table}.{name}" for table, names in read.items() for name in sorted(names))
            reason = f"predicts the target almost perfectly; check when these become known: {columns}"
            remarks.append(Remark(feature.name, reason))
    return remarks


def notes_on_target(labelled: Labelled) -> list[str]:
    """How a target of many whole numbers was read, where it could have been read the other way."""
    context = labelled.examples.context
    if not labelled.classes and may_be_codes(labelled.y):
        return [f'{context.target} was taken for a quantity. If it holds codes, pass task="classification".']
    is_number = any(
        f.name == context.target and f.storage.is_number for f in context.schema.table(context.root).fields
    )
    if is_number and len(labelled.classes) > MAX_INFERRED_CLASSES:
        return [f'{context.target} was taken for codes. If it is a quantity, pass task="regression".']
    return []


def notes_on_changes(given: Sequence[Feature], features: Sequence[Feature]) -> list[str]:
    """What a search did with the features that it started from."""
    added = [feature.name for feature in features[len(given) :]]
    kept = f"Kept the {counted(len(given), 'feature')} that the search started from"
    notes = [
        f"{kept}, and added {', '.join(added)}." if added else f"{kept}. Nothing else helps beside them."
    ]
    if faded := [old.name for old, new in zip(given, features, strict=False) if old.level and not new.level]:
        notes.append(f"These no longer tell anything about the target on their own: {', '.join(faded)}.")
    return notes


def skipped(pool: Pool) -> list[Remark]:
    context = pool.task.context
    remarks = out_of_reach(pool.task.graph)
    if not pool.task.deadline.stopped_early:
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
            labels.append(
                ", ".join(["missing" if v is None else repr(v) for v in named] + [AND_OTHERS] * more)
            )
        return labels
    labels = [_interval(low, high) for low, high in pairwise((None, *partition.cuts, None))]
    if not entry.codes.all() and not math.isnan(partition.cuts[0]):
        labels[0] += OR_MISSING
    return labels


def _interval(low: float | None, high: float | None) -> str:
    if high is not None and math.isnan(high):
        return "missing"
    if low is None or math.isnan(low):
        return "not missing" if high is None else f"<= {high:.15g}"
    return f"> {low:.15g}" if high is None else f"({low:.15g}, {high:.15g}]"


def _is_near_perfect(entry: Entry, task: Task) -> bool:
    """Whether this column alone leaves almost nothing about the target to explain."""
    if not entry.level:
        return False
    if task.classes:
        return entry.partition.data_cost <= (1 - _NEAR_PERFECT) * 3 * task.target.null_data_cost
    counts = entry.partition.counts.sum(axis=1)
    explained = counts @ (np.array(entry.part_means) - task.y.mean()) ** 2
    return bool(explained >= _NEAR_PERFECT * len(task.y) * task.y.var())
