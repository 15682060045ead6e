"""Laying out the schema: the root on the left, and each table as far right as it has hops from it."""

from collections import Counter
from typing import NamedTuple

from sqlfe.report.summary import Summary, TableUse, qualified
from sqlfe.schema import Relationship

WIDTH, HEIGHT = 178, 78
_COLUMN_GAP, _ROW_GAP, _MARGIN = 46, 16, 2


class Box(NamedTuple):
    table: TableUse
    x: float
    y: float


class Edge(NamedTuple):
    """An SVG path from a parent to its child."""

    path: str
    label: str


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
        [_edge(link, boxes[link.parent], boxes[link.child]) for link in summary.relationships],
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


def _edge(link: Relationship, parent: Box, child: Box) -> Edge:
    """It leaves and enters by the facing sides, or loops on the right within one column."""
    leaves, enters = (1 if parent.x <= child.x else -1), (1 if child.x <= parent.x else -1)
    offset = HEIGHT / 4 if parent.x == child.x else 0
    x1, y1 = parent.x + WIDTH * (leaves > 0), parent.y + HEIGHT / 2 + offset
    x2, y2 = child.x + WIDTH * (enters > 0), child.y + HEIGHT / 2 - offset
    foot, bend = 10 * enters, 0.5 * _COLUMN_GAP
    curve = f"M{x1} {y1}C{x1 + leaves * bend} {y1} {x2 + enters * bend * 1.3} {y2} {x2 + foot} {y2}"
    crows_foot = f"H{x2}m0 -6l{foot} 6l{-foot} 6"
    label = f"{qualified(link.child, link.child_key)} = {qualified(link.parent, link.parent_key)}"
    return Edge(curve + crows_foot, label)
