"""Seeded warehouses of several shapes, each written as a task folder: Parquet tables and a task.json."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CUTOFF = np.datetime64("2024-01-01", "us")
EVENTS_EACH = 25


@dataclass(frozen=True)
class Shape:
    """`classes` is 0 for a numerical target. `skew` is the exponent that piles events on a few accounts."""

    columns: int = 4
    levels: int = 1
    skew: float = 1
    classes: int = 2
    categories: int = 8
    text_keys: bool = False
    telling_tags: bool = False


SHAPES = {
    "wide": Shape(columns=60),
    "deep": Shape(levels=3),
    "skewed": Shape(skew=6),
    "many-classes": Shape(classes=30),
    "many-categories": Shape(categories=50_000),
    "regression": Shape(classes=0),
    "text-keys": Shape(text_keys=True),
    # Each tag tells a little, which takes learned weights.
    "telling-tags": Shape(categories=500, telling_tags=True),
}


def write(shape: Shape, events: int, folder: Path, seed: int = 0) -> Path:
    """Accounts whose hidden trait shows in their `events` rows, spread over `levels` of tables."""
    rng = np.random.default_rng(seed)
    accounts = events // EVENTS_EACH
    trait = rng.normal(size=accounts)
    score = trait + rng.normal(size=accounts)
    bounds = np.quantile(score, np.linspace(0, 1, shape.classes + 1)[1:-1])

    def keys(numbers: np.ndarray) -> np.ndarray:
        return np.char.add("a-long-key-prefix-", numbers.astype(str)) if shape.text_keys else numbers

    root = {"account_id": keys(np.arange(accounts)), "as_of": np.full(accounts, CUTOFF)}
    root |= {"age": rng.integers(18, 80, accounts), "plan": rng.choice(["free", "paid", "team"], accounts)}
    tables = {"accounts": root | {"label": np.digitize(score, bounds) if shape.classes else score}}
    parent = "account"
    for depth, name in enumerate(["event", "item", "part"][: shape.levels]):
        rows = events // 3 ** (shape.levels - 1 - depth)
        owners = (rng.random(rows) ** shape.skew * len(trait)).astype(int)
        trait = trait[owners]
        table = {f"{name}_id": np.arange(rows), f"{parent}_id": owners if depth else keys(owners)}
        if not depth:
            table["happened_at"] = CUTOFF - rng.integers(-30 * 24, 700 * 24, rows).astype("timedelta64[h]")
        table["kind"] = np.where(rng.normal(size=rows) + 0.3 * trait > 1, "return", "sale")
        tags = (rng.random(rows) ** 2 * shape.categories).astype(int)
        if shape.telling_tags:
            tags = 2 * (tags // 2) + (rng.normal(size=rows) + 0.3 * trait > 0)
        table["tag"] = np.char.add("t", tags.astype(str))
        for number in range(shape.columns):
            table[f"x{number}"] = (rng.normal(size=rows) + 0.2 * trait * (number % 7 == 0)).round(2)
        tables[f"{name}s"], parent = table, name
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet", row_group_size=122_880)
    task = "classification" if shape.classes else "regression"
    (folder / "task.json").write_text(
        json.dumps({"root": "accounts", "target": "label", "cutoff": "as_of", "task": task})
    )
    return folder


def write_dense(tables: int, rows: int, folder: Path, dated: bool, seed: int = 0) -> Path:
    """Each table refers to every one before it. The first holds the labels, which show in the second.

    If `dated`, the labels have a cutoff and every other table a time.
    """
    rng, names = np.random.default_rng(seed), [f"thing{letter}" for letter in "abcdefghijklmnop"[:tables]]
    trait = rng.normal(size=rows)
    folder.mkdir(parents=True, exist_ok=True)
    for position, name in enumerate(names):
        table = {f"{name}_id": np.arange(rows)} | {
            f"{up}_id": rng.integers(0, rows, rows) for up in names[:position]
        }
        table |= {"x": rng.normal(size=rows).round(2), "kind": rng.choice(["a", "b", "c"], rows)}
        if position == 0:
            table["label"] = (trait + rng.normal(size=rows) > 0).astype(int)
        elif position == 1:
            table["x"] += trait[table[f"{names[0]}_id"]].round(2)
        if dated and position % 2:
            table["happened_at"] = CUTOFF - rng.integers(-30 * 24, 700 * 24, rows).astype("timedelta64[h]")
        elif dated and not position:
            table["as_of"] = np.full(rows, CUTOFF)
        pq.write_table(pa.table(table), folder / f"{name}.parquet")
    task = {"root": names[0], "target": "label", "cutoff": "as_of" if dated else None}
    (folder / "task.json").write_text(json.dumps(task))
    return folder
