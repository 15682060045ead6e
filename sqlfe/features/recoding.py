"""Recoding columns by their MODL parts, and scaling numbers, with constants learned on the training rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

from sqlfe.errors import TaskError, suggest
from sqlfe.features.divisions import by_part, part_number, titled
from sqlfe.features.records import Feature
from sqlfe.formula.context import Context
from sqlfe.formula.names import MAX_NAME_BYTES, Namer, safe_stem
from sqlfe.formula.nodes import Node, call
from sqlfe.formula.operator import Kind

# Each new column's formula, with the ending of its name.
Columns = Iterator[tuple[str, Node]]
Method = Callable[[Feature, Sequence[str]], Columns]

# The end of a name, such as its window or its number, tells it from its neighbours.
_KEPT_END = 7
_MAX_ENDING = 24


def _part(feature: Feature, classes: Sequence[str]) -> Columns:
    yield "part", part_number(feature)


def _label(feature: Feature, classes: Sequence[str]) -> Columns:
    labels = by_part(feature, [part.label for part in feature.parts])
    yield "label", titled(labels, "Label", "the interval or group that holds", feature)


def _dummies(feature: Feature, classes: Sequence[str]) -> Columns:
    for number, part in enumerate(feature.parts, 1):
        flag = by_part(feature, [float(other is part) for other in feature.parts])
        words = f"whether the part {part.label} holds"
        yield f"in_{number}", titled(flag, "InPart", words, feature, part.label)


def _information(feature: Feature, classes: Sequence[str]) -> Columns:
    assert feature.division
    counts, bounds = feature.division.counts, (-math.inf, *feature.division.target_cuts, math.inf)
    labels = classes or [f"({low:.6g}, {high:.6g}]" for low, high in pairwise(bounds)]
    smoothing = 1 / (sum(map(sum, counts)) + 1)
    for number, (label, column) in enumerate(zip(labels, zip(*counts, strict=True), strict=False), 1):
        total = sum(column) + len(column) * smoothing
        nats = by_part(feature, [-math.log((count + smoothing) / total) for count in column])
        words = f"minus the log-probability, given the target {label}, of the part that holds"
        yield f"info_{label if classes else number}", titled(nats, "Information", words, feature, label)


def _rank(feature: Feature, classes: Sequence[str]) -> Columns:
    sizes = [part.rows for part in feature.parts]
    ranks = [(end - size / 2) / sum(sizes) for end, size in zip(accumulate(sizes), sizes, strict=True)]
    yield "rank", titled(by_part(feature, ranks), "Rank", "the mean rank of the interval that holds", feature)


def _standard(feature: Feature, classes: Sequence[str]) -> Columns:
    assert feature.spread
    yield "z", call("Standard", feature.formula, feature.spread.mean, feature.spread.deviation or 1)


def _minmax(feature: Feature, classes: Sequence[str]) -> Columns:
    assert feature.spread
    least, most = feature.spread.least, feature.spread.most
    scaled = call("Standard", feature.formula, least, most - least or 1)
    yield "scaled", titled(scaled, "MinMax", "on a scale from 0 to 1,", feature)


_SCALINGS: dict[str, Method] = {"standard": _standard, "minmax": _minmax}
_OF_CATEGORIES: dict[str, Method] = {
    "part": _part,
    "label": _label,
    "dummies": _dummies,
    "information": _information,
}
METHODS = {**_OF_CATEGORIES, "rank": _rank, **_SCALINGS}


def recoded(
    context: Context,
    columns: Sequence[Feature],
    classes: Sequence[str],
    method: str,
    categories: str | None,
    taken: Sequence[Feature] = (),
) -> tuple[Feature, ...]:
    """New features in place of `columns`. One that has a single part gives none, unless it is scaled."""
    if categories is None:
        categories = method if method in list(_OF_CATEGORIES) else "dummies"
    for given, known, what in (
        (method, METHODS, "recoding"),
        (categories, _OF_CATEGORIES, "category recoding"),
    ):
        if given not in list(known):
            raise TaskError(f"There is no {what} {given!r}. {suggest(given, known)}")
    namer = root_namer(context, taken)
    features = []
    for column in columns:
        chosen = categories if column.formula.kind is Kind.CATEGORY else method
        if column.spread if chosen in _SCALINGS else column.division:
            features += [
                Feature(namer.fresh(suffixed(column.name, ending)), formula, "recoding", column.level)
                for ending, formula in METHODS[chosen](column, classes)
            ]
    return tuple(features)


def root_namer(context: Context, taken: Sequence[Feature] = ()) -> Namer:
    """Hands out names that neither the root's columns nor the `taken` features have."""
    return Namer([*(f.name for f in context.schema.table(context.root).fields), *(f.name for f in taken)])


def suffixed(name: str, ending: str) -> str:
    """A safe name. One that is too long loses its middle.

    >>> suffixed("Dose (g/L)", "info_Yes")
    'dose_g_l_info_yes'
    """
    stem, ending = safe_stem(name), safe_stem(ending)[:_MAX_ENDING]
    room = MAX_NAME_BYTES - len(ending) - 1
    return f"{stem if len(stem) <= room else stem[: room - _KEPT_END] + stem[-_KEPT_END:]}_{ending}"
