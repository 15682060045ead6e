"""Laying out the schema: the root on the left, and each table as far right as it has hops from it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlfe.report.summary import Summary, TableUse, qualified
from sqlfe.schema import Relationship

WIDTH, HEIGHT = 170, 58
_COLUMN_GAP, _ROW_GAP, _MARGIN = 46, 16, 2


class Box(NamedTuple):
    table: TableUse
    x: float
    y: float


class Edge(NamedTuple):
    """An SVG path from a parent to its child."""

    path: str
    label: str


class _Port(NamedTuple):
    """Where a link meets a box. `outward` is 1 on its right side and -1 on its left."""

    x: float
    y: float
    outward: int


class Diagram(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    edges: list[Edge]


def lay_out(summary: Summary) -> Diagram:
    hops = _hops(summary)
    sizes = Counter(hops.values())
    tallest = max(sizes.values())
    placed: Counter[int] = Counter()
    tables = {table.name: table for table in summary.tables}
    boxes = {}
    for name, column in hops.items():
        row = placed[column] + (tallest - sizes[column]) / 2
        placed[column] += 1
        x, y = column * (WIDTH + _COLUMN_GAP), row * (HEIGHT + _ROW_GAP)
        boxes[name] = Box(tables[name], _MARGIN + x, _MARGIN + y)
    loops = any(hops[link.parent] == hops[link.child] == len(sizes) - 1 for link in summary.relationships)
    return Diagram(
        2 * _MARGIN + len(sizes) * (WIDTH + _COLUMN_GAP) - (0 if loops else _COLUMN_GAP),
        2 * _MARGIN + tallest * (HEIGHT + _ROW_GAP) - _ROW_GAP,
        list(boxes.values()),
        _edges(summary.relationships, boxes),
    )


def _hops(summary: Summary) -> dict[str, int]:
    """Breadth first, which also keeps the children of one table together."""
    reached, hops = [summary.table], {summary.table: 0}
    for table in reached:
        for link in summary.relationships:
            for near, far in ((link.parent, link.child), (link.child, link.parent)):
                if near == table and far not in hops:
                    hops[far] = hops[table] + 1
                    reached.append(far)
    return hops | {table.name: 0 for table in summary.tables if table.name not in hops}


def _edges(links: Sequence[Relationship], boxes: Mapping[str, Box]) -> list[Edge]:
    """Links join the facing sides, or loop on the right within a column. Each has its own place on a side."""
    sides = defaultdict(list)
    for number, link in enumerate(links):
        for end, (own, other) in enumerate([(link.parent, link.child), (link.child, link.parent)]):
            outward = 1 if boxes[own].x <= boxes[other].x else -1
            sides[own, outward].append((boxes[other].y, number, end))
    ports = {}
    for (name, outward), ends in sides.items():
        for place, (_, number, end) in enumerate(sorted(ends), 1):
            x, y = boxes[name].x + WIDTH * (outward > 0), boxes[name].y + HEIGHT * place // (len(ends) + 1)
            ports[number, end] = _Port(x, y, outward)
    return [_edge(link, ports[number, 0], ports[number, 1]) for number, link in enumerate(links)]


def _edge(link: Relationship, parent: _Port, child: _Port) -> Edge:
    foot, bend = 9 * child.outward, _COLUMN_GAP // 2
    handles = (
        f"{parent.x + parent.outward * bend} {parent.y} {child.x + child.outward * bend + foot} {child.y}"
    )
    curve = f"M{parent.x} {parent.y}C{handles} {child.x + foot} {child.y}"
    crows_foot = f"H{child.x}m0 -5l{foot} 5l{-foot} 5"
    label = f"{qualified(link.child, link.child_key)} = {qualified(link.parent, link.parent_key)}"
    return Edge(curve + crows_foot, label)
