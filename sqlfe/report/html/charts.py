"""The geometry of the report's charts, as numbers that the templates draw."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sqlfe.features.records import Part

# A chart of many classes shows the commonest, and the rest as one.
MAX_COLOURS = 7
# The share of a curve's width that a label needs on a phone.
_LABEL_WIDTH = 0.14


class Bar(NamedTuple):
    """One part of a feature. `start` and `widths` are percentages of the chart's width."""

    label: str
    rows: int
    value: str
    start: float
    widths: tuple[float, ...]


class PartsChart(NamedTuple):
    """`overall` is where the mean over all rows falls. `legend` names the stacked classes, if any."""

    measure: str
    bars: list[Bar]
    overall: float | None = None
    legend: tuple[str, ...] = ()


class Point(NamedTuple):
    """`x` and `y` are percentages, from the left and from the top. Only some points have room for a label."""

    features: int
    score: float
    x: float
    y: float
    is_labelled: bool


class Square(NamedTuple):
    """Both axes run from `low` to `high`. The points are percentages, from the left and from the top."""

    low: float
    high: float
    points: list[tuple[float, float]]


def parts_chart(parts: Sequence[Part], classes: Sequence[str], target: str) -> PartsChart:
    """The target across a feature's parts: its mean, the share of the second class, or all the shares."""
    if len(classes) > 2:
        return _stacked(parts, classes, target)
    values = [part.target[-1] for part in parts]
    low, high = (0.0, 1.0) if classes else (min(0.0, *values), max(0.0, *values))
    # Enough decimals for three digits of the difference between parts.
    decimals = min(max(2 - math.floor(math.log10(max(values) - min(values) or 1)), 0), 12)

    def position(value: float) -> float:
        return 100 * (value - low) / (high - low or 1)

    bars = [
        Bar(
            part.label,
            part.rows,
            f"{value:.1%}" if classes else f"{value:,.{decimals}f}",
            position(min(value, 0)),
            (abs(position(value) - position(0)),),
        )
        for part, value in zip(parts, values, strict=True)
    ]
    mean = sum(part.rows * part.target[-1] for part in parts) / (sum(part.rows for part in parts) or 1)
    return PartsChart(f"{target} = {classes[-1]}" if classes else f"mean {target}", bars, position(mean))


def _stacked(parts: Sequence[Part], classes: Sequence[str], target: str) -> PartsChart:
    sizes = [sum(part.rows * part.target[c] for part in parts) for c in range(len(classes))]
    # Ranking rounded sizes gives a class the same colour in every chart.
    shown = sorted(sorted(range(len(classes)), key=lambda c: -round(sizes[c]))[:MAX_COLOURS])
    rest = len(shown) < len(classes)
    bars = []
    for part in parts:
        widths = [100 * part.target[c] for c in shown]
        share, likeliest = max(zip(part.target, classes, strict=True))
        widths += [max(100 - sum(widths), 0)] * rest
        bars.append(Bar(part.label, part.rows, f"{share:.0%} {likeliest}", 0, tuple(widths)))
    return PartsChart(target, bars, legend=(*(classes[c] for c in shown), *["others"] * rest))


def square_points(points: Sequence[tuple[float, float]]) -> Square:
    """Points on two axes of one scale, so that the diagonal is where x equals y.

    >>> square_points([(10, 20), (30, 25)])
    Square(low=10, high=30, points=[(0.0, 50.0), (100.0, 25.0)])
    """
    low, high = min(map(min, points)), max(map(max, points))
    scale = 100 / (high - low or 1)
    return Square(low, high, [((x - low) * scale, (high - y) * scale) for x, y in points])


def curve_points(curve: Sequence[tuple[int, float]], marked: int | None = None) -> list[Point]:
    """On a logarithmic axis, since the first features count most. The `marked` number always has a label.

    >>> [(point.x, point.y) for point in curve_points([(0, 0.5), (1, 0.75), (3, 1.0)])]
    [(0.0, 100.0), (50.0, 50.0), (100.0, 0.0)]
    """
    low, high = min(score for _, score in curve), max(score for _, score in curve)
    # A floor on the span keeps differences in the third decimal from looking like cliffs.
    span = max(high - low, 0.05)
    first, last = curve[0][0], curve[-1][0]
    places = {size: math.log1p(size - first) / (math.log1p(last - first) or 1) for size, _ in curve}
    labelled: list[int] = []
    for size in sorted(places, key=lambda size: (size != marked, size != last)):
        if all(abs(places[size] - places[other]) >= _LABEL_WIDTH for other in labelled):
            labelled.append(size)
    return [
        Point(size, score, 100 * places[size], 100 * (high - score) / span, size in labelled)
        for size, score in curve
    ]
