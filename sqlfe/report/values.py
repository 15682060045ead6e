"""A feature's intervals and groups, named as a reader would name them."""

import math
from itertools import pairwise

from sqlfe.features.divisions import AND_OTHERS, OR_MISSING
from sqlfe.features.records import Division, Feature, Spread
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Aggregate, Column, Node
from sqlfe.formula.operator import Kind
from sqlfe.schema import Storage

_COUNTS = ("Count", "CountDistinct")
_KEEP_WHOLE = ("Min", "Max", "Latest", "Sum")
_MAX_NAMED = 12
_DIGITS = 4


def value_labels(feature: Feature, context: Context) -> list[str]:
    """A label for each of the feature's parts."""
    saved, division = [part.label for part in feature.parts], feature.division
    if division is None:
        return saved
    if feature.formula.kind is Kind.CATEGORY:
        return [_group(group, label) for group, label in zip(division.groups, saved, strict=True)]
    labels = _intervals(feature, division, context)
    if saved[0].endswith(OR_MISSING):
        labels[0] += ", or missing"
    return labels


def _group(values: tuple[str | None, ...], saved: str) -> str:
    """The group that takes all other values lists none, but its saved label names the commonest."""
    if not values:
        named = saved.removesuffix(AND_OTHERS).removesuffix(", ")
        return f"{named} or any other value" if named else "any other value"
    named = ", ".join("missing" if value is None else repr(value) for value in values[:_MAX_NAMED])
    return named + (f" and {len(values) - _MAX_NAMED:,} more" if len(values) > _MAX_NAMED else "")


def _intervals(feature: Feature, division: Division, context: Context) -> list[str]:
    cuts, spread = [cut for cut in division.cuts if cut is not None], feature.spread
    missing = ["missing"] * (len(cuts) < len(division.cuts))
    is_count = isinstance(feature.formula, Aggregate) and feature.formula.op in (*_COUNTS, "Sum")
    if not cuts:
        return [*missing, "any value"]
    if len(cuts) == 1 and spread and _is_flag(spread) and not is_count:
        return [*missing, "no", "yes"]
    ends = list(pairwise([-math.inf, *cuts, math.inf]))
    if spread and _is_whole(feature.formula, context, context.root):
        return [*missing, *(_whole_range(low, high, spread) for low, high in ends)]
    texts = _rounded(cuts)
    return [*missing, f"up to {texts[0]}", *map(" to ".join, pairwise(texts)), f"over {texts[-1]}"]


def _is_flag(spread: Spread) -> bool:
    """Values between 0 and 1 have this variance only if none lies in between."""
    widest = spread.mean * (1 - spread.mean)
    return (spread.least, spread.most) == (0, 1) and math.isclose(spread.deviation**2, widest, abs_tol=1e-9)


def _is_whole(node: Node, context: Context, table: str) -> bool:
    if isinstance(node, Column):
        field = context.schema.table(node.via[-1].table if node.via else table).field(node.name)
        return field.storage in (Storage.INTEGER, Storage.BOOLEAN)
    if isinstance(node, Aggregate) and node.op in _KEEP_WHOLE:
        return _is_whole(node.args[0], context, node.route[-1].table)
    return isinstance(node, Aggregate) and node.op in _COUNTS


def _whole_range(low: float, high: float, spread: Spread) -> str:
    """
    >>> [_whole_range(*ends, Spread(2, 1, 0, 9)) for ends in pairwise([-math.inf, 0.5, 3.5, math.inf])]
    ['0', '1 to 3', '4 or more']
    """
    if high == math.inf:
        return f"{math.floor(low) + 1} or more"
    first, last = spread.least if low == -math.inf else math.floor(low) + 1, math.floor(high)
    return str(last) if first == last else f"up to {last}" if low == -math.inf else f"{first} to {last}"


def _rounded(cuts: list[float]) -> list[str]:
    """With as few digits as tell them apart.

    >>> _rounded([0.374371, 1.2778882, 123456.7]), _rounded([1.00012, 1.00034])
    (['0.3744', '1.278', '123457'], ['1.0001', '1.0003'])
    """
    for digits in range(_DIGITS, 18):
        texts = [f"{cut:.0f}" if 10**digits <= abs(cut) < 1e15 else f"{cut:.{digits}g}" for cut in cuts]
        if len(set(texts)) == len(cuts):
            return texts
    return [*map(repr, cuts)]
