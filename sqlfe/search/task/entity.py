"""Finding the entity: the key whose rows belong together, and must not be split between folds."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import rankdata

from sqlfe.formula.context import Context
from sqlfe.schema import Role, Storage
from sqlfe.sources.names import is_key_like

Key = tuple[str, ...]

# Fewer entities cannot fill folds, and a key that repeats less than this hardly groups anything.
_FEWEST = 20
_MOST_DISTINCT_SHARE = 0.8
# A column that nothing marks as a key needs this many times more values than rows for each value.
_UNMARKED_RATIO = 4
# With more rows for each value it is a category such as a shop, unless the rows repeat its traits.
_FEW_ROWS_EACH = 20
# Rows share labels from this intraclass correlation on, if it is so many standard errors above 0.
_SHARED = 0.2
_STANDARD_ERRORS = 4
# Each candidate is a column to fetch and sort, so a wide root offers only its first ones.
_MOST_KEYS = 16
_MOST_COLUMNS = 48


class Candidates(NamedTuple):
    """`marked` keys are in a link or named like one. `unmarked` ones are any other text or whole numbers."""

    marked: list[Key]
    unmarked: list[Key]


def candidates(context: Context) -> Candidates:
    root, links = context.schema.table(context.root), context.schema.relationships
    fields = [f for f in root.fields if f.name not in (context.target, context.cutoff)]
    keys = [
        *(tuple(link.child_key) for link in links if link.child == root.name),
        *(tuple(link.parent_key) for link in links if link.parent == root.name),
        *(
            (f.name,)
            for f in fields
            if f.role is Role.IDENTIFIER or (f.role is Role.CATEGORY and is_key_like(f.name))
        ),
    ]
    marked = [key for key in dict.fromkeys(keys) if key][:_MOST_KEYS]
    others: list[Key] = [(f.name,) for f in fields if f.role is Role.CATEGORY or f.storage is Storage.INTEGER]
    return Candidates(marked, [key for key in others if key not in marked][:_MOST_COLUMNS])


def are_many(entities: int, rows: int) -> bool:
    """Whether new rows are likely to bring new values. A few stores with many rows each are a category."""
    return entities >= max(_FEWEST, math.sqrt(rows) / 2)


def found(
    keys: Candidates,
    columns: Mapping[Key, pa.ChunkedArray],
    numbers: Callable[[], Iterable[np.ndarray]],
    y: np.ndarray,
    has_classes: bool,
    is_dated: bool,
) -> Key:
    """The finest key whose rows share labels, or else the finest marked key that repeats, or else none.

    `columns` hold each key as whole numbers, in the order of its values where that means something.
    `numbers` gives the root's other columns.
    """
    sizes = {key: pc.count_distinct(column).as_py() for key, column in columns.items()}
    repeating = [
        key for key in columns if _FEWEST <= sizes[key] <= _MOST_DISTINCT_SHARE * _known(columns[key])
    ]
    # Under a cutoff the split is by time, so even a few entities only serve to weigh the evidence.
    marked = [key for key in repeating if key in keys.marked and (is_dated or are_many(sizes[key], len(y)))]
    unmarked = [
        key for key in repeating if key in keys.unmarked and sizes[key] ** 2 >= _UNMARKED_RATIO * len(y)
    ]
    labels = y if has_classes or not repeating else rankdata(y)
    for key in sorted([*marked, *unmarked], key=lambda key: -sizes[key]):
        if _share_labels(columns[key], labels, has_classes) and (
            key in marked or len(y) <= _FEW_ROWS_EACH * sizes[key] or _has_traits(columns[key], numbers())
        ):
            return key
    return max(marked, key=sizes.__getitem__, default=())


def numbered(column: pa.ChunkedArray) -> np.ndarray | None:
    """Each row's entity from 0, in no telling order. A row without a key is its own. None if none repeats."""
    known = column.is_valid().to_numpy()
    distinct, codes = np.unique(column.drop_null().to_numpy(), return_inverse=True)
    if len(distinct) == len(codes):
        return None
    entities = len(distinct) + np.cumsum(~known) - 1
    entities[known] = codes
    return np.random.default_rng(0).permutation(entities.max() + 1)[entities]


def _known(column: pa.ChunkedArray) -> int:
    return len(column) - column.null_count


def _has_traits(column: pa.ChunkedArray, numbers: Iterable[np.ndarray]) -> bool:
    """Whether some other number never changes within a value, and so lets a model recognise it."""
    values = column.fill_null(0).to_numpy()
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    others = (x for x in numbers if not np.array_equal(x, values))
    return any(
        np.array_equal(x, x[first][codes], equal_nan=True) and len(np.unique(x)) >= _FEWEST for x in others
    )


def _share_labels(column: pa.ChunkedArray, y: np.ndarray, has_classes: bool) -> bool:
    """Whether rows with one value are more alike than rows with neighbouring values.

    A quantity such as an age moves the target smoothly, so its neighbours are just as alike.
    """
    values = column.drop_null().to_numpy()
    order = np.argsort(values, kind="stable")
    steps = np.diff(y[column.is_valid().to_numpy()][order].astype(np.float64))
    unlike, same = (steps != 0 if has_classes else steps**2), np.diff(values[order]) == 0
    within, between = unlike[same], unlike[~same]
    error = math.sqrt(within.var() / len(within) + between.var() / len(between))
    return bool(between.mean() - within.mean() > max(_SHARED * between.mean(), _STANDARD_ERRORS * error))
